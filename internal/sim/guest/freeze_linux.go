package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// FIFREEZE and FITHAW, from linux/fs.h.
const ioctlFreeze, ioctlThaw = 0xc0045877, 0xc0045878

func freezeFilesystem(dir *os.File) error { return unix.IoctlSetInt(int(dir.Fd()), ioctlFreeze, 0) }

func thawFilesystem(dir *os.File) error {
	if err := unix.IoctlSetInt(int(dir.Fd()), ioctlThaw, 0); err != nil && !errors.Is(err, unix.EINVAL) { // it was not frozen
		return fmt.Errorf("thaw %s: %w", dir.Name(), err)
	}
	return nil
}

// openMountOf opens a mount of the device with this MAJOR:MINOR, in any mount namespace. It returns nil if it finds none.
func openMountOf(number string) *os.File {
	others, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	seen := map[string]bool{}
	for _, process := range append([]string{"/proc/self"}, others...) {
		namespace, err := os.Readlink(process + "/ns/mnt")
		if err != nil || seen[namespace] {
			continue
		}
		mounts, err := mountsOf(process, number)
		seen[namespace] = err == nil
		for _, m := range mounts {
			dir, err := os.OpenFile(process+"/root"+m.Mountpoint, os.O_RDONLY|unix.O_DIRECTORY, 0)
			if err != nil {
				continue
			}
			// Something else may be mounted over it.
			var stat unix.Stat_t
			if unix.Fstat(int(dir.Fd()), &stat) == nil && fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)) == number {
				return dir
			}
			_ = dir.Close() // it was only read
		}
	}
	return nil
}

func mountsOf(process, number string) ([]*mountinfo.Info, error) {
	table, err := os.Open(process + "/mountinfo")
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) {
		return fmt.Sprintf("%d:%d", m.Major, m.Minor) != number, false
	})
}
