// Package chart works out what Berth's Helm chart makes of some values, with no need of Helm.
//
// The defaults, the schema and the sidecars' versions are the chart's own files. The refusals in its
// templates are written again here, and a test renders the chart to prove that the two agree.
package chart

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-ebs/berth/internal/problem"
)

// Values is a mapping as JSON decodes it. A path is its keys, with dots between.
// A value of the wrong type reads as if it were missing, and the schema reports it.
type Values map[string]any

// heading is the line that `helm get values` prints first, unless it is given --output.
var heading = regexp.MustCompile(`(?m)^(USER-SUPPLIED|COMPUTED) VALUES:[ \r]*$`)

// Parse reads a values file as Helm does, or the output of `helm get values` in any of its formats.
func Parse(data []byte) (Values, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, notValues(err)
	}
	values := Values{}
	for documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(heading.ReplaceAll(text, nil)))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		var decoded any
		if err == nil {
			err = decode(document, &decoded)
		}
		mapping, isMapping := decoded.(map[string]any)
		if err == nil && decoded != nil && !isMapping {
			err = errors.New("it is not a mapping of keys to values")
		}
		if err != nil {
			return nil, notValues(err)
		}
		values = Values(mapping).Over(values)
	}
}

// CheckForm says why Helm would not take a file that [Parse] does. It is nil if Helm would.
func CheckForm(data []byte) error {
	const again = "write it again with helm get values RELEASE --namespace NAMESPACE --output yaml"
	switch text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data); {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}): // as Windows writes it; Helm can read the other byte order
		return problem.Invalid.Errorf("it is in UTF-16").Remedyf("%s, and save it as UTF-8", again)
	case heading.Match(text):
		return problem.Invalid.Errorf("it has the heading of helm get values").Remedyf("remove that line, or %s", again)
	}
	return nil
}

func notValues(err error) error {
	return problem.Invalid.Errorf("not a file of Helm values: %.200s", err).Remedyf("indent with plain spaces, or write the file again with helm get values RELEASE --namespace NAMESPACE --output yaml")
}

// decode reads YAML 1.1, as Helm does, and makes every number a float64.
func decode(document []byte, into any) error {
	var raw json.RawMessage
	if err := yaml.Unmarshal(document, &raw); err != nil || len(raw) == 0 {
		return err
	}
	return json.Unmarshal(raw, into)
}

// embedded reads one of the chart's own files, which its tests have shown to be valid.
func embedded[T any](file []byte) (value T) {
	if err := decode(file, &value); err != nil {
		panic(err)
	}
	return value
}

// Over returns the values on top of those of an earlier file.
func (v Values) Over(base Values) Values { return merge(v, base, false) }

// merge leaves its arguments as they are. Over the chart's defaults, a null removes the default.
func merge(top, base Values, nullRemoves bool) Values {
	merged := Values{}
	maps.Copy(merged, base)
	for key, value := range top {
		old, had := base[key]
		inner, isMapping := value.(map[string]any)
		switch oldInner, wasMapping := old.(map[string]any); {
		case isMapping && wasMapping:
			merged[key] = map[string]any(merge(inner, oldInner, nullRemoves))
		case value == nil && had && nullRemoves:
			delete(merged, key)
		default:
			merged[key] = value
		}
	}
	return merged
}

// Lookup returns a value, and whether its key is there at all.
func (v Values) Lookup(path string) (value any, found bool) {
	key, rest, isInner := strings.Cut(path, ".")
	if isInner {
		return v.Mapping(key).Lookup(rest)
	}
	value, found = v[key]
	return value, found
}

func as[T any](v Values, path string) T {
	value, _ := v.Lookup(path)
	typed, _ := value.(T)
	return typed
}

// IsSet reports whether a template would take a value for true.
func (v Values) IsSet(path string) bool {
	switch value := as[any](v, path).(type) {
	case nil:
		return false
	case map[string]any, []any:
		return reflect.ValueOf(value).Len() > 0
	default:
		return !reflect.ValueOf(value).IsZero()
	}
}

// IsFalse reports whether a value is false, and not merely missing.
func (v Values) IsFalse(path string) bool { return as[any](v, path) == false }

// IsNull reports whether a value is written as null.
func (v Values) IsNull(path string) bool {
	value, found := v.Lookup(path)
	return found && value == nil
}

// Text returns a string.
func (v Values) Text(path string) string { return as[string](v, path) }

// Number returns a whole number.
func (v Values) Number(path string) int { return int(as[float64](v, path)) }

// Mapping returns the values under a key.
func (v Values) Mapping(path string) Values { return as[map[string]any](v, path) }

// Keys returns the top keys, in order.
func (v Values) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// Texts returns the strings in a list.
func (v Values) Texts(path string) (texts []string) {
	for _, item := range as[[]any](v, path) {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// Mappings returns a list of mappings.
func (v Values) Mappings(path string) (mappings []Values) {
	for _, item := range as[[]any](v, path) {
		mapping, _ := item.(map[string]any)
		mappings = append(mappings, mapping)
	}
	return mappings
}

// Pairs returns a mapping with its numbers and booleans as text, as the chart writes them.
func (v Values) Pairs(path string) map[string]string {
	pairs := map[string]string{}
	for key, value := range v.Mapping(path) {
		if text, ok := value.(string); ok {
			pairs[key] = text
		} else {
			pairs[key] = toJSON(value)
		}
	}
	return pairs
}

func toJSON(value any) string {
	text, _ := json.Marshal(value) // it was decoded from JSON
	return string(text)
}
