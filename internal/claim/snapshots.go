package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// foundSnapshots is what a claim's snapshots say. An ID is empty if there is no such snapshot.
type foundSnapshots struct {
	// restore is the best one to restore.
	restore volume.Snapshot
	// isBackup says that restore is of the claim's own data, and not a seed that only its snapshotTags pick.
	isBackup bool
	// evidence may hold the claim's data, even if it is not sure enough to be restored.
	evidence volume.Snapshot
	// rival is of another volume, and may be better: it is later and marked for the claim, or is of the claim's last volume.
	rival volume.Snapshot
}

// findSnapshots leaves out, for a claim that was told to forget, those of a volume that has given up its tags and serves another.
func (r *Reconciler) findSnapshots(ctx context.Context) (foundSnapshots, error) {
	for except := []volume.ID{}; ; {
		found, err := r.findSnapshotsOf(ctx, *r.view, r.record, except...)
		if err == nil && found.restore.ID == "" && len(except) == 0 {
			return r.orSnapshotOfGivenUp(ctx, found)
		} else if s := found.restore; err != nil || !r.record.Forgotten || !s.IsMarkedFor(r.view.selector) || s.IsCopy() {
			return found, err
		}
		v, err := r.machine.Cloud.Latest(ctx, found.restore.Volume)
		if err != nil || !r.view.servesAnother(v) {
			return found, problem.NotFound.Ignore(err)
		}
		except = append(except, found.restore.Volume)
	}
}

// orSnapshotOfGivenUp lets a claim that was told to forget still restore its deleted volume, which only its record knew.
func (r *Reconciler) orSnapshotOfGivenUp(ctx context.Context, found foundSnapshots) (foundSnapshots, error) {
	id := r.record.GivenUp
	if id == "" || !r.record.Forgotten || !r.claim.Create.From.restores() || r.record.GivenUpAs != r.view.selector.String() {
		return found, nil
	} else if _, err := r.machine.Cloud.Volume(ctx, id); problem.KindOf(err) != problem.NotFound {
		return found, err
	}
	last, err := r.machine.Cloud.LastSnapshotOf(ctx, id)
	if last.ID != "" {
		found = foundSnapshots{restore: last, evidence: last, isBackup: true}
	}
	return found, err
}

func (c Claim) hasSnapshotTags() bool { return c.Create != nil && len(c.Create.SnapshotTags) > 0 }

// findMemberSnapshot returns a snapshot that may have the data of one member of a claim, other than those of the member's volume.
func (r *Reconciler) findMemberSnapshot(ctx context.Context, of partner, member string) (volume.Snapshot, error) {
	w, own := *r.view, volume.Volume{}
	w.claim, w.selector, w.taken = of.claim, of.selector, nil
	if of.claim.hasSnapshotTags() { // they may pick a seed that every member starts from
		w.claim.Create = &Create{From: of.claim.Create.From}
	}
	if i := slices.IndexFunc(of.matches, func(v volume.Volume) bool { return of.claim.Member(v) == member }); i >= 0 {
		own = of.matches[i]
	}
	if key := of.claim.MemberTag; own.ID != "" || of.claim.Create == nil {
		w.selector.Tags = w.selector.Tags.With(key, cmp.Or(own.Tags[key], member))
	}
	found, err := r.findSnapshotsOf(ctx, w, record{}, own.ID)
	return found.evidence, err
}

// findSnapshotsOf leaves out the snapshots of the given volumes.
func (r *Reconciler) findSnapshotsOf(ctx context.Context, w view, saved record, except ...volume.ID) (found foundSnapshots, _ error) {
	if w.claim.isScratch() {
		return found, nil
	}
	search := snapshotSearch{view: w, wanted: w.selector.Selector}
	if w.claim.hasSnapshotTags() {
		tags, err := ExpandTags(w.claim.Create.SnapshotTags, Values{Instance: w.self})
		if err != nil {
			return found, err
		}
		search.wanted, search.isNarrowed = volume.Selector{Tags: tags}, true
	}
	selectors := search.selectors()
	if last := cmp.Or(saved.Awaited, saved.DataVolume); last != "" {
		if selectors = append(selectors, volume.SnapshotSelector{Volume: last}); saved.selects(w.selector) {
			search.lastVolume, search.lastMounted = last, saved.MountedAt
		}
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, selectors...)
	found = search.choose(keep(all, func(s volume.Snapshot) bool { return !slices.Contains(except, s.Volume) }))
	return found, err
}

// A snapshotSearch says which snapshots are a claim's.
type snapshotSearch struct {
	view
	// wanted are the claim's snapshotTags, if isNarrowed, and otherwise its own tags.
	wanted     volume.Selector
	isNarrowed bool
	// lastVolume is empty if the claim has since been pointed at other data.
	lastVolume volume.ID
	// lastMounted is when this host last had a volume mounted for the claim.
	lastMounted time.Time
}

// selectors returns the ways in which a snapshot's tags can match the claim.
func (s snapshotSearch) selectors() []volume.SnapshotSelector {
	selectors := s.selector.Backups()
	if s.isNarrowed {
		selectors = append(selectors, volume.SnapshotSelector{Tags: s.wanted.Tags})
	}
	return selectors
}

// choose takes a snapshot that may be of other data only if it is tagged or marked for the claim, and the claim has none of its own.
func (s snapshotSearch) choose(all []volume.Snapshot) (found foundSnapshots) {
	all = keep(all, func(each volume.Snapshot) bool {
		return each.Volume == s.lastVolume || !s.taken[each.Volume] && !s.isForStricterClaim(volume.Volume{Tags: each.Tags})
	})
	found.evidence = volume.Newest(all)
	all = slices.DeleteFunc(all, volume.Snapshot.IsOfRetired)
	isWanted := func(each volume.Snapshot) bool { return s.wanted.MatchesTags(each.Tags) }
	own, marked := keep(all, s.isOwn), keep(all, func(each volume.Snapshot) bool { return each.IsMarkedFor(s.selector) })
	// Shards that share their snapshotTags must not start as copies of each other, unless they can never start empty.
	mustRestore := s.claim.Create != nil && s.claim.Create.From == FromSnapshot
	given := keep(all, func(each volume.Snapshot) bool {
		return isWanted(each) && (mustRestore || !each.Tags.Contradict(s.selector.Tags.Changed(nil, s.wanted.Tags.Keys())))
	})
	tiers := [][]volume.Snapshot{own, marked, given}
	if s.isNarrowed {
		tiers = slices.Insert(tiers, 0, keep(own, isWanted))
	}
	for _, tier := range tiers {
		if found.restore = volume.Newest(tier); found.restore.ID != "" {
			break
		}
	}
	if found.restore.ID != "" {
		found.evidence = found.restore
	}
	found.isBackup = found.restore.ID != "" && (found.restore.Volume == s.lastVolume || found.restore.IsBackupOf(s.selector))
	found.rival = volume.Newest(keep(all, func(each volume.Snapshot) bool { return each.Volume != found.restore.Volume && s.isRival(each, found) }))
	return found
}

func (s snapshotSearch) isOwn(snapshot volume.Snapshot) bool {
	if snapshot.Volume == s.lastVolume && s.lastVolume != "" {
		return true
	} else if snapshot.Tags.Contradict(s.selector.Tags) {
		return false
	}
	of := snapshot.Tags[volume.TagSnapshotOf]
	if _, named := s.selector.Tags[volume.TagName]; named && of != "" && !snapshot.IsMarkedFor(s.selector) {
		return false
	}
	return slices.ContainsFunc(s.selectors(), func(each volume.SnapshotSelector) bool {
		return volume.Selector{Tags: each.Tags, TagKeys: each.TagKeys}.MatchesTags(snapshot.Tags)
	})
}

// keep returns the elements that pass a test, in a new slice.
func keep[T any](all []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return !test(each) })
}
