package host

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Unstage unmounts a volume from a directory, removes the directory if it is empty,
// and checks that nothing else holds its disk. After it, a detach is safe.
func (h *Host) Unstage(ctx context.Context, id volume.ID, dir string) error {
	ev := volume.Evidence{Volume: id}
	if there, err := h.At(dir); err == nil && there.couldBe(ev) {
		ev.Device = there.Disk.Slot.DeviceName() // nothing else leads to a Xen disk that another driver mounted
		if err := h.checkThawed(there); err != nil {
			return err
		}
	}
	return h.unmountThen(ctx, id, dir, func(ctx context.Context, dir string) error {
		err := h.checkUnclaimed(ctx, ev)
		if problem.KindOf(err) == problem.InUse && !h.hasUsers(ev) {
			// A container that was given the host's / keeps a private copy of each mount that there was when it
			// started. Removing the directory unmounts those copies, though lazily, so the disk is checked again.
			err = cmp.Or(h.removeIfEmpty(ctx, dir), h.checkUnclaimed(ctx, ev))
		}
		if err == nil {
			err = h.CheckNotOpen(ev)
		}
		if err != nil {
			return err
		}
		return h.removeMountPoint(ctx, id, dir)
	})
}

// hasUsers reports whether a process is seen to use a file on the volume.
func (h *Host) hasUsers(ev volume.Evidence) bool {
	disks, err := h.disksThatMayBe(ev)
	return err != nil || slices.ContainsFunc(disks, func(info disk.Info) bool { return h.ns.HasUsers(h.devicesOf(info)...) })
}

// CheckUnmount returns the refusal that is due before a person's unmount of a volume changes anything.
// With no dir, it is for all of the volume's mounts.
func (h *Host) CheckUnmount(ev volume.Evidence, dir string) error {
	var mounts []MountPoint
	if dir == "" {
		inventory, err := h.Inventory()
		if err != nil {
			return err
		}
		mounts = inventory.MountsOf(ev)
	} else if there, err := h.At(dir); err != nil {
		return err
	} else {
		mounts = append(mounts, there)
	}
	for _, m := range mounts {
		if m.Mounted && kubelet.Owns(m.Path) {
			return problem.Refused.Errorf("Kubernetes has mounted %s on %q, and its pod would write to the node's disk without it", cmp.Or(ev.Volume, "a volume"), m.Path).
				Remedyf("stop the pod or drain the node, and Kubernetes unmounts and detaches the volume; if no kubelet runs here any more, use umount")
		}
		if err := h.checkThawed(m); err != nil {
			return err
		}
	}
	return nil
}

// CheckNotBusy is [problem.InUse] if a process or another mount would keep one of the volume's mounts from being unmounted.
func (h *Host) CheckNotBusy(ev volume.Evidence) error {
	inventory, err := h.Inventory()
	for _, m := range inventory.MountsOf(ev) {
		if err == nil && !m.Dead {
			err = h.ns.CheckNotBusy(m.Mount)
		}
	}
	return err
}

// Unmount takes a volume's mounts, and any dead ones, off a directory, which stays.
// It is never lazy: a busy mount is [problem.InUse], naming the holder. Any other
// live mount is left alone, which is Refused only if it covers the volume's.
func (h *Host) Unmount(ctx context.Context, id volume.ID, dir string) error {
	return h.unmountThen(ctx, id, dir, func(context.Context, string) error { return nil })
}

func (h *Host) unmountThen(ctx context.Context, id volume.ID, path string, then func(context.Context, string) error) error {
	path, err := h.resolve(path)
	if err != nil {
		return err
	}
	_, err = locked(ctx, h, id, []string{path}, func(ctx context.Context) (none struct{}, err error) {
		if err := h.unmountStack(ctx, volume.Evidence{Volume: id}, path); err != nil {
			return none, err
		}
		return none, then(ctx, path)
	})
	return err
}

// unmountStack unmounts from the top of a path for as long as the mounts are dead or the volume's.
func (h *Host) unmountStack(ctx context.Context, ev volume.Evidence, path string) error {
	for {
		there, _, err := h.clearDead(ctx, path)
		if err != nil || !there.Mounted {
			return err
		}
		if !there.couldBe(ev) {
			return h.checkUncovered(ctx, ev, there)
		}
		detail := fmt.Sprintf("%s from %q", ev.Volume, path)
		if err := step(ctx, progress.Unmount, detail, func() error { return h.unmount(ctx, there.Mount) }); err != nil {
			return err
		}
	}
}

// checkUncovered checks that the volume is not under the top mount, and cannot be that mount's disk.
func (h *Host) checkUncovered(ctx context.Context, ev volume.Evidence, top MountPoint) error {
	if top.Disk.LostIdentity() && top.Volume == "" {
		return problem.Unavailable.Errorf("cannot tell whether %s, on %q, is %s", top.Disk.Path, top.Path, ev.Volume).
			Remedyf("check that sysfs is readable, and try again")
	}
	inventory, err := h.Inventory()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(inventory.MountsOf(ev), func(o MountPoint) bool { return o.Path == top.Path }) {
		return top.refusal()
	}
	h.log.WarnContext(ctx, "another mount left in place", "volume", ev.Volume, "path", top.Path, "other", top.Volume)
	return nil
}

// unmount also drops the copies that Berth's own container took of the mount when it
// started, which no propagation may reach.
func (h *Host) unmount(ctx context.Context, m mount.Mount) error {
	if err := h.ns.Unmount(ctx, m); err != nil || h.ns.Root == "" {
		return err
	}
	var own mount.Namespace
	for _, path := range []string{filepath.Join(h.ns.Root, m.Path), m.Path} {
		if leftover, mounted, _ := own.At(path); mounted && leftover.Device == m.Device {
			if err := own.Unmount(ctx, leftover); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeMountPoint removes an empty mount point, and the record of the volume on it.
func (h *Host) removeMountPoint(ctx context.Context, id volume.ID, path string) error {
	there, err := h.mountPoint(path)
	if err != nil || there.Mounted {
		return err
	}
	if err := h.removeIfEmpty(ctx, path); err != nil || there.Volume != id {
		return err
	}
	if err := h.mountRecords.Delete(path); err != nil {
		h.log.WarnContext(ctx, "record left in place", "path", path, "error", err)
	}
	return nil
}

// UnmountAll is [Host.Unmount] for every path that has the volume on it, alive or
// dead, and returns those paths. On Xen it needs Evidence.Device to find mounts
// that Berth did not make. Call [Host.Released] before a detach.
func (h *Host) UnmountAll(ctx context.Context, ev volume.Evidence) ([]string, error) {
	return locked(ctx, h, ev.Volume, nil, func(ctx context.Context) (paths []string, err error) {
		mounts, err := h.provenMounts(ctx, ev)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(mounts, MountPoint.isRoot) {
			return nil, problem.Refused.Errorf("%s holds the root file system", ev.Volume).Remedyf("stop the instance first")
		}
		for _, m := range slices.Backward(mounts) {
			if slices.Contains(paths, m.Path) {
				continue
			}
			if err := h.withPath(ctx, m.Path, func(ctx context.Context, path string) error { return h.unmountStack(ctx, ev, path) }); err != nil {
				return paths, err
			}
			paths = append(paths, m.Path)
		}
		return paths, nil
	})
}

// provenMounts returns a volume's mounts, and believes a Xen slot only after a proof.
func (h *Host) provenMounts(ctx context.Context, ev volume.Evidence) ([]MountPoint, error) {
	inventory, err := h.Inventory()
	if err != nil {
		return nil, err
	}
	mounts := inventory.MountsOf(ev)
	if slices.ContainsFunc(mounts, func(o MountPoint) bool { return o.Volume == "" }) {
		d, err := h.disks.Prove(ctx, ev, 0, 0)
		if err != nil {
			return nil, err
		}
		defer d.Close()
		return mounts, h.disks.Remember(d)
	}
	return mounts, nil
}
