package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Prune deletes the snapshots of a series that its retention no longer keeps. taken are the newest, as
// last seen. It returns what it deleted, even if it also fails: one set that cannot go does not stop the others.
func (s *Service) Prune(ctx context.Context, volumes []volume.Volume, keep volume.Retention, taken []volume.Snapshot) ([]volume.Snapshot, error) {
	series, err := s.series(ctx, volumes, keep)
	if err != nil {
		return nil, err
	}
	volumes = slices.Clone(volumes)
	for i, v := range volumes { // a restore may have begun while the snapshot was pending
		if now, err := s.Volume(ctx, v.ID); problem.NotFound.Ignore(err) != nil {
			return nil, err
		} else if now.IsFenced() {
			volumes[i] = now
		}
	}
	// Ages go by EC2's clock, so that a wrong one here deletes nothing early.
	return s.DeleteSets(ctx, keep.Expired(volumes, slices.Concat(taken, series), taken[0].Started))
}

// PlanPrune returns what [Service.Prune] would delete after a further snapshot or group, which is by then in the given state.
func (s *Service) PlanPrune(ctx context.Context, volumes []volume.Volume, keep volume.Retention, state volume.SnapshotState) ([]volume.Snapshot, error) {
	series, err := s.series(ctx, volumes, keep)
	return slices.Concat(keep.ExpiredAfterOneMore(volumes, series, state, time.Now())...), err
}

func (s *Service) series(ctx context.Context, volumes []volume.Volume, keep volume.Retention) ([]volume.Snapshot, error) {
	if keep == (volume.Retention{}) {
		return nil, nil
	}
	var ids []volume.ID
	for _, v := range volumes {
		ids = append(append(ids, v.ID), v.Predecessors()...)
	}
	found, err := s.currentSnapshots(ctx, ofVolumes(ids...)...)
	if err != nil {
		return nil, fmt.Errorf("look for snapshots to prune: %w", err)
	}
	return found, nil
}

// DeleteSets deletes snapshots, and returns those that it deleted. It leaves the rest of a group once a member
// cannot go, and all of it if a member is known to be locked. It goes on with the other sets.
func (s *Service) DeleteSets(ctx context.Context, sets []volume.SnapshotSet) (deleted []volume.Snapshot, failures error) {
	locks := s.locksOn(ctx, sets)
	for _, set := range sets {
		err := checkNotLocked(set, locks)
		for i := 0; err == nil && i < len(set); i++ {
			end := progress.Beginf(ctx, progress.Delete, "%s", set[i].ID)
			err = s.ebs.DeleteSnapshot(ctx, set[i].ID)
			if end(err); err == nil {
				deleted = append(deleted, set[i])
			}
		}
		if failures = problem.Join(failures, err); ctx.Err() != nil || problem.KindOf(err) == problem.Unavailable {
			break
		}
	}
	return deleted, failures
}

// locksOn looks for locks only if one could split a group. Without the answer, EC2 still refuses the locked member itself.
func (s *Service) locksOn(ctx context.Context, sets []volume.SnapshotSet) map[volume.SnapshotID]time.Time {
	if !slices.ContainsFunc(sets, func(set volume.SnapshotSet) bool { return len(set) > 1 }) {
		return nil
	}
	locks, err := s.ebs.LockedSnapshots(ctx)
	if err != nil {
		progress.Notef(ctx, "a group with a locked member could lose its other members, because %v", err)
	}
	return locks
}

func checkNotLocked(set volume.SnapshotSet, locks map[volume.SnapshotID]time.Time) error {
	for _, member := range set {
		if until, locked := locks[member.ID]; locked && len(set) > 1 {
			return problem.InUse.Errorf("%s is locked until %s UTC, so all of %s is kept", member.ID, until.UTC().Format(time.DateTime), member.Group()).
				Remedyf("wait for the lock to expire, or unlock it")
		}
	}
	return nil
}
