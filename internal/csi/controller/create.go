package controller

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// CreateVolume makes a blank volume, a restore or a clone, or finds the one made before.
func (s *Service) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	r, err := parseCreateRequest(ctx, request, s.Tagging)
	if err != nil {
		return nil, err
	}
	if s.TagsFromLabels != nil && r.Claim.Name != "" { // a policy may demand them from the start
		tags, err := s.TagsFromLabels(ctx, r.Claim)
		if problem.NotFound.Ignore(err) != nil { // the volume of a claim that has gone may yet have to be found, to be deleted
			return nil, wire.WithCode(codes.Aborted, err)
		}
		r.Tags = r.Tags.Changed(tags, nil)
	}
	v, err := s.Cloud.CreateVolume(ctx, r.ClusterVolumeRequest)
	switch kind := problem.KindOf(err); {
	case kind == problem.Denied, kind == problem.Failed:
		// These can come after EC2 accepted the request. Given a final code, the
		// provisioner would forget a claim that is deleted, and leak its volume.
		return nil, wire.WithCode(codes.Aborted, err)
	case err != nil:
		return nil, withSizeCode(err)
	case !r.capacity.allows(v.Size):
		return nil, problem.Conflict.Errorf("%q already exists as %s, whose %s is over the limit", r.Name, v.ID, v.Size)
	}
	made := summarize(v).toCSI()
	made.ContentSource, made.VolumeContext = request.GetVolumeContentSource(), r.attributes.Context()
	// These are for a node that the AWS controller publishes the volume to.
	if !v.Source.IsBlank() {
		made.VolumeContext[wire.KeyOrigin] = string(volume.OriginCopy)
	} else if r.Purpose == volume.PurposeBlock {
		made.VolumeContext[wire.KeyPurpose] = string(r.Purpose)
	}
	return &csi.CreateVolumeResponse{Volume: made}, nil
}

// DeleteVolume deletes a volume that is not attached.
func (s *Service) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	id, err := wire.VolumeID(request.GetVolumeId())
	if err != nil {
		return &csi.DeleteVolumeResponse{}, problem.NotFound.Ignore(err)
	}
	return &csi.DeleteVolumeResponse{}, s.Cloud.Delete(ctx, id)
}

// A createRequest is a CreateVolume request, with the parts that only its answer needs.
type createRequest struct {
	provision.ClusterVolumeRequest
	attributes parameter.Attributes
	capacity   capacity
}

func parseCreateRequest(ctx context.Context, request *csi.CreateVolumeRequest, tagging parameter.Tagging) (createRequest, error) {
	if request.GetName() == "" {
		return createRequest{}, wire.Missing("name")
	}
	uses, usesErr := wire.ParseCapabilities(request.GetVolumeCapabilities())
	capacity, capacityErr := parseCapacity(request.GetCapacityRange())
	class, classErr := parameter.ParseStorageClass(request.GetParameters())
	attributes, attributesErr := parameter.ParseAttributesClass(request.GetMutableParameters())
	source, sourceErr := readSource(request.GetVolumeContentSource())
	if err := cmp.Or(usesErr, capacityErr, classErr, attributesErr, sourceErr); err != nil {
		return createRequest{}, err
	}
	r := createRequest{attributes: class.Attributes, capacity: capacity}
	var err error
	if r.ClusterVolumeRequest, err = class.Request(ctx, attributes, tagging); err != nil {
		return createRequest{}, err
	}
	r.Name, r.Size, r.Source, r.Purpose = request.GetName(), capacity.size(), source, wire.Purpose(uses)
	r.Topology = parseTopology(request.GetAccessibilityRequirements())
	r.MultiAttach = slices.ContainsFunc(uses, func(u wire.Capability) bool { return u.MultiNode })
	for _, use := range uses {
		// A PersistentVolume's attributes cannot be changed, so what the node would refuse is refused now.
		err = cmp.Or(err, class.Attributes.ValidateFor(use.Block, use.FSType))
	}
	return r, err
}

func readSource(content *csi.VolumeContentSource) (source volume.Source, err error) {
	switch {
	case content.GetSnapshot() != nil:
		source.Snapshot, err = wire.SnapshotID(content.GetSnapshot().GetSnapshotId())
	case content.GetVolume() != nil:
		source.Volume, err = wire.VolumeID(content.GetVolume().GetVolumeId())
	case content != nil:
		err = wire.Missing("snapshot or volume in its content source")
	}
	return source, err
}

// parseTopology keeps the entries that name a zone.
func parseTopology(r *csi.TopologyRequirement) provision.Topology {
	read := func(entries []*csi.Topology) (found []volume.Placement) {
		for _, entry := range entries {
			if p := wire.Placement(entry.GetSegments()); p.Zone != "" || p.ZoneID != "" {
				found = append(found, p)
			}
		}
		return found
	}
	return provision.Topology{Preferred: read(r.GetPreferred()), Requisite: read(r.GetRequisite())}
}
