package claim

import (
	"context"
	"fmt"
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
	return r.view.taken[origin.Volume] || origin.Snapshot.ID != "" && r.view.isForOtherClaim(origin.Snapshot.Original())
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
	if r.hasHadData() || r.claim.ReadOnly || v.HasBeenMounted() || v.Attempt() != "" || len(r.view.otherMounts) == 0 {
		return nil
	}
	origin, err := stale.ReadOrigin(ctx, r.machine.Cloud, v)
	source := origin.Snapshot
	if isUntold := !v.Source.IsBlank() && origin.Volume == "" || source.IsCopy() && source.IsBackupOf(r.view.selector); err != nil || isUntold {
		return err
	}
	why, err := r.whyDataIsMissing(ctx, v, slices.Concat([]volume.ID{v.ID, origin.Volume}, v.Ancestors(), source.Lineage(), source.CopiedVolumes()))
	if why == "" {
		return err
	}
	return problem.Refused.Errorf("%s may have none of the claim's data, because %s", v.ID, why).
		Remedyf("restore the claim's volume; if %s has the data, %s; to start empty, %s", v.ID, r.claim.howToTake(v.ID), r.claim.howToForget())
}

// checkWasNotBesideOtherClaim is for a blank volume, which has no ID if it is still to be created.
func (r *Reconciler) checkWasNotBesideOtherClaim(ctx context.Context, blank volume.Volume) error {
	why, err := r.whyDataIsMissing(ctx, blank, nil)
	if why == "" {
		return err
	}
	return r.claim.refuseEmptyStart(r.describeBlank(blank), why)
}

// whyDataIsMissing is empty unless another claim's volume or snapshot survives that an earlier host had beside this claim, with none of the given volumes.
// A pool with several matches may be growing, and a match that the claim has made or used has passed.
func (r *Reconciler) whyDataIsMissing(ctx context.Context, match volume.Volume, lineage []volume.ID) (string, error) {
	w := r.view
	if r.isFreeToStartEmpty() || r.claim.Kops || len(w.otherMounts) == 0 || len(w.candidates()) > 1 || w.hasUsed(match.Tags) && match.TagsCopiedFrom() == "" {
		return "", nil
	}
	namesClaim := func(other volume.Volume) bool {
		isOtherMembers := w.selector.ID != "" && w.isElsewhere(other) // every member has an ID on this directory
		return !isOtherMembers && slices.Contains(other.Tags.MountedWith(), volume.KeyOfClaim(w.selector, string(r.claim.Dir))) &&
			slices.ContainsFunc(w.otherMounts, func(m volume.LastMount) bool { return !m.IsUnrelatedTo(other.Tags.LastMount()) }) && wasMounted(other) && !other.IsRetired()
	}
	namesMatch := func(other volume.Volume) bool { return other.Tags.WereMountedWith(lineage...) }
	volumes, err := r.machine.Cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedWith}})
	why := "it was on an earlier host"
	if own := keep(volumes, func(v volume.Volume) bool { return w.hasUsed(v.Tags) && v.HasBeenMounted() && !v.IsRetired() }); len(own) > 0 {
		why = fmt.Sprintf("it had %s on an earlier host", own[0].ID)
	}
	why += ", and another claim of this host still has its data, on "
	if volumes = keep(volumes, namesClaim); err != nil || slices.ContainsFunc(volumes, namesMatch) {
		return "", err
	} else if len(volumes) > 0 {
		return why + string(volumes[0].ID), nil
	}
	snapshots, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagMountedWith}})
	if s := volume.Newest(keep(snapshots, func(s volume.Snapshot) bool { return namesClaim(s.Original()) })); s.ID != "" && !namesMatch(s.Original()) {
		return why + string(s.ID), nil
	}
	return "", ebs.IgnoreIAMDenial(err)
}
