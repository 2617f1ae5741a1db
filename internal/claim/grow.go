package claim

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	// growRetry spaces the tries to grow, which EC2 refuses while a change is under way.
	growRetry = time.Minute
	// limitRetry is for a volume that has had its four changes in 24 hours.
	limitRetry = 15 * time.Minute
)

// growth is done beside the reconciler's steps, so that a slow change delays no remount.
type growth struct {
	busy    atomic.Bool
	working sync.WaitGroup

	// These belong to whoever holds busy.
	filled    fill
	notBefore time.Time
	meter     volume.FillMeter
	metered   volume.ID
	// outgrown is a partition that has kept its size while its disk grew.
	outgrown fill
}

// A fill is a disk that its file system has been grown to fill.
type fill struct {
	volume volume.ID
	size   volume.Bytes
	// partitionSize is zero for a file system on the whole disk.
	partitionSize volume.Bytes
}

// isLargerThan reports whether the same disk, or its partition, has since grown.
func (f fill) isLargerThan(before fill) bool {
	return f.volume == before.volume && (f.size > before.size || f.partitionSize > before.partitionSize)
}

func (f fill) hasPartitionOf(other fill) bool {
	return f.partitionSize != 0 && f.volume == other.volume && f.partitionSize == other.partitionSize
}

// autoGrow grows the file system after its disk, and the volume when it is nearly full.
func (r *Reconciler) autoGrow(ctx context.Context) {
	g, disk, dir := &r.growth, fill{volume: r.record.Volume, size: r.mount.diskSize}, r.record.Dir
	if r.claim.ReadOnly || !g.busy.CompareAndSwap(false, true) {
		return
	}
	g.working.Go(func() {
		defer g.busy.Store(false)
		var err error
		var there host.MountPoint
		if r.claim.Partition != 0 {
			if there, err = r.host.At(dir); err != nil || there.Dead || there.Volume != disk.volume || !there.Mounted {
				return // the mount has just gone
			}
			disk.partitionSize = there.DeviceSize()
		}
		switch {
		case disk.isLargerThan(g.filled):
			if disk.hasPartitionOf(g.filled) {
				g.outgrown = disk
			}
			g.filled, g.notBefore = fill{}, time.Time{} // whatever was refused before, this is new
			fallthrough
		case g.filled != disk && time.Now().After(g.notBefore):
			if disk.volume != g.metered {
				g.meter, g.metered = volume.FillMeter{}, disk.volume
			}
			if _, err = r.host.Grow(ctx, volume.Evidence{Volume: disk.volume}, dir, 0); err == nil {
				g.filled = disk
			}
		case time.Now().After(g.notBefore) && r.claim.Grow != nil:
			err = r.enlarge(ctx, disk, dir)
		default:
			return
		}
		switch kind := problem.KindOf(err); {
		case ctx.Err() != nil, g.filled != disk && (kind == problem.NoDisk || kind == problem.NotFound):
			return // the mount has just gone, which is for the next step to deal with
		case kind == problem.Exhausted:
			g.notBefore = time.Now().Add(limitRetry)
		case err != nil:
			g.notBefore = time.Now().Add(growRetry)
		}
		if err == nil && disk.hasPartitionOf(g.outgrown) {
			err = problem.Failed.Errorf("%s has grown to %s, and its partition %d has not", disk.volume, volume.SizeFor(disk.size), there.Partition).
				Remedyf("run `growpart %s %d`; the agent then grows the file system", there.Disk.Path, there.Partition)
		}
		r.warn(ctx, &r.entry.growthWarning, err)
	})
}

func (r *Reconciler) enlarge(ctx context.Context, disk fill, dir string) error {
	// Measured again: the file system may have grown since the last measurement.
	now, err := r.inspect(disk.volume, dir)
	if err != nil || !now.live || now.diskSize != disk.size || now.usage.Size == 0 {
		return err
	}
	size, err := r.claim.Grow.NextSize(volume.SizeFor(now.diskSize), r.growth.meter.Observe(time.Now(), now.usage), growRetry)
	if err != nil || size == 0 {
		return err
	}
	// The size follows from the disk's, so a repeat before the disk has grown asks for nothing new.
	_, err = r.machine.Cloud.Modify(ctx, disk.volume, volume.Change{Size: size}, provision.RefuseIOPS)
	r.growth.notBefore = time.Now().Add(growRetry)
	return err
}
