package claim

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// isOfSameService reports whether the file says that one service writes to both claims' volumes.
func (c Claim) isOfSameService(other Claim) bool {
	isPair := c.PairWith == other.Name || other.PairWith == c.Name || c.PairWith != "" && c.PairWith == other.PairWith
	sharesUnit := slices.ContainsFunc(c.Units, func(unit host.Unit) bool { return slices.Contains(other.Units, unit) })
	return (isPair || sharesUnit) && !other.isScratch() && !other.ReadOnly && !c.ReadOnly
}

// isOfSameMember is true if the claim's members have no names.
func (c Claim) isOfSameMember(a, b volume.Tags) bool {
	return c.MemberTag == "" || a.Member(c.MemberTag) == b.Member(c.MemberTag)
}

// checkFitsPartners is for a restore, which has no ID if it is still to be made. The caller adds the remedy.
func (r *Reconciler) checkFitsPartners(ctx context.Context, restore volume.Volume, began time.Time) error {
	w := r.view
	j := stale.Joining{Volume: restore, Began: began, OnlyIfCopy: true}
	for _, other := range w.others {
		if w.isScratchQuery[other.String()] {
			continue
		}
		matches, err := r.matchesOf(ctx, other)
		if err != nil {
			return err
		}
		isOfSameService := slices.ContainsFunc(w.sameService, func(q volume.Query) bool { return q.String() == other.String() })
		matches = keep(matches, func(v volume.Volume) bool {
			return v.ID != restore.ID && (!isOfSameService || r.claim.isOfSameMember(v.Tags, restore.Tags))
		})
		for _, v := range matches {
			if len(matches) == 1 || w.holds(v) {
				j.Partners = append(j.Partners, stale.Partner{Volume: v, IsOfSameService: isOfSameService})
			}
		}
	}
	return stale.CheckFitsPartners(ctx, r.machine.Cloud, j)
}

// checkNotRestoredAlone is for a match that this host has not had.
func (r *Reconciler) checkNotRestoredAlone(ctx context.Context, v volume.Volume) error {
	w := r.view
	if v.Source.IsBlank() || w.isPrevious(v) && r.record.DataVolume != "" && r.created == nil || r.claim.ReadOnly || r.claim.isScratch() {
		return nil
	}
	var began time.Time
	if w.hasUsed(v.Tags) && v.TagsCopiedFrom() == "" { // the claim has restored it, perhaps after another had mounted its own
		began = w.self.Launched
	}
	err := r.checkFitsPartners(ctx, v, began)
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "restore all of the group's volumes, with berth restore --from and a group that berth snapshots shows; or, to use this one alone, %s", r.claim.howToTake(v.ID))
}

// checkServiceRestoresOneInstant is for a snapshot that is in no group. It fails if another claim of the service has lost its volume too, and would restore another instant.
func (r *Reconciler) checkServiceRestoresOneInstant(ctx context.Context, own volume.Snapshot) error {
	isOfMember := func(tags volume.Tags) bool { return r.claim.isOfSameMember(tags, own.Original().Tags) }
	for _, other := range r.view.sameService {
		matches, err := r.matchesOf(ctx, other)
		if err != nil {
			return err
		} else if other.ID != "" || slices.ContainsFunc(matches, func(v volume.Volume) bool { return isOfMember(v.Tags) }) {
			continue
		}
		backups, err := r.machine.Cloud.FindSnapshots(ctx, other.Backups()...)
		newest := volume.Newest(keep(backups, func(s volume.Snapshot) bool { return s.IsBackupOf(other) && isOfMember(s.Original().Tags) }))
		if err != nil {
			return err
		} else if newest.ID != "" && !newest.Started.Equal(own.Started) {
			return problem.Refused.Errorf("%s is of one volume alone, and a claim that is paired with this one, or shares a unit with it, has data from another instant, on %s", own.ID, newest.ID).
				Remedyf("if the service can start on that, %s; from now on, give all its volumes to one berth snapshot", r.claim.howToForget())
		}
	}
	return nil
}
