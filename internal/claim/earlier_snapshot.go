package claim

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// nearlyMatchingSnapshot returns the newest snapshot that would be the claim's but for a slip, or for tags that it lacks.
func (r *Reconciler) nearlyMatchingSnapshot(ctx context.Context, except ...volume.ID) (volume.Snapshot, error) {
	w := r.view
	searches := []volume.SnapshotSelector{{TagKeys: []string{volume.TagSnapshotOf}}, {Tags: volume.Tags{volume.TagMountedOn: w.mount().On}}}
	for _, path := range slices.Compact(slices.Clone(w.paths)) {
		if path != "" && path != w.mount().On {
			searches = append(searches, volume.SnapshotSelector{Tags: volume.Tags{volume.TagMountedOn: path}})
		}
	}
	if keys := append(w.selector.Tags.Changed(nil, []string{volume.TagName}).Keys(), w.selector.TagKeys...); len(keys) > 0 {
		searches = append(searches, volume.SnapshotSelector{TagKeys: keys})
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, searches...)
	isFirst := false
	if err == nil && slices.ContainsFunc(all, w.isOfDroppedClaim) {
		isFirst, err = r.isFirstOfGroup(ctx)
	}
	near := keep(all, func(s volume.Snapshot) bool {
		return !slices.Contains(except, s.Volume) && (w.nearlyMatches(s) || w.isOfGroupBeforeAnEdit(s) || isFirst && w.isOfDroppedClaim(s))
	})
	for err == nil && len(near) > 0 {
		newest := volume.Newest(near)
		if newest.ID == "" || newest.IsCopy() {
			return newest, nil
		}
		var v volume.Volume
		if v, err = r.machine.Cloud.Volume(ctx, newest.Volume); err != nil || w.nearlyMatches(newest) && !w.isOfAnotherShard(v, newest) {
			return newest, problem.NotFound.Ignore(err)
		}
		near = keep(near, func(s volume.Snapshot) bool { return s.Volume != v.ID })
	}
	return volume.Newest(near), err
}

// isOfGroupBeforeAnEdit counts only if the snapshot's volume is deleted. Otherwise that volume is judged.
func (w view) isOfGroupBeforeAnEdit(s volume.Snapshot) bool {
	return w.wasOnDirInGroup(s.Tags) && s.Tags.LastMount().Template != w.mount().Template && !w.hasUsed(s.Tags)
}

// isOfDroppedClaim is the same on any directory, for a claim that the agent no longer has.
func (w view) isOfDroppedClaim(s volume.Snapshot) bool {
	last := s.Tags.LastMount()
	return last.Template != "" && last.IsOfGroupBeforeAnEdit(w.mount(), w.otherMounts) && !w.hasUsed(s.Tags) && !w.isForOtherClaim(s.Original())
}

// isFirstOfGroup reports whether no member of the auto-scaling group has a volume for the claim as it is now written.
func (r *Reconciler) isFirstOfGroup(ctx context.Context) (bool, error) {
	members, err := r.machine.Cloud.Find(ctx, volume.Selector{Tags: volume.Tags{volume.TagMountedAs: r.view.mount().Tags()[volume.TagMountedAs]}})
	return len(members) == 0, err
}

func (w view) nearlyMatches(s volume.Snapshot) bool {
	v := volume.Volume{Tags: s.Tags.With(volume.TagName, s.LikelyVolumeName())}
	isPresent := w.isMatch(s.Volume) || slices.Contains(w.ancestorsOfMatches(), s.Volume)
	switch {
	case w.taken[s.Volume] || w.isForStricterClaim(v):
		return false
	case w.hasBlankMatch() && (!wasMounted(v) || isPresent || s.IsBackupOf(w.selector)):
		return false
	}
	if w.isStillSuspected(s.Volume, v.Tags) || slices.ContainsFunc(w.paths, s.WasOn) && w.isOneTypoFrom(v.Tags) {
		return true
	}
	return w.wasOnDirBeforeAnEdit(v.Tags, false) && !w.isForOtherClaim(v) || w.selector.NearlyMatches(s.Tags.With(volume.TagName, s.VolumeName())) || w.isFromBeforeAGainedTag(s)
}

// isFromBeforeAGainedTag tries the claim with and without its name, since a snapshot does not show whether its volume had one.
func (w view) isFromBeforeAGainedTag(s volume.Snapshot) bool {
	of, unnamed := s.Tags[volume.TagSnapshotOf], s.Tags.Changed(nil, []string{volume.TagName})
	name, named := w.selector.Tags[volume.TagName]
	// With no tag of its last mount, one that berth snapshot took counts if it has the earlier tags and no others.
	goesByTags := of != "" && s.Tags.LastMount().By == "" && (!named || volume.Alike(s.VolumeName(), name))
	return slices.ContainsFunc([]volume.Tags{unnamed, unnamed.With(volume.TagName, name)}, func(tags volume.Tags) bool {
		earlier, ok := w.selectorBefore(tags)
		return ok && (earlier.CreatesAs(of) || w.wasClaimedByPartOf(earlier, s.Tags) || goesByTags && maps.Equal(volume.Volume{Tags: tags}.UserTags(), earlier.Tags))
	})
}

// isOfAnotherShard reports whether, since its snapshot, a volume has gained a tag of the claim's with another value.
func (w view) isOfAnotherShard(v volume.Volume, s volume.Snapshot) bool {
	return slices.ContainsFunc(w.selector.Tags.Keys(), func(key string) bool {
		_, had := s.Tags[key]
		value, has := v.Tags[key]
		return has && !had && key != volume.TagName && !volume.Alike(value, w.selector.Tags[key])
	})
}
