package claim

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// Before a claim restores the snapshot that it has chosen, these checks look for later data.

// latestOfItsVolume does for a new host what the record does for the old one. It refuses a restore while the
// claim's volume exists under other tags. If that is gone, a later snapshot of it counts, with or without tags.
func (r *Reconciler) latestOfItsVolume(ctx context.Context, s volume.Snapshot) (volume.Snapshot, error) {
	if s.IsCopy() {
		return s, nil
	}
	v, err := r.machine.Cloud.Volume(ctx, s.Volume)
	if err := problem.NotFound.Ignore(err); err != nil {
		return s, err
	}
	if err == nil && !v.State.Gone() && !v.IsRetired() {
		if r.record.Forgotten || !r.wasTheClaims(v, s) {
			return s, nil
		}
		return s, r.view.refuseToLeave(v)
	}
	if later, err := r.snapshotOfDeletedSuccessor(ctx, v); err != nil || later.ID != "" && !r.claim.hasSnapshotTags() {
		return later, err
	} else if later.ID != "" && !r.record.Forgotten {
		return s, r.refuseRivals(s, later)
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Volume: s.Volume})
	// A move's last snapshot has all that its successor began with. A restore's successor began with other data.
	if wasReplaced := v.IsRetired() || slices.ContainsFunc(all, volume.Snapshot.IsOfRetired); wasReplaced && !s.IsLastOfMove() && !r.record.Forgotten {
		return s, problem.Refused.Errorf("the claim went on with a restore of %s, which is gone and has no snapshot", s.Volume).
			Remedyf("choose a snapshot with berth restore --from; or, to restore %s, %s", s.Describe(), r.claim.howToForget())
	}
	all = slices.DeleteFunc(all, volume.Snapshot.IsOfRetired)
	latest := volume.Newest(append(all, s))
	if latest.ID != s.ID && len(r.claim.Create.SnapshotTags) > 0 {
		if r.record.Forgotten || !r.view.selector.MatchesTags(latest.Tags) && !latest.IsMarkedFor(r.view.selector) && s.Volume != r.record.DataVolume {
			return s, err
		}
		return s, problem.Refused.Errorf("%s has the claim's snapshotTags, but its volume has a later snapshot, %s", s.ID, latest.Describe()).
			Remedyf("give the later one those tags; or, to go back to the earlier one, %s", r.claim.howToForget())
	}
	for _, failed := range keep(all, func(each volume.Snapshot) bool { return each.Started.After(latest.Started) }) {
		r.log.WarnContext(ctx, "a later snapshot cannot be restored", "snapshot", failed.ID, "state", failed.State)
	}
	return latest, err
}

// checkNoneUnmounted refuses a snapshot while the directory's data is on a volume that Berth did not mount, as one from fstab.
func (r *Reconciler) checkNoneUnmounted(s volume.Snapshot) error {
	other := r.unmountedOnDir(volume.Volume{})
	if other == "" {
		return nil
	}
	return problem.Refused.Errorf("%s may lack the current data, because %s is attached, and its file system was last on the claim's directory", s.ID, other).
		Remedyf("give that volume the tags %s; or, to restore the snapshot, %s", r.view.selector, r.claim.howToForget())
}

// checkNotGoneBackFrom refuses a snapshot of the data that the claim left when it went back to an earlier one, or started empty.
func (r *Reconciler) checkNotGoneBackFrom(ctx context.Context, s volume.Snapshot) error {
	beganBlankSince := r.record.RestoredFrom == "" && s.Started.Unix() < r.record.CreatedAt
	if beganBlankSince && r.hasHadData() && r.record.selects(r.view.selector) && s.IsMarkedFor(r.view.selector) && s.Volume != r.record.DataVolume {
		return problem.Refused.Errorf("the claim went on with %s, which has no snapshot, after %s", r.record.DataVolume, s.Describe()).
			Remedyf("to go back to that snapshot, %s", r.claim.howToForget())
	}
	if from := r.record.RestoredFrom; from == "" || from == s.ID || s.IsCopy() || s.Started.Unix() > r.record.CreatedAt || !r.record.selects(r.view.selector) {
		return nil
	}
	chosen, err := r.ebs.Snapshot(ctx, r.record.RestoredFrom)
	hasExpired := problem.KindOf(err) == problem.NotFound && slices.Contains(r.record.Ancestors, s.Volume)
	if !hasExpired && (err != nil || chosen.Volume != s.Volume || !s.Started.After(chosen.Started)) {
		return problem.NotFound.Ignore(err)
	}
	return problem.Refused.Errorf("the claim's last volume was restored from %s, and not from %s", r.record.RestoredFrom, s.Describe()).
		Remedyf("restore the right one with berth create --snapshot, give it the tags %s, and %s", r.view.selector, r.claim.howToTake("ID"))
}

// snapshotOfDeletedSuccessor goes by a retired volume's tag, since another tool's snapshots of its successor may have no tags.
func (r *Reconciler) snapshotOfDeletedSuccessor(ctx context.Context, v volume.Volume) (volume.Snapshot, error) {
	if !v.IsRetired() {
		return volume.Snapshot{}, nil
	}
	successor, err := r.machine.Cloud.Latest(ctx, v.ID)
	if problem.KindOf(err) != problem.NotFound {
		return volume.Snapshot{}, err
	}
	return r.machine.Cloud.LastSnapshotOf(ctx, successor.ID)
}

// checkNotAnothersSnapshot refuses one that the claim picks, if it is of another service's volume.
// Only a claim that can never start empty is taken to mean such a one as its seed.
func (r *Reconciler) checkNotAnothersSnapshot(ctx context.Context, s volume.Snapshot) error {
	w, isSeeded := r.view, r.claim.hasSnapshotTags()
	switch {
	case r.record.Forgotten || s.Volume == r.record.DataVolume:
		return nil
	case s.Tags.LastMount().HadOtherPartition(w.mount()):
		return problem.WithRemedy(provision.CheckSamePartition(s.Original(), w.mount()), "correct %s; if that is meant, %s", problem.Setting("partition"), r.claim.howToForget())
	case w.hasUsed(s.Tags) && s.Tags.LastMount().On != w.mount().On:
		return r.checkMayRestoreToOtherDir(ctx, s)
	case s.IsMarkedFor(w.selector) || isSeeded && r.claim.Create.From == FromSnapshot:
		return nil
	}
	of := s.Original()
	if v, err := r.machine.Cloud.Volume(ctx, s.Volume); err == nil {
		of = v
	} else if !s.IsCopy() && problem.NotFound.Ignore(err) != nil {
		return err
	}
	last := of.Tags.LastMount()
	wasTaggedAsSeed := r.claim.Create.From == FromSnapshot && !w.selector.MatchesTags(of.Tags)
	isAnothers := last.IsUnrelatedTo(w.mount()) && !wasTaggedAsSeed
	if isSeeded { // unless its snapshotTags give the very tag in which the two differ
		own := w.selector.Tags.Changed(nil, slices.Collect(maps.Keys(r.claim.Create.SnapshotTags)))
		name, named := own[volume.TagName]
		isAnothers = last.By != "" && !w.hasUsed(of.Tags) && (of.Tags.Contradict(own) || named && of.Name() != name)
	}
	if !isAnothers {
		return nil
	}
	return problem.Refused.Errorf("%s matches the claim, but is of %s, which something else has had on %q", s.ID, s.Volume, last.On).
		Remedyf("give the claim's tags to the right snapshot; or, to restore this one, %s", r.claim.howToForget())
}

// checkMayRestoreToOtherDir is for a snapshot from another directory than the claim's. It fails if the claim's looks mistyped, or has had other data.
func (r *Reconciler) checkMayRestoreToOtherDir(ctx context.Context, s volume.Snapshot) error {
	mount := r.view.mount()
	refusal := provision.CheckDirNotMistyped(s.Original(), mount)
	onDir, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: provision.LastMountedOn(mount).Tags})
	other := volume.Newest(keep(onDir, func(each volume.Snapshot) bool {
		return !r.view.hasUsed(each.Tags) && !each.Tags.LastMount().IsOfOtherGroup(mount)
	}))
	if other.ID != "" {
		refusal = problem.Refused.Errorf("%s has the data that was on %q, and %s has that of %q", s.ID, s.Tags.LastMount().On, other.ID, mount.On)
	}
	if refusal == nil {
		return err
	}
	return problem.WithRemedy(refusal, "correct the claim; or, to restore %s there, %s", s.ID, r.claim.howToForget())
}

// asSuccessor gives the restore of a lost volume that one's place: its history, and its other tags, by which backup jobs pick it.
func (r *Reconciler) asSuccessor(ctx context.Context, spec volume.Spec, s volume.Snapshot) (volume.Spec, error) {
	if s.IsCopy() || !s.IsMarkedFor(r.view.selector) {
		return spec, nil
	} else if v, err := r.machine.Cloud.Volume(ctx, s.Volume); problem.KindOf(err) != problem.NotFound && !v.IsRetired() {
		return spec, err
	}
	successor, lost := spec, s.Original()
	successor.Predecessors = append([]volume.ID{s.Volume}, s.Predecessors()...)
	if s.VolumeName() != "" { // another tool's snapshot has tags of its own among them
		tags := lost.UserTags()
		if lost.Name() != "" {
			if _, err := r.machine.Cloud.Resolve(ctx, volume.Ref{Name: lost.Name()}); problem.KindOf(err) == problem.NotFound {
				tags = tags.With(volume.TagName, lost.Name())
			}
		}
		successor.Tags = tags.Changed(spec.Tags, nil)
		if spec.NameKey() == volume.TagName {
			delete(successor.Tags, volume.TagName)
		}
	}
	if successor.Validate() != nil { // as with too many tags
		return spec, nil //nolint:nilerr // the restore matters more than its tags
	}
	return successor, nil
}

// wasTheClaims tells a volume that has been retagged from one whose snapshot somebody has tagged for the claim.
func (r *Reconciler) wasTheClaims(v volume.Volume, s volume.Snapshot) bool {
	selector := r.view.selector
	if key, name := selector.NameToCreate(); s.IsMarkedFor(selector) || v.Tags[key] == name || v.ID == r.record.Awaited {
		return true
	}
	_, named := selector.Tags[volume.TagName]
	hasKey := slices.ContainsFunc(selector.Tags.Keys(), func(key string) bool { return v.Tags[key] != "" })
	lacksKey := slices.ContainsFunc(selector.Tags.Keys(), func(key string) bool { return v.Tags[key] == "" })
	isFree := len(v.Attachments) == 0
	return (hasKey && !lacksKey || isFree && (hasKey || !v.Source.IsBlank())) && selector.MatchesTags(s.Tags) && (!named || s.VolumeName() == "")
}

// checkNotRestoredAlready refuses to restore a deleted volume's last snapshot while a person's
// restore of that volume exists under other tags, since that may have been written to.
func (r *Reconciler) checkNotRestoredAlready(ctx context.Context, last volume.Snapshot) error {
	if r.record.Forgotten || last.IsCopy() {
		return nil
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Volume: last.Volume})
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b volume.Snapshot) int { return b.Started.Compare(a.Started) })
	search := volume.Selector{RestoresOf: []volume.SnapshotID{last.ID}}
	for _, s := range all[:min(len(all), volume.MaxRestoresOf-1)] {
		search.RestoresOf = append(search.RestoresOf, s.ID)
	}
	restores, err := r.machine.Cloud.Find(ctx, search)
	w := r.view
	for _, v := range restores {
		wasOnDir := v.Tags.LastMount().On == w.mount().On
		isLeftBehind := len(v.Attachments) == 0 && w.wasOnDirBeforeAnEdit(v.Tags, true)
		isAnothers := w.taken[v.ID] || w.isForOtherClaim(v) || v.Tags.Contradict(w.selector.Tags) && !isLeftBehind || wasMounted(v) && !wasOnDir
		if !isAnothers && !w.selector.Matches(v) && !v.Created.Before(last.Started) {
			return problem.Refused.Errorf("%s, named %q, is a restore of this claim's volume %s, and may have later data than %s", v.ID, v.Name(), last.Volume, last.Describe()).
				Remedyf("if it has, give it the tags %s; or, to restore that snapshot all the same, %s", w.selector, r.claim.howToForget())
		}
	}
	return err
}

// checkMayStartFromSeed refuses a seed while a snapshot may have the claim's writes from before an edit.
func (r *Reconciler) checkMayStartFromSeed(ctx context.Context, seed volume.Snapshot) error {
	if r.record.Forgotten {
		return nil
	}
	if why, err := r.whyDataIsMissing(ctx, stale.Candidate{Volume: volume.Volume{Source: volume.Source{Snapshot: seed.ID}}}); err != nil {
		return err
	} else if why != "" {
		return problem.Refused.Errorf("%s is only a seed, and has none of the claim's data, because %s", seed.ID, why).
			Remedyf("restore the claim's volume; or, to start from the seed, %s", r.claim.howToForget())
	}
	near, err := r.nearlyMatchingSnapshot(ctx, seed.Volume)
	if near.ID == "" || err != nil {
		return err
	}
	return problem.Refused.Errorf("%s is only a seed, and the claim may have its data in %s, whose tags nearly match %s", seed.ID, near.Describe(), r.view.selector).
		Remedyf("correct the claim, or restore that snapshot with the claim's tags; or, to start from the seed, %s", r.claim.howToForget())
}
