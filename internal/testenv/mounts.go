package testenv

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

// PauseForks keeps another test's child from inheriting an open file, which could then not be run, nor its file system unmounted, for a moment.
func PauseForks() (resume func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}

// Mark writes a marker file into a directory, and syncs it, so that a test can tell later which volume is there.
func Mark(t testing.TB, dir, text string) {
	t.Helper()
	defer PauseForks()()
	marker, err := os.Create(filepath.Join(dir, "marker"))
	Must(t, err)
	_, err = marker.WriteString(text)
	Must(t, errors.Join(err, marker.Sync(), marker.Close()))
}

// Marker returns the text of a directory's marker file, which is empty if there is none to read.
func Marker(dir string) string {
	defer PauseForks()()
	text, _ := os.ReadFile(filepath.Join(dir, "marker"))
	return string(text)
}

// HasMarker ends the test unless the directory's marker file has this text.
func HasMarker(t testing.TB, dir, want string) {
	t.Helper()
	defer PauseForks()()
	if got, err := os.ReadFile(filepath.Join(dir, "marker")); string(got) != want {
		t.Fatalf("%s has the marker %q (%v), want %q", dir, got, err, want)
	}
}

// Mounts returns the mounts on a path, from the lowest up.
func Mounts(t testing.TB, path string) []*mountinfo.Info {
	t.Helper()
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	Must(t, err)
	return mounts
}

// HasMounts ends the test unless the path has this many mounts.
func HasMounts(t testing.TB, path string, want int) {
	t.Helper()
	if got := len(Mounts(t, path)); got != want {
		t.Fatalf("%s has %d mounts, want %d", path, got, want)
	}
}

// Unseal lets a test's directories be removed, whichever of them Berth has sealed.
func Unseal(t testing.TB, root string) {
	t.Helper()
	Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil //nolint:nilerr // its removal will say what is wrong
		}
		return guest.Unseal(path)
	}))
}

// IsSealed ends the test unless not even root can make a file in the directory.
func IsSealed(t testing.TB, dir string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, "stray"), nil, 0o644); !errors.Is(err, syscall.EPERM) {
		t.Fatalf("writing into the bare %s: %v", dir, err)
	}
}

// RemoveSpareState removes, when the test ends, what Berth kept in /run in place of a state directory.
func RemoveSpareState(t testing.TB, stateDir string) {
	t.Cleanup(func() {
		spare := filepath.Join("/run/berth", stateDir)
		Must(t, os.RemoveAll(spare))
		for spare = filepath.Dir(spare); spare != "/run/berth" && os.Remove(spare) == nil; {
			spare = filepath.Dir(spare)
		}
	})
}
