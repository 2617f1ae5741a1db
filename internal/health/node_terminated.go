package health

import (
	"cmp"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// A terminated instance never runs again, so its pods and volumes need not wait for Kubernetes'
// timeouts. These judgements say which pods and volumes are that instance's.

// IsTerminated needs only one read, since no later state exists for a stale read to hide.
// The zero instance, which EC2 does not show, is not terminated: a new one is not shown either.
func IsTerminated(instance volume.Instance) bool { return instance.State == volume.InstanceTerminated }

// IsFailedOverFrom reports whether Berth has put a node out of service, and no other instance has taken it over.
func IsFailedOverFrom(node kube.Node, instance volume.InstanceID) bool {
	return IsFailedOver(node) && !node.Ready && node.Instance == instance && cmp.Or(node.Registered, instance) == instance
}

// InstanceOfDeleted returns the instance of a deleted Node, from the Node as it was last seen, if it was,
// and from its VolumeAttachments. It returns none if they disagree, as they can when a name is reused.
func InstanceOfDeleted(last kube.Node, attachments []kube.Attachment) (volume.InstanceID, bool) {
	named := []volume.InstanceID{last.Instance, last.Registered}
	for _, a := range attachments {
		named = append(named, a.Instance)
	}
	named = slices.Compact(slices.DeleteFunc(named, func(id volume.InstanceID) bool { return id == "" }))
	if len(named) != 1 {
		return "", false
	}
	return named[0], true
}

// IsStranded reports whether a pod of a terminated instance is one that Kubernetes would delete in the end.
// While the Node exists, a pod that tolerates the taint for ever stays, and its replacement could be put there again.
func IsStranded(pod kube.Pod, nodeDeleted bool) bool {
	return !pod.ForceDeleted && (nodeDeleted || !pod.ToleratesOutOfService)
}

// NamesInstance reports whether a Node, as it was last seen, says whose its pods are. If it does not, a
// VolumeAttachment speaks only for its own volume, since it may be left from an earlier instance of that name.
func NamesInstance(last kube.Node) bool { return cmp.Or(last.Instance, last.Registered) != "" }

// PodsServedBy divides pods into those with a claim that one of the VolumeAttachments serves, and the others.
func PodsServedBy(attachments []kube.Attachment, volumes []kube.PersistentVolume, pods []kube.Pod) (served, others []kube.Pod) {
	claims := map[kube.Claim]bool{}
	for _, pv := range volumes {
		if slices.ContainsFunc(attachments, func(a kube.Attachment) bool { return a.PersistentVolume == pv.Name }) {
			claims[kube.Claim{Namespace: pv.Claim.Namespace, Name: pv.Claim.Name}] = true
		}
	}
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Claims, func(name string) bool { return claims[kube.Claim{Namespace: pod.Namespace, Name: name}] }) {
			served = append(served, pod)
		} else {
			others = append(others, pod)
		}
	}
	return served, others
}
