package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// ErrNeverStill says that the copy was made, but that something wrote to a disk during every attempt.
var ErrNeverStill = errors.New("a disk was written to throughout, though its file systems were frozen")

const frozenAttempts = 5

// AtOneInstant calls copyFiles until no disk has been written to during a whole call, so that
// the copies show all the disks as they were at one instant.
//
// A loop device cannot be paused. So if the first call meets a write, the disks' file systems are
// frozen for the rest. The file at record lists them meanwhile, for [Thaw] to use after a kill.
func AtOneInstant(disks []Disk, record string, copyFiles func() error) (err error) {
	if still, err := copyWhileStill(disks, copyFiles); still || err != nil {
		return err
	}
	thaw, err := freeze(filesystemDevices(disks), record)
	defer func() { err = errors.Join(err, thaw()) }()
	if err != nil {
		return err
	}
	for range frozenAttempts {
		if still, err := copyWhileStill(disks, copyFiles); still || err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return ErrNeverStill
}

func copyWhileStill(disks []Disk, copyFiles func() error) (still bool, _ error) {
	before := sectorsWritten(disks)
	if err := copyFiles(); err != nil {
		return false, err
	}
	// In this order, a write that ends between the two looks is seen by the second.
	return !slices.ContainsFunc(disks, isWriting) && slices.Equal(before, sectorsWritten(disks)), nil
}

// statistic reads one column of a file of the loop device's in sysfs. A device that has gone has none.
func (d Disk) statistic(file string, column int) string {
	text, _ := os.ReadFile(filepath.Join(loop{number: d.Loop}.sysfs(), file))
	if columns := strings.Fields(string(text)); column < len(columns) {
		return columns[column]
	}
	return "0"
}

func isWriting(d Disk) bool { return d.statistic("inflight", 1) != "0" }

func sectorsWritten(disks []Disk) (counts []string) {
	const written, discarded = 6, 13
	for _, d := range disks {
		counts = append(counts, d.statistic("stat", written), d.statistic("stat", discarded))
	}
	return counts
}

// A filesystemDevice is a disk or a partition that may be mounted.
type filesystemDevice struct {
	Number string // MAJOR:MINOR
	File   string // behind the disk
}

func filesystemDevices(disks []Disk) (devices []filesystemDevice) {
	for _, d := range disks {
		l := loop{number: d.Loop}
		partitions, _ := filepath.Glob(l.sysfs() + "/" + l.name() + "p*") // the pattern is well formed
		for _, sysfs := range append(partitions, l.sysfs()) {
			devices = append(devices, filesystemDevice{deviceNumber(sysfs), withoutLinks(d.File)})
		}
	}
	return devices
}

// open returns a directory of the device's file system, or nil if it is not mounted or the number is now another disk's.
func (d filesystemDevice) open() *os.File {
	if sysfs := "/sys/dev/block/" + d.Number; backingFile(sysfs) != d.File && backingFile(sysfs+"/..") != d.File {
		return nil
	}
	return openMountOf(d.Number)
}

// freeze leaves alone a file system that its user has frozen. Call thaw even after an error.
func freeze(devices []filesystemDevice, record string) (thaw func() error, _ error) {
	var frozen []filesystemDevice
	var dirs []*os.File
	thaw = func() (err error) {
		for _, dir := range dirs {
			err = errors.Join(err, thawFilesystem(dir), dir.Close())
		}
		return errors.Join(err, os.RemoveAll(record))
	}
	save := func(devices []filesystemDevice) error {
		data, _ := json.Marshal(devices) // it holds only strings
		return writeFile(record, string(data))
	}
	for _, device := range devices {
		dir := device.open()
		if dir == nil {
			continue
		}
		if err := save(append(slices.Clone(frozen), device)); err != nil {
			return thaw, errors.Join(err, dir.Close())
		}
		if freezeFilesystem(dir) == nil {
			frozen, dirs = append(frozen, device), append(dirs, dir)
		} else if err := errors.Join(dir.Close(), save(frozen)); err != nil {
			return thaw, err
		}
	}
	return thaw, nil
}

// Thaw ends the freeze of a process that was killed in [AtOneInstant].
func Thaw(record string) error {
	data, err := os.ReadFile(record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var devices []filesystemDevice
	if err == nil {
		err = json.Unmarshal(data, &devices)
	}
	for _, device := range devices {
		if dir := device.open(); dir != nil {
			err = errors.Join(err, thawFilesystem(dir), dir.Close())
		}
	}
	if err = errors.Join(err, os.Remove(record)); err != nil {
		return fmt.Errorf("thaw after an interrupted snapshot: %w", err)
	}
	return nil
}
