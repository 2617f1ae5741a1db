package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Unchecked is a check that could not be made.
type Unchecked = survey.Unchecked

// Facts are what one pass saw.
type Facts struct {
	now     time.Time
	Hosts   []*HostFacts
	Cluster *ClusterFacts
	// only, unless nil, holds the volumes that were asked about.
	only      map[volume.ID]bool
	Unchecked []Unchecked
	// answers has each source that was asked, with its error if it failed.
	answers map[source]error
	// matches has the volumes of each selector that ought to pick one, by its text.
	matches     map[string][]volume.Volume
	copiesAhead []volume.Snapshot

	CloudFacts
}

// CloudFacts are what was seen of EC2 and KMS.
type CloudFacts struct {
	// CloudRead is set if EC2 answered: on the whole region if listed, and on the volumes in asked.
	CloudRead   bool
	listed      bool
	asked       map[volume.ID]bool
	Region      volume.Region
	Volumes     map[volume.ID]volume.Volume
	Instances   map[volume.InstanceID]volume.Instance
	KeyStatuses map[volume.Key]volume.KeyStatus
}

// ClusterFacts are what was seen of Kubernetes.
type ClusterFacts struct {
	id          string
	whole       bool                  // the whole cluster is being examined
	node        string                // or this node is
	pod         *podFacts             // or this pod is
	claim       kube.ClaimBinding     // or this claim is
	pods        map[string][]kube.Pod // by node, and only where a remedy may need them
	PVs         map[volume.ID][]kube.PersistentVolume
	states      map[string]kube.VolumeState // the same, by name
	Attachments map[volume.ID][]kube.Attachment
	nodeLocal   map[volume.ID]bool // in use through a PersistentVolume that names only its device
	nodes       map[string]kube.Node
	NodeOn      map[volume.InstanceID]string
}

func (f *Facts) skip(what string, why error) {
	f.Unchecked = append(f.Unchecked, Unchecked{What: what, Why: problem.Explain(why)})
}

// A source is something that is read as a whole, by its name in [Unchecked].
type source string

const (
	cloudSource    source = "EC2's volumes, attachments and keys"
	instanceSource source = "whether the instances that hold volumes are running"
	clusterSource  source = "Kubernetes' objects"
	twinSource     source = "whether volumes have twins"
	snapshotSource source = "whether a move has left a snapshot behind"
	hostSource     source = "this host's disks and mounts"
)

// recordAnswer records how a source answered, and reports whether it could be read.
func (f *Facts) recordAnswer(s source, err error) bool {
	if f.answers[s] = err; err != nil {
		f.skip(string(s), err)
	}
	return err == nil
}

// lostSince names a source that an earlier pass could read and this one could not.
func (f *Facts) lostSince(earlier *Facts) error {
	for _, s := range slices.Sorted(maps.Keys(f.answers)) {
		if before, asked := earlier.answers[s]; asked && before == nil && f.answers[s] != nil {
			return fmt.Errorf("%s could not be read again: %w", s, f.answers[s])
		}
	}
	return nil
}

// Concerns reports whether a volume is among those asked about.
func (f *Facts) Concerns(id volume.ID) bool { return f.only == nil || f.only[id] }

// IsAbsent reports whether EC2 was asked about a volume, and did not know it.
func (f *Facts) IsAbsent(id volume.ID) bool {
	_, exists := f.Volumes[id]
	return f.CloudRead && !exists && id != "" && (f.listed || f.asked[id])
}

// IsTargeted reports whether a volume's Kubernetes objects are among those asked about.
func (f *Facts) IsTargeted(id volume.ID) bool {
	return f.Cluster.whole || f.only[id] || f.Cluster.HasAttachment(id, f.Cluster.node)
}

// mounted returns the volumes that the hosts' mounts show, once showed, or are meant for.
func (f *Facts) mounted() map[volume.ID]bool {
	ids := map[volume.ID]bool{}
	for _, h := range f.Hosts {
		for _, m := range h.Mounts {
			ids[h.VolumeOfMount(m)], ids[m.Owner.Volume] = true, true
		}
	}
	delete(ids, "")
	return ids
}

// HostOn returns what was seen of an instance, or nil.
func (f *Facts) HostOn(instance volume.InstanceID) *HostFacts {
	h, _ := find(f.Hosts, func(h *HostFacts) bool { return h.Instance == instance && instance != "" })
	return h
}

func (f *Facts) isAttachedToAHost(v volume.Volume) bool {
	return slices.ContainsFunc(v.Attachments, func(a volume.Attachment) bool { return f.HostOn(a.Instance) != nil })
}

// HasAttachment reports whether a VolumeAttachment ties a volume to a node. With no cluster, none does.
func (c *ClusterFacts) HasAttachment(id volume.ID, node string) bool {
	return c != nil && slices.ContainsFunc(c.Attachments[id], func(w kube.Attachment) bool { return w.Node == node })
}

// Users returns the pods on a node that are known to use a volume.
func (c *ClusterFacts) Users(node string, id volume.ID) []kube.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods[node]), func(pod kube.Pod) bool {
		return !slices.ContainsFunc(c.PVs[id], func(pv kube.PersistentVolume) bool {
			return pv.Claim.Namespace == pod.Namespace && slices.Contains(pod.Claims, pv.Claim.Name)
		})
	})
}

// correlate works out what takes more than one source to know.
func (f *Facts) correlate(clusterID string) {
	for _, h := range f.Hosts {
		f.Unchecked = append(f.Unchecked, h.Unchecked...)
		h.noteAttachments(f.Volumes)
		f.noteUnpartitioned(h)
	}
	if f.Cluster != nil && f.Cluster.whole && f.CloudRead {
		f.identifyCluster(clusterID)
	}
}

// Use says whether an instance has a volume mounted, and so whether a detach is safe.
type Use int

// Only a volume that is NotMounted can be detached safely.
const (
	NotExamined Use = iota
	Mounted
	MaybeMounted // by way of a disk that cannot be traced
	NotMounted
)

// UseOf says how the instance of an attachment uses the volume.
func (f *Facts) UseOf(a volume.Attachment) Use {
	h := f.HostOn(a.Instance)
	if h == nil {
		return NotExamined
	}
	switch d, present := h.diskOf(a.Volume); {
	case slices.ContainsFunc(h.Mounts, func(m survey.Mount) bool { return !m.Dead && h.VolumeOfMount(m) == a.Volume }):
		return Mounted
	case d.Held || !present && !h.Lacks(volume.Evidence{Volume: a.Volume}):
		return MaybeMounted
	}
	return NotMounted
}

// IsKubernetesVolume reports whether Kubernetes manages a volume on a host, so that nobody else should unmount it.
func (f *Facts) IsKubernetesVolume(h *HostFacts, id volume.ID) bool {
	if f.Cluster == nil {
		return f.Volumes[id].IsProvisioned()
	}
	return h.IsRemote() || f.Cluster.HasAttachment(id, f.Cluster.NodeOn[h.Instance])
}
