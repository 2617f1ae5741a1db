package provision

import (
	"context"
	"regexp"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// CheckStillNamed fails if a later read of a volume shows that it no longer has the name by which it was found.
func CheckStillNamed(ref volume.Ref, v volume.Volume) error {
	if ref.Name == "" || v.Name() == ref.Name {
		return nil
	}
	return problem.Conflict.Errorf("%s has just been renamed from %q to %q", v.ID, ref.Name, v.Name()).Remedyf("run this again in a few seconds, or give an ID")
}

// ConfirmName is for work that cannot be undone. It checks that a name still means the volume
// that it was found to, on a read that must show any rename from before the given time.
func (s *Service) ConfirmName(ctx context.Context, ref volume.Ref, id volume.ID, since time.Time) error {
	if ref.Name == "" {
		return nil
	}
	end := progress.Beginf(ctx, progress.Wait, "to be sure that %s is still named %q, as reads can be stale; an ID needs no wait", id, ref.Name)
	err := s.ebs.AwaitConsistency(ctx, since)
	if end(err); err != nil {
		return err
	}
	v, err := s.Resolve(ctx, ref)
	if problem.KindOf(err) == problem.NotFound || err == nil && v.ID != id {
		return problem.Refused.Errorf("%s is no longer named %q, so nothing was changed", id, ref.Name).Remedyf("see berth ls for the names as they are now")
	}
	return err
}

// checkRename keeps one name to one volume.
func (s *Service) checkRename(ctx context.Context, v volume.Volume, name string) error {
	if name == "" {
		return problem.Invalid.Errorf("the new name of %s is empty", v.ID).Remedyf("give one; to remove the name, use --untag Name")
	} else if name == v.Name() {
		return nil
	}
	for other, err := range s.Volumes(ctx, volume.Named(name)) {
		if err != nil {
			return err
		} else if other.ID != v.ID {
			return problem.Conflict.Errorf("%s is already named %q", other.ID, name).Remedyf("rename that volume first, or choose another name")
		}
	}
	return nil
}

// notAVolume is more that is taken for something else when no volume has it as its name.
var notAVolume = regexp.MustCompile(`(?i)^(?:snap-[0-9a-f]+$|pvc?/|\.{0,2}/)`)

// CheckGone is for a reference that finds no volume. It fails if that is no sign that what the user meant has gone.
func (s *Service) CheckGone(ctx context.Context, ref volume.Ref) error {
	if ref.Name == "" {
		return nil
	}
	if volume.NamesOtherResource(ref.Name) || notAVolume.MatchString(volume.Bare(ref.Name)) {
		return problem.Invalid.Errorf("%q is not a volume's ID, and no volume has it as its name", ref.Name).Remedyf("give a volume's ID or name, as berth ls shows them")
	}
	for snapshot, err := range s.Snapshots(ctx, volume.SnapshotSelector{Tags: volume.Named(ref.Name).Tags}) {
		if err == nil { // not every caller may list snapshots
			return problem.Invalid.Errorf("no volume is named %q; the snapshot %s is, but that may be the name of a deleted volume", ref.Name, snapshot.ID).
				Remedyf("to delete the snapshot, give its ID")
		}
	}
	return s.CheckNoNearMiss(ctx, volume.Named(ref.Name))
}

// DeleteFound deletes the volume that a reference was found to mean, by a search that began at the given time.
func (s *Service) DeleteFound(ctx context.Context, ref volume.Ref, id volume.ID, since time.Time) error {
	if err := s.ConfirmName(ctx, ref, id, since); err != nil {
		return err
	}
	v, _ := s.Volume(ctx, id) // EC2 judges a volume that cannot be read
	if err := checkNotFenced(v); err != nil {
		return err
	}
	// A claim that finds the volume gone must find its last snapshot.
	if err := s.ebs.AwaitNewSnapshots(ctx, id); err != nil {
		return err
	}
	return s.Delete(ctx, id)
}

// checkNotFenced passes a retired volume, which may be deleted.
func checkNotFenced(v volume.Volume) error {
	if !v.IsFenced() {
		return nil
	}
	return problem.Refused.Wrap(v.CheckNotFenced())
}
