package host

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// decideFormat finds what the disk holds and whether it is in use, and reports whether to format it.
// If that needs a proof, it adds the proof to the plan.
func (h *Host) decideFormat(s staging, d *disk.Disk, p *plan) (format bool, err error) {
	if p.contents, err = h.tools.Probe(d); err != nil {
		return false, err
	}
	var history filesystem.History
	if p.contents.Kind != filesystem.Formatted {
		if history, err = h.historyOf(d); err != nil {
			return false, err
		}
	}
	verdict, err := filesystem.Decide(p.contents, s.Evidence, history, filesystem.FormatOptions{Partition: s.Partition, Type: s.FS, Policy: s.Format, ReadOnly: s.ReadOnly})
	if err != nil {
		return false, err
	}
	if verdict == filesystem.Keep {
		if p.shared, err = isShared(s, d); err != nil || p.shared {
			return false, err
		}
		return false, h.checkNoWriter(d)
	}
	if s.BeforeFormat != nil {
		if err := s.BeforeFormat(); err != nil {
			return false, err
		}
	}
	if err := h.checkFreeToFormat(s.Evidence, d); err != nil {
		return false, err
	}
	doubt, err := checkSnapshots(s, p.contents)
	p.add(ProveBlank, doubt || verdict == filesystem.FormatIfProven)
	return true, err
}

// checkSnapshots refuses a blank disk whose volume has had data, as a snapshot shows. One of unknown size is a doubt.
func checkSnapshots(s staging, c filesystem.Contents) (doubt bool, _ error) {
	if s.FindSnapshot == nil || s.Partition != 0 || s.Format == filesystem.AssumeNew || c.Kind == filesystem.Unfinished {
		return false, nil
	}
	snapshot, err := s.FindSnapshot()
	if err != nil {
		return false, fmt.Errorf("%s looks blank, but is not formatted until its snapshots are known: %w", s.Evidence.Volume, err)
	}
	if snapshot.Written == nil {
		return snapshot.ID != "", nil
	}
	part := filesystem.Part{Volume: s.Evidence.Volume, Partition: s.Partition}
	return false, problem.Refused.Errorf("%s holds %s, though its snapshot %s has data", part, c, snapshot.ID).Remedyf("restore that snapshot; %s", part.HowToErase())
}

// checkFreeToFormat refuses to format a disk that is claimed, open or published on this host, whoever did that.
func (h *Host) checkFreeToFormat(ev volume.Evidence, d *disk.Disk) error {
	busy, err := awaitUnclaimed(d.Busy)
	if err == nil && (busy || len(h.rawMounts(d.Volume)) > 0) {
		err = h.ns.InUse(d.String()+" is in use", d.Part.Device)
	}
	if err == nil {
		err = cmp.Or(h.checkNoRawMount(ev), h.checkDiskNotOpen(d.Volume, d.Info))
	}
	if problem.KindOf(err) == problem.InUse {
		return problem.Refused.Errorf("%s shows no file system, and is not formatted, because %w", d.Volume, err)
	}
	return err
}

// checkNoWriter refuses to check or mount a file system that something else may be changing. Even a read-only mount replays the journal.
func (h *Host) checkNoWriter(d *disk.Disk) error {
	err := h.ns.CheckNoWriter(d.String()+" is open for writing as a raw device", d.Part.Device, d.Info.Device)
	if err != nil {
		return problem.Refused.Wrap(err)
	}
	return nil
}

// isShared reports whether a file system is mounted elsewhere already, and refuses where that matters.
func isShared(s staging, d *disk.Disk) (bool, error) {
	busy, err := d.Busy()
	if busy && d.BySlotAlone() && !s.Evidence.Fresh {
		return true, refuseUnconfirmedSlot(d)
	}
	return busy, err
}

// refuseUnconfirmedSlot refuses a busy Xen disk that only a stored slot ties to its volume.
func refuseUnconfirmedSlot(d *disk.Disk) error {
	return problem.Refused.Errorf("%s is in the slot given for %s, but is mounted elsewhere and may be another volume", d.Part.Path, d.Volume).
		Remedyf("compare the attachments with `berth doctor`")
}

// MayFormat reports whether a disk that is blank would be formatted.
func (r StageRequest) MayFormat() bool {
	options, _ := mount.ParseOptions(r.Options) // Validate reports a mistake
	return r.Format != filesystem.Never && !r.ReadOnly && !options.ReadOnly() && r.Evidence.Origin != volume.OriginCopy
}

// NewType returns the file system that a blank disk would get.
func (r StageRequest) NewType() filesystem.Type {
	createdFor, _ := filesystem.ParseType(r.Evidence.Filesystem) // anyone may have edited the tag
	return cmp.Or(r.FS, createdFor, filesystem.Default)
}
