package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// SettingAllowInconsistent lets volumes that belong together have data from different instants.
const SettingAllowInconsistent = problem.Setting("allow-inconsistent")

// checkOneInstant fails if a restore would leave volumes that are backed up or used together with data from different instants.
func (s *Service) checkOneInstant(ctx context.Context, plan *ReplacePlan) error {
	why, err := s.whyInconsistent(ctx, plan.Members)
	if err != nil || why == "" {
		return err
	} else if !plan.AllowInconsistent {
		return problem.Refused.Errorf("%s, so a database that spans the volumes may not start, or may be corrupt", why).
			Remedyf("name all of its volumes, which then go back to one group of snapshots; if they are independent, or this is meant, add %s", SettingAllowInconsistent)
	}
	plan.Warnings = append(plan.Warnings, why+". A database that spans the volumes may not start.")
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
	if other, err := s.findUsedBeside(ctx, members, restored); err != nil || other != "" {
		return fmt.Sprintf("%s has been in use beside %s, and is NOT restored", other, idsOf(members)), err
	}
	if other, err := s.findLostBeside(ctx, members, restored); err != nil || other.ID != "" {
		return fmt.Sprintf("%s has been in use beside %s, and is deleted, and its snapshot %s is NOT restored", other.Volume, idsOf(members), other.ID), err
	}
	other, err := s.findBackedUpWith(ctx, restored)
	if other == "" {
		return "", err
	}
	return fmt.Sprintf("%s is backed up in a group with %s, and is NOT restored", other, idsOf(members)), nil
}

// goesToInstantOf is also true if both go back to volumes that one attempt has retired.
func (m Replacement) goesToInstantOf(other Replacement) bool {
	goesBack := func(r Replacement) bool { return r.Snapshot.HasFinalData() && r.Snapshot.Volume == r.Old.Replaces() }
	return m.Snapshot.WasTakenWith(other.Snapshot) || goesBack(m) && goesBack(other) && m.Old.Attempt() == other.Old.Attempt()
}

// findUsedBeside returns another volume that has been in use beside a member, if there is any. The IDs are the members' and their predecessors'.
func (s *Service) findUsedBeside(ctx context.Context, members []Replacement, ids []volume.ID) (volume.ID, error) {
	all, err := s.Find(ctx, volume.Selector{})
	for _, v := range all {
		isBeside := func(m Replacement) bool {
			return m.wasMountedWith(v, ids) && !hasHadPlaceOf(v, members) || m.sharesInstanceWith(v)
		}
		if !v.IsRetired() && !v.IsPending() && !slices.Contains(ids, v.ID) && slices.ContainsFunc(members, isBeside) {
			return v.ID, nil
		}
	}
	return "", err
}

// findLostBeside is [Service.findUsedBeside] for a deleted volume, which somebody may be about to restore to another instant.
func (s *Service) findLostBeside(ctx context.Context, members []Replacement, ids []volume.ID) (volume.Snapshot, error) {
	all, err := s.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagMountedBy}})
	seen := slices.Clone(ids)
	for _, each := range volume.NewestFirst(all) {
		v := each.Original()
		isBeside := slices.ContainsFunc(members, func(m Replacement) bool { return m.wasMountedWith(v, ids) })
		if !isBeside || slices.Contains(seen, v.ID) || hasHadPlaceOf(v, members) {
			continue
		} else if _, err := s.Volume(ctx, v.ID); err != nil {
			return each, problem.NotFound.Ignore(err)
		}
		seen = append(seen, v.ID)
	}
	return volume.Snapshot{}, err
}

func (m Replacement) wasMountedWith(other volume.Volume, ids []volume.ID) bool {
	return other.Tags.WereMountedWith(ids...) || m.Old.Tags.WereMountedWith(append(other.Predecessors(), other.ID)...)
}

// hasHadPlaceOf reports whether a volume came before or after one of the members, under the same claim or name.
func hasHadPlaceOf(v volume.Volume, members []Replacement) bool {
	last := v.Tags.LastMount()
	return last.By != "" && !last.HasVariables() && slices.ContainsFunc(members, func(m Replacement) bool { return last.Is(m.Old.Tags.LastMount()) })
}

// sharesInstanceWith needs no tags of a mount. It leaves out a root volume, a scratch claim's, a look at one of the member's snapshots, and the volumes of a Kubernetes node.
func (m Replacement) sharesInstanceWith(other volume.Volume) bool {
	isScratch := other.Tags[volume.TagClaim] != "" && other.Tags.LastMount().By == ""
	isLook := other.Source.Snapshot == m.Snapshot.ID || slices.Contains(other.Ancestors(), m.Old.ID)
	return !isScratch && !isLook && !m.Old.IsProvisioned() && !other.IsProvisioned() && slices.ContainsFunc(other.Attachments, func(a volume.Attachment) bool {
		_, isThere := m.Old.AttachmentTo(a.Instance)
		return isThere && !a.Device.IsUsualRoot()
	})
}

// findBackedUpWith needs no tags of a mount. It returns another volume from the given ones' newest group, Berth's or another tool's.
func (s *Service) findBackedUpWith(ctx context.Context, ids []volume.ID) (volume.ID, error) {
	var searches []volume.SnapshotSelector
	for _, id := range ids {
		searches = append(searches, volume.SnapshotSelector{Volume: id})
	}
	own, err := s.FindSnapshots(ctx, searches...)
	if err != nil {
		return "", err
	}
	grouped := slices.DeleteFunc(slices.Clone(own), func(each volume.Snapshot) bool { return each.Group() == "" })
	for _, id := range volume.Newest(grouped).GroupVolumes() {
		if !slices.Contains(ids, id) {
			return id, nil
		}
	}
	others, err := s.takenWith(ctx, own...)
	for _, other := range volume.NewestFirst(others) {
		if slices.Contains(ids, other.Volume) {
			continue
		} else if isRoot, err := s.isOfRootVolume(ctx, other, own[slices.IndexFunc(own, other.WasTakenWith)]); err != nil || !isRoot {
			return other.Volume, err
		}
		ids = append(ids, other.Volume)
	}
	return "", err
}

// takenWith returns the other members of another tool's groups. Only their start time shows them, so it lists all snapshots.
func (s *Service) takenWith(ctx context.Context, members ...volume.Snapshot) ([]volume.Snapshot, error) {
	members = slices.DeleteFunc(slices.Clone(members), func(each volume.Snapshot) bool { return each.IsBerths() || each.IsCopy() })
	if len(members) == 0 {
		return nil, nil
	}
	all, err := s.FindSnapshots(ctx, volume.SnapshotSelector{})
	return slices.DeleteFunc(all, func(other volume.Snapshot) bool {
		return !slices.ContainsFunc(members, func(each volume.Snapshot) bool { return each.ID != other.ID && each.WasTakenWith(other) })
	}), err
}

// isOfRootVolume is for a group of a whole instance. Once that is gone, the sign is that the group has tags of a mount, and this member has none.
func (s *Service) isOfRootVolume(ctx context.Context, member, other volume.Snapshot) (bool, error) {
	v, err := s.Volume(ctx, member.Volume)
	if problem.KindOf(err) == problem.NotFound {
		return member.Tags.LastMount().By == "" && other.Tags.LastMount().By != "", nil
	}
	return slices.ContainsFunc(v.Attachments, func(a volume.Attachment) bool { return a.Device.IsUsualRoot() }), err
}
