package stale

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A service that has moved to a volume of another name must not go back because some launch template still has the old one.

// longestOverlap is how long an old instance may run on beside its replacement.
const longestOverlap = time.Hour

func (m Match) heedsSwitchover() bool { return m.Mount.By != "" && m.DirUse != Shared }

// isLeftBy reports whether another volume's switchover was from this mount, or from the one that last had the match: on this directory, or by this query in this auto-scaling group.
func (m Match) isLeftBy(other volume.Volume) bool {
	s, last := other.Tags.Switchover(), m.Volume.Tags.LastMount()
	hasLeftItsName := m.Query.ID != "" && descends(other, m.Volume.ID) && s.Left(volume.MountBy(volume.Named(m.Volume.Name()), m.Mount.On))
	wasOwn := last.On == m.Mount.On || m.DirUse == Dedicated && last.By == m.Mount.By && last.IsOfSameGroup(m.Mount)
	return s.Left(m.Mount) || hasLeftItsName || s.Left(volume.LastMount{By: m.Mount.By, On: m.OtherPath}) || wasOwn && s.Left(last)
}

// switchedTo returns the volume with the latest switchover that counts, and its snapshot if only that is left.
func (e evidence) switchedTo(counts func(volume.Volume) bool) (to volume.Volume, shownBy volume.SnapshotID) {
	isLatest := func(v volume.Volume) bool {
		return v.Tags.Switchover().At.After(to.Tags.Switchover().At) && !v.IsRetired() && counts(v)
	}
	for _, v := range e.volumes {
		if isLatest(v) {
			to = v
		}
	}
	for _, s := range volume.NewestFirst(e.snapshots) {
		if isLatest(s.Original()) {
			to, shownBy = s.Original(), s.ID
		}
	}
	return to, shownBy
}

// switchoverRefusal has no remedy. It is nil unless the mount has been left since the match was last chosen.
func (f facts) switchoverRefusal() *problem.Error {
	v := f.Volume
	chosen := []time.Time{f.Record.ToldAt}
	if own := v.Tags.Switchover(); own.IsOn(f.Mount.On) || own.IsOn(f.OtherPath) || own.IsOn(v.Tags.LastMount().On) && v.Tags.LastMount().On != f.Mount.On && v.Tags.LastMount().IsOfSameGroup(f.Mount) {
		chosen = append(chosen, own.At)
	}
	if f.Record.IsUnchanged { // if it has stayed in use, the other is a further member
		chosen = append(chosen, f.Record.MountedAt.Add(-longestOverlap))
	}
	to, shownBy := f.switchedTo(func(other volume.Volume) bool {
		isSameData := descends(other, v.ID) || slices.ContainsFunc(v.Predecessors(), func(id volume.ID) bool { return descends(other, id) })
		carriesItOn := other.ID == v.ID || slices.Contains(v.Predecessors(), other.ID) || descends(v, other.ID) && !isSameData && !v.Created.Before(other.Tags.Switchover().At)
		isLater := other.Tags.Switchover().At.After(slices.MaxFunc(chosen, time.Time.Compare))
		isLeft := f.isLeftBy(other) && (isSameData || !f.Others.IsPool || f.Query.ID != "" || f.Others.Rivals == 0)
		isLeftByID := other.Tags.Switchover().IsOn(f.Mount.On) && other.Tags.Switchover().LeftVolume(v)
		return (isLeft || isLeftByID) && isLater && !carriesItOn
	})
	if to.ID == "" || !f.heedsSwitchover() {
		return nil
	}
	where := fmt.Sprintf("%s, named %q", to.ID, to.Name())
	if to.Name() == "" {
		where = fmt.Sprintf("%s, tagged %s", to.ID, volume.Selector{Tags: to.UserTags()})
	}
	if shownBy != "" {
		where += ", which has the snapshot " + string(shownBy)
	}
	cause := fmt.Sprintf("%q has since gone on with %s", f.Mount.On, where)
	if v.ID == "" {
		return problem.Refused.Errorf("no volume matches %s, and %s", f.Query, cause)
	}
	return problem.Refused.Errorf("%s may be out of date, because %s", v.ID, cause)
}

func (f facts) checkNoSwitchover() error {
	if refusal := f.switchoverRefusal(); refusal != nil {
		return refusal.Remedyf("if that has the current data, ask for it, also in the launch template; if %s has, %s; if both are in use, do that while the other is attached", f.Volume.ID, f.Words.ToConfirm)
	}
	return nil
}

// Switchovers are those of a region, for a volume that is still to be created.
type Switchovers struct{ evidence }

// ReadSwitchovers finds them in the tags of volumes and snapshots.
func ReadSwitchovers(ctx context.Context, cloud *provision.Service) (Switchovers, error) {
	e, err := readTagged(ctx, cloud, volume.TagSwitchover)
	return Switchovers{e}, err
}

// CheckMayCreate fails if the service has left the mount for which a volume would be created.
// The source is zero for a blank volume. The caller says how a person goes on all the same.
func (all Switchovers) CheckMayCreate(q volume.Query, mount volume.LastMount, source volume.Snapshot, toGoOn string) error {
	was := source.Original()
	was.Tags = was.Tags.Changed(nil, []string{volume.TagMountedBy}) // another service may start from data that its own has left
	f := facts{Match: Match{Volume: was, Query: q, Mount: mount, DirUse: Dedicated}, evidence: all.evidence}
	if refusal := f.switchoverRefusal(); refusal != nil {
		return refusal.Remedyf("ask for that volume, also in the launch template; or, to go on without it, %s", toGoOn)
	}
	return nil
}

// CheckStillServes fails if a volume is unused because its service has gone on with another. The caller adds the remedy.
func CheckStillServes(ctx context.Context, cloud *provision.Service, v volume.Volume) error {
	if !v.IsFree() || !v.HasBeenMounted() || v.Tags.LastMount().IsPlain { // that may have been only a look
		return nil
	}
	all, err := ReadSwitchovers(ctx, cloud)
	f := facts{Match: Match{Volume: v, Mount: v.Tags.LastMount(), DirUse: Dedicated}, evidence: all.evidence}
	if refusal := f.switchoverRefusal(); refusal != nil {
		return refusal
	}
	return ebs.IgnoreIAMDenial(err)
}
