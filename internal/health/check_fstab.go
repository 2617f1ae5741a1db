package health

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/host/survey"
)

// checkFstab leaves out the root volume, without which there is no boot anyway.
func (c *checker) checkFstab(h *HostFacts) {
	root, _ := find(h.Mounts, func(m survey.Mount) bool { return m.Path == "/" })
	for _, line := range h.fstab {
		if line.Dir == "/" || line.Disk != "" && line.Disk == root.Disk {
			continue
		}
		found := Finding{
			Stage: StageFstab, Subject: line.Dir, About: About{Host: h, FstabLine: line},
			Evidence: []string{fmt.Sprintf("/etc/fstab: line %d mounts %s on %s, with the options %s", line.Line, line.Source, line.Dir, cmp.Or(line.Options, "defaults"))},
		}
		if line.Missing {
			found.Evidence = append(found.Evidence, "kernel: no disk is "+line.Source)
		} else if line.Disk != "" {
			found.Volume = h.VolumeOfDisk(h.diskNamed(line.Disk))
			found.Evidence = append(found.Evidence, fmt.Sprintf("kernel: that is now on %s, the disk of %s", line.Disk, cmp.Or(found.Volume, "an unknown volume")))
		}
		// cloud-init writes such a line for the instance store, afresh on each instance.
		if line.NamesDevice() && !line.Has("comment=cloudconfig") {
			found.Kind = FstabDevice
			found.Summary = fmt.Sprintf("/etc/fstab mounts %s on %s, and after a reboot or an attach that name can be another disk's", line.Source, line.Dir)
			c.add(found)
		}
		switch found.Kind = FstabBlocksBoot; {
		case !line.BootNeedsIt():
		case line.Missing:
			found.Summary = fmt.Sprintf("the next boot will stop in emergency mode, because /etc/fstab needs %s for %s", line.Source, line.Dir)
			c.add(found)
		case line.Disk != "":
			found.Summary = fmt.Sprintf("a boot without the volume on %s would stop in emergency mode, because its line in /etc/fstab lacks nofail", line.Dir)
			c.add(found)
		}
	}
}
