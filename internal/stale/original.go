package stale

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit may name an old drill, while the service's own volume has gone on under the earlier name.

// mayBeOldDrill reports whether the match is a copy that is new to a service's directory.
func (m Match) mayBeOldDrill() bool {
	v := m.Volume
	isForService := m.Mount.By != "" && (m.DirUse == Dedicated || m.DirUse == Unsure && !m.IsReadOnly) && (m.isOnlyMatch() || m.Query.ID != "")
	return isForService && m.isUnchosenCopy() && (!v.HasBeenMounted() || v.Tags.LastMount().On != m.Mount.On)
}

// goesOnFromOriginal reports whether a volume was last on the directory under another name, and is the match's original or took that one's place.
func (f facts) goesOnFromOriginal(other volume.Volume) bool {
	last, original := other.Tags.LastMount(), f.origin.Volume
	isOfLine := other.ID == original || descends(other, original) || last.Is(f.origin.Snapshot.Tags.LastMount())
	return isOfLine && other.ID != f.Volume.ID && last.On == f.Mount.On && last.By != f.Mount.By && !last.IsOfOtherGroup(f.Mount) && !other.IsRetired() && !other.IsPending()
}

// gatherOriginal finds that volume if it is unused or, by its snapshots, if none is left.
func (f *facts) gatherOriginal(ctx context.Context, cloud *provision.Service) error {
	if !f.mayBeOldDrill() || f.origin.Volume == "" {
		return nil
	}
	if slices.ContainsFunc(f.volumes, f.goesOnFromOriginal) {
		unused, err := f.site().unusedAmong(ctx, cloud, f.volumes, f.goesOnFromOriginal)
		if len(unused) > 0 {
			f.unusedOriginal = f.volumes[slices.IndexFunc(f.volumes, volume.HasID(unused[0]))]
		}
		return err
	}
	last := newest(f.snapshots, func(s volume.Snapshot) bool { return !s.IsCopy() && f.goesOnFromOriginal(s.Original()) })
	if last.ID == "" {
		return nil
	}
	v, err := cloud.Volume(ctx, last.Volume)
	if problem.KindOf(err) == problem.NotFound || v.IsRetired() {
		f.unusedOriginal = last.Original()
	}
	return problem.NotFound.Ignore(err)
}

func (f facts) checkNotOldDrill() error {
	own, copied := f.unusedOriginal, f.Volume.Created
	if later := f.newestOf(own.ID); own.ID != "" && later.Started.After(copied) {
		return f.RefuseOldCopy(own.ID, "that volume is unused, and has a later snapshot, "+later.Describe())
	} else if own.Created.After(copied) {
		return f.RefuseOldCopy(own.ID, "that volume is unused, and was made later")
	}
	return nil
}
