package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// This file is the stand-in for package host that a node of the fleet runs on.

func (n *node) Stage(_ context.Context, r host.StageRequest) (host.Staged, error) {
	id := r.Evidence.Volume
	if id == n.w.partitioned {
		return host.Staged{}, problem.Refused.Errorf("%w", filesystem.PartitionedError{Volume: id, Found: "a partition table"}).Remedyf("run berth format")
	}
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.diskSize(id) == 0 {
		n.w.T.Errorf("%s was told to mount %s, which it does not have", n.id, id)
	}
	if v, _ := n.w.Volume(string(id)); n.w.formats[id] == 0 && v.SnapshotID == "" {
		if r.Format == filesystem.Never {
			return host.Staged{}, problem.Refused.Wrap(filesystem.BlankError{})
		}
		n.w.mu.Unlock()
		var refusal error
		if r.BeforeFormat != nil {
			refusal = r.BeforeFormat()
		}
		time.Sleep(100 * time.Millisecond) // room for another host to find it blank too
		if n.w.mu.Lock(); refusal != nil {
			return host.Staged{}, refusal
		}
		n.w.formats[id]++
	}
	n.mounts[r.Dir] = id
	return host.Staged{Dir: r.Dir}, nil
}

func (n *node) Inventory() (inventory host.Inventory, _ error) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	for _, v := range n.attached() {
		if id := volume.ID(v.ID); n.diskSize(id) > 0 && (!n.xen || slices.Contains(slices.Collect(maps.Values(n.mounts)), id)) {
			inventory.Disks = append(inventory.Disks, host.Disk{Info: disk.Info{Size: n.diskSize(id)}, Volume: id})
		}
	}
	for dir, id := range n.mounts {
		inventory.Mounts = append(inventory.Mounts, host.MountPoint{Mount: mount.Mount{Path: dir}, Mounted: true, Volume: id})
	}
	return inventory, nil
}

func (n *node) At(dir string) (host.MountPoint, error) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	id, mounted := n.mounts[dir]
	size := n.diskSize(id)
	return host.MountPoint{Mounted: mounted, Dead: mounted && size == 0, Volume: id, Disk: disk.Info{Size: size}}, nil
}

func (n *node) Usage(id volume.ID, _ string) (host.Usage, error) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	size := int64(n.diskSize(id))
	free := size - int64(n.used.Bytes())
	return host.Usage{Space: kernel.Space{Bytes: size, FreeBytes: free, AvailableBytes: free}}, nil
}

func (n *node) RecordRawUse(volume.ID) error      { return nil }
func (n *node) RecordAttach(volume.ID) error      { return nil }
func (n *node) WasAttachedToMount(volume.ID) bool { return false }

func (n *node) fill(used volume.GiB) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	n.used = used
}

func (n *node) ClearDead(_ context.Context, dir string) (bool, error) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	delete(n.mounts, dir)
	return true, nil
}

func (n *node) Preflight(r host.StageRequest) error {
	if n.unfit != "" && r.Evidence.Volume == n.unfit {
		return problem.Denied.Errorf("%s cannot be mounted here", n.unfit)
	}
	return nil
}

func (*node) Lock(ctx context.Context, _ volume.ID) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

func (*node) Grow(context.Context, volume.Evidence, string, volume.Bytes) (host.Grown, error) {
	return host.Grown{}, nil
}

func (n *node) Config() host.Config                           { return host.Config{StateDir: n.stateDir} }
func (n *node) RecordOf(dir string) host.DirRecord            { return host.DirRecord{Written: n.last[dir]} }
func (*node) IsDir(string) bool                               { return false }
func (*node) Locate(dir, _ string) (string, error)            { return dir, nil }
func (*node) Seal(context.Context, string) error              { return nil }
func (*node) Released(context.Context, volume.Evidence) error { return nil }
func (*node) WantedBy(context.Context, host.Unit) []host.Unit { return nil }
func (*node) FailedAssertion(context.Context, host.Unit) bool { return false }
func (*node) UnmountedLastOn(string, volume.Evidence) string  { return "" }
func (*node) NoteOccupant(context.Context, string)            {}
func (*node) Forget(volume.ID)                                {}
func (*node) Written() []host.LastVolume                      { return nil }

// DeclareMount has nobody to tell, since a node runs one agent and no script.
func (*node) DeclareMount(context.Context, host.MountIntent) (func(), error) { return func() {}, nil }

func (*node) MountIntents() []host.MountIntent { return nil }

func (n *node) ForgetOn(_ context.Context, dir string, _ ...volume.ID) error {
	delete(n.last, dir)
	return nil
}
