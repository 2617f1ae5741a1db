package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// SettingAllowInconsistent lets volumes that belong together have data from different instants.
const SettingAllowInconsistent = problem.Setting("allow-inconsistent")

// checkOneInstant fails if a restore would leave volumes that are backed up together with data from different instants.
// If that is allowed, it warns. So it does of volumes that have only been mounted together.
func (s *Service) checkOneInstant(ctx context.Context, plan *ReplacePlan, isAllowed bool) error {
	why, err := s.whyInconsistent(ctx, plan.Members)
	switch old := plan.Members[0].Old; {
	case err != nil:
		return err
	case why != "" && !isAllowed:
		return problem.Refused.Errorf("%s, so a database that spans the volumes may not start, or may be corrupt", why).
			Remedyf("name all of the volumes, and one group that berth snapshots shows; or, to go on all the same, add %s", SettingAllowInconsistent)
	case why != "":
		plan.Warnings = append(plan.Warnings, why+". A database that spans the volumes may not start.")
	case len(plan.Members) == 1 && len(old.Tags.MountedWith()) > 0:
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s has been mounted beside others, and those other volumes are NOT restored. A database that spans them may not start.", old.ID))
	}
	return nil
}

func (s *Service) whyInconsistent(ctx context.Context, members []Replacement) (string, error) {
	first := members[0].Snapshot
	if i := slices.IndexFunc(members[1:], func(m Replacement) bool { return !m.goesToInstantOf(members[0]) }); i >= 0 {
		return fmt.Sprintf("%s and %s are not of one group", first.ID, members[i+1].Snapshot.ID), nil
	} else if first.GroupSize() > len(members) {
		return fmt.Sprintf("%s is one of a group of %d snapshots, and the group's other volumes are NOT restored", first.ID, first.GroupSize()), nil
	}
	var restored []volume.ID
	for _, m := range members {
		restored = slices.Concat(restored, m.Old.Predecessors(), []volume.ID{m.Old.ID, m.Snapshot.Volume})
	}
	isLeftOut, err := s.isBackedUpWithOthers(ctx, restored)
	if isLeftOut {
		return fmt.Sprintf("%s is backed up in a group, and the group's other volumes are NOT restored", members[0].Old.ID), nil
	}
	return "", ebs.IgnoreIAMDenial(err)
}

// goesToInstantOf is also true if both go back to volumes that one attempt has retired.
func (m Replacement) goesToInstantOf(other Replacement) bool {
	goesBack := func(r Replacement) bool { return r.Snapshot.IsOfRetired() && r.Snapshot.Volume == r.Old.Replaces() }
	return m.Snapshot.WasTakenWith(other.Snapshot) || goesBack(m) && goesBack(other) && m.Old.Attempt() == other.Old.Attempt()
}

// isBackedUpWithOthers reports whether any of the volumes has been in a group snapshot with another.
// Another tool's group shows only by its start time, so the volumes that have been mounted beside these are compared.
func (s *Service) isBackedUpWithOthers(ctx context.Context, ids []volume.ID) (bool, error) {
	own, err := s.snapshotsOfAll(ctx, ids)
	if err != nil {
		return false, err
	}
	beside, err := s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedWith}})
	if err != nil {
		return false, err
	}
	var others []volume.ID
	for _, v := range beside {
		if v.Tags.WereMountedWith(ids...) && !v.IsRetired() && !v.IsPending() && !slices.Contains(ids, v.ID) {
			others = slices.Concat(others, v.Predecessors(), []volume.ID{v.ID})
		}
	}
	if i := slices.IndexFunc(own, func(each volume.Snapshot) bool { return each.Group() != "" }); i >= 0 {
		others = append(others, own[i].GroupVolumes()...)
	}
	theirs, err := s.snapshotsOfAll(ctx, slices.DeleteFunc(others, func(id volume.ID) bool { return slices.Contains(ids, id) }))
	return slices.ContainsFunc(own, func(each volume.Snapshot) bool { return slices.ContainsFunc(theirs, each.WasTakenWith) }), err
}

// snapshotsOfAll returns the newest first.
func (s *Service) snapshotsOfAll(ctx context.Context, ids []volume.ID) ([]volume.Snapshot, error) {
	var searches []volume.SnapshotSelector
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		searches = append(searches, volume.SnapshotSelector{Volume: id})
	}
	found, err := s.FindSnapshots(ctx, searches...)
	return volume.NewestFirst(found), err
}
