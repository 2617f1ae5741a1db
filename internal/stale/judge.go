package stale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// judge returns the first refusal that the evidence calls for.
func (f facts) judge() error {
	if f.IsMounted {
		return f.checkNotSeed()
	}
	ofData := cmp.Or(
		f.checkNotReplaced(),
		f.checkNoLaterVolume(),
		f.checkNoLaterSnapshot(),
		f.checkNotInPlaceOfLost(),
		f.checkNoSwitchover(),
		f.checkDisplacesNone(),
		f.checkDisplacesNoLost(),
		f.checkAgainstRecord(),
		f.checkNotOldDrill(),
		f.checkAgainstOriginal(),
		f.checkNotSeed(),
		f.checkNoneUnmounted(),
	)
	return problem.Join(ofData, f.checkSamePartition()) // a confirmation overrules both, so a person must see both
}

// checkNotReplaced is for an ID, since Terraform undoes the tags that retire a volume. A name or tags would pick the successor too.
func (f facts) checkNotReplaced() error {
	for _, other := range f.volumes {
		if f.Query.ID != "" && slices.Contains(other.Predecessors(), f.Volume.ID) && !other.IsPending() && !other.IsRetired() {
			return problem.Refused.Errorf("%s was replaced by %s, and something has since taken the tags off it that say so", f.Volume.ID, other.ID).
				Remedyf("use %s, also in the tool that manages the volume", other.ID)
		}
	}
	if s := newest(f.snapshots, func(s volume.Snapshot) bool { return slices.Contains(s.Predecessors(), f.Volume.ID) }); s.ID != "" && f.Query.ID != "" {
		return problem.Refused.Errorf("%s was replaced by %s, which has the snapshot %s", f.Volume.ID, s.Volume, s.Describe()).
			Remedyf("restore that snapshot, and use the result; to go back, restore a snapshot of %s", f.Volume.ID)
	}
	return nil
}

// chosenAt returns when the query, on any host, last took the match in place of another.
func (m Match) chosenAt() time.Time {
	v := m.Volume
	since := v.Created
	if m.hasUsed(v.Tags) && v.MountedSince().After(since) {
		since = v.MountedSince()
	}
	if m.Record.IsOwn && m.Record.ToldAt.After(since) { // IAM may have kept that out of the tags
		return m.Record.ToldAt
	}
	return since
}

func (m Match) isUsedLater(other volume.Volume) bool {
	isTwinOnDir := m.isMatch(other.ID) && other.Tags.LastMount().On == m.Mount.On // as when a claim was given its ID
	return (m.hasUsed(other.Tags) || isTwinOnDir) && other.MountedSince().After(m.chosenAt())
}

// couldBeReplacedBy reports whether another of the query's volumes, with these ancestors, could have taken the match's place.
// In a pool, any other could be another member.
func (m Match) couldBeReplacedBy(ancestors []volume.ID) bool {
	isShared := func(id volume.ID) bool { return slices.Contains(ancestors, id) }
	isOnlyMember := m.Others.Rivals == 0 && slices.ContainsFunc(m.Volume.Ancestors(), isShared) && m.hasUsed(m.Volume.Tags)
	return !m.Others.IsPool || isShared(m.Volume.ID) || isOnlyMember
}

// LaterTwin returns a twin that the query has taken since it took the match.
func (m Match) LaterTwin() volume.ID {
	all := append([]volume.Volume{m.Volume}, m.Others.Twins...)
	for _, twin := range m.Others.Twins {
		if m.isUsedLater(twin) && !volume.IsDuplicate(twin, all) {
			return twin.ID
		}
	}
	return ""
}

// checkNoLaterVolume refuses a match, even the host's own, if the query has since used another that still exists.
func (f facts) checkNoLaterVolume() error {
	later := f.LaterTwin()
	for _, other := range f.volumes {
		if !f.Query.Matches(other) && f.couldBeReplacedBy(other.Ancestors()) && f.isUsedLater(other) {
			later = other.ID
		}
	}
	if later == "" || !f.hasHistory() {
		return nil
	}
	return problem.Refused.Errorf("%s may be out of date, because %s has since used %s", f.Volume.ID, f.Words.Subject, later).
		Remedyf("let only the one with the current data match %s; to keep %s, %s", f.Query, f.Volume.ID, f.Words.ToConfirm)
}

// checkNoLaterSnapshot does the same if that other volume is deleted.
func (f facts) checkNoLaterSnapshot() error {
	v := f.Volume
	return f.refuseForLost(newest(f.snapshots, func(s volume.Snapshot) bool {
		isOfLaterCopy := slices.Contains(s.Lineage(), v.ID) && s.Started.After(f.chosenAt())
		wasUsedLater := f.hasUsed(s.Tags) && (isOfLaterCopy || f.couldBeReplacedBy(s.Lineage()) && s.MountedSince().After(f.chosenAt()))
		// The tool that manages a retired volume may have put its old tags back.
		isOfSuccessor := f.isNew() && slices.Contains(s.Predecessors(), v.ID)
		// No two successors that have served have the same lineage, so that tool has made the match again.
		isOfEarlierTwin := v.Attempt() != "" && !v.Tags.WereMountedAs(v.ID) && s.Tags[volume.TagReplaces] == v.Tags[volume.TagReplaces] && s.Started.After(f.Record.ToldAt)
		return f.isSameMember(s) && f.isLost(s.Volume) && (wasUsedLater || isOfSuccessor || isOfEarlierTwin && f.hasUsed(s.Tags))
	}))
}

// isFromElsewhere reports whether the match was made for another use, and something else has had it on another directory.
func (m Match) isFromElsewhere() bool {
	return m.Volume.Tags.LastMount().IsUnrelatedTo(m.Mount) && !m.Query.CreatesAs(m.Volume.Tags[volume.TagCreatedAs])
}

// checkNotInPlaceOfLost is for a match that is new to the query. If that began blank or as another
// service's data, or something else has used it, it may lack the data of a volume that the query has lost.
func (f facts) checkNotInPlaceOfLost() error {
	if !f.isNew() || f.hasServed() {
		return nil
	}
	v := f.Volume
	isOfQuery := func(s volume.Snapshot) bool {
		return s.Volume != v.ID && f.isSameMember(s) && (f.hasUsed(s.Tags) || s.IsMarkedFor(f.Query) || f.isFromElsewhere() && s.IsBackupOf(f.Query) || v.Source.IsBlank() && f.Query.ID == "" && f.isOnlyMatch() && f.isOfNamesake(s))
	}
	last := f.newestUsed(isOfQuery)
	if last.ID == "" {
		return f.checkDoesNotPredateAnEdit()
	}
	if !v.Source.IsBlank() && !v.Tags.LastMount().IsUnrelatedTo(f.Mount) && !f.isOfOtherData(last.Lineage()) {
		return nil
	}
	lost := f.newestUsed(func(s volume.Snapshot) bool {
		wasOnlyItsSeed := !f.isMatch(s.Volume) && slices.Contains(v.Ancestors(), s.Volume)
		return isOfQuery(s) && (f.isLost(s.Volume) || wasOnlyItsSeed) && s.Started.After(f.Record.ToldAt)
	})
	if wasAnotherClaims := v.HasBeenMounted() && v.Tags.LastMount().Template != ""; f.wasWrittenSince(lost.Started) && !wasAnotherClaims && !f.hasUsed(last.Tags) {
		return nil
	}
	return f.refuseForLost(lost)
}

// newestUsed prefers a snapshot that tells of the query's mount, since a backup job takes whatever has the name.
func (f facts) newestUsed(test func(volume.Snapshot) bool) volume.Snapshot {
	if used := newest(f.snapshots, func(s volume.Snapshot) bool { return test(s) && f.hasUsed(s.Tags) }); used.ID != "" {
		return used
	}
	return newest(f.snapshots, test)
}

// mayPredateAnEdit reports whether the only match is one that a claim with other tags has had.
func (m Match) mayPredateAnEdit() bool {
	return m.hasHistory() && m.isNew() && m.DirUse == Dedicated && m.Volume.HasBeenMounted() && m.Others.Rivals == 0 && m.Others.MemberTag == ""
}

// checkDoesNotPredateAnEdit fails if a deleted volume would match too, and was on the directory later.
func (f facts) checkDoesNotPredateAnEdit() error {
	v := f.Volume
	return f.refuseForLost(newest(f.snapshots, func(s volume.Snapshot) bool {
		was := s.Tags.LastMount()
		return f.mayPredateAnEdit() && was.On == f.Mount.On && was.By != v.Tags.LastMount().By &&
			f.isLost(s.Volume) && f.Query.MatchesTags(s.Original().Tags) && s.Started.After(v.MountedSince())
	}))
}

// refuseForLost passes the match if there is no such snapshot.
func (f facts) refuseForLost(latest volume.Snapshot) error {
	if latest.ID == "" || !f.hasHistory() {
		return nil
	}
	restore := fmt.Sprintf("berth restore %s --from %s", f.Volume.ID, latest.ID)
	if f.Volume.Name() == "" { // nothing else would tie the snapshot to it
		restore = fmt.Sprintf("berth restore %s, once %s no longer matches", latest.Volume, f.Volume.ID)
	}
	return problem.Refused.Errorf("%s may lack the current data, because %s has used %s, which has the snapshot %s", f.Volume.ID, f.Words.Subject, latest.Volume, latest.Describe()).
		Remedyf("if that is the current data, run %[4]s; if %[1]s has it, %[2]s, and then run berth snapshot %[1]s on this host; or, to start empty, %[3]s", f.Volume.ID, f.Words.ToConfirm, f.Words.ToStartEmpty, restore)
}

func (f facts) newestOf(id volume.ID) volume.Snapshot {
	return newest(f.snapshots, func(s volume.Snapshot) bool { return s.Volume == id })
}
