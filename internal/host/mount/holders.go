package mount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
)

// InUse returns an error that states a fact and names what holds the devices:
// processes, mounts in any namespace, and devices built on them.
func (n Namespace) InUse(fact string, devices ...kernel.Device) error {
	return inUse(fact, slices.Concat(n.users(devices), n.mounts(devices), stackedOn(devices), loopsOn(devices, false)))
}

// CheckNotOpen is [problem.InUse] if a program has one of the devices itself open, or a loop
// device is set up on one. Neither need claim the disk. It costs one call for each open file.
//
// Berth's own processes do not count, since the disk's lock makes them take turns.
func (n Namespace) CheckNotOpen(fact string, devices ...kernel.Device) error {
	return checkNone(fact, func() []string { return append(n.openers(devices, false), loopsOn(devices, false)...) })
}

// CheckNoWriter is [Namespace.CheckNotOpen] for only those that can write.
func (n Namespace) CheckNoWriter(fact string, devices ...kernel.Device) error {
	return checkNone(fact, func() []string { return append(n.openers(devices, true), loopsOn(devices, true)...) })
}

func checkNone(fact string, find func() []string) error {
	holders := lasting(find)
	if len(holders) == 0 {
		return nil
	}
	return inUse(fact, holders)
}

// lasting returns the holders that are still found after [BusyTimeout].
func lasting(find func() []string) []string {
	for deadline := time.Now().Add(BusyTimeout); ; time.Sleep(BusyTimeout / 10) {
		late := time.Now().After(deadline)
		if holders := find(); len(holders) == 0 || late {
			return holders
		}
	}
}

func (n Namespace) openers(devices []kernel.Device, onlyWriters bool) (openers []string) {
	counts := func(link string) bool { return isOneOf(link, devices) && (!onlyWriters || isForWriting(link)) }
	for _, p := range n.processes() {
		if slices.ContainsFunc(p.descriptors(), counts) && !p.isBerth() {
			openers = append(openers, p.String())
		}
	}
	return openers
}

// isForWriting tells how a descriptor was opened from the mode of its link.
func isForWriting(link string) bool {
	info, err := os.Lstat(link)
	return err == nil && info.Mode()&0o200 != 0
}

// isOneOf reports whether a path leads to the file of one of the devices.
func isOneOf(path string, devices []kernel.Device) bool {
	node, err := kernel.Stat(path)
	return err == nil && node.IsBlock && slices.Contains(devices, node.Device)
}

func loopsOn(devices []kernel.Device, onlyWriters bool) (loops []string) {
	entries, _ := os.ReadDir("/sys/block") // with no sysfs, no disk would have been found
	for _, entry := range entries {
		file, err := os.ReadFile(filepath.Join("/sys/block", entry.Name(), "loop/backing_file"))
		if err != nil || !isOneOf(strings.TrimSuffix(string(file), "\n"), devices) {
			continue
		}
		if readOnly, _ := os.ReadFile(filepath.Join("/sys/block", entry.Name(), "ro")); !onlyWriters || string(readOnly) != "1\n" {
			loops = append(loops, "the device /dev/"+entry.Name())
		}
	}
	return loops
}

// CheckNotBusy fails if something that can be seen from here would keep a mount from being unmounted.
func (n Namespace) CheckNotBusy(m Mount) error {
	if len(n.holdersOf(m)) == 0 {
		return nil
	}
	return n.busyMount(m)
}

func (n Namespace) busyMount(m Mount) error {
	return inUse(fmt.Sprintf("%q is busy", m.Path), n.holdersOf(m))
}

func (n Namespace) holdersOf(m Mount) []string {
	holders := n.users([]kernel.Device{m.Device})
	table, _ := readTable(n.process()) // the error is worth giving even with no names
	for _, below := range table {
		if strings.HasPrefix(below.Path, m.Path+"/") {
			holders = append(holders, fmt.Sprintf("the mount on %q", below.Path))
		}
	}
	return holders
}

func inUse(fact string, holders []string) error {
	if len(holders) == 0 {
		return problem.InUse.Errorf("%s, and its holder cannot be seen from here", fact).
			Remedyf("look on the host for a container, a swap area, a loop device or an NFS export that uses it, then try again")
	}
	return problem.InUse.Errorf("%s: held by %s", fact, Some(holders)).Remedyf("stop or unmount what holds it, then try again")
}

// Some lists the first few holders.
func Some(holders []string) string {
	const most = 5
	if more := len(holders) - most; more > 0 {
		holders = append(holders[:most:most], fmt.Sprintf("%d more", more))
	}
	return strings.Join(holders, ", ")
}

// HasUsers reports whether a process that can be seen from here uses one of the devices, or a file on one.
func (n Namespace) HasUsers(devices ...kernel.Device) bool { return len(n.users(devices)) > 0 }

// users names the processes that have one of the devices, or a file on one, open.
func (n Namespace) users(devices []kernel.Device) []string {
	self, _ := os.Readlink(n.proc() + "/self")
	var users []string
	for _, p := range n.processes() {
		// Berth has the device itself open while it asks.
		if p.uses(devices, filepath.Base(string(p)) != self) {
			users = append(users, p.String())
		}
	}
	return users
}

func (p process) uses(devices []kernel.Device, countDeviceFiles bool) bool {
	for _, link := range p.links() {
		node, err := kernel.Stat(link)
		if err == nil && slices.Contains(devices, node.Device) && (countDeviceFiles || !node.IsBlock) {
			return true
		}
	}
	maps, _ := os.ReadFile(p.path("maps"))
	return slices.ContainsFunc(devices, func(d kernel.Device) bool {
		return strings.Contains(string(maps), inMaps(d))
	})
}

// mounts names the mounts of the devices, with one process for each other namespace.
func (n Namespace) mounts(devices []kernel.Device) []string {
	var mounts []string
	for p, table := range n.tables() {
		here := p == process(n.process())
		if here {
			table, _ = n.Table() // which also knows bound devices
		}
		for _, m := range table {
			switch {
			case !slices.Contains(devices, m.Device):
			case here:
				mounts = append(mounts, fmt.Sprintf("the mount on %q", m.Path))
			default:
				mounts = append(mounts, fmt.Sprintf("a copy of the mount on %q in the mount namespace of %s", m.Path, p))
			}
		}
	}
	return mounts
}

// stackedOn names the device-mapper and RAID devices that are built on the devices.
func stackedOn(devices []kernel.Device) []string {
	var names []string
	for _, device := range devices {
		holders, _ := os.ReadDir(filepath.Join("/sys/dev/block", device.String(), "holders"))
		for _, holder := range holders {
			names = append(names, "the device /dev/"+holder.Name())
		}
	}
	return names
}
