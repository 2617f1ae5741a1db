package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// rerunWithin is how long after its switch a repeat of a restore is taken to finish it, and not to ask for another, once the successor has been used.
const rerunWithin = time.Hour

// planRestore gives each member its snapshot.
func (s *Service) planRestore(ctx context.Context, plan *ReplacePlan, state replaceState) (err error) {
	var asked []volume.Snapshot
	named := map[string][]volume.Snapshot{}
	for _, text := range plan.From {
		found, err := s.ResolveSnapshot(ctx, text)
		if err != nil {
			return err
		}
		asked, named[text] = append(asked, found...), found
	}
	if s.isRerun(ctx, *plan, asked) {
		plan.Members = nil
		return nil
	}
	if len(asked) == 0 {
		if asked, err = s.recordedSnapshots(ctx, state, plan.Members); err != nil {
			return err
		} else if len(asked) > 0 {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("An unfinished restore began with %s, so any later snapshot is passed over. To use one, name it with --from.", asked[0].Describe()))
		}
	} else if len(plan.From) == 1 && len(plan.Members) > 1 {
		if asked, err = s.wholeGroupOf(ctx, asked[0]); err != nil {
			return err
		}
	}
	if len(asked) > 0 {
		err = s.assignSnapshots(ctx, plan.Members, asked)
	} else {
		plan.Warnings, err = s.assignNewest(ctx, plan.Members)
	}
	if err != nil {
		return err
	} else if len(plan.From) > len(plan.Members) {
		return problem.Invalid.Errorf("%d snapshots are named for %s", len(plan.From), idsOf(plan.Members)).Remedyf("name one for each volume")
	}
	for _, text := range plan.From {
		isUsed := func(each volume.Snapshot) bool {
			return slices.ContainsFunc(plan.Members, func(m Replacement) bool { return m.Snapshot.WasTakenWith(each) })
		}
		if !slices.ContainsFunc(named[text], isUsed) {
			return problem.Invalid.Errorf("%s would not be used for %s", text, idsOf(plan.Members)).Remedyf("name one group, or the ID of one snapshot for each volume")
		}
	}
	return s.checkOneInstant(ctx, plan)
}

// isRerun reports whether an earlier attempt, which has switched, is the restore that the plan asks for.
func (s *Service) isRerun(ctx context.Context, plan ReplacePlan, asked []volume.Snapshot) bool {
	for _, m := range plan.Members {
		i := slices.IndexFunc(plan.Switched, func(switched Replacement) bool { return switched.New.ID == m.Old.ID })
		if i < 0 || plan.Switched[i].Old.Fence().Operation == volume.Move {
			return false
		}
		v := m.Old
		wasUsed := v.HasBeenMounted() || len(v.Attachments) > 0
		if !s.isAsAsked(ctx, plan.Target, v) || wasUsed && time.Since(v.Created) > rerunWithin {
			return false
		}
	}
	return len(asked) == 0 || slices.ContainsFunc(asked, func(s volume.Snapshot) bool {
		return slices.ContainsFunc(plan.Switched, func(m Replacement) bool { return m.Snapshot.ID == s.ID })
	})
}

// recordedSnapshots returns those that an unfinished restore of the members began with. A newer one may have the damage that it is to undo.
func (s *Service) recordedSnapshots(ctx context.Context, state replaceState, members []Replacement) (recorded []volume.Snapshot, _ error) {
	for _, m := range members {
		id := m.Old.Fence().Snapshot
		if i := slices.IndexFunc(state.pending, func(v volume.Volume) bool { return v.Replaces() == m.Old.ID && undoesDeletion(v) }); i >= 0 && m.Deleted {
			id = state.pending[i].Source.Snapshot
		}
		if id == "" {
			continue
		}
		found, err := s.Snapshot(ctx, id)
		if err != nil {
			return nil, problem.WithRemedy(fmt.Errorf("an unfinished restore began with %s: %w", id, err), "name a snapshot with %s, or add %s", problem.Setting("from"), problem.Setting("abort"))
		}
		recorded = append(recorded, found)
	}
	if len(recorded) > 0 && len(recorded) < len(members) { // it was killed before it had recorded all
		return s.wholeGroupOf(ctx, recorded[0])
	}
	return recorded, nil
}

func (s *Service) wholeGroupOf(ctx context.Context, member volume.Snapshot) ([]volume.Snapshot, error) {
	if member.IsLastOfMove() {
		return s.FindSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagAttempt: member.Tags[volume.TagAttempt]}})
	} else if member.Group() == "" {
		if others, err := s.takenWith(ctx, member); err != nil || len(others) > 0 {
			return append([]volume.Snapshot{member}, others...), err
		}
		return nil, problem.Invalid.Errorf("%s is in no group, and volumes that are restored together need snapshots of one instant", member.ID).
			Remedyf("name a group, as berth snapshots shows them; or give %s once for each volume, and add %s", problem.Setting("from"), SettingAllowInconsistent)
	}
	return s.SnapshotsInGroup(ctx, member.Group())
}

// assignSnapshots gives each member the one of the snapshots that is of it.
func (s *Service) assignSnapshots(ctx context.Context, members []Replacement, asked []volume.Snapshot) error {
	for i := range members {
		m := &members[i]
		for _, each := range asked {
			if isOfIt, err := s.isSnapshotOf(ctx, each, m.Old); err != nil {
				return err
			} else if isOfIt {
				m.Snapshot = each
			}
		}
		switch {
		case m.Snapshot.ID == "":
			return problem.Refused.Errorf("%s is a snapshot of %s, and not of %s or a volume that this has replaced", asked[0].ID, asked[0].Volume, m.Old.ID).
				Remedyf("see berth snapshots %s; to make a new volume of any snapshot, use berth create --snapshot", m.Old.ID)
		case m.Snapshot.State == volume.SnapshotPending:
			return problem.Unavailable.Errorf("%s is still pending", m.Snapshot.ID).Remedyf("wait until berth snapshots shows it completed")
		case m.Snapshot.State != volume.SnapshotCompleted:
			return problem.Refused.Errorf("%s is in state %s", m.Snapshot.ID, m.Snapshot.State).Remedyf("choose another from berth snapshots %s", m.Old.ID)
		}
	}
	return nil
}

// isSnapshotOf also accepts one of a deleted volume that had the same name or claim, as before a restore by hand.
func (s *Service) isSnapshotOf(ctx context.Context, snapshot volume.Snapshot, v volume.Volume) (bool, error) {
	if snapshot.Volume == v.ID || slices.Contains(v.Predecessors(), snapshot.Volume) || snapshot.ID == v.Source.Snapshot {
		return true, nil
	}
	latest, err := s.Latest(ctx, snapshot.Volume) // the tags hold only the latest predecessors
	was := snapshot.Original()
	sharesKey := slices.ContainsFunc([]string{volume.TagName, volume.TagClaim}, func(key string) bool { return v.Tags[key] != "" && was.Tags[key] == v.Tags[key] })
	wasAskedForOtherwise := was.Tags.LastMount().By != "" && was.Tags.LastMount().By != v.Tags.LastMount().By
	isAnotherShards := wasAskedForOtherwise && was.Tags.Contradict(v.UserTags())
	return latest.ID == v.ID || sharesKey && !isAnotherShards && problem.KindOf(err) == problem.NotFound, problem.NotFound.Ignore(err)
}

// assignNewest gives one volume its newest completed snapshot, and several their newest group that is complete for all.
func (s *Service) assignNewest(ctx context.Context, members []Replacement) (warnings []string, _ error) {
	histories := make([][]volume.Snapshot, len(members))
	for i, m := range members {
		ref := volume.Ref{ID: m.Old.ID}
		if m.Deleted && m.name != "" {
			ref = volume.Ref{Name: m.name}
		}
		all, err := s.SnapshotsOf(ctx, ref)
		if err != nil {
			return nil, err
		}
		if ref.Name != "" && !slices.ContainsFunc(all, func(each volume.Snapshot) bool { return each.Volume == m.Old.ID }) {
			untagged, err := s.FindSnapshots(ctx, volume.SnapshotSelector{Volume: m.Old.ID}) // another tool's, which no name finds
			if all = append(all, untagged...); err != nil {
				return nil, err
			}
		}
		histories[i] = slices.DeleteFunc(volume.HistoryOf(m.Old, all), func(each volume.Snapshot) bool { return isOfUnusedPredecessor(each, m.Old) })
		if began := m.Old.Source.Snapshot; len(members) > 1 && began != "" && m.Old.Attempt() == "" { // another tool's restore has no predecessor to lead to its group
			if source, err := s.Snapshot(ctx, began); err == nil {
				histories[i] = append(histories[i], source)
			} else if problem.NotFound.Ignore(err) != nil {
				return nil, err
			}
		}
		if other := namesake(m.Old, ref.Name, all); other.ID != "" {
			return nil, problem.Refused.Errorf("two volumes had the name %q, and either may be meant: %s; and %s, which has the snapshot %s", m.name, m.Old.ID, other.Volume, other.Describe()).
				Remedyf("choose one of berth snapshots %s, with %s", spelling.ForShell(m.name), problem.Setting("from"))
		}
	}
	chosen := volume.NewestComplete(histories)
	switch first := members[0].Old; {
	case chosen == nil && len(members) > 1:
		return nil, problem.NotFound.Errorf("%s have no complete group of snapshots in common", idsOf(members)).
			Remedyf("berth snapshot takes a group when it is given all of them; to use snapshots of different instants, give %s once for each volume, and add %s", problem.Setting("from"), SettingAllowInconsistent)
	case chosen == nil:
		return nil, problem.NotFound.Errorf("%s has no completed snapshot", first.ID).Remedyf("see berth snapshots %s", first.ID)
	}
	for i := range members {
		members[i].Snapshot = chosen[i]
		if v := members[i].Old; v.HasLeftBehind(chosen[i], histories[i]) {
			warnings = append(warnings, fmt.Sprintf("%s is of %s, and has data that an earlier restore left behind: that went back to %s.", chosen[i].ID, chosen[i].Volume, v.Source.Snapshot))
		} else if later := volume.Newest(histories[i]); later.Started.After(chosen[i].Started) && v.HasLeftBehind(later, histories[i]) {
			warnings = append(warnings, fmt.Sprintf("%s is newer, and is passed over: it has data that an earlier restore left behind.", later.ID))
		}
		if m := members[i]; m.Deleted && chosen[i].Volume != m.Old.ID {
			warnings = append(warnings, fmt.Sprintf("%s is of the earlier volume %s, so it has nothing that was written to %s.", chosen[i].ID, chosen[i].Volume, m.Old.ID))
			if earlier, err := s.Volume(ctx, chosen[i].Volume); err == nil && !chosen[i].IsLastOfMove() {
				warnings = append(warnings, fmt.Sprintf("%[1]s still exists, and may have later data. To use that, run berth snapshot %[1]s, and restore from the result.", earlier.ID))
			}
		}
		if newest := histories[i][0]; newest.ID != chosen[i].ID {
			warnings = append(warnings, fmt.Sprintf("%s is newer, and is passed over: it is %s.", newest.ID, whyPassedOver(newest)))
		}
	}
	return warnings, nil
}

// isOfUnusedPredecessor reports whether a snapshot is of a volume that nothing had mounted, and that v replaced with another's data.
func isOfUnusedPredecessor(s volume.Snapshot, v volume.Volume) bool {
	return slices.Contains(v.Predecessors(), s.Volume) && len(v.Ancestors()) > 0 && !slices.Contains(v.Ancestors(), s.Volume) &&
		v.Tags.LastMount().By != "" && s.Tags.LastMount().By == ""
}

// namesake returns a snapshot of another volume that had v's name, if that may be the one with the data: a claim or a script
// has had it and not v, or has had it later, or it has a later snapshot and none shows that it gave the name up.
func namesake(v volume.Volume, name string, all []volume.Snapshot) volume.Snapshot {
	history := volume.HistoryOf(v, all)
	wasRenamed := func(id volume.ID) bool {
		i := slices.IndexFunc(all, func(s volume.Snapshot) bool { return s.Volume == id && s.LikelyVolumeName() != "" })
		return i >= 0 && (!all[i].IsOfVolumeNamed(name) || all[i].IsOfRetired())
	}
	return volume.Newest(slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool {
		last := s.Tags.LastMount()
		isAnothers := last.By != "" && !last.Is(v.Tags.LastMount())
		wasUsedLater := s.MountedSince().After(s.Original().Created) && !slices.ContainsFunc(history, func(own volume.Snapshot) bool { return !own.MountedSince().Before(s.MountedSince()) })
		mayBeLater := name != "" && s.Started.After(volume.Newest(history).Started) && s.LikelyVolumeName() == "" && !wasRenamed(s.Volume)
		return s.Volume == v.ID || slices.Contains(v.Predecessors(), s.Volume) || !isAnothers && !wasUsedLater && !mayBeLater
	}))
}

func whyPassedOver(s volume.Snapshot) string {
	if s.State == volume.SnapshotCompleted {
		return "in no complete group of these volumes"
	}
	return "in state " + string(s.State)
}
