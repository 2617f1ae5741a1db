package claim

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit often arrives with a new host, which has no record. A volume or a snapshot
// that nearly matches, or that was last on the claim's directory, is then the only sign of its data.

// An earlierVolume may have been the claim's before an edit.
type earlierVolume struct {
	id      volume.ID
	refusal error
	// mount is its last, if that was on the claim's directory and not in another auto-scaling group.
	mount volume.LastMount
	// mayBeAnothers is set if it could as well be another claim's. It then does not stop the restore of the claim's own backup.
	mayBeAnothers bool
	// ancestors are those of every such volume.
	ancestors []volume.ID
}

// suspect notes a volume that a refusal names. If a person then retires it, the claim's next volume has taken over from it.
func (r *record) suspect(earlier earlierVolume) {
	if earlier.id == "" {
		return
	} else if r.Suspected = earlier.id; r.DataVolume == "" {
		r.MountKey = earlier.mount.Key()
	}
}

// hasBlankMatch says that somebody has made a volume for the claim. Only plain signs of an edit then count against that.
func (w view) hasBlankMatch() bool { return len(w.candidates()) > 0 }

func (r *Reconciler) findEarlierVolume(ctx context.Context) (found earlierVolume, _ error) {
	w := r.view
	if r.isFreeToStartEmpty() {
		return found, nil
	}
	searches := []volume.Selector{{TagKeys: []string{volume.TagMountedBy}}}
	if w.selector.Size() > 1 {
		for key, value := range w.selector.Tags {
			searches = append(searches, volume.Selector{Tags: volume.Tags{key: value}})
		}
		for _, key := range w.selector.TagKeys {
			searches = append(searches, volume.Selector{TagKeys: []string{key}})
		}
	}
	all, err := r.machine.Cloud.Find(ctx, searches...)
	for _, v := range all {
		isWeakSign := !wasMounted(v) || slices.Contains(w.ancestorsOfMatches(), v.ID)
		if w.selector.Matches(v) || w.isRoot(v) || w.taken[v.ID] || v.Tags.AreOfSelftest() || isWeakSign && w.hasBlankMatch() {
			continue
		}
		isFree, err := r.isUnused(ctx, v)
		if err != nil {
			return found, err
		}
		isLeftByGroup, err := r.isLeftByGroup(ctx, v)
		if err != nil {
			return found, err
		}
		if earlier := w.asEarlierVolume(v, isFree, isLeftByGroup); earlier.refusal != nil && !earlier.mayBeAnothers {
			return earlier, nil
		} else if earlier.refusal != nil {
			earlier.id, earlier.ancestors = v.ID, slices.Concat(found.ancestors, v.Ancestors())
			if last := v.Tags.LastMount(); last.On == w.mount().On && !last.IsOfOtherGroup(w.mount()) {
				earlier.mount = last
			}
			found = earlier
		}
	}
	return found, err
}

// isUnused is true of a free volume, and of an attached one that was last on the claim's directory, and that no other service needs.
func (r *Reconciler) isUnused(ctx context.Context, v volume.Volume) (bool, error) {
	if v.IsFree() || !r.view.wasOnDirBeforeAnEdit(v.Tags, true) {
		return v.IsFree(), nil
	}
	return stale.Site{Instance: r.view.self.ID}.IsUnused(ctx, r.machine.Cloud, v)
}

// isLeftByGroup reports whether this auto-scaling group has had data on a volume that no member keeps: for a claim that was written
// differently, or on the claim's directory and in this zone. One that was moved to this zone counts in any group, if the claim's tags name the zone.
func (r *Reconciler) isLeftByGroup(ctx context.Context, v volume.Volume) (bool, error) {
	w, last := r.view, v.Tags.LastMount()
	isOfDroppedClaim := last.Template != "" && last.IsOfGroupBeforeAnEdit(w.mount(), w.otherMounts)
	wasMovedHere := v.Attempt() != "" && last.Template != "" && last.Template == w.mount().Template && w.isOwnDir(last.On) && w.claim.usesZone()
	if !w.wasOnDirInGroup(v.Tags) && !isOfDroppedClaim && !wasMovedHere || !v.HasBeenMounted() && v.Replaces() == "" || !v.IsIn(w.self.Zone) && !isOfDroppedClaim {
		return false, nil
	} else if v.IsFree() || isOfDroppedClaim && !w.holds(v) { // a rolling replacement starts the new instance while the old one runs
		return true, nil
	}
	holder, err := r.machine.Cloud.HolderOf(ctx, v.Attachments[0])
	return holder.IsGoingDown(), err
}

// asEarlierVolume judges a volume that is no match. The refusal is nil if nothing ties it to the claim.
func (w view) asEarlierVolume(v volume.Volume, isFree, isLeftByGroup bool) earlierVolume {
	earlier, lacksOnly := w.selectorBefore(v.Tags)
	_, hasTheName := earlier.Tags[volume.TagName]
	switch {
	case v.IsRetired() && w.hasUsed(v.Tags):
		refusal := problem.Refused.Errorf("%s was this claim's volume, and was replaced by %s, which does not match %s or is gone", v.ID, v.Successor(), w.selector)
		return earlierVolume{refusal: refusal.Remedyf("bring that back with berth restore; or, to go on without it, %s", w.claim.howToForget()), mayBeAnothers: true}
	case v.IsRetired(), w.isForOtherClaim(v) && !lacksOnly && (len(w.paths) == 0 || !w.isOwnDir(v.Tags.LastMount().On)):
	case w.hasUsed(v.Tags):
		return earlierVolume{refusal: w.refuseEarlier(v, "was this claim's volume and still exists, but no longer matches")}
	case lacksOnly && (hasTheName || w.wasClaimedByPartOf(earlier, v.Tags) || wasMounted(v) && len(w.selector.TagKeys) == 0 && w.hasEveryValue(v.Tags)):
		// A snapshot of a volume that is in use may have been given the further tags, to make a copy.
		mayBeAnothers := !isFree && !hasTheName && v.Tags[volume.TagClaim] == ""
		return earlierVolume{refusal: w.refuseEarlier(v, "matches "+earlier.String()+", and only lacks the rest of"), mayBeAnothers: mayBeAnothers}
	case w.wasOnDirBeforeAnEdit(v.Tags, isFree), isLeftByGroup:
		return earlierVolume{refusal: w.refuseEarlier(v, "was last on "+v.Tags.LastMount().On+", and does not match"), mayBeAnothers: true}
	case w.isStillSuspected(v.ID, v.Tags) && (isFree || !v.Tags.LastMount().IsOfOtherGroup(w.mount())):
		return earlierVolume{refusal: w.refuseEarlier(v, "is known to this host from before, and does not match"), mayBeAnothers: true}
	case isFree && wasMounted(v) && w.isOneTypoFrom(v.Tags):
		return earlierVolume{refusal: w.refuseEarlier(v, "has been mounted, and is one typing mistake away from"), mayBeAnothers: true}
	case lacksOnly && !wasMounted(v):
		return w.asUnmarkedEarlierVolume(v, earlier)
	}
	return earlierVolume{}
}

// asUnmarkedEarlierVolume judges a volume that has only some of the claim's tags, and none that tell what has had it mounted.
func (w view) asUnmarkedEarlierVolume(v volume.Volume, earlier volume.Query) earlierVolume {
	refusal := w.refuseEarlier(v, "matches "+earlier.String()+", and only lacks the rest of")
	isFree, hasNoOtherTag := len(v.Attachments) == 0, len(v.UserTags()) == earlier.Size()
	switch {
	case v.Tags[volume.TagClaim] != "" && (isFree || w.hasEveryValue(v.Tags)):
		return earlierVolume{refusal: refusal}
	case w.selector.Size()-earlier.Size() > 1: // any volume may share a tag or two, such as its environment
	case isFree && (hasNoOtherTag || v.Tags[volume.TagCreatedBy] != ""):
		return earlierVolume{refusal: refusal}
	case hasNoOtherTag:
		return earlierVolume{refusal: refusal, mayBeAnothers: true}
	}
	return earlierVolume{}
}

// refuseEarlier is given how the volume stands to the claim's selector, which follows those words.
func (w view) refuseEarlier(v volume.Volume, how string) error {
	what, remedy := string(v.ID), "if it has, tag it or correct the claim"
	if w.isElsewhere(v) {
		what += fmt.Sprintf(", which %s is using,", v.Attachments[0].Instance)
	} else if wasMounted(v) {
		remedy += "; if it is retired, run " + v.HowToRetire()
	}
	if w.claim.usesInstanceID() {
		remedy += "; for a new volume on each instance, write from: " + string(FromBlank) + " in create"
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
