package doctor

import (
	"slices"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

type hostFacts struct {
	HostView
	instance volume.InstanceID // empty if it is not known
	// plugin is the pod through which the host was seen. It is zero for this machine.
	plugin kube.Pod
	// berthIsPlugin is set if the host is known to be a node that Berth serves.
	berthIsPlugin bool
	// attached is what EC2 has attached to the instance.
	attached []volume.Attachment
}

func (h *hostFacts) isRemote() bool { return h.plugin.Name != "" }

// inSlot returns the volume that EC2 has attached under a slot's name.
func (h *hostFacts) inSlot(slot disk.Slot) (volume.Attachment, bool) {
	i := slices.IndexFunc(h.attached, func(a volume.Attachment) bool { return slot != "" && disk.SlotOf(a.Device) == slot })
	if i < 0 {
		return volume.Attachment{}, false
	}
	return h.attached[i], true
}

// volumeOf names a disk's volume: by serial or record, or else by its Xen slot.
func (h *hostFacts) volumeOf(d Disk) volume.ID {
	if a, ok := h.inSlot(d.Slot); ok && d.Volume == "" {
		return a.Volume
	}
	return d.Volume
}

func (h *hostFacts) diskNamed(name string) Disk {
	if i := slices.IndexFunc(h.Disks, func(d Disk) bool { return d.Name == name }); i >= 0 {
		return h.Disks[i]
	}
	return Disk{}
}

func (h *hostFacts) diskOf(id volume.ID) (Disk, bool) {
	i := slices.IndexFunc(h.Disks, func(d Disk) bool { return h.volumeOf(d) == id })
	if i < 0 {
		return Disk{}, false
	}
	return h.Disks[i], true
}

// mounts reports whether the host has a live mount of a volume.
func (h *hostFacts) mounts(id volume.ID) bool {
	return slices.ContainsFunc(h.Mounts, func(m Mount) bool { return !m.Dead && h.behind(m) == id })
}

// hasUnidentified reports whether a disk could be any volume's.
func (h *hostFacts) hasUnidentified() bool {
	return slices.ContainsFunc(h.Disks, func(d Disk) bool { return d.Volume == "" && d.Slot == "" })
}

// mayHideMount reports whether a volume could be mounted where the doctor cannot trace it.
func (h *hostFacts) mayHideMount(id volume.ID) bool {
	d, present := h.diskOf(id)
	return d.Held || !present && h.hasUnidentified()
}

// nameable returns a volume's ID unless only EC2 knows which disk it is.
func (h *hostFacts) nameable(id volume.ID) volume.ID {
	if d, ok := h.diskOf(id); ok && d.Volume == "" {
		return ""
	}
	return id
}

// behind returns the volume that a mount shows or, if it is dead, once showed.
func (h *hostFacts) behind(m Mount) volume.ID {
	switch {
	case !m.Dead:
		return h.volumeOf(h.diskNamed(m.Disk))
	case m.Volume != "":
		return m.Volume
	}
	return m.Owner.Volume
}
