package stale

import (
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
	// Left is the volume that the host had or expected there, and LeftMount how that was asked for, if by a claim or a script.
	Left      volume.ID       `json:"left,omitempty"`
	LeftMount volume.MountKey `json:"leftMount,omitempty"`
	// LeftSwitchover is that volume's own, which counts even if the volume is deleted.
	LeftSwitchover volume.SwitchoverTag `json:"leftSwitchover,omitempty"`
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
	// Beside are the mounts of the host's other claims, which it cannot have left.
	Beside []volume.LastMount
	// IsService is unset for what may only be a look at the volume, for one that was made from a seed, and on a directory that is named for it.
	IsService bool
	// IsInPool says that any match would do, so that a new host might take the one that a person has left.
	IsInPool bool
	// WasFormatted says that a claim has made its file system, so that it came with no data.
	WasFormatted bool
	// MayBeInTurn is set if the host's last volume may well come back, as when a script has several backup disks.
	MayBeInTurn bool
}

// isNewToDir reports whether the volume may have been made to take over. A successor of one that was there only carries on.
func (m Mounted) isNewToDir() bool {
	return m.IsService && !m.carriesOn()
}

// carriesOn is false of a volume that has only been tried on the directory elsewhere, while this host or its auto-scaling group had another.
func (m Mounted) carriesOn() bool {
	v := m.Volume
	isFromElsewhere := v.Tags.LastMount().IsOutsideGroupOf(m.Mount) && m.Change.Confirmed
	return (v.HasBeenMounted() || v.Attempt() != "") && v.Tags.LastMount().On == m.Mount.On && !isFromElsewhere
}

// wasAskedForOtherwise reports whether the volume was last on the directory under another name or other tags.
func (m Mounted) wasAskedForOtherwise() bool {
	return m.IsService && m.Query.ID == "" && m.wasOnDir(m.Volume) && m.Volume.Tags.LastMount().By != m.Mount.By
}

func (m Mounted) wasOnDir(v volume.Volume) bool {
	return v.HasBeenMounted() && v.Tags.LastMount().On == m.Mount.On
}

// changeFacts are a mount, and the volumes that it may have taken over from. One that is deleted has what a snapshot or the host knows.
type changeFacts struct {
	Mounted
	left, original volume.Volume
	// source is the volume as the snapshot that it was restored from shows it.
	source volume.Volume
	// isOriginalDown says that the original's instance is stopped, or going down.
	isOriginalDown bool
	// hasHandedOver says that another volume has been mounted by the name or tags that this one had.
	hasHandedOver bool
	// onDir is read for a first mount in an auto-scaling group and after a person's choice, and switchovers only after that.
	// goingDown are those of onDir whose instance is stopped, or going down.
	onDir       []volume.Volume
	goingDown   []volume.ID
	switchovers Switchovers
}

// RecordSwitchover tags a volume that has taken over from one that is asked for in another way, or that a person has gone back to.
// It returns the switchover that the volume then has on the directory, if any, for the host's own record.
func RecordSwitchover(ctx context.Context, cloud *provision.Service, m Mounted) (volume.SwitchoverTag, error) {
	f := changeFacts{Mounted: m}
	if err := f.gather(ctx, cloud); err != nil {
		return "", err
	}
	switchover := f.switchover()
	err := cloud.RecordSwitchover(ctx, m.Volume, switchover)
	if own := m.Volume.Tags.Switchover(); switchover.At.IsZero() && own.IsOn(m.Mount.On) {
		switchover = own
	}
	return switchover.Tag(), err
}

func (f *changeFacts) gather(ctx context.Context, cloud *provision.Service) (err error) {
	if f.left, err = f.reread(ctx, cloud, volume.Volume{ID: f.Change.Left, Tags: volume.Tags{volume.TagSwitchover: string(f.Change.LeftSwitchover)}}); err == nil && !f.carriesOn() {
		err = f.gatherOriginal(ctx, cloud)
	}
	if err == nil && (f.Change.Confirmed || f.isNewToDir() && f.Mount.Group != "") {
		err = f.gatherOnDir(ctx, cloud)
	}
	if err == nil && f.wasAskedForOtherwise() {
		var used []volume.Volume
		used, err = cloud.Find(ctx, provision.LastMountedBy(f.Volume.Tags.LastMount()))
		f.hasHandedOver = slices.ContainsFunc(used, func(other volume.Volume) bool { return other.ID != f.Volume.ID && !descends(f.Volume, other.ID) })
	}
	if err == nil && (f.Change.Confirmed || f.Change.Afresh) {
		f.switchovers, err = ReadSwitchovers(ctx, cloud)
	}
	return err
}

func (f *changeFacts) gatherOnDir(ctx context.Context, cloud *provision.Service) (err error) {
	f.onDir, err = cloud.Find(ctx, provision.LastMountedOn(f.Mount))
	for _, old := range f.onDir {
		if !f.isElsewhere(old) || old.Tags.LastMount().IsOfOtherGroup(f.Mount) {
			continue
		} else if holder, err := cloud.HolderOf(ctx, old.Attachments[0]); err != nil {
			return err
		} else if holder.IsGoingDown() {
			f.goingDown = append(f.goingDown, old.ID)
		}
	}
	return err
}

func (f *changeFacts) gatherOriginal(ctx context.Context, cloud *provision.Service) error {
	origin, err := ReadOrigin(ctx, cloud, f.Volume)
	f.source = origin.Snapshot.Original()
	original := volume.Volume{ID: origin.Volume, Tags: f.source.Tags}
	if f.Volume.Attempt() != "" {
		original = volume.Volume{ID: f.Volume.CopiedFrom()}
	}
	if err != nil || !f.isNewToDir() {
		return err
	}
	f.original, err = f.reread(ctx, cloud, original)
	for _, id := range f.Volume.Ancestors() { // the original may be a copy that was only repaired
		if err != nil || f.wasOnDir(f.original) {
			break
		}
		var earlier volume.Volume
		if earlier, err = f.reread(ctx, cloud, volume.Volume{ID: id}); f.wasOnDir(earlier) {
			f.original = earlier
		}
	}
	if err != nil || !f.isElsewhere(f.original) || f.original.Tags.LastMount().On != f.Mount.On {
		return err
	}
	holder, err := cloud.HolderOf(ctx, f.original.Attachments[0])
	f.isOriginalDown = holder.IsGoingDown()
	return err
}

// reread returns what is known of another volume if that is deleted, and the zero value if it is no other volume.
func (m Mounted) reread(ctx context.Context, cloud *provision.Service, known volume.Volume) (volume.Volume, error) {
	if known.ID == "" || known.ID == Unknown || known.ID == m.Volume.ID || slices.Contains(m.Volume.Predecessors(), known.ID) {
		return volume.Volume{}, nil
	}
	current, err := cloud.Volume(ctx, known.ID)
	if err != nil {
		return known, problem.NotFound.Ignore(err)
	}
	return current, nil
}
