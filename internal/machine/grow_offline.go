package machine

import (
	"context"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// growOffline resizes the file system only once a snapshot is complete. A volume
// that it had to attach is detached again, unless a failure leaves it to be examined.
func (m *Machine) growOffline(ctx context.Context, v volume.Volume, want volume.Shape, partition int) (Grown, error) {
	ctx, unlock, err := m.host.Lock(ctx, v.ID)
	if err != nil {
		return Grown{}, err
	}
	defer unlock()

	_, wasHere := m.attachmentHere(v)
	attached, err := m.ebs.Attach(ctx, ebs.AttachRequest{Volume: v.ID, Instance: m.Self.Instance})
	if err != nil {
		return Grown{}, err
	}
	request, hasRoom := host.UnmountedGrowth{Partition: partition, Size: want.Size.Bytes()}, false
	err = m.withDisk(ctx, attached, func(attached volume.AttachedVolume) (err error) {
		request.Evidence = attached.Evidence()
		hasRoom, err = m.host.PrepareGrowth(ctx, request)
		return err
	})
	if err != nil {
		return Grown{}, err
	}
	var grown Grown
	if grown.Volume, err = m.Cloud.Modify(ctx, v.ID, want.Change(), provision.RefuseIOPS); err != nil {
		return Grown{}, err
	}
	if request.Checked = hasRoom; hasRoom {
		if grown.Snapshot, err = m.snapshotBeforeResize(ctx, grown.Volume); err != nil {
			return Grown{}, notGrown(grown.Volume, err)
		}
	}
	if _, err := m.host.GrowUnmounted(ctx, request); err != nil {
		return Grown{}, notGrown(grown.Volume, err)
	}
	if wasHere {
		return grown, nil
	}
	grown.Volume = grown.Volume.DetachedFrom(m.Self.Instance)
	return grown, m.detachIdle(ctx, request.Evidence, ebs.DetachRequest{Volume: v.ID, Instance: m.Self.Instance})
}

// snapshotBeforeResize names the snapshot at once, in case Berth does not live to report it.
func (m *Machine) snapshotBeforeResize(ctx context.Context, v volume.Volume) (volume.SnapshotID, error) {
	snapshot, err := m.Cloud.TakeSnapshot(ctx, v, provision.SnapshotRequest{})
	if err == nil {
		_, err = m.Cloud.AwaitSnapshot(ctx, snapshot.ID)
	}
	if err == nil {
		progress.Notef(ctx, "if the resize is cut short, %s has the file system as it was", snapshot.ID)
	}
	return snapshot.ID, err
}
