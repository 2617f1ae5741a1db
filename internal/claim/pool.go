package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A pool formats a blank match only once each other match is blank too, is in use, or is out of reach and shows no sign of data.

var errTryAnother = errors.New("another free match may have data")

// choosesAmongMatches reports whether the claim could still do better than a blank volume, by taking another match.
func (r *Reconciler) choosesAmongMatches() bool {
	return !r.hasHadData() && !r.isFreeToStartEmpty() && !r.claim.Kops
}

// isKnownBlank trusts an earlier look even if another instance has had the volume since, unless that has said
// that it mounted it. Otherwise the hosts of a new pool would look at each other's volumes without end.
func (r *Reconciler) isKnownBlank(v volume.Volume) bool {
	return slices.Contains(r.blank, v.ID) || slices.Contains(r.examined, v.ID) && !wasMounted(v)
}

// shouldTryAnother reports whether a pool has another free volume, which may have data where v has none.
// A claim gives back only what it attached itself.
func (r *Reconciler) shouldTryAnother(v volume.Volume) bool {
	return r.choosesAmongMatches() && r.record.NeverMounted == v.ID && !r.cannotDetach &&
		slices.ContainsFunc(r.view.alternatives().try, func(other volume.Volume) bool {
			return other.ID != v.ID && !r.isKnownBlank(other) && r.unavailable[other.ID] == nil
		})
}

// checkNoUsedMatchIsLeftBehind keeps a pool from taking a volume that is new to it, whatever that holds, while nobody is using one that it has had.
func (r *Reconciler) checkNoUsedMatchIsLeftBehind(ctx context.Context, v volume.Volume) error {
	if r.view.hasUsed(v.Tags) || v.ID == r.record.Blank { // the checks before a format will give that back
		return nil
	}
	used := keep(r.view.candidates(), func(other volume.Volume) bool { return r.view.hasUsed(other.Tags) })
	return r.checkNoneIsLeftBehind(ctx, v, used)
}

// checkNoneIsLeftBehind keeps a pool from starting with a spare while one of its other matches, which nobody is using, may have data.
func (r *Reconciler) checkNoneIsLeftBehind(ctx context.Context, spare volume.Volume, others []volume.Volume) error {
	w := r.view
	if !r.choosesAmongMatches() || w.member() != "" { // the other half of a pair has settled which member this is
		return nil
	}
	for _, other := range others {
		isUsedHere := w.taken[other.ID] || w.mountedOn[other.ID] != ""
		isOtherZonesMember := !other.IsIn(w.self.Zone) && w.claim.Member(other) != string(other.ID)
		if other.ID == spare.ID || r.isKnownBlank(other) || slices.Contains(w.skipped, other.ID) || isUsedHere || isOtherZonesMember {
			continue
		}
		if err := r.checkNotLeftBehind(ctx, other, spare); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reconciler) checkNotLeftBehind(ctx context.Context, other, spare volume.Volume) error {
	w := r.view
	obstacle := cmp.Or(w.twinsProblem(other), r.unavailable[other.ID], w.whyIneligible(other))
	if held, isHeld := w.blockingAttachment(other); isHeld {
		holder, err := r.machine.Cloud.HolderOf(ctx, held)
		// On a new pool's first boot, hosts give blank volumes back all the time.
		isLeaving := held.State.Leaving() && (wasMounted(other) || len(r.examined) == 0 && time.Since(other.Created) > createdTogetherWithin)
		switch willBeFree := isLeaving || holder.IsGoingDown(); {
		case err != nil, !willBeFree && !holder.Hibernated:
			return err
		case willBeFree && other.IsIn(w.self.Zone):
			return volume.HeldError{Attachment: held}.Problem()
		}
		obstacle = cmp.Or(obstacle, volume.HeldError{Attachment: held}.Problem())
	} else if problem.KindOf(r.unavailable[other.ID]) == problem.InUse { // another host has just taken it
		return nil
	}
	sign, err := r.signOfData(ctx, other, spare)
	if sign == "" {
		return err
	}
	remedy := "take the claim's tags off " + string(spare.ID)
	if obstacle != nil {
		sign, remedy = fmt.Sprintf("%s (%v)", sign, obstacle), cmp.Or(problem.Remedy(obstacle), "try again")
	}
	return problem.Refused.Errorf("%w on %s, because the unused match %s %s", errEmptyStart, spare.ID, other.ID, sign).
		Remedyf("%s; or, to start empty, %s", remedy, r.claim.howToForget())
}

// signOfData says what shows that a match, which the claim cannot look at, is not as new as the spare. It is empty if nothing does.
func (r *Reconciler) signOfData(ctx context.Context, v, spare volume.Volume) (string, error) {
	switch {
	case wasMounted(v):
		return "has been mounted", nil
	case !v.Source.IsBlank():
		return "is a restore or a clone", nil
	case spare.Created.Sub(v.Created) > createdTogetherWithin:
		return "is older", nil
	}
	snapshot, err := r.machine.Cloud.SnapshotWithData(ctx, v.ID)
	if snapshot.ID == "" {
		return "", err
	}
	return "has the snapshot " + string(snapshot.ID), nil
}
