package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Tags are written without conditions and read with a lag, so the fence works by time:
//
//   - One read lag after it is written, every read shows it, and nothing begins to use the volume.
//   - One more, and every read shows what had begun by then: an attachment, or the fence of a racing attempt.
//   - An attempt switches only within switchWithin of a read that shows its own fence. So one that
//     overwrites a fence knows, that much later still, whether the earlier attempt has switched.
const switchWithin = 5 * time.Second

var errSwitched = errors.New("another attempt has made the switch")

// fence keeps the old volumes from being mounted again, and voids any earlier attempt.
func (a *attempt) fence(ctx context.Context) error {
	if err := a.readOld(ctx); err != nil { // a question or a copy may have taken hours
		return err
	}
	a.mayHaveSwitched = slices.ContainsFunc(a.members, func(m Replacement) bool { return m.Old.IsFenced() })
	if err := a.writeFences(ctx, a.operation); err != nil {
		return err
	}
	if a.mayHaveSwitched {
		if err := a.awaitVoid(ctx); err != nil {
			return err
		}
	}
	if err := a.deletePending(ctx, a.members, a.workload, ""); err != nil { // they would count against the quota
		progress.Notef(ctx, "a volume of an earlier attempt is left over: %v", err)
	}
	return ctx.Err()
}

func (a *attempt) writeFences(ctx context.Context, operation volume.Operation) error {
	for _, m := range existing(a.members) {
		fence := volume.Fence{Attempt: a.id, Operation: operation}
		if operation == volume.Restore {
			fence.Snapshot = m.Snapshot.ID
		}
		end := progress.Beginf(ctx, progress.Fence, "%s for the %s", m.Old.ID, operation)
		a.fences[m.Old.ID] = fence
		err := a.ebs.ChangeTags(ctx, m.Old.ID, volume.Tags{volume.TagFence: fence.String()}, nil)
		if end(err); err != nil {
			return fmt.Errorf("fence %s: %w", m.Old.ID, err)
		}
	}
	a.fenced = time.Now()
	return nil
}

// awaitTwoLags waits until every read shows all that was done, within the margin, on a read that missed the fence.
func (a *attempt) awaitTwoLags(ctx context.Context, margin time.Duration) error {
	return a.ebs.AwaitConsistency(ctx, a.ebs.ConsistentAt(a.fenced.Add(margin)))
}

// awaitVoid returns once no earlier attempt can switch any more, and fails with errSwitched if one has.
func (a *attempt) awaitVoid(ctx context.Context) (err error) {
	end := progress.Beginf(ctx, progress.Wait, "to be sure that no earlier attempt goes on")
	err = a.awaitTwoLags(ctx, switchWithin)
	if end(err); err != nil {
		return err
	}
	if err := a.readOld(ctx); err != nil {
		return err
	}
	if first := a.members[0].pending; first.ID != "" { // with no old volume, its release is the switch
		if v, err := a.Volume(ctx, first.ID); err == nil && !v.IsPending() {
			return errSwitched
		} else if problem.NotFound.Ignore(err) != nil {
			return err
		}
	}
	a.mayHaveSwitched = false
	return nil
}

func (a *attempt) awaitFence(ctx context.Context) error {
	end := progress.Beginf(ctx, progress.Wait, "until every host must have seen the fence")
	err := a.awaitTwoLags(ctx, 0)
	if end(err); err != nil {
		return err
	}
	if err := a.checkFenceHolds(ctx); err != nil {
		return err
	}
	for _, m := range a.members {
		if err := a.checkStillMeant(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// checkStillMeant fails if a name has moved, or if a deleted volume has come back by other means, such as its claim's own restore.
func (a *attempt) checkStillMeant(ctx context.Context, m Replacement) error {
	if !m.Deleted {
		if m.name != "" && m.Old.Name() != m.name {
			return CheckStillNamed(volume.Ref{Name: m.name}, m.Old)
		}
		return nil
	}
	return a.checkPlaceIsFree(ctx, m.Old, func(v volume.Volume) bool { return v.Attempt() == a.id || v.IsPending() && !undoesDeletion(v) })
}

// readOld brings the members' old volumes up to date.
func (a *attempt) readOld(ctx context.Context) error {
	return forEach(a.members, func(m *Replacement) error {
		if m.Deleted {
			return nil
		}
		v, err := a.Volume(ctx, m.Old.ID)
		if err != nil {
			return err
		} else if m.Old = v; v.IsRetired() {
			return errSwitched
		}
		return nil
	})
}

func (a *attempt) checkFenceHolds(ctx context.Context) error {
	if err := a.readOld(ctx); err != nil {
		return err
	}
	for _, m := range existing(a.members) {
		if m.Old.Fence().Attempt != a.id {
			return problem.Conflict.Errorf("another command has taken over %s, or has aborted this one", m.Old.ID).Remedyf("let that one finish")
		}
	}
	return nil
}
