package doctor

import (
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// cloudRemedy is for a finding in EC2, KMS or Kubernetes.
func (ad *advisor) cloudRemedy(found health.Finding) (remedy string, commands []string) {
	id, w := found.Volume, found.VolumeAttachment
	switch found.Kind {
	case health.StoppedInstance:
		return ad.stoppedRemedy(found.Attachment)
	case health.TwinVolume:
		return "Any of them could be a stale copy, so a new host mounts none. Find the one that has the current data. Snapshot each other one, and then delete it, or rename it and take the claim's tags off it with berth modify.",
			[]string{ad.tools.berth("ls", string(id))}
	case health.UnfinishedReplacement:
		return ad.replacementRemedy(found)
	case health.RetiredInUse:
		return "On that instance, stop what uses it and unmount it. It keeps what has been written to it.", []string{ad.tools.berth("unmount", string(id))}
	case health.DeletedWithInstance:
		a := found.Attachment
		mapping := fmt.Sprintf("DeviceName=%s,Ebs={DeleteOnTermination=false}", a.Device)
		return "If its data must outlive the instance, turn DeleteOnTermination off. If not, run " + ad.Volumes[id].HowToRetire() + ".",
			[]string{ad.aws("ec2", "modify-instance-attribute", "--instance-id", string(a.Instance), "--block-device-mappings", mapping)}
	case health.BadKey:
		return ad.keyRemedy(volume.Key(found.Subject))
	case health.MissingVolume:
		return ad.missingRemedy(found.PersistentVolume)
	case health.SmallVolume:
		patch := fmt.Sprintf(`{"spec": {"capacity": {"storage": "%dGi"}}}`, ad.Volumes[id].Size)
		return fmt.Sprintf("Set the capacity back to the volume's size. Or, if the space is wanted, run berth grow %s --size SIZE, which cannot be undone.", id),
			[]string{ad.tools.kubectl("patch", "pv", found.Subject, "--patch", patch)}
	case health.OrphanVolume:
		return "If its data is wanted, give it a PersistentVolume. If not, snapshot it and delete it.",
			[]string{ad.tools.berth("snapshot", string(id)), ad.tools.berth("delete", string(id))}
	case health.AttachmentMismatch:
		if w.Name != "" {
			return ad.restage(w.Node, id)
		}
		return ad.unwantedRemedy(found.Attachment)
	}
	if w.Name != "" {
		return "Put right what the attacher's error names. Kubernetes keeps trying.", []string{ad.tools.kubectl("describe", "volumeattachment", w.Name)}
	}
	return ad.stuckRemedy(found.Attachment)
}

func (ad *advisor) stuckRemedy(a volume.Attachment) (remedy string, commands []string) {
	if a.State == volume.Attaching {
		return "Cancel the attach. The next one can then use another device name.", []string{ad.tools.detach(a)}
	}
	if ad.UseOf(a) == health.Mounted && !ad.IsKubernetesVolume(ad.HostOn(a.Instance), a.Volume) {
		return "This host still has it mounted. Stop what uses it, and unmount it.", []string{ad.tools.sudoBerth("unmount", string(a.Volume), "--keep-attached")}
	}
	return "The instance has not released it. Unmount the volume there, or stop the instance. Force is the last resort: it loses writes that are not flushed.",
		[]string{ad.tools.detach(a, "--force")}
}

func (ad *advisor) stoppedRemedy(a volume.Attachment) (remedy string, commands []string) {
	if !ad.Instances[a.Instance].LooksDown() {
		return "Start the instance and unmount the volume there. Its memory may hold unwritten data, so do not detach it.",
			[]string{ad.aws("ec2", "start-instances", "--instance-ids", string(a.Instance))}
	}
	if ad.Cluster != nil && ad.Cluster.HasAttachment(a.Volume, ad.Cluster.NodeOn[a.Instance]) {
		return "Mark the node out of service, so that Kubernetes moves its volumes. Remove the taint before the instance starts again.",
			[]string{ad.tools.kubectl("taint", "node", ad.Cluster.NodeOn[a.Instance], "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")}
	}
	return "If the volume is wanted elsewhere, detach it. That is safe while the instance is stopped.", []string{ad.tools.detach(a)}
}

func (ad *advisor) keyRemedy(key volume.Key) (remedy string, commands []string) {
	const repair = "Repair the key. Until then, do not detach the volume or stop its instance."
	kms := func(action string) string { return ad.aws("kms", action, "--key-id", string(key)) }
	switch ad.KeyStatuses[key] {
	case volume.KeyPendingDeletion:
		return repair, []string{kms("cancel-key-deletion"), kms("enable-key")}
	case volume.KeyDisabled:
		return repair, []string{kms("enable-key")}
	case volume.KeyMissing:
		return "A deleted key cannot come back. While the volume is attached it can be read, so copy its files to a new volume now.", nil
	}
	return repair + " Import its key material again, or reconnect its key store.", []string{kms("describe-key")}
}

// missingRemedy offers to delete nothing unless the account is known to be the cluster's:
// if the volume is only in another, deleting its claim would delete it.
func (ad *advisor) missingRemedy(pv kube.PersistentVolume) (remedy string, commands []string) {
	commands = []string{ad.aws("ec2", "describe-snapshots", "--owner-ids", "self", "--filters", "Name=volume-id,Values="+string(pv.Volume))}
	if !ad.IsClustersAccount() {
		return "Check that these credentials and this region are the cluster's. If they are, the volume is gone: restore a snapshot.",
			slices.Insert(commands, 0, ad.aws("sts", "get-caller-identity"))
	}
	if pv.Claim.Name != "" {
		commands = append(commands, ad.tools.kubectl("-n", pv.Claim.Namespace, "delete", "pvc", pv.Claim.Name, "--wait=false"))
	}
	return "Look for a snapshot to restore. Then delete the claim and the PersistentVolume, which go once no pod uses them.",
		append(commands, ad.tools.kubectl("delete", "pv", pv.Name, "--ignore-not-found", "--wait=false"))
}

// unwantedRemedy is for an attachment that EC2 has and Kubernetes lacks.
func (ad *advisor) unwantedRemedy(a volume.Attachment) (remedy string, commands []string) {
	node := ad.Cluster.NodeOn[a.Instance]
	examine := ad.tools.inCluster("doctor", "node/"+node)
	switch ad.UseOf(a) {
	case health.NotExamined:
		return "Examine the node, which shows whether the volume is mounted there and can be detached.", []string{examine}
	case health.Mounted:
		return "The node has it mounted, so do not detach it. Drain the node, then examine it again.", []string{ad.drain(node), examine}
	case health.MaybeMounted:
		return "The node may have it mounted by way of a disk that could not be checked, so do not detach it. Drain the node, then examine it again.", []string{ad.drain(node), examine}
	}
	return "No mount of it was seen on the node. Detach it.", []string{ad.tools.detach(a)}
}

// restage has Kubernetes take a volume off a node and set it up again. A pod
// that came to the node before the volume had left would be given the same mount.
func (ad *advisor) restage(node string, id volume.ID) (remedy string, commands []string) {
	remedy = "Move the pods off the node, so that Kubernetes unmounts the volume and sets it up again."
	commands = []string{ad.drain(node)}
	if ad.Cluster == nil || id == "" {
		return remedy, append(commands, ad.tools.kubectl("uncordon", node))
	}
	if pods := ad.Cluster.Users(node, id); len(pods) > 0 {
		remedy = "Delete the pods that use the volume, and keep new ones off the node until Kubernetes has released it."
		commands = []string{ad.tools.kubectl("cordon", node)}
		for _, pod := range pods {
			commands = append(commands, ad.tools.kubectl("-n", pod.Namespace, "delete", "pod", pod.Name, "--ignore-not-found"))
		}
	}
	return remedy, append(commands,
		ad.tools.kubectl("wait", "--for=delete", "--timeout=5m", "volumeattachment/"+kube.AttachmentName(id, node)),
		ad.tools.kubectl("uncordon", node),
	)
}

// replacementRemedy cannot spell the command that finishes the work, since EC2 does not keep its flags.
func (ad *advisor) replacementRemedy(found health.Finding) (remedy string, commands []string) {
	r, operation := found.Replacement, string(found.Replacement.Operation)
	again := "`" + ad.tools.berth(operation, r.Volume) + "`"
	if r.Operation != volume.Restore && r.Operation != volume.Move {
		operation, again = string(volume.Move), "the same berth restore or berth move"
	}
	abort := []string{ad.tools.berth(operation, r.Volume, "--abort")}
	ifKept := ""
	if r.LeftOver != "" {
		ifKept = fmt.Sprintf(" If %s is still there afterwards, something may have used it: delete it, or make it an ordinary volume with `%s`.",
			r.LeftOver, ad.tools.berth("modify", string(r.LeftOver), "--untag", volume.TagPending))
	}
	switch finish := "Unless it is still running, finish it: run " + again + " again, with the same flags." + ifKept; {
	case r.Operation == volume.Abort:
		return "Its abort has begun. Unless that is still running, run it again.", abort
	case r.MayAbort:
		return finish + " Or put everything back as it was:", abort
	case found.Stage == health.StageSnapshot:
		return finish + " If the new volume is already in use, only delete the snapshot:", []string{ad.tools.berth("delete", found.Subject)}
	default:
		return finish + " The old volume is retired, so it is too late for --abort.", nil
	}
}
