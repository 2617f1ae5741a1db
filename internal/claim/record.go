package claim

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// recordVersion is the format of the records. Those of format 1 have no version in them.
const recordVersion = 2

// A record is what a claim remembers past the process, a reboot and an edit.
type record struct {
	Version int `json:"version"`
	// Volume is the one that the claim has now, mounted or not.
	Volume volume.ID `json:"volume,omitempty"`
	Member string    `json:"member,omitempty"`
	Dir    string    `json:"dir,omitempty"`
	// DataVolume is the one that the claim last had mounted. While it is set, the claim never starts empty.
	DataVolume volume.ID `json:"dataVolume,omitempty"`
	// MountedAs and Selector are the claim's key, and what it selected, when it last had DataVolume mounted.
	MountedAs string `json:"mountedAs,omitempty"`
	Selector  string `json:"selector,omitempty"`
	// MountKey stands for that mount in a switchover or, with no DataVolume, for that of Suspected. Change says how the claim came to that volume, until its tags do.
	MountKey volume.MountKey `json:"mountKey,omitempty"`
	Change   stale.Change    `json:"change,omitzero"`
	// Switchover is the one by which the volume of that mount has taken over the directory, if it has.
	Switchover volume.SwitchoverTag `json:"switchover,omitempty"`
	// MountedAt is when the claim last saw DataVolume mounted. While that lasts, it is written once in [mountedAtInterval].
	MountedAt time.Time `json:"mountedAt,omitzero"`
	// Twins are the other matches that it passed over then, or has seen beside Awaited.
	Twins []volume.ID `json:"twins,omitempty"`
	// RestoredFrom is the snapshot that Volume began as, which EC2 no longer tells once that is deleted.
	RestoredFrom volume.SnapshotID `json:"restoredFrom,omitempty"`
	// Ancestors are those of Volume.
	Ancestors []volume.ID `json:"ancestors,omitempty"`
	// CreatedAt is when Volume was created, in Unix seconds.
	CreatedAt int64 `json:"createdAt,omitempty"`
	// Awaited is the claim's one match, which it has seen in use on another instance, or used in another zone. It counts while the claim selects AwaitedAs.
	Awaited   volume.ID `json:"awaited,omitempty"`
	AwaitedAs string    `json:"awaitedAs,omitempty"`
	// Suspected is a volume that the claim has waited for, or has refused to start empty beside. While it
	// is no match, it and its snapshots stop an empty start, whoever has it and wherever.
	Suspected volume.ID `json:"suspected,omitempty"`
	// Seen is a match in another zone, or the volume that a person unmounted from the claim's directory.
	// The claim starts no other while that exists.
	Seen volume.ID `json:"seen,omitempty"`
	// ScriptVolume is that unmounted volume, if a script kept it there and this host has not deleted it. The claim does not start empty once it is deleted.
	ScriptVolume volume.ID `json:"scriptVolume,omitempty"`
	// Wanted is the volume that a person has told the claim to take, until it is mounted.
	Wanted volume.ID `json:"wanted,omitempty"`
	// ToldAt is when a person last did so, or had the claim forget. That overrules any earlier sign that its volume is out of date.
	ToldAt time.Time `json:"toldAt,omitzero"`
	// Forgotten says that a person has allowed an empty start, whatever snapshots there are.
	Forgotten bool `json:"forgotten,omitempty"`
	// MayBeInconsistent goes with Wanted or Forgotten. It lets the volume have data from another instant than the ones that it belongs with.
	MayBeInconsistent bool `json:"mayBeInconsistent,omitempty"`
	// GivenUp is the volume that the claim had then, while it selected GivenUpAs. Its snapshots may have no tags.
	GivenUp   volume.ID `json:"givenUp,omitempty"`
	GivenUpAs string    `json:"givenUpAs,omitempty"`
	// Edited is set from a change to the claim's selector or directory until its next mount.
	Edited bool `json:"edited,omitempty"`
	// Unmatched is set while EC2 last showed that the claim's volume no longer matches, is fenced, or has been left for a restore.
	Unmatched bool `json:"unmatched,omitempty"`
	// Writable is set while the claim is read-only. It is the record from before that.
	Writable *record `json:"writable,omitempty"`
	// WasRead is the volume that the claim had while it was read-only. It stops an empty start, and counts for nothing else.
	WasRead volume.ID `json:"wasRead,omitempty"`
	// WasBesideOriginal says that DataVolume is a restore that has been let in as a look. That holds until the claim changes, and is checked again.
	WasBesideOriginal bool `json:"wasBesideOriginal,omitempty"`
	// UnmatchedSince is when the claim began to find no volume.
	UnmatchedSince time.Time `json:"unmatchedSince,omitzero"`
	// Stale is set while EC2 last showed that the claim has had later data than on its volume.
	Stale bool `json:"stale,omitempty"`
	// Partition is the one of DataVolume that was mounted, or zero.
	Partition int `json:"partition,omitempty"`
	// Unconfirmed is set from a mount without EC2 until EC2 bears it out. ConfirmedUntil is when the volume was last mounted before that.
	Unconfirmed    bool      `json:"unconfirmed,omitempty"`
	ConfirmedUntil time.Time `json:"confirmedUntil,omitzero"`
	// Attaching is a volume whose attach has no known outcome yet.
	Attaching volume.ID `json:"trying,omitempty"`
	// Detaching is one that the claim has begun to give back.
	Detaching    volume.ID `json:"detaching,omitempty"`
	UnitsStopped bool      `json:"unitsStopped,omitempty"`
	// NeverMounted is a volume that the claim attached itself and has never mounted.
	NeverMounted volume.ID `json:"untried,omitempty"`
	// Formatted is the last volume on which the claim, on this host, has made a file system.
	Formatted volume.ID `json:"formatted,omitempty"`
	// Blank is a volume that the claim has refused to format. It has no data to come back to.
	Blank volume.ID `json:"blank,omitempty"`
	// Skipped are the matches that turned out to hold a partition table.
	Skipped []volume.ID `json:"skipped,omitempty"`
}

// readRecord also migrates a record of format 1.
func readRecord(file string) (saved record, found bool, err error) {
	switch saved, found, err = state.Read[record](file); {
	case saved.Version > recordVersion:
		return record{}, true, problem.Refused.Errorf("%s is in format %d, from a later release of Berth", file, saved.Version)
	case saved.Version == 0 && saved.Volume != saved.NeverMounted:
		saved.DataVolume = saved.Volume
	}
	saved.Version = recordVersion
	return saved, found, err
}

func (r record) allowsInconsistent() bool {
	return r.MayBeInconsistent && (r.Wanted != "" || r.Forgotten)
}

// previous returns the volume that the claim should have again.
func (r record) previous() volume.ID {
	if r.Volume == r.Blank {
		return cmp.Or(r.Wanted, r.DataVolume)
	}
	return cmp.Or(r.Wanted, r.DataVolume, r.Volume)
}

// selects reports whether the claim still means the data that it last had, as far as the record can tell.
func (r record) selects(s volume.Query) bool {
	return r.Selector == s.String() || r.Selector == "" && !r.Edited
}

// reservation returns the volume and the directory that the host's other claims must leave alone.
func (r record) reservation() (volume.ID, string) {
	id := cmp.Or(r.Attaching, r.Volume)
	if id == "" || r.Edited {
		return id, ""
	}
	return id, r.Dir
}

// loadRecord reads the claim's record, which another process may have changed. The claim's lock must be held.
func (r *Reconciler) loadRecord(ctx context.Context) error {
	found := r.store.find(r.claim, r.registry.all)
	if found.hasRecord && found.key != r.claim.Key() && !found.isUnidentified() {
		if found.record.Edited = true; !r.dryRun {
			if err := r.store.move(found, r.claim); err != nil {
				return fmt.Errorf("keep the claim's record through its edit: %w", err)
			}
			found = r.store.get(r.claim.Key())
		}
	}
	if problem.Remedy(found.err) != "" {
		return found.err
	} else if found.err != nil {
		return problem.WithRemedy(found.err, "it may say which volume has this claim's data, so restore it; or, to go on without it, %s", r.claim.howToForget())
	}
	if !reflect.DeepEqual(found.record, r.stored) {
		r.record, r.stored, r.verified, r.blank = found.record, found.record, false, nil
		r.registry.restore(r.entry, r.record)
	}
	if !r.claim.ReadOnly && r.record.Writable != nil {
		r.record = r.record.asWritable(r.claim.Key())
		r.registry.restore(r.entry, r.record)
	}
	if r.claim.Partition != 0 { // they were skipped before the claim named one
		r.record.Skipped = nil
	}
	if r.claim.Dir.IsFixed() {
		return r.takeOverDir(ctx, r.claim.Dir.Base())
	}
	return r.save(ctx, func(*record) {}) // this repeats a write that failed
}

// takeOverDir gives a claim with no volume the one that something else last had on its directory for writing.
// Any other claim leaves that in the directory's record, where it keeps the claim's own volume from coming back unasked.
func (r *Reconciler) takeOverDir(ctx context.Context, dir string) error {
	isNew := r.record.previous() == ""
	isOwn := func(id volume.ID) bool {
		return id == r.record.Volume || id == r.record.previous() || id == r.record.Attaching
	}
	if there, _ := r.host.At(dir); (isNew || there.Mounted && !isOwn(there.Volume)) && !r.record.Forgotten && !r.dryRun { // the mount reports a directory that cannot be used
		r.host.NoteOccupant(ctx, dir)
	}
	had := r.host.RecordOf(dir)
	if had.Unreadable != nil && isNew {
		return had.Unreadable
	}
	last := had.Written
	err := r.save(ctx, func(saved *record) {
		if !isNew {
			return
		} else if saved.Seen = cmp.Or(last.Volume, saved.Seen, had.Unwritten.Volume); last.Volume != "" {
			saved.DataVolume, saved.MountKey, saved.Switchover, saved.Forgotten = last.Expected(), last.MountKey, last.Switchover, false
		}
		if last.MountKey != "" && !last.DeletedHere {
			saved.ScriptVolume = last.Volume
		}
	})
	if err == nil && (isNew || isOwn(last.Volume) || last.Unmounted) && reflect.DeepEqual(r.record, r.stored) {
		r.forgetOn(ctx, dir, last.Volume)
	}
	return err
}

// forgetOn takes volumes out of a directory's record, once the claim's own tells of them or of a later one.
func (r *Reconciler) forgetOn(ctx context.Context, dir string, ids ...volume.ID) {
	if cmp.Or(ids...) != "" && !r.dryRun {
		r.warn(ctx, &r.entry.recordWarning, r.host.ForgetOn(ctx, dir, ids...))
	}
}

// save changes the record. While the state directory takes no writes, the claim can
// still get its own volume back, since a crash would then leave the old record true enough.
func (r *Reconciler) save(ctx context.Context, change func(*record)) error {
	changed := r.record
	change(&changed)
	var err error
	if !r.dryRun && !reflect.DeepEqual(changed, r.stored) {
		if err = state.Save(r.store.recordFile(r.claim.Key()), changed); err == nil {
			r.stored = changed
		} else {
			err = r.saveError(err)
		}
	}
	if own := r.stored.Volume; err != nil && (changed.Volume != own || cmp.Or(changed.Attaching, own) != own) {
		return err
	}
	r.record = changed
	r.warn(ctx, &r.entry.recordWarning, err)
	return nil
}

func (r *Reconciler) saveError(err error) error {
	return problem.Failed.Errorf("save the claim's record: %w", err).Remedyf("make %s writable, or free some space there", r.store.dir)
}
