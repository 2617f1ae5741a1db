package controller

import (
	"context"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// publishNodeLocal attaches nothing. It tells the node which volume has the handle's device name there.
func (s *Service) publishNodeLocal(ctx context.Context, request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	handle := request.GetVolumeId()
	device, deviceErr := s.nodeLocalDevice(handle)
	node, nodeErr := wire.NodeID(request.GetNodeId())
	_, useErr := wire.ParseCapabilityOf(handle, request.GetVolumeCapability())
	_, attributesErr := parameter.ParseAttributes(request.GetVolumeContext())
	if err := firstProblem(deviceErr, nodeErr, useErr, attributesErr); err != nil {
		return nil, err
	}
	attached, err := s.Cloud.NodeLocalVolume(ctx, node, device)
	if err != nil {
		return nil, err
	}
	s.nodeLocal.volumes.Store(nodeLocalUse{node, device}, attached.Volume.ID)
	published := wire.PublishContext(attached.Evidence())
	published[wire.KeyVolumeID] = string(attached.Volume.ID)
	return &csi.ControllerPublishVolumeResponse{PublishContext: published}, nil
}

// unpublishNodeLocal detaches nothing. It works with the feature turned off, so that no VolumeAttachment is stuck.
func (s *Service) unpublishNodeLocal(request *csi.ControllerUnpublishVolumeRequest) {
	device, _ := volume.ParseNodeLocal(request.GetVolumeId()) // a malformed one was never published
	s.nodeLocal.volumes.Delete(nodeLocalUse{volume.InstanceID(request.GetNodeId()), device})
}

func (s *Service) nodeLocalDevice(handle string) (volume.DeviceName, error) {
	if !s.NodeLocalVolumes {
		return "", problem.Invalid.Errorf("node-local volumes are turned off").
			Remedyf("give the controller --enable-node-local-volumes, which is the chart's controller.enableNodeLocalVolumes")
	}
	return volume.ParseNodeLocal(handle)
}

func (s *Service) validateNodeLocal(request *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if _, err := s.nodeLocalDevice(request.GetVolumeId()); err != nil {
		return nil, err
	}
	for _, c := range request.GetVolumeCapabilities() {
		if _, err := wire.ParseCapabilityOf(request.GetVolumeId(), c); err != nil {
			return validation(request, err), nil
		}
	}
	return validation(request, nil), nil
}

// nodeLocalUses remembers which volume each node was told of, for ListVolumes. The attacher publishes
// again whatever that leaves out, so a node hears of a replaced volume, and a restart costs one more publish.
type nodeLocalUses struct{ volumes sync.Map } // a volume.ID for each nodeLocalUse

type nodeLocalUse struct {
	node   volume.InstanceID
	device volume.DeviceName
}

// collect adds to a listing, by device name, the nodes that were told of this volume and still have it there.
func (n *nodeLocalUses) collect(nodes map[volume.DeviceName][]string, v volume.Volume) {
	for _, a := range v.Attachments {
		if id, _ := n.volumes.Load(nodeLocalUse{a.Instance, a.Device}); id == v.ID && !a.State.Leaving() {
			nodes[a.Device] = append(nodes[a.Device], string(a.Instance))
		}
	}
}
