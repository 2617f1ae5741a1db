package parameter

import (
	"strings"
	"testing"
)

var names = templateInput{"PVCName": "data-db-0", "PVCNamespace": "Shop", "PVName": "pvc-1"}

func TestTemplatesHaveTheAWSDriversFunctions(t *testing.T) {
	for text, want := range map[string]string{
		`plain }}`:                                     "plain }}",
		`{{ .PVCNamespace }}/{{ .PVName }}`:            "Shop/pvc-1",
		`{{ .PVCName | field "-" 1 }}`:                 "db",
		`{{ .PVCName | substring 0 4 }}`:               "data",
		`{{ .PVCName | substring -1 99 }}`:             "data-db-0",
		`{{ .PVCName | substring 5 -1 }}`:              "db-0",
		`{{ .PVCName | contains "db" }}`:               "true",
		`{{ .PVCName | index "-" }}`:                   "4",
		`{{ .PVCName | lastIndex "-" }}`:               "7",
		`{{ .PVCNamespace | toUpper }}`:                "SHOP",
		`{{ .PVCNamespace | toLower }}`:                "shop",
		`{{ printf "%03d" (len .PVName) }}`:            "005",
		`{{ if eq .PVName "x" }}a{{ else }}b{{ end }}`: "b",
	} {
		if got, err := render(text, names); got != want || err != nil {
			t.Errorf("render(%s) = %q, %v, want %q", text, got, err, want)
		}
	}
}

var refusedTemplates = []string{
	`{{ .PVCName`, `{{ .Missing }}`, `{{ field "-" 9 .PVCName }}`, `{{ substring 9 2 .PVCName }}`,
	`{{ html .PVName }}`, `{{ js .PVName }}`, `{{ urlquery .PVName }}`, `{{ call .PVName }}`,
	`{{ range 9999999999 }}{{ end }}`,
	`{{ with 1 }}{{ if 0 }}{{ else }}{{ range 9999999999 }}{{ end }}{{ end }}{{ end }}`,
	`{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`,
	`{{ define "value" }}{{ range 9999999999 }}{{ end }}{{ end }}`,
	`{{ block "a" . }}x{{ end }}`,
	`{{ len (printf "%999999d" 1) }}`, `{{ len (printf "%*d" 999999 1) }}`, `{{ len (printf (print "%9" "99999d") 1) }}`,
	`{{ $a := "x" }}` + strings.Repeat(`{{ $a = print $a $a }}`, 60),
	`{{ $a := "x" }}` + strings.Repeat(`{{ $a = printf "%q%q" $a $a }}`, 60),
	strings.Repeat(`{{ printf "%999d" 1 }}`, 5),
}

func TestTemplatesCannotRunLongOrGrow(t *testing.T) {
	for _, text := range refusedTemplates {
		if got, err := render(text, names); err == nil {
			t.Errorf("render(%.80s) = %.40q, want an error", text, got)
		}
	}
}

func FuzzRender(f *testing.F) {
	for _, text := range refusedTemplates {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, _ := render(text, names); len(got) > max(len(text), maxRendered) {
			t.Errorf("made %d bytes", len(got))
		}
	})
}
