package machine

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// VolumeAt returns the volume that is mounted on a directory, or "" if none is. It fails
// if another volume has that very path as its name, since either could be meant.
func (m *Machine) VolumeAt(ctx context.Context, dir string) (volume.ID, error) {
	there, err := m.At(dir)
	if err != nil || !there.Mounted || there.Volume == "" && there.Disk.Slot == "" {
		return "", nil // a path that cannot be looked at may still be a volume's name
	}
	id := there.Volume
	if id == "" {
		here, err := m.Here(ctx)
		if err != nil {
			return "", err
		}
		if id, err = here.volumeInSlot(ctx, there); err != nil {
			return "", problem.Refused.Ignore(err)
		}
	}
	if volume.ValidateName(dir) != nil {
		return id, nil
	}
	for named, err := range m.Cloud.Volumes(ctx, volume.Named(dir)) {
		if err != nil {
			return "", err
		} else if named.ID != id {
			return "", problem.Conflict.Errorf("%q is the directory of %s, and the name of %s", dir, id, named.ID).Remedyf("give the ID of the one that you mean")
		}
	}
	return id, nil
}

// VolumeExpectedOn returns the volume that a claim or a mount has had on a directory and not given up, if any.
func (m *Machine) VolumeExpectedOn(dir string, claimed ClaimedDirs) volume.ID {
	there, _ := m.At(dir) // a path that cannot be resolved has had no mount
	if i := slices.IndexFunc(claimed, func(c ClaimedDir) bool { return c.Dir == there.Path }); i >= 0 {
		return claimed[i].Volume
	}
	return cmp.Or(m.host.RecordOf(dir).Expected()...)
}
