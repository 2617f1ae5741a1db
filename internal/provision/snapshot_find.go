package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// AllSnapshots returns the account's snapshots in the region, newest first.
func (s *Service) AllSnapshots(ctx context.Context) ([]volume.Snapshot, error) {
	return s.currentSnapshots(ctx, volume.SnapshotSelector{})
}

// currentSnapshots searches, newest first. It adds what this host has just taken, if the reads do not show that yet.
func (s *Service) currentSnapshots(ctx context.Context, selectors ...volume.SnapshotSelector) ([]volume.Snapshot, error) {
	taken := slices.DeleteFunc(s.ebs.NewSnapshots(), func(each volume.Snapshot) bool {
		return !slices.ContainsFunc(selectors, func(selector volume.SnapshotSelector) bool { return selector.Matches(each) })
	})
	found, err := s.FindSnapshots(ctx, selectors...)
	if err != nil {
		return nil, err
	}
	return volume.NewestFirst(append(found, taken...)), nil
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
	case err == nil && v.IsPending() && ref.ID == "": // others may have had the name since its attempt
		return s.snapshotsOfFormerName(ctx, ref.Name)
	case err == nil:
		return s.currentSnapshots(ctx, ofVolumes(append(v.Predecessors(), v.ID)...)...)
	case problem.KindOf(err) != problem.NotFound:
		return nil, err
	case ref.ID == "":
		return s.snapshotsOfFormerName(ctx, ref.Name)
	}
	own, err := s.currentSnapshots(ctx, ofVolumes(ref.ID)...)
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
	mountedBy := LastMountedBy(volume.MountBy(volume.Named(name), "")) // a mount under a new name tags the newest snapshot
	selectors := append(volume.SnapshotsOfName(name, volume.Selector{}), volume.SnapshotSelector{Tags: volume.Named(name).Tags}, volume.SnapshotSelector{Tags: mountedBy.Tags})
	named, err := s.currentSnapshots(ctx, selectors...)
	if err != nil {
		return nil, err
	}
	named = slices.DeleteFunc(named, func(each volume.Snapshot) bool {
		return !each.IsOfVolumeNamed(name) && !mountedBy.MatchesTags(each.Tags)
	})
	if ofUsed := slices.DeleteFunc(slices.Clone(named), func(each volume.Snapshot) bool { return each.Tags[volume.TagPending] != "" }); len(ofUsed) > 0 {
		named = ofUsed
	}
	ids := predecessorsOf(named)
	for _, each := range named {
		if !each.IsCopy() {
			ids = append(ids, each.Volume)
		}
	}
	// A snapshot that notes no name, or the one after a rename, may be the volume's newest.
	others, err := s.FindSnapshots(ctx, ofVolumes(ids...)...)
	return volume.NewestFirst(append(named, others...)), err
}

// SnapshotsInGroup returns the members of a group that still exist. There are fewer than [volume.Snapshot.GroupSize] if some were deleted.
func (s *Service) SnapshotsInGroup(ctx context.Context, id volume.GroupID) ([]volume.Snapshot, error) {
	read := func() (volume.SnapshotSet, error) {
		found, err := s.currentSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagGroup: string(id)}})
		return slices.DeleteFunc(found, func(each volume.Snapshot) bool { return each.Group() != id }), err
	}
	members, err := read()
	if err != nil || len(members) == 0 || members.IsWhole() {
		return members, err
	}
	// A read may show only some members of a new group.
	if err := s.ebs.AwaitConsistency(ctx, slices.MinFunc([]time.Time{members[0].Started, time.Now()}, time.Time.Compare)); err != nil {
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

// ResolveSource finds the one snapshot that the volume with this name is to be made from. Of a group, that is the member whose volume had the name.
func (s *Service) ResolveSource(ctx context.Context, ref volume.SnapshotRef, name string) (volume.SnapshotID, error) {
	if ref.ID != "" {
		return ref.ID, nil
	}
	found, err := s.ResolveSnapshot(ctx, ref.String())
	switch {
	case problem.KindOf(err) == problem.NotFound:
		return s.deletedSourceOf(ctx, name, err)
	case err != nil:
		return "", err
	case found[0].Group() == "":
		return found[0].ID, nil
	}
	var members []string
	for _, member := range found {
		if member.VolumeName() == name {
			return member.ID, nil
		}
		members = append(members, fmt.Sprintf("%s of %s", member.ID, cmp.Or(member.VolumeName(), string(member.Volume))))
	}
	return "", problem.Invalid.Errorf("%q is a group, which has %s", ref, strings.Join(members, ", ")).Remedyf("give the ID of the member to restore")
}

// deletedSourceOf lets the repeat of a restore succeed once its snapshot, and so that snapshot's name, has been deleted.
// A successor has another snapshot, and its predecessor's may have gone too.
func (s *Service) deletedSourceOf(ctx context.Context, name string, notFound error) (volume.SnapshotID, error) {
	if v, err := s.Resolve(ctx, volume.Ref{Name: name}); err == nil && v.Source.Snapshot != "" {
		if _, err := s.Snapshot(ctx, v.Source.Snapshot); problem.KindOf(err) == problem.NotFound || v.Replaces() != "" {
			progress.Notef(ctx, "%v, but %s was restored earlier, from %s", notFound.Error(), v.ID, v.Source.Snapshot)
			return v.Source.Snapshot, nil
		}
	}
	return "", notFound
}

func (s *Service) snapshotsNamed(ctx context.Context, name string) ([]volume.Snapshot, error) {
	found, err := s.currentSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Named(name).Tags})
	// A group counts once.
	found = slices.CompactFunc(found, func(a, b volume.Snapshot) bool { return a.Group() != "" && a.Group() == b.Group() })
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
