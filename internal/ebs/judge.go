package ebs

import (
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

// knowledge is what the answers to changes have told an attach. It decides
// which reads to believe: a read that shows nothing newer than our own last
// change may be from before that change, until the read lag has passed.
type knowledge struct {
	volume   volume.ID
	instance volume.InstanceID
	lastChange

	inUse        bool // the latest AttachVolume found the volume attached somewhere
	seenAttached volume.Attachment
}

// lastChange is this client's latest attach or detach of one volume on one instance.
type lastChange struct {
	At        time.Time         `json:"at"`
	Ours      volume.Attachment `json:"ours"`      // the attachment that EC2 answered with, if it did
	MayBeOurs bool              `json:"mayBeOurs"` // the change was an attach, answered or not
}

const (
	recentChange topic[string, lastChange] = "attachment"
	// justAttached may be in use, so it is never withdrawn on a stale read that shows it stuck.
	justAttached topic[string, volume.Attachment] = "attached"
)

func attachmentSubject(id volume.ID, instance volume.InstanceID) string {
	return fmt.Sprintf("%s at %s", id, instance)
}

func (c *Client) recallAttachment(request AttachRequest) knowledge {
	k := knowledge{volume: request.Volume, instance: request.Instance}
	k.lastChange, _ = recentChange.recall(c.hints, attachmentSubject(k.volume, k.instance))
	k.seenAttached, _ = justAttached.recall(c.hints, attachmentSubject(k.volume, k.instance))
	if k.At.IsZero() {
		k.At = c.tookOver // the process before may have been detaching it
	}
	if request.Unsettled {
		k.mayHaveAsked(time.Now())
	}
	return k
}

// rememberChange keeps a change for as long as reads may not show it.
func (c *Client) rememberChange(subject string, change lastChange) {
	recentChange.remember(c.hints, subject, change, time.Until(change.At.Add(c.timing.ReadLag)))
}

func (k *knowledge) asked(ours volume.Attachment, now time.Time) {
	k.lastChange, k.inUse = lastChange{At: now, Ours: ours, MayBeOurs: true}, false
}

func (k *knowledge) mayHaveAsked(now time.Time) {
	k.At, k.MayBeOurs, k.inUse = now, true, false
}

type move int

const (
	keepWaiting move = iota
	accept           // this is the attachment that we asked for
	corroborate      // somebody attached it here: accept if the instance's view agrees
	withdraw         // it is stuck attaching
	giveWay          // another instance holds it
	giveUp           // the volume is broken
	askAgain         // reads show nothing to wait for
)

const maxMultiAttachments = 16

// judge decides an attach's next move from a view of the volume, which is
// empty if the read did not show it. It also returns the attachment concerned.
func (k *knowledge) judge(v volume.Volume, asked time.Time, timing Timing) (move, volume.Attachment) {
	current := func(a volume.Attachment) bool { return a.Since.After(k.At) || asked.Sub(k.At) > timing.ReadLag }
	here, isHere := v.AttachmentTo(k.instance)
	ours := isHere && here.SameAs(k.Ours)
	switch {
	case v.State == volume.StateError:
		return giveUp, here
	case isHere && (ours || k.inUse && current(here)):
		return k.judgeHere(here, ours, asked, timing), here
	case isHere || !k.inUse || len(v.Attachments) == 0,
		v.MultiAttach && len(v.Attachments) < maxMultiAttachments:
		return askAgain, here
	case !k.MayBeOurs || current(v.Attachments[0]):
		return giveWay, v.Attachments[0]
	}
	return askAgain, here
}

func (k *knowledge) judgeHere(here volume.Attachment, ours bool, asked time.Time, timing Timing) move {
	began := here.Since
	if ours {
		began = k.At // our own clock, where we have it
	}
	switch {
	case here.State == volume.Attached && ours:
		return accept
	case here.State == volume.Attached:
		k.seenAttached = here
		return corroborate
	case here.State.Leaving():
		return askAgain
	case asked.Sub(began) > timing.StuckAfter && !here.SameAs(k.seenAttached):
		return withdraw
	}
	return keepWaiting
}
