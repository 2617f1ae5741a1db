package health

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

func (c *checker) checkCluster() {
	for id, pvs := range c.Cluster.PVs {
		switch v, exists := c.Volumes[id]; {
		case exists:
			c.checkCapacity(v)
			c.checkWanted(v)
			c.checkUnwanted(v)
			c.checkPending(id)
		case c.IsAbsent(id):
			for _, pv := range pvs {
				c.add(c.missing(pv))
			}
		case c.IsTargeted(id):
			c.checkPending(id)
		}
	}
	for id, v := range c.Volumes {
		if c.Cluster.owns(v) && !v.IsRetired() && !v.IsPending() && len(c.Cluster.PVs[id]) == 0 && !c.Cluster.nodeLocal[id] {
			c.add(c.orphan(v))
		}
	}
}

func (c *checker) missing(pv kube.PersistentVolume) Finding {
	return Finding{
		Kind: MissingVolume, Volume: pv.Volume, Stage: StageVolume, Subject: string(pv.Volume), About: About{PersistentVolume: pv}, gracePeriod: c.lag,
		Summary: fmt.Sprintf("the volume of the PersistentVolume %s does not exist", pv.Name),
		Evidence: []string{
			fmt.Sprintf("Kubernetes: %s names %s", pv.Name, pv.Volume),
			fmt.Sprintf("EC2: this account has no such volume in %s", c.Region),
		},
	}
}

// checkCapacity finds the PersistentVolumes that state more than their volume has.
func (c *checker) checkCapacity(v volume.Volume) {
	for _, pv := range c.Cluster.PVs[v.ID] {
		sized := c.Cluster.states[pv.Name]
		if !sized.Overstates(v) {
			continue
		}
		stated := volume.SizeFor(sized.Capacity)
		c.add(Finding{
			Kind: SmallVolume, Volume: v.ID, Stage: StagePV, Subject: pv.Name, About: About{PersistentVolume: pv}, gracePeriod: c.lag,
			Summary: fmt.Sprintf("the PersistentVolume %s has a capacity of %s, and its volume has %s", pv.Name, stated, v.Size),
			Evidence: []string{
				fmt.Sprintf("Kubernetes: the capacity of %s is %d bytes", pv.Name, sized.Capacity),
				fmt.Sprintf("EC2: %s has %d bytes", v.ID, v.Size.Bytes()),
			},
		})
	}
}

func (c *checker) orphan(v volume.Volume) Finding {
	found := Finding{
		Kind: OrphanVolume, Volume: v.ID, Stage: StagePV, gracePeriod: c.untilOverdue(v.Created),
		Summary: fmt.Sprintf("%s (%s, %s old) belongs to the cluster, but has no PersistentVolume", v.ID, v.Size, spelling.Age(c.now.Sub(v.Created))),
		Evidence: []string{
			fmt.Sprintf("EC2: it is %s, and its tags name the cluster %s", v.State, c.Cluster.id),
			"Kubernetes: no PersistentVolume names it",
		},
	}
	if claim := v.Tags[volume.TagPVCName]; claim != "" {
		found.Evidence = append(found.Evidence, fmt.Sprintf("EC2: it was made for the claim %s/%s", v.Tags[volume.TagPVCNamespace], claim))
	}
	return found
}

// checkWanted finds the attachments that Kubernetes has and EC2 lacks.
func (c *checker) checkWanted(v volume.Volume) {
	for _, w := range c.Cluster.Attachments[v.ID] {
		instance := c.Cluster.nodes[w.Node].Instance
		_, attached := v.AttachmentTo(instance)
		if instance == "" {
			attached = len(v.Attachments) > 0 // any of them may be to this node
		}
		if attached || !w.Attached || w.Deleting {
			continue
		}
		found := Finding{
			Kind: AttachmentMismatch, Volume: v.ID, Stage: StageAttachment, Subject: string(instance), gracePeriod: c.lag,
			Summary: fmt.Sprintf("Kubernetes has %s attached to %s, and EC2 does not", v.ID, w.Node),
			Evidence: []string{
				fmt.Sprintf("Kubernetes: the VolumeAttachment %s says attached", w.Name),
				fmt.Sprintf("EC2: %s is %s, with no attachment to %s", v.ID, v.State, cmp.Or(string(instance), "any instance")),
			},
		}
		found.VolumeAttachment = w
		c.add(found)
	}
}

// checkUnwanted finds the attachments to nodes that EC2 has and Kubernetes lacks.
func (c *checker) checkUnwanted(v volume.Volume) {
	for _, a := range v.Attachments {
		node := c.Cluster.NodeOn[a.Instance]
		if node == "" || a.State != volume.Attached || c.Cluster.HasAttachment(v.ID, node) {
			continue
		}
		found := c.onAttachment(AttachmentMismatch, a)
		found.Summary = fmt.Sprintf("EC2 has %s attached to %s, and Kubernetes does not", v.ID, node)
		found.Evidence = append(found.Evidence, "Kubernetes: no VolumeAttachment ties it to that node, so nothing will detach it")
		c.add(found)
	}
}

// checkPending finds VolumeAttachments that the attacher does not finish.
func (c *checker) checkPending(id volume.ID) {
	for _, w := range c.Cluster.Attachments[id] {
		if w.Attached && !w.Deleting {
			continue
		}
		c.add(Finding{
			Kind: StuckAttachment, Volume: id, Stage: StageVolumeAttachment, Subject: w.Node, gracePeriod: c.untilOverdue(w.Since),
			Summary: fmt.Sprintf("Kubernetes has been %s %s on %s for %s", w.State(), id, w.Node, spelling.Age(c.now.Sub(w.Since))),
			Evidence: []string{
				fmt.Sprintf("Kubernetes: the VolumeAttachment %s is not done", w.Name),
				"attacher: " + cmp.Or(w.Error, "no error is recorded, so the controller may not be running"),
			},
			About: About{VolumeAttachment: w},
		})
	}
}
