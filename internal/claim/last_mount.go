package claim

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim writes itself and its directory into the tags of the volume that it mounts.
// A new host has no record, and tells from those tags which volume has had the claim's data.

// mount returns what the claim writes. A scratch volume has no data to find, and kops owns the tags of its volumes.
func (w view) mount() volume.LastMount {
	if w.claim.isScratch() || w.claim.Kops {
		return volume.LastMount{}
	}
	return volume.MountBy(w.selector, string(w.claim.Dir)).FromTemplate(w.claim.asWritten(), w.self)
}

// hasUsed reports whether the tags are of a volume that a claim with this selector last had mounted, or of its snapshot.
func (w view) hasUsed(tags volume.Tags) bool { return wasMountedBy(w.selector, tags) }

// hasMounted is [view.hasUsed], but false if the tags are only copies.
func (w view) hasMounted(v volume.Volume) bool { return w.hasUsed(v.Tags) && v.TagsCopiedFrom() == "" }

func wasMountedBy(s ResolvedSelector, tags volume.Tags) bool {
	return tags.LastMount().By == volume.Digest(s)
}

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

// checkDirNotMistyped is for a new host, where nothing else keeps a service from starting empty in the directory that was meant.
func (r *Reconciler) checkDirNotMistyped(v volume.Volume) error {
	err := provision.CheckDirNotMistyped(v, r.view.mount())
	if err == nil || r.record.DataVolume != "" || slices.ContainsFunc(r.view.otherMounts, v.Tags.LastMount().Is) {
		return nil
	}
	return problem.WithRemedy(err, "correct the claim's directory; if it is meant, %s", r.claim.howToTake(v.ID))
}

// checkNotAnothers keeps a claim from giving its directory another service's volume in place of its own, as after a pasted or swapped line.
func (r *Reconciler) checkNotAnothers(ctx context.Context, v volume.Volume) error {
	w := r.view
	if v.ID == r.record.Wanted || w.isPrevious(v) && r.record.MountedAs == r.claim.Key() || w.mount().By == "" {
		return nil
	}
	err := r.checkDirIsNoOtherClaims(v)
	if err == nil && w.selector.ID == "" {
		err = r.machine.Cloud.CheckNotAnothers(ctx, v, w.mount(), func(own volume.Volume) (bool, error) {
			if last := v.Tags.LastMount(); w.isMatch(own.ID) && last.Template != "" && last.IsUnrelatedTo(w.mount()) {
				return true, nil // the claim's tags are so few that they fit another claim's volume too
			} else if w.holds(own) {
				return w.mountedOn[own.ID] == "", nil
			}
			return r.isFreeOrOnReplacedInstance(ctx, own)
		})
	}
	if problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "correct the claim, or the volumes' tags; if %s is meant, %s", v.ID, r.claim.howToTake(v.ID))
	}
	return err
}

// checkNotLeftByAnotherClaim is for a claim that would create a volume of its own, and whose tags are so few that they fit another service's.
func (r *Reconciler) checkNotLeftByAnotherClaim(v volume.Volume) error {
	w, last := r.view, v.Tags.LastMount()
	_, isNamed := w.selector.Tags[volume.TagName]
	if r.claim.Create == nil || isNamed || w.isPrevious(v) || last.Template == "" || v.TagsCopiedFrom() != "" || !last.IsUnrelatedTo(volume.MountBy(w.selector, string(r.claim.Dir))) {
		return nil
	}
	return problem.Refused.Errorf("%s matches, but another claim has had it on %q", v.ID, last.On).Remedyf("narrow the claim's tags; if it is meant, %s", r.claim.howToTake(v.ID))
}

// checkDirIsNoOtherClaims needs no tags. It fails if the claim has moved its volume to a directory on which this host has had another.
func (r *Reconciler) checkDirIsNoOtherClaims(v volume.Volume) error {
	dir, err := r.dirOf(v, r.view.self)
	if err != nil || r.record.DataVolume != v.ID || r.record.Dir == dir {
		return nil //nolint:nilerr // the mount reports a directory that cannot be used
	}
	all, _ := r.store.list("claims") // loadRecord has read them
	for _, other := range all {
		if last := other.record.DataVolume; other.record.Dir == dir && last != "" && last != v.ID {
			return problem.Refused.Errorf("%s was last on %q, and %q has had %s", v.ID, r.record.Dir, dir, last)
		}
	}
	return nil
}

// isOnlyLooking reports whether the claim seems to be a person's look at another claim's volume.
func (w view) isOnlyLooking(v volume.Volume) bool {
	isUnrelated := v.Tags.LastMount().IsUnrelatedTo(w.mount()) && w.claim.Create == nil && !w.isPool()
	return wasMounted(v) && (w.selector.ID != "" || w.claim.ReadOnly || isUnrelated)
}

// An unrecordedMount is one that its volume's tags do not show yet.
type unrecordedMount struct {
	volume volume.Volume
	mount  volume.LastMount
	left   volume.ID
	due    time.Time
}

// recordMount is given the volume that had the claim's data before. A pool's members come and go.
func (r *Reconciler) recordMount(ctx context.Context, v volume.Volume, left volume.ID) {
	if left == v.ID || r.view.isPool() && r.view.selector.ID == "" {
		left = ""
	}
	if r.unrecorded = nil; !r.dryRun && r.view.mount().By != "" && !r.view.isOnlyLooking(v) {
		r.unrecorded = &unrecordedMount{volume: v, mount: r.view.mount(), left: left}
		r.tagMount(ctx)
	}
}

// tagMount is no condition of the mount, since not every role may tag. After any other failure, a later pass tries again.
func (r *Reconciler) tagMount(ctx context.Context) {
	pending := r.unrecorded
	if pending == nil || time.Now().Before(pending.due) {
		return
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	err := r.machine.Cloud.RecordMount(brief, pending.volume, pending.mount, r.record.ToldAt, pending.left)
	if ebs.IgnoreIAMDenial(err) != nil {
		pending.due = time.Now().Add(confirmRetry)
		r.log.WarnContext(ctx, "the volume's tags do not tell later hosts of this mount yet", "volume", pending.volume.ID, "reason", err)
		return
	} else if err != nil {
		r.log.InfoContext(ctx, "the volume's tags do not tell later hosts of this mount", "volume", pending.volume.ID, "reason", err)
	}
	r.unrecorded = nil
}
