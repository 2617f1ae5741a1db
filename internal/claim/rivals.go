package claim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// When a claim has snapshots of several volumes, it restores one only if no other may be better.

// isRival reports whether a snapshot of another volume may have the claim's data, rather than the one that was chosen.
func (s snapshotSearch) isRival(other volume.Snapshot, found foundSnapshots) bool {
	chosen := found.restore
	isTheClaims := other.Volume == s.lastVolume || other.IsMarkedFor(s.selector)
	switch {
	case chosen.Volume == s.lastVolume: // unless the claim has since gone on with a restore, on another host
		return s.hasUsed(other.Tags) && slices.Contains(other.Lineage(), s.lastVolume) && other.MountedSince().After(s.lastMounted)
	case chosen.Written != nil && *chosen.Written == 0 && other.Written != nil && *other.Written > 0: // as of a blank replacement
		return true
	case !found.isBackup: // a seed has none of the claim's writes, however new it is
		return isTheClaims
	case s.isNarrowed && s.wanted.MatchesTags(chosen.Tags):
		return isTheClaims && other.Started.After(chosen.Started)
	case chosen.IsMarkedFor(s.selector):
		return s.isRivalOfMarked(other, chosen)
	}
	return s.isRivalOfUnmarked(other, chosen)
}

// isRivalOfMarked is for a chosen snapshot whose tags say that the claim has used its volume. A backup tool may have copied those to another.
func (s snapshotSearch) isRivalOfMarked(other, chosen volume.Snapshot) bool {
	isLater, name := other.Started.After(chosen.Started), s.selector.Tags[volume.TagName]
	switch {
	case other.Volume == s.lastVolume && (isLater || !slices.Contains(chosen.Lineage(), s.lastVolume)):
		return true
	case s.hasUsed(other.Tags) && !chosen.MountedSince().IsZero() && other.MountedSince().After(chosen.MountedSince()): // the claim had left the chosen one's volume
		return true
	case s.hasUsed(other.Tags) && chosen.Tags.LastMount().By == "" && !chosen.Original().Source.IsBlank(): // the chosen one is of a twin that was never used
		return true
	case name != "" && other.LikelyVolumeName() == name && cmp.Or(chosen.LikelyVolumeName(), name) != name:
		return true
	}
	// Two volumes with the same origin in their tags are an original and a copy, and the copy shows no mount of its own.
	mayBeCopy := s.hasUsed(chosen.Tags) && chosen.MountedSince().IsZero() && chosen.Tags[volume.TagRestoredFrom] == other.Tags[volume.TagRestoredFrom]
	return other.IsMarkedFor(s.selector) && (isLater || mayBeCopy)
}

// isRivalOfUnmarked is for a chosen snapshot that only has the claim's tags. It may be of a root volume, which is smaller, or of a copy under another name.
func (s snapshotSearch) isRivalOfUnmarked(other, chosen volume.Snapshot) bool {
	hasOtherName := chosen.VolumeName() != "" && chosen.VolumeName() != other.VolumeName()
	switch {
	case other.Volume == s.lastVolume:
		return true
	case !other.IsMarkedFor(s.selector):
		return s.isOwn(other) && other.VolumeName() != "" && hasOtherName
	}
	// The claim can tag its mounts, so nothing shows that it has ever had the chosen one's volume.
	return s.hasUsed(other.Tags) || other.Started.After(chosen.Started) || chosen.Size < other.Size || hasOtherName
}

func (r *Reconciler) refuseRivals(a, b volume.Snapshot) error {
	remedy := fmt.Sprintf("restore the right one with berth create --snapshot, give it the tags %s, and %s", r.view.selector, r.claim.howToTake("ID"))
	if r.claim.hasSnapshotTags() {
		remedy += fmt.Sprintf("; or, to restore %s, %s", a.ID, r.claim.howToForget())
	}
	return problem.Refused.Errorf("the claim has snapshots of two volumes, and either may have its data: %s, of %s; and %s, of %s", a.Describe(), a.Volume, b.Describe(), b.Volume).
		Remedyf("%s", remedy)
}
