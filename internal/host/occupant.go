package host

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/fstab"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/volume"
)

// A directory may have had its data from a volume that Berth did not mount, as by fstab.

// NoteOccupant records the volume that something else has mounted on a directory or, if none is known to have been written there, that has its files.
func (h *Host) NoteOccupant(ctx context.Context, dir string) {
	there, err := h.At(dir)
	record := h.RecordOf(dir)
	if err != nil || kubelet.Owns(there.Path) || record.Unreadable != nil || record.Written.Volume != "" && (!there.isLive() || record.Written.Volume == there.Volume) {
		return
	}
	occupant := LastVolume{Dir: there.Path}
	if there.isLive() {
		occupant.Volume, occupant.OnlyRead = there.Volume, there.ReadOnly
	} else if names, _ := mount.In(h.ns, func() ([]string, error) { return firstName(there.Path) }); len(names) > 0 {
		occupant.Volume, occupant.WasAbove = h.volumeAbove(there.Path), true
	}
	if occupant.Volume != "" {
		h.changeRecord(ctx, there.Path, func(r DirRecord) DirRecord { return r.with(occupant) })
	}
}

// volumeAbove returns the volume that a resolved path lies on, unless that is the root's.
func (h *Host) volumeAbove(path string) volume.ID {
	inventory, _ := h.Inventory() // with none, no volume is known
	if around := inventory.Around(path); around.Path != "/" {
		return around.Volume
	}
	return ""
}

// UnmountedLastOn names a further attached volume that is not mounted, and whose file system was last used on the directory.
// ext4 records that itself; a line of fstab tells too, even if it is commented out.
// For a Xen disk whose volume is not known, it names the disk.
func (h *Host) UnmountedLastOn(dir string, except volume.Evidence) string {
	there, err := h.At(dir)
	if err != nil {
		return ""
	}
	inventory, _ := h.Inventory() // with none, no volume is known
	lines := slices.DeleteFunc(fstab.ReadWithCommentedOut(h.ns), func(e fstab.Entry) bool { return e.Dir != there.Path && e.Dir != filepath.Clean(dir) })
	wasThere := func(part disk.Partition) bool {
		sb, found := filesystem.PeekSuperblock(part.Path)
		return found && (sb.LastDir == there.Path || slices.ContainsFunc(lines, func(e fstab.Entry) bool { return h.isSourceOf(e, part, sb) }))
	}
	for _, d := range inventory.Disks {
		isMounted := slices.ContainsFunc(inventory.Mounts, func(m MountPoint) bool { return m.Disk.Name == d.Name })
		isExcepted := except.Volume != "" && (d.Volume == except.Volume || d.Matches(except))
		if (d.Volume != "" || d.Slot != "") && !isMounted && !isExcepted && slices.ContainsFunc(h.disks.Partitions(d.Info), wasThere) {
			return cmp.Or(string(d.Volume), "the disk "+d.Name)
		}
	}
	return ""
}

func (h *Host) isSourceOf(e fstab.Entry, part disk.Partition, sb filesystem.Superblock) bool {
	switch name, value := e.Tag(); name {
	case "UUID":
		return strings.EqualFold(value, sb.UUID.String())
	case "LABEL":
		return value == sb.Label
	}
	device, _ := filepath.EvalSymlinks(filepath.Join(h.Config().Devfs, e.DevicePath())) // one that is missing is not this one
	return filepath.Base(device) == filepath.Base(part.Path)
}
