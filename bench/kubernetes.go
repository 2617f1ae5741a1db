//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
)

// A caller repeats a failed call as one part of Kubernetes does, doubling the pause each time.
type caller struct{ timeout, firstPause time.Duration }

var (
	provisioner = caller{timeout: time.Minute, firstPause: time.Second}
	attacher    = caller{timeout: 6 * time.Minute, firstPause: time.Second}
	snapshotter = caller{timeout: time.Minute, firstPause: time.Second}
	resizer     = caller{timeout: time.Minute, firstPause: time.Second}
	kubelet     = caller{timeout: 2 * time.Minute, firstPause: 500 * time.Millisecond}
)

// maxTries ends a benchmark that Kubernetes would keep at for ever.
const maxTries = 8

func (c caller) call(ctx context.Context, try func(context.Context) error) error {
	for tries, gap := 1, c.firstPause; ; tries, gap = tries+1, 2*gap {
		limited, cancel := context.WithTimeout(ctx, c.timeout)
		err := try(limited)
		cancel()
		if err == nil {
			return nil
		}
		if tries == maxTries || pause.For(ctx, gap) != nil {
			return fmt.Errorf("after %d tries: %w", tries, err)
		}
	}
}

var ext4 = &csi.VolumeCapability{
	AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: "ext4"}},
	AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
}

// A claim is what Kubernetes remembers of one volume.
type claim struct {
	name, instance string
	source         *csi.VolumeContentSource

	id                            string
	volumeContext, publishContext map[string]string
}

// newClaims spreads claims evenly over the instances.
func newClaims(prefix string, n int, instances []string) []*claim {
	claims := make([]*claim, n)
	for i := range claims {
		claims[i] = &claim{name: fmt.Sprintf("pvc-%s-%d", prefix, i), instance: instances[i%len(instances)]}
	}
	return claims
}

func (t *trial) create(ctx context.Context, c *claim) error {
	zone := []*csi.Topology{{Segments: map[string]string{"topology.kubernetes.io/zone": sim.Zone}}}
	reply, err := t.controller.CreateVolume(ctx, &csi.CreateVolumeRequest{
		Name:                      c.name,
		CapacityRange:             &csi.CapacityRange{RequiredBytes: 1 << 30},
		VolumeCapabilities:        []*csi.VolumeCapability{ext4},
		VolumeContentSource:       c.source,
		Parameters:                map[string]string{"type": "gp3", "encrypted": strconv.FormatBool(t.encrypted)},
		AccessibilityRequirements: &csi.TopologyRequirement{Requisite: zone, Preferred: zone},
	})
	c.id, c.volumeContext = reply.GetVolume().GetVolumeId(), reply.GetVolume().GetVolumeContext()
	return err
}

func (t *trial) attach(ctx context.Context, c *claim) error {
	reply, err := t.controller.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: c.id, NodeId: c.instance, VolumeCapability: ext4, VolumeContext: c.volumeContext,
	})
	c.publishContext = reply.GetPublishContext()
	return err
}

func (t *trial) detach(ctx context.Context, c *claim) error {
	_, err := t.controller.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{VolumeId: c.id, NodeId: c.instance})
	return err
}

func (t *trial) delete(ctx context.Context, c *claim) error {
	_, err := t.controller.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: c.id})
	return err
}
