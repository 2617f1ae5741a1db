package controller

import (
	"context"
	"errors"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// ControllerExpandVolume grows a volume, and returns once the new size can be used.
func (s *Service) ControllerExpandVolume(ctx context.Context, request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	id, idErr := wire.VolumeID(request.GetVolumeId())
	capacity, capacityErr := parseCapacity(request.GetCapacityRange())
	if capacityErr == nil && capacity.required == 0 {
		capacityErr = wire.Missing("required capacity")
	}
	if err := firstProblem(idErr, capacityErr); err != nil {
		return nil, err
	}
	v, err := s.modify(ctx, id, volume.Change{Size: capacity.size()})
	switch {
	case err != nil:
		return nil, withSizeCode(withFinalCode(err))
	case !capacity.allows(v.Size):
		return nil, outOfRange(problem.Invalid.Errorf("%s is %s, which is over the limit, and volumes cannot shrink", id, v.Size))
	}
	return &csi.ControllerExpandVolumeResponse{
		CapacityBytes:         int64(v.Size.Bytes()),
		NodeExpansionRequired: request.GetVolumeCapability().GetBlock() == nil,
	}, nil
}

// ControllerModifyVolume applies a VolumeAttributesClass.
func (s *Service) ControllerModifyVolume(ctx context.Context, request *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	_, err := s.Modify(ctx, request.GetVolumeId(), request.GetMutableParameters(), provision.ClaimNames{}, 0)
	return &csi.ControllerModifyVolumeResponse{}, withFinalCode(err)
}

// Modify applies the parameters of a VolumeAttributesClass, or the same ones from a claim's annotations.
// The claim's names are for tags, unless the parameters have them. If size is set, a modification also grows the volume.
// It returns what the volume then is, or the zero Shape if the parameters say nothing of that.
func (s *Service) Modify(ctx context.Context, handle string, parameters map[string]string, claim provision.ClaimNames, size volume.GiB) (shape volume.Shape, _ error) {
	id, idErr := wire.VolumeID(handle)
	class, classErr := parameter.ParseAttributesClass(parameters)
	tags, tagsErr := class.TagChange(ctx, claim)
	if err := firstProblem(idErr, classErr, tagsErr); err != nil {
		return shape, err
	}
	var modify func() error
	if class.Performance != (volume.Performance{}) {
		modify = func() error {
			v, err := s.modify(ctx, id, volume.Change{Size: size, Performance: class.Performance})
			shape = v.Shape()
			return err
		}
	}
	err := s.Cloud.ChangeTags(ctx, id, tags, modify)
	if err == nil && modify == nil && len(tags.Add)+len(tags.Remove) == 0 {
		_, err = s.Cloud.Volume(ctx, id) // nothing else has shown that it exists
	}
	return shape, err
}

func (s *Service) modify(ctx context.Context, id volume.ID, c volume.Change) (volume.Volume, error) {
	return s.coalescer.do(ctx, id, c, func(merged volume.Change) (volume.Volume, error) {
		return s.Cloud.Modify(ctx, id, merged, provision.ClampIOPS)
	})
}

// withFinalCode tells the resizer that a refused change is not under way, so that the user can correct the request.
// It takes ResourceExhausted and Unavailable to mean that it may be, and FailedPrecondition that the pod must stop first.
func withFinalCode(err error) error {
	if kind := problem.KindOf(err); err != nil && (kind == problem.Exhausted || errors.Is(err, volume.ErrAnotherChange)) {
		return wire.WithCode(codes.Internal, err)
	}
	return err
}
