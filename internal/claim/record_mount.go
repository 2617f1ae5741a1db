package claim

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// An unrecordedMount is one that its volume's tags do not show yet.
type unrecordedMount struct {
	stale.Mounted
	isOnlyLooking bool
	// notBefore is the earliest that the tags may say that the claim took the volume.
	notBefore time.Time
	due       time.Time
}

// leaving returns what another volume would take the place of.
func (r record) leaving() stale.Change {
	if left := cmp.Or(r.DataVolume, r.Suspected, r.ScriptVolume); left != "" {
		return stale.Change{Left: left, LeftMount: r.MountKey, LeftSwitchover: r.Switchover}
	}
	return stale.Change{Left: r.Change.Left, LeftMount: r.Change.LeftMount, LeftSwitchover: r.Change.LeftSwitchover}
}

// noteChange is for a record whose volume has just been mounted. It keeps what that has taken the place of, until the tags tell.
func (r *record) noteChange(mount volume.LastMount) {
	if left := r.leaving(); left.Left != r.Volume && left.Left != "" && left.Left != r.Change.Left {
		r.Change = left
	}
	if r.Change.At.IsZero() && r.Change.Left != "" || r.Wanted != "" || r.Forgotten {
		r.Change.At, r.Change.Confirmed, r.Change.Afresh = time.Now().UTC().Round(0), r.Wanted != "", r.Forgotten
	}
	r.MountKey = mount.Key()
}

// recordMount tells later hosts of the mount. The claim's lock must be held.
func (r *Reconciler) recordMount(ctx context.Context, v volume.Volume) {
	w := r.view
	if r.unrecorded, r.tagged = nil, (volume.Volume{}); r.dryRun || w.mount().By == "" {
		return
	}
	r.unrecorded = &unrecordedMount{isOnlyLooking: w.isOnlyLooking(v, r.record.Change.Confirmed), notBefore: r.record.ToldAt, Mounted: stale.Mounted{
		Volume: v, Query: w.selector, Mount: w.mount(), Instance: w.self.ID, Change: r.record.Change, Beside: w.otherMounts,
		WasFormatted: r.record.Formatted == v.ID,
		IsInPool:     w.isPool() && w.selector.ID == "" && r.claim.MemberTag == "",
		IsService:    !r.claim.Dir.dependsOnVolume() && (r.created == nil || !r.claim.hasSnapshotTags()),
	}}
	isChosen := r.record.Change.Confirmed || r.record.Change.Afresh
	if !r.record.WasBesideOriginal && r.isBesideItsOriginal(ctx, v) {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) { saved.WasBesideOriginal = true }))
	}
	if !r.claim.ReadOnly && !r.record.WasBesideOriginal {
		set(r.registry, &r.entry.mountedKeys, [...]volume.MountKey{volume.KeyOfClaim(w.selector, w.on), volume.KeyOfVolume(v.ID)})
	}
	if !r.claim.ReadOnly && (!r.unrecorded.isOnlyLooking || w.isOwnDir(v.Tags.LastMount().On)) {
		r.tagged = v
	}
	if change := r.record.Change; change.Left != "" && (!w.isPool() || w.selector.ID != "") { // a pool's members come and go
		r.unrecorded.notBefore = change.At
	}
	if switchover := r.tagMount(ctx); r.unrecorded == nil {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) { saved.Change, saved.Switchover = stale.Change{}, switchover }))
	}
	if r.unrecorded == nil && r.tagged.ID != "" {
		brief, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		if err := r.tagOtherPartners(brief, v, isChosen); ebs.IgnoreIAMDenial(err) != nil {
			r.log.WarnContext(ctx, "the volume's tags do not tell later hosts which volumes it is mounted beside", "volume", v.ID, "reason", err)
		}
	}
}

// tagMount is no condition of the mount, since not every role may tag. After any other failure, a later pass tries again.
func (r *Reconciler) tagMount(ctx context.Context) (switchover volume.SwitchoverTag) {
	pending := r.unrecorded
	if pending == nil || time.Now().Before(pending.due) {
		return ""
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	var err error
	if !r.claim.ReadOnly {
		switchover, err = stale.RecordSwitchover(brief, r.machine.Cloud, pending.Mounted)
	}
	if ebs.IgnoreIAMDenial(err) == nil && !pending.isOnlyLooking {
		err = cmp.Or(r.machine.Cloud.RecordMount(brief, pending.Volume, pending.Mount, pending.notBefore), err)
	}
	if ebs.IgnoreIAMDenial(err) != nil {
		pending.due = time.Now().Add(confirmRetry)
		r.log.WarnContext(ctx, "the volume's tags do not tell later hosts of this mount yet", "volume", pending.Volume.ID, "reason", err)
		return ""
	} else if err != nil {
		r.log.InfoContext(ctx, "the volume's tags do not tell later hosts of this mount", "volume", pending.Volume.ID, "reason", err)
	}
	r.unrecorded = nil
	return switchover
}

// finishTagging is for an agent that exits after a mount, and so takes no later pass.
func (r *Reconciler) finishTagging(ctx context.Context) {
	for deadline := time.Now().Add(confirmRetry); r.unrecorded != nil && time.Now().Before(deadline) && pause.For(ctx, 2*time.Second) == nil; {
		r.unrecorded.due = time.Time{}
		r.tagMount(ctx)
	}
}
