package claim

import (
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// These compare the claim with the tags of a volume that is no match, to tell an edit from another claim. They ask EC2 nothing.

// wasOnDirBeforeAnEdit reports whether the tags are of a volume that was last on the claim's directory, and may have been the claim's.
func (w view) wasOnDirBeforeAnEdit(tags volume.Tags, isFree bool) bool {
	last := tags.LastMount()
	return last.By != "" && w.isOwnDir(last.On) && w.looksLikeAnEdit(tags, isFree)
}

// isOwnDir reports whether a directory from a volume's tags is the claim's, however either was written.
func (w view) isOwnDir(on string) bool {
	expanded, _ := Dir(on).Expand(Values{Instance: w.self}) // one that this instance cannot fill in is another
	return on == w.mount().On || expanded != "" && len(w.paths) > 0 && (slices.Contains(w.paths, expanded) || slices.Contains(w.paths, w.resolve(expanded)))
}

// wasOnDirInGroup reports whether this instance's auto-scaling group has had the volume on the claim's directory.
func (w view) wasOnDirInGroup(tags volume.Tags) bool {
	last := tags.LastMount()
	return last.IsOfSameGroup(w.mount()) && w.isOwnDir(last.On)
}

// isStillSuspected reports whether a volume, or its snapshot, is the one that the record suspects, and has not been retired.
func (w view) isStillSuspected(id volume.ID, tags volume.Tags) bool {
	return id == w.suspected && tags.LastMount().By != "" && w.looksLikeAnEdit(tags, true)
}

// looksLikeAnEdit is false for another shard's tags. Other services use the same directory,
// so a volume that is in use counts only after one typing mistake, or a change of keys.
func (w view) looksLikeAnEdit(tags volume.Tags, isFree bool) bool {
	wanted := w.selector.Tags
	differing := keep(wanted.Keys(), func(key string) bool { return !volume.Selector{Tags: volume.Tags{key: wanted[key]}}.MatchesTags(tags) })
	changed := keep(differing, func(key string) bool { _, has := tags[key]; return has })
	isMistyped := func(key string) bool { return provision.IsMistyped(tags[key], wanted[key]) }
	last, own := tags.LastMount(), w.mount()
	wasRewritten := isFree && last.Template != "" && last.Template != own.Template // so it is not only a variable that differs
	isAnotherShards := func(key string) bool {
		isAnotherInstances := !wasRewritten && w.claim.isForAnotherInstance(key, tags[key]) && (!isFree || !looksEdited(tags[key], wanted[key]))
		return isAnotherInstances || volume.IsAnotherShard(tags[key], wanted[key])
	}
	switch {
	case (wasRewritten || isFree && w.claim.usesInstanceID() && !w.claim.hasSnapshotTags()) && last.IsOfSameGroup(own):
		return true
	case slices.ContainsFunc(changed, isAnotherShards):
		return false
	case isFree:
		return true
	case len(changed) == 0:
		return w.hasEveryValue(tags)
	}
	return len(differing) == 1 && isMistyped(changed[0])
}

// isOneTypoFrom reports whether the tags would match but for a typing mistake in one value.
func (w view) isOneTypoFrom(tags volume.Tags) bool {
	return slices.ContainsFunc(w.selector.Tags.Keys(), func(key string) bool {
		wanted := w.selector.Tags[key]
		return provision.HasMistypedWord(tags[key], wanted) && w.selector.MatchesTags(tags.With(key, wanted))
	})
}

// looksEdited is for a value that a variable could have given. It reports whether the new one has only lost words, or looks mistyped.
func looksEdited(was, is string) bool {
	return len(spelling.AddedWords(was, is)) == 0 || provision.HasMistypedWord(was, is)
}

// isForOtherClaim reports whether another claim of this host matches the volume.
func (w view) isForOtherClaim(v volume.Volume) bool {
	return slices.ContainsFunc(w.others, func(other volume.Query) bool { return other.Matches(v) })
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

// selectorBefore returns the claim's selector without the keys that the tags lack. It reports false
// if they lack none or all, if one has another value, or if another claim of this host has that selector.
func (w view) selectorBefore(tags volume.Tags) (earlier volume.Query, ok bool) {
	has := func(key string) bool { _, has := tags[key]; return has }
	earlier.Tags, earlier.TagKeys = maps.Clone(w.selector.Tags), keep(w.selector.TagKeys, has)
	maps.DeleteFunc(earlier.Tags, func(key, _ string) bool { return !has(key) })
	return earlier, earlier.String() != "" && earlier.MatchesTags(tags) && !w.selector.MatchesTags(tags) && !w.isSelectorOfOtherClaim(earlier)
}

// wasClaimedByPartOf is [volume.Tags.WereClaimedBy] for the selector, and for what is left of it without any of its tags and keys.
func (w view) wasClaimedByPartOf(s volume.Query, tags volume.Tags) bool {
	const mostDropped = 10 // bounds the work
	keys := append(s.Tags.Keys(), s.TagKeys...)
	for dropped := range 1 << min(len(keys), mostDropped) {
		isDropped := func(key string) bool { return dropped>>slices.Index(keys, key)&1 == 1 }
		part := volume.Query{Selector: volume.Selector{Tags: s.Tags.Changed(nil, keep(keys, isDropped)), TagKeys: slices.DeleteFunc(slices.Clone(s.TagKeys), isDropped)}}
		if tags.WereClaimedBy(part) {
			return !w.isSelectorOfOtherClaim(part)
		}
	}
	return false
}

func (w view) isSelectorOfOtherClaim(s volume.Query) bool {
	return slices.ContainsFunc(w.others, func(other volume.Query) bool { return other.String() == s.String() })
}
