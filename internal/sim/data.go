package sim

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// makeData makes a new volume's file. It runs before the volume is saved, so
// it first clears what a killed process left under the same ID.
func (c *Cloud) makeData(v Volume, source string) error {
	if !c.keepsData() {
		return nil
	}
	if source != "" {
		return c.copyAtOneInstant(dataCopy{from: source, to: v.ID}) // reconcileFile sets its size
	}
	if err := os.RemoveAll(c.disks.file(v.ID)); err != nil {
		return err
	}
	return growFile(c.disks.file(v.ID), v.SizeGiB, v.Key != "")
}

// A dataCopy gives one volume's or snapshot's data to another.
type dataCopy struct {
	from, to string
	leastGiB int
}

// frozenName is the file that lists the file systems which a copy has frozen.
const frozenName = "frozen.json"

// copyAtOneInstant makes copies that show all their sources at one instant, even while guests write to them.
func (c *Cloud) copyAtOneInstant(copies ...dataCopy) error {
	if !c.keepsData() {
		return nil
	}
	var plugged []guest.Disk
	for _, each := range copies {
		plugged = append(plugged, c.disksOf(each.from)...)
	}
	err := guest.AtOneInstant(plugged, filepath.Join(c.disks.dir, frozenName), func() error {
		for _, each := range copies {
			if err := c.copyData(each.from, each.to, each.leastGiB); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, guest.ErrNeverStill) {
		slog.Warn("the simulator's copy may not show one instant", "source", copies[0].from, "error", err)
		return nil
	}
	return err
}

// disksOf returns the disks that guests have of a volume.
func (c *Cloud) disksOf(id string) (plugged []guest.Disk) {
	v, _ := c.volumes.get(id)
	for _, a := range v.Attachments {
		i, _ := c.instances.get(a.Instance)
		if g, err := c.disks.guest(i); err == nil {
			if disk, err := g.Disk(id); err == nil {
				plugged = append(plugged, disk)
			}
		}
	}
	return plugged
}

// copyData copies a file, holes and all.
func (c *Cloud) copyData(from, to string, leastGiB int) error {
	source, err := os.Open(c.disks.file(from))
	if errors.Is(err, fs.ErrNotExist) { // made with the control plane only
		return nil
	}
	if err != nil {
		return err
	}
	defer source.Close()
	clone, err := os.OpenFile(c.disks.file(to), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(copySparsely(clone, source, int64(leastGiB)*gib), clone.Close()); err != nil {
		return errors.Join(err, os.Remove(clone.Name()))
	}
	return nil
}

func copySparsely(to, from *os.File, leastSize int64) error {
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	buffer := make([]byte, snapshotBlock)
	if err := eachExtent(from, func(e extent) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(to, e.start), io.NewSectionReader(from, e.start, e.length), buffer)
		return err
	}); err != nil {
		return err
	}
	return to.Truncate(max(size, leastSize))
}

// eachExtent visits the parts of a file that are not holes, in order.
func eachExtent(file *os.File, visit func(extent) error) error {
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := visit(extent{start, end - start}); err != nil {
			return err
		}
	}
}

// growFile brings a sparse file up to size. On an encrypted volume, blocks that
// were never written decrypt to noise.
func growFile(path string, sizeGiB int, noisy bool) error {
	var old int64
	if stat, err := os.Stat(path); err == nil {
		old = stat.Size()
	}
	size := int64(sizeGiB) * gib
	if old >= size {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = file.Truncate(size); err == nil && noisy {
		err = writeNoise(file, old, size)
	}
	return errors.Join(err, file.Close())
}

type extent struct{ start, length int64 }

// noisyExtents lists where a prober would look: both ends, each power of two,
// each sixty-fourth of the size, and ext's first backup superblocks.
func noisyExtents(size int64) []extent {
	extents := []extent{{0, 4 * mib}, {size - 4*mib, 4 * mib}}
	for at := int64(4 * mib); at < size; at *= 2 {
		extents = append(extents, extent{at, 64 * kib})
	}
	for part := int64(1); part < 64; part++ {
		extents = append(extents, extent{size / 64 * part, 64 * kib})
	}
	for _, group := range []int64{3, 5, 7, 9, 25, 27, 49} {
		extents = append(extents, extent{group * 128 * mib, 64 * kib})
	}
	return extents
}

func noiseOf(volume string) io.Reader { return rand.NewChaCha8(sha256.Sum256([]byte(volume))) }

func writeNoise(file *os.File, from, size int64) error {
	noise := noiseOf(filepath.Base(file.Name()))
	for _, e := range noisyExtents(size) {
		if e.start < from || e.start >= size {
			continue
		}
		if _, err := io.CopyN(io.NewOffsetWriter(file, e.start), noise, e.length); err != nil {
			return err
		}
	}
	return nil
}
