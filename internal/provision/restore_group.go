package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// SettingAllowInconsistent lets volumes that belong together have data from different instants.
const SettingAllowInconsistent = problem.Setting("allow-inconsistent")

// checkOneInstant fails if a restore would leave volumes that are backed up or used together with data from different instants.
func (s *Service) checkOneInstant(ctx context.Context, plan *ReplacePlan) error {
	why, err := s.describeLeftOut(ctx, *plan)
	first := plan.Members[0]
	if i := slices.IndexFunc(plan.Members[1:], func(m Replacement) bool { return !m.goesToInstantOf(first) }); i >= 0 {
		why = strings.TrimSuffix(fmt.Sprintf("%s and %s are not of one group, and %s", first.Snapshot.ID, plan.Members[i+1].Snapshot.ID, why), ", and ")
	}
	if err != nil || why == "" {
		return err
	} else if !plan.AllowInconsistent {
		return problem.Refused.Errorf("%s, so a database that spans the volumes may not start, or may be corrupt", why).
			Remedyf("name all of its volumes, which then go back to one group of snapshots; if all of those are independent, or this is meant, add %s", SettingAllowInconsistent)
	}
	plan.Warnings = append(plan.Warnings, why+". A database that spans the volumes may not start.")
	return nil
}

// describeLeftOut names every volume that belongs with the members, since one flag overrules all. It is empty if there is none.
func (s *Service) describeLeftOut(ctx context.Context, plan ReplacePlan) (string, error) {
	members := plan.Members
	var restored []volume.ID
	for _, m := range members {
		restored = slices.Concat(restored, m.Old.Predecessors(), []volume.ID{m.Old.ID, m.Snapshot.Volume})
	}
	beside, err := s.findUsedBeside(ctx, members, restored)
	if err != nil {
		return "", err
	}
	lost, err := s.findLostBeside(ctx, members, restored)
	if err != nil {
		return "", err
	}
	backedUp, err := s.findBackedUpWith(ctx, members, restored)
	var leftOut []string
	for _, v := range slices.DeleteFunc(beside, plan.isOfOtherService) {
		leftOut = append(leftOut, fmt.Sprintf("%s, named %q", v.ID, v.Name()))
	}
	for _, each := range lost {
		leftOut = append(leftOut, fmt.Sprintf("%s, named %q, which is deleted and has the snapshot %s", each.Volume, each.LikelyVolumeName(), each.ID))
	}
	for _, id := range backedUp {
		if !slices.ContainsFunc(leftOut, func(known string) bool { return strings.HasPrefix(known, string(id)) }) {
			leftOut = append(leftOut, fmt.Sprintf("%s, which is backed up in a group with it", id))
		}
	}
	switch first := members[0].Snapshot; {
	case len(leftOut) > 0:
		return fmt.Sprintf("volumes that have been in use beside %s are NOT restored (%s)", idsOf(members), strings.Join(leftOut, "; ")), err
	case first.GroupSize() > len(members):
		return fmt.Sprintf("%s is one of a group of %d snapshots, and the group's other volumes are NOT restored", first.ID, first.GroupSize()), err
	}
	return "", err
}

func (p ReplacePlan) isOfOtherService(v volume.Volume) bool {
	return p.AreOfTwoServices != nil && !slices.ContainsFunc(p.Members, func(m Replacement) bool { return !p.AreOfTwoServices(m.Old.ID, v.ID) })
}

// goesToInstantOf is also true if both go back to volumes that one attempt has retired.
func (m Replacement) goesToInstantOf(other Replacement) bool {
	goesBack := func(r Replacement) bool { return r.Snapshot.HasFinalData() && r.Snapshot.Volume == r.Old.Replaces() }
	return m.Snapshot.WasTakenWith(other.Snapshot) || goesBack(m) && goesBack(other) && m.Old.Attempt() == other.Old.Attempt()
}

// findUsedBeside returns the other volumes that have been in use beside a member. The IDs are the members' and their predecessors'.
func (s *Service) findUsedBeside(ctx context.Context, members []Replacement, ids []volume.ID) (beside []volume.Volume, _ error) {
	all, err := s.Find(ctx, volume.Selector{})
	for _, v := range all {
		isBeside := func(m Replacement) bool {
			return m.wasMountedWith(v, ids) && !hasHadPlaceOf(v, members) || m.sharesInstanceWith(v)
		}
		if !v.IsRetired() && !v.IsPending() && !slices.Contains(ids, v.ID) && slices.ContainsFunc(members, isBeside) {
			beside = append(beside, v)
		}
	}
	return beside, err
}

// findLostBeside is [Service.findUsedBeside] for deleted volumes, which somebody may be about to restore to another instant.
func (s *Service) findLostBeside(ctx context.Context, members []Replacement, ids []volume.ID) (lost []volume.Snapshot, _ error) {
	all, err := s.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagMountedBy}})
	seen := slices.Clone(ids)
	for _, each := range volume.NewestFirst(all) {
		v := each.Original()
		isBeside := slices.ContainsFunc(members, func(m Replacement) bool { return m.wasMountedWith(v, ids) })
		if !isBeside || slices.Contains(seen, v.ID) || hasHadPlaceOf(v, members) {
			continue
		} else if _, err := s.Volume(ctx, v.ID); problem.KindOf(err) == problem.NotFound {
			lost = append(lost, each)
		} else if err != nil {
			return nil, err
		}
		seen = append(seen, v.ID)
	}
	return lost, err
}

func (m Replacement) wasMountedWith(other volume.Volume, ids []volume.ID) bool {
	theirs := append(other.Predecessors(), other.ID)
	return other.Tags.WereMountedWith(ids...) || m.Old.Tags.WereMountedWith(theirs...) || m.Snapshot.Tags.WereMountedWith(theirs...)
}

// hasHadPlaceOf reports whether a volume came before one of the members: under the same claim or name, or by a switchover.
func hasHadPlaceOf(v volume.Volume, members []Replacement) bool {
	last := v.Tags.LastMount()
	return last.By != "" && !last.HasVariables() && slices.ContainsFunc(members, func(m Replacement) bool {
		isLater := m.Old.HasBeenMounted() && v.HasBeenMounted() && v.MountedSince().After(m.Old.MountedSince())
		return !isLater && (last.Is(m.Old.Tags.LastMount()) || last.Is(m.Snapshot.Tags.LastMount()) || m.Old.Tags.Switchover().Left(last))
	})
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

// findBackedUpWith needs no tags of a mount. It returns the other volumes of Berth's newest group of the given ones, and of any other tool's groups.
func (s *Service) findBackedUpWith(ctx context.Context, members []Replacement, ids []volume.ID) ([]volume.ID, error) {
	own, err := s.FindSnapshots(ctx, ofVolumes(ids...)...)
	if err != nil {
		return nil, err
	}
	grouped := slices.DeleteFunc(slices.Clone(own), func(each volume.Snapshot) bool { return each.Group() == "" })
	found := slices.DeleteFunc(volume.Newest(grouped).GroupVolumes(), func(id volume.ID) bool { return slices.Contains(ids, id) })
	seen := slices.Concat(ids, found)
	others, err := s.takenWith(ctx, own...)
	for _, other := range others {
		if slices.Contains(seen, other.Volume) || hasHadPlaceOf(other.Original(), members) {
			continue
		} else if isRoot, err := s.isOfRootVolume(ctx, other, own[slices.IndexFunc(own, other.WasTakenWith)]); err != nil {
			return nil, err
		} else if seen = append(seen, other.Volume); !isRoot {
			found = append(found, other.Volume)
		}
	}
	return found, err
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
	return v.IsAttachedAsRoot(), err
}
