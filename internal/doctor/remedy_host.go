package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/volume"
)

func (ad *advisor) adviseOnMount(found *Finding) {
	switch h, m := found.Host, found.Mount; found.Kind {
	case health.DeadMount:
		ad.adviseOnDead(found)
	case health.WrongDisk:
		ad.adviseOnWrongDisk(found)
	case health.ReadOnly:
		ad.adviseOnReadOnly(found)
	case health.Frozen:
		found.Remedy, found.Commands = "If no backup of it is under way, thaw it.", []string{sudo("fsfreeze", "--unfreeze", m.Path)}
		if h.IsRemote() {
			found.Commands = []string{ad.tools.kubectl("debug", "node/"+h.Plugin.Node, "--profile=sysadmin", "--image=busybox", "--", "fsfreeze", "--unfreeze", "/host"+m.Path)}
		}
	case health.NearlyFull:
		found.Remedy, found.Commands = ad.fullRemedy(found.Finding)
	case health.StackedMount:
		if found.Fix != "" {
			found.Remedy, found.Commands = "They are all the same file system. Remove all but one.", []string{ad.fixCommand(h, found.Volume)}
		} else if !ad.adviseByKubernetes(found, m) {
			found.Remedy = "Stop what uses the directory and unmount the top mount. What was written there since went to that one."
			found.Commands = []string{sudo("umount", found.Cover)}
		}
	case health.SmallFilesystem:
		found.Remedy, found.Commands = "Grow the file system.", []string{ad.tools.sudoBerth("doctor", "--here", "--fix")}
		if h.IsRemote() || h.IDIfKnownLocally(found.Volume) != "" {
			found.Commands = []string{ad.fixCommand(h, found.Volume)}
		}
		if found.Fix == "" {
			ad.adviseByKubernetes(found, m)
		}
	}
}

func (ad *advisor) adviseOnDead(found *Finding) {
	switch h, m := found.Host, found.Mount; {
	case found.Fix != "" && !kubelet.Owns(m.Path):
		found.Remedy, found.afterFix = ad.afterClearing(h, m)
		found.Commands = append([]string{ad.fixCommand(h, found.Volume)}, found.afterFix...)
	case ad.adviseByKubernetes(found, m):
		found.afterFix = found.Commands
	case m.Hidden:
		found.Remedy = "Another mount covers it. Stop what uses the directory, unmount that, then clear the dead mount."
		found.Commands = []string{sudo("umount", cmp.Or(m.Cover, m.Path)), ad.fixCommand(h, found.Volume)}
	default:
		found.Remedy, found.Commands = restartInstance()
	}
}

func (ad *advisor) adviseOnWrongDisk(found *Finding) {
	if m := found.Mount; !ad.adviseByKubernetes(found, m) {
		m.Partition = 0 // it is the other volume's
		found.Remedy = "Stop what uses the directory, unmount it, and mount the right volume."
		found.Commands = []string{sudo("umount", m.Path), ad.mountCommand(found.Volume, m)}
	}
	snapshot := ad.tools.sudoBerth // to flush it
	if found.Host.IsRemote() {
		snapshot = ad.tools.berth
	}
	found.Remedy += fmt.Sprintf(" Writes so far went to %s, so snapshot it first.", found.ActualVolume)
	found.Commands = slices.Insert(found.Commands, 0, snapshot("snapshot", string(found.ActualVolume)))
}

// adviseOnReadOnly removes all of the file system's mounts, because only then can it be checked.
func (ad *advisor) adviseOnReadOnly(found *Finding) {
	own := slices.DeleteFunc(slices.Clone(found.Mounts), func(m survey.Mount) bool { return kubelet.Owns(m.Path) })
	switch {
	case len(own) == 0 || found.Host.IsRemote():
		ad.adviseByKubernetes(found, found.Mount)
	case slices.ContainsFunc(own, func(m survey.Mount) bool { return m.Path == "/" }):
		found.Remedy, found.Commands = restartInstance()
	case len(own) < len(found.Mounts):
		found.Remedy, found.Commands = ad.remountUnderPods(ad.nodeOf(found.Host), found.Volume, own, kubelet.Owns(found.Mounts[0].Path))
	default:
		found.Remedy, found.Commands = ad.remount(found.Volume, found.Mounts, found.Mount)
	}
	found.Remedy += " That checks the file system; the kernel log has the cause."
}

func restartInstance() (remedy string, commands []string) {
	return "It is the root file system, so restart the instance.", []string{sudo("reboot")}
}

// remount unmounts a file system everywhere, and puts it back on one directory.
func (ad *advisor) remount(id volume.ID, mounts []survey.Mount, first survey.Mount) (remedy string, commands []string) {
	commands = unmountAll(mounts)
	if !first.IsWhole() {
		return "Stop what uses it, unmount it, and mount it again as it was.", commands
	}
	remedy = "Stop what uses the directory, unmount it, and mount the volume again."
	if len(mounts) > 1 {
		remedy = "Stop what uses it, unmount it everywhere, mount the volume again, and then make its other mounts."
	}
	return remedy, append(commands, ad.mountCommand(id, first))
}

// remountUnderPods leaves the kubelet's mounts to a drain. If one were unmounted by hand, a container
// that restarted would write to the node's disk. So would a pod that came before the host's own were back.
func (ad *advisor) remountUnderPods(node string, id volume.ID, own []survey.Mount, kubeletMountedIt bool) (remedy string, commands []string) {
	drain, uncordon := []string{ad.drain(node)}, []string{ad.tools.kubectl("uncordon", node)}
	if kubeletMountedIt {
		remedy = "Move the pods off the node and unmount the host's own mounts of it, so that Kubernetes sets it up again."
		return remedy, slices.Concat(drain, unmountAll(own), uncordon)
	}
	remedy, commands = ad.remount(id, own, own[0])
	remedy = "Pods use it, so drain the node first, and uncordon it only once every mount is back. " + remedy
	if len(own) > 1 || !own[0].IsWhole() {
		uncordon = nil
	}
	return remedy, slices.Concat(drain, commands, uncordon)
}

func unmountAll(mounts []survey.Mount) (commands []string) {
	for _, m := range slices.Backward(mounts) {
		commands = append(commands, sudo("umount", m.Path))
	}
	return commands
}

// afterClearing says how the directory gets its volume back, if it can.
func (ad *advisor) afterClearing(h *health.HostFacts, m survey.Mount) (remedy string, commands []string) {
	const first = "Stop what uses the directory, and clear the dead mount."
	id := cmp.Or(m.Owner.Volume, m.Volume)
	v := ad.Volumes[id]
	elsewhere := slices.IndexFunc(v.Attachments, func(a volume.Attachment) bool { return a.Instance != h.Instance })
	switch {
	case ad.IsAbsent(id):
		return first + " The volume no longer exists.", nil
	case elsewhere >= 0 && h.Instance != "":
		return fmt.Sprintf("%s The volume is now attached to %s.", first, cmp.Or(v.Attachments[elsewhere].Instance, "a service of AWS's")), nil
	case id == "" || !m.IsWhole() || h.IsRemote():
		return first + " Then mount it again as it was.", nil
	}
	return first + " Then mount the volume again.", []string{ad.mountCommand(id, m)}
}

// adviseByKubernetes has a mount made again where a person cannot just unmount it: in the
// kubelet's directories, and on a node with no shell. Elsewhere it reports false.
func (ad *advisor) adviseByKubernetes(found *Finding, m survey.Mount) bool {
	switch h := found.Host; {
	case kubelet.Owns(m.Path):
		found.Remedy, found.Commands = ad.restage(ad.nodeOf(h), found.Volume)
	case h.IsRemote():
		found.Remedy = "It is a mount of the node's own. Empty the node, then restart or replace its instance."
		found.Commands = []string{ad.drain(h.Plugin.Node)}
	default:
		return false
	}
	return true
}

// mountCommand puts a volume where a mount is, in the same mode. A rescue never formats.
func (ad *advisor) mountCommand(id volume.ID, like survey.Mount) string {
	words := []string{"mount", string(cmp.Or(id, "VOLUME")), like.Path, "--format=never"}
	if like.Partition != 0 {
		words = append(words, "--partition="+strconv.Itoa(like.Partition))
	}
	if like.ReadOnly && !like.WentReadOnly {
		words = append(words, "--read-only")
	}
	return ad.tools.sudoBerth(words...)
}

// reattach does not take from under Kubernetes a volume that is its own.
func (ad *advisor) reattach(h *health.HostFacts, id volume.ID) (remedy string, commands []string) {
	if ad.IsKubernetesVolume(h, id) {
		return ad.restage(ad.nodeOf(h), id)
	}
	return "Unmount and detach it, then mount it again.", []string{ad.tools.sudoBerth("unmount", string(id))}
}

func (ad *advisor) linkRemedy(found health.Finding) (remedy string, commands []string) {
	switch h := found.Host; {
	case found.Fix != "":
		return "Correct the link before a program that trusts it opens the wrong disk.", []string{ad.fixCommand(h, found.Volume)}
	case h.IsRemote():
		return "Remove the link.", []string{ad.tools.kubectl("debug", "node/"+h.Plugin.Node, "--profile=sysadmin", "--image=busybox", "--", "rm", "/host"+found.Subject)}
	}
	return "Remove the link, and have udev make it again.", []string{sudo("rm", found.Subject), sudo("udevadm", "trigger", "--subsystem-match=block")}
}

// fullRemedy leaves the size to the reader, since growth is billed and cannot be undone.
func (ad *advisor) fullRemedy(found health.Finding) (remedy string, commands []string) {
	const first = "Delete what is not needed, or "
	if found.Host.IsRemote() || kubelet.Owns(found.Mount.Path) {
		return first + "raise the storage request of its PersistentVolumeClaim.", nil
	}
	remedy = first + "grow the volume, which adds inodes too and cannot be undone."
	if found.Mount.Partition != 0 {
		remedy += " The file system is in a partition, so then run growpart, and the same command again."
	}
	return remedy, []string{ad.tools.sudoBerth("grow", string(cmp.Or(found.Volume, "VOLUME")), "--size", "SIZE")}
}
