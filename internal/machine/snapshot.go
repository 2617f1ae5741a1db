package machine

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// SnapshotResult is a snapshot that has begun.
type SnapshotResult struct {
	provision.StartedSnapshot
	// Frozen says that the user had frozen the volume's file systems here for the snapshot's instant.
	Frozen bool
}

// Snapshot starts a crash-consistent snapshot, which has all that was written on this host before the call.
func (m *Machine) Snapshot(ctx context.Context, v volume.Volume, request provision.SnapshotRequest) (SnapshotResult, error) {
	results, err := m.SnapshotTogether(ctx, []volume.Volume{v}, request)
	if err != nil {
		return SnapshotResult{}, err
	}
	return results[0], nil
}

// SnapshotTogether is [Machine.Snapshot] for one volume or, as a group at one instant, for several. The results are in the order of the volumes.
func (m *Machine) SnapshotTogether(ctx context.Context, volumes []volume.Volume, request provision.SnapshotRequest) (results []SnapshotResult, err error) {
	if err := m.checkStillServe(ctx, volumes, request); err != nil {
		return nil, err
	}
	volumes = slices.Clone(volumes)
	mounts, revisions := make([][]host.MountPoint, len(volumes)), map[volume.ID]volume.Revision{}
	initBefore, frozenBefore := make([]int, len(volumes)), make([]bool, len(volumes))
	for i := range volumes {
		if volumes[i], err = m.withTrueSlot(ctx, volumes[i]); err != nil {
			return nil, err
		}
		initBefore[i] = m.revisionOf(volumes[i]).InitAfter
		if mounts[i], err = m.flush(ctx, volumes[i]); err != nil {
			return nil, err
		}
		volumes[i].WrittenOn = m.writtenOn(mounts[i])
	}
	for i, v := range volumes { // only now, since the flush of one may write to another
		frozenBefore[i] = m.allFrozen(mounts[i])
		revision := m.revisionOf(v)
		revision.InitBefore = initBefore[i]
		revisions[v.ID] = revision
	}
	started := make([]provision.StartedSnapshot, 1)
	if len(volumes) == 1 {
		request.Revision = revisions[volumes[0].ID]
		started[0], err = m.Cloud.TakeSnapshot(ctx, volumes[0], request)
	} else {
		started, err = m.Cloud.TakeGroup(ctx, volumes, request, revisions)
	}
	if err != nil {
		return nil, err
	}
	for i, s := range started {
		results = append(results, SnapshotResult{s, !s.Joined && frozenBefore[i] && m.allFrozen(mounts[i])})
	}
	return results, nil
}

// CheckSnapshot is the dry run of [Machine.SnapshotTogether].
func (m *Machine) CheckSnapshot(ctx context.Context, volumes []volume.Volume, request provision.SnapshotRequest) error {
	return cmp.Or(m.checkStillServe(ctx, volumes, request), m.Cloud.CheckSnapshot(ctx, volumes, request))
}

// checkStillServe keeps a backup job from succeeding on a volume that its service has left.
func (m *Machine) checkStillServe(ctx context.Context, volumes []volume.Volume, request provision.SnapshotRequest) error {
	if request.Keep == (volume.Retention{}) {
		return nil
	}
	for _, v := range volumes {
		if err := stale.CheckStillServes(ctx, m.Cloud, v); problem.KindOf(err) == problem.Refused {
			return problem.WithRemedy(err, "back up that volume; to snapshot this one, leave out %s and %s", problem.Setting("keep-last"), problem.Setting("keep-for"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// flush sends to a volume all that this host has written to it, and returns its writable mounts.
func (m *Machine) flush(ctx context.Context, v volume.Volume) ([]host.MountPoint, error) {
	inventory, err := m.inventory()
	if err != nil {
		return nil, err
	}
	mounts := inventory.WritableMountsOf(m.Evidence(v))
	for _, mount := range mounts {
		if err := m.host.Flush(ctx, mount); err != nil {
			return nil, err
		}
	}
	// Unless a mount has the whole disk, its writer may be a container's mount, a device built on the disk, or a raw user.
	if _, here := inventory.DiskOf(m.Evidence(v)); here && (len(mounts) == 0 || mounts[0].Partition != 0) {
		err = m.host.FlushAll(ctx)
	}
	return mounts, err
}

// writtenOn lets a snapshot show that its volume was in service, even if that has no tags of a mount. A mount by fstab has passed none of Berth's checks.
func (m *Machine) writtenOn(mounts []host.MountPoint) volume.DirKey {
	for _, mount := range mounts {
		if id, readOnly := m.host.RecordedMount(mount.Path); id != "" && id == mount.Volume && !readOnly {
			return volume.KeyOfDir(mount.Path)
		}
	}
	return ""
}

func (m *Machine) revisionOf(v volume.Volume) volume.Revision {
	inventory, _ := m.inventory() // the flush reports any failure
	if d, here := inventory.DiskOf(m.Evidence(v)); here {
		return volume.Revision{Disk: d.Revision(), InitAfter: filesystem.ZeroedInodeTables(d.Path)}
	}
	return volume.Revision{}
}

func (m *Machine) allFrozen(mounts []host.MountPoint) bool {
	return len(mounts) > 0 && !slices.ContainsFunc(mounts, func(mount host.MountPoint) bool { return !m.host.IsFrozen(mount) })
}
