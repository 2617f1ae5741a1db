package chart

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-ebs/berth/internal/spelling"
)

// A schema has the keywords of JSON Schema that the chart uses; a test fails if it uses another. The library
// that Helm has for this compiles five drafts whenever a program starts, which every command and plugin would pay for.
type schema struct {
	Draft       string `json:"$schema"`
	Description string
	Definitions map[string]*schema

	Ref          string `json:"$ref"`
	AllOf, AnyOf []*schema
	Type         oneOrMore
	Enum         []any

	Minimum, Maximum *float64
	MinLength        int
	Pattern          string
	Items            *schema

	Properties           map[string]*schema
	AdditionalProperties *subschema
	PropertyNames        *schema
	Required             []string
}

type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(o))
}

// A subschema is nil where the file has false, which allows nothing.
type subschema struct{ *schema }

func (s *subschema) UnmarshalJSON(text []byte) error {
	if string(text) == "false" {
		return nil
	}
	return json.Unmarshal(text, &s.schema)
}

// A validator collects every way in which values break a schema.
type validator struct {
	root     *schema
	refusals []Refusal
}

func (v *validator) refuse(at, remedy, format string, args ...any) {
	v.refusals = append(v.refusals, Refusal{at, fmt.Sprintf(format, args...), remedy})
}

func (v *validator) check(s *schema, at string, value any) {
	if s.Ref != "" {
		s = v.root.Definitions[path.Base(s.Ref)]
	}
	for _, part := range s.AllOf {
		v.check(part, at, value)
	}
	fits := func(choice *schema) bool {
		trial := validator{root: v.root}
		trial.check(choice, at, value)
		return len(trial.refusals) == 0
	}
	switch shown := toJSON(value); {
	case s.Type != nil && !slices.Contains(s.Type, typeOf(value)):
		v.refuse(at, "give a value of type "+strings.Join(s.Type, " or "), "%.60s is of type %s", shown, typeOf(value))
		return
	case s.Enum != nil && !slices.ContainsFunc(s.Enum, func(choice any) bool { return toJSON(choice) == shown }):
		v.refuse(at, "use one of "+toJSON(s.Enum), "%.60s is not a choice here", shown)
	case s.AnyOf != nil && !slices.ContainsFunc(s.AnyOf, fits):
		v.refuse(at, "see the chart's README for what it takes", "%.60s is not allowed", shown)
	}
	switch value := value.(type) {
	case float64:
		v.checkNumber(s, at, value)
	case string:
		v.checkText(s, at, value)
	case map[string]any:
		v.checkMapping(s, at, value)
	case []any:
		for i := 0; i < len(value) && s.Items != nil; i++ {
			v.check(s.Items, fmt.Sprintf("%s[%d]", at, i), value[i])
		}
	}
}

func typeOf(value any) string {
	switch value := value.(type) {
	case bool:
		return "boolean"
	case string:
		return "string"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	case float64:
		if value == math.Trunc(value) {
			return "integer"
		}
		return "number"
	}
	return "null"
}

func (v *validator) checkNumber(s *schema, at string, n float64) {
	switch {
	case s.Minimum != nil && n < *s.Minimum:
		v.refuse(at, fmt.Sprintf("use %v or more", *s.Minimum), "%v is too low", n)
	case s.Maximum != nil && n > *s.Maximum:
		v.refuse(at, fmt.Sprintf("use at most %v", *s.Maximum), "%v is too high", n)
	}
}

func (v *validator) checkText(s *schema, at, text string) {
	switch {
	case utf8.RuneCountInString(text) < s.MinLength:
		v.refuse(at, "give a value, or leave the key out", "%q is too short", text)
	case !regexp.MustCompile(s.Pattern).MatchString(text):
		v.refuse(at, "write it so that it matches "+s.Pattern, "%.60q does not have the right form", text)
	}
}

func (v *validator) checkMapping(s *schema, at string, mapping Values) {
	under := func(key string) string { return strings.TrimPrefix(at+"."+key, ".") }
	for _, key := range s.Required {
		if _, given := mapping[key]; !given {
			v.refuse(under(key), "give it a value other than null", "it is required")
		}
	}
	for _, key := range mapping.Keys() {
		if s.PropertyNames != nil {
			v.check(s.PropertyNames, under(key), key)
		}
		switch others := s.AdditionalProperties; {
		case s.Properties[key] != nil:
			v.check(s.Properties[key], under(key), mapping[key])
		case others != nil && others.schema != nil:
			v.check(others.schema, under(key), mapping[key])
		case others != nil:
			remedy := "remove it"
			if meant, found := spelling.Nearest(key, slices.Sorted(maps.Keys(s.Properties))); found {
				remedy = fmt.Sprintf("did you mean %q? If not, remove it", meant)
			}
			v.refuse(under(key), remedy, "the key is unknown")
		}
	}
}
