package preflight

import (
	"cmp"
	"context"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A use is a VolumeAttachment that Kubernetes takes to be complete.
type use struct {
	pv, node string
	instance volume.InstanceID
	// volume is empty for a node-local one, which has a device.
	volume volume.ID
	device volume.DeviceName
}

func (r *run) checkAttachments(ctx context.Context) {
	instanceOf, provisioned := map[string]volume.InstanceID{}, map[volume.ID]string{}
	for _, node := range r.nodes {
		instanceOf[node.Name] = cmp.Or(node.Registered, node.Instance)
	}
	for _, pv := range r.volumes {
		if !pv.Static && pv.Volume != "" {
			provisioned[pv.Volume] = pv.Name
		}
	}
	var nodeLocal, detached []use
	for _, a := range r.attachments {
		pv := r.volumeNamed[a.PersistentVolume]
		u := use{pv: pv.Name, node: a.Node, instance: instanceOf[a.Node], volume: pv.Volume}
		u.device, _ = volume.ParseNodeLocal(pv.Handle) // it stays empty for any other
		v, known := r.inEC2[pv.Volume]
		_, attached := v.AttachmentTo(u.instance)
		switch {
		case a.State() != volume.Attached:
		case u.device != "" && r.cloud != nil && u.instance != "":
			nodeLocal = append(nodeLocal, u)
		case u.device != "" && provisioned[a.NodeLocal] != "":
			r.breaks(NodeLocal, "pv/"+pv.Name, "give each node a volume of its own under that name",
				"on %s it leads to %s, which was made for the PersistentVolume %s, so Berth refuses it", a.Node, a.NodeLocal, provisioned[a.NodeLocal])
		case known && u.instance != "" && !attached:
			detached = append(detached, u)
		}
	}
	r.checkNodeLocal(ctx, nodeLocal)
	r.checkDetached(ctx, detached)
}

func (r *run) checkNodeLocal(ctx context.Context, uses []use) {
	cluster, _ := provision.NewCluster(r.cloud, "") // only an ID can be wrong
	answers, err := readEach(ctx, uses, func(ctx context.Context, u use) (volume.AttachedVolume, error) {
		return cluster.NodeLocalVolume(ctx, u.instance, u.device)
	})
	if err != nil {
		r.skip("the volumes behind node-local PersistentVolumes", problem.Explain(err))
	}
	for u, a := range answers {
		if problem.NotFound.Ignore(a.err) != nil {
			r.refuses(NodeLocal, "pv/"+u.pv, a.err, "")
		}
	}
}

// checkDetached reads each volume until the read cannot be stale.
func (r *run) checkDetached(ctx context.Context, uses []use) {
	answers, err := readEach(ctx, uses, func(ctx context.Context, u use) (attached bool, err error) {
		isThere := func(v volume.Volume) bool {
			_, there := v.AttachmentTo(u.instance)
			return there
		}
		v, err := r.cloud.AwaitVolume(ctx, u.volume, isThere)
		return isThere(v), err
	})
	if err != nil {
		r.skip("whether EC2 has every attachment that Kubernetes has", problem.Explain(err))
	}
	for u, a := range answers {
		if a.err == nil && !a.value {
			r.differs(Reattach, "pv/"+u.pv, "if it should stay detached, first stop the pods that use it",
				"Kubernetes has %s attached to %s, and EC2 does not; under Berth it is attached again", u.volume, u.node)
		}
	}
}
