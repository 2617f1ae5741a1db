package stale

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit may name an old drill, while the service's own volume has gone on under the earlier name.

// mayBeOldDrill reports whether the match is a copy that is new to a service's directory.
func (m Match) mayBeOldDrill() bool {
	v := m.Volume
	isForService := m.Mount.By != "" && (m.DirUse == Dedicated || m.DirUse == Unsure && !m.IsReadOnly) && (m.isOnlyMatch() || m.Query.ID != "")
	wasOnDir := v.HasBeenMounted() && v.Tags.LastMount().On == m.Mount.On
	wasTriedElsewhere := !v.Source.IsBlank() && v.Attempt() == "" && v.HasBeenMounted() && !m.Record.IsOwn // even under the same name
	return isForService && !wasOnDir && (m.isUnchosenCopy() || wasTriedElsewhere)
}

// goesOnFromOriginal reports whether a volume was last on the directory under another name, and is the match's original or took that one's place.
func (f facts) goesOnFromOriginal(other volume.Volume) bool {
	last := other.Tags.LastMount()
	mayBeOriginal := f.origin.Volume == Unknown && f.origin.Snapshot.ID == "" && !isAnotherShard(other, f.Volume) // its snapshot has expired
	isOfLine := mayBeOriginal || last.Is(f.origin.Snapshot.Tags.LastMount()) || slices.ContainsFunc(f.lineage(), func(id volume.ID) bool { return other.ID == id || descends(other, id) })
	return isOfLine && !slices.Contains(idsOf(f.Volume), other.ID) && last.On == f.Mount.On && last.By != f.Mount.By && !last.IsOfOtherGroup(f.Mount) && !other.IsRetired() && !other.IsPending()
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

// copiedAt returns when the match's data parted from the directory's. It is zero if a successor does not tell.
func (f facts) copiedAt() time.Time {
	v, source := f.Volume, f.origin.Snapshot
	switch isOfCopy := len(source.Lineage()) > 1 && !source.WasOn(f.Mount.On) && source.Volume != f.unusedOriginal.ID; {
	case isOfCopy:
		return source.Original().Created
	case source.ID != "" && v.Attempt() != "" && !slices.Contains(v.Predecessors(), source.Volume): // a drill that has been reset
		return source.Started
	case source.ID == "" && slices.Contains(v.Predecessors(), f.origin.Volume):
		return time.Time{}
	}
	return v.Created
}

func (f facts) checkNotOldDrill() error {
	own, copied := f.unusedOriginal, f.copiedAt()
	if later := f.newestOf(own.ID); own.ID != "" && later.Started.After(copied) {
		return f.RefuseOldCopy(own.ID, "that volume is unused, and has a later snapshot, "+later.Describe())
	} else if own.Created.After(copied) && !copied.IsZero() {
		return f.RefuseOldCopy(own.ID, "that volume is unused, and was made later")
	}
	return nil
}
