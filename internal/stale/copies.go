package stale

import (
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A restore often has its original's tags, so it matches while its data is out of date.

// replacesRecorded reports whether the match would take the place of the volume that this host had for the same query.
func (m Match) replacesRecorded() bool {
	return m.Record.Volume != "" && !m.Record.IsEdited && !m.Record.IsOwn
}

func (f facts) checkAgainstRecord() error {
	v, last := f.Volume, f.Record.Volume
	switch {
	case !f.replacesRecorded():
		return nil
	case v.Tags.LastMount().Template != "" && !f.hasUsed(v.Tags) && f.isMatch(last):
		return problem.Refused.Errorf("%s was last mounted by another claim, so it does not take the place of %s", v.ID, last).
			Remedyf("narrow the claim's tags; if it is meant, %s", f.Words.ToConfirm)
	case v.Source.IsBlank():
		return f.checkMayReplaceDeleted()
	case f.origin.Volume == last && f.isMatch(last):
		return f.RefuseOldCopy(last, "that volume still exists")
	case f.isOfOtherData(append([]volume.ID{last}, f.Record.Ancestors...)) && !f.hasUsed(v.Tags):
		return f.checkMayReplaceDeleted()
	case f.Others.IsPool && f.origin.Volume != last && (f.origin.Volume != Unknown || f.isMatch(last)):
		return nil // it is another member
	case f.mayPredateLastMount() && (!f.hasUsed(v.Tags) || v.TagsCopiedFrom() != ""):
		return f.RefuseOldCopy(last, "this host has had that volume mounted, and nothing shows that the copy was made after that")
	}
	if later := f.newestOf(last); later.Started.After(f.laterSnapshotsCountFrom()) && later.ID != v.Source.Snapshot {
		return f.RefuseOldCopy(last, "that volume has a later snapshot, "+later.Describe())
	}
	return nil
}

// mayPredateLastMount reports whether the host may have written to its last volume after the match was copied.
func (m Match) mayPredateLastMount() bool {
	if m.Record.MountedAt.IsZero() {
		return !m.wasMadeToFollow()
	}
	return slices.Contains(m.Record.Twins, m.Volume.ID) || m.Volume.Created.Before(m.Record.MountedAt)
}

// wasMadeToFollow reports whether Berth has created the match for the query since it created the host's last volume.
func (m Match) wasMadeToFollow() bool {
	v := m.Volume
	isForQuery := m.Query.CreatesAs(v.Tags[volume.TagCreatedAs]) || v.Tags.WereClaimedBy(m.Query)
	return isForQuery && v.TagsCopiedFrom() == "" && !v.Created.Before(m.Record.Created)
}

// checkMayReplaceDeleted keeps a volume that is no restore from taking the place of a deleted one, unless it is a named member's or was made to.
func (f facts) checkMayReplaceDeleted() error {
	m, v, last := f.Match, f.Volume, f.Record.Volume
	mayBeEmpty := !v.HasBeenMounted() && f.newestOf(last).ID != ""
	if m.isMatch(last) || m.Record.IsUnmatched || m.Others.IsPool && m.Others.MemberTag != "" || !m.Others.IsPool && m.wasMadeToFollow() && !mayBeEmpty {
		return nil
	}
	evidence := ""
	if s := f.newestOf(last); s.ID != "" {
		evidence = "; its newest snapshot is " + s.Describe()
	}
	return problem.Refused.Errorf("%s has had data on %s, which is deleted, and %s is no restore of it%s", m.Words.Subject, last, v.ID, evidence).
		Remedyf("restore the volume; or, to use %s, %s; or, to allow an empty start, %s", v.ID, m.Words.ToConfirm, m.Words.ToStartEmpty)
}

// isOfOtherData reports whether the match's snapshot is of another service's data. The lineage is the query's last volume and that one's ancestors.
func (f facts) isOfOtherData(lineage []volume.ID) bool {
	source := f.origin.Snapshot
	if source.IsBackupOf(f.Query) || slices.Contains(lineage, source.Volume) {
		return false
	}
	isRelated := slices.ContainsFunc(source.Lineage(), func(id volume.ID) bool { return slices.Contains(lineage, id) })
	return source.Tags.LastMount().By != "" || source.Tags.Contradict(f.Query.Tags) || source.VolumeName() != "" && !isRelated
}

// laterSnapshotsCountFrom returns the time up to which a copy's maker can have meant to pass over later snapshots.
// One that something else has mounted, as for a drill, was not made to replace anything.
func (f facts) laterSnapshotsCountFrom() time.Time {
	if v := f.Volume; f.origin.Snapshot.ID != "" && v.Tags.LastMount().By != "" && !f.hasUsed(v.Tags) {
		return f.origin.Snapshot.Started
	}
	return f.Volume.Created
}

// mayBeOldCopy reports whether a name or tags have picked a copy that nobody has chosen.
func (m Match) mayBeOldCopy() bool { return m.Query.ID == "" && m.isUnchosenCopy() }

// isUnchosenCopy reports whether the match is a copy that neither the query has used, nor a person has chosen for it with berth restore.
func (m Match) isUnchosenCopy() bool {
	v := m.Volume
	isOfOtherUse := v.CopiedFrom() != "" && !m.hasUsed(v.Tags) && v.Tags.LastMount().On != m.Mount.On // as when a drill has been reset
	wasChosen := m.Record.IsOwn || v.Attempt() != "" && m.Record.Volume == "" && !isOfOtherUse || m.hasUsed(v.Tags) && !v.MountedSince().IsZero()
	return !v.Source.IsBlank() && !wasChosen
}

// checkAgainstOriginal needs no record. It refuses a copy while there is a later snapshot of the same data, from a volume that is now deleted or retagged.
func (f facts) checkAgainstOriginal() error {
	later := f.laterSnapshotOfSameData()
	hasTakenOver := f.wasWrittenSince(later.Started) && !f.hasUsed(later.Tags)
	if later.ID == "" || f.isMatch(later.Volume) || later.Volume == f.seed || hasTakenOver {
		return nil
	}
	return f.RefuseOldCopy(later.Volume, "that volume has a later snapshot, "+later.Describe())
}

// laterSnapshotOfSameData returns the newest that was taken after the match was copied, of its original or of a successor of that.
func (f facts) laterSnapshotOfSameData() volume.Snapshot {
	v, original := f.Volume, f.origin.Volume
	if !f.mayBeOldCopy() || original == "" {
		return volume.Snapshot{}
	}
	wasTheQuerys := func(id volume.ID) bool { // a later snapshot of it counts, even with no tags
		return slices.ContainsFunc(f.snapshots, func(s volume.Snapshot) bool { return s.Volume == id && s.IsBackupOf(f.Query) })
	}
	later := newest(f.snapshots, func(s volume.Snapshot) bool {
		switch {
		case !f.isSameMember(s), s.Volume == v.ID, s.IsCopy(), s.ID == v.Source.Snapshot, !s.Started.After(f.laterSnapshotsCountFrom()), !wasTheQuerys(s.Volume):
			return false
		case original == Unknown || !f.Others.IsPool: // outside a pool, the query has had one volume at a time
			return f.Others.Rivals == 0 || f.Others.MemberTag != "" || s.Volume == original
		}
		return s.Volume == original || slices.Contains(s.Lineage(), original) && (f.origin.Snapshot.IsBackupOf(f.Query) || f.Others.Rivals == 0)
	})
	if later.Tags.Contradict(f.Query.Tags) { // its volume had been retired by then
		return volume.Snapshot{}
	}
	return later
}

// RefuseOldCopy says why the match may be older than another volume.
func (m Match) RefuseOldCopy(original volume.ID, why string) error {
	return problem.Refused.Errorf("%s is a copy that may be older than the data on %s: %s", m.Volume.ID, original, why).
		Remedyf("if it has the current data, %s, and then run berth snapshot %s on this host; if not, change its tags so that it does not match %s", m.Words.ToConfirm, m.Volume.ID, m.Query)
}
