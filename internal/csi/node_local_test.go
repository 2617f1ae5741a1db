package csi_test

import (
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// firstDevice is the name that a new client gives its first attachment to an instance.
const firstDevice, localHandle = "/dev/xvdaa", "local-ebs://dev/xvdaa"

var manyWriters = capability(csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER, "xfs")

func playNodeLocal(t *testing.T, settings sim.Settings, story func(*driver)) {
	play(t, settings, func(d *driver) {
		d.nodeLocal = true
		d.restart()
		story(d)
	})
}

// preAttach gives a node a volume of its own, as a launch template would.
func (d *driver) preAttach(name, node string) string {
	id := d.foreign(name)
	attached, err := d.outside().Attach(d.ctx(), ebs.AttachRequest{Volume: volume.ID(id), Instance: volume.InstanceID(node)})
	if d.Must(err); attached.Attachment.Device != firstDevice {
		d.T.Fatalf("it is attached as %s", attached.Attachment.Device)
	}
	return id
}

func (d *driver) replace(old, node string) string {
	d.Must(d.outside().Detach(d.ctx(), ebs.DetachRequest{Volume: volume.ID(old), Instance: volume.InstanceID(node)}))
	return d.preAttach("replacement", node)
}

func (d *driver) publishLocal(node string) (pairs, error) {
	reply, err := d.ControllerPublishVolume(d.ctx(), &csi.ControllerPublishVolumeRequest{VolumeId: localHandle, NodeId: node, VolumeCapability: manyWriters})
	return reply.GetPublishContext(), err
}

func (d *driver) wantLocal(node, id string) {
	d.T.Helper()
	if published, err := d.publishLocal(node); published["volumeID"] != id || published["devicePath"] != firstDevice {
		d.T.Errorf("%s got %v, %v; want %s", node, published, err, id)
	}
}

func (d *driver) wantListedOn(nodes ...string) {
	d.T.Helper()
	list, err := d.ListVolumes(d.ctx(), &csi.ListVolumesRequest{})
	d.Must(err)
	var got []string
	for _, entry := range list.GetEntries() {
		if entry.GetVolume().GetVolumeId() == localHandle {
			got = append(got, entry.GetStatus().GetPublishedNodeIds()...)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(nodes))) {
		d.T.Errorf("it is listed on %v, want %v", got, nodes)
	}
}

func TestEachNodeGetsItsOwnNodeLocalVolumeAndKeepsIt(t *testing.T) {
	playNodeLocal(t, sim.Settings{}, func(d *driver) {
		other := d.Add(sim.InstanceSpec{})
		a, b := d.preAttach("a", d.node), d.preAttach("b", other)
		d.wantLocal(d.node, a)
		d.wantLocal(other, b)
		d.wantListedOn(d.node, other)
		d.Must(d.unpublish(localHandle, d.node))
		d.wantListedOn(other)

		d.nodeLocal = false
		d.restart()
		d.fails(d.publish(localHandle, other), codes.InvalidArgument, "--enable-node-local-volumes")
		d.Must(d.unpublish(localHandle, other))
		if d.CallCount("AttachVolume") != 2 || d.CallCount("DetachVolume") != 0 {
			d.T.Errorf("calls: %v", d.Calls())
		}
	})
}

func TestReplacedNodeLocalVolumeIsPublishedAgain(t *testing.T) {
	playNodeLocal(t, sim.Settings{}, func(d *driver) {
		old := d.preAttach("old", d.node)
		d.wantLocal(d.node, old)
		replacement := d.replace(old, d.node)
		d.wantListedOn() // so the attacher asks again
		d.wantLocal(d.node, replacement)
		d.wantListedOn(d.node)
	})
}

func TestNodeLocalVolumeThatLeavesBetweenTheReadsIsNotPublished(t *testing.T) {
	playNodeLocal(t, sim.Settings{}, func(d *driver) {
		id := d.preAttach("cache", d.node)
		d.Fault(sim.Fault{Kind: sim.Throttle, Action: "DescribeVolumes", Count: 3})
		time.AfterFunc(time.Millisecond, func() {
			d.Must(d.outside().Detach(d.ctx(), ebs.DetachRequest{Volume: volume.ID(id), Instance: volume.InstanceID(d.node)}))
		})
		_, err := d.publishLocal(d.node)
		d.fails(err, codes.Unavailable, id, "has just left")
	})
}

func TestNodeLocalHandleNeverLeadsToAnotherVolume(t *testing.T) {
	playNodeLocal(t, sim.Settings{}, func(d *driver) {
		d.fails(d.publish(localHandle, d.node), codes.NotFound, firstDevice, "launch template")
		d.fails(d.publish(localHandle, "i-0123456789abcdef0"), codes.NotFound)
		d.fails(d.publish("local-ebs://dev/xvda", d.node), codes.InvalidArgument, "root device")
		d.fails(d.publish("local-ebs:///dev/xvdba", d.node), codes.InvalidArgument, "write local-ebs://dev/")

		anothers := d.create(claim("pvc-1", 1, nil))
		d.Must(d.publish(anothers, d.node))
		d.fails(d.publish(localHandle, d.node), codes.FailedPrecondition, anothers, "pvc-1")
	})
}

func TestNodeLocalVolumeCanOnlyBeMounted(t *testing.T) {
	playNodeLocal(t, sim.Settings{}, func(d *driver) {
		_, snapshotErr := d.snapshot("s", localHandle, nil)
		for _, err := range []error{snapshotErr, d.expand(localHandle, 2), d.modify(localHandle, pairs{"iops": "4000"}), d.delete(localHandle), d.try(from(localHandle, claim("clone", 1, nil)))} {
			d.fails(err, codes.InvalidArgument, "can only be mounted")
		}
		for c, want := range map[*csi.VolumeCapability]bool{manyWriters: true, writer("block"): true, capability(csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY, ""): false} {
			reply, err := d.ValidateVolumeCapabilities(d.ctx(), &csi.ValidateVolumeCapabilitiesRequest{VolumeId: localHandle, VolumeCapabilities: []*csi.VolumeCapability{c}})
			if err != nil || (reply.GetConfirmed() != nil) != want {
				d.T.Errorf("%v: %v, %v", c, reply, err)
			}
		}
	})
}
