package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

func (c *checker) checkMounts(h *HostFacts) {
	stacks := map[string][]survey.Mount{}
	filesystems := map[kernel.Device][]survey.Mount{}
	for _, m := range h.Mounts {
		stacks[m.Path] = append(stacks[m.Path], m)
		if !m.Dead && !m.Hidden {
			filesystems[m.Device] = append(filesystems[m.Device], m)
			c.checkOwner(h, m)
			c.checkFrozen(h, m)
			c.checkFill(h, m)
			c.checkFullness(h, m)
		}
	}
	for _, stack := range stacks {
		c.checkDead(h, stack)
		c.checkStacked(h, stack)
	}
	for _, mounts := range filesystems {
		c.checkReadOnly(h, mounts)
	}
}

func onMount(kind Kind, h *HostFacts, m survey.Mount) Finding {
	return Finding{Kind: kind, Volume: h.VolumeOfMount(m), Stage: StageMount, Subject: m.Path, About: About{Host: h, Mount: m}}
}

func (h *HostFacts) tableLine(m survey.Mount) string {
	line := fmt.Sprintf("mount table: %s is device %s", m.Path, m.Device)
	if m.Dead {
		return line + ", once " + m.Source
	}
	return fmt.Sprintf("%s, on the disk %s of %s", line, m.Disk, cmp.Or(h.VolumeOfMount(m), "an unknown volume"))
}

func (c *checker) checkStacked(h *HostFacts, stack []survey.Mount) {
	live := slices.DeleteFunc(slices.Clone(stack), func(m survey.Mount) bool { return m.Dead })
	i := slices.IndexFunc(live, func(m survey.Mount) bool { return m.Hidden })
	if i < 0 {
		return
	}
	bottom, top := live[i], live[len(live)-1]
	cover := cmp.Or(bottom.Cover, top.Cover, top.Path)
	found := onMount(StackedMount, h, bottom)
	found.ActualVolume, found.Cover = h.VolumeOfMount(top), cover
	found.Summary = fmt.Sprintf("a later mount on %s covers that of %s", cover, cmp.Or(found.Volume, "a volume"))
	for _, m := range live {
		found.Evidence = append(found.Evidence, h.tableLine(m))
	}
	if cover != top.Path {
		found.Evidence = append(found.Evidence, fmt.Sprintf("kernel: the path leads into the mount on %s instead", cover))
	} else if stack[len(stack)-1].Hidden {
		found.Evidence = append(found.Evidence, "mount table: the top mount there is not a volume's")
	}
	differs := func(m survey.Mount) bool { return m.Device != top.Device || m.Subpath != top.Subpath }
	if top.Spare && !slices.ContainsFunc(live, differs) {
		found.Fix, found.repair = "unmount the extra copies on "+top.Path, func(ctx context.Context, h *host.Host) error { return survey.Unstack(ctx, h, top) }
	}
	c.add(found)
}

func (c *checker) checkOwner(h *HostFacts, m survey.Mount) {
	actual, owner := h.VolumeOfMount(m), m.Owner
	if actual == "" || owner.Volume == "" || actual == owner.Volume {
		return
	}
	if _, present := h.diskOf(owner.Volume); owner.Source == survey.ByRecord && !present {
		return // the volume has left, and the directory was put to another use
	}
	found := onMount(WrongDisk, h, m)
	found.Volume, found.ActualVolume = owner.Volume, actual
	found.Summary = fmt.Sprintf("%s is meant for %s, but shows %s", m.Path, owner.Volume, actual)
	found.Evidence = []string{fmt.Sprintf("%s: it belongs to %s", owner.Source, owner.Volume), h.tableLine(m)}
	if h.diskNamed(m.Disk).Volume == "" {
		found.gracePeriod = c.lag // only EC2 says which volume this Xen disk is
	}
	c.add(found)
}

// checkReadOnly is given one file system's mounts.
func (c *checker) checkReadOnly(h *HostFacts, mounts []survey.Mount) {
	i := slices.IndexFunc(mounts, func(m survey.Mount) bool { return m.WentReadOnly })
	if i < 0 {
		return
	}
	m := mounts[i]
	found := onMount(ReadOnly, h, m)
	found.Summary = fmt.Sprintf("the file system on %s has gone read-only", m.Path)
	found.Evidence = []string{h.tableLine(m), "kernel: it was mounted writable and takes no writes now, as happens after an I/O error"}
	found.Mounts = mounts
	c.add(found)
}

// checkFrozen offers no repair, because a thaw would spoil a backup that is still under way.
func (c *checker) checkFrozen(h *HostFacts, m survey.Mount) {
	if !m.Frozen {
		return
	}
	found := onMount(Frozen, h, m)
	found.Summary = fmt.Sprintf("the file system on %s is frozen", m.Path)
	found.Evidence = []string{h.tableLine(m), "kernel: every write to it waits, as after fsfreeze"}
	c.add(found)
}

func (c *checker) checkFill(h *HostFacts, m survey.Mount) {
	if !m.Fill.CanGrow || m.ReadOnly {
		return
	}
	found, d := onMount(SmallFilesystem, h, m), h.diskNamed(m.Disk)
	found.Summary = fmt.Sprintf("the file system on %s does not fill its disk", m.Path)
	found.Evidence = []string{
		fmt.Sprintf("superblock: the %s file system has %s", m.FS, Amount(m.Fill.Size)),
		fmt.Sprintf("kernel: device %s, on %s, has %s", m.Device, m.Disk, Amount(m.Fill.Room)),
	}
	if found.Volume != "" && (d.Volume != "" || !h.IsRemote()) {
		found.Fix = fmt.Sprintf("grow the file system on %s to %s", m.Path, Amount(m.Fill.Room))
		found.repair = func(ctx context.Context, h *host.Host) error {
			_, err := h.Grow(ctx, volume.Evidence{Volume: found.Volume, Device: d.Slot.DeviceName()}, m.Path, 0)
			return err
		}
	}
	c.add(found)
}

// nearlyFull is above the agent's default for growing a volume, so that a claim which keeps up is never reported.
const nearlyFull volume.Percent = 90

func describeIfNearlyFull(m survey.Mount) string {
	switch full := m.Fullness; {
	case full.Percent >= nearlyFull:
		return fmt.Sprintf("the file system on %s is %.0f%% full", m.Path, full.Percent)
	case full.InodesPercent >= nearlyFull:
		return fmt.Sprintf("the file system on %s has used %.0f%% of its inodes", m.Path, full.InodesPercent)
	}
	return ""
}

func (c *checker) checkFullness(h *HostFacts, m survey.Mount) {
	full, found := m.Fullness, onMount(NearlyFull, h, m)
	if found.Summary = describeIfNearlyFull(m); found.Summary == "" {
		return
	}
	found.Evidence = []string{
		h.tableLine(m),
		fmt.Sprintf("kernel: %s is used and %s is left; %.0f%% of the inodes are used", Amount(full.Used), Amount(full.Available), full.InodesPercent),
	}
	c.add(found)
}

func (c *checker) checkDead(h *HostFacts, stack []survey.Mount) {
	for _, m := range slices.Backward(stack) {
		if m.Dead {
			c.add(c.deadMount(h, m))
			return
		}
	}
}

func (c *checker) deadMount(h *HostFacts, m survey.Mount) Finding {
	found := onMount(DeadMount, h, m)
	found.Summary = fmt.Sprintf("the mount on %s is dead", m.Path)
	found.Evidence = []string{h.tableLine(m), "kernel: the disk that was mounted has gone, or its file system has shut down"}
	if v, ok := c.Volumes[found.Volume]; ok && h.Instance != "" {
		if _, attached := v.AttachmentTo(h.Instance); !attached {
			found.Evidence = append(found.Evidence, fmt.Sprintf("EC2: %s is not attached to %s", v.ID, h.Instance))
		}
	}
	if h.canClear(m) {
		found.Fix, found.repair = "unmount the dead mount on "+m.Path, func(ctx context.Context, h *host.Host) error {
			_, err := h.ClearDead(ctx, m.Path)
			return err
		}
	}
	return found
}

// canClear leaves a dead mount in place where it is all that keeps a pod from
// writing to the node's own disk. A container that restarts is given whatever is
// on its directory, and only Berth's plugin stages again before it binds.
func (h *HostFacts) canClear(m survey.Mount) bool {
	if kubelet.Owns(m.Path) {
		return !m.Hidden && kubelet.IsStaging(m.Path) && h.berthIsPlugin
	}
	return !m.Hidden && m.Path != "/"
}

// noteUnpartitioned makes no finding: the space may be kept on purpose, or be past the reach of an MBR.
func (f *Facts) noteUnpartitioned(h *HostFacts) {
	for _, m := range h.Mounts {
		if m.Fill.Unpartitioned > 0 && !m.ReadOnly && !h.IsRemote() && f.Concerns(h.VolumeOfMount(m)) {
			growpart := spelling.ForShell("sudo", "growpart", h.diskNamed(m.Disk).Path, fmt.Sprint(m.Partition))
			f.skip(fmt.Sprintf("whether the %s after the partition on %s is left unused on purpose", Amount(m.Fill.Unpartitioned), m.Path),
				fmt.Errorf("nothing on the disk says; if it is not, run `%s`, and then the doctor with --fix", growpart))
		}
	}
}
