package health

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// HostFacts are what was seen of one host.
type HostFacts struct {
	survey.View
	Instance volume.InstanceID // empty if it is not known
	// Plugin is the pod through which the host was seen. It is zero for this machine.
	Plugin kube.Pod
	// berthIsPlugin is set if the host is known to be a node that Berth serves.
	berthIsPlugin bool
	// attached is what EC2 has attached to the instance.
	attached []volume.Attachment
	// These are known only of this machine, and not from a node plugin's container.
	fstab  []survey.FstabLine
	agents AgentFacts
}

// IsRemote reports whether the host was seen through a node plugin's pod.
func (h *HostFacts) IsRemote() bool { return h.Plugin.Name != "" }

func (h *HostFacts) noteAttachments(volumes map[volume.ID]volume.Volume) {
	for _, v := range volumes {
		if a, ok := v.AttachmentTo(h.Instance); ok && h.Instance != "" {
			h.attached = append(h.attached, a)
		}
	}
}

// find returns the first item that matches, or else the zero value.
func find[T any](items []T, matches func(T) bool) (none T, found bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return none, false
}

// inSlot returns the volume that EC2 has attached under a slot's name.
func (h *HostFacts) inSlot(slot disk.Slot) (volume.Attachment, bool) {
	return find(h.attached, func(a volume.Attachment) bool { return slot != "" && disk.SlotOf(a.Device) == slot })
}

// VolumeOfDisk names a disk's volume: by serial or record, or else by its Xen slot.
func (h *HostFacts) VolumeOfDisk(d survey.Disk) volume.ID {
	if a, ok := h.inSlot(d.Slot); ok && d.Volume == "" {
		return a.Volume
	}
	return d.Volume
}

func (h *HostFacts) diskNamed(name string) survey.Disk {
	d, _ := find(h.Disks, func(d survey.Disk) bool { return d.Name == name })
	return d
}

func (h *HostFacts) diskOf(id volume.ID) (survey.Disk, bool) {
	return find(h.Disks, func(d survey.Disk) bool { return h.VolumeOfDisk(d) == id })
}

// IDIfKnownLocally returns a volume's ID unless only EC2 knows which disk it is.
func (h *HostFacts) IDIfKnownLocally(id volume.ID) volume.ID {
	if d, ok := h.diskOf(id); ok && d.Volume == "" {
		return ""
	}
	return id
}

// VolumeOfMount returns the volume that a mount shows or, if it is dead, once showed.
func (h *HostFacts) VolumeOfMount(m survey.Mount) volume.ID {
	switch {
	case !m.Dead:
		return h.VolumeOfDisk(h.diskNamed(m.Disk))
	case m.Volume != "":
		return m.Volume
	}
	return m.Owner.Volume
}

// collectHost goes on without this host, unless that is what was asked about and it was never read.
func (e *Examiner) collectHost(ctx context.Context, f, earlier *Facts) error {
	view, err := e.SurveyHost(ctx)
	if err != nil && earlier == nil && (e.CloudIn == nil || e.Target.Here) {
		return err
	} else if !f.recordAnswer(hostSource, err) {
		return nil
	}
	if e.Self.Instance == "" && e.CloudIn != nil {
		f.skip("this host's attachments", errors.New("instance metadata did not say which instance this is, if it is one"))
	}
	h := &HostFacts{View: view, Instance: e.Self.Instance, berthIsPlugin: e.InPlugin}
	if !e.InPlugin && len(view.Disks) > 0 { // a laptop's fstab is no concern of Berth's
		var unchecked []Unchecked
		h.fstab, unchecked = survey.ReadFstab(ctx, e.Host, view)
		h.Unchecked = append(h.Unchecked, unchecked...)
	}
	if !e.InPlugin && e.Agents != nil {
		h.agents = e.Agents()
	}
	f.Hosts = append(f.Hosts, h)
	return nil
}

// SurveyHost describes this host, for the examiner itself or for one on another machine.
func (e *Examiner) SurveyHost(ctx context.Context) (survey.View, error) {
	return survey.Take(ctx, e.Host, true)
}
