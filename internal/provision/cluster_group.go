package provision

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// CreateGroup starts the snapshots of a VolumeGroupSnapshot, or finds those with this name.
func (c *Cluster) CreateGroup(ctx context.Context, name string, ids []volume.ID, tags volume.Tags) (volume.SnapshotSet, error) {
	// The sidecar asks again until the group is ready, and by then the volumes may be elsewhere.
	members, err := c.currentSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagGroupName: name}})
	if err == nil && len(members) > 0 {
		members, err = c.SnapshotsInGroup(ctx, members[len(members)-1].Group())
	} else if err == nil {
		members, err = c.takeGroup(ctx, name, ids, tags)
	}
	if err != nil {
		return nil, err
	} else if mismatch := volume.Mismatch(members, ids); mismatch != "" {
		return nil, problem.Conflict.Errorf("the name %q is taken by a group that %s", name, mismatch).Remedyf("choose another name")
	}
	for _, member := range members {
		err = cmp.Or(err, member.Err())
	}
	return members, err
}

func (c *Cluster) takeGroup(ctx context.Context, name string, ids []volume.ID, tags volume.Tags) (members []volume.Snapshot, _ error) {
	volumes := make([]volume.Volume, len(ids))
	for i, id := range ids {
		volumes[i].ID = id
	}
	volumes, err := c.readAgain(ctx, volumes)
	if err != nil {
		return nil, err
	}
	tags = c.tagsFor(name).Changed(tags, nil).With(volume.TagClusterGroup, "true")
	for _, v := range volumes { // each member keeps its own volume's
		tags = tags.Changed(nil, append(v.Tags.Keys(), volume.TagName))
	}
	if _, _, err := c.commonInstance(ctx, volumes); problem.KindOf(err) == problem.Conflict {
		return nil, problem.Refused.Wrap(err).Remedyf("select only claims that pods on one node are using")
	}
	started, err := c.TakeGroup(ctx, volumes, SnapshotRequest{Name: name, Tags: tags}, nil)
	for _, each := range started {
		members = append(members, each.Snapshot)
	}
	return members, err
}

// Group returns the members that exist. It fails if one of those is not among the expected, or an expected one is of another group.
func (c *Cluster) Group(ctx context.Context, id volume.GroupID, expected []volume.SnapshotID) (volume.SnapshotSet, error) {
	members, err := c.SnapshotsInGroup(ctx, id)
	if err != nil || len(expected) == 0 {
		return members, err
	}
	mismatch := func(s volume.SnapshotID, how string) error {
		return problem.Invalid.Errorf("%s is %s %s", s, how, id).Remedyf("give the IDs of all its snapshots, and no others")
	}
	for _, member := range members {
		if !slices.Contains(expected, member.ID) {
			return nil, mismatch(member.ID, "also in")
		}
	}
	for _, each := range expected {
		if slices.ContainsFunc(members, func(member volume.Snapshot) bool { return member.ID == each }) {
			continue
		}
		if found, err := c.Snapshot(ctx, each); err == nil && found.Group() == id { // the search was stale
			members = append(members, found)
		} else if err == nil {
			return nil, mismatch(each, "not in")
		} else if problem.NotFound.Ignore(err) != nil {
			return nil, err
		}
	}
	return members, nil
}

// DeleteGroup deletes every member of a VolumeGroupSnapshot.
func (c *Cluster) DeleteGroup(ctx context.Context, id volume.GroupID, expected []volume.SnapshotID) error {
	members, err := c.Group(ctx, id, expected)
	for _, member := range members {
		err = cmp.Or(err, c.ebs.DeleteSnapshot(ctx, member.ID))
	}
	return err
}

// DeleteSnapshot refuses a member of a VolumeGroupSnapshot, which would leave the others of no use.
func (c *Cluster) DeleteSnapshot(ctx context.Context, id volume.SnapshotID) error {
	if s, _ := c.Snapshot(ctx, id); s.ClusterGroup() != "" { // EC2 judges one that cannot be read
		return problem.Invalid.Errorf("%s is a member of %s", id, s.ClusterGroup()).Remedyf("delete its VolumeGroupSnapshot")
	}
	return c.ebs.DeleteSnapshot(ctx, id)
}
