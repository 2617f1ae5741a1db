package config

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	projectRoot = "../../../"
	schemaFile  = projectRoot + "packaging/agent.schema.json"
)

func read(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSchemaHasTheKeysThatTheCodeReads(t *testing.T) {
	type object struct {
		Properties map[string]struct{ Enum []string }
	}
	var schema struct {
		object
		Defs map[string]object `json:"$defs"`
	}
	if err := json.Unmarshal(read(t, schemaFile), &schema); err != nil {
		t.Fatal(err)
	}
	schema.Defs["top"] = schema.object
	for name, code := range map[string][]string{
		"top": keysOf[topKeys](), "claim": keysOf[claimKeys](), "create": keysOf[createKeys](), "grow": keysOf[growKeys](),
	} {
		described := schema.Defs[name].Properties
		if got := slices.Sorted(maps.Keys(described)); !slices.Equal(got, code) {
			t.Fatalf("%s: the schema has %v, the code %v", name, got, code)
		}
		for key, property := range described {
			for _, word := range property.Enum {
				setting := key + ": " + word
				if name != "claim" {
					setting = name + ": {" + setting + "}"
				}
				// The claim is incomplete, so only an error at this key counts.
				if _, err := Parse("f.yaml", []byte("claims: {a: {"+setting+"}}")); strings.Contains(problem.Explain(err), "."+key+": ") {
					t.Errorf("the schema offers %s: %s, but %v", key, word, err)
				}
			}
		}
	}
	if got := schema.Defs["create"].Properties["type"].Enum; !slices.Equal(got, volume.TypeNames()) {
		t.Errorf("the schema has the types %v, the code %v", got, volume.TypeNames())
	}
}

func TestSchemaAndCodeAgreeOnFiles(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{
		clean: true,
		string(read(t, projectRoot+"packaging/agent.yaml")):                         true,
		"claims: {a: {volume: x, dir: /m, create: {from: snapshot}}}":               true,
		"claims: {a: {volume: x, dir: /m, create: {type: gp3}}}":                    false,
		"claims: {a: {volume: x, dir: /m, grow: {at: 80%}}}":                        false,
		"claims: {a: {volume: x, dir: /m, fs: ntfs}}":                               false,
		"claims: {a: {volume: x, dir: /m, size: 1}}":                                false,
		"claims: {a: {volume: x, dir: m}}":                                          false,
		"claims: {a: {dir: /m}}":                                                    false,
		"claims: {a: {volume: x, dir: /m, partition: 1}}":                           true,
		"claims: {a: {volume: x, dir: /m, partition: 1, create: {from: snapshot}}}": true,
		"claims: {a: {volume: x, dir: /m, partition: 1, create: {size: 1}}}":        false,
		"claims: {a: {volume: x, dir: /m, partition: 1, grow: {max: 9}}}":           false,
		"claims: {a: {volume: x, dir: /m, partition: 0}}":                           false,
		"claims: {a: {volume: x, dir: /m, partition: p1}}":                          false,
		"claims: {}": false,
	}
	examples, _ := filepath.Glob(projectRoot + "examples/agent/*.yaml")
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, file := range examples {
		valid[string(read(t, file))] = true
	}
	for text, want := range valid {
		_, byCode := Parse("f.yaml", []byte(text))
		if bySchema := schema.Validate(asJSON(t, text)); (byCode == nil) != want || (bySchema == nil) != want {
			t.Errorf("%s\nshould be valid: %t; the code says %v, the schema %v", text, want, byCode, bySchema)
		}
	}
}

func asJSON(t *testing.T, text string) any {
	t.Helper()
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(document)
	if err == nil {
		document, err = jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}
