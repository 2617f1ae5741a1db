package stale

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

// These decide what a mount has taken over from. They ask EC2 nothing.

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
