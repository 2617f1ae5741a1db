package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// A DeleteTarget is what a delete's argument means: a volume, snapshots, or something that has already gone.
type DeleteTarget struct {
	Volume    volume.Volume
	Snapshots volume.SnapshotSet
	// Gone is set if it was the ID of a snapshot or a group that no longer exists.
	Gone volume.SnapshotRef
}

// FindDeleteTarget never lets the repeat of a volume's delete take a snapshot in its place. So a name
// that could mean either is refused, and one that a volume is known to have had never means a snapshot.
func (s *Service) FindDeleteTarget(ctx context.Context, ref volume.Ref) (target DeleteTarget, err error) {
	if target.Volume, err = s.Resolve(ctx, ref); problem.NotFound.Ignore(err) != nil || ref.Name == "" {
		return target, problem.NotFound.Ignore(err)
	}
	asSnapshot, mistyped := volume.ParseSnapshotRef(ref.Name)
	switch {
	case mistyped != nil && target.Volume.ID == "":
		return target, mistyped
	case mistyped != nil: // the volume's name only looks like a snapshot's ID
	case asSnapshot.Name == "":
		target.Snapshots, err = s.ResolveSnapshot(ctx, ref.Name)
	default:
		target.Snapshots, err = s.snapshotsOnlyNamed(ctx, ref.Name)
	}
	switch err = problem.NotFound.Ignore(err); {
	case problem.KindOf(err) == problem.Conflict && target.Volume.ID != "":
		return target, fmt.Errorf("%q could mean the volume %s, and %w", ref.Name, target.Volume.ID, err)
	case err != nil:
		return target, err
	case target.Volume.ID != "" && len(target.Snapshots) > 0:
		return target, problem.Conflict.Errorf("%q could mean the volume %s or the snapshot %s", ref.Name, target.Volume.ID, listSnapshots(target.Snapshots[:1])).
			Remedyf("give the ID of the one to delete")
	case target.Volume.ID != "" || len(target.Snapshots) > 0:
		return target, nil
	case asSnapshot.Name == "":
		return DeleteTarget{Gone: asSnapshot}, nil
	}
	return target, s.CheckGone(ctx, ref)
}

// snapshotsOnlyNamed returns the snapshot or group with a name, unless that may be a volume's. Not every caller may list snapshots.
func (s *Service) snapshotsOnlyNamed(ctx context.Context, name string) ([]volume.Snapshot, error) {
	named, err := s.currentSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Named(name).Tags})
	if err != nil || len(named) == 0 {
		return nil, ebs.IgnoreIAMDenial(err)
	}
	if ofVolume, err := s.snapshotsOfFormerName(ctx, name); err != nil || len(ofVolume) > 0 {
		return nil, err
	}
	return s.snapshotsNamed(ctx, name)
}

// LossesOf says, in sentences, what could no longer be done once the snapshots were deleted.
func (s *Service) LossesOf(ctx context.Context, set volume.SnapshotSet) (losses []string) {
	if group := set[0].Group(); group != "" && len(set) == 1 {
		losses = append(losses, fmt.Sprintf("It is a member of %s, which could then no longer be restored as a whole.", group))
	}
	for _, each := range set {
		if each.IsCopy() || each.IsProof() {
			continue
		}
		v, readErr := s.Volume(ctx, each.Volume)
		if each.IsCopyAhead() && readErr == nil {
			continue
		}
		others, err := s.currentSnapshots(ctx, ofVolumes(each.Volume)...)
		isOnly := !slices.ContainsFunc(others, func(other volume.Snapshot) bool {
			return other.ID != each.ID && other.State == volume.SnapshotCompleted
		})
		switch {
		case err != nil:
			losses = append(losses, fmt.Sprintf("The other snapshots of %s could not be listed.", each.Volume))
		case !isOnly || !each.IsSound():
		case problem.KindOf(readErr) == problem.NotFound:
			losses = append(losses, fmt.Sprintf("%s has been deleted, and this is its only snapshot.", each.Volume))
		default:
			losses = append(losses, fmt.Sprintf("It is the only snapshot of %s.", each.Volume))
		}
		if v.Fence().Snapshot == each.ID {
			losses = append(losses, fmt.Sprintf("An unfinished restore of %s needs it.", v.ID))
		}
	}
	return losses
}

// CheckDetached refuses a volume that is attached.
func CheckDetached(v volume.Volume) error {
	if len(v.Attachments) == 0 {
		return nil
	}
	return problem.Refused.Errorf("%s is attached to %s", v.ID, v.Holders()).Remedyf("unmount it there first")
}

// SnapshotBeforeDelete takes a snapshot that has all of a volume's data, and returns once every read must show it
// completed. An attached volume could still be written to, so it is refused. ref found the volume at the given time.
func (s *Service) SnapshotBeforeDelete(ctx context.Context, ref volume.Ref, id volume.ID, since time.Time) (volume.Snapshot, error) {
	end := progress.Beginf(ctx, progress.Wait, "to be sure that %s is not attached, as reads can be stale", id)
	err := s.ebs.AwaitConsistency(ctx, time.Now())
	if end(err); err != nil {
		return volume.Snapshot{}, err
	}
	v, err := s.Volume(ctx, id)
	if err := cmp.Or(err, checkNotFenced(v), CheckDetached(v), s.ConfirmName(ctx, ref, id, since)); err != nil {
		return volume.Snapshot{}, err
	}
	started, err := s.TakeSnapshot(ctx, v, SnapshotRequest{})
	if err != nil {
		return volume.Snapshot{}, fmt.Errorf("%s was not deleted: %w", id, err)
	}
	completed, err := s.awaitWhileDetached(ctx, started.Snapshot)
	if err != nil {
		return volume.Snapshot{}, fmt.Errorf("%s was not deleted: %w", id, err)
	}
	return completed, nil
}

// longestUnwatched is about the least time in which something could attach a volume, write to it and detach it. EC2 keeps no sign of that.
const longestUnwatched = 10 * time.Second

// awaitWhileDetached fails if the volume is seen attached during the wait, since it may then have data that the snapshot lacks.
func (s *Service) awaitWhileDetached(ctx context.Context, started volume.Snapshot) (completed volume.Snapshot, _ error) {
	work, ctx := errgroup.WithContext(ctx)
	watching, stopWatching := context.WithCancel(ctx)
	work.Go(func() (err error) {
		defer stopWatching()
		if completed, err = s.AwaitSnapshot(ctx, started.ID); err != nil {
			return err
		}
		end := progress.Beginf(ctx, progress.Wait, "until every read shows %s completed", started.ID)
		defer func() { end(err) }()
		return s.ebs.AwaitConsistency(ctx, time.Now())
	})
	work.Go(func() error {
		for seen, isLast := time.Now(), false; !isLast; {
			isLast = pause.For(watching, poll.MaxInterval) != nil
			v, err := s.Volume(ctx, started.Volume)
			if gap := max(time.Since(seen), time.Since(seen.Round(0))); gap > longestUnwatched { // only the wall clock runs while a laptop sleeps
				return problem.Unavailable.Errorf("for %s Berth could not see whether it was in use, so %s may lack data", gap.Round(time.Second), started.ID).Remedyf("run this again")
			} else if len(v.Attachments) > 0 {
				return fmt.Errorf("since %s began, %w", started.ID, CheckDetached(v))
			} else if err == nil {
				seen = time.Now()
			}
		}
		return nil
	})
	err := work.Wait()
	return completed, err
}
