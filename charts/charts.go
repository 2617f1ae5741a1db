// Package charts gives the program the files by which Berth's Helm chart judges its values.
package charts

import _ "embed" // for the files

var (
	// Defaults is the chart's values.yaml.
	//go:embed berth/values.yaml
	Defaults []byte
	// Schema is the JSON Schema that Helm checks values against.
	//go:embed berth/values.schema.json
	Schema []byte
	// Sidecars says what each version of each sidecar can do.
	//go:embed berth/files/sidecars.yaml
	Sidecars []byte
)
