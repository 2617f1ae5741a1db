package stale

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Change is how a host has come to have another volume on a directory.
type Change struct {
	At time.Time `json:"at,omitzero"`
	// Left is the volume that the host had there, and LeftMount how that was asked for, if by a claim or a script.
	Left      volume.ID       `json:"left,omitempty"`
	LeftMount volume.MountKey `json:"leftMount,omitempty"`
	// Confirmed is set if a person has chosen this very volume, and Afresh if one has given up the earlier data.
	Confirmed bool `json:"confirmed,omitempty"`
	Afresh    bool `json:"afresh,omitempty"`
}

// Mounted is a volume that has just been mounted for writing. Its tags do not show that yet.
type Mounted struct {
	Volume   volume.Volume
	Query    volume.Query
	Mount    volume.LastMount
	Instance volume.InstanceID
	Change   Change
	// MayTakeOver is unset for a look at a volume, and for one that starts from a seed.
	MayTakeOver bool
}

// changeFacts are a mount, and the volumes that it may have taken over from. One that is deleted has what a snapshot or the host knows.
type changeFacts struct {
	Mounted
	left, original volume.Volume
	// onDir is read for a first mount in an auto-scaling group and after a person's choice, and switchovers only after that.
	onDir       []volume.Volume
	switchovers Switchovers
}

// RecordSwitchover tags a volume that has taken over from one that is asked for in another way, or that a person has gone back to.
func RecordSwitchover(ctx context.Context, cloud *provision.Service, m Mounted) error {
	f := changeFacts{Mounted: m}
	if err := f.gather(ctx, cloud); err != nil {
		return err
	}
	return cloud.RecordSwitchover(ctx, m.Volume, f.switchover())
}

// isFirstMount reports whether the volume is new to the mount, and may have been made to take over. A successor only carries on.
func (m Mounted) isFirstMount() bool {
	v := m.Volume
	return m.MayTakeOver && v.Attempt() == "" && (!v.HasBeenMounted() || !v.Tags.LastMount().Is(m.Mount))
}

func (f *changeFacts) gather(ctx context.Context, cloud *provision.Service) (err error) {
	v := f.Volume
	read := func(known volume.Volume) (volume.Volume, error) {
		if known.ID == "" || known.ID == Unknown || known.ID == v.ID || slices.Contains(v.Predecessors(), known.ID) {
			return volume.Volume{}, nil
		}
		current, err := cloud.Volume(ctx, known.ID)
		if err != nil {
			return known, problem.NotFound.Ignore(err)
		}
		return current, nil
	}
	if f.left, err = read(volume.Volume{ID: f.Change.Left}); err != nil {
		return err
	}
	if f.isFirstMount() {
		origin, err := ReadOrigin(ctx, cloud, v)
		if err == nil {
			f.original, err = read(volume.Volume{ID: origin.Volume, Tags: origin.Snapshot.Original().Tags})
		}
		if err != nil {
			return err
		}
	}
	if f.Change.Confirmed || f.isFirstMount() && f.Mount.Group != "" {
		f.onDir, err = cloud.Find(ctx, provision.LastMountedOn(f.Mount))
	}
	if err == nil && (f.Change.Confirmed || f.Change.Afresh) {
		f.switchovers, err = ReadSwitchovers(ctx, cloud)
	}
	return err
}

// switchover returns the zero value if there is nothing to record.
func (f changeFacts) switchover() volume.Switchover {
	var from []volume.MountKey
	leave := func(key volume.MountKey, old volume.Volume) {
		if key != "" && key != f.Mount.Key() {
			from = append(append(from, key), old.Tags.Switchover().From...)
		}
	}
	isBack := f.left.Tags.Switchover().Left(f.Mount)
	if f.left.ID != "" && !f.isUsedElsewhere(f.left) {
		key := f.Change.LeftMount
		if key == "" && f.left.Name() != "" && (isBack || descends(f.Volume, f.left.ID)) {
			key = volume.MountBy(volume.Named(f.left.Name()), f.Mount.On).Key()
		}
		leave(key, f.left)
	}
	for _, old := range f.passedOver() {
		leave(old.Tags.LastMount().Key(), old)
	}
	overruled, _ := f.switchovers.switchedTo(f.Mount, func(other volume.Volume) bool { return other.ID != f.Volume.ID })
	if len(from) == 0 && !isBack && overruled.ID == "" {
		return volume.Switchover{}
	}
	from = append(from, f.Volume.Tags.Switchover().From...)
	return volume.Switchover{At: cmp.Or(f.Change.At, time.Now()), From: slices.DeleteFunc(from, func(key volume.MountKey) bool { return key == f.Mount.Key() })}
}

func (f changeFacts) isUsedElsewhere(v volume.Volume) bool {
	_, here := v.AttachmentTo(f.Instance)
	return !v.IsFree() && !here
}

// couldBeSameService is false for a volume from another directory or auto-scaling group, or of another shard with the same claim.
func (f changeFacts) couldBeSameService(old volume.Volume) bool {
	was := old.Tags.LastMount()
	isOtherShard := was.Template != "" && was.Template == f.Mount.Template
	return old.ID != f.Volume.ID && was.By != f.Mount.By && was.On == f.Mount.On && !was.IsOfOtherGroup(f.Mount) && !isOtherShard && !old.IsRetired()
}

// passedOver returns the volumes that other hosts have had on the directory, and that this one has taken over from.
func (f changeFacts) passedOver() (left []volume.Volume) {
	isUnused := func(old volume.Volume) bool { return f.couldBeSameService(old) && !f.isUsedElsewhere(old) }
	if isUnused(f.original) && !f.isOtherMember(f.original) { // a drill or a new replica leaves its original in use
		left = append(left, f.original)
	}
	// Outside an auto-scaling group, several are of several services.
	unused := slices.DeleteFunc(slices.Clone(f.onDir), func(old volume.Volume) bool { return !isUnused(old) })
	for _, old := range unused {
		if f.isOfGroup(old) || f.Change.Confirmed && (len(unused) == 1 || old.Tags.Switchover().Left(f.Mount)) {
			left = append(left, old)
		}
	}
	// A rolling replacement starts the new instance while the old one runs.
	for _, old := range f.onDir {
		if f.isOfGroup(old) && f.couldBeSameService(old) && !f.isOtherMember(old) {
			left = append(left, old)
		}
	}
	return left
}

func (f changeFacts) isOfGroup(old volume.Volume) bool {
	return f.Mount.Group != "" && old.Tags.LastMount().Group == f.Mount.Group
}

// isOtherMember reports whether a value differs from the query's as db-1 does from db-2.
func (f changeFacts) isOtherMember(old volume.Volume) bool {
	return slices.ContainsFunc(f.Query.Tags.Keys(), func(key string) bool {
		return volume.IsAnotherShard(old.Tags[key], f.Query.Tags[key]) && volume.IsAnotherShard(f.Query.Tags[key], old.Tags[key])
	})
}
