package machine

import (
	"context"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Captured is a snapshot that has begun.
type Captured struct {
	Snapshot volume.Snapshot
	// Frozen says that the volume's file systems here were frozen for the snapshot's instant.
	Frozen bool
}

// Snapshot starts a snapshot, freezing the volume's mounts on this host for the instant.
func (m *Machine) Snapshot(ctx context.Context, v volume.Volume, request ebs.SnapshotRequest) (captured Captured, err error) {
	request.Volume = v.ID
	mounted, err := m.writableDirs(v)
	if err != nil {
		return captured, err
	}
	if len(mounted) > 0 {
		request.Quiesce = func(ctx context.Context) (func(), error) {
			dirs, thaw, err := m.Host.Freeze(ctx, m.Evidence(v))
			return func() {
				err := thaw()
				if captured.Frozen = err == nil && len(dirs) > 0; err != nil {
					progress.Notef(ctx, "the snapshot may be only as good as after a power cut: %v", err)
				}
			}, err
		}
	}
	captured.Snapshot, err = m.Cloud.CreateSnapshot(ctx, request)
	return captured, err
}
