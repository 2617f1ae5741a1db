package doctor

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Tags that the CSI drivers and the in-tree plugin write.
const (
	tagAutoMode       = "ebs.csi.eks.amazonaws.com/cluster"
	tagOwnerPrefix    = "kubernetes.io/cluster/"
	tagPV             = "kubernetes.io/created-for/pv/name"
	tagClaimName      = "kubernetes.io/created-for/pvc/name"
	tagClaimNamespace = "kubernetes.io/created-for/pvc/namespace"
)

var clusterNameTags = []string{volume.TagCSICluster, "eks:cluster-name", "KubernetesCluster"}

// provisioned tells a volume that was made for a claim from the root and etcd
// volumes of nodes, which carry the cluster's name too.
func provisioned(v volume.Volume) bool {
	return slices.ContainsFunc([]string{volume.TagCSIManaged, volume.TagCSIVolumeName, tagPV, tagClaimName}, func(key string) bool { return v.Tags[key] != "" })
}

// clustersOf returns the clusters that tags name as the owner.
func clustersOf(tags volume.Tags) (names []string) {
	for key, value := range tags {
		if name, ok := strings.CutPrefix(key, tagOwnerPrefix); ok && value == "owned" {
			names = append(names, name)
		} else if slices.Contains(clusterNameTags, key) && value != "" {
			names = append(names, value)
		}
	}
	return names
}

// identifyCluster settles whose volumes count as the cluster's, and drops the others.
func (f *facts) identifyCluster(given string) {
	c := f.cluster
	if c.id = given; c.id == "" {
		c.id = f.inferClusterID()
	}
	if c.id == "" {
		f.skip("volumes with no PersistentVolume", errors.New("the tags of the nodes and volumes name no one cluster; give --cluster-id"))
	}
	mounted := f.mounted()
	maps.DeleteFunc(f.volumes, func(id volume.ID, v volume.Volume) bool {
		return !f.isAttachedToAHost(v) && !mounted[id] && len(c.pvs[id]) == 0 && !c.owns(v)
	})
}

// inferClusterID believes the nodes' instances, or else the volumes that this
// cluster provisioned. An imported volume keeps another cluster's tags, so the
// witnesses must agree, and the nodes come first.
func (f *facts) inferClusterID() string {
	var ofNodes, ofVolumes []string
	for instance := range f.cluster.nodeOn {
		ofNodes = append(ofNodes, clustersOf(f.instances[instance].Tags)...)
	}
	for id, pvs := range f.cluster.pvs {
		tags := f.volumes[id].Tags
		if slices.ContainsFunc(pvs, func(pv kube.PersistentVolume) bool {
			return pv.Name == tags[volume.TagCSIVolumeName] || pv.Name == tags[tagPV]
		}) {
			ofVolumes = append(ofVolumes, clustersOf(tags)...)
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
func (c *clusterFacts) owns(v volume.Volume) bool {
	return c.id != "" && provisioned(v) && v.Tags[tagAutoMode] == "" && slices.Contains(clustersOf(v.Tags), c.id)
}
