package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// pendingSpec describes a successor that nothing may use yet. Its client token follows from its attempt.
func pendingSpec(target volume.Target, m Replacement, id volume.AttemptID) (volume.Spec, error) {
	spec, err := target.SpecFor(m.Old, m.Snapshot)
	spec.NameTag, spec.Name = volume.TagPending, fmt.Sprintf("successor of %s in attempt %s", m.Old.ID, id)
	spec.Tags, spec.Zone = spec.Tags.With(volume.TagCreatedIn, string(id)), cmp.Or(spec.Zone, m.Spec.Zone)
	return spec, err
}

func (a *attempt) createSuccessors(ctx context.Context) error { return a.createPending(ctx, "") }

func (a *attempt) createPending(ctx context.Context, suffix string) error {
	a.mayHaveCreated = true
	return forEach(a.members, func(m *Replacement) (err error) {
		if m.Spec, err = pendingSpec(a.target, *m, a.id); err == nil {
			m.Spec.Name += suffix
			m.pending, err = a.Create(ctx, m.Spec)
		}
		return err
	})
}

// trySuccessors sees that they last, and that the workload can attach them, which takes other permissions on a key than a create.
func (a *attempt) trySuccessors(ctx context.Context) error {
	created := time.Now()
	return forEach(a.members, func(m *Replacement) error {
		if m.pending.Encrypted { // the host briefly sees two disks with one UUID, so not without need
			if err := a.workload.Try(ctx, m.Old, m.pending); err != nil {
				return err
			}
		}
		end := progress.Beginf(ctx, progress.Wait, "to see that %s lasts", m.pending.ID)
		err := a.ebs.CheckLasts(ctx, m.Spec, m.pending, created)
		end(err)
		return err
	})
}

const trialSuffix = ", as a trial"

func isTrial(v volume.Volume) bool { return strings.HasSuffix(v.Tags[volume.TagPending], trialSuffix) }

// tryCreate makes each successor from the copy ahead, and deletes it again. Nothing else
// shows that the quota, the zone and the key allow it, before the workload is stopped.
func (a *attempt) tryCreate(ctx context.Context) error {
	if a.members[0].Snapshot.ID == "" { // nothing will be stopped
		return nil
	}
	if err := a.createPending(ctx, trialSuffix); err != nil {
		return err
	} else if err := a.trySuccessors(ctx); err != nil {
		return err
	}
	a.hasTried = true
	return forEach(a.members, func(m *Replacement) error { return a.Delete(ctx, m.pending.ID) })
}

// checkUntriedLast is for a move that has stopped nothing, and so has the time.
func (a *attempt) checkUntriedLast(ctx context.Context) error {
	if a.hasTried {
		return nil
	}
	return a.trySuccessors(ctx)
}

// deletePending deletes the members' successors that never came into use: those of one attempt, or of any.
func (s *Service) deletePending(ctx context.Context, members []Replacement, w Workload, of volume.AttemptID) error {
	all, err := s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagPending}})
	for _, v := range all {
		isUnused := slices.ContainsFunc(members, func(m Replacement) bool { return m.Old.ID == v.Replaces() && m.New.ID != v.ID })
		if isUnused && v.IsPending() && cmp.Or(of, v.Attempt()) == v.Attempt() {
			failure := s.checkNeverUsed(ctx, v, of == "")
			if failure == nil {
				failure = w.Release(ctx, v)
			}
			if failure == nil {
				failure = s.Delete(ctx, v.ID)
			}
			err = cmp.Or(err, failure)
		}
	}
	return err
}

// forgottenAfter is how long the successor of a killed attempt may lie about before something else may have written to it.
const forgottenAfter = time.Hour

// checkNeverUsed keeps a pending volume from deletion if it may have data that exists nowhere else. To other tools it looks like a finished one.
func (s *Service) checkNeverUsed(ctx context.Context, v volume.Volume, mayBeOld bool) error {
	if err := checkNotTakenByOtherTool(v); err != nil || !mayBeOld {
		return err
	} else if time.Since(v.Created) > forgottenAfter {
		return keepPending(v, "is over an hour old, so another tool may have written to it")
	}
	if _, err := s.Volume(ctx, v.Replaces()); problem.KindOf(err) != problem.NotFound {
		return err
	} else if _, err := s.Snapshot(ctx, v.Source.Snapshot); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return keepPending(v, "is the last copy of its data, since its snapshot is gone")
}

func checkNotTakenByOtherTool(pending volume.Volume) error {
	for _, a := range pending.Attachments {
		if !ebs.IsHostName(a.Device) {
			return keepPending(pending, fmt.Sprintf("has been attached to %s by another tool, which may have written to it", a.Instance))
		}
	}
	return nil
}

func keepPending(v volume.Volume, why string) error {
	return problem.Refused.Errorf("%s, which an unfinished attempt made in place of %s, %s", v.ID, v.Replaces(), why).
		Remedyf("if it has no data that you need, detach and delete it; to use it, run berth modify %s --untag %s", v.ID, volume.TagPending)
}

// makeSwitch sends the one write after which there is no way back. [Service.finish] does the rest.
func (a *attempt) makeSwitch(ctx context.Context) (err error) {
	end := progress.Beginf(ctx, progress.Switch, "from %s", idsOf(a.members))
	defer func() { end(err) }()
	brief, cancel := context.WithTimeout(ctx, switchWithin)
	defer cancel()
	before := slices.Clone(a.members)
	if err := a.checkFenceHolds(brief); err != nil {
		return err
	}
	for i, m := range a.members {
		if err := checkUnchanged(a.operation, before[i].Old, m.Old); err != nil {
			return err
		}
	}
	a.mayHaveSwitched = true
	if first := slices.IndexFunc(a.members, func(m Replacement) bool { return !m.Deleted }); first >= 0 {
		m := &a.members[first]
		m.Old, err = a.retire(brief, m.Old, m.pending.ID)
	} else {
		m := &a.members[0]
		m.pending, err = a.release(brief, m.pending)
	}
	if err != nil {
		return err
	}
	for i, m := range a.members {
		a.members[i].New = m.pending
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
