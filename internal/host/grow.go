package host

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Grown is what [Host.Grow] found and did.
type Grown struct {
	// Size is the whole disk's.
	Size volume.Bytes
	// Changed is set when the file system grew.
	Changed bool
}

// Grow waits until the disk that is on path has at least the wanted size, then
// makes its file system fill it, or fill its partition. It succeeds only once both
// are so. With want 0 it does not wait, and is cheap when there is nothing to do.
// For a raw device there is only the wait. Evidence may be just the volume's ID.
//
// A path without the volume is NotFound. With a wanted size, it fails if the file system
// is in a partition and the disk has room that no partition uses.
func (h *Host) Grow(ctx context.Context, ev volume.Evidence, path string, want volume.Bytes) (Grown, error) {
	return h.grow(ctx, ev, path, want, false)
}

// GrowOverData makes a file system fill its disk, though [Host.Grow] has found data there. A person must have agreed.
func (h *Host) GrowOverData(ctx context.Context, ev volume.Evidence, path string) (Grown, error) {
	return h.grow(ctx, ev, path, 0, true)
}

func (h *Host) grow(ctx context.Context, ev volume.Evidence, path string, want volume.Bytes, overData bool) (Grown, error) {
	path, err := h.resolve(path)
	if err != nil {
		return Grown{}, err
	}
	return locked(ctx, h, ev.Volume, []string{path}, func(ctx context.Context) (Grown, error) {
		there, err := h.mountOf(ev, path)
		if err != nil {
			return Grown{}, err
		}
		d, err := h.proveMounted(ctx, ev, there)
		if err != nil {
			return Grown{}, err
		}
		defer d.Close()
		size, err := h.awaitSize(ctx, d, want)
		if err != nil || there.Block {
			return Grown{Size: size}, err
		}
		changed, err := h.growMounted(ctx, d, there, ev.Encrypted, overData)
		if err == nil && want > 0 {
			err = h.checkPartitionsFill(d, size)
		}
		return Grown{Size: size, Changed: changed}, err
	})
}

// checkPartitionsFill fails if a partition keeps the file system from the room on a disk of this size.
func (h *Host) checkPartitionsFill(d *disk.Disk, size volume.Bytes) error {
	grown := d.Info
	if grown.Size = size; d.Part.Number == 0 || h.Layout(grown).Unpartitioned == 0 {
		return nil
	}
	return problem.Failed.Errorf("the file system of %s is in partition %d, and Berth does not enlarge partitions", d.Volume, d.Part.Number).
		Remedyf("run `growpart %s %d` on the instance, then try again", d.Info.Path, d.Part.Number)
}

// mountOf returns the volume's live mount on a resolved path.
func (h *Host) mountOf(ev volume.Evidence, path string) (MountPoint, error) {
	switch there, err := h.mountPoint(path); {
	case err != nil:
		return there, err
	case there.Dead:
		return there, problem.NoDisk.Errorf("the mount on %q is dead: its disk has gone, or its file system has shut down", path).
			Remedyf("stop what uses it, then mount %s again", ev.Volume)
	case !there.Mounted || !there.couldBe(ev):
		return there, problem.NotFound.Errorf("%s is not mounted on %q", ev.Volume, path).Remedyf("mount it first")
	default:
		return there, nil
	}
}

// proveMounted proves the disk under a live mount.
func (h *Host) proveMounted(ctx context.Context, ev volume.Evidence, there MountPoint) (*disk.Disk, error) {
	if ev.Device == "" {
		ev.Device = there.Disk.Slot.DeviceName()
	}
	ev.Size = 0 // it may be changing
	d, err := h.disks.Prove(ctx, ev, there.Partition, 0)
	if err == nil && d.Part.Device != there.Device {
		d.Close()
		return nil, there.refusal()
	}
	return d, err
}

// SmallDiskError is the cause of a failure to grow because the disk has not reached the wanted size.
type SmallDiskError struct {
	Volume       volume.ID
	Size, Wanted volume.Bytes
}

func (e SmallDiskError) Error() string {
	return fmt.Sprintf("the disk of %s still has %s, not %s", e.Volume, volume.SizeFor(e.Size), volume.SizeFor(e.Wanted))
}

func (h *Host) awaitSize(ctx context.Context, d *disk.Disk, want volume.Bytes) (volume.Bytes, error) {
	size, err := d.WholeSize()
	if err != nil || size >= want {
		return size, err
	}
	err = step(ctx, progress.Wait, "for "+d.String()+" to reach "+volume.SizeFor(want).String(), func() error {
		for deadline := time.Now().Add(h.config.Wait); ctx.Err() == nil && time.Now().Before(deadline); {
			time.Sleep(disk.PollInterval)
			if size, err = d.WholeSize(); err != nil || size >= want {
				return err
			}
		}
		return problem.Unavailable.Wrap(SmallDiskError{d.Volume, size, want}).
			Remedyf("try again: it grows once EC2's modification is optimizing")
	})
	return size, err
}

// hasRoomToGrow is false if the mounted file system cannot be measured.
func (h *Host) hasRoomToGrow(d *disk.Disk, path string) bool {
	dir, fs, err := h.openMounted(d, path)
	if err != nil {
		return false
	}
	defer dir.Close()
	can, _ := fs.CanGrow()
	return can
}

func (h *Host) growMounted(ctx context.Context, d *disk.Disk, there MountPoint, encrypted volume.Toggle, overData bool) (changed bool, err error) {
	dir, fs, err := h.openMounted(d, there.Path)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	if can, err := fs.CanGrow(); err != nil || !can {
		return false, err
	}
	if there.ReadOnly {
		return false, problem.Refused.Errorf("%s is mounted read-only on %q, so its file system cannot grow", d.Volume, there.Path).
			Remedyf("mount it writable, which grows it")
	}
	if err := h.checkThawed(there); err != nil {
		return false, problem.Unavailable.Wrap(err) // a backup ends, so this is worth another try
	}
	if !overData {
		if err := h.checkRoomIsUnused(fs, d.Volume, encrypted); err != nil {
			return false, err
		}
	}
	err = step(ctx, progress.Grow, "the file system on "+d.String(), fs.Grow)
	return err == nil, err
}

// Measure returns the superblock of a live mount's file system, with its present
// size, and the size of its disk or partition. It writes nothing, and needs no
// evidence, so it also serves a Xen disk whose volume this host does not know.
func (h *Host) Measure(ctx context.Context, there MountPoint) (filesystem.Superblock, volume.Bytes, error) {
	d, err := h.proveMounted(ctx, volume.Evidence{Volume: there.Volume}, there)
	if err != nil {
		return filesystem.Superblock{}, 0, err
	}
	defer d.Close()
	dir, fs, err := h.openMounted(d, there.Path)
	if err != nil {
		return filesystem.Superblock{}, 0, err
	}
	defer dir.Close()
	return fs.Measure()
}

// Usage is how full a volume is. For a raw device only Bytes is known.
type Usage struct {
	kernel.Space
	Block bool
}

// UsedBytes returns the space that files take.
func (u Usage) UsedBytes() int64 { return u.Bytes - u.FreeBytes }

// UsedInodes returns the number of files.
func (u Usage) UsedInodes() int64 { return u.Inodes - u.FreeInodes }

// Usage measures the volume that is on path. It is NotFound if the volume is not
// there, and NoDisk if its mount is dead. It takes no lock.
func (h *Host) Usage(id volume.ID, path string) (Usage, error) {
	path, err := h.ns.Resolve(path)
	if err != nil {
		return Usage{}, err
	}
	there, err := h.mountOf(volume.Evidence{Volume: id}, path)
	if err != nil {
		return Usage{}, err
	}
	if there.Block {
		return Usage{kernel.Space{Bytes: int64(disk.SizeOf(there.Device)), ReadOnly: there.ReadOnly}, true}, nil
	}
	space, err := h.ns.Space(path)
	return Usage{Space: space}, err
}

// checkRoomIsUnused remembers that a volume is not encrypted once that has mattered, for callers that do not ask EC2.
func (h *Host) checkRoomIsUnused(fs filesystem.Mounted, id volume.ID, encrypted volume.Toggle) error {
	if known, _ := h.history.Has(unencrypted(id)); known {
		encrypted = volume.Off
	}
	err := fs.CheckRoomIsUnused(encrypted)
	if problem.KindOf(err) == problem.Refused && encrypted == volume.Off {
		return problem.Join(err, h.history.Add(unencrypted(id)))
	}
	return err
}
