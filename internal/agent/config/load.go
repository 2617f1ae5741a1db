// Package config reads the agent's claims from a YAML file, and checks them before anything is touched.
package config

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
)

// DefaultFile is where the agent's claims are, unless it is told otherwise.
const DefaultFile = "/etc/berth/agent.yaml"

const (
	maxFileSize = 1 << 20
	// maxNodes and maxDepth limit a document with its aliases written out.
	maxNodes, maxDepth = 50_000, 32
)

// Load reads the claims in a file.
func Load(file string) ([]claim.Claim, error) {
	var data []byte
	f, err := os.Open(file)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if err != nil {
		return nil, problem.Invalid.Errorf("read the configuration: %w", err).
			Remedyf("name a file with --config, or give one claim with --volume-tag and --mount-dir, or use --kops")
	}
	return Parse(file, data)
}

// Parse reads claims from the contents of the named file, in the order written.
func Parse(file string, data []byte) ([]claim.Claim, error) {
	root, err := parseDocument(file, data)
	if err != nil {
		return nil, err
	}
	d := &decoder{file: file}
	claims := d.claims(decodeStruct[topKeys](d, root).Claims)
	if d.err != nil {
		return nil, d.err
	}
	if len(claims) == 0 {
		return nil, claim.Position{File: file, Line: 1}.Wrap(invalid("the file has no claims", `list them under "claims:", each with a name, a volume or tags, and a dir`))
	}
	if err := claim.CheckTogether(claims); err != nil {
		return nil, err
	}
	return claims, nil
}

// parseDocument returns the one YAML document of a file, or the zero node if it has none.
func parseDocument(file string, data []byte) (root yaml.Node, err error) {
	if len(data) > maxFileSize {
		return root, claim.Position{File: file}.Wrap(invalid("the file is larger than 1 MiB", "check that it is the agent's configuration"))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return root, syntaxError(file, data, err)
		case len(document.Content) == 0 || isNull(*document.Content[0]):
		case !root.IsZero():
			return root, claim.Position{File: file, Line: document.Line}.Wrap(invalid("a second document begins here", "put all claims in one"))
		case tooLarge(document.Content[0], new(0), 0):
			return root, claim.Position{File: file}.Wrap(
				problem.Invalid.Errorf("with its aliases written out, the file has over %d values or %d levels", maxNodes, maxDepth).
					Remedyf("use fewer aliases, and none that contains itself"))
		default:
			root = withPlace(document.Content[0], &yaml.Node{Line: 1}, "")
		}
	}
}

// tooLarge counts nodes, following aliases, and stops as soon as it passes a limit.
func tooLarge(n *yaml.Node, count *int, depth int) bool {
	*count++
	below := func(child *yaml.Node) bool { return child != nil && tooLarge(child, count, depth+1) }
	return *count > maxNodes || depth > maxDepth || below(n.Alias) || slices.ContainsFunc(n.Content, below)
}
