package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A restore often has its original's tags, so it matches the claim while its data is out of date.

// unknownOrigin stands for the volume of a snapshot that has been deleted, or is a copy of another.
const unknownOrigin volume.ID = "unknown"

// originOf returns the volume that v was copied from. It is empty if there is none, or IAM denies the look-up.
func (r *Reconciler) originOf(ctx context.Context, v volume.Volume) (volume.ID, error) {
	id := v.Source.Snapshot
	if source, known := r.sources[id]; known || id == "" {
		return cmp.Or(source.Volume, v.Source.Volume), nil
	}
	source, err := r.ebs.Snapshot(ctx, id)
	switch {
	case err != nil && len(v.Ancestors()) > 0:
		return v.Ancestors()[0], nil
	case problem.KindOf(err) == problem.NotFound, source.IsCopy():
		source.Volume = unknownOrigin
	case ebs.IgnoreIAMDenial(err) != nil:
		return "", err
	}
	r.sources[id] = source
	return source.Volume, nil
}

// findOrigins is only for a pool whose members have no names, since nothing else tells which of its matches are twins.
func (r *Reconciler) findOrigins(ctx context.Context, w *view) (origins map[volume.ID]volume.ID, err error) {
	all := slices.Concat(w.candidates(), w.passedOver)
	if !w.isPool() || w.claim.MemberTag != "" || w.claim.Kops || len(all) < 2 {
		return nil, nil
	}
	origins = map[volume.ID]volume.ID{}
	for _, v := range all {
		if origins[v.ID], err = r.originOf(ctx, v); err != nil {
			return nil, err
		}
		if source := r.sources[v.Source.Snapshot]; isBackupOf(w.selector, source) {
			w.backups = append(w.backups, source.ID)
		}
	}
	// With one older match and no other, that is the likely original.
	if len(all) == 2 {
		slices.SortFunc(all, func(a, b volume.Volume) int { return a.Created.Compare(b.Created) })
		if origins[all[1].ID] == unknownOrigin && all[0].Source != all[1].Source {
			origins[all[1].ID] = all[0].ID
		}
	}
	return origins, nil
}

// areCopies reports whether two volumes have one volume's data from different times.
// Restores of one snapshot are members that start as equals, unless it is a backup of the claim's.
func (w view) areCopies(a, b volume.Volume) bool {
	if a.Source == b.Source {
		return slices.Contains(w.backups, a.Source.Snapshot)
	}
	isBehind := func(v, other volume.Volume) bool {
		origin := w.origins[v.ID]
		return w.origins[other.ID] == v.ID || slices.Contains(other.Ancestors(), v.ID) ||
			slices.Contains(w.backups, v.Source.Snapshot) && slices.Contains(other.Ancestors(), origin)
	}
	from := w.origins[a.ID]
	return isBehind(a, b) || isBehind(b, a) || from == w.origins[b.ID] && from != "" && from != unknownOrigin
}

// ancestorsOfMatches returns the volumes whose data the matches carry on, as far as is known.
func (w view) ancestorsOfMatches() (ids []volume.ID) {
	for _, v := range w.matches {
		ids = append(slices.Concat(ids, v.Ancestors(), v.Predecessors()), w.origins[v.ID])
	}
	return ids
}

// checkMayReplaceDeleted keeps a volume that is no restore from taking the place of a deleted one,
// unless it is of a named member, or the claim has since had it on another host.
func (r *Reconciler) checkMayReplaceDeleted(v volume.Volume) error {
	w, last := r.view, r.record.DataVolume
	isSuccessor := wasClaimedBy(w.selector, v.Tags) && !w.isPool() && v.Created.Unix() >= r.record.CreatedAt
	if w.isMatch(last) || w.unmatched.ID != "" || w.isPool() && r.claim.MemberTag != "" || isSuccessor {
		return nil
	}
	return problem.Refused.Errorf("this claim has had data on %s, which is deleted, and %s is no restore of it", last, v.ID).
		Remedyf("restore the volume; or, to use %s, %s; or, to allow an empty start, %s", v.ID, r.claim.howToTake(v.ID), r.claim.howToForget())
}

// checkAgainstLast refuses an old copy of the claim's last volume, while that or a later snapshot of it exists.
func (r *Reconciler) checkAgainstLast(ctx context.Context, v volume.Volume) error {
	w, last := r.view, r.record.DataVolume
	origin, err := r.originOf(ctx, v)
	switch {
	case err != nil:
		return err
	case origin == last && w.isMatch(last):
		return r.refuseOldCopy(v.ID, last, "that volume still exists")
	case r.isOfOtherData(v, append([]volume.ID{last}, r.record.Ancestors...)) && !w.hasUsed(v.Tags):
		return r.checkMayReplaceDeleted(v)
	case w.isPool() && origin != last && (origin != unknownOrigin || w.isMatch(last)):
		return nil // it is another member
	case (slices.Contains(r.record.Twins, v.ID) || v.Created.Before(r.record.MountedAt)) && !w.hasMounted(v):
		return r.refuseOldCopy(v.ID, last, "this host had that volume mounted after the copy was made")
	}
	newest, err := r.machine.Cloud.LastSnapshotOf(ctx, last)
	if err != nil || !newest.Started.After(r.laterSnapshotsCountFrom(v)) || newest.ID == v.Source.Snapshot {
		return ebs.IgnoreIAMDenial(err)
	}
	return r.refuseOldCopy(v.ID, last, "that volume has a later snapshot, "+describeSnapshot(newest))
}

// checkNotTwinOfAwaited is for a standby. It refuses a copy that it has seen beside the volume that another instance was using, once that is deleted.
func (r *Reconciler) checkNotTwinOfAwaited(ctx context.Context, v volume.Volume) error {
	awaited := r.record.Awaited
	if awaited == "" || !slices.Contains(r.record.Twins, v.ID) || r.view.hasMounted(v) {
		return nil
	} else if _, err := r.machine.Cloud.Volume(ctx, awaited); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return r.refuseOldCopy(v.ID, awaited, "another instance was using that volume after the copy was made")
}

// isOfOtherData reports whether a restore's snapshot, which [Reconciler.originOf] has read, is of
// another service's data. The lineage is the claim's last volume and that one's ancestors.
func (r *Reconciler) isOfOtherData(v volume.Volume, lineage []volume.ID) bool {
	selector, source := r.view.selector, r.sources[v.Source.Snapshot]
	if isBackupOf(selector, source) || slices.Contains(lineage, source.Volume) {
		return false
	}
	isRelated := slices.ContainsFunc(source.Lineage(), func(id volume.ID) bool { return slices.Contains(lineage, id) })
	return source.Tags.LastMount().By != "" || contradicts(selector.Tags, source.Tags) || source.VolumeName() != "" && !isRelated
}

// laterSnapshotsCountFrom returns the time up to which a copy's maker can have meant to pass over later snapshots.
// One that something else has mounted, as for a drill, was not made to replace anything.
func (r *Reconciler) laterSnapshotsCountFrom(v volume.Volume) time.Time {
	if source, known := r.sources[v.Source.Snapshot]; known && wasMounted(v) && !r.view.hasUsed(v.Tags) {
		return source.Started
	}
	return v.Created
}

// checkAgainstOriginal needs no record. It refuses a copy while the claim has a later snapshot of the same data,
// from a volume that is now deleted or retagged. A copy passes that the claim has used, or, where mounts are not tagged, whose own snapshot is later still.
func (r *Reconciler) checkAgainstOriginal(ctx context.Context, v volume.Volume) error {
	w := r.view
	if v.Source.IsBlank() || w.selector.ID != "" || w.hasUsed(v.Tags) && !v.MountedSince().IsZero() {
		return nil
	}
	original, err := r.originOf(ctx, v)
	if err != nil || original == "" {
		return err
	}
	searches := append(snapshotSearch{view: *w}.selectors(), volume.SnapshotSelector{Volume: v.ID})
	if original != unknownOrigin {
		searches = append(searches, volume.SnapshotSelector{Volume: original})
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, searches...)
	if err != nil {
		return ebs.IgnoreIAMDenial(err)
	}
	later := r.laterSnapshotOfSameData(v, original, all)
	own := volume.Newest(keep(all, func(s volume.Snapshot) bool { return s.Volume == v.ID }))
	if later.ID == "" || w.isMatch(later.Volume) || own.Started.After(later.Started) && !w.hasUsed(later.Tags) {
		return nil
	}
	// A read that shows it with the claim's tags is older than the search, which has missed it.
	switch other, err := r.machine.Cloud.Volume(ctx, later.Volume); {
	case problem.NotFound.Ignore(err) != nil:
		return err
	case err == nil && !w.selector.Matches(other) && !w.hasUsed(other.Tags): // it only gave the claim its first contents
		return nil
	}
	return r.refuseOldCopy(v.ID, later.Volume, "that volume has a later snapshot, "+describeSnapshot(later))
}

// laterSnapshotOfSameData returns the newest that was taken after v was copied, of its original or of a successor of that.
func (r *Reconciler) laterSnapshotOfSameData(v volume.Volume, original volume.ID, all []volume.Snapshot) volume.Snapshot {
	w := r.view
	isFromBackup := isBackupOf(w.selector, r.sources[v.Source.Snapshot])
	wasTheClaims := func(id volume.ID) bool { // a later snapshot of it counts, even with no tags
		return slices.ContainsFunc(all, func(s volume.Snapshot) bool { return s.Volume == id && isBackupOf(w.selector, s) })
	}
	later := volume.Newest(keep(all, func(s volume.Snapshot) bool {
		switch {
		case !r.claim.isSameMember(s, v), s.Volume == v.ID || s.IsCopy() || s.ID == v.Source.Snapshot || !s.Started.After(r.laterSnapshotsCountFrom(v)) || !wasTheClaims(s.Volume):
			return false
		case original == unknownOrigin:
			return len(w.candidates()) == 1 || r.claim.MemberTag != ""
		}
		return s.Volume == original || slices.Contains(s.Lineage(), original) && (isFromBackup || len(w.candidates()) == 1)
	}))
	if contradicts(w.selector.Tags, later.Tags) { // its volume had been retired by then
		return volume.Snapshot{}
	}
	return later
}

func (r *Reconciler) refuseOldCopy(id, original volume.ID, why string) error {
	return problem.Refused.Errorf("%s is a copy that may be older than this claim's data on %s: %s", id, original, why).
		Remedyf("if it has the current data, %s, and then berth snapshot %s; if not, take the claim's tags off it", r.claim.howToTake(id), id)
}
