package stale

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A seed is a snapshot that gives a service its first data. When Terraform replaces a volume,
// it makes the new one from the seed again, and passes the new ID on.

// mayBeSeedByID reports whether an ID names a volume that nothing has mounted.
// One that began blank counts if another tool may have formatted it. A claim judges that by its files.
func (m Match) mayBeSeedByID() bool {
	v := m.Volume
	mayHaveContents := !v.Source.IsBlank() || v.Tags[volume.TagCreatedBy] == "" && m.Mount.Template == ""
	return m.Query.ID != "" && m.heedsSwitchover() && !m.IsReadOnly && mayHaveContents && !v.HasBeenMounted() && !m.Record.IsOwn
}

func (f facts) recorded() volume.Volume {
	return volume.Volume{ID: f.Record.Volume, Created: f.Record.Created, Tags: f.newestOf(f.Record.Volume).Original().Tags}
}

// predates reports whether the match began as data from before another volume was in use.
func (f facts) predates(old volume.Volume) bool {
	v, source := f.Volume, f.origin.Snapshot
	began := cmp.Or(old.Created, old.MountedSince()) // another tool's snapshot tells only the second
	return !v.Source.IsBlank() && (v.Source == old.Source || source.ID != "" && source.Volume != old.ID && source.Started.Before(began))
}

// hasNothingOf is also true if the match began later, and nothing shows that it began as the other volume's data.
// It is false of that one's successor, whose data a person has chosen.
func (f facts) hasNothingOf(old volume.Volume) bool {
	v, source := f.Volume, f.origin.Snapshot
	lineage := slices.Concat(v.Ancestors(), source.Lineage(), source.CopiedVolumes(), []volume.ID{f.origin.Volume})
	isUnrelated := v.Source.IsBlank() || f.origin.Volume != "" && !slices.Contains(lineage, old.ID)
	return old.ID != v.ID && !slices.Contains(v.Predecessors(), old.ID) && (f.predates(old) || isUnrelated && v.Created.After(old.Created))
}

// isSeedFor is for a name or tags. A person may go back to one of their own snapshots, but one from before the last volume may have been left in a template.
// A backup job takes whatever has the name, so where mounts are tagged, a snapshot is the query's own only if it tells of one.
func (f facts) isSeedFor(old volume.Volume) bool {
	source := f.origin.Snapshot
	isOwn := f.hasUsed(source.Tags) || !f.hasUsed(old.Tags) && source.IsBackupOf(f.Query)
	return f.hasNothingOf(old) && (f.predates(old) || !isOwn)
}

// lacksWritesIn reports whether the match is a restore of a snapshot's volume, and was made before that snapshot.
func (f facts) lacksWritesIn(s volume.Snapshot) bool {
	return s.Volume == f.origin.Volume && s.Started.After(f.Volume.Created)
}

// lastOfReplaced returns the newest snapshot of a volume whose place the match may be taking.
func (f facts) lastOfReplaced() volume.Snapshot {
	return newest(f.snapshots, func(s volume.Snapshot) bool {
		old := s.Original()
		isNamesake := old.Name() != "" && old.Name() == f.Volume.Name() && !old.Tags.Contradict(f.Volume.UserTags())
		return f.mayBeSeedByID() && f.Volume.Created.After(old.Created) && (f.hasNothingOf(old) || f.lacksWritesIn(s)) && (isNamesake || old.Tags.LastMount().On == f.Mount.On && mayReplace(f.Volume, old, f.Mount))
	})
}

func (f *facts) gatherReplaced(ctx context.Context, cloud *provision.Service) error {
	last := f.lastOfReplaced()
	if last.ID == "" {
		return nil
	}
	_, err := cloud.Volume(ctx, last.Volume)
	if problem.KindOf(err) == problem.NotFound {
		f.lastOfDeleted = last
	}
	return problem.NotFound.Ignore(err)
}

func (f facts) checkNotSeedByID() error {
	if !f.mayBeSeedByID() {
		return nil
	}
	v := f.Volume
	refuse := func(old volume.ID, evidence string) error {
		return problem.Refused.Errorf("%s began as %s, so it has nothing that was written to %s, which %s", v.ID, cmp.Or(v.Source.String(), "a blank volume"), old, evidence).
			Remedyf("use that volume, or restore it; if %s is meant, %s; to start empty, %s; to look at it, mount it read-only", v.ID, f.Words.ToConfirm, f.Words.ToStartEmpty)
	}
	if recorded := f.recorded(); recorded.ID != "" && (f.predates(recorded) || !f.Record.IsUnmatched && f.hasNothingOf(recorded)) {
		return refuse(recorded.ID, "this host has had on "+f.Mount.On)
	}
	if i := slices.IndexFunc(f.volumes, func(old volume.Volume) bool {
		last := old.Tags.LastMount()
		return last.On == f.Mount.On && !old.IsRetired() && f.hasNothingOf(old) && mayReplace(v, old, f.Mount) && (old.IsFree() || old.ID == f.Record.Volume || last.IsOfSameGroup(f.Mount))
	}); i >= 0 {
		return refuse(f.volumes[i].ID, "was last on "+f.Mount.On)
	}
	if last := f.lastOfDeleted; last.ID != "" && f.lacksWritesIn(last) {
		return f.RefuseOldCopy(last.Volume, "that volume is deleted, and has a later snapshot, "+last.Describe())
	} else if last.ID != "" {
		return refuse(last.Volume, "is deleted, and has the snapshot "+last.Describe())
	}
	return nil
}
