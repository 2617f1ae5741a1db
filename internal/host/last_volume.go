package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// LastVolume is the volume that was last mounted on a directory by anything but a claim. It outlasts a reboot.
type LastVolume struct {
	Dir    string    `json:"directory"`
	Volume volume.ID `json:"volume"`
	// Name is the one that the volume had, until this host deletes it.
	Name string `json:"name,omitempty"`
	// Created is when the volume was created, in Unix milliseconds, if that is known.
	Created int64 `json:"created,omitempty"`
	// MountKey stands for the script or the claim that keeps the volume on this directory, if one does.
	MountKey volume.MountKey `json:"mountKey,omitempty"`
	// Unmounted is set if a person has since unmounted the directory, which frees it for another volume.
	Unmounted bool `json:"unmounted,omitempty"`
	// DeletedHere is set if a person has then deleted it from this host, and so given up its data.
	DeletedHere bool `json:"deletedHere,omitempty"`
	// IsEarlier is set once another volume has been on the directory. The record then has a file of its own, and only [Host.LastUnder] goes by it.
	IsEarlier bool `json:"isEarlier,omitempty"`
	// IsLastWritten marks a copy that is made when a look or a wait takes its place. That too has a file of its own.
	IsLastWritten bool `json:"isLastWritten,omitempty"`
	// PartnersAreTagged is set once its tags, and those of the host's other volumes, name each other. Until then, each mount tries.
	PartnersAreTagged bool `json:"partnersAreTagged,omitempty"`
	// OnlyRead is set if every mount of the volume there was read-only, and so may have been only a look.
	OnlyRead bool `json:"onlyRead,omitempty"`
	// OnlyAwaited is set if a mount has waited for the volume, and has not had it yet.
	OnlyAwaited bool `json:"onlyAwaited,omitempty"`
	// WasAbove is set if the volume was mounted on a parent, and had files in the directory. It counts only while it is not there.
	WasAbove bool `json:"wasAbove,omitempty"`
	// Unreadable is set if there is a record that cannot be read.
	Unreadable error `json:"-"`
}

// LastVolumeOf describes a volume that has been mounted on a directory.
func LastVolumeOf(v volume.Volume, dir string) LastVolume {
	last := LastVolume{Dir: dir, Volume: v.ID, Name: v.Name(), Created: v.Created.UnixMilli()}
	if mount := v.Tags.LastMount(); mount.On == dir {
		last.MountKey = mount.Key()
	}
	return last
}

// Expected returns the volume that belongs on the directory, if one does.
func (l LastVolume) Expected() volume.ID {
	if l.Unmounted {
		return ""
	}
	return l.Volume
}

// IsUnwritten reports whether the volume has only been read on the directory, or waited for.
func (l LastVolume) IsUnwritten() bool { return l.OnlyRead || l.OnlyAwaited }

// These follow a directory's path in the names of its further records.
const earlierSuffix, lastWrittenSuffix = "\x00earlier", "\x00written"

func (h *Host) lastVolumesDir() string { return filepath.Join(h.config.StateDir, "directories") }

func (h *Host) lastVolumeFile(path string) string {
	return filepath.Join(h.lastVolumesDir(), fileNameFor(path))
}

// LastOn returns what [Host.SealUnder] last recorded for a directory, even if it could not seal that.
func (h *Host) LastOn(dir string) LastVolume {
	there, _ := h.At(dir) // a path that cannot be resolved has no record
	last, found, err := state.Read[LastVolume](h.lastVolumeFile(there.Path))
	if found && err != nil {
		last.Unreadable = problem.WithRemedy(err, "it says which volume was last on %q, so restore it; or, to go on without it, remove it", there.Path)
	} else if last.WasAbove && h.volumeAbove(there.Path) == last.Volume {
		return LastVolume{}
	}
	return last
}

// LastWrittenOn is [Host.LastOn] as it would be without the looks and waits since the last writable mount.
func (h *Host) LastWrittenOn(dir string) LastVolume {
	last := h.LastOn(dir)
	if last.IsUnwritten() {
		last, _ = state.Load[LastVolume](h.lastVolumeFile(last.Dir + lastWrittenSuffix))
	}
	return last
}

// ForgetLastOn is for a claim that has taken the directory's last volume into its own record.
func (h *Host) ForgetLastOn(dir string) error {
	there, _ := h.At(dir)
	for _, name := range []string{there.Path + lastWrittenSuffix, there.Path} {
		if err := os.Remove(h.lastVolumeFile(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (h *Host) saveLastVolume(ctx context.Context, last LastVolume) {
	file := h.lastVolumeFile(last.Dir)
	if last.IsEarlier {
		file = h.lastVolumeFile(last.Dir + earlierSuffix)
	} else if last.IsLastWritten {
		file = h.lastVolumeFile(last.Dir + lastWrittenSuffix)
	}
	if old, _ := state.Load[LastVolume](file); old == last || last.Volume == "" {
		return
	}
	if err := state.Save(file, last); err != nil {
		h.log.WarnContext(ctx, "the directory's volume is not recorded", "path", last.Dir, "error", err)
	}
}

// lastVolumes returns the records that pass a test.
func (h *Host) lastVolumes(test func(LastVolume) bool) (records []LastVolume) {
	files, _ := os.ReadDir(h.lastVolumesDir()) // no directory, no records
	for _, file := range files {
		if last, ok := state.Load[LastVolume](filepath.Join(h.lastVolumesDir(), file.Name())); ok && test(last) {
			records = append(records, last)
		}
	}
	return records
}

func (h *Host) lastVolumesOf(id volume.ID) []LastVolume {
	return h.lastVolumes(func(last LastVolume) bool { return last.Volume == id })
}

// LastUnder returns the newest volume that a script has had under a name, on any directory.
func (h *Host) LastUnder(name string) (newest LastVolume) {
	for _, last := range h.lastVolumes(func(last LastVolume) bool { return last.Name == name && last.MountKey != "" }) {
		if last.Created >= newest.Created {
			newest = last
		}
	}
	return newest
}

// Written returns the records of the directories on which a volume is expected, and has been mounted for writing.
func (h *Host) Written() []LastVolume {
	return h.lastVolumes(func(last LastVolume) bool {
		return last.Expected() != "" && !last.IsUnwritten() && !last.WasAbove
	})
}

// dirsLastOf returns the directories on which a volume is expected.
func (h *Host) dirsLastOf(id volume.ID) (dirs []string) {
	for _, last := range h.lastVolumesOf(id) {
		if last.Expected() == id {
			dirs = append(dirs, last.Dir)
		}
	}
	return dirs
}

// NoteDeleted is told of a volume that a person has deleted from this host. Its name may then be used afresh on a directory that it was unmounted from.
func (h *Host) NoteDeleted(ctx context.Context, id volume.ID) {
	for _, deleted := range h.lastVolumesOf(id) {
		for _, last := range h.lastVolumes(func(last LastVolume) bool {
			return last.Unmounted && (last.Volume == id || last.Name != "" && last.Name == deleted.Name && last.Created <= deleted.Created)
		}) {
			last.Name, last.DeletedHere = "", true
			h.saveLastVolume(ctx, last)
		}
	}
}
