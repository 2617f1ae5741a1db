package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/volume"
)

func (c *checker) checkDead(h *hostFacts, stack []Mount) {
	for _, m := range slices.Backward(stack) {
		if m.Dead {
			c.add(c.deadMount(h, m))
			return
		}
	}
}

func (c *checker) deadMount(h *hostFacts, m Mount) Finding {
	found := onMount(DeadMount, h, m)
	found.Summary = fmt.Sprintf("the mount on %s is dead", m.Path)
	found.Evidence = []string{h.tableLine(m), "kernel: the disk that was mounted has gone, or its file system has shut down"}
	if v, ok := c.volumes[found.Volume]; ok && h.instance != "" {
		if _, attached := v.AttachmentTo(h.instance); !attached {
			found.Evidence = append(found.Evidence, fmt.Sprintf("EC2: %s is not attached to %s", v.ID, h.instance))
		}
	}
	if h.canClear(m) {
		found.Fix, found.repair = "unmount the dead mount on "+m.Path, clearDead(m)
	}
	switch {
	case found.Fix != "" && !isKubelets(m.Path):
		found.Remedy, found.afterFix = c.afterClearing(h, m)
		found.Commands = append([]string{c.fixCommand(h, found.Volume)}, found.afterFix...)
	case c.renew(&found, m):
		found.afterFix = found.Commands
	case m.Hidden:
		found.Remedy = "Another mount covers it. Stop what uses the directory, unmount that, then clear the dead mount."
		found.Commands = []string{sudo("umount", cmp.Or(m.Cover, m.Path)), c.fixCommand(h, found.Volume)}
	default:
		found.Remedy, found.Commands = restartInstance()
	}
	return found
}

// canClear leaves a dead mount in place where it is all that keeps a pod from
// writing to the node's own disk. A container that restarts is given whatever is
// on its directory, and only Berth's plugin stages again before it binds.
func (h *hostFacts) canClear(m Mount) bool {
	if isKubelets(m.Path) {
		return !m.Hidden && isStaging(m.Path) && h.berthIsPlugin
	}
	return !m.Hidden && m.Path != "/"
}

// afterClearing says how the directory gets its volume back, if it can.
func (c *checker) afterClearing(h *hostFacts, m Mount) (remedy string, commands []string) {
	const first = "Stop what uses the directory, and clear the dead mount."
	id := cmp.Or(m.Owner.Volume, m.Volume)
	v := c.volumes[id]
	elsewhere := slices.IndexFunc(v.Attachments, func(a volume.Attachment) bool { return a.Instance != h.instance })
	switch {
	case c.isAbsent(id):
		return first + " The volume no longer exists.", nil
	case elsewhere >= 0 && h.instance != "":
		return fmt.Sprintf("%s The volume is now attached to %s.", first, cmp.Or(v.Attachments[elsewhere].Instance, "a service of AWS's")), nil
	case id == "" || !m.isWhole() || h.isRemote():
		return first + " Then mount it again as it was.", nil
	}
	return first + " Then mount the volume again.", []string{c.mountCommand(id, m)}
}
