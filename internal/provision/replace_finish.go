package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// finish does all that follows the switch. It can be repeated, and an old volume has its fence until all is done.
func (s *Service) finish(ctx context.Context, members []Replacement, w Workload) ([]Replacement, error) {
	if len(members) == 0 {
		return nil, nil
	}
	members = slices.Clone(members)
	// An interrupt must not leave the workload down.
	released, err := s.putIntoUse(context.WithoutCancel(ctx), members)
	if err == nil {
		err = w.Start(context.WithoutCancel(ctx), members)
	}
	if err == nil {
		err = s.cleanUp(ctx, members, w, released)
	}
	for _, m := range members {
		if err != nil && !m.Deleted && s.isGone(ctx, m.New.ID) {
			return nil, successorIsGone(m.Old)
		}
	}
	if err != nil {
		var switched []string
		for _, m := range members {
			switched = append(switched, fmt.Sprintf("%s has taken the place of %s, which keeps its data", m.New.ID, m.Old.ID))
		}
		err = problem.KindOf(err).Errorf("%s, but the rest is not finished: %w", strings.Join(switched, "; "), err).
			Remedyf("%s", strings.TrimPrefix(problem.Remedy(err)+"; then run the same command again, or go back to the old volume", "; then "))
	}
	return members, err
}

// putIntoUse releases no successor until every old volume is retired.
func (s *Service) putIntoUse(ctx context.Context, members []Replacement) (released time.Time, _ error) {
	if err := forEach(members, func(m *Replacement) (err error) {
		if !m.Deleted {
			m.Old, err = s.retire(ctx, m.Old, m.New.ID)
		}
		return err
	}); err != nil {
		return released, err
	}
	err := forEach(members, func(m *Replacement) (err error) {
		m.New, err = s.release(ctx, m.New)
		return err
	})
	return time.Now(), err
}

func (s *Service) cleanUp(ctx context.Context, members []Replacement, w Workload, released time.Time) error {
	// A search that still missed the successor must find the old volume, or a claim would start empty.
	end := progress.Beginf(ctx, progress.Wait, "until every read shows the switch")
	err := s.ebs.AwaitConsistency(ctx, released)
	if end(err); err != nil {
		return err
	}
	for i, m := range members {
		current, err := s.Volume(ctx, m.New.ID)
		if err != nil {
			return err
		}
		members[i].New = current
	}
	s.deleteWorkingSnapshots(ctx, members)
	if err := s.deletePending(ctx, members, w, ""); err != nil { // a rival attempt may have been killed
		progress.Notef(ctx, "a volume that is not needed may be left over: %v", err)
	}
	return forEach(members, func(m *Replacement) error { return s.removeIdentity(ctx, m) })
}

// isGone goes by a read that cannot be stale.
func (s *Service) isGone(ctx context.Context, id volume.ID) bool {
	_, err := s.ebs.AwaitVolume(ctx, id, func(v volume.Volume) bool { return v.State == volume.StateInUse })
	return problem.KindOf(err) == problem.NotFound
}

func successorIsGone(old volume.Volume) error {
	return problem.Failed.Errorf("%s was replaced by %s, which no longer exists", old.ID, old.Successor()).
		Remedyf("the old volume has all its data; to use it again, run berth modify %[1]s --untag %[2]s --untag %[3]s, and for a claim, berth resume CLAIM --volume %[1]s", old.ID, volume.TagReplacedBy, volume.TagFence)
}

// removeIdentity takes from a retired volume all that would make a claim, a name or a backup job pick it.
func (s *Service) removeIdentity(ctx context.Context, m *Replacement) error {
	if m.Deleted || !m.Old.IsFenced() {
		return nil
	}
	id, keys, name := m.Old.ID, m.Old.IdentifyingKeys(), volume.Tags{volume.TagName: m.Old.RetiredName()}
	err := s.ebs.ChangeTags(ctx, id, name, keys)
	if problem.KindOf(err) == problem.Denied { // a policy that is limited by tags keeps those from being removed
		keys = slices.DeleteFunc(keys, func(key string) bool { return s.ebs.CheckMayChangeTags(ctx, id, nil, []string{key}) != nil })
		progress.Notef(ctx, "%s keeps the tags that IAM does not let this caller remove; Berth ignores them", id)
		err = s.ebs.ChangeTags(ctx, id, name, keys)
	}
	if err != nil {
		return err
	}
	m.Old.Tags = m.Old.Tags.Changed(name, append(keys, volume.TagFence))
	return s.ebs.ChangeTags(ctx, id, nil, []string{volume.TagFence})
}

func (s *Service) retire(ctx context.Context, old volume.Volume, successor volume.ID) (volume.Volume, error) {
	if old.Successor() == successor {
		return old, nil
	}
	if err := s.ebs.ChangeTags(ctx, old.ID, volume.Tags{volume.TagReplacedBy: string(successor)}, nil); err != nil {
		return old, fmt.Errorf("retire %s: %w", old.ID, err)
	}
	old.Tags = old.Tags.With(volume.TagReplacedBy, string(successor))
	return old, nil
}

// release lets a successor be used.
func (s *Service) release(ctx context.Context, v volume.Volume) (volume.Volume, error) {
	if !v.IsPending() {
		return v, nil
	}
	if err := s.ebs.ChangeTags(ctx, v.ID, nil, []string{volume.TagPending}); err != nil {
		return v, fmt.Errorf("put %s into use: %w", v.ID, err)
	}
	v.Tags = v.Tags.Changed(nil, []string{volume.TagPending})
	return v, nil
}
