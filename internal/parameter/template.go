package parameter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
)

// templateInput holds the fields that a tag's template can use.
type templateInput map[string]string

// maxRendered bounds a template's result and every value on the way to it.
const maxRendered = 4096

var errTooLong = fmt.Errorf("it makes more than %d bytes", maxRendered)

// errNoSuchPart is the one failure that depends on the name that a template is given.
var errNoSuchPart = errors.New("has no")

// render runs a user's template. With no loops and no calls of templates, each
// action runs at most once, and no function returns more than maxRendered bytes.
func render(text string, input templateInput) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	t, err := template.New("value").Option("missingkey=error").Funcs(templateFunctions).Parse(text)
	if err != nil {
		return "", err
	}
	if t.Tree != nil && repeats(t.Root) {
		return "", errors.New("range, template and block are not allowed")
	}
	var result boundedText
	err = t.Execute(&result, input)
	return string(result), err
}

func repeats(node parse.Node) bool {
	switch n := node.(type) {
	case *parse.RangeNode, *parse.TemplateNode:
		return true
	case *parse.IfNode:
		return repeats(n.List) || repeats(n.ElseList)
	case *parse.WithNode:
		return repeats(n.List) || repeats(n.ElseList)
	case *parse.ListNode:
		return n != nil && slices.ContainsFunc(n.Nodes, repeats)
	}
	return false
}

type boundedText []byte

func (b *boundedText) Write(more []byte) (int, error) {
	if len(*b)+len(more) > maxRendered {
		return 0, errTooLong
	}
	*b = append(*b, more...)
	return len(more), nil
}

// The subject comes last, so that each function works in a pipeline.
var templateFunctions = template.FuncMap{
	"field":     field,
	"substring": substring,
	"contains":  func(part, s string) bool { return strings.Contains(s, part) },
	"index":     func(part, s string) int { return strings.Index(s, part) },
	"lastIndex": func(part, s string) int { return strings.LastIndex(s, part) },
	"toUpper":   strings.ToUpper,
	"toLower":   strings.ToLower,
	"print":     func(args ...any) (string, error) { return bounded(fmt.Sprint(args...)) },
	"println":   func(args ...any) (string, error) { return bounded(fmt.Sprintln(args...)) },
	"printf":    boundedPrintf,
	"html":      notAllowed,
	"js":        notAllowed,
	"urlquery":  notAllowed,
	"call":      notAllowed,
}

func field(separator string, i int, s string) (string, error) {
	fields := strings.Split(s, separator)
	if i < 0 || i >= len(fields) {
		return "", fmt.Errorf("%.80q %w field %d", s, errNoSuchPart, i)
	}
	return fields[i], nil
}

func substring(from, to int, s string) (string, error) {
	if to < 0 || to > len(s) {
		to = len(s)
	}
	if from > to {
		return "", fmt.Errorf("%.80q %w text from %d to %d", s, errNoSuchPart, from, to)
	}
	return s[max(from, 0):to], nil
}

// hugeWidth finds a width or a precision that is over 999, or taken from an argument.
var hugeWidth = regexp.MustCompile(`%[-+# .\d\[\]]*(\*|\d{4})`)

func boundedPrintf(format string, args ...any) (string, error) {
	if hugeWidth.MatchString(format) {
		return "", errTooLong
	}
	return bounded(fmt.Sprintf(format, args...))
}

func bounded(s string) (string, error) {
	if len(s) > maxRendered {
		return "", errTooLong
	}
	return s, nil
}

func notAllowed(...any) (string, error) { return "", errors.New("this function is not allowed") }
