package claim

import (
	"cmp"
	"errors"
	"slices"

	"github.com/berth-ebs/berth/internal/volume"
)

// claimState is all that a claim's next step rests on.
type claimState struct {
	record record
	// verified is set once this process has made the mount or checked it in full, until its disk is lost.
	verified bool
	pass
}

// A pass is what has been seen and done since [Reconciler.Reconcile] was called.
type pass struct {
	mount  mountStatus // of the recorded volume
	onHold bool

	view *view // nil until EC2 has been read
	// cloudSlow is set if EC2 did not answer in time for a volume that can be mounted without it.
	cloudSlow, remountFailed bool

	created  *volume.Volume
	attached *volume.AttachedVolume
	// unavailable has the candidates that are known not to be attached here, with the reason.
	unavailable map[volume.ID]error
}

// A phase is where a claim is in its life.
type phase string

const (
	phaseUnbound   phase = "unbound"   // it has no volume
	phaseAttaching phase = "attaching" // an attach has no known outcome, so no other may begin
	phaseUnmounted phase = "unmounted" // it has a volume, and no verified mount
	phaseMounted   phase = "mounted"
	phaseLost      phase = "lost"     // its mount is dead, or its disk has gone
	phaseOnHold    phase = "on-hold"  // a person has unmounted it
	phaseRejected  phase = "rejected" // it has attached a volume that it cannot use
)

func (s claimState) phase() phase {
	switch {
	case s.verified && s.mount.live:
		return phaseMounted
	case s.onHold:
		return phaseOnHold
	case s.mount.dead, s.verified && s.mount.diskSize == 0:
		return phaseLost
	case s.record.Detaching != "", slices.Contains(s.record.Skipped, s.record.Volume):
		return phaseRejected
	case s.record.Attaching != "":
		return phaseAttaching
	case s.record.Volume != "":
		return phaseUnmounted
	}
	return phaseUnbound
}

// canRemount reports whether the recorded volume's disk is here, so that EC2 is not needed to mount it.
func (s claimState) canRemount() bool {
	return s.phase() == phaseUnmounted && s.mount.diskSize > 0 && !s.remountFailed && !s.record.Edited && !s.record.Unmatched && !s.record.Stale
}

// An action is a kind of step.
type action string

// After these, the pass goes on.
const (
	actClearDead      action = "clear-dead"      // stop the units, and remove the dead mount
	actDetachRejected action = "detach-rejected" // detach a rejected volume
	actDetachFenced   action = "detach-fenced"   // detach a volume that is being replaced
	actRemount        action = "remount"         // mount the recorded volume without EC2
	actReadCloud      action = "read-cloud"
	actCreate         action = "create"
	actAttach         action = "attach"
	actFinishAttach   action = "finish-attach"
	actMount          action = "mount"
)

// These end the pass.
const (
	actKeep          action = "keep"
	actLeaveOnHold   action = "leave-on-hold"
	actWaitForVolume action = "wait-for-volume"
	actWaitForLeader action = "wait-for-leader"
	actWaitForSwitch action = "wait-for-switch" // of a restore or a move
	actFail          action = "fail"
)

// A step is an action, with what it acts on.
type step struct {
	action action
	volume volume.AttachedVolume // with no attachment, until it is to be mounted
	held   []volume.Attachment   // of other instances, and in the way
	err    error
}

// next chooses a claim's next step. It does no I/O.
func next(s claimState) step {
	switch phase := s.phase(); {
	case phase == phaseMounted:
		return step{action: actKeep}
	case phase == phaseOnHold:
		return step{action: actLeaveOnHold}
	case phase == phaseLost:
		return step{action: actClearDead}
	case phase == phaseRejected: // before any other attach, so that the claim never has two volumes
		return step{action: actDetachRejected}
	case s.attached != nil:
		return step{action: actMount, volume: *s.attached}
	case s.canRemount() && (s.verified || s.cloudSlow):
		return step{action: actRemount}
	case s.view == nil:
		return step{action: actReadCloud}
	case phase == phaseAttaching:
		return step{action: actFinishAttach, volume: volume.AttachedVolume{Volume: volume.Volume{ID: s.record.Attaching}}}
	case s.fencedHere() != "":
		return step{action: actDetachFenced}
	}
	return nextCandidate(s)
}

// nextCandidate takes the best volume that has not proven unavailable in this pass.
func nextCandidate(s claimState) step {
	c, err := s.view.choose()
	switch {
	case errors.Is(err, volume.ErrBeingReplaced):
		return step{action: actWaitForSwitch, err: err}
	case err != nil:
		return step{action: actFail, err: err}
	case c.create && s.created == nil:
		return step{action: actCreate}
	case c.create:
		c.try = []volume.Volume{*s.created}
	}
	for _, v := range c.try {
		reason := s.unavailable[v.ID]
		if held, isHeld := errors.AsType[volume.HeldError](reason); isHeld {
			c.held = append(c.held, held.Attachment)
		} else if reason != nil {
			err = cmp.Or(err, reason)
		} else if here, shown := v.AttachmentTo(s.view.self.ID); shown && s.view.disks[v.ID] {
			return step{action: actMount, volume: volume.AttachedVolume{Volume: v, Attachment: here}}
		} else if s.view.awaitsLeader && !s.view.holds(v) {
			return step{action: actWaitForLeader}
		} else {
			return step{action: actAttach, volume: volume.AttachedVolume{Volume: v}}
		}
	}
	switch {
	case len(c.held) > 0:
		slices.SortFunc(c.held, func(a, b volume.Attachment) int { return cmp.Compare(a.Volume, b.Volume) })
		isSame := func(a, b volume.Attachment) bool { return a.Volume == b.Volume }
		return step{action: actWaitForVolume, held: slices.CompactFunc(c.held, isSame), err: err}
	case err != nil:
		return step{action: actFail, err: err}
	}
	return step{action: actWaitForLeader}
}
