package claim

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database may span the volumes of several claims. If one is lost and has no snapshot, the others' tags show that it had data.

// mountedAfter returns the other claims that have had their data mounted. Of many, it takes those that follow the given one.
func (r *registry) mountedAfter(own *entry) (keys []volume.MountKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := slices.Index(r.claims, own) + 1
	for _, e := range slices.Concat(r.claims[next:], r.claims[:next]) {
		if e != own && e.mountedKeys[0] != "" && len(keys)+len(e.mountedKeys) <= volume.MaxMountedWith {
			keys = append(keys, e.mountedKeys[:]...)
		}
	}
	return keys
}

// isBesideItsOriginal reports whether the volume is a restore of another claim's. That it is mounted beside the others does not show that it fits them.
func (r *Reconciler) isBesideItsOriginal(ctx context.Context, v volume.Volume) bool {
	if len(r.view.others) == 0 || v.Source.IsBlank() || v.Replaces() != "" && v.CopiedFrom() == "" {
		return false
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	origin, _ := r.originOf(brief, v) // the mount does not depend on it
	source := origin.Snapshot
	return !source.WasOn(r.view.mount().On) && (r.view.taken[origin.Volume] || r.view.disks[origin.Volume] || source.ID != "" && r.view.isForOtherClaim(source.Original()))
}

// TagOtherClaims has the tags of the claim's volume name each other claim that has been mounted since it last looked.
func (r *Reconciler) TagOtherClaims(ctx context.Context) {
	if r.tagged.ID == "" || r.tagged.ID != r.record.Volume || time.Now().Before(r.retagAt) {
		return
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if tags, err := r.machine.Cloud.RecordMountedWith(brief, r.tagged, r.registry.mountedAfter(r.entry)); ebs.IgnoreIAMDenial(err) == nil {
		r.tagged.Tags = tags
	} else {
		r.retagAt = time.Now().Add(confirmRetry)
	}
}

// checkHasDataBesideOtherClaims is for a match that nothing has mounted. It must be the volume that an earlier host had beside the others, or a restore of that.
func (r *Reconciler) checkHasDataBesideOtherClaims(ctx context.Context, v volume.Volume) error {
	if r.hasHadData() || r.claim.ReadOnly {
		return nil
	}
	why, err := r.whyDataIsMissing(ctx, stale.Candidate{Volume: v})
	if why == "" {
		return err
	}
	return problem.Refused.Errorf("%s may have none of the claim's data, because %s", v.ID, why).
		Remedyf("restore the claim's volume; if %s has the data, %s; to start empty, %s", v.ID, r.claim.howToTake(v.ID), r.claim.howToForget())
}

// checkWasNotBesideOtherClaim is for a blank volume, which has no ID if it is still to be created.
func (r *Reconciler) checkWasNotBesideOtherClaim(ctx context.Context, blank volume.Volume) error {
	why, err := r.whyDataIsMissing(ctx, stale.Candidate{Volume: blank, IsEmpty: blank.Source.IsBlank()})
	if why == "" {
		return err
	}
	return r.claim.refuseEmptyStart(r.describeBlank(blank), why)
}

// whyDataIsMissing exempts a pool with several matches, since that may be growing.
func (r *Reconciler) whyDataIsMissing(ctx context.Context, c stale.Candidate) (string, error) {
	w := r.view
	if r.isFreeToStartEmpty() || r.claim.Kops || len(w.candidates()) > 1 {
		return "", nil
	}
	c.Query, c.Dir, c.Instance, c.Beside = w.selector, w.on, w.self.ID, w.otherMounts
	return stale.WhyDataIsMissing(ctx, r.machine.Cloud, c)
}
