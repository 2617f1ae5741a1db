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
	spec.NameTag, spec.Name = volume.TagPending, fmt.Sprintf("successor of %s in attempt %s", m.Old.ID, id)
	if m.Deleted {
		spec.Name += deletedSuffix
	}
	spec.Tags, spec.Zone = spec.Tags.With(volume.TagCreatedIn, string(id)), cmp.Or(spec.Zone, m.Spec.Zone)
	// A moved volume has served as its predecessor has, and one that only a look has had must not pass for a script's.
	if served := spec; m.Old.HasBeenMounted() && (m.Snapshot.IsLastOfMove() || m.Old.Tags.LastMount().IsPlain) {
		if served.Tags = spec.Tags.With(volume.TagMountedSince, m.Old.Tags[volume.TagMountedSince]); served.Validate() == nil {
			return served, err
		}
	}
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

// These end a successor's pending tag.
const trialSuffix, deletedSuffix = ", as a trial", ", after its deletion"

// undoesDeletion reports whether a pending volume was made for one that was already deleted. Any other's may have served long after it.
func undoesDeletion(v volume.Volume) bool {
	return strings.HasSuffix(v.Tags[volume.TagPending], deletedSuffix)
}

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
