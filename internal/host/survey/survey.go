// Package survey describes a host's disks, mounts and device links in more detail
// than its inventory does, whoever made them, and repairs those that are safe to repair.
package survey

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Version changes when an older doctor would misread a [View].
const Version = 1

// View is all that a host can tell with no help from EC2. It travels as JSON
// from a node plugin's pod to the doctor that asked.
type View struct {
	Version   int          `json:"version"`
	Disks     []Disk       `json:"disks"`
	Mounts    []Mount      `json:"mounts"` // oldest first
	Links     []DeviceLink `json:"links"`
	Unchecked []Unchecked  `json:"unchecked"`
}

// Disk is a disk that is or may be a volume's.
type Disk struct {
	Name string       `json:"name"`
	Path string       `json:"path"`
	Size volume.Bytes `json:"size"`
	// Volume comes from the serial or, if there is a Slot, from Berth's records.
	Volume volume.ID `json:"volume"`
	Slot   disk.Slot `json:"slot"`
	// Held is set if LVM, dm-crypt or RAID has built on it.
	Held bool `json:"held"`
}

// Mount is a mount of such a disk, or any dead one.
type Mount struct {
	Path   string        `json:"path"`
	Device kernel.Device `json:"device"`
	Source string        `json:"source"`
	FS     string        `json:"fs"` // empty for a raw device
	// Subpath is the part of the file system that is shown.
	Subpath   string `json:"subpath"`
	Partition int    `json:"partition"`
	// Disk is empty if the mount is dead. Volume is then the one that it was made for, if known.
	Disk   string    `json:"disk"`
	Volume volume.ID `json:"volume"`
	Owner  Owner     `json:"owner"`

	Dead         bool `json:"dead"`
	Hidden       bool `json:"hidden"`
	ReadOnly     bool `json:"readOnly"`
	WentReadOnly bool `json:"wentReadOnly"`
	// Frozen is set, like Fill, on one mount of each file system.
	Frozen bool `json:"frozen"`
	// Cover is set if it is Hidden by the mount on that directory, further up.
	Cover string `json:"cover"`
	// Spare is set if it lies directly on a mount just like it.
	Spare bool `json:"spare"`
	// Fill is set on one mount of each file system that could be measured.
	Fill Fill `json:"fill,omitzero"`
	// Fullness is set on one writable mount of each file system.
	Fullness host.Fullness `json:"fullness,omitzero"`
}

// IsWhole tells what berth mount makes from a bound subdirectory or device.
func (m Mount) IsWhole() bool { return m.Subpath == "/" && m.FS != "" }

// Fill says how much of its disk or partition a file system covers.
type Fill struct {
	Size    volume.Bytes `json:"size"`
	Room    volume.Bytes `json:"room"`
	CanGrow bool         `json:"canGrow"`
	// Unpartitioned is the room into which its partition could grow.
	Unpartitioned volume.Bytes `json:"unpartitioned"`
	// Stamp is the volume that Berth made the file system for.
	Stamp volume.ID `json:"stamp"`
}

// Take reads a host's disks, mounts and device links. With measure, it also reads each file system's superblock.
func Take(ctx context.Context, h *host.Host, measure bool) (View, error) {
	if !kernel.Supported {
		return View{}, problem.Failed.Errorf("this is %s, not Linux", runtime.GOOS)
	}
	inventory, err := h.Inventory()
	if err != nil {
		return View{}, err
	}
	view := View{Version: Version, Links: readLinks(h.Config().Devfs)}
	for _, d := range inventory.Disks {
		if mayBeVolume(d.Info, d.Volume) {
			view.addDisk(h, d)
		}
	}
	mounts := slices.DeleteFunc(inventory.Mounts, func(o host.MountPoint) bool { return !o.Dead && !mayBeVolume(o.Disk, o.Volume) })
	owners := newOwners(h)
	for _, o := range mounts {
		view.addMount(h, owners, o)
	}
	if measure {
		view.measureFullness(h)
	}
	if err := h.RequireRoot(); measure && err != nil && len(view.Disks) > 0 {
		view.skip("the sizes of file systems, and dead mounts whose device number is in use again", err)
	} else if measure {
		view.measure(ctx, h, mounts)
	}
	return view, nil
}

func (v *View) addDisk(h *host.Host, d host.Disk) {
	holders := h.Layout(d.Info).Holders
	v.Disks = append(v.Disks, Disk{d.Name, d.Path, d.Size, d.Volume, d.Slot, len(holders) > 0})
	if d.LostIdentity() {
		v.skip("which volume "+d.Name+" is", errors.New("sysfs gives it no serial or slot"))
	}
	if len(holders) > 0 {
		v.skip("what is mounted from "+d.Name+" by way of "+strings.Join(holders, ", "), errors.New("the doctor does not follow LVM, dm-crypt or RAID"))
	}
}

func (v *View) addMount(h *host.Host, owners owners, o host.MountPoint) {
	m := Mount{
		Path: o.Path, Device: o.Device, Source: o.Source, FS: o.FS, Subpath: o.Subpath, Partition: partitionOf(o),
		Disk: o.Disk.Name, Volume: o.Volume, Owner: owners.of(o.Path),
		Dead: o.Dead, ReadOnly: o.ReadOnly, Cover: coverOf(h.Namespace(), o.Mount),
		WentReadOnly: o.WentReadOnly || o.ReadOnly && !o.Block && owners.placedWritable(o),
	}
	m.Hidden = o.Hidden || m.Cover != ""
	if !m.Hidden && slices.ContainsFunc(v.Mounts, func(below Mount) bool { return below.Path == m.Path }) {
		m.Spare, _ = isSpare(h.Namespace(), m.Path) // if that cannot be read, it is not
	}
	v.Mounts = append(v.Mounts, m)
}

func mayBeVolume(info disk.Info, known volume.ID) bool {
	return known != "" || info.Slot != "" || info.LostIdentity()
}

func (v *View) skip(what string, why error) {
	v.Unchecked = append(v.Unchecked, Unchecked{what, problem.Explain(why)})
}

// measure fills in one mount of each file system, a writable one if there is any.
func (v *View) measure(ctx context.Context, h *host.Host, mounts []host.MountPoint) {
	done := map[kernel.Device]bool{}
	for _, readOnly := range []bool{false, true} {
		for i, o := range mounts {
			if o.Dead || v.Mounts[i].Hidden || o.ReadOnly != readOnly || done[o.Device] || o.Disk.LostIdentity() {
				continue
			}
			if fs, err := filesystem.ParseType(o.FS); err != nil || fs == "" {
				continue
			}
			done[o.Device], v.Mounts[i].Frozen = true, h.IsFrozen(o)
			var err error
			if v.Mounts[i].Fill, err = fillOf(ctx, h, o); err != nil {
				v.skip(fmt.Sprintf("the size of the file system on %s", o.Path), err)
			}
		}
	}
}

// measureFullness needs no root.
func (v *View) measureFullness(h *host.Host) {
	done := map[kernel.Device]bool{}
	for i, m := range v.Mounts {
		if m.Dead || m.Hidden || m.ReadOnly || m.FS == "" || done[m.Device] {
			continue
		}
		if space, err := h.Namespace().Space(m.Path); err == nil { // or this user may not reach it
			done[m.Device], v.Mounts[i].Fullness = true, host.Usage{Space: space}.Fullness()
		}
	}
}

func fillOf(ctx context.Context, h *host.Host, o host.MountPoint) (Fill, error) {
	const lockTimeout = 2 * time.Second // for other Berth work on the disk to end
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	sb, room, err := h.Measure(ctx, o)
	if err != nil {
		return Fill{}, err
	}
	fill := Fill{Size: sb.Size, Room: room, CanGrow: sb.CanGrow(room), Stamp: sb.Stamp}
	if layout := h.Layout(o.Disk); layout.LastPartition == o.Partition {
		fill.Unpartitioned = layout.Unpartitioned
	}
	return fill, nil
}

var partitionName = regexp.MustCompile(`(?:\dp|/xvd[a-z]+)(\d{1,3})$`)

// partitionOf falls back on the name that a dead mount's device had.
func partitionOf(o host.MountPoint) int {
	if parts := partitionName.FindStringSubmatch(o.Source); o.Dead && parts != nil {
		number, _ := strconv.Atoi(parts[1]) // it is digits
		return number
	}
	return o.Partition
}

// Unchecked is a check that could not be made.
type Unchecked struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Lacks is [host.Inventory.Lacks] for a view, which may have come from another host.
func (v View) Lacks(ev volume.Evidence) bool {
	var inventory host.Inventory
	for _, d := range v.Disks {
		inventory.Disks = append(inventory.Disks, host.Disk{Info: disk.Info{Name: d.Name, Serial: string(d.Volume), Slot: d.Slot}, Volume: d.Volume})
	}
	return inventory.Lacks(ev)
}

// coverOf returns the directory above a mount whose own, later mount buries it, if any does.
func coverOf(ns mount.Namespace, m mount.Mount) string {
	if seen, mounted, err := ns.At(m.Path); m.Hidden || err != nil || mounted && seen.Device == m.Device {
		return ""
	}
	for dir := path.Dir(m.Path); dir != "/"; dir = path.Dir(dir) {
		if _, mounted, _ := ns.At(dir); mounted {
			return dir
		}
	}
	return ""
}

// isSpare reports whether unmounting a path would uncover a mount just like the
// top one. It reads the whole table, since one with no disk may lie between them.
func isSpare(ns mount.Namespace, dir string) (bool, error) {
	stack, err := mount.In(ns, func() ([]*mountinfo.Info, error) {
		return mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != dir, false })
	})
	for _, top := range stack {
		covered := slices.ContainsFunc(stack, func(m *mountinfo.Info) bool { return m.Parent == top.ID && m != top })
		onTwin := slices.ContainsFunc(stack, func(m *mountinfo.Info) bool { return m.ID == top.Parent && m != top && alike(*m, *top) })
		if !covered && !onTwin {
			return false, nil
		}
	}
	return len(stack) > 0, err
}

// alike compares all but the mounts' places in the tree.
func alike(a, b mountinfo.Info) bool {
	a.ID, a.Parent, a.Optional = b.ID, b.Parent, b.Optional
	return a == b
}
