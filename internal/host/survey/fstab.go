package survey

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/fstab"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
)

// FstabLine is an entry of /etc/fstab whose source is a device.
type FstabLine struct {
	fstab.Entry
	// Disk is the disk of the [View] that the source is, or is a partition of.
	Disk string
	// Missing is set if no device of the host is the source.
	Missing bool
}

// ReadFstab finds the device that each line of the host's fstab stands for. It also returns what it could not tell.
func ReadFstab(ctx context.Context, h *host.Host, view View) (lines []FstabLine, unchecked []Unchecked) {
	entries, err := fstab.Read(h.Namespace())
	if err != nil {
		return nil, []Unchecked{{"/etc/fstab", problem.Explain(err)}}
	}
	for _, e := range entries {
		if e.DevicePath() == "" || e.Has("bind", "rbind") {
			continue
		}
		device, err := findSource(ctx, h, view, e)
		if err != nil && e.BootNeedsIt() {
			unchecked = append(unchecked, Unchecked{fmt.Sprintf("whether a disk has the source of line %d of /etc/fstab", e.Line), problem.Explain(err)})
		}
		lines = append(lines, FstabLine{Entry: e, Disk: view.diskHolding(device), Missing: device == "" && err == nil})
	}
	return lines, unchecked
}

// findSource returns the kernel's name for an entry's device, or "" if there is none. It goes by udev's links, as
// systemd does. A file system that has just been made may have no link yet, so the volumes' disks are also read.
func findSource(ctx context.Context, h *host.Host, view View, e fstab.Entry) (string, error) {
	if device, err := filepath.EvalSymlinks(filepath.Join(h.Config().Devfs, e.DevicePath())); err == nil {
		return path.Base(device), nil
	}
	if device, err := mount.In(h.Namespace(), func() (string, error) { return filepath.EvalSymlinks("/dev/" + e.DevicePath()) }); err == nil {
		return path.Base(device), nil
	}
	name, value := e.Tag()
	if name == "" {
		return "", nil
	}
	if err := h.RequireRoot(); err != nil {
		if _, noLinks := os.Stat(filepath.Join(h.Config().Devfs, "disk/by-uuid")); noLinks != nil {
			return "", err
		}
		return "", nil
	}
	return probeForTag(ctx, view, name+"="+value)
}

func probeForTag(ctx context.Context, view View, tag string) (string, error) {
	const limit, noMatch = 10 * time.Second, 2
	args := []string{"--cache-file", "/dev/null", "--output", "device", "--match-token", tag}
	var devices []string
	for _, d := range view.Disks {
		siblings, _ := os.ReadDir(filepath.Dir(d.Path)) // with none, there is nothing to read
		for _, sibling := range siblings {
			if isOnDisk(sibling.Name(), d.Name) {
				devices = append(devices, filepath.Join(filepath.Dir(d.Path), sibling.Name()))
			}
		}
	}
	if len(devices) == 0 { // blkid would read every device
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	output, err := exec.CommandContext(ctx, "blkid", append(args, devices...)...).Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == noMatch {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("blkid: %w", err)
	}
	first, _, _ := strings.Cut(string(output), "\n")
	return path.Base(first), nil
}

func (v View) diskHolding(device string) string {
	for _, d := range v.Disks {
		if isOnDisk(device, d.Name) {
			return d.Name
		}
	}
	return ""
}

// isOnDisk reports whether a device is a disk or one of its partitions, such as nvme1n1p2 or xvdf2.
func isOnDisk(device, disk string) bool {
	number, found := strings.CutPrefix(device, disk)
	if found && number != "" && strings.HasPrefix(disk, "nvme") {
		number, found = strings.CutPrefix(number, "p")
	}
	return found && strings.Trim(number, "0123456789") == ""
}
