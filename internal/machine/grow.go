package machine

import (
	"context"
	"errors"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Grown is a volume after a change of shape.
type Grown struct {
	Volume volume.Volume
	// Dirs had their file systems grown. With none, that happens at the next mount.
	Dirs []string
	// Snapshot was taken before a file system that is not mounted was resized.
	Snapshot volume.SnapshotID
}

// A GrowRequest is a person's order to enlarge a volume.
type GrowRequest struct {
	volume.Shape
	// Offline resizes a file system that is not mounted, in Partition if that is set. With no size, the volume keeps its own.
	Offline   bool
	Partition int
	// Confirm is asked about a size that looks like a mistake, and about data that would be overwritten. Without it, those are refused.
	Confirm func(doubt string) error
}

// Grow is [Machine.GrowAsAsked] with nothing but a shape.
func (m *Machine) Grow(ctx context.Context, v volume.Volume, want volume.Shape) (Grown, error) {
	return m.GrowAsAsked(ctx, v, GrowRequest{Shape: want})
}

// GrowAsAsked enlarges a volume, along with any other change of shape, and then each
// of its file systems that is mounted here. It succeeds only once all have grown.
func (m *Machine) GrowAsAsked(ctx context.Context, v volume.Volume, r GrowRequest) (Grown, error) {
	doubt, err := m.checkGrow(v, &r)
	switch {
	case err != nil || doubt == "":
	case r.Confirm == nil:
		err = problem.Refused.Errorf("%s", doubt).Remedyf("check the size and its unit")
	default:
		err = r.Confirm(doubt)
	}
	switch {
	case err != nil:
		return Grown{}, err
	case r.Offline:
		return m.growOffline(ctx, v, r.Shape, r.Partition)
	}
	return m.growOnline(ctx, v, r)
}

func (m *Machine) growOnline(ctx context.Context, v volume.Volume, r GrowRequest) (Grown, error) {
	v, err := m.withTrueSlot(ctx, v)
	if err != nil {
		return Grown{}, err
	}
	mounts, err := m.writableMounts(v)
	if err != nil {
		return Grown{}, err
	}
	if len(mounts) > 0 {
		if err := m.RequireRoot(); err != nil {
			return Grown{}, err // before one of the four changes that EC2 allows a day is spent
		}
		if err := m.confirmGrowthOverData(ctx, v, mounts[0].Path, r); err != nil {
			return Grown{}, err
		}
	}
	v, err = m.Cloud.Modify(ctx, v.ID, r.Change(), provision.RefuseIOPS)
	if err != nil {
		return Grown{}, err
	}
	var dirs []string
	for _, mount := range mounts {
		dirs = append(dirs, mount.Path)
		if _, err := m.host.Grow(ctx, m.Evidence(v), mount.Path, v.Size.Bytes()); err != nil {
			return Grown{}, notGrown(v, err)
		}
	}
	return Grown{Volume: v, Dirs: dirs}, nil
}

// confirmGrowthOverData has the file system fill the room that it already has. Any other failure shows again once the volume has grown.
func (m *Machine) confirmGrowthOverData(ctx context.Context, v volume.Volume, dir string, r GrowRequest) error {
	_, err := m.host.Grow(ctx, m.Evidence(v), dir, 0)
	if !errors.Is(err, filesystem.ErrDataAfterEnd) {
		return nil
	} else if r.Confirm == nil {
		return err
	} else if err := r.Confirm(err.Error() + ", and growing will overwrite that"); err != nil {
		return err
	}
	_, err = m.host.GrowOverData(ctx, m.Evidence(v), dir)
	return err
}

func notGrown(v volume.Volume, cause error) error {
	return problem.KindOf(cause).Errorf("%s is now %s, but its file system has not grown: %w", v.ID, v.Size, cause)
}
