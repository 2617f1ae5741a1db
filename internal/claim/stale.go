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
	if r.isFreeToStartEmpty() || r.created != nil || v.ID == w.mounted {
		return nil
	}
	switch err := cmp.Or(r.checkDirNotMistyped(v), r.checkNoUsedMatchIsLeftBehind(ctx, v), r.checkNotSuperseded(ctx, v)); {
	case err != nil || w.isPrevious(v):
		return err
	case r.record.DataVolume == "" || !r.record.selects(w.selector):
		return r.checkAgainstOriginal(ctx, v)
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
	return w.hasUsed(other.Tags) && other.MountedSince().After(w.chosenAt(from))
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
	successor := w.usedSuccessorOf(v)
	for _, other := range volumes {
		if !w.selector.Matches(other) && w.couldHaveReplaced(v, other.Ancestors()) && w.hasTakenOver(other, v) {
			successor = other.ID
		}
	}
	if successor != "" {
		return problem.Refused.Errorf("%s may be out of date, because the claim has since used %s", v.ID, successor).
			Remedyf("give the claim's tags only to the one with the current data; to keep %s, %s", v.ID, r.claim.howToTake(v.ID))
	}
	// A volume that is new to the claim, and began blank or as other data, has none of the data of a lost one.
	isUnrelated := len(snapshots) > 0 && !w.hasUsed(v.Tags) && !w.isPrevious(v) && r.record.DataVolume == ""
	if isUnrelated && !v.Source.IsBlank() {
		if _, err := r.originOf(ctx, v); err != nil {
			return err
		}
		isUnrelated = r.isOfOtherData(v, volume.Newest(snapshots).Lineage())
	}
	latest := volume.Newest(keep(snapshots, func(s volume.Snapshot) bool {
		wasOnlyItsSeed := isUnrelated && slices.Contains(v.Ancestors(), s.Volume)
		isLost := !w.isMatch(s.Volume) && (wasOnlyItsSeed || !slices.Contains(w.ancestorsOfMatches(), s.Volume))
		isOfSuccessor := slices.Contains(s.Lineage(), v.ID) && s.Started.After(w.chosenAt(v)) || w.couldHaveReplaced(v, s.Lineage()) && s.MountedSince().After(w.chosenAt(v))
		return isLost && (isOfSuccessor || isUnrelated && s.Started.After(w.toldAt)) && r.claim.isSameMember(s, v)
	}))
	if latest.ID == "" {
		return nil
	}
	if isUnrelated { // where IAM denies the tags of a mount, only a later snapshot can show that the claim has gone on with this one
		if own, err := r.machine.Cloud.LastSnapshotOf(ctx, v.ID); err != nil || own.Started.After(latest.Started) {
			return err
		}
	}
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
