package controller

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// CreateSnapshot starts a snapshot. The sidecar repeats the call until it is ready.
func (s *Service) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	if request.GetName() == "" {
		return nil, wire.Missing("name")
	}
	id, idErr := wire.VolumeID(request.GetSourceVolumeId())
	class, classErr := parameter.ParseSnapshotClass(request.GetParameters())
	r, tagsErr := class.Request(ctx, s.Tagging)
	if err := firstProblem(idErr, classErr, tagsErr); err != nil {
		return nil, err
	}
	r.Name, r.Volume = request.GetName(), id
	snapshot, err := s.Cloud.CreateSnapshot(ctx, r)
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: snapshotToCSI(snapshot)}, nil
}

// DeleteSnapshot deletes a snapshot, unless it is a member of a VolumeGroupSnapshot.
func (s *Service) DeleteSnapshot(ctx context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	id, err := wire.SnapshotID(request.GetSnapshotId())
	if err != nil {
		return &csi.DeleteSnapshotResponse{}, problem.NotFound.Ignore(err)
	}
	return &csi.DeleteSnapshotResponse{}, s.Cloud.DeleteSnapshot(ctx, id)
}

// GetSnapshot reads one snapshot.
func (s *Service) GetSnapshot(ctx context.Context, request *csi.GetSnapshotRequest) (*csi.GetSnapshotResponse, error) {
	snapshot, err := s.snapshot(ctx, request.GetSnapshotId())
	if err != nil {
		return nil, err
	}
	return &csi.GetSnapshotResponse{Snapshot: snapshotToCSI(snapshot)}, nil
}

func (s *Service) snapshot(ctx context.Context, text string) (volume.Snapshot, error) {
	id, err := wire.SnapshotID(text)
	if err != nil {
		return volume.Snapshot{}, err
	}
	return s.Cloud.Snapshot(ctx, id)
}

// ListSnapshots lists the account's snapshots, whoever took them. Asked by ID, it also finds a shared one.
func (s *Service) ListSnapshots(ctx context.Context, request *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	page, next, err := s.snapshots.page(request, lister[volume.Snapshot]{
		scope: request.GetSnapshotId() + "/" + request.GetSourceVolumeId(),
		id:    func(s volume.Snapshot) string { return string(s.ID) },
		read:  func() ([]volume.Snapshot, error) { return s.matchingSnapshots(ctx, request) },
	})
	if problem.NotFound.Ignore(err) != nil {
		return nil, err
	}
	response := &csi.ListSnapshotsResponse{NextToken: next}
	for _, snapshot := range page {
		response.Entries = append(response.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: snapshotToCSI(snapshot)})
	}
	return response, nil
}

func (s *Service) matchingSnapshots(ctx context.Context, request *csi.ListSnapshotsRequest) (all []volume.Snapshot, err error) {
	var selector volume.SnapshotSelector
	if source := request.GetSourceVolumeId(); source != "" {
		if selector.Volume, err = wire.VolumeID(source); err != nil {
			return nil, err
		}
	}
	if request.GetSnapshotId() != "" {
		snapshot, err := s.snapshot(ctx, request.GetSnapshotId())
		if err != nil || selector.Volume != "" && selector.Volume != snapshot.Volume {
			return nil, err
		}
		return []volume.Snapshot{snapshot}, nil
	}
	for snapshot, err := range s.Cloud.Snapshots(ctx, selector) {
		if err != nil {
			return nil, err
		}
		if snapshot.ClusterGroup() == "" {
			snapshot.Tags = nil // they would be most of the listing's memory
		}
		all = append(all, snapshot)
	}
	return all, nil
}

func snapshotToCSI(s volume.Snapshot) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId:     string(s.ID),
		SourceVolumeId: string(s.Volume),
		SizeBytes:      int64(s.Size.Bytes()),
		CreationTime:   timestamppb.New(s.Started),
		ReadyToUse:     s.State == volume.SnapshotCompleted,

		GroupSnapshotId: string(s.ClusterGroup()),
	}
}
