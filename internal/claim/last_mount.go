package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim writes itself and its directory into the tags of the volume that it mounts.
// A new host has no record, and tells from those tags which volume has had the claim's data.

// mount returns what the claim writes. A scratch volume has no data to find, and kops owns the tags of its volumes.
func (w view) mount() volume.LastMount {
	if w.claim.isScratch() || w.claim.Kops {
		return volume.LastMount{}
	}
	return volume.MountBy(w.selector, string(w.claim.Dir))
}

// hasUsed reports whether the tags are of a volume that a claim with this selector last had mounted, or of its snapshot.
func (w view) hasUsed(tags volume.Tags) bool { return wasMountedBy(w.selector, tags) }

func wasMountedBy(s ResolvedSelector, tags volume.Tags) bool {
	return tags.LastMount().By == volume.Digest(s)
}

// isOwnLastMount reports whether the claim, on the same directory, was the last to have the volume.
func (w view) isOwnLastMount(v volume.Volume) bool {
	return wasMounted(v) && v.Tags.LastMount() == w.mount()
}

func wasMounted(v volume.Volume) bool { return v.Tags.LastMount().By != "" }

// isForAnotherDirectory is for a pool that has a volume of its own, and whose tags also fit that of a stricter claim.
func (w view) isForAnotherDirectory(v volume.Volume) bool {
	last, own := v.Tags.LastMount(), w.mount()
	return w.isPool() && wasMounted(v) && last.By != own.By && last.On != own.On && slices.ContainsFunc(w.matches, w.isOwnLastMount)
}

// recordMount is no condition of the mount, since not every role may tag. A claim by ID
// is often a look at another claim's volume, so it leaves that claim's tags.
func (r *Reconciler) recordMount(ctx context.Context, v volume.Volume) {
	if r.dryRun || r.view.mount().By == "" || r.view.selector.ID != "" && wasMounted(v) {
		return
	}
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	switch err := r.machine.Cloud.RecordMount(brief, v, r.view.mount()); {
	case ebs.IgnoreIAMDenial(err) != nil:
		r.log.WarnContext(ctx, "the volume's tags do not tell later hosts of this mount", "volume", v.ID, "reason", err)
	case err != nil:
		r.log.InfoContext(ctx, "the volume's tags do not tell later hosts of this mount", "volume", v.ID, "reason", err)
	}
}
