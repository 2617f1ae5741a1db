package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// AttachRequest asks for a volume's disk on this host, for a user of the raw device.
type AttachRequest struct {
	// Volume is what Ref was found to mean.
	Ref    volume.Ref
	Volume volume.Volume
	// Wait is as in [MountRequest].
	Wait time.Duration
}

// Attached is a volume whose disk has been proven.
type Attached struct {
	Volume volume.Volume
	// Disk is a device path that can be opened from this process.
	Disk string
}

// Attach attaches a volume and proves its disk. It writes nothing to that. The volume
// is marked as used raw, so that no later mount, on any host, formats it without a proof.
func (m *Machine) Attach(ctx context.Context, r AttachRequest) (Attached, error) {
	if err := m.checkAttach(r.Volume); err != nil {
		return Attached{}, err
	}
	// No attach will bring a later read, which would show a rename.
	if _, here := m.attachmentHere(r.Volume); here {
		if err := m.Cloud.ConfirmName(ctx, r.Ref, r.Volume.ID, time.Now()); err != nil {
			return Attached{}, err
		}
	}
	for deadline := time.Now().Add(r.Wait); ; {
		attached, err := m.attachAndProve(ctx, r)
		held, isHeld := errors.AsType[volume.HeldError](err)
		if !isHeld || !time.Now().Before(deadline) {
			return attached, err
		}
		if err := m.waitForRelease(ctx, held, deadline); err != nil {
			return Attached{}, err
		}
	}
}

// DescribeAttach is the dry run of [Machine.Attach].
func (m *Machine) DescribeAttach(r AttachRequest) (steps []string, _ error) {
	if err := m.checkAttach(r.Volume); err != nil {
		return nil, err
	}
	if _, here := m.attachmentHere(r.Volume); !here {
		for _, a := range r.Volume.Attachments {
			if r.Wait == 0 {
				return nil, volume.HeldError{Attachment: a}.Problem()
			}
			steps = append(steps, fmt.Sprintf("wait: up to %s for %s to release it", r.Wait, a.Instance))
		}
		steps = append(steps, fmt.Sprintf("attach: to %s", m.Self.Instance))
	}
	return append(steps, "mark: as used raw, so that no mount formats it without a proof", "prove: which disk it is"), nil
}

func (m *Machine) checkAttach(v volume.Volume) error {
	return cmp.Or(v.CheckNotReplaced(), m.checkZone(v))
}

func (m *Machine) attachAndProve(ctx context.Context, r AttachRequest) (result Attached, _ error) {
	id := r.Volume.ID
	ctx, unlock, err := m.host.Lock(ctx, id)
	if err != nil {
		return result, err
	}
	defer unlock()
	if err := m.host.RecordRawUse(id); err != nil {
		return result, problem.Failed.Errorf("record that %s is used raw: %w", id, err).Remedyf("make %s writable", m.Config().StateDir)
	}
	attached, err := m.ebs.Attach(ctx, ebs.AttachRequest{Volume: id, Instance: m.Self.Instance})
	if err != nil {
		return result, err
	}
	// The read that shows a new attachment is later than any fence or rename that the first read could have missed.
	refusal := cmp.Or(attached.Volume.CheckNotFenced(), provision.CheckStillNamed(r.Ref, attached.Volume))
	if refusal == nil {
		attached.Volume, refusal = m.markRaw(ctx, attached.Volume)
	}
	if refusal != nil {
		if _, wasHere := m.attachmentHere(r.Volume); !wasHere {
			err = m.detachIdle(ctx, attached.Evidence(), ebs.DetachRequest{Volume: id, Instance: m.Self.Instance})
		}
		return result, problem.Join(refusal, err)
	}
	return m.proveDisk(ctx, attached)
}

func (m *Machine) proveDisk(ctx context.Context, attached volume.AttachedVolume) (result Attached, _ error) {
	err := m.withDisk(ctx, attached, func(attached volume.AttachedVolume) error {
		found, err := m.host.Inspect(ctx, attached.Evidence(), 0)
		result = Attached{Volume: attached.Volume, Disk: found.Disk}
		return err
	})
	return result, err
}

// markRaw tells other hosts that how a volume was created no longer shows that nobody has written to it.
func (m *Machine) markRaw(ctx context.Context, v volume.Volume) (volume.Volume, error) {
	isTakenForNew := v.Source.IsBlank() && v.Purpose() == volume.PurposeFilesystem || v.IsNewAt(time.Now())
	if !isTakenForNew && !v.MayBeUnused() {
		return v, nil
	}
	mark := volume.Tags{volume.TagCreatedFor: string(volume.PurposeBlock)}
	err := m.ebs.ChangeTags(ctx, v.ID, mark, nil)
	if err == nil {
		v.Tags = v.Tags.Changed(mark, nil)
	} else if isTakenForNew {
		return v, fmt.Errorf("tag %s as used raw, without which another host could format it: %w", v.ID, err)
	}
	return v, nil
}
