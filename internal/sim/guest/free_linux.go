package guest

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// FreeAll unmounts every disk, pulled or not, whose file is in dir, and then frees
// their loop devices. It asks only the kernel, so it works when dir cannot be read
// or is gone. It stops at a mount that is in use or lies beneath somebody else's.
func FreeAll(dir string) error {
	if err := unmountAll(withoutLinks(dir)); err != nil {
		return err
	}
	return PullAll(dir)
}

// PullAll cuts off every disk whose file is in dir, mounted or not. Each loop
// device is freed when its last user goes.
func PullAll(dir string) error {
	dir = withoutLinks(dir)
	devices, err := filepath.Glob("/sys/block/loop*")
	for _, device := range devices {
		file := backingFile(device)
		number, unnumbered := strconv.Atoi(strings.TrimPrefix(device, "/sys/block/loop"))
		if unnumbered == nil && strings.HasPrefix(file, dir+"/") {
			err = errors.Join(err, loop{number: number, file: file}.pull())
		}
	}
	return err
}

func unmountAll(dir string) error {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !backedIn(dir, m), false
	})
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(mounts) {
		// Propagation may have taken it already, and what is on top may not be ours.
		here, err := mountinfo.GetMounts(func(other *mountinfo.Info) (skip, stop bool) {
			return other.Mountpoint != m.Mountpoint, false
		})
		switch {
		case err != nil:
			return err
		case !slices.ContainsFunc(here, func(other *mountinfo.Info) bool { return other.ID == m.ID }):
			continue
		case !backedIn(dir, here[len(here)-1]):
			return fmt.Errorf("unmount %q: something else is mounted over it", m.Mountpoint)
		}
		if err := unix.Unmount(m.Mountpoint, 0); err != nil {
			return fmt.Errorf("unmount %q: %w", m.Mountpoint, err)
		}
	}
	return nil
}

func backedIn(dir string, m *mountinfo.Info) bool {
	device := fmt.Sprintf("/sys/dev/block/%d:%d", m.Major, m.Minor)
	return strings.HasPrefix(cmp.Or(backingFile(device), backingFile(device+"/..")), dir+"/") // the second is a partition's
}
