package claim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// isPool reports whether any of several matches will do. A name, and a claim that may create its volume, mean one.
func (w view) isPool() bool {
	_, named := w.selector.Tags[volume.TagName]
	return !named && w.claim.Create == nil
}

// twinsOf returns v and its twins, if it has any: the other matches or, in a pool, those of its member or with the same data.
func (w view) twinsOf(v volume.Volume) []volume.Volume {
	twins := keep(w.candidates(), func(other volume.Volume) bool {
		return !slices.Contains(w.skipped, other.ID) && (!w.isPool() || w.claim.Member(other) == w.claim.Member(v) || w.claim.MemberTag == "" && w.areCopies(v, other))
	})
	if len(twins) < 2 {
		return nil
	}
	return twins
}

// idsOfTwins returns those of a match's twins, without its own.
func (w view) idsOfTwins(id volume.ID) (ids []volume.ID) {
	for _, v := range keep(w.matches, volume.HasID(id)) {
		for _, twin := range keep(w.twinsOf(v), func(twin volume.Volume) bool { return twin.ID != id }) {
			ids = append(ids, twin.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// withoutTwins keeps, of twins, only one that this host already has as the claim's. Any other could be
// a stale copy. The error is about twins of which it keeps none.
func (w view) withoutTwins(candidates []volume.Volume) (kept []volume.Volume, err error) {
	isOwn := func(v volume.Volume) bool { return v.ID == cmp.Or(w.mounted, w.previous) }
	for _, v := range candidates {
		switch twins := w.twinsOf(v); {
		case twins == nil || isOwn(v):
			kept = append(kept, v)
		case err != nil || slices.ContainsFunc(twins, isOwn):
		case slices.ContainsFunc(twins, func(twin volume.Volume) bool { return volume.IsDuplicate(twin, twins) }):
			err = problem.Unavailable.Wrap(w.twinsProblem(v)) // its maker is about to delete it
		default:
			err = w.twinsProblem(v)
		}
	}
	return kept, err
}

// twinsProblem is nil unless v has twins.
func (w view) twinsProblem(v volume.Volume) error {
	w.matches = slices.Concat(w.matches, w.passedOver)
	twins := w.twinsOf(v)
	if twins == nil {
		return nil
	}
	what := "match " + w.selector.String()
	if w.isPool() && w.claim.MemberTag == "" {
		return problem.Refused.Wrap(volume.Ambiguous(twins, what+" and are copies of one volume")).
			Remedyf("retag all but the one with the current data; if each is a member of its own, name them in a tag and set memberTag")
	} else if w.isPool() {
		what += fmt.Sprintf(" and are of member %q", w.claim.Member(v))
	}
	return problem.Refused.Wrap(volume.Ambiguous(twins, what+", where one is expected")).
		Remedyf("rename or retag all but the one with the current data; or, to take that one, %s", w.claim.howToTake("ID"))
}
