package selftest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
)

// awaitDisk waits for the data volume's disk. Failing that, it returns a disk that has appeared since
// the attach, so that a wrong serial is told from a missing disk. That is only described, never opened.
func (r *run) awaitDisk(ctx context.Context, before host.Inventory) (host.Disk, error) {
	wait := r.host.Config().Wait
	for deadline := time.Now().Add(wait); ; {
		now, err := r.host.Inventory()
		if d, found := now.DiskOf(r.data.Evidence()); found || err != nil {
			return d, err
		}
		late := time.Now().After(deadline)
		for _, d := range now.Disks {
			isNew := !slices.ContainsFunc(before.Disks, func(old host.Disk) bool { return old.Name == d.Name && old.Generation == d.Generation })
			// A disk with a volume's serial may be one that someone else has just attached.
			if isNew && d.Slot == "" && (late || d.Serial != "" && d.Volume == "") {
				return d, nil
			}
		}
		if late {
			return host.Disk{}, problem.NoDisk.Errorf("EC2 shows the volume attached as %s, but no disk appeared for it in %s", r.data.Attachment.Device, wait).
				Remedyf("look in the kernel log; in a container, mount the host's /dev")
		}
		if err := pause.For(ctx, disk.PollInterval); err != nil {
			return host.Disk{}, err
		}
	}
}

func (r *run) nvmeSerial(context.Context) (string, error) {
	switch {
	case r.disk.Slot != "":
		return "a Xen disk has no serial, and is known by its slot", errNotApplicable
	case r.disk.Matches(r.data.Evidence()):
		return "the serial of " + r.disk.Name + " is the volume's ID", nil
	}
	return "", refutedf("%s appeared, and its serial, of the form %q, is not the volume's ID", r.disk.Name, formOf(r.disk.Serial)).
		Remedyf("%s: Berth mounts no volume on this instance, since it cannot prove which disk is which", reportIt)
}

// formOf hides all of a serial but its length and its prefix.
func formOf(serial string) string {
	const prefix = len("vol")
	if len(serial) <= prefix {
		return serial
	}
	return serial[:prefix] + strings.Repeat("x", len(serial)-prefix)
}
