package stale

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A seed is a snapshot that gives a service its first data. When Terraform replaces a volume, it makes the new one from the
// seed again. So a match that has never served must have begun as the data of the last volume that did, unless a person chooses it.

// mayBeSeed reports whether the match is to be written to, and its tags show no mount of it or of a volume that it has replaced.
// One that began blank counts too, since another tool may have filled it.
func (m Match) mayBeSeed() bool {
	v := m.Volume
	mayHaveContents := !v.Source.IsBlank() || v.Tags.LastMount().By == "" && (m.Query.ID != "" || m.IsMounted || v.Tags[volume.TagCreatedBy] == "")
	last := v.Tags.LastMount()
	mayHaveBeenLook := last.On != m.Mount.On && last.By == volume.Digest(volume.Query{ID: v.ID})
	hasServed := m.Record.IsOwn && !m.Record.WasOnlySeen || v.HasBeenMounted() && !mayHaveBeenLook || v.Tags.LastMount().By != "" && len(v.Ancestors()) > 0
	return m.Mount.By != "" && !m.IsReadOnly && mayHaveContents && !hasServed && (m.isOnlyMatch() || m.Others.MemberTag != "")
}

// hasServed goes by the match's own snapshots, since the tool that manages a volume may take Berth's tags off it.
func (f facts) hasServed() bool {
	return f.Volume.Tags.LastMount().By == "" && slices.ContainsFunc(f.snapshots, func(s volume.Snapshot) bool {
		hasTagsOfMount := !s.MountedSince().IsZero() && (f.hasUsed(s.Tags) || s.Tags.LastMount().On == f.Mount.On)
		return s.Volume == f.Volume.ID && (hasTagsOfMount || f.wasTakenOnDir(s))
	})
}

// wasWrittenSince is the one sign that the match has served, where no tag of a mount reaches its snapshots.
func (f facts) wasWrittenSince(t time.Time) bool {
	return slices.ContainsFunc(f.snapshots, func(s volume.Snapshot) bool {
		return s.Volume == f.Volume.ID && f.wasTakenOnDir(s) && s.Started.After(t)
	})
}

// predates reports whether the match began as data from before another volume was in use.
func (f facts) predates(old volume.Volume) bool {
	v, source := f.Volume, f.origin.Snapshot
	began := cmp.Or(old.Created, old.MountedSince()) // another tool's snapshot tells only the second
	return !v.Source.IsBlank() && (v.Source == old.Source || source.ID != "" && source.Volume != old.ID && source.Started.Before(began))
}

// lineage returns the volumes whose data the match began with. Where tags do not tell, each snapshot leads to the one that its volume was made from.
func (f facts) lineage() []volume.ID {
	lineage, source := append(f.Volume.Ancestors(), f.origin.Volume), f.origin.Snapshot
	for range len(f.snapshots) + 1 {
		lineage = slices.Concat(lineage, source.Lineage(), source.CopiedVolumes())
		before := source.Original().Source.Snapshot
		if source = newest(f.snapshots, func(s volume.Snapshot) bool { return s.ID == before }); source.ID == "" {
			break
		}
	}
	return lineage
}

// hasNothingOf is also true if nothing shows that the match began as the other volume's data.
// It is false of that one's successor, whose data a person has chosen.
func (f facts) hasNothingOf(old volume.Volume) bool {
	v := f.Volume
	isUnrelated := v.Source.IsBlank() || f.origin.Volume != "" && !slices.Contains(f.lineage(), old.ID)
	return !slices.Contains(v.Predecessors(), old.ID) && (f.predates(old) || isUnrelated)
}

func (f facts) checkNotSeed() error {
	if !f.mayBeSeed() || f.hasServed() {
		return nil
	}
	for _, old := range f.earlierVolumes() {
		switch v, last := f.Volume, f.newestOf(old.ID); {
		case slices.Contains(f.servingOthers, old.ID):
		case f.Query.ID != "" && old.ID == f.origin.Volume && last.Started.After(v.Created) && last.Started.After(f.Record.ToldAt) && !slices.ContainsFunc(f.volumes, volume.HasID(old.ID)):
			return f.RefuseOldCopy(old.ID, "that volume has a later snapshot, "+last.Describe())
		case f.hasNothingOf(old.Volume):
			return problem.Refused.Errorf("%s began as %s, so it may have nothing that was written to %s, which %s", v.ID, cmp.Or(v.Source.String(), "a blank volume"), old.ID, old.evidence).
				Remedyf("if that had the current data, use it or restore it; if %[1]s has, %[2]s, and then run berth snapshot %[1]s on this host; to start empty, %[3]s; to look at it, mount it read-only", v.ID, f.Words.ToConfirm, f.Words.ToStartEmpty)
		}
	}
	return nil
}
