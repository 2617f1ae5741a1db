package host

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A DirRecord has the volumes that anything but a claim has had on a directory. It outlasts a reboot.
type DirRecord struct {
	Dir string `json:"directory"`
	// Written is the last that was mounted for writing. Only another such mount takes its place.
	Written LastVolume `json:"written,omitzero"`
	// Earlier is the one that a script had before that, under another name.
	Earlier LastVolume `json:"earlier,omitzero"`
	// Unwritten has since been mounted read-only, or waited for. It keeps the directory, but vouches for nothing.
	Unwritten LastVolume `json:"unwritten,omitzero"`
	// Unreadable is set if there is a record that cannot be read.
	Unreadable error `json:"-"`
}

// A LastVolume is one of a [DirRecord].
type LastVolume struct {
	Dir    string    `json:"directory"`
	Volume volume.ID `json:"volume"`
	// Name is the one that the volume had, until this host deletes it.
	Name string `json:"name,omitempty"`
	// Created is when the volume was created, in Unix milliseconds, if that is known.
	Created int64 `json:"created,omitempty"`
	// MountKey stands for the script or the claim that keeps the volume on this directory, if one does.
	MountKey volume.MountKey `json:"mountKey,omitempty"`
	// Switchover is the one by which it has taken over the directory, if it has.
	Switchover volume.SwitchoverTag `json:"switchover,omitempty"`
	// Unmounted is set if a person has since unmounted it, which frees the directory for another volume.
	Unmounted bool `json:"unmounted,omitempty"`
	// DeletedHere is set if a person has then deleted it from this host, and so given up its data.
	DeletedHere bool `json:"deletedHere,omitempty"`
	// PartnersAreTagged is set once its tags, and those of the host's other volumes, name each other. Until then, each mount tries.
	PartnersAreTagged bool `json:"partnersAreTagged,omitempty"`
	// OnlyRead is set if its mount was read-only, and OnlyAwaited if a mount has waited for it and has not had it yet.
	OnlyRead    bool `json:"onlyRead,omitempty"`
	OnlyAwaited bool `json:"onlyAwaited,omitempty"`
	// WasAbove is set if the volume was mounted on a parent, and had files in the directory. It counts only while it is not there.
	WasAbove bool `json:"wasAbove,omitempty"`
}

// LastVolumeOf describes a volume that has been mounted on a directory.
func LastVolumeOf(v volume.Volume, dir string) LastVolume {
	last := LastVolume{Dir: dir, Volume: v.ID, Name: v.Name(), Created: v.Created.UnixMilli()}
	if mount := v.Tags.LastMount(); mount.On == dir {
		last.MountKey = mount.Key()
	}
	if switchover := v.Tags.Switchover(); switchover.IsOn(dir) {
		last.Switchover = switchover.Tag()
	}
	return last
}

// Expected returns the volume, unless it has been unmounted.
func (l LastVolume) Expected() volume.ID {
	if l.Unmounted {
		return ""
	}
	return l.Volume
}

// Expected returns the volumes that keep the directory, the written one first.
func (r DirRecord) Expected() (ids []volume.ID) {
	for _, last := range []LastVolume{r.Written, r.Unwritten} {
		if last.Expected() != "" {
			ids = append(ids, last.Volume)
		}
	}
	return ids
}

// with returns the record after a mount of a volume, or a wait for it.
func (r DirRecord) with(last LastVolume) DirRecord {
	switch before := r.Written; {
	case last.Volume == "":
		return r
	case last.Volume == before.Volume:
		last.Name, last.Created, last.MountKey = cmp.Or(last.Name, before.Name), cmp.Or(last.Created, before.Created), cmp.Or(last.MountKey, before.MountKey)
		last.Switchover, last.OnlyRead, last.OnlyAwaited = cmp.Or(last.Switchover, before.Switchover), false, false
	case last.OnlyRead || last.OnlyAwaited:
		r.Unwritten = last
		return r
	case before.MountKey != "" && before.Name != "" && last.Name != before.Name:
		r.Earlier, r.Earlier.Unmounted = before, true
	}
	r.Written, r.Unwritten = last, LastVolume{}
	return r
}

// without returns the record after a person has unmounted a volume or, with none given, the bare directory. The end of a look frees it of no other.
func (r DirRecord) without(id volume.ID) DirRecord {
	if id == "" || id != r.Unwritten.Volume {
		r.Written.Unmounted = r.Written.Volume != ""
	}
	r.Unwritten.Unmounted = r.Unwritten.Volume != ""
	return r
}

func (h *Host) dirRecordsDir() string { return filepath.Join(h.config.StateDir, "directories") }

func (h *Host) dirRecordFile(path string) string {
	return filepath.Join(h.dirRecordsDir(), fileNameFor(path))
}

// RecordOf returns what [Host.SealUnder] has recorded for a directory, even if it could not seal that.
func (h *Host) RecordOf(dir string) DirRecord {
	there, _ := h.At(dir) // a path that cannot be resolved has no record
	record, found, err := state.Read[DirRecord](h.dirRecordFile(there.Path))
	if found && err != nil {
		record.Unreadable = problem.WithRemedy(err, "it says which volume was last on %q, so restore it; or, to go on without it, remove it", there.Path)
	} else if record.Written.WasAbove && h.volumeAbove(there.Path) == record.Written.Volume {
		record.Written = LastVolume{}
	}
	return record
}

// changeRecord only reports a failure, which is no reason to keep a database from its volume.
func (h *Host) changeRecord(ctx context.Context, dir string, change func(DirRecord) DirRecord) {
	if err := h.saveRecord(ctx, dir, change); err != nil {
		h.log.WarnContext(ctx, "the directory's volume is not recorded", "path", dir, "error", err)
	}
}

func (h *Host) saveRecord(ctx context.Context, dir string, change func(DirRecord) DirRecord) error {
	return h.withPath(ctx, dir, func(_ context.Context, path string) error {
		old, _ := state.Load[DirRecord](h.dirRecordFile(path)) // one that cannot be read stays until there is something to record
		changed := change(old)
		if changed == old {
			return nil
		}
		changed.Dir = path
		return state.Save(h.dirRecordFile(path), changed)
	})
}

// ForgetOn is for a claim whose own record has taken over from the directory's, as far as these volumes go.
func (h *Host) ForgetOn(ctx context.Context, dir string, ids ...volume.ID) error {
	return h.saveRecord(ctx, dir, func(r DirRecord) DirRecord {
		for _, last := range []*LastVolume{&r.Written, &r.Unwritten} {
			if slices.Contains(ids, last.Volume) {
				*last = LastVolume{}
			}
		}
		return r
	})
}

func (h *Host) dirRecords() (records []DirRecord) {
	files, _ := os.ReadDir(h.dirRecordsDir()) // no directory, no records
	for _, file := range files {
		if record, ok := state.Load[DirRecord](filepath.Join(h.dirRecordsDir(), file.Name())); ok {
			records = append(records, record)
		}
	}
	return records
}

// LastUnder returns the newest volume that a script has had under a name, on any directory.
func (h *Host) LastUnder(name string) (newest LastVolume) {
	for _, record := range h.dirRecords() {
		for _, last := range []LastVolume{record.Earlier, record.Written} {
			if last.Name == name && last.MountKey != "" && last.Created >= newest.Created {
				newest = last
			}
		}
	}
	return newest
}

// Written returns the volumes that are expected on a directory, and have been mounted there for writing.
func (h *Host) Written() (written []LastVolume) {
	for _, record := range h.dirRecords() {
		if last := record.Written; last.Expected() != "" && !last.WasAbove {
			written = append(written, last)
		}
	}
	return written
}

// dirsKeptBy returns the directories on which a volume is expected.
func (h *Host) dirsKeptBy(id volume.ID) (dirs []string) {
	for _, record := range h.dirRecords() {
		if slices.Contains(record.Expected(), id) {
			dirs = append(dirs, record.Dir)
		}
	}
	return dirs
}

// NoteDeleted is told of a volume that a person has deleted from this host. Its name may then be used afresh on a directory that it was unmounted from.
func (h *Host) NoteDeleted(ctx context.Context, id volume.ID) {
	records := h.dirRecords()
	var deleted LastVolume
	for _, record := range records {
		for _, last := range []LastVolume{record.Earlier, record.Written} {
			if last.Volume == id && deleted.Name == "" {
				deleted = last
			}
		}
	}
	giveUp := func(last LastVolume) LastVolume {
		if last.Unmounted && (last.Volume == id || last.Name != "" && last.Name == deleted.Name && last.Created <= deleted.Created) {
			last.Name, last.DeletedHere = "", true
		}
		return last
	}
	change := func(r DirRecord) DirRecord {
		r.Earlier, r.Written = giveUp(r.Earlier), giveUp(r.Written)
		return r
	}
	for _, record := range records {
		if change(record) != record {
			h.changeRecord(ctx, record.Dir, change)
		}
	}
}
