package mount

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAPathResolvesToWhereTheKernelGoes(f *testing.F) {
	dir := f.TempDir()
	if err := errors.Join(
		os.MkdirAll(dir+"/a/b", 0o700), os.Symlink("a/b", dir+"/deep"), os.Symlink(dir+"/a", dir+"/full"), os.Symlink("..", dir+"/a/up"),
	); err != nil {
		f.Fatal(err)
	}
	steps := []string{"a", "b", "deep", "full", "up", "..", ".", ""}
	f.Add([]byte{2, 5})
	f.Add([]byte{3, 4, 0, 7, 1, 6})
	f.Fuzz(func(t *testing.T, choices []byte) {
		path := []string{dir}
		for _, choice := range choices[:min(len(choices), 12)] {
			path = append(path, steps[int(choice)%len(steps)])
		}
		want, err := filepath.EvalSymlinks(strings.Join(path, "/"))
		if err != nil {
			return
		}
		if got, err := (Namespace{}).Resolve(strings.Join(path, "/")); err != nil || got != want {
			t.Errorf("%v gave %q, %v; want %q", path, got, err, want)
		}
	})
}
