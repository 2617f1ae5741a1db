package filesystem

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// ErrOnlyUnmounted means that the kernel will not grow an ext file system while it
// is mounted, as when Berth lacks CAP_SYS_RESOURCE.
var ErrOnlyUnmounted = errors.New("the kernel refuses to grow it while it is mounted")

// Mounted is a file system, reached through an open directory on it.
type Mounted struct {
	disk *disk.Disk
	dir  *os.File
}

// Open checks that dir is on the disk. The caller goes on owning dir.
func Open(d *disk.Disk, dir *os.File) (Mounted, error) {
	node, err := kernel.StatFile(dir)
	if err == nil && node.Device != d.Part.Device {
		err = problem.Refused.Errorf("%q is not on %s", dir.Name(), d).Remedyf("look for a mount that covers it, with `berth doctor`")
	}
	return Mounted{d, dir}, err
}

// Measure returns the superblock, with the size that the kernel now gives the file
// system, and the size of its disk.
func (m Mounted) Measure() (Superblock, volume.Bytes, error) {
	size, err := m.disk.Size()
	if err != nil {
		return Superblock{}, 0, err
	}
	sb, err := ReadSuperblock(m.disk)
	if err != nil || sb.Type != XFS {
		return sb, size, err // ext shares its cache with readers of the disk, and XFS does not
	}
	geometry, err := kernel.GeometryOfXFS(m.dir)
	if err != nil {
		return sb, size, fmt.Errorf("measure the file system on %s: %w", m.disk, err)
	}
	sb.Size = volume.Bytes(geometry.Blocks) * sb.blockSize
	return sb, size, nil
}

// CanGrow reports whether the disk has room that the file system could use.
func (m Mounted) CanGrow() (bool, error) {
	sb, size, err := m.Measure()
	return err == nil && sb.CanGrow(size), err
}

// Grow makes the file system fill its disk, and checks that it has. The kernel
// does the work, in its journal, so a crash cannot spoil it.
func (m Mounted) Grow() error {
	sb, size, err := m.Measure()
	if err != nil || !sb.CanGrow(size) {
		return err
	}
	err = m.growTo(sb.Type, uint64(sb.fullSize(size)/sb.blockSize))
	if sb.Type != XFS && (errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)) {
		return problem.Failed.Errorf("the %s file system on %s has not grown: %w (%w)", sb.Type, m.disk, ErrOnlyUnmounted, err).
			Remedyf("give Berth CAP_SYS_RESOURCE, or unmount it and run `berth grow %s --offline`", m.disk.Volume)
	} else if err != nil {
		return fmt.Errorf("grow the %s file system on %s: %w", sb.Type, m.disk, err)
	}
	if sb, _, err = m.Measure(); err == nil && sb.CanGrow(size) {
		return problem.Unavailable.Errorf("the file system on %s grew only to %d MiB", m.disk, sb.Size/mib).Remedyf("try again")
	}
	return err
}

func (m Mounted) growTo(fs Type, blocks uint64) error {
	if fs != XFS {
		return kernel.GrowExt(m.dir, blocks)
	}
	geometry, err := kernel.GeometryOfXFS(m.dir)
	if err != nil {
		return err
	}
	geometry.Blocks = blocks
	return kernel.GrowXFS(m.dir, geometry)
}

// CheckBeforeResize makes the full check that resize2fs demands. XFS needs none.
func (t Tools) CheckBeforeResize(d *disk.Disk, sb Superblock) error {
	if sb.Type == XFS {
		return nil
	}
	if err := t.Namespace.Do(func() error { _, err := find("resize2fs"); return err }); err != nil {
		return err
	}
	return t.fsck(d, "-fp")
}

// ResizeExt makes an ext file system that is not mounted fill its disk, and checks that it has.
func (t Tools) ResizeExt(d *disk.Disk) error {
	outcome, err := t.run(d, "resize2fs")
	if err != nil {
		return err
	}
	if outcome.status != 0 {
		return outcome.failure(d, problem.Failed, fmt.Sprintf("check it with `e2fsck -f %s`", d.Part.Path))
	}
	sb, unread := ReadSuperblock(d)
	size, err := d.Size()
	if err = cmp.Or(unread, err); err == nil && sb.CanGrow(size) {
		return problem.Unavailable.Errorf("the file system on %s grew only to %d MiB", d, sb.Size/mib).Remedyf("try again")
	}
	return err
}

// ErrDataAfterEnd marks the refusal of [Mounted.CheckRoomIsUnused].
var ErrDataAfterEnd = errors.New("after the end of its file system")

// CheckRoomIsUnused fails if samples of the disk after the file system show data, which growing would overwrite.
// Random bytes pass unless the volume is known not to be encrypted, since an encrypted one has them wherever it was never written.
func (m Mounted) CheckRoomIsUnused(encrypted volume.Toggle) error {
	sb, size, err := m.Measure()
	if err != nil {
		return err
	}
	samples, err := readSamples(m.disk, slices.DeleteFunc(samplePlaces(size), func(s sample) bool { return s.offset < sb.Size }))
	if err != nil {
		return err
	}
	for offset, block := range blocksOf(samples) {
		if !isZero(block) && (encrypted == volume.Off || !looksRandom(block)) {
			return problem.Refused.Errorf("%s has data at byte %d, %w", m.disk, offset, ErrDataAfterEnd).
				Remedyf("if that is not needed, as after a shrink, run `berth grow %s --size %d`", m.disk.Volume, volume.SizeFor(m.disk.Info.Size))
		}
	}
	return nil
}
