package chart

import (
	"bytes"
	"encoding/json"
	"path"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/berth-ebs/berth/charts"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/testenv"
)

// helmsValidator is the library that Helm uses.
func helmsValidator(t testing.TB) *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	testenv.Must(t, compiler.AddResource("values.json", testenv.Value(jsonschema.UnmarshalJSON(bytes.NewReader(charts.Schema)))))
	return testenv.Value(compiler.Compile("values.json"))
}

func agree(t *testing.T, library *jsonschema.Schema, root *schema, values Values) (refused bool) {
	t.Helper()
	v := validator{root: root}
	v.check(root, "", map[string]any(values))
	err := library.Validate(map[string]any(values))
	if (err != nil) != (len(v.refusals) > 0) {
		t.Fatalf("the library says %v, and Berth %+v", err, v.refusals)
	}
	return err != nil
}

func TestTheSchemaHasOnlyKeywordsThatAreChecked(t *testing.T) {

	check := func(text json.RawMessage) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		testenv.Must(t, decoder.Decode(new(schema)))
	}
	check(charts.Schema)
	var walk func(value any) // a decoder's strictness does not reach into a type that decodes itself
	walk = func(value any) {
		mapping, _ := value.(map[string]any)
		for key, inner := range mapping {
			if key == "additionalProperties" && inner != false {
				check(json.RawMessage(toJSON(inner)))
			}
			walk(inner)
		}
	}
	walk(embedded[any](charts.Schema))
}

// nestings returns, for each place that a schema describes, a function that puts a value there.
func nestings(root, s *schema, wrap func(any) any) []func(any) any {
	if s.Ref != "" {
		s = root.Definitions[s.Ref[len("#/definitions/"):]]
	}
	under := func(key string) func(any) any { return func(v any) any { return wrap(map[string]any{key: v}) } }
	all := []func(any) any{wrap}
	for _, part := range s.AllOf {
		all = append(all, nestings(root, part, wrap)...)
	}
	for key, inner := range s.Properties {
		all = append(all, nestings(root, inner, under(key))...)
	}
	if others := s.AdditionalProperties; others != nil && others.schema != nil {
		all = append(all, nestings(root, others.schema, under("other"))...)
	}
	if s.Items != nil {
		all = append(all, nestings(root, s.Items, func(v any) any {
			if item, ok := v.(map[string]any); ok && len(item) > 0 {
				v = map[string]any(Values(item).Over(Values{"name": "a"}))
			}
			return wrap([]any{v})
		})...)
	}
	return all
}

// requiredOf keeps only the values that must be there, which makes each check quick.
func requiredOf(root, s *schema, values Values) Values {
	if s.Ref != "" {
		s = root.Definitions[path.Base(s.Ref)]
	}
	kept := Values{}
	for _, key := range s.Required {
		if kept[key] = values[key]; values.Mapping(key) != nil && s.Properties[key] != nil {
			kept[key] = map[string]any(requiredOf(root, s.Properties[key], values.Mapping(key)))
		}
	}
	return kept
}

func TestEveryValueIsJudgedAsHelmsLibraryJudgesIt(t *testing.T) {
	library, root := helmsValidator(t), embedded[*schema](charts.Schema)
	defaults := requiredOf(root, root, embedded[Values](charts.Defaults))
	samples := embedded[[]any]([]byte(`[null, true, -2, 0, 5, 1.5, 70000, "", "a,b", "/a", "Delete", [], [1], {}, {"A,": "b"}]`))
	refusals := map[bool]int{}
	for _, nest := range nestings(root, root, func(v any) any { return v })[1:] {
		for _, sample := range samples {
			refusals[agree(t, library, root, merge(nest(sample).(map[string]any), defaults, true))]++
		}
	}
	if refusals[true] < 1000 || refusals[false] < 1000 {
		t.Errorf("%d were refused, and %d accepted", refusals[true], refusals[false])
	}
}

func FuzzValues(f *testing.F) {
	f.Add("USER-SUPPLIED VALUES:\r\nnull\r\n")
	f.Add("\xff\xfea\x00:\x00 \x001\x00")
	f.Add("a: &a [*a]\n---\n- 1")
	for _, trial := range trials {
		f.Add(trial.values)
	}
	library, root := helmsValidator(f), embedded[*schema](charts.Schema)
	f.Fuzz(func(t *testing.T, text string) {
		values, err := Parse([]byte(text))
		if err != nil {
			testenv.Fails(t, err, problem.Invalid)
			return
		}
		release := NewRelease(values, clusters["1.33"])
		if agree(t, library, root, release.Values) && len(release.Refusals()) == 0 {
			t.Errorf("%q is not refused", text)
		}
	})
}
