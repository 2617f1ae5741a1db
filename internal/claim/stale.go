package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Matching tags do not prove that a volume has the current data. These checks come before any match is attached or mounted.

// checkNotStale refuses a match that does not carry on the claim's data.
func (r *Reconciler) checkNotStale(ctx context.Context, v volume.Volume) error {
	w := r.view
	if r.record.Forgotten || r.created != nil || v.ID == w.mounted {
		return nil
	} else if r.claim.isScratch() {
		return r.checkNotLeftByAnotherClaim(v)
	}
	switch err := cmp.Or(r.checkDirNotMistyped(v), r.checkNoUsedMatchIsLeftBehind(ctx, v), r.checkNotSuperseded(ctx, v), r.checkNotAnothers(ctx, v), r.checkNotLeftByAnotherClaim(v)); {
	case err != nil || w.isPrevious(v):
		return err
	case v.Attempt() != "" && r.record.DataVolume == "": // a person has chosen its snapshot
		return nil
	case r.record.DataVolume == "" || !r.record.selects(w.selector):
		return cmp.Or(r.checkNotTwinOfAwaited(ctx, v), r.checkAgainstOriginal(ctx, v))
	case v.Tags.LastMount().Template != "" && !w.hasUsed(v.Tags) && w.isMatch(r.record.DataVolume):
		return problem.Refused.Errorf("%s was last mounted by another claim, so it does not take the place of %s", v.ID, r.record.DataVolume).
			Remedyf("narrow the claim's tags; if it is meant, %s", r.claim.howToTake(v.ID))
	case v.Source.IsBlank():
		return r.checkMayReplaceDeleted(v)
	}
	return cmp.Or(r.checkAgainstLast(ctx, v), r.checkAgainstOriginal(ctx, v))
}

// chosenAt returns when the claim, on any host, last took a volume in place of another.
func (w view) chosenAt(v volume.Volume) time.Time {
	since := v.Created
	if w.hasUsed(v.Tags) && v.MountedSince().After(since) {
		since = v.MountedSince()
	}
	if w.isPrevious(v) && w.toldAt.After(since) { // IAM may have kept that out of the tags
		return w.toldAt
	}
	return since
}

func (w view) hasTakenOver(other, from volume.Volume) bool {
	isTwinOnDir := w.isMatch(other.ID) && other.Tags.LastMount().On == w.mount().On // as when the claim was given its ID
	return (w.hasUsed(other.Tags) || isTwinOnDir) && other.MountedSince().After(w.chosenAt(from))
}

// couldHaveReplaced reports whether another of the claim's volumes, with these ancestors, could have taken v's place. In a pool, any other could be another member.
func (w view) couldHaveReplaced(v volume.Volume, ancestors []volume.ID) bool {
	isShared := func(id volume.ID) bool { return slices.Contains(ancestors, id) }
	isOnlyOne := !w.isPool() || len(w.candidates()) == 1 && slices.ContainsFunc(v.Ancestors(), isShared)
	return isShared(v.ID) || isOnlyOne && w.hasUsed(v.Tags)
}

// usedSuccessorOf returns a twin that the claim has taken since it took v.
func (w view) usedSuccessorOf(v volume.Volume) volume.ID {
	twins := w.twinsOf(v)
	for _, twin := range twins {
		if w.hasTakenOver(twin, v) && !volume.IsDuplicate(twin, twins) {
			return twin.ID
		}
	}
	return ""
}

// checkNotSuperseded refuses a volume, even the host's own, if the claim has had later data on another host.
func (r *Reconciler) checkNotSuperseded(ctx context.Context, v volume.Volume) error {
	w := r.view
	if w.mount().By == "" || w.selector.ID != "" || v.ID == r.record.Wanted {
		return nil
	}
	volumes, snapshots, err := r.findUsed(ctx, w.isPrevious(v))
	if err != nil {
		return err
	}
	if successor := cmp.Or(w.retaggedSuccessorOf(v, volumes), w.usedSuccessorOf(v)); successor != "" {
		return problem.Refused.Errorf("%s may be out of date, because the claim has since used %s", v.ID, successor).
			Remedyf("give the claim's tags only to the one with the current data; to keep %s, %s", v.ID, r.claim.howToTake(v.ID))
	}
	snapshots = keep(snapshots, func(s volume.Snapshot) bool { return r.claim.isSameMember(s, v) })
	if latest := w.snapshotOfLostSuccessor(v, snapshots); latest.ID != "" {
		return r.refuseForLostVolume(v, latest)
	}
	return r.checkNotInPlaceOfLostVolume(ctx, v, snapshots)
}

// retaggedSuccessorOf returns a volume that the claim has taken since it took v, and that no longer matches.
func (w view) retaggedSuccessorOf(v volume.Volume, used []volume.Volume) volume.ID {
	for _, other := range used {
		if !w.selector.Matches(other) && w.couldHaveReplaced(v, other.Ancestors()) && w.hasTakenOver(other, v) {
			return other.ID
		}
	}
	return ""
}

// isLost reports whether no match is the volume, or carries on its data.
func (w view) isLost(id volume.ID) bool {
	return !w.isMatch(id) && !slices.Contains(w.ancestorsOfMatches(), id)
}

// snapshotOfLostSuccessor returns the newest snapshot of a lost volume that the claim has taken since it took v.
func (w view) snapshotOfLostSuccessor(v volume.Volume, used []volume.Snapshot) volume.Snapshot {
	return volume.Newest(keep(used, func(s volume.Snapshot) bool {
		isOfLaterCopy := slices.Contains(s.Lineage(), v.ID) && s.Started.After(w.chosenAt(v))
		wasTakenLater := w.couldHaveReplaced(v, s.Lineage()) && s.MountedSince().After(w.chosenAt(v))
		return w.isLost(s.Volume) && (isOfLaterCopy || wasTakenLater)
	}))
}

// checkNotInPlaceOfLostVolume is for a new host, and a match that is new to the claim. If that
// began blank or as another service's data, or something else has used it, it may lack the data of a volume that the claim has lost.
func (r *Reconciler) checkNotInPlaceOfLostVolume(ctx context.Context, v volume.Volume, used []volume.Snapshot) error {
	w := r.view
	if w.hasUsed(v.Tags) || w.isPrevious(v) || r.record.DataVolume != "" {
		return nil
	} else if len(used) == 0 {
		return r.checkNoLaterVolumeIsLost(ctx, v)
	}
	if !v.Source.IsBlank() && !v.Tags.LastMount().IsUnrelatedTo(w.mount()) {
		if _, err := r.originOf(ctx, v); err != nil || !r.isOfOtherData(v, volume.Newest(used).Lineage()) {
			return err
		}
	}
	latest := volume.Newest(keep(used, func(s volume.Snapshot) bool {
		wasOnlyItsSeed := !w.isMatch(s.Volume) && slices.Contains(v.Ancestors(), s.Volume)
		return (w.isLost(s.Volume) || wasOnlyItsSeed) && s.Started.After(w.toldAt)
	}))
	if latest.ID == "" {
		return nil
	} else if v.HasBeenMounted() && v.Tags.LastMount().Template != "" { // by another claim
		return r.refuseForLostVolume(v, latest)
	}
	// Where IAM denies the tags of a mount, only a later snapshot can show that the claim has gone on with this one.
	if own, err := r.machine.Cloud.LastSnapshotOf(ctx, v.ID); err != nil || own.Started.After(latest.Started) {
		return err
	}
	return r.refuseForLostVolume(v, latest)
}

// checkNoLaterVolumeIsLost is for a claim that may have been edited, and whose only match a claim with other tags has had.
// It fails if a deleted volume would match too, and was on the claim's directory later.
func (r *Reconciler) checkNoLaterVolumeIsLost(ctx context.Context, v volume.Volume) error {
	w := r.view
	if !v.HasBeenMounted() || len(w.candidates()) > 1 || r.claim.MemberTag != "" {
		return nil
	}
	onDir, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: provision.LastMountedOn(w.mount()).Tags})
	latest := volume.Newest(keep(onDir, func(s volume.Snapshot) bool {
		return w.isLost(s.Volume) && w.selector.MatchesTags(s.Original().Tags) && s.Started.After(v.MountedSince()) && s.Tags.LastMount().By != v.Tags.LastMount().By
	}))
	if latest.ID == "" {
		return ebs.IgnoreIAMDenial(err)
	}
	return r.refuseForLostVolume(v, latest)
}

func (r *Reconciler) refuseForLostVolume(v volume.Volume, latest volume.Snapshot) error {
	return problem.Refused.Errorf("%s may lack this claim's data, because the claim has used %s, which has the snapshot %s", v.ID, latest.Volume, describeSnapshot(latest)).
		Remedyf("restore that snapshot in its place; or, if %[1]s has the current data, %[2]s, and then berth snapshot %[1]s; or, to start empty, %[3]s", v.ID, r.claim.howToTake(v.ID), r.claim.howToForget())
}

// findUsed returns the volumes that the claim has had mounted, and their snapshots.
// An outage must not keep a host from its own volume, so for that it returns only what comes quickly.
func (r *Reconciler) findUsed(ctx context.Context, forOwnVolume bool) (volumes []volume.Volume, snapshots []volume.Snapshot, _ error) {
	if forOwnVolume {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, bootTimeout)
		defer cancel()
	}
	used := provision.LastMountedBy(r.view.mount())
	var reads errgroup.Group
	reads.Go(func() (err error) { volumes, err = r.machine.Cloud.Find(ctx, used); return err })
	snapshots, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: used.Tags})
	if err = cmp.Or(reads.Wait(), ebs.IgnoreIAMDenial(err)); forOwnVolume {
		err = nil
	}
	return volumes, snapshots, err
}

// isSameMember is also true if the snapshot does not tell its member.
func (c Claim) isSameMember(s volume.Snapshot, v volume.Volume) bool {
	member := c.Member(volume.Volume{Tags: s.Tags})
	return member == "" || member == c.Member(v)
}
