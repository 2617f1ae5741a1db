package claim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database may span the volumes of several claims. If one is lost and has no snapshot, the others' tags show that it had data.

// mountedAfter returns the other claims that have had their data mounted. Of many, it takes those that follow the given one.
func (r *registry) mountedAfter(own *entry) (keys []volume.MountKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := slices.Index(r.claims, own) + 1
	for _, e := range slices.Concat(r.claims[next:], r.claims[:next]) {
		if e != own && e.keyBeside != "" && len(keys) < volume.MaxMountedWith {
			keys = append(keys, e.keyBeside)
		}
	}
	return keys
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

// checkWasNotBesideOtherClaim is for a new host, and a volume that is blank or began as a seed. It has no ID if it is still to be created.
// It fails if an earlier host had this claim beside another whose data survives. A pool with several volumes may be growing, and a volume that the claim has made has passed.
func (r *Reconciler) checkWasNotBesideOtherClaim(ctx context.Context, blank volume.Volume) error {
	w := r.view
	if r.isFreeToStartEmpty() || r.claim.Kops || len(w.otherMounts) == 0 || len(w.candidates()) > 1 || w.hasUsed(blank.Tags) {
		return nil
	}
	isEvidence := func(other volume.Volume) bool {
		isOtherMembers := w.selector.ID != "" && w.isElsewhere(other) // every member has an ID on this directory
		return !isOtherMembers && slices.Contains(other.Tags.MountedWith(), volume.KeyBeside(w.selector, string(r.claim.Dir))) &&
			slices.ContainsFunc(w.otherMounts, other.Tags.LastMount().Is) && !other.IsRetired() && (blank.Source.IsBlank() || other.MountedSince().Before(blank.Created))
	}
	refuse := func(where string) error {
		situation := fmt.Sprintf("%s has none of the claim's data", blank.ID)
		if blank.ID == "" {
			situation = "no volume matches " + w.selector.String()
		}
		return r.claim.refuseEmptyStart(situation, "it was on an earlier host, and another claim of this host still has its data, on "+where)
	}
	volumes, err := r.machine.Cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedWith}})
	if err != nil {
		return err
	} else if i := slices.IndexFunc(volumes, isEvidence); i >= 0 {
		return refuse(string(volumes[i].ID))
	}
	snapshots, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagMountedWith}})
	if s := volume.Newest(keep(snapshots, func(s volume.Snapshot) bool { return isEvidence(s.Original()) })); s.ID != "" {
		return refuse(string(s.ID))
	}
	return ebs.IgnoreIAMDenial(err)
}
