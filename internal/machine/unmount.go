package machine

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// UnmountRequest asks for a volume to be taken off this host.
type UnmountRequest struct {
	Volume volume.ID
	// Dir is the one directory to unmount. If it is empty, all of the volume's are.
	Dir          string
	KeepAttached bool
}

// Unmount is [Machine.Release] as a person asks for it: the volume goes on hold, so that the agent leaves it
// unmounted, and a directory that is no claim's takes writes again.
// It reports false for a volume that another instance has, and that this host has no trace of.
func (m *Machine) Unmount(ctx context.Context, v volume.Volume, r UnmountRequest) (wasHere bool, _ error) {
	if len(v.Attachments) > 0 {
		m.NoteExposed(v)
	}
	release := func() error {
		err := m.Release(ctx, r)
		if err == nil {
			m.host.Unseal(ctx, r.Volume, r.Dir)
		}
		return err
	}
	if r.Volume = v.ID; m.isElsewhere(v) {
		return false, release() // the read may be stale, so the work is still done
	}
	if err := m.Holds().place(ctx, v.ID, release); err != nil || r.KeepAttached {
		return true, err
	}
	// The fence of a restore or a move does the work of a hold, and the claim then goes on by itself.
	if latest, _ := m.Cloud.Volume(ctx, v.ID); latest.IsFenced() { // if the read fails, the hold stays
		return true, m.Holds().Resume(v.ID, "")
	}
	return true, nil
}

// UnmountDir is [Machine.Unmount] for whichever volume is on r.Dir, whose ID it returns. That is empty if
// nothing was. It asks nothing of AWS if the host can name the volume, and that is to stay attached.
func (m *Machine) UnmountDir(ctx context.Context, r UnmountRequest) (volume.ID, error) {
	there, err := m.At(r.Dir)
	if err != nil {
		return "", err
	}
	if there.Volume == "" && (there.Dead || !there.Mounted) {
		if err := m.host.CheckUnmount(volume.Evidence{}, r.Dir); err != nil {
			return "", err
		}
		if err := m.checkNotInsideMount(ctx, there); err != nil {
			return "", err
		}
		if _, err := m.host.ClearDead(ctx, r.Dir); err != nil {
			return "", err
		}
		// A repeat succeeds, but not a mistyped directory.
		if m.host.Unseal(ctx, "", r.Dir); m.host.IsDir(there.Path) {
			return "", nil
		}
		return "", problem.NotFound.Errorf("the directory %q does not exist", r.Dir).Remedyf("see berth ls for what is mounted where")
	}
	if there.Volume != "" && there.Mounted && !r.KeepAttached {
		if err := m.checkOnlyMount(there); err != nil {
			return "", err
		}
	}
	if there.Volume == "" || !r.KeepAttached {
		if m, err = m.Here(ctx); err != nil {
			return "", err
		}
	}
	if there.Volume == "" {
		if there.Volume, err = m.volumeInSlot(ctx, there); err != nil {
			return "", err
		}
		r.Dir = "" // only EC2's evidence finds this mount
	}
	_, err = m.Unmount(ctx, volume.Volume{ID: there.Volume}, r)
	return there.Volume, err
}

// checkNotInsideMount refuses a directory of a mounted volume's files. An empty one may be where another volume was, so it gets only a note.
func (m *Machine) checkNotInsideMount(ctx context.Context, there host.MountPoint) error {
	inventory, err := m.inventory()
	around := inventory.Around(there.Path)
	if err != nil || there.Mounted || around.Volume == "" || around.Path == "/" || !m.host.IsDir(there.Path) {
		return err
	}
	if m.host.IsEmpty(there.Path) {
		progress.Notef(ctx, "%q lies on %s, which stays mounted on %q", there.Path, around.Volume, around.Path)
		return nil
	}
	return problem.Refused.Errorf("%q is no mount point: it lies on %s, which is mounted on %q", there.Path, around.Volume, around.Path).
		Remedyf("to unmount that volume, run berth unmount %q", around.Path)
}

// checkOnlyMount refuses to begin on a detach that another mount of the volume would stop.
func (m *Machine) checkOnlyMount(there host.MountPoint) error {
	inventory, err := m.inventory()
	for _, other := range inventory.MountsOf(volume.Evidence{Volume: there.Volume}) {
		if other.Path != there.Path && !other.Dead {
			return cmp.Or(m.host.CheckUnmount(volume.Evidence{Volume: there.Volume}, ""), error(
				problem.Refused.Errorf("%s is also mounted on %q, so it cannot be detached", there.Volume, other.Path).
					Remedyf("run berth unmount %s to unmount both, or add --keep-attached to unmount only %q", there.Volume, there.Path)))
		}
	}
	return err
}

// volumeInSlot names the volume behind a Xen mount that Berth did not make, by asking EC2 what is attached.
func (m *Machine) volumeInSlot(ctx context.Context, there host.MountPoint) (id volume.ID, _ error) {
	err := m.readSlots(ctx, time.Time{}, func() error {
		for v, err := range m.Cloud.Volumes(ctx, volume.Selector{Instance: m.Self.Instance}) {
			if err != nil || there.Disk.Matches(m.Evidence(v)) {
				id = v.ID
				return err
			}
		}
		return nil
	})
	if err != nil || id != "" {
		return id, err
	}
	return "", problem.Refused.Errorf("what is mounted on %q is not a volume of this instance", there.Path).Remedyf("use umount for it")
}

// Release unmounts a volume and, once nothing holds its disk, detaches it from
// this instance. With Dir and KeepAttached it asks nothing of EC2.
func (m *Machine) Release(ctx context.Context, r UnmountRequest) error {
	ctx, unlock, err := m.host.Lock(ctx, r.Volume)
	if err != nil {
		return err
	}
	defer unlock()
	if r.Dir != "" {
		if err := m.checkRelease(volume.Evidence{Volume: r.Volume}, r); err != nil {
			return err
		}
		if err := m.host.Unmount(ctx, r.Volume, r.Dir); err != nil || r.KeepAttached {
			return err
		}
	}
	ev, mayBeHere, err := m.locate(ctx, r.Volume)
	if err != nil {
		return err
	}
	if r.Dir == "" {
		if err := m.checkRelease(ev, r); err != nil {
			return err
		}
		if _, err := m.host.UnmountAll(ctx, ev); err != nil || r.KeepAttached {
			return err
		}
	}
	if !mayBeHere {
		m.host.Forget(r.Volume)
		return nil
	}
	return m.detachIdle(ctx, ev, ebs.DetachRequest{Volume: r.Volume, Instance: m.Self.Instance})
}

// checkRelease refuses a release that can be seen to fail, while all is still as it was.
func (m *Machine) checkRelease(ev volume.Evidence, r UnmountRequest) error {
	if r.KeepAttached {
		return m.host.CheckUnmount(ev, r.Dir)
	}
	if err := m.host.CheckUnmount(ev, ""); err != nil {
		return err
	}
	err := m.host.CheckNotOpen(ev)
	if problem.KindOf(err) == problem.InUse {
		return problem.Refused.Wrap(err)
	}
	return err
}

// isElsewhere reports whether another instance has the volume, and this host has no trace of it.
func (m *Machine) isElsewhere(v volume.Volume) bool {
	if _, here := m.attachmentHere(v); here || len(v.Attachments) == 0 {
		return false
	}
	inventory, err := m.Inventory()
	_, hasDisk := inventory.DiskOf(m.Evidence(v))
	return err == nil && !hasDisk && len(inventory.MountsOf(m.Evidence(v))) == 0
}

// locate gathers what it takes to find a volume's disk. A read that shows no
// attachment may be stale, so a detach is still due wherever it can be checked to be safe.
func (m *Machine) locate(ctx context.Context, id volume.ID) (ev volume.Evidence, mayBeHere bool, err error) {
	v, err := m.Cloud.Volume(ctx, id)
	if problem.KindOf(err) == problem.NotFound {
		v.ID = id // a deleted volume can leave a dead mount
	} else if err != nil {
		return ev, false, err
	}
	if v, err = m.withTrueSlot(ctx, v); err != nil {
		return ev, false, err
	}
	inventory, err := m.Inventory()
	if err != nil {
		return ev, false, err
	}
	ev = m.Evidence(v)
	if _, known := inventory.DiskOf(ev); known || ev.Device != "" || !inventory.HasXenDisks() {
		return ev, true, nil
	}
	if waited, err := m.ebs.AwaitPendingAttach(ctx, id, m.Self.Instance); err != nil {
		return ev, false, err
	} else if waited {
		return m.locate(ctx, id)
	}
	return ev, false, nil // on Xen, nothing says which disk would have to be idle
}

// detachIdle detaches a volume from this instance, but only once its disk is idle.
func (m *Machine) detachIdle(ctx context.Context, ev volume.Evidence, request ebs.DetachRequest) error {
	if err := m.host.Released(ctx, ev); err != nil {
		return err
	}
	if err := m.ebs.Detach(ctx, request); err != nil {
		return err
	}
	m.host.Forget(ev.Volume)
	return nil
}
