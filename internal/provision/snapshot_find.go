package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// AllSnapshots returns the account's snapshots in the region, newest first.
func (s *Service) AllSnapshots(ctx context.Context) ([]volume.Snapshot, error) {
	return s.currentSnapshots(ctx, "", volume.SnapshotSelector{})
}

// currentSnapshots searches, newest first, on reads that must show what this host has just taken of a volume or, with no ID, of any.
func (s *Service) currentSnapshots(ctx context.Context, of volume.ID, selectors ...volume.SnapshotSelector) ([]volume.Snapshot, error) {
	if err := s.ebs.AwaitNewSnapshots(ctx, of); err != nil {
		return nil, err
	}
	found, err := s.FindSnapshots(ctx, selectors...)
	return volume.NewestFirst(found), err
}

func ofVolumes(ids ...volume.ID) (selectors []volume.SnapshotSelector) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		selectors = append(selectors, volume.SnapshotSelector{Volume: id})
	}
	return selectors
}

// SnapshotsOf returns the snapshots of a volume and of its predecessors, newest first. The volume may have been deleted.
// A name that no volume has now gives those of every volume that had it. To find none is no error.
func (s *Service) SnapshotsOf(ctx context.Context, ref volume.Ref) ([]volume.Snapshot, error) {
	v, err := s.Resolve(ctx, ref)
	switch {
	case err == nil:
		return s.currentSnapshots(ctx, v.ID, ofVolumes(append(v.Predecessors(), v.ID)...)...)
	case problem.KindOf(err) != problem.NotFound:
		return nil, err
	case ref.ID == "":
		return s.snapshotsOfFormerName(ctx, ref.Name)
	}
	own, err := s.currentSnapshots(ctx, ref.ID, ofVolumes(ref.ID)...)
	if err != nil {
		return nil, err
	}
	earlier, err := s.FindSnapshots(ctx, ofVolumes(predecessorsOf(own)...)...)
	return volume.NewestFirst(append(own, earlier...)), err
}

func predecessorsOf(snapshots []volume.Snapshot) (ids []volume.ID) {
	for _, each := range snapshots {
		ids = append(ids, each.Predecessors()...)
	}
	return ids
}

func (s *Service) snapshotsOfFormerName(ctx context.Context, name string) ([]volume.Snapshot, error) {
	selectors := append(volume.SnapshotsOfName(name, volume.Selector{}), volume.SnapshotSelector{Tags: volume.Named(name).Tags})
	named, err := s.currentSnapshots(ctx, "", selectors...)
	if err != nil {
		return nil, err
	}
	named = slices.DeleteFunc(named, func(each volume.Snapshot) bool { return !each.IsOfVolumeNamed(name) })
	predecessors := predecessorsOf(named)
	ids := slices.Clone(predecessors)
	for _, each := range named {
		if !each.IsCopy() {
			ids = append(ids, each.Volume)
		}
	}
	// A snapshot that notes no name may still be the volume's newest. One that notes another is from before or after a rename.
	others, err := s.FindSnapshots(ctx, ofVolumes(ids...)...)
	others = slices.DeleteFunc(others, func(each volume.Snapshot) bool {
		return each.VolumeName() != "" && !slices.Contains(predecessors, each.Volume)
	})
	return volume.NewestFirst(append(named, others...)), err
}

// SnapshotsInGroup returns the members of a group that still exist. There are fewer than [volume.Snapshot.GroupSize] if some were deleted.
func (s *Service) SnapshotsInGroup(ctx context.Context, id volume.GroupID) ([]volume.Snapshot, error) {
	read := func() ([]volume.Snapshot, error) {
		found, err := s.FindSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagGroup: string(id)}})
		return slices.DeleteFunc(volume.NewestFirst(found), func(each volume.Snapshot) bool { return each.Group() != id }), err
	}
	members, err := read()
	switch {
	case err != nil || len(members) > 0 && len(members) >= members[0].GroupSize():
		return members, err
	case len(members) == 0:
		err = s.ebs.AwaitNewSnapshots(ctx, "")
	default: // a read may show only some members of a new group
		err = s.ebs.AwaitConsistency(ctx, slices.MinFunc([]time.Time{members[0].Started, time.Now()}, time.Time.Compare))
	}
	if err != nil {
		return nil, err
	}
	return read()
}

// ResolveSnapshot finds what a person means: one snapshot by its ID or name, or a group's members by the group's.
func (s *Service) ResolveSnapshot(ctx context.Context, text string) ([]volume.Snapshot, error) {
	ref, err := volume.ParseSnapshotRef(text)
	switch {
	case err != nil:
		return nil, err
	case ref.ID != "":
		found, err := s.Snapshot(ctx, ref.ID)
		if err != nil {
			return nil, err
		}
		return []volume.Snapshot{found}, nil
	case ref.Group != "":
		members, err := s.SnapshotsInGroup(ctx, ref.Group)
		if err == nil && len(members) == 0 {
			err = problem.NotFound.Errorf("%s does not exist in %s", ref.Group, s.Region()).Remedyf("berth snapshots lists the groups")
		}
		return members, err
	}
	return s.snapshotsNamed(ctx, ref.Name)
}

func (s *Service) snapshotsNamed(ctx context.Context, name string) ([]volume.Snapshot, error) {
	named := volume.SnapshotSelector{Tags: volume.Named(name).Tags}
	found, err := s.FindSnapshots(ctx, named)
	if err == nil && len(found) == 0 {
		found, err = s.currentSnapshots(ctx, "", named)
	}
	// A group counts once.
	found = slices.CompactFunc(volume.NewestFirst(found), func(a, b volume.Snapshot) bool { return a.Group() != "" && a.Group() == b.Group() })
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, problem.NotFound.Errorf("no snapshot in %s is named %q", s.Region(), name).Remedyf("berth snapshots lists them, with their IDs and names")
	case len(found) > 1:
		return nil, problem.Conflict.Errorf("%d snapshots are named %q: %s", len(found), name, listSnapshots(found)).Remedyf("use the ID of the one you mean")
	case found[0].Group() != "":
		return s.SnapshotsInGroup(ctx, found[0].Group())
	}
	return found, nil
}

func listSnapshots(snapshots []volume.Snapshot) string {
	const most = 10
	var words []string
	for _, each := range snapshots[:min(len(snapshots), most)] {
		words = append(words, fmt.Sprintf("%s (%s UTC)", cmp.Or(string(each.Group()), string(each.ID)+" of "+string(each.Volume)), each.Started.UTC().Format(time.DateTime)))
	}
	if len(snapshots) > most {
		words = append(words, "and older ones")
	}
	return strings.Join(words, ", ")
}
