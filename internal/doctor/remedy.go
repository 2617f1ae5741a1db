package doctor

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// fixCommand makes the safe repairs of a volume on a host. Without EC2, only a
// volume that the host itself can name narrows it.
func (c *checker) fixCommand(h *hostFacts, id volume.ID) string {
	words := []string{"doctor", string(h.nameable(id)), "--host-only", "--fix"}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	if h.isRemote() {
		return c.tools.pluginBerth(h.plugin, append(words, "--yes")...)
	}
	return c.tools.sudoBerth(words...)
}

// mountCommand puts a volume where a mount is, in the same mode. A rescue never formats.
func (c *checker) mountCommand(id volume.ID, like Mount) string {
	words := []string{"mount", string(cmp.Or(id, "VOLUME")), like.Path, "--format=never"}
	if like.Partition != 0 {
		words = append(words, "--partition="+strconv.Itoa(like.Partition))
	}
	if like.ReadOnly && !like.WentReadOnly {
		words = append(words, "--read-only")
	}
	return c.tools.sudoBerth(words...)
}

// nodeOf names the node that a host is.
func (c *checker) nodeOf(h *hostFacts) string {
	if c.cluster == nil {
		return "NODE"
	}
	return cmp.Or(h.plugin.Node, c.cluster.nodeOn[h.instance], "NODE")
}

// renew has a mount made afresh where a person cannot just unmount it: in the
// kubelet's directories, and on a node with no shell. Elsewhere it reports false.
func (c *checker) renew(found *Finding, m Mount) bool {
	switch h := found.host; {
	case isKubelets(m.Path):
		found.Remedy, found.Commands = c.restage(c.nodeOf(h), found.Volume)
	case h.isRemote():
		found.Remedy = "It is a mount of the node's own. Empty the node, then restart or replace its instance."
		found.Commands = []string{c.drain(h.plugin.Node)}
	default:
		return false
	}
	return true
}

func (c *checker) drain(node string) string {
	return c.tools.kubectl("drain", node, "--ignore-daemonsets")
}

// restage has Kubernetes take a volume off a node and set it up afresh. A pod
// that came to the node before the volume had left would be given the same mount.
func (c *checker) restage(node string, id volume.ID) (remedy string, commands []string) {
	remedy = "Move the pods off the node, so that Kubernetes unmounts the volume and sets it up afresh."
	commands = []string{c.drain(node)}
	if c.cluster == nil || id == "" {
		return remedy, append(commands, c.tools.kubectl("uncordon", node))
	}
	if pods := c.cluster.users(node, id); len(pods) > 0 {
		remedy = "Delete the pods that use the volume, and keep new ones off the node until Kubernetes has released it."
		commands = []string{c.tools.kubectl("cordon", node)}
		for _, pod := range pods {
			commands = append(commands, c.tools.kubectl("-n", pod.Namespace, "delete", "pod", pod.Name, "--ignore-not-found"))
		}
	}
	return remedy, append(commands,
		c.tools.kubectl("wait", "--for=delete", "--timeout=5m", "volumeattachment/"+kube.AttachmentName(id, node)),
		c.tools.kubectl("uncordon", node),
	)
}

// reattach does not take from under Kubernetes a volume that is its own.
func (c *checker) reattach(h *hostFacts, id volume.ID) (remedy string, commands []string) {
	if node := c.nodeOf(h); h.isRemote() || c.cluster.hasAttachment(id, node) || c.cluster == nil && provisioned(c.volumes[id]) {
		return c.restage(node, id)
	}
	return "Unmount and detach it, then mount it again.", []string{c.tools.sudoBerth("unmount", string(id))}
}
