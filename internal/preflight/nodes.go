package preflight

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const startupTaint = volume.CSIDriver + "/agent-not-ready"

func (r *run) checkNodes() {
	attachedTo := map[string][]volume.ID{}
	for _, a := range r.attachments {
		attachedTo[a.Node] = append(attachedTo[a.Node], r.volumeNamed[a.PersistentVolume].Volume)
	}
	for _, node := range r.nodes {
		subject := "node/" + node.Name
		if err := cmp.Or(parameter.CheckNode(node.Name), parameter.CheckNode(string(node.Registered))); err != nil {
			r.breaks(HyperPod, subject, problem.Remedy(err), "%v", err)
			continue
		} else if node.Windows {
			r.checkWindows(subject, node)
			continue
		}
		if node.HasTaint(startupTaint) && node.Registered != "" {
			r.differs(StartupTaint, subject, "if no pod should come to it, cordon it", "it still has the taint %s, which Berth removes however late that is", startupTaint)
		}
		if late := lateVolumes(r.instances[node.Instance], slices.Concat(node.Attached, attachedTo[node.Name])); len(late) > 0 && !r.flags.FixesLimit {
			r.differs(AttachmentLimit, subject, "to choose the number yourself, set node.reservedVolumeAttachments",
				"its attachment limit may fall by %d, since Berth counts what was attached outside Kubernetes after its launch: %s", len(late), strings.Join(late, ", "))
		}
	}
}

func (r *run) checkWindows(subject string, node kube.NodeSpec) {
	const remedy = "keep the AWS driver, or set node.enableWindows to false if no Windows pod uses EBS"
	hasPlugin := slices.ContainsFunc(r.workloads, func(w kube.Workload) bool { return w.Windows })
	asked, declined := r.release.AsksForWindows(), r.release.IsFalse("node.enableWindows")
	switch {
	case len(node.Attached) > 0:
		r.breaks(Windows, subject, "keep the AWS driver", "it runs Windows, which Berth does not support, and has EBS volumes attached")
	case asked != "":
		r.breaks(Windows, subject, remedy, "it runs Windows, which Berth does not support, so the chart refuses %s", asked)
	case !declined && (hasPlugin || node.Registered != "" || len(r.workloads) == 0):
		r.breaks(Windows, subject, remedy, "it runs Windows, which Berth does not support")
	case !declined || hasPlugin:
		r.differs(Windows, subject, "keep pods that use EBS off it", "it runs Windows, so under Berth it can have no node plugin")
	}
}

// lateVolumes returns an instance's volumes that came later than its root volume, and are not Kubernetes'.
func lateVolumes(instance volume.Instance, byKubernetes []volume.ID) (ids []string) {
	const sameLaunch = 2 * time.Second // EC2 rounds the times
	var launched time.Time
	if i := slices.IndexFunc(instance.Attachments, func(a volume.Attachment) bool { return a.IsRoot(instance) }); i >= 0 {
		launched = instance.Attachments[i].Since
	}
	for _, a := range instance.Attachments {
		if a.State == volume.Attached && a.Since.Sub(launched) > sameLaunch && !slices.Contains(byKubernetes, a.Volume) {
			ids = append(ids, string(a.Volume))
		}
	}
	return distinct(ids)
}
