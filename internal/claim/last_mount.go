package claim

import (
	"cmp"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim writes itself and its directory into the tags of the volume that it mounts.
// A new host has no record, and tells from those tags which volume has had the claim's data.

// dirInTags follows symbolic links, as a script's mount does. A directory with variables stays as it is written.
func (m *Manager) dirInTags(c Claim) string {
	if !c.Dir.IsFixed() {
		return string(c.Dir)
	}
	path, _ := m.host.Locate(c.Dir.Base(), c.Dir.Base()) // the mount reports a directory that cannot be used
	return cmp.Or(path, string(c.Dir))
}

// mount returns what the claim writes. A scratch volume has no data to find, and kops owns the tags of its volumes.
func (w view) mount() volume.LastMount {
	if w.claim.isScratch() || w.claim.Kops {
		return volume.LastMount{}
	}
	mount := volume.MountBy(w.selector, w.on).FromTemplate(w.claim.asWritten(), w.self)
	mount.Partition = w.claim.Partition
	return mount
}

// hasUsed reports whether the tags are of a volume that a claim with this selector last had mounted, or of its snapshot.
func (w view) hasUsed(tags volume.Tags) bool { return tags.WereMountedBy(w.selector) }

// isOwnLastMount reports whether the claim, on the same directory, was the last to have the volume.
func (w view) isOwnLastMount(v volume.Volume) bool {
	return wasMounted(v) && v.Tags.LastMount().Is(w.mount())
}

func wasMounted(v volume.Volume) bool { return v.Tags.LastMount().By != "" }

// wasLastMountedByOtherClaim reports whether another claim of this agent last had the volume, and still matches it.
func (w view) wasLastMountedByOtherClaim(v volume.Volume) bool {
	i := slices.IndexFunc(w.otherMounts, v.Tags.LastMount().Is)
	return i >= 0 && w.others[i].Matches(v) && !w.isOwnLastMount(v)
}

// isForAnotherDirectory is for a pool whose tags also fit another claim's volume. That claim
// is this agent's, or else the pool has a volume of its own, since it may itself have been edited.
func (w view) isForAnotherDirectory(v volume.Volume) bool {
	last := v.Tags.LastMount()
	return w.isPool() && (w.wasLastMountedByOtherClaim(v) || last.IsUnrelatedTo(w.mount()) && slices.ContainsFunc(w.matches, w.isOwnLastMount))
}

// checkDirNotMistyped keeps a service from starting empty in the directory that was meant. On the host that has had the volume, only a typing mistake counts.
func (r *Reconciler) checkDirNotMistyped(v volume.Volume) error {
	w, last := r.view, v.Tags.LastMount()
	err := provision.CheckDirNotMistyped(v, w.mount())
	isMeant := r.record.MountedAs == r.claim.Key() || r.record.DataVolume != "" && !provision.IsMistyped(last.On, w.mount().On)
	if err == nil || isMeant || slices.ContainsFunc(w.otherMounts, last.Is) {
		return nil
	}
	return problem.WithRemedy(err, "correct the claim's directory; if it is meant, %s", r.claim.howToTake(v.ID))
}

// checkWasNotOnOtherClaimsDir is [Reconciler.checkDirIsNoOtherClaims] for a new host, as when two claims are mixed up.
func (r *Reconciler) checkWasNotOnOtherClaimsDir(v volume.Volume) error {
	w, last := r.view, v.Tags.LastMount()
	isOthers := slices.ContainsFunc(w.otherMounts, func(other volume.LastMount) bool { return other.On == last.On })
	if !isOthers || w.isOwnDir(last.On) || w.mount().By == "" || r.record.DataVolume != "" || !v.HasBeenMounted() {
		return nil
	}
	return problem.Refused.Errorf("%s was last on %q, which is now the directory of another claim", v.ID, last.On).
		Remedyf("correct the claims; if it is meant, %s", r.claim.howToTake(v.ID))
}

// checkNotLeftByAnotherClaim is for a claim that would create a volume of its own, and whose tags are so few that they fit another service's.
func (r *Reconciler) checkNotLeftByAnotherClaim(v volume.Volume) error {
	w, last := r.view, v.Tags.LastMount()
	_, isNamed := w.selector.Tags[volume.TagName]
	if r.claim.Create == nil || isNamed || w.isPrevious(v) || last.Template == "" || v.TagsCopiedFrom() != "" || !last.IsUnrelatedTo(volume.MountBy(w.selector, w.on)) {
		return nil
	}
	return problem.Refused.Errorf("%s matches, but another claim has had it on %q", v.ID, last.On).Remedyf("narrow the claim's tags; if it is meant, %s", r.claim.howToTake(v.ID))
}

// checkDirIsNoOtherClaims needs no tags. It fails if the claim has moved its volume to a directory on which this host has had another.
func (r *Reconciler) checkDirIsNoOtherClaims(v volume.Volume) error {
	dir, err := r.dirOf(v, r.view.self)
	if err != nil || r.record.DataVolume != v.ID || r.record.Dir == dir || r.view.mount().By == "" || r.record.MountedAs == r.claim.Key() {
		return nil //nolint:nilerr // the mount reports a directory that cannot be used
	}
	all, _ := r.store.list("claims") // loadRecord has read them
	for _, other := range all {
		if last := other.record.DataVolume; other.record.Dir == dir && last != "" && last != v.ID {
			return problem.Refused.Errorf("%s was last on %q, and %q has had %s", v.ID, r.record.Dir, dir, last).
				Remedyf("correct the claim, or the volumes' tags; if %s is meant, %s", v.ID, r.claim.howToTake(v.ID))
		}
	}
	return nil
}

// isOnlyLooking reports whether the claim seems to be a person's look at a volume.
func (w view) isOnlyLooking(v volume.Volume, isConfirmed bool) bool {
	last := v.Tags.LastMount()
	wasPreparedByHand := last.Template == "" && last.On != w.mount().On
	isByID := w.selector.ID != "" && !wasPreparedByHand && !last.HadOtherPartition(w.mount()) && !isConfirmed
	isUnrelated := last.IsUnrelatedTo(w.mount()) && w.claim.Create == nil && !w.isPool()
	isOutsideItsGroup, isFromFlags := last.Group != "" && last.Group != w.mount().Group, w.claim.Where.File == ""
	isElsewhere := (isOutsideItsGroup || isFromFlags || v.Tags[volume.TagClaim] != "") && !w.isOwnDir(last.On) && w.claim.Create == nil
	isAwayFromGroup := last.Group != "" && w.mount().Group == "" && !w.isOwnDir(last.On)
	return w.claim.ReadOnly || wasMounted(v) && (isByID || (isUnrelated || isElsewhere || isAwayFromGroup) && !isConfirmed)
}

// servesAnother reports whether a volume has been mounted by other tags than the claim's, which it no longer has.
func (w view) servesAnother(v volume.Volume) bool {
	return v.HasBeenMounted() && !w.hasUsed(v.Tags) && !w.selector.Matches(v)
}
