// Package controller is the half of the CSI driver that works on EC2. It reads
// requests, calls package provision, and words the answers.
package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Config sets up a [Service].
type Config struct {
	Cloud   *provision.Cluster
	Health  *health.Cloud
	Tagging parameter.Tagging
	// MergeWindow is how long a resize or a modification waits for the other.
	MergeWindow time.Duration
	// NodeLocalVolumes lets a PersistentVolume name a device that each node already has.
	NodeLocalVolumes bool
	// TagsFromLabels, if set, gives further tags for a claim's new volume.
	TagsFromLabels func(context.Context, provision.ClaimNames) (volume.Tags, error)
}

// Service serves the CSI controller calls.
type Service struct {
	csi.UnimplementedControllerServer
	csi.UnimplementedGroupControllerServer

	Config
	coalescer   coalescer
	detaches    *detaches
	nodeLocal   nodeLocalUses
	volumes     pager[listedVolume]
	snapshots   pager[volume.Snapshot]
	unhealthy   pager[*csi.VolumeHealth]
	probePassed atomic.Bool
}

// New makes the service. It sends nothing yet.
func New(config Config) (*Service, error) {
	if err := config.Tagging.Validate(); err != nil {
		return nil, err
	}
	return &Service{Config: config, coalescer: coalescer{window: config.MergeWindow}, detaches: newDetaches(config.Cloud)}, nil
}

// Collector returns the metrics of detaches that are taking long.
func (s *Service) Collector() prometheus.Collector { return s.detaches }

// Probe reports whether EC2 accepts this controller's credentials. It costs a call an hour, since the zones are
// cached. Once it has passed, an outage does not fail it: a restart would cure nothing and end every wait.
func (s *Service) Probe(ctx context.Context) error {
	if _, err := s.Cloud.Zones(ctx); err != nil && (problem.KindOf(err) != problem.Unavailable || !s.probePassed.Load()) {
		return err
	}
	s.probePassed.Store(true)
	return nil
}

var capabilities = []csi.ControllerServiceCapability_RPC_Type{
	csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
	csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
	csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
	csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	csi.ControllerServiceCapability_RPC_MODIFY_VOLUME,
	csi.ControllerServiceCapability_RPC_GET_VOLUME,
	csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
	csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES,
	csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
	csi.ControllerServiceCapability_RPC_GET_SNAPSHOT,
	csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
	csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH,
	csi.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH,
}

// ControllerGetCapabilities lists the optional calls that are served.
func (s *Service) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, c := range capabilities {
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: c}},
		})
	}
	return response, nil
}
