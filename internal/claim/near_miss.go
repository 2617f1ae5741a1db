package claim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit often arrives with a new host, which has no record. A volume or a snapshot
// that nearly matches, or that was last on the claim's directory, is then the only sign of its data.

// An earlierVolume may have been the claim's before an edit.
type earlierVolume struct {
	refusal error
	// mayBeAnothers is set if it could as well be another claim's. It then does not stop the restore of the claim's own backup.
	mayBeAnothers bool
	// ancestors are those of every such volume.
	ancestors []volume.ID
}

// hasBlankMatch says that somebody has made a volume for the claim. Only plain signs of an edit then count against that.
func (w view) hasBlankMatch() bool { return len(w.candidates()) > 0 }

func (r *Reconciler) findEarlierVolume(ctx context.Context) (found earlierVolume, _ error) {
	w := r.view
	if r.isFreeToStartEmpty() {
		return found, nil
	}
	searches := []volume.Selector{provision.LastMountedBy(w.mount()), provision.LastMountedOn(w.mount())}
	if w.selector.size() > 1 {
		for key, value := range w.selector.Tags {
			searches = append(searches, volume.Selector{Tags: volume.Tags{key: value}})
		}
		for _, key := range w.selector.TagKeys {
			searches = append(searches, volume.Selector{TagKeys: []string{key}})
		}
	}
	all, err := r.machine.Cloud.Find(ctx, searches...)
	for _, v := range all {
		if w.selector.Matches(v) || w.isRoot(v) || w.taken[v.ID] || v.Tags.AreOfSelftest() {
			continue
		} else if w.hasBlankMatch() && (!wasMounted(v) || slices.Contains(w.predecessors(), v.ID)) {
			continue
		}
		isFree, err := r.isFreeOrOnPredecessor(ctx, v)
		if err != nil {
			return found, err
		}
		if earlier := w.asEarlierVolume(v, isFree && !w.hasBlankMatch()); earlier.refusal != nil && !earlier.mayBeAnothers {
			return earlier, nil
		} else if earlier.refusal != nil {
			earlier.ancestors = append(found.ancestors, v.Ancestors()...)
			found = earlier
		}
	}
	return found, err
}

// isFreeOrOnPredecessor is also true of a volume that an instance of this one's auto-scaling group has on the claim's
// directory. A rolling replacement starts the new instance while the old one runs.
func (r *Reconciler) isFreeOrOnPredecessor(ctx context.Context, v volume.Volume) (bool, error) {
	group := r.view.self.Tags[volume.TagAutoScalingGroup]
	if len(v.Attachments) == 0 || group == "" || !r.view.wasOnDirBeforeAnEdit(v.Tags, true) {
		return len(v.Attachments) == 0, nil
	}
	holder, err := r.holderOf(ctx, v.Attachments[0])
	return holder.Tags[volume.TagAutoScalingGroup] == group, err
}

// asEarlierVolume judges a volume that is no match. The refusal is nil if nothing ties it to the claim.
func (w view) asEarlierVolume(v volume.Volume, isFree bool) earlierVolume {
	earlier, lacksOnly := w.selectorBefore(v.Tags)
	_, hasTheName := earlier.Tags[volume.TagName]
	switch {
	case w.isForOtherClaim(v) && !lacksOnly:
	case w.hasUsed(v.Tags):
		return earlierVolume{refusal: w.refuseEarlier(v, "was this claim's volume and still exists, but no longer matches")}
	case lacksOnly && (hasTheName || w.wasClaimedByPartOf(earlier, v.Tags) || wasMounted(v) && len(w.selector.TagKeys) == 0 && w.hasEveryValue(v.Tags)):
		return earlierVolume{refusal: w.refuseEarlier(v, "matches "+earlier.String()+", and only lacks the rest of")}
	case w.wasOnDirBeforeAnEdit(v.Tags, isFree):
		return earlierVolume{refusal: w.refuseEarlier(v, "was last on "+string(w.claim.Dir)+", and does not match"), mayBeAnothers: true}
	case lacksOnly && !wasMounted(v):
		return w.asUnmarkedEarlierVolume(v, earlier)
	}
	return earlierVolume{}
}

// asUnmarkedEarlierVolume judges a volume that has only some of the claim's tags, and none that tell what has had it mounted.
func (w view) asUnmarkedEarlierVolume(v volume.Volume, earlier ResolvedSelector) earlierVolume {
	refusal := w.refuseEarlier(v, "matches "+earlier.String()+", and only lacks the rest of")
	isFree, hasNoOtherTag := len(v.Attachments) == 0, len(v.UserTags()) == earlier.size()
	switch {
	case v.Tags[volume.TagClaim] != "" && (isFree || w.hasEveryValue(v.Tags)):
		return earlierVolume{refusal: refusal}
	case w.selector.size()-earlier.size() > 1: // any volume may share a tag or two, such as its environment
	case isFree && (hasNoOtherTag || v.Tags[volume.TagCreatedBy] != ""):
		return earlierVolume{refusal: refusal}
	case hasNoOtherTag:
		return earlierVolume{refusal: refusal, mayBeAnothers: true}
	}
	return earlierVolume{}
}

// wasOnDirBeforeAnEdit reports whether the tags are of a volume that was last on the claim's directory, and is not another shard's.
// Other services use the same directory. So a volume that is in use counts only after one typing mistake, or a change of keys.
func (w view) wasOnDirBeforeAnEdit(tags volume.Tags, isFree bool) bool {
	if last := tags.LastMount(); last.By == "" || last.On != w.mount().On {
		return false
	}
	wanted := w.selector.Tags
	differing := keep(wanted.Keys(), func(key string) bool { return !volume.Selector{Tags: volume.Tags{key: wanted[key]}}.MatchesTags(tags) })
	changed := keep(differing, func(key string) bool { _, has := tags[key]; return has })
	isMistyped := func(key string) bool { return provision.IsMistyped(tags[key], wanted[key]) }
	isAnotherShards := func(key string) bool {
		return volume.IsAnotherShard(tags[key], wanted[key]) || w.claim.isForAnotherInstance(key, tags[key]) && (!isFree || !isMistyped(key))
	}
	switch {
	case slices.ContainsFunc(changed, isAnotherShards):
		return false
	case isFree:
		return true
	case len(changed) == 0:
		return w.hasEveryValue(tags)
	}
	return len(differing) == 1 && isMistyped(changed[0])
}

// isForOtherClaim reports whether another claim of this host matches the volume.
func (w view) isForOtherClaim(v volume.Volume) bool {
	return slices.ContainsFunc(w.others, func(other ResolvedSelector) bool { return other.Matches(v) })
}

// hasEveryValue reports whether the tags have the values of all the claim's, under any keys, as after a key was renamed.
// A claim that asks only for keys has no values, so there the tags must have each key but for a typing mistake.
func (w view) hasEveryValue(tags volume.Tags) bool {
	wanted, has := slices.Collect(maps.Values(w.selector.Tags)), slices.Collect(maps.Values(tags))
	isNear := func(a, b string) bool { return a == b }
	if len(wanted) == 0 {
		wanted, has = w.selector.TagKeys, tags.Keys()
		isNear = func(a, b string) bool { return a == b || provision.IsMistyped(a, b) }
	}
	return !slices.ContainsFunc(wanted, func(each string) bool {
		return !slices.ContainsFunc(has, func(other string) bool { return isNear(other, each) })
	})
}

// refuseEarlier is given how the volume stands to the claim's selector, which follows those words.
func (w view) refuseEarlier(v volume.Volume, how string) error {
	what, remedy := string(v.ID), "if it has, tag it or correct the claim"
	if w.isElsewhere(v) {
		what += fmt.Sprintf(", which %s is using,", v.Attachments[0].Instance)
	} else if wasMounted(v) {
		remedy += "; if it is retired, run " + v.HowToRetire()
	}
	return problem.Refused.Errorf("%s %s %s, so it may have this claim's data", what, how, w.selector).Remedyf("%s; or, to go on without it, %s", remedy, w.claim.howToForget())
}

// checkNotRenamed fails if the volume that was created under the claim's name now has another.
func (r *Reconciler) checkNotRenamed(ctx context.Context) error {
	name, named := r.view.selector.Tags[volume.TagName]
	if !named || r.isFreeToStartEmpty() {
		return nil
	}
	return r.machine.Cloud.CheckNotRenamed(ctx, name, r.view.isForOtherClaim)
}

// nearlyMatchingSnapshot returns the newest snapshot that would be the claim's but for a slip, or for tags that it lacks.
func (r *Reconciler) nearlyMatchingSnapshot(ctx context.Context, except ...volume.ID) (volume.Snapshot, error) {
	w := r.view
	searches := []volume.SnapshotSelector{{TagKeys: []string{volume.TagSnapshotOf}}, {Tags: volume.Tags{volume.TagMountedOn: w.mount().On}}}
	if keys := append(w.selector.Tags.Changed(nil, []string{volume.TagName}).Keys(), w.selector.TagKeys...); len(keys) > 0 {
		searches = append(searches, volume.SnapshotSelector{TagKeys: keys})
	}
	all, err := r.machine.Cloud.FindSnapshots(ctx, searches...)
	near := keep(all, func(s volume.Snapshot) bool {
		of := s.Tags[volume.TagSnapshotOf]
		tags := s.Tags.With(volume.TagName, s.VolumeName()) // as its volume had them
		if w.taken[s.Volume] || slices.Contains(except, s.Volume) || w.isForStricterClaim(volume.Volume{Tags: tags}) {
			return false
		} else if w.hasBlankMatch() && (s.Tags.LastMount().By == "" || isBackupOf(w.selector, s) || w.isMatch(s.Volume) || slices.Contains(w.predecessors(), s.Volume)) {
			return false
		}
		if w.wasOnDirBeforeAnEdit(tags.With(volume.TagName, cmp.Or(s.VolumeName(), s.Tags[volume.TagName])), false) && !w.isForOtherClaim(volume.Volume{Tags: tags}) {
			return true
		}
		name, named := w.selector.Tags[volume.TagName]
		hadAnotherName := named && !volume.Alike(s.VolumeName(), name)
		// The mark of a volume that a claim created does not show whether that had a name.
		unnamed := s.Tags.Changed(nil, []string{volume.TagName})
		return w.selector.NearlyMatches(tags) || slices.ContainsFunc([]volume.Tags{unnamed, unnamed.With(volume.TagName, name)}, func(tags volume.Tags) bool {
			earlier, ok := w.selectorBefore(tags)
			isUnmarked := of != "" && s.Tags.LastMount().By == ""
			return ok && (isCreatedFor(earlier, of) || w.wasClaimedByPartOf(earlier, s.Tags) || isUnmarked && !hadAnotherName && maps.Equal(volume.Volume{Tags: tags}.UserTags(), earlier.Tags))
		})
	})
	for err == nil && len(near) > 0 {
		newest := volume.Newest(near)
		if newest.ID == "" || newest.IsCopy() {
			return newest, nil
		}
		var v volume.Volume
		if v, err = r.machine.Cloud.Volume(ctx, newest.Volume); err != nil || !w.isOfAnotherShard(v, newest) {
			return newest, problem.NotFound.Ignore(err)
		}
		near = keep(near, func(s volume.Snapshot) bool { return s.Volume != v.ID })
	}
	return volume.Newest(near), err
}

// isOfAnotherShard reports whether, since its snapshot, a volume has gained a tag of the claim's with another value.
func (w view) isOfAnotherShard(v volume.Volume, s volume.Snapshot) bool {
	return slices.ContainsFunc(w.selector.Tags.Keys(), func(key string) bool {
		_, had := s.Tags[key]
		value, has := v.Tags[key]
		return has && !had && key != volume.TagName && !volume.Alike(value, w.selector.Tags[key])
	})
}

// selectorBefore returns the claim's selector without the keys that the tags lack. It reports false
// if they lack none or all, if one has another value, or if another claim of this host has that selector.
func (w view) selectorBefore(tags volume.Tags) (earlier ResolvedSelector, ok bool) {
	has := func(key string) bool { _, has := tags[key]; return has }
	earlier.Tags, earlier.TagKeys = maps.Clone(w.selector.Tags), keep(w.selector.TagKeys, has)
	maps.DeleteFunc(earlier.Tags, func(key, _ string) bool { return !has(key) })
	return earlier, earlier.String() != "" && earlier.MatchesTags(tags) && !w.selector.MatchesTags(tags) && !w.isOtherClaims(earlier)
}

// isCreatedFor reports whether a claim with this selector creates its volume under the given name.
func isCreatedFor(s ResolvedSelector, name string) bool {
	_, own := nameFor(s)
	return name == own
}

// wasClaimedBy reports whether the tags are of a volume that a claim with this selector created, or last had mounted.
func wasClaimedBy(s ResolvedSelector, tags volume.Tags) bool {
	return isCreatedFor(s, tags[volume.TagClaim]) || wasMountedBy(s, tags)
}

// wasClaimedByPartOf is [wasClaimedBy] for the selector, and for what is left of it without any of its tags and keys.
func (w view) wasClaimedByPartOf(s ResolvedSelector, tags volume.Tags) bool {
	const mostDropped = 10 // bounds the work
	keys := append(s.Tags.Keys(), s.TagKeys...)
	for dropped := range 1 << min(len(keys), mostDropped) {
		isDropped := func(key string) bool { return dropped>>slices.Index(keys, key)&1 == 1 }
		part := ResolvedSelector{Selector: volume.Selector{Tags: s.Tags.Changed(nil, keep(keys, isDropped)), TagKeys: slices.DeleteFunc(slices.Clone(s.TagKeys), isDropped)}}
		if wasClaimedBy(part, tags) {
			return !w.isOtherClaims(part)
		}
	}
	return false
}

func (w view) isOtherClaims(s ResolvedSelector) bool {
	return slices.ContainsFunc(w.others, func(other ResolvedSelector) bool { return other.String() == s.String() })
}
