package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Fullness measures a claim's file system, and reports whether it could. It asks nothing of AWS.
func (m *Manager) Fullness(s Status) (host.Fullness, bool) {
	if s.Volume == "" {
		return host.Fullness{}, false
	}
	usage, err := m.host.Usage(s.Volume, s.Dir)
	return usage.Fullness(), err == nil
}

// LastBackup returns a volume's newest snapshot that can be restored now or, for a successor with none, the one that it began as. Its ID is empty if there is none.
func (m *Manager) LastBackup(ctx context.Context, id volume.ID) (volume.Snapshot, error) {
	cloud := m.machine.Cloud
	all, err := cloud.FindSnapshots(ctx, volume.SnapshotSelector{Volume: id})
	newest := volume.Newest(slices.DeleteFunc(all, func(s volume.Snapshot) bool { return s.State != volume.SnapshotCompleted }))
	if newest.ID != "" || err != nil {
		return newest, err
	}
	v, err := cloud.Volume(ctx, id)
	if v.Replaces() != "" {
		newest, err = cloud.Snapshot(ctx, v.Source.Snapshot)
	}
	return newest, problem.NotFound.Ignore(err)
}

// CheckNotRetired fails if a claim's volume has been replaced, as by a restore that could not reach this host.
func (m *Manager) CheckNotRetired(ctx context.Context, id volume.ID) error {
	if v, _ := m.machine.Cloud.Volume(ctx, id); v.IsRetired() { // a failed read tells nothing against it
		return problem.WithRemedy(v.RefuseRetired(), "what is written here is not on that volume, so stop what uses it, and run berth unmount %s", v.ID)
	}
	return nil
}
