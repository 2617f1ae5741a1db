package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// execTimeout bounds a command in a node plugin's pod, whose node may be hung.
const execTimeout = time.Minute

func (e *Examiner) collectCluster(ctx context.Context, f *Facts, suspects []volume.ID) (err error) {
	if f.Cluster, err = e.readCluster(ctx); err != nil {
		return err
	}
	if unknown := len(f.Cluster.nodes) - len(f.Cluster.NodeOn); unknown > 0 {
		f.skip(fmt.Sprintf("EC2's attachments to %d of %d nodes", unknown, len(f.Cluster.nodes)), errors.New("their spec.providerID names no instance"))
	}
	if e.Target.Resource == "" {
		f.skip("the disks and mounts of the cluster's nodes", errors.New("they are read for one pod/NAMESPACE/NAME, pvc/NAMESPACE/NAME or node/NAME at a time"))
		e.readPods(ctx, f.Cluster, suspects, nil)
		return nil
	}
	nodes, err := e.narrow(ctx, f)
	if err != nil {
		return err
	}
	e.readPods(ctx, f.Cluster, suspects, nodes)
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		h, err := e.collectNode(ctx, f.Cluster.nodes[node].Instance, node)
		if f.recordAnswer(source("the disks and mounts of the node "+node), err) {
			f.Hosts = append(f.Hosts, h)
		}
	}
	return nil
}

func (e *Examiner) readCluster(ctx context.Context) (*ClusterFacts, error) {
	pvs, err := e.Cluster.VolumeStates(ctx)
	if err != nil {
		return nil, err
	}
	attachments, err := e.Cluster.Attachments(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := e.Cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	c := &ClusterFacts{
		whole: e.Target == Target{},
		PVs:   map[volume.ID][]kube.PersistentVolume{}, states: map[string]kube.VolumeState{}, Attachments: map[volume.ID][]kube.Attachment{},
		nodes: map[string]kube.Node{}, NodeOn: map[volume.InstanceID]string{}, nodeLocal: map[volume.ID]bool{},
	}
	for _, pv := range pvs {
		c.PVs[pv.Volume], c.states[pv.Name] = append(c.PVs[pv.Volume], pv.PersistentVolume), pv
	}
	for _, a := range attachments {
		if pv, ok := c.states[a.PersistentVolume]; ok {
			c.Attachments[pv.Volume] = append(c.Attachments[pv.Volume], a)
		} else if a.NodeLocal != "" {
			c.nodeLocal[a.NodeLocal] = true
		}
	}
	for _, node := range nodes {
		if c.nodes[node.Name] = node; node.Instance != "" {
			c.NodeOn[node.Instance] = node.Name
		}
	}
	return c, nil
}

// readPods lets a remedy name the pods that use a suspect. Where they cannot be listed, it drains their node.
func (e *Examiner) readPods(ctx context.Context, c *ClusterFacts, suspects []volume.ID, examined []string) {
	const maxNodes = 50
	if len(suspects) == 0 {
		return
	}
	nodes := map[string]bool{}
	for _, node := range examined {
		nodes[node] = true // a mount can outlast its VolumeAttachment
	}
	for _, id := range suspects {
		for _, w := range c.Attachments[id] {
			if w.Attached && len(nodes) < maxNodes {
				nodes[w.Node] = true
			}
		}
	}
	c.pods, _ = gather(ctx, slices.Collect(maps.Keys(nodes)), e.Cluster.PodsOn)
}

// narrow limits the facts to the target's volumes, and returns the nodes that may have them.
func (e *Examiner) narrow(ctx context.Context, f *Facts) (nodes []string, err error) {
	var claims []claimFacts
	switch t := e.Target; t.Resource {
	case Node:
		if _, ok := f.Cluster.nodes[t.Name]; !ok {
			return nil, problem.NotFound.Errorf("the cluster has no node %s", t.Name).Remedyf("see kubectl get nodes")
		}
		f.Cluster.node = t.Name
		return []string{t.Name}, nil
	case Pod:
		if f.Cluster.pod, err = e.readPod(ctx, f); err != nil {
			return nil, err
		}
		if claims = f.Cluster.pod.claims; f.Cluster.pod.Node != "" {
			nodes = append(nodes, f.Cluster.pod.Node)
		}
	case Claim:
		binding, err := e.Cluster.ClaimBinding(ctx, t.Namespace, t.Name)
		if err != nil {
			return nil, err
		}
		f.Cluster.claim, claims = binding, []claimFacts{{ClaimBinding: binding}}
	}
	f.only = map[volume.ID]bool{}
	for _, claim := range claims {
		id, err := f.Cluster.volumeBehind(claim)
		if err != nil {
			f.skip("the claim "+claim.Namespace+"/"+claim.Name, err)
			continue
		}
		f.only[id] = true
		for _, a := range f.Cluster.Attachments[id] {
			nodes = append(nodes, a.Node)
		}
	}
	return nodes, nil
}

func (c *ClusterFacts) volumeBehind(claim claimFacts) (volume.ID, error) {
	name := claim.PersistentVolume
	if claim.missing {
		return "", errors.New("it does not exist")
	} else if name == "" {
		return "", errors.New("it has no volume yet; its events say why (kubectl describe pvc)")
	}
	if pv, ok := c.states[name]; ok {
		return pv.Volume, nil
	}
	return "", fmt.Errorf("its PersistentVolume %s is gone, or is not an EBS volume", name)
}

func (e *Examiner) collectNode(ctx context.Context, instance volume.InstanceID, node string) (*HostFacts, error) {
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	plugin, err := e.Cluster.NodePlugin(ctx, node)
	if err != nil {
		return nil, err
	}
	output, err := e.Cluster.Exec(ctx, plugin, "berth", "doctor", "--host-view")
	if err != nil {
		return nil, fmt.Errorf("%w (this takes Berth's node plugin, and the right to exec in it)", err)
	}
	h := &HostFacts{Instance: instance, Plugin: plugin, berthIsPlugin: true}
	if err := json.Unmarshal(output, &h.View); err != nil {
		return nil, fmt.Errorf("the answer of the pod %s/%s is cut short or malformed: %w", plugin.Namespace, plugin.Name, err)
	} else if h.Version != survey.Version {
		return nil, fmt.Errorf("the answer of the pod %s/%s cannot be read; use the same version of Berth as it does", plugin.Namespace, plugin.Name)
	}
	return h, nil
}

// likelyRegion prefers the cluster's region: in any other, every volume would seem to be gone.
func (f *Facts) likelyRegion(own volume.Region) volume.Region {
	if f.Cluster != nil {
		for _, name := range slices.Sorted(maps.Keys(f.Cluster.nodes)) {
			if region := f.Cluster.nodes[name].Region; region != "" {
				return region
			}
		}
	}
	return own
}

// identifyCluster decides whose volumes count as the cluster's, and drops the others.
func (f *Facts) identifyCluster(given string) {
	c := f.Cluster
	if c.id = given; c.id == "" {
		c.id = f.inferClusterID()
	}
	if c.id == "" {
		f.skip("volumes with no PersistentVolume", errors.New("the tags of the nodes and volumes name no one cluster; give --cluster-id"))
	}
	mounted := f.mounted()
	maps.DeleteFunc(f.Volumes, func(id volume.ID, v volume.Volume) bool {
		return !f.isAttachedToAHost(v) && !mounted[id] && len(c.PVs[id]) == 0 && !c.owns(v)
	})
}

// inferClusterID believes the nodes' instances, or else the volumes that this
// cluster provisioned. An imported volume keeps another cluster's tags, so the
// tags must agree, and the nodes come first.
func (f *Facts) inferClusterID() string {
	var ofNodes, ofVolumes []string
	for instance := range f.Cluster.NodeOn {
		ofNodes = append(ofNodes, f.Instances[instance].Tags.Clusters()...)
	}
	for id, pvs := range f.Cluster.PVs {
		tags := f.Volumes[id].Tags
		if slices.ContainsFunc(pvs, func(pv kube.PersistentVolume) bool {
			return pv.Name == tags[volume.TagCSIVolumeName] || pv.Name == tags[volume.TagPVName]
		}) {
			ofVolumes = append(ofVolumes, tags.Clusters()...)
		}
	}
	for _, names := range [][]string{ofNodes, ofVolumes} {
		slices.Sort(names)
		if names = slices.Compact(names); len(names) == 1 {
			return names[0]
		}
	}
	return ""
}

// owns leaves out the volumes of EKS Auto Mode, whose PersistentVolumes are another driver's and are not read.
func (c *ClusterFacts) owns(v volume.Volume) bool {
	return c.id != "" && v.IsProvisioned() && v.Tags[volume.TagEKSAutoMode] == "" && slices.Contains(v.Tags.Clusters(), c.id)
}
