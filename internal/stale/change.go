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
	if err == nil && f.isNewToDir() {
		f.original, err = f.reread(ctx, cloud, original)
	}
	for _, id := range f.Volume.Ancestors() { // the original may be a copy that was only repaired
		if err != nil || !f.isNewToDir() || f.wasOnDir(f.original) {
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

// switchover returns the zero value if there is nothing to record.
func (f changeFacts) switchover() volume.Switchover {
	if own := f.Volume.Tags.Switchover(); !own.At.IsZero() && !own.IsOn(f.Mount.On) && f.Volume.Tags.LastMount().By != "" && !f.Change.Confirmed { // it may only be looked at here
		return volume.Switchover{}
	}
	var from []volume.MountKey
	leave := func(old volume.Volume, keys ...volume.MountKey) {
		if was := old.Tags.LastMount(); was.On == f.Mount.On || f.isFromBeforeAnEdit(old) || f.isScriptsOriginal(old) {
			keys = append(keys, was.Key())
		}
		if was := f.source.Tags.LastMount(); old.ID == f.source.ID && old.Tags.LastMount().IsPlain && was.On == f.Mount.On { // it has since been looked at
			keys = append(keys, was.Key())
		}
		if keys = f.withoutOwn(keys); len(keys) > 0 {
			from = slices.Concat(from, keys, old.Tags.Switchover().From)
		} else if f.hasTakenNameOf(old) {
			from = append(from, volume.KeyOfVolume(old.ID))
		}
	}
	isBack := f.left.Tags.Switchover().Left(f.Mount)
	isGivenUp := !f.isElsewhere(f.left) || f.Change.Confirmed && descends(f.Volume, f.left.ID) // it may be examined there
	isAnothers := f.Change.LeftMount == "" && f.left.Tags.LastMount().IsOfOtherGroup(f.Mount)  // only a refusal has named it here
	if f.left.ID != "" && isGivenUp && !isAnothers && (isBack || f.Change.Confirmed || !f.MayBeInTurn) {
		leave(f.left, cmp.Or(f.Change.LeftMount, f.keyByName(f.left, isBack || descends(f.Volume, f.left.ID))))
	}
	if f.IsInPool && f.Change.Confirmed && isGivenUp && f.left.ID != "" {
		from = append(from, volume.KeyOfVolume(f.left.ID))
	}
	hasLeft := len(from) > 0
	for _, old := range f.passedOver() {
		leave(old, f.keyByName(old, old.ID == f.original.ID && old.Tags.LastMount().By == ""))
	}
	if f.wasAskedForOtherwise() && !f.hasHandedOver {
		leave(f.Volume)
	}
	overruled, _ := f.switchovers.switchedTo(func(other volume.Volume) bool { return other.ID != f.Volume.ID && f.isLeftBy(other) })
	inherited := f.inherited()
	known := slices.Concat(f.Volume.Tags.Switchover().From, inherited.From)
	isNews := slices.ContainsFunc(f.withoutOwn(slices.Clone(from)), func(key volume.MountKey) bool { return !slices.Contains(known, key) })
	if !hasLeft && !isNews && !isBack && overruled.ID == "" {
		return inherited
	}
	return volume.SwitchoverOn(f.Mount.On, cmp.Or(f.Change.At, time.Now()), f.withoutOwn(append(from, known...))...)
}

// inherited returns the switchover of a volume whose place this one takes under the same name or tags. What that has left stays left.
func (f changeFacts) inherited() (latest volume.Switchover) {
	for _, old := range []volume.Volume{f.left, f.source, f.original} {
		wasAskedForAlike := old.Tags.LastMount().Is(f.Mount) || old.ID == f.Change.Left && f.Change.LeftMount == f.Mount.Key()
		if s := old.Tags.Switchover(); wasAskedForAlike && s.IsOn(f.Mount.On) && s.At.After(latest.At) && s.At.After(f.Volume.Tags.Switchover().At) {
			latest = s
		}
	}
	return latest
}

// hasTakenNameOf reports whether a volume that still exists was on the directory under this one's name. A script may ask for that by its ID.
func (f changeFacts) hasTakenNameOf(old volume.Volume) bool {
	return old.State != "" && f.wasOnDir(old) && old.Tags.LastMount().By == volume.Digest(volume.Named(f.Volume.Name())) && !f.IsInPool
}

func (m Mounted) isLeftBy(other volume.Volume) bool {
	return Match{Volume: m.Volume, Mount: m.Mount, DirUse: Dedicated}.isLeftBy(other)
}

func (m Mounted) withoutOwn(keys []volume.MountKey) []volume.MountKey {
	return slices.DeleteFunc(keys, func(key volume.MountKey) bool {
		return key == "" || key == m.Mount.Key() || slices.ContainsFunc(m.Beside, func(other volume.LastMount) bool { return other.Key() == key })
	})
}

// keyByName is for a volume that only fstab or a plain mount has had. It is empty unless the two volumes are plainly of one service.
func (m Mounted) keyByName(old volume.Volume, isSameService bool) volume.MountKey {
	if !isSameService || old.Name() == "" {
		return ""
	}
	return volume.MountBy(volume.Named(old.Name()), m.Mount.On).Key()
}

func (m Mounted) isElsewhere(v volume.Volume) bool {
	_, here := v.AttachmentTo(m.Instance)
	return !v.IsFree() && !here
}

// passedOver returns the volumes that other hosts have had on the directory, and that this one has taken over from.
func (f changeFacts) passedOver() (left []volume.Volume) {
	// A drill or a new replica leaves its original in use. So does a rolling replacement, for a while.
	if old := f.original; !f.isElsewhere(old) || f.isOriginalDown || f.isFromBeforeAnEdit(old) || f.isScriptsOriginal(old) {
		left = append(left, old)
	}
	// Outside an auto-scaling group, several are of several services.
	unused := slices.DeleteFunc(slices.Clone(f.onDir), func(old volume.Volume) bool {
		isUnused := old.IsFree() || slices.Contains(f.goingDown, old.ID) || f.Change.Confirmed && !f.isElsewhere(old)
		return old.ID == f.Volume.ID || !isUnused || old.IsRetired() || old.Tags.LastMount().IsOfOtherGroup(f.Mount)
	})
	wasOutOfPlace := f.Change.Left == "" && f.Volume.HasBeenMounted() && !f.carriesOn() // so that a refusal has named the directory's own
	for _, old := range unused {
		isOfGroupsScript := f.Mount.Template == "" && !f.MayBeInTurn && old.Tags.LastMount().IsOfSameGroup(f.Mount) && !isAnotherShard(old, f.Volume)
		if f.isFromBeforeAnEdit(old) || isOfGroupsScript || f.isCopyInPlaceOf(old) || f.Change.Confirmed && (len(unused) == 1 && wasOutOfPlace || f.isLeftBy(old)) {
			left = append(left, old)
		}
	}
	return left
}

// isCopyInPlaceOf reports whether this auto-scaling group has left a volume free in this zone, for one that was filled elsewhere. A script's two names may be like two shards'.
func (f changeFacts) isCopyInPlaceOf(old volume.Volume) bool {
	v := f.Volume
	wasFilledElsewhere := v.Source.IsBlank() && !f.WasFormatted && !f.MayBeInTurn && !f.Change.Afresh && !f.wasOnDir(v)
	isShardOfSameClaim := f.Mount.Template != "" && f.Mount.Template == old.Tags.LastMount().Template && isAnotherShard(old, v)
	return wasFilledElsewhere && !isShardOfSameClaim && old.IsFree() && old.Zone == v.Zone && old.Tags.LastMount().IsOfSameGroup(f.Mount)
}

// isFromBeforeAnEdit reports whether this auto-scaling group has had a volume with a claim that was written differently.
func (m Mounted) isFromBeforeAnEdit(old volume.Volume) bool {
	return old.Tags.LastMount().IsOfGroupBeforeAnEdit(m.Mount, m.Beside)
}

// isScriptsOriginal reports whether a script of this auto-scaling group has gone on with a restore of a volume, on any directory.
func (f changeFacts) isScriptsOriginal(old volume.Volume) bool {
	return f.Mount.Template == "" && !f.Mount.IsPlain && old.ID == f.original.ID && old.Tags.LastMount().IsOfSameGroup(f.Mount) && !isAnotherShard(old, f.Volume)
}
