package host

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// MountPoint is what is on a path.
type MountPoint struct {
	mount.Mount
	Mounted bool
	// Dead is set when the mount's disk has gone, or its file system has shut down.
	Dead bool
	// Volume comes from the disk's serial or from this host's records. It is empty
	// for what is no volume, and for a Xen disk or a dead mount that Berth did not mount.
	// With nothing mounted, it is a volume whose unmount from here is unfinished.
	Volume volume.ID
	// Disk is the zero value unless the mount is of a hardware disk that is present.
	Disk      disk.Info
	Partition int
}

// At returns what is on a path: the top mount, if there are several. It needs no root.
func (h *Host) At(path string) (MountPoint, error) {
	if err := requireLinux(); err != nil {
		return MountPoint{}, err
	}
	path, err := h.ns.Resolve(path)
	if err != nil {
		return MountPoint{}, err
	}
	return h.mountPoint(path)
}

func (h *Host) mountPoint(path string) (MountPoint, error) {
	m, mounted, err := h.ns.At(path)
	if err != nil {
		return MountPoint{}, fmt.Errorf("look at %q: %w", path, err)
	}
	if !mounted {
		record, _ := h.mountRecords.Get(path)
		return MountPoint{Mount: mount.Mount{Path: path}, Volume: record.Volume}, nil
	}
	info, part, _ := h.disks.Holding(m.Device)
	return h.identify(m, info, part), nil
}

// identify judges a mount, given the disk that now has its device number, if any.
func (h *Host) identify(m mount.Mount, info disk.Info, part disk.Partition) MountPoint {
	o := MountPoint{Mount: m, Mounted: true}
	if m.Device.IsVirtual() {
		return o
	}
	record, recorded := h.mountRecords.Get(m.Path)
	if recorded = recorded && record.Device == m.Device; recorded {
		o.Volume = record.Volume
	}
	switch {
	case info.Name == "":
		o.Dead = m.Broken || disk.IsGone(m.Device)
	case m.Broken:
		o.Dead = true
	case recorded && record.Generation == info.Generation:
		o.Disk, o.Partition = info, part.Number
	case recorded && info.Slot != "" && h.disks.VolumeOf(info) != "":
		o.Dead = true // Xen reuses numbers at once, and Berth put the later disk elsewhere
	case !m.Block && isUnclaimed(part):
		o.Dead = true // a mount of this disk would claim it, so the mount is of an earlier one
	default:
		o.Disk, o.Partition, o.Volume = info, part.Number, ""
	}
	if o.Disk.Name != "" {
		o.Volume = cmp.Or(h.disks.VolumeOf(info), o.Volume)
	}
	return o
}

func isUnclaimed(part disk.Partition) bool {
	claimed, err := disk.IsClaimed(part.Path)
	return err == nil && !claimed
}

func (o MountPoint) isLive() bool { return o.Mounted && !o.Dead }

func (o MountPoint) isRoot() bool { return o.Path == "/" }

// is reports whether the mount is the proven disk's live file system.
func (o MountPoint) is(d *disk.Disk) bool { return o.isLive() && !o.Block && o.Device == d.Part.Device }

// couldBe reports whether a live mount is the volume's, as far as that can be told.
func (o MountPoint) couldBe(ev volume.Evidence) bool {
	if o.Volume != "" {
		return o.Volume == ev.Volume
	}
	return o.Disk.Slot != "" && ev.Volume != "" && (ev.Device == "" || o.Disk.Matches(ev))
}

func (o MountPoint) refusal() error {
	what := fmt.Sprintf("another file system (device %s)", o.Device)
	if o.Volume != "" {
		what = string(o.Volume)
	} else if o.Disk.Name != "" {
		what = "the disk " + o.Disk.Path
	}
	if o.Partition != 0 {
		what = fmt.Sprintf("partition %d of %s", o.Partition, what)
	}
	return problem.Refused.Errorf("%q already has %s mounted on it", o.Path, what).Remedyf("unmount that first, or choose another directory")
}

func (o MountPoint) modeConflict(id volume.ID) error {
	mode := "writable"
	if o.ReadOnly {
		mode = "read-only"
	}
	return problem.Conflict.Errorf("%s is already mounted %s on %q", id, mode, o.Path).Remedyf("unmount it, then mount it again")
}

// ClearDead removes dead mounts from a path, down to the first live one. It
// reports whether there were any. A busy one is [problem.InUse]. The directory is
// sealed first, since the dead mount may be all that keeps writes off the root disk.
func (h *Host) ClearDead(ctx context.Context, path string) (cleared bool, err error) {
	err = h.withPath(ctx, path, func(ctx context.Context, path string) (err error) {
		if there, err := h.mountPoint(path); err == nil && there.Dead && !there.Block {
			h.SealUnder(ctx, LastVolume{Dir: path, Volume: there.Volume, OnlyRead: there.ReadOnly})
		}
		_, cleared, err = h.clearDead(ctx, path)
		return err
	})
	return cleared, err
}

// clearDead also returns what is left on the path.
func (h *Host) clearDead(ctx context.Context, path string) (there MountPoint, cleared bool, err error) {
	for ; ; cleared = true {
		if there, err = h.mountPoint(path); err != nil || !there.Dead {
			return there, cleared, err
		}
		detail := fmt.Sprintf("the dead mount on %q", path)
		if err := step(ctx, progress.ClearDead, detail, func() error { return h.unmount(ctx, there.Mount) }); err != nil {
			return there, cleared, err
		}
	}
}
