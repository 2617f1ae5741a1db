package controller

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// ControllerPublishVolume attaches a volume, and passes the node its evidence.
func (s *Service) ControllerPublishVolume(ctx context.Context, request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	if volume.IsNodeLocal(request.GetVolumeId()) {
		return s.publishNodeLocal(ctx, request)
	}
	id, idErr := wire.VolumeID(request.GetVolumeId())
	node, nodeErr := wire.NodeID(request.GetNodeId())
	_, useErr := wire.ParseCapability(request.GetVolumeCapability())
	attributes, attributesErr := parameter.ParseAttributes(request.GetVolumeContext())
	if err := firstProblem(idErr, nodeErr, useErr, attributesErr); err != nil {
		return nil, err
	}
	attached, err := s.Cloud.Attach(ctx, id, node, attributes.BlockUntilInitialized)
	if err != nil {
		return nil, err
	}
	s.detaches.end(attachment{id, node})
	return &csi.ControllerPublishVolumeResponse{PublishContext: wire.PublishContext(attached.Evidence())}, nil
}

// ControllerUnpublishVolume detaches a volume from the named node, and from no other.
func (s *Service) ControllerUnpublishVolume(ctx context.Context, request *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	if volume.IsNodeLocal(request.GetVolumeId()) {
		s.unpublishNodeLocal(request)
		return &csi.ControllerUnpublishVolumeResponse{}, nil
	}
	id, idErr := wire.VolumeID(request.GetVolumeId())
	node, nodeErr := wire.NodeID(request.GetNodeId())
	if err := firstProblem(idErr, nodeErr); err != nil {
		return &csi.ControllerUnpublishVolumeResponse{}, problem.NotFound.Ignore(err)
	}
	s.detaches.begin(attachment{id, node})
	if err := s.Cloud.Detach(ctx, id, node); err != nil {
		return nil, err
	}
	s.detaches.end(attachment{id, node})
	return &csi.ControllerUnpublishVolumeResponse{}, nil
}

// firstProblem puts a fault in the request before an ID that cannot exist.
func firstProblem(errs ...error) error {
	for _, err := range errs {
		if problem.NotFound.Ignore(err) != nil {
			return err
		}
	}
	return cmp.Or(errs...)
}
