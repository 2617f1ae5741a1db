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

// GroupControllerGetCapabilities lists the calls on groups.
func (s *Service) GroupControllerGetCapabilities(context.Context, *csi.GroupControllerGetCapabilitiesRequest) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	rpc := &csi.GroupControllerServiceCapability_RPC{Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{{Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: rpc}}}}, nil
}

// CreateVolumeGroupSnapshot starts snapshots of several volumes at one instant. The sidecar repeats the call until all are ready.
func (s *Service) CreateVolumeGroupSnapshot(ctx context.Context, request *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	if request.GetName() == "" {
		return nil, wire.Missing("name")
	} else if len(request.GetSourceVolumeIds()) == 0 {
		return nil, wire.Missing("source volume IDs")
	}
	ids, idErr := parseEach(request.GetSourceVolumeIds(), wire.VolumeID)
	tags, tagsErr := parameter.GroupSnapshotTags(ctx, request.GetParameters(), s.Tagging)
	if err := firstProblem(idErr, tagsErr); err != nil {
		return nil, err
	}
	members, err := s.Cloud.CreateGroup(ctx, request.GetName(), ids, tags)
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: groupToCSI(members)}, nil
}

// GetVolumeGroupSnapshot reads a group.
func (s *Service) GetVolumeGroupSnapshot(ctx context.Context, request *csi.GetVolumeGroupSnapshotRequest) (*csi.GetVolumeGroupSnapshotResponse, error) {
	id, expected, err := parseGroup(request.GetGroupSnapshotId(), request.GetSnapshotIds())
	if err != nil {
		return nil, err
	}
	members, err := s.Cloud.Group(ctx, id, expected)
	if err == nil && len(members) < max(len(expected), 1) {
		err = problem.NotFound.Errorf("%s, or a member of it, does not exist in %s", id, s.Cloud.Region())
	}
	if err != nil {
		return nil, err
	}
	return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: groupToCSI(members)}, nil
}

// DeleteVolumeGroupSnapshot deletes all of a group's snapshots.
func (s *Service) DeleteVolumeGroupSnapshot(ctx context.Context, request *csi.DeleteVolumeGroupSnapshotRequest) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	id, expected, err := parseGroup(request.GetGroupSnapshotId(), request.GetSnapshotIds())
	if err != nil {
		return &csi.DeleteVolumeGroupSnapshotResponse{}, problem.NotFound.Ignore(err)
	}
	return &csi.DeleteVolumeGroupSnapshotResponse{}, s.Cloud.DeleteGroup(ctx, id, expected)
}

func parseGroup(text string, snapshots []string) (volume.GroupID, []volume.SnapshotID, error) {
	id, isGroup := volume.ParseGroupID(text)
	if text == "" {
		return "", nil, wire.Missing("group snapshot ID")
	} else if !isGroup {
		return "", nil, problem.NotFound.Errorf("%.80q is not the ID of a group", text)
	}
	members, err := parseEach(snapshots, volume.ParseSnapshotID)
	return id, members, err
}

func parseEach[Value any](texts []string, parse func(string) (Value, error)) ([]Value, error) {
	values := make([]Value, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func groupToCSI(members volume.SnapshotSet) *csi.VolumeGroupSnapshot {
	group := &csi.VolumeGroupSnapshot{GroupSnapshotId: string(members[0].Group()), CreationTime: timestamppb.New(members[0].Started), ReadyToUse: members.IsComplete()}
	for _, member := range members {
		snapshot := snapshotToCSI(member)
		snapshot.GroupSnapshotId = group.GetGroupSnapshotId()
		group.Snapshots = append(group.Snapshots, snapshot)
	}
	return group
}
