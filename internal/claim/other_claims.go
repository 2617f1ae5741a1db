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

// otherDirs returns the directories of the agent's other claims that keep data. Of many, it takes those that sort next after the claim's own.
func (r *Reconciler) otherDirs() (dirs []string) {
	for _, other := range r.registry.all() {
		if !other.isScratch() && !other.Kops && other.Dir != r.claim.Dir {
			dirs = append(dirs, string(other.Dir))
		}
	}
	slices.Sort(dirs)
	next, _ := slices.BinarySearch(dirs, string(r.claim.Dir))
	return slices.Concat(dirs[next:], dirs[:next])[:min(len(dirs), volume.MaxOtherDirs)]
}

// A taggedMount is one whose volume's tags name the agent's other claims.
type taggedMount struct {
	volume volume.ID
	dirs   []string
	due    time.Time
}

// retagAfterReload keeps those tags up with the agent's claims.
func (r *Reconciler) retagAfterReload(ctx context.Context) {
	dirs := r.otherDirs()
	if r.tagged.volume != r.record.Volume || slices.Equal(dirs, r.tagged.dirs) || time.Now().Before(r.tagged.due) {
		return
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	v, err := r.machine.Cloud.Volume(brief, r.record.Volume)
	if err == nil {
		err = r.machine.Cloud.RecordOtherDirs(brief, v, dirs)
	}
	if ebs.IgnoreIAMDenial(err) != nil {
		r.tagged.due = time.Now().Add(confirmRetry)
	} else {
		r.tagged.dirs = dirs
	}
}

// checkWasNotBesideOtherClaim is for a new host, and a blank volume that has no ID if it is still to be created.
// It fails if an earlier host had this claim beside another whose data survives. A pool with several volumes may be growing.
func (r *Reconciler) checkWasNotBesideOtherClaim(ctx context.Context, blank volume.Volume) error {
	w := r.view
	if r.isFreeToStartEmpty() || r.claim.Kops || len(w.otherMounts) == 0 || len(w.candidates()) > 1 {
		return nil
	}
	isEvidence := func(other volume.Volume) bool {
		since := other.Tags.OtherDirs().Since(string(r.claim.Dir))
		return slices.ContainsFunc(w.otherMounts, other.Tags.LastMount().Is) && !other.IsRetired() &&
			!since.IsZero() && since.Before(w.self.Launched) && (blank.ID == "" || since.Before(blank.Created))
	}
	refuse := func(where string) error {
		situation := fmt.Sprintf("%s has no data", blank.ID)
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
