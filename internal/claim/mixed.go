package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// The volumes of one host must be of one shard, also where a pool has chosen them.

// hasChoice reports whether the claim is a pool with several matches.
func (w view) hasChoice() bool { return w.isPool() && len(w.candidates()) > 1 }

// checkNotMixed compares a match with what the host has mounted, or is about to. A pool has said that any match will do, so there only a claim of its own service counts.
func (r *Reconciler) checkNotMixed(ctx context.Context, v volume.Volume) error {
	w := r.view
	isNewHere := r.record.DataVolume == "" && !r.isFreeToStartEmpty()
	if !v.MayHaveHadPartners() && !isNewHere || w.hasChoice() && len(w.sameService) == 0 {
		return nil
	}
	intents := slices.DeleteFunc(r.host.MountIntents(), func(intent host.MountIntent) bool { return v.Tags.WereMountedWith(intent.Volume) })
	partners, err := r.recordedPartners(ctx, v, intents, func(other storedClaim) bool { return !v.Tags.WereMountedWith(other.record.DataVolume) })
	if err != nil {
		return err
	}
	partners = keep(w.withRelations(partners), func(p stale.Partner) bool {
		isIntended := slices.ContainsFunc(intents, func(intent host.MountIntent) bool { return intent.Volume == p.ID })
		isWanted := !p.IsUnmounted || isIntended || w.isForOtherClaim(p.Volume)
		return isWanted && (p.Relation == stale.SameService || !w.hasChoice())
	})
	return stale.CheckNotMixed(ctx, r.machine.Cloud, stale.Joining{Partner: w.asPartner(v), Partners: partners, Last: r.record.DataVolume, IsInPool: w.hasChoice()})
}

func (r *Reconciler) checkMayCreateBesidePartners(ctx context.Context, blank volume.Volume) error {
	err := r.checkNotMixed(ctx, blank)
	if problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "correct the claims; or, to start empty, %s", r.claim.howToForget())
	}
	return err
}
