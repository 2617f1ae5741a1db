package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// rollBack puts everything back after a failure, and says how that has left the volumes.
func (a *attempt) rollBack(ctx context.Context, failure error) error {
	progress.Notef(ctx, "the %s cannot go on, so everything is put back", a.operation)
	switch err := a.undo(ctx); {
	case errors.Is(err, errSwitched), errors.Is(err, errOldIsGone):
		return err
	case err != nil:
		return problem.Join(failure, problem.KindOf(err).Errorf("no volume was replaced and no data has changed, but not all could be put back: %w", err).
			Remedyf("%s", strings.TrimPrefix(problem.Remedy(err)+"; then run the same command again, or with --abort", "; then ")))
	case len(existing(a.members)) == 0:
		return failure
	case slices.ContainsFunc(a.members, a.isTakenOver):
		return problem.WithRemedy(failure, "once that has ended, run this command again, or with --abort, to start what it has stopped here")
	case errors.Is(failure, context.Canceled):
		failure = problem.Unavailable.Errorf("it was interrupted").Remedyf("run it again when you are ready")
	}
	return problem.KindOf(failure).Errorf("the %s has not happened, and %s can be used as before: %w", a.operation, idsOf(existing(a.members)), failure)
}

func (a *attempt) isTakenOver(m Replacement) bool {
	_, wasOwn := a.fences[m.Old.ID]
	return m.Old.IsFenced() && (!wasOwn || a.ebs.IsConsistentWith(a.fenced) && m.Old.Fence().Attempt != a.id)
}

// undo lifts the attempt's own fences, gives the workload its old volumes again, and deletes what the attempt has made.
func (a *attempt) undo(ctx context.Context) error {
	if a.mayHaveSwitched {
		if err := a.writeFences(ctx, volume.Abort); err != nil {
			return err
		}
		if err := a.awaitVoid(ctx); err != nil {
			return err
		}
	}
	for id, fence := range a.fences {
		if err := a.ebs.RemoveTagIf(ctx, id, volume.TagFence, fence.String()); problem.NotFound.Ignore(err) != nil {
			return fmt.Errorf("lift the fence of %s: %w", id, err)
		}
	}
	lifted := time.Now()
	a.isLifted = true
	err := a.awaitOtherAbort(ctx)
	if len(a.fences) > 0 && !slices.ContainsFunc(a.members, a.isTakenOver) || a.operation == volume.Abort {
		err = cmp.Or(err, a.workload.Start(ctx, existing(a.members)))
	}
	if len(a.fences) > 0 || a.mayHaveCreated { // until then, a read may show a fence or miss a volume
		err = problem.Join(err, a.ebs.AwaitConsistency(ctx, lifted))
	}
	if gone := a.checkOldVolumesExist(ctx); gone != nil {
		return problem.Join(gone, err)
	}
	for _, id := range a.taken {
		a.deleteWorkingSnapshot(ctx, id)
	}
	if a.operation == volume.Abort {
		a.deleteWorkingSnapshots(ctx, a.members)
		return problem.Join(err, a.deletePending(ctx, a.members, a.workload, ""))
	} else if a.mayHaveCreated {
		return problem.Join(err, a.deletePending(ctx, a.members, a.workload, a.id))
	}
	return err
}

var errOldIsGone = errors.New("something else has deleted it")

// checkOldVolumesExist comes before anything that the attempt has made is deleted, since that may be all that is left of one.
func (a *attempt) checkOldVolumesExist(ctx context.Context) error {
	for _, m := range existing(a.members) {
		if _, err := a.Volume(ctx, m.Old.ID); problem.KindOf(err) == problem.NotFound {
			return problem.Failed.Errorf("%s cannot be put back, because %w, so the snapshots and volumes that were made of it are kept", m.Old.ID, errOldIsGone).
				Remedyf("bring it back with berth restore %[1]s, or from one of berth snapshots %[1]s", m.Old.ID)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// awaitOtherAbort waits for an abort from another machine, which cannot start what this attempt has stopped here.
func (a *attempt) awaitOtherAbort(ctx context.Context) error {
	isBeingAborted := func(m Replacement) bool { return a.isTakenOver(m) && m.Old.Fence().Operation == volume.Abort }
	for deadline := time.Now().Add(a.ebs.Timeout()); slices.ContainsFunc(a.members, isBeingAborted) && time.Now().Before(deadline); {
		if err := cmp.Or(pause.For(ctx, time.Second), a.readOld(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Abort voids an unfinished restore or move, and puts everything back. The plan is one for [volume.Abort].
func (s *Service) Abort(ctx context.Context, plan ReplacePlan, w Workload) error {
	if len(plan.Members) == 0 {
		return nil
	}
	a := s.newAttempt(plan, w)
	a.mayHaveSwitched = slices.ContainsFunc(a.members, func(m Replacement) bool { return m.Old.IsFenced() })
	switch err := a.undo(ctx); {
	case errors.Is(err, errSwitched):
		return tooLateToAbort(a.members)
	case err != nil && a.isLifted:
		return fmt.Errorf("no fence is left, but not all could be put back: %w", err)
	default:
		return err
	}
}

func tooLateToAbort(members []Replacement) error {
	return problem.Refused.Errorf("the switch from %s is made, so it is too late to abort", idsOf(members)).
		Remedyf("run the restore or the move again, which finishes it, and says how to go back")
}
