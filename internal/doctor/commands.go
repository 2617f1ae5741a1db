package doctor

import (
	"cmp"
	"slices"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Tools spell command lines, with the flags that make a remedy act where the doctor looked.
type Tools struct {
	// Berth is the words that start it.
	Berth []string
	// HostFlags say where this host's trees are, and ClusterFlags which cluster is meant.
	HostFlags, ClusterFlags []string
	// Region is set if Berth would not arrive at it unaided.
	Region volume.Region
}

func sudo(words ...string) string { return "sudo " + spelling.ForShell(words...) }

func (t Tools) berth(words ...string) string {
	if words = slices.Concat(t.Berth, words); t.Region != "" {
		words = append(words, "--region="+string(t.Region))
	}
	return spelling.ForShell(words...)
}

func (t Tools) sudoBerth(words ...string) string {
	return "sudo " + t.berth(slices.Concat(words, t.HostFlags)...)
}

func (t Tools) inCluster(words ...string) string {
	return t.berth(slices.Concat(words, t.ClusterFlags)...)
}

func (t Tools) kubectl(words ...string) string {
	return spelling.ForShell(slices.Concat([]string{"kubectl"}, t.ClusterFlags, words)...)
}

func (t Tools) pluginBerth(pod kube.Pod, words ...string) string {
	return t.kubectl(slices.Concat([]string{"-n", pod.Namespace, "exec", pod.Name, "-c", kube.PluginContainer, "--", "berth"}, words)...)
}

func (t Tools) detach(a volume.Attachment, flags ...string) string {
	return t.berth(append([]string{"detach", string(a.Volume), "--from", string(a.Instance)}, flags...)...)
}

func (ad *advisor) aws(words ...string) string {
	return spelling.ForShell(slices.Concat([]string{"aws"}, words, []string{"--region", string(ad.Region)})...)
}

// fixCommand makes the safe repairs of a volume on a host. Without EC2, only a
// volume that the host itself can name narrows it.
func (ad *advisor) fixCommand(h *health.HostFacts, id volume.ID) string {
	words := []string{"doctor", string(h.IDIfKnownLocally(id)), "--host-only", "--fix"}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	if h.IsRemote() {
		return ad.tools.pluginBerth(h.Plugin, append(words, "--yes")...)
	}
	return ad.tools.sudoBerth(words...)
}

func (ad *advisor) drain(node string) string {
	return ad.tools.kubectl("drain", node, "--ignore-daemonsets")
}

// nodeOf names the node that a host is.
func (ad *advisor) nodeOf(h *health.HostFacts) string {
	if ad.Cluster == nil {
		return "NODE"
	}
	return cmp.Or(h.Plugin.Node, ad.Cluster.NodeOn[h.Instance], "NODE")
}
