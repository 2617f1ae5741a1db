package machine

import (
	"context"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// MountAttached proves, formats and mounts the disk of a volume that has been attached.
func (m *Machine) MountAttached(ctx context.Context, attached volume.AttachedVolume, r host.StageRequest) (mounted Mounted, _ error) {
	ctx, unlock, err := m.host.Lock(ctx, attached.Volume.ID)
	if err != nil {
		return mounted, err
	}
	defer unlock()
	v := attached.Volume
	if attached.WasDetached = attached.WasDetached || v.MayBeUnused() && m.host.WasAttachedToMount(v.ID); !attached.WasDetached {
		m.NoteExposed(v)
	}
	// This host's history covers a volume that it has just created. Those of kops and Kubernetes are taken at their word.
	if !m.ebs.HasJustCreated(v.ID) && (v.MayBeUnused() || v.Purpose() != volume.PurposeFilesystem) {
		r.FindSnapshot = func() (volume.Snapshot, error) { return m.Cloud.SnapshotWithData(ctx, v.ID) }
	}
	if v.HasBeenMounted() {
		r.BeforeFormat = func() error {
			part, remedy := filesystem.Part{Volume: v.ID, Partition: r.Partition}, "restore it from a snapshot"
			if r.Partition != 0 {
				remedy = "check the partition's number"
			} else if newest, _ := m.Cloud.LastSnapshotOf(ctx, v.ID); newest.IsSound() { // it can only improve the error
				remedy += ", such as " + string(newest.ID)
			}
			return problem.Refused.Errorf("%s looks blank, but the volume's tags show that it has had a file system mounted on %q", part, v.Tags.LastMount().On).
				Remedyf("%s; %s", remedy, part.HowToErase())
		}
	}
	err = m.withDisk(ctx, attached, func(attached volume.AttachedVolume) (err error) {
		r.Evidence, mounted.Volume = attached.Evidence(), attached.Volume
		r.Measure = func(ctx context.Context, key string) (*volume.Bytes, error) {
			return m.Cloud.MeasureWritten(ctx, attached.Volume, key)
		}
		mounted.Staged, err = m.host.Stage(ctx, r)
		return err
	})
	// Whoever tires of waiting for a proof may vouch for the volume instead.
	if mounted.Did(host.Format) && r.Format == filesystem.AssumeNew && r.FindSnapshot != nil {
		_ = m.Cloud.DeleteProofs(ctx, attached.Volume.ID, "") // a role that cannot look for them has taken none
	}
	return mounted, err
}

// Mounted is a volume on its directory.
type Mounted struct {
	host.Staged
	// Volume is as it was seen attached.
	Volume volume.Volume
}

// stager is the part of [Host] that formats and mounts.
type stager interface {
	Preflight(host.StageRequest) error
	Plan(context.Context, host.StageRequest) (host.Staged, error)
	Stage(context.Context, host.StageRequest) (host.Staged, error)
	RecordRawUse(volume.ID) error
	RecordAttach(volume.ID) error
	WasAttachedToMount(volume.ID) bool
	PreflightFormat(host.FormatRequest) error
	Inspect(_ context.Context, _ volume.Evidence, partition int) (host.Inspection, error)
	Format(context.Context, host.FormatRequest) (string, error)
}
