package parameter

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Field stores one value, given with its outer spaces removed.
type Field func(text string) error

// Fields reads a map of parameters. Keys are written as the docs spell them, and
// match whatever their letter case, hyphens and underscores.
type Fields map[string]Field

// Read refuses a key that is not a field, and names the nearest that is.
func (f Fields) Read(values map[string]string) error { return f.read(values, true) }

// ReadKnown ignores keys that are not fields.
func (f Fields) ReadKnown(values map[string]string) error { return f.read(values, false) }

func (f Fields) read(values map[string]string, strict bool) error {
	names := make(map[string]string, len(f))
	for name := range f {
		names[spelling.Fold(name)] = name
	}
	given := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name, known := names[spelling.Fold(key)]
		if _, exact := f[key]; exact {
			name = key
		}
		earlier, repeated := given[name]
		switch {
		case !known && strict:
			return problem.Invalid.Errorf("the parameter %.80q is unknown", key).Remedyf("%s", spelling.Choices(key, "parameters", slices.Sorted(maps.Keys(f))))
		case !known:
			continue
		case repeated && values[earlier] != values[key]:
			return problem.Invalid.Errorf("%.80q and %.80q are one parameter with two values", earlier, key).Remedyf("keep one")
		}
		given[name] = key
		if err := f[name](strings.TrimSpace(values[key])); err != nil {
			return fmt.Errorf("parameter %.80q: %w", key, err)
		}
	}
	return nil
}

// Ignored accepts any value.
func Ignored(string) error { return nil }

// Text stores the value as it is.
func Text[T ~string](into *T) Field {
	return func(text string) error {
		*into = T(text)
		return nil
	}
}

// Parsed stores what a parser makes of the value.
func Parsed[T any](into *T, parse func(string) (T, error)) Field {
	return func(text string) (err error) {
		*into, err = parse(text)
		return err
	}
}

// Bool takes true or false.
func Bool(into *bool) Field { return Parsed(into, parseBool) }

// parseBool refuses the likes of "yes", which the AWS driver would take for false if it came to serve the class.
func parseBool(text string) (bool, error) {
	if text == "" { // as a template leaves it
		return false, nil
	}
	on, err := spelling.Bool(text)
	if on && !strings.EqualFold(text, "true") {
		return false, problem.Invalid.Errorf("%q means false to aws-ebs-csi-driver", text).Remedyf(`write "true"`)
	}
	return on, err
}

// Toggle is [Bool] for a parameter whose absence differs from false.
func Toggle(into *volume.Toggle) Field {
	return Parsed(into, func(text string) (volume.Toggle, error) {
		if text == "" {
			return "", nil
		}
		on, err := parseBool(text)
		return volume.Toggle(strconv.FormatBool(on)), err
	})
}

// Choice takes one of some words.
func Choice[T ~string](into *T, words ...T) Field { return Parsed(into, spelling.OneOf(words...)) }

// Number takes a count. Zero or less means unset, as it does to the AWS driver.
func Number[T ~int32](into *T) Field {
	return Parsed(into, func(text string) (T, error) {
		digits, negative := strings.CutPrefix(text, "-")
		if n, err := spelling.Count[T](digits); !negative || err != nil {
			return n, err
		}
		return 0, nil
	})
}
