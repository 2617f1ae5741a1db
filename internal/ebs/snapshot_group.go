package ebs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// GroupRequest describes snapshots to take of several volumes at one instant.
type GroupRequest struct {
	volume.GroupPlan
	Volumes []volume.ID
	// Tags come from [volume.GroupTags]. The name in them identifies the request: repeating it returns the same group.
	Tags volume.Tags
}

func (r GroupRequest) name() string       { return r.Tags[volume.TagGroupName] }
func (r GroupRequest) id() volume.GroupID { return volume.GroupID(r.Tags[volume.TagGroup]) }
func (r GroupRequest) query() query       { return byTag(volume.TagGroupName, r.name()) }

// ErrAttachmentsChanged marks a group that failed, and left nothing, because the plan did not fit the instance's attachments.
var ErrAttachmentsChanged = errors.New("the instance's attachments may have just changed")

// CreateOrJoinGroup starts a group of exactly the given volumes, or finds the one with
// this name. It also reports whether another request had started the group.
func (c *Client) CreateOrJoinGroup(ctx context.Context, request GroupRequest) (members []volume.Snapshot, joined bool, err error) {
	if err := cmp.Or(volume.ValidateName(request.name()), request.Tags.Validate()); err != nil {
		return nil, false, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	release, err := c.locks.lock(ctx, snapshotWith(request.query()))
	if err != nil {
		return nil, false, err
	}
	defer release()
	end := progress.Beginf(ctx, progress.Snapshot, "%s as %q", strings.Join(texts(request.Volumes), " and "), request.name())
	defer func() { end(err) }()

	members, _, err = findOrSend(ctx,
		func() ([]volume.Snapshot, bool, error) { return c.groupNamed(ctx, request) },
		func() ([]volume.Snapshot, error) { return c.sendGroup(ctx, request) })
	if err != nil {
		return nil, false, err
	}
	joined = len(members) > 0 && members[0].Group() != "" && members[0].Group() != request.id()
	switch mismatch := volume.Mismatch(members, request.Volumes); {
	case mismatch == "":
		return members, joined, nil
	case joined:
		return nil, true, problem.Conflict.Errorf("the snapshot name %q is taken by %s, which %s", request.name(), members[0].Group(), mismatch).Remedyf("choose another name")
	default:
		return nil, false, c.discardGroup(ctx, members, mismatch)
	}
}

// discardGroup deletes a group that this request has just taken of the wrong volumes. It always returns an error.
func (c *Client) discardGroup(ctx context.Context, members []volume.Snapshot, mismatch string) error {
	var left []string
	var failure error
	for _, s := range members {
		if err := c.DeleteSnapshot(ctx, s.ID); err != nil {
			left, failure = append(left, string(s.ID)), err
		}
	}
	if failure != nil {
		return problem.KindOf(failure).Errorf("the group that EC2 took %s, and of its snapshots %s could not be deleted: %w", mismatch, strings.Join(left, " and "), failure).
			Remedyf("delete what is left with berth delete, and try again")
	}
	return problem.Unavailable.Errorf("the group that EC2 took %s, so it was deleted again (%w)", mismatch, ErrAttachmentsChanged).
		Remedyf("try again while nothing attaches or detaches a volume there")
}

// groupNamed stands in for the client token that CreateSnapshots lacks. Of this request's own
// group it returns all that EC2 took, which may include volumes that were not asked for.
func (c *Client) groupNamed(ctx context.Context, request GroupRequest) (_ []volume.Snapshot, found bool, _ error) {
	q := request.query()
	for seen := c.snapshots.Read(ctx, q); ; seen = c.snapshots.Poll(ctx, q, time.Now().Add(poll.MaxInterval/4)) {
		if seen.Err != nil {
			return nil, false, seen.Err
		}
		read, members := c.pending.readAt(seen.Began), pickGroup(seen.Value, request.id())
		earlier := c.pending.get(snapshotWith(q), read)
		// Without an answer, only a late read shows for sure that there are no further members.
		isWhole := len(members) > 0 && volume.Mismatch(members, request.Volumes) == "" && (members[0].Group() != request.id() || earlier.Unanswered.IsZero())
		if isWhole || read.reflects(earlier.latest()) {
			return members, len(members) > 0, nil
		}
	}
}

// pickGroup returns the snapshots that carry the given ID or, if none does, the members of the oldest group.
func pickGroup(named []volume.Snapshot, own volume.GroupID) []volume.Snapshot {
	if ours := slices.DeleteFunc(slices.Clone(named), func(s volume.Snapshot) bool { return s.Tags[volume.TagGroup] != string(own) }); len(ours) > 0 {
		return ours
	}
	for _, set := range slices.Backward(volume.Sets(named)) {
		if set[0].Group() != "" {
			return set
		}
	}
	return nil
}

func (c *Client) sendGroup(ctx context.Context, request GroupRequest) (members []volume.Snapshot, _ error) {
	made, err := send(ctx, c.pending, snapshotWith(request.query()), opCreate, c.api.CreateSnapshots, &ec2.CreateSnapshotsInput{
		InstanceSpecification: &types.InstanceSpecification{
			InstanceId: optionalText(request.Instance), ExcludeBootVolume: aws.Bool(!request.WithRoot), ExcludeDataVolumeIds: texts(request.Excluded),
		},
		CopyTagsFromSource: types.CopyTagsFromSourceVolume,
		Description:        aws.String("Taken by Berth as " + string(request.id())),
		TagSpecifications:  tagsAtCreation(types.ResourceTypeSnapshot, request.Tags),
	}, nil)
	if code := api.CodeOf(err); code == api.CodeInvalidValue || code == api.CodeVolumeNotFound { // as for an excluded volume that has left
		err = problem.Unavailable.Errorf("%w (%w)", err, ErrAttachmentsChanged).Remedyf("try again")
	}
	if err != nil {
		return nil, fmt.Errorf("snapshot the volumes of %s: %w", request.Instance, err)
	}
	for _, info := range made.Snapshots {
		s := toSnapshot(types.Snapshot{
			SnapshotId: info.SnapshotId, VolumeId: info.VolumeId, State: info.State, VolumeSize: info.VolumeSize,
			Encrypted: info.Encrypted, StartTime: info.StartTime, Tags: fromTags(toTags(info.Tags).Changed(request.Tags, nil)),
		})
		c.pending.recordReply(creationOf(s.ID), opCreate, func(r *reply) { r.Snapshot = s })
		members = append(members, s)
	}
	return members, nil
}

// LockedSnapshots returns when the lock of each locked snapshot in the region ends.
func (c *Client) LockedSnapshots(ctx context.Context) (map[volume.SnapshotID]time.Time, error) {
	locks, request := map[volume.SnapshotID]time.Time{}, &ec2.DescribeLockedSnapshotsInput{}
	for lock, err := range api.Pages(ctx, c.api.DescribeLockedSnapshots, request, &request.NextToken,
		func(page *ec2.DescribeLockedSnapshotsOutput) ([]types.LockedSnapshotsInfo, *string) {
			return page.Snapshots, page.NextToken
		}) {
		if err != nil {
			return nil, err
		} else if lock.LockState != types.LockStateExpired {
			locks[text[volume.SnapshotID](lock.SnapshotId)] = aws.ToTime(lock.LockExpiresOn)
		}
	}
	return locks, nil
}
