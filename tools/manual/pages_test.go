package main

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryTestThatTheSafetyPageNamesExists(t *testing.T) {
	module, declared := os.DirFS("../.."), map[string]bool{}
	declaration := regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	for _, top := range []string{"internal", "test"} {
		err := fs.WalkDir(module, top, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(module, path)
			for _, match := range declaration.FindAllSubmatch(source, -1) {
				declared[string(match[1])] = true
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	page, err := fs.ReadFile(module, "docs/safety.md")
	named := regexp.MustCompile("`((?:Test|Fuzz)\\w+)`").FindAllSubmatch(page, -1)
	if len(named) == 0 {
		t.Fatalf("the page names no test (%v)", err)
	}
	for _, name := range named {
		if !declared[string(name[1])] {
			t.Errorf("there is no %s", name[1])
		}
	}
}
