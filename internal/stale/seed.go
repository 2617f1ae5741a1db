package stale

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A seed is a snapshot that gives a service its first data. When Terraform replaces a volume, it makes the new one from the
// seed again. So a match that has never served must have begun as the data of the last volume that did, unless a person chooses it.

// mayBeSeed reports whether the match is to be written to, and its tags show no mount of it or of a volume that it has replaced.
// One that began blank counts too, since another tool may have filled it.
func (m Match) mayBeSeed() bool {
	v := m.Volume
	mayHaveContents := !v.Source.IsBlank() || v.Tags.LastMount().By == "" && (m.Query.ID != "" || m.IsMounted || v.Tags[volume.TagCreatedBy] == "")
	hasServed := m.Record.IsOwn && !m.Record.WasOnlySeen || v.HasBeenMounted() || v.Tags.LastMount().By != "" && len(v.Ancestors()) > 0
	return m.Mount.By != "" && !m.IsReadOnly && mayHaveContents && !hasServed && (m.isOnlyMatch() || m.Others.MemberTag != "")
}

// hasServed goes by the match's own snapshots, since the tool that manages a volume may take Berth's tags off it.
func (f facts) hasServed() bool {
	return f.Volume.Tags.LastMount().By == "" && slices.ContainsFunc(f.snapshots, func(s volume.Snapshot) bool {
		return s.Volume == f.Volume.ID && !s.MountedSince().IsZero() && (f.hasUsed(s.Tags) || s.Tags.LastMount().On == f.Mount.On)
	})
}

// An earlier volume is one that the match may be taking the place of.
type earlier struct {
	volume.Volume
	// since is when it was in use, and last its newest snapshot if only that shows it.
	since time.Time
	last  volume.Snapshot
	// evidence follows its ID in a refusal.
	evidence string
}

// lastServed returns the latest earlier volume. Its ID is empty if there is none.
// A backup job takes whatever has the name, so a snapshot that tells of no mount counts only if nothing does.
func (f facts) lastServed() earlier {
	var tagged, untagged []earlier
	for _, old := range f.volumes {
		if f.mayBeLeaving(old) && !old.IsRetired() && !old.IsPending() && f.wasOfService(old) {
			tagged = append(tagged, earlier{Volume: old, since: old.MountedSince(), evidence: "was last on " + old.Tags.LastMount().On})
		}
	}
	for _, s := range f.snapshots {
		old := earlier{Volume: s.Original(), since: cmp.Or(s.MountedSince(), s.Started), last: s, evidence: "has the snapshot " + s.Describe()}
		switch {
		case s.IsCopy(), !s.Started.After(f.Record.ToldAt), slices.ContainsFunc(f.volumes, volume.HasID(s.Volume)):
		case f.wasOfService(old.Volume):
			tagged = append(tagged, old)
		case f.isOnlyMatch() && f.isOfNamesake(s):
			untagged = append(untagged, old)
		}
	}
	if len(tagged) == 0 && !f.hasLaterSnapshotByHand(untagged) {
		tagged = untagged
	}
	all := slices.DeleteFunc(append(tagged, f.recorded()...), func(old earlier) bool { return f.isMatch(old.ID) })
	return slices.MaxFunc(append(all, earlier{}), func(a, b earlier) int {
		return cmp.Or(a.since.Compare(b.since), a.last.Started.Compare(b.last.Started), cmp.Compare(a.ID, b.ID))
	})
}

// mayBeLeaving is also true of a volume that is still attached, if a new instance may have been given the match's ID in its place.
func (f facts) mayBeLeaving(old volume.Volume) bool {
	isOfSameMember := old.Tags.LastMount().IsOfSameGroup(f.Mount) && !isAnotherShard(old, f.Volume)
	return old.IsFree() || old.ID == f.Record.Volume || f.Query.ID != "" && (f.hasSameName(old) || isOfSameMember)
}

// recorded returns the volume that this host has had or has waited for, unless a person may have meant to leave that.
func (f facts) recorded() []earlier {
	r := f.Record
	old := earlier{Volume: volume.Volume{ID: r.Volume, Created: r.Created, Source: r.Source}, since: cmp.Or(r.MountedAt, r.Created), evidence: "this host has had on " + f.Mount.On}
	if r.Volume == "" {
		old = earlier{Volume: volume.Volume{ID: r.Awaited}, evidence: "this host has waited for"}
	}
	isFreshStart := f.Mount.Template == "" && f.Volume.Source.IsBlank() && f.Volume.Tags[volume.TagCreatedAs] != "" // by berth create
	if old.ID == "" || isFreshStart || !f.isOnlyMatch() || r.IsUnmatched && !f.predates(old.Volume) {
		return nil
	}
	return []earlier{old}
}

// wasOfService reports whether a volume's last mount was by this query, or on this directory by what the query was before an edit.
func (f facts) wasOfService(old volume.Volume) bool {
	v, last, member := f.Volume, old.Tags.LastMount(), f.Others.MemberTag
	switch {
	case member != "" && old.Tags.Member(member) != v.Tags.Member(member), last.By == "":
		return false
	case f.hasUsed(old.Tags):
		return true
	case last.On != f.Mount.On:
		return f.Query.ID != "" && f.hasSameName(old)
	case f.Query.ID != "":
		return mayReplace(v, old, f.Mount)
	}
	wasWrittenOtherwise := f.Mount.Template != "" && last.Template != f.Mount.Template // shards share theirs
	return f.Query.Matches(old) || wasWrittenOtherwise && (last.IsOfSameGroup(f.Mount) || old.Source == v.Source && !last.IsOfOtherGroup(f.Mount) && !isAnotherShard(old, v))
}

func isAnotherShard(a, b volume.Volume) bool {
	return a.Name() != b.Name() && volume.IsAnotherShard(a.Name(), b.Name())
}

func (m Match) hasSameName(old volume.Volume) bool {
	return old.Name() != "" && old.Name() == m.Volume.Name() && !old.Tags.Contradict(m.Volume.UserTags())
}

// longInService is the age at which a volume that Berth has never mounted has evidently been serving by other means.
const longInService = 30 * 24 * time.Hour

// isOfNamesake reports whether a snapshot's volume had the match's name or, with none, the query's tags, and was there before it. Another tool's snapshot may tell no more.
func (f facts) isOfNamesake(s volume.Snapshot) bool {
	v, old := f.Volume, s.Original()
	isAlike := f.hasSameName(old) || v.Name()+old.Name() == "" && f.Query.ID == "" && f.Query.Matches(old)
	if s.VolumeName() != "" {
		return isAlike && v.Created.After(old.Created)
	}
	return isAlike && (s.Started.Before(v.Created) || s.Volume == f.origin.Volume) && time.Since(v.Created) < longInService
}

// hasLaterSnapshotByHand is the one sign that a person has gone on with the match, where IAM denies the tags of a mount.
func (f facts) hasLaterSnapshotByHand(others []earlier) bool {
	own := newest(f.snapshots, func(s volume.Snapshot) bool { return s.Volume == f.Volume.ID && isByHand(s) })
	return !slices.ContainsFunc(others, func(old earlier) bool { return old.ID != own.Volume && !own.Started.After(old.last.Started) })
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
	return !slices.Contains(v.Predecessors(), old.ID) && (f.predates(old) || isUnrelated && v.Created.After(old.Created))
}

// gatherLastServed finds out whether a volume that only a snapshot shows is some other service's by now.
func (f *facts) gatherLastServed(ctx context.Context, cloud *provision.Service) error {
	if !f.mayBeSeed() {
		return nil
	}
	old := f.lastServed()
	if old.last.ID == "" {
		return nil
	}
	v, err := cloud.Volume(ctx, old.ID)
	f.lastServesOn = err == nil && (!v.IsFree() || v.Tags.LastMount().By != "")
	return problem.NotFound.Ignore(err)
}

func (f facts) checkNotSeed() error {
	if !f.mayBeSeed() || f.hasServed() || f.lastServesOn {
		return nil
	}
	switch v, old := f.Volume, f.lastServed(); {
	case old.ID == "":
	case f.Query.ID != "" && old.ID == f.origin.Volume && old.last.Started.After(v.Created):
		return f.RefuseOldCopy(old.ID, "that volume has a later snapshot, "+old.last.Describe())
	case f.hasNothingOf(old.Volume):
		return problem.Refused.Errorf("%s began as %s, so it may have nothing that was written to %s, which %s", v.ID, cmp.Or(v.Source.String(), "a blank volume"), old.ID, old.evidence).
			Remedyf("if that had the current data, use it or restore it; if %[1]s has, %[2]s, and then run berth snapshot %[1]s; to start empty, %[3]s; to look at it, mount it read-only", v.ID, f.Words.ToConfirm, f.Words.ToStartEmpty)
	}
	return nil
}
