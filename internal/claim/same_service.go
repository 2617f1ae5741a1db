package claim

import (
	"context"
	"slices"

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

// checkFitsSameService is for a snapshot that is in no group. It fails if another volume of the service has, or will have, data from another instant.
func (r *Reconciler) checkFitsSameService(ctx context.Context, own volume.Snapshot) error {
	for _, other := range r.view.sameService {
		if id, err := r.dataOfAnotherInstant(ctx, other, own); err != nil {
			return err
		} else if id != "" {
			return problem.Refused.Errorf("%s is of one volume alone, and a claim that is paired with this one, or shares a unit with it, has data from another instant, on %s", own.ID, id).
				Remedyf("if the service can start on that, %s; from now on, give all its volumes to one berth snapshot", r.claim.howToForget())
		}
	}
	return nil
}

// dataOfAnotherInstant returns the ID of a volume that the other claim has or, if it has none, of the snapshot that it would restore.
func (r *Reconciler) dataOfAnotherInstant(ctx context.Context, other volume.Query, own volume.Snapshot) (string, error) {
	isOfMember := func(tags volume.Tags) bool {
		key := r.claim.MemberTag
		return key == "" || tags.Member(key) == own.Original().Tags.Member(key)
	}
	matches, err := r.matchesOf(ctx, other)
	if matches = keep(matches, func(v volume.Volume) bool { return isOfMember(v.Tags) }); err != nil {
		return "", err
	}
	for _, v := range matches {
		origin, err := stale.ReadOrigin(ctx, r.machine.Cloud, v)
		isAdded := v.Source.IsBlank() && v.Created.After(own.Started)
		isRestoredWithIt := origin.Snapshot.Started.Equal(own.Started)
		if err != nil || wasInUseBefore(v, r.lostAt()) || !isAdded && !isRestoredWithIt {
			return string(v.ID), err
		}
	}
	if len(matches) > 0 || other.ID != "" {
		return "", nil
	}
	backups, err := r.machine.Cloud.FindSnapshots(ctx, other.Backups()...)
	newest := volume.Newest(keep(backups, func(s volume.Snapshot) bool { return s.IsBackupOf(other) && isOfMember(s.Original().Tags) }))
	if newest.Started.Equal(own.Started) {
		return "", err
	}
	return string(newest.ID), err
}
