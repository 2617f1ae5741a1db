package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// pendingSpec describes a successor that nothing may use yet. Its client token follows from its attempt.
func pendingSpec(target volume.Target, m Replacement, id volume.AttemptID) (volume.Spec, error) {
	spec, err := target.SpecFor(m.Old, m.Snapshot)
	spec.NameTag, spec.Name = volume.TagPending, fmt.Sprintf("%s %s", id, m.Old.ID)
	spec.Tags, spec.Zone = spec.Tags.With(volume.TagCreatedIn, string(id)), cmp.Or(spec.Zone, m.Spec.Zone)
	return spec, err
}

func (a *attempt) createSuccessors(ctx context.Context) error { return a.createPending(ctx, "") }

func (a *attempt) createPending(ctx context.Context, suffix string) error {
	a.mayHaveCreated = true
	return forEach(a.Members, func(m *Replacement) (err error) {
		if m.Spec, err = pendingSpec(a.Target, *m, a.id); err == nil {
			m.Spec.Name += suffix
			m.pending, err = a.Create(ctx, m.Spec)
		}
		return err
	})
}

// checkSuccessorsLast takes no time of its own, as a rule, since the fence needs longer.
func (a *attempt) checkSuccessorsLast(ctx context.Context) error {
	end := progress.Beginf(ctx, progress.Wait, "to see that the new volume lasts")
	created := time.Now()
	err := forEach(a.Members, func(m *Replacement) error { return a.ebs.CheckLasts(ctx, m.Spec, m.pending, created) })
	end(err)
	return err
}

const trialSuffix = " trial"

func isTrial(v volume.Volume) bool { return strings.HasSuffix(v.Tags[volume.TagPending], trialSuffix) }

// tryCreate makes each successor from the copy ahead, and deletes it again. Nothing else
// shows that the quota, the zone and the key allow it, before the workload is stopped.
func (a *attempt) tryCreate(ctx context.Context) error {
	if a.Members[0].Snapshot.ID == "" { // nothing will be stopped
		return nil
	}
	if err := a.createPending(ctx, trialSuffix); err != nil {
		return err
	} else if err := a.checkSuccessorsLast(ctx); err != nil {
		return err
	}
	return forEach(a.Members, func(m *Replacement) error { return a.Delete(ctx, m.pending.ID) })
}

// deletePending deletes the members' successors that never came into use: those of one attempt, or of any.
func (s *Service) deletePending(ctx context.Context, members []Replacement, of volume.AttemptID) error {
	all, err := s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagPending}})
	for _, v := range all {
		isUnused := slices.ContainsFunc(members, func(m Replacement) bool { return m.Old.ID == v.Replaces() && m.New.ID != v.ID })
		if isUnused && v.IsPending() && cmp.Or(of, v.Attempt()) == v.Attempt() {
			err = cmp.Or(err, s.Delete(ctx, v.ID))
		}
	}
	return err
}

// makeSwitch sends the one write after which there is no way back. [Service.finish] does the rest.
func (a *attempt) makeSwitch(ctx context.Context) (err error) {
	end := progress.Beginf(ctx, progress.Switch, "from %s", idsOf(a.Members))
	defer func() { end(err) }()
	brief, cancel := context.WithTimeout(ctx, switchWithin)
	defer cancel()
	before := slices.Clone(a.Members)
	if err := a.checkFenceHolds(brief); err != nil {
		return err
	}
	for i, m := range a.Members {
		if err := checkUnchanged(a.Operation, before[i].Old, m.Old); err != nil {
			return err
		}
	}
	a.mayHaveSwitched = true
	if first := slices.IndexFunc(a.Members, func(m Replacement) bool { return !m.Deleted }); first >= 0 {
		m := &a.Members[first]
		m.Old, err = a.retire(brief, m.Old, m.pending.ID)
	} else {
		m := &a.Members[0]
		m.pending, err = a.release(brief, m.pending)
	}
	if err != nil {
		return err
	}
	for i, m := range a.Members {
		a.Members[i].New = m.pending
	}
	return nil
}

// checkUnchanged fails if a tool that knows no fence has attached a volume since its users were stopped for a move.
func checkUnchanged(operation volume.Operation, before, now volume.Volume) error {
	for _, attachment := range now.Attachments {
		if operation == volume.Move && !slices.ContainsFunc(before.Attachments, attachment.SameAs) {
			return problem.Conflict.Errorf("%s, so its last snapshot may lack some writes", volume.HeldError{Attachment: attachment}).Remedyf("stop what attaches it, and try again")
		}
	}
	return nil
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

// finish does all that follows the switch. It can be repeated for as long as an old volume has its fence, which goes last.
func (s *Service) finish(ctx context.Context, members []Replacement, w Workload) ([]Replacement, error) {
	members = slices.Clone(members)
	unfinished := func(err error) ([]Replacement, error) {
		return nil, problem.KindOf(err).Errorf("the switch from %s is made, but the rest is not finished: %w", idsOf(members), err).
			Remedyf("%s", strings.TrimPrefix(problem.Remedy(err)+"; then run the same command again", "; then "))
	}
	// No successor is used until every old volume is retired.
	if err := forEach(members, func(m *Replacement) (err error) {
		if !m.Deleted {
			m.Old, err = s.retire(ctx, m.Old, m.New.ID)
		}
		return err
	}); err != nil {
		return unfinished(err)
	}
	if err := forEach(members, func(m *Replacement) (err error) {
		m.New, err = s.release(ctx, m.New)
		return err
	}); err != nil {
		return unfinished(err)
	}
	released := time.Now()
	notStarted := w.Start(ctx, members)

	// A search that still missed the successor must find the old volume, or a claim would start empty.
	end := progress.Beginf(ctx, progress.Wait, "until every read shows the switch")
	err := s.ebs.AwaitConsistency(ctx, released)
	if end(err); err != nil {
		return unfinished(err)
	}
	for _, m := range members {
		if _, err := s.Volume(ctx, m.New.ID); problem.KindOf(err) == problem.NotFound && !m.Deleted {
			return nil, successorIsGone(m.Old)
		} else if err != nil {
			return unfinished(err)
		}
	}
	s.deleteCopiesAhead(ctx, members)
	if err := s.deletePending(ctx, members, ""); err != nil { // a rival attempt may have been killed
		progress.Notef(ctx, "a volume that is not needed may be left over: %v", err)
	}
	if err := forEach(members, func(m *Replacement) error { return s.removeIdentity(ctx, m) }); err != nil {
		return unfinished(err)
	}
	if notStarted != nil {
		return members, fmt.Errorf("%s has taken the place of %s, but is not in use: %w", members[0].New.ID, members[0].Old.ID, notStarted)
	}
	return members, nil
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
