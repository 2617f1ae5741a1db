package provision

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// CheckSnapshot finds what would stop a snapshot of one volume, or a group of several. It changes nothing.
func (s *Service) CheckSnapshot(ctx context.Context, volumes []volume.Volume, r SnapshotRequest) (err error) {
	if len(volumes) == 1 {
		_, _, err = s.planSnapshot(ctx, volumes[0], r)
	} else {
		_, err = s.planGroup(ctx, volumes, r)
	}
	return err
}

// TakeGroup starts snapshots of several volumes of one instance, which show them all at one instant. It does not wait for
// them to complete. It returns them in the order of the volumes. revisions stands in for the request's one.
func (s *Service) TakeGroup(ctx context.Context, volumes []volume.Volume, r SnapshotRequest, revisions map[volume.ID]volume.Revision) ([]StartedSnapshot, error) {
	began := time.Now()
	members, joined, err := s.tryGroup(ctx, volumes, r)
	if errors.Is(err, ebs.ErrAttachmentsChanged) {
		progress.Notef(ctx, "%s; trying once more when reads must show that", err.Error())
		if err := s.ebs.AwaitConsistency(ctx, time.Now()); err != nil {
			return nil, err
		}
		if volumes, err = s.readAgain(ctx, volumes); err != nil {
			return nil, err
		}
		members, joined, err = s.tryGroup(ctx, volumes, r)
	}
	if err != nil {
		return nil, err
	}
	started := make([]StartedSnapshot, len(volumes))
	for i, v := range volumes {
		started[i] = StartedSnapshot{members[slices.IndexFunc(members, func(each volume.Snapshot) bool { return each.Volume == v.ID })], joined}
		if err := s.accept(started[i], began, revisions[v.ID]); err != nil {
			return nil, err
		}
	}
	return started, nil
}

func (s *Service) tryGroup(ctx context.Context, volumes []volume.Volume, r SnapshotRequest) (_ []volume.Snapshot, joined bool, _ error) {
	request, err := s.planGroup(ctx, volumes, r)
	if err != nil {
		return nil, false, err
	}
	return s.ebs.CreateOrJoinGroup(ctx, request)
}

func (s *Service) planGroup(ctx context.Context, volumes []volume.Volume, r SnapshotRequest) (request ebs.GroupRequest, _ error) {
	name, given, err := r.nameAndTags(volumes...)
	if err := cmp.Or(err, volume.CheckDistinct(volumes)); err != nil {
		return request, err
	}
	if request.Tags, err = volume.GroupTags(volume.NewGroupID(), name, volumes, given); err != nil {
		return request, err
	}
	if err := s.checkNameKind(ctx, r, true); err != nil {
		return request, err
	}
	volumes, holder, err := s.commonInstance(ctx, volumes)
	if err != nil {
		return request, err
	}
	instance, err := s.Instance(ctx, holder)
	if err != nil {
		return request, err
	}
	for _, v := range volumes {
		request.Volumes = append(request.Volumes, v.ID)
	}
	request.GroupPlan, err = volume.PlanGroup(volumes, instance)
	return request, err
}

// commonInstance returns the instance that has all the volumes, and the volumes as last read. A read that shows none may be stale, so it is checked.
func (s *Service) commonInstance(ctx context.Context, volumes []volume.Volume) (_ []volume.Volume, holder volume.InstanceID, err error) {
	if holder, err = volume.CommonInstance(volumes); err == nil {
		return volumes, holder, nil
	}
	end := progress.Beginf(ctx, progress.Wait, "to be sure where the volumes are attached, as reads can be stale")
	defer func() { end(err) }()
	for began, isLast := time.Now(), false; err != nil && !isLast; {
		if err := pause.For(ctx, poll.MaxInterval/4); err != nil {
			return nil, "", err
		}
		isLast = s.ebs.IsConsistentWith(began)
		if volumes, err = s.readAgain(ctx, volumes); err != nil {
			return nil, "", err
		}
		holder, err = volume.CommonInstance(volumes)
	}
	return volumes, holder, err
}

func (s *Service) readAgain(ctx context.Context, volumes []volume.Volume) ([]volume.Volume, error) {
	var reads errgroup.Group
	again := make([]volume.Volume, len(volumes))
	for i, v := range volumes {
		reads.Go(func() (err error) {
			again[i], err = s.Volume(ctx, v.ID)
			return err
		})
	}
	return again, reads.Wait()
}

// AwaitSnapshots waits until all the snapshots can be restored, and returns them in the same order.
func (s *Service) AwaitSnapshots(ctx context.Context, snapshots []volume.Snapshot) ([]volume.Snapshot, error) {
	waits, ctx := errgroup.WithContext(ctx)
	completed := make([]volume.Snapshot, len(snapshots))
	for i, each := range snapshots {
		waits.Go(func() (err error) {
			completed[i], err = s.AwaitSnapshot(ctx, each.ID)
			if group := each.Group(); group != "" && problem.KindOf(err) == problem.Failed {
				return problem.WithRemedy(err, "its whole group is of no use: run berth delete %s, and take another", group)
			}
			return err
		})
	}
	return completed, waits.Wait()
}
