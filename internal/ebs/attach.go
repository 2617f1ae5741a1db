package ebs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// AttachRequest asks for a volume to be attached to an instance.
type AttachRequest struct {
	Volume   volume.ID
	Instance volume.InstanceID
	// MayBeAttached says that an earlier attach may have gone through unseen. Another
	// holder is then reported only once no stale read could be showing it.
	MayBeAttached bool
}

// maxAttaches bounds how many accepted attaches may hang or be undone in one operation.
const maxAttaches = 4

// Attach attaches a volume, or confirms that it is attached. It never takes the
// volume from another instance: that is an InUse problem caused by a [volume.HeldError].
// After an error of kind Unavailable the attach may yet complete.
func (c *Client) Attach(ctx context.Context, request AttachRequest) (_ volume.AttachedVolume, err error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	attachment := attachmentOf(request.Volume, request.Instance)
	release, err := c.locks.lock(ctx, attachment)
	if err != nil {
		return volume.AttachedVolume{}, err
	}
	defer release()
	end := progress.Beginf(ctx, progress.Attach, "%s to %s", request.Volume, request.Instance)
	defer func() { end(err) }()

	a := &attacher{c: c, volume: request.Volume, attachState: c.attachState(request.Volume, request.Instance)}
	if request.MayBeAttached {
		a.sent()
	}
	for {
		if err := a.request(ctx); err != nil {
			return volume.AttachedVolume{}, err
		}
		attached, err := a.watch(ctx)
		if err == nil {
			c.pending.recordReply(attachment, opAttach, func(r *reply) { r.Attachment = attached.Attachment })
		}
		if !errors.Is(err, errSendAgain) {
			return attached, err
		}
	}
}

func (c *Client) attachState(id volume.ID, instance volume.InstanceID) attachState {
	now := c.pending.now()
	s := attachStateAfter(instance, c.pending.get(attachmentOf(id, instance), now), now)
	s.changed = later(s.changed, c.pending.unknownUntil) // the process before may have been detaching it
	return s
}

// AwaitPendingAttach waits until reads must show an attachment that this client has just made,
// or has begun to detach and not seen gone. It reports whether there was one to wait for.
func (c *Client) AwaitPendingAttach(ctx context.Context, id volume.ID, instance volume.InstanceID) (waited bool, err error) {
	s := c.attachState(id, instance)
	last := c.pending.get(attachmentOf(id, instance), c.pending.now())
	if unfinishedDetach := last.Operation == opDetach && !last.Reply.Detached; !s.mayBeOurs && !unfinishedDetach {
		return false, nil
	}
	if err := c.AwaitConsistency(ctx, s.changed); err != nil {
		return false, unfinished(err, "try again", "%s may have just been attached to %s", id, instance)
	}
	return true, nil
}

var errSendAgain = errors.New("reads cannot decide this, so ask EC2 again")

type attacher struct {
	attachState

	c        *Client
	volume   volume.ID
	accepted int  // attaches that EC2 accepted
	found    bool // the volume was attached somewhere before the first of them
	repeats  backoff
	latest   volume.Volume
	blocked  error // why a stuck attach cannot be cancelled
}

// request sends AttachVolume, always: only its answer is sure to be current.
// It returns nil if there is something to watch for.
func (a *attacher) request(ctx context.Context) error {
	if a.accepted == maxAttaches {
		return a.keepsFailing(ctx)
	}
	instance := a.c.readInstance(ctx, a.instance)
	if instance.Err != nil {
		return instance.Err
	}
	card, release, err := a.c.pickCard(ctx, instance, a.volume)
	if err != nil {
		return err
	}
	defer release()
	for taken := namesInUse(instance.Value); ; {
		name, ok := a.c.pickName(a.instance, taken)
		if !ok {
			return problem.Exhausted.Errorf("%s has no device name left for %s", a.instance, a.volume).Remedyf("detach a volume from it")
		}
		err := a.send(ctx, name, card)
		if !api.Says(err, api.CodeInvalidValue, "already in use") {
			return a.interpret(ctx, err, instance.Value)
		}
		taken = append(taken, name) // reads lag, and an image can hold names that they never show
	}
}

func (a *attacher) send(ctx context.Context, name volume.DeviceName, card *int32) error {
	in := &ec2.AttachVolumeInput{VolumeId: optionalText(a.volume), InstanceId: optionalText(a.instance), Device: optionalText(name), EbsCardIndex: card}
	_, err := send(ctx, a.c.pending, attachmentOf(a.volume, a.instance), opAttach, a.c.api.AttachVolume, in, func(r *reply, out *ec2.AttachVolumeOutput) {
		a.ours = volume.Attachment{Volume: a.volume, Instance: a.instance, Device: name, Since: aws.ToTime(out.AttachTime), Card: aws.ToInt32(card)}
		r.Attachment = a.ours
		a.accepted++
	})
	if err == nil || errors.Is(err, api.ErrOutcomeUnknown) {
		a.sent()
	}
	return err
}

// interpret sorts AttachVolume's answer into something to watch for (nil) or a failure.
func (a *attacher) interpret(ctx context.Context, err error, instance volume.Instance) error {
	if err == nil {
		a.repeats.start(poll.MaxInterval)
		return nil
	}
	a.repeats.extend()
	_, looksAttached := instance.AttachmentOf(a.volume)
	switch code := api.CodeOf(err); {
	case code == api.CodeVolumeInUse, code == api.CodeAttachmentLimit && looksAttached:
		a.inUse, a.found = true, a.found || a.accepted == 0
		return nil
	case errors.Is(err, api.ErrOutcomeUnknown) && ctx.Err() == nil,
		api.Says(err, api.CodeIncorrectState, "not 'available'"),
		code == api.CodeVolumeNotFound && a.c.pending.isNew(a.volume, a.c.pending.now()):
		return nil
	case code == api.CodeVolumeNotFound:
		return notFound(a.volume, a.c.Region())
	case code == api.CodeKeyRevoked, code == api.CodeZoneMismatch:
		return a.explainWithVolume(ctx, err, instance)
	}
	return fmt.Errorf("attach %s to %s: %w", a.volume, a.instance, err)
}

// explainWithVolume adds what EC2's message leaves out: the key, or the two zones.
func (a *attacher) explainWithVolume(ctx context.Context, refused error, instance volume.Instance) error {
	v, err := a.c.Volume(ctx, a.volume)
	switch {
	case api.CodeOf(refused) == api.CodeKeyRevoked:
		v.ID = a.volume
		return a.c.explainKeyAtAttach(ctx, v)
	case err != nil || instance.Zone == "":
		return refused
	}
	return volume.WrongZone(v, instance.ID, instance.Zone)
}

func (a *attacher) watch(ctx context.Context) (volume.AttachedVolume, error) {
	var estimate *poll.LatencyEstimate
	if a.inUse {
		a.narrowUnknownWrites(ctx)
	} else if a.c.config.Disks == nil {
		estimate = &a.c.attaches
	}
	var lastRead time.Time
	for w := a.c.volumes.Watch(byID(a.volume), estimate); ; {
		a.awaitDisk(ctx, lastRead)
		seen, err := w.Next(ctx)
		lastRead = seen.Began
		if err != nil {
			return volume.AttachedVolume{}, a.unfinished(err)
		}
		var v volume.Volume
		if seen.Found {
			v, a.latest = seen.Value[0], seen.Value[0]
		}
		switch step, subject := planAttach(a.attachState, v, a.c.pending.readAt(seen.Began), a.c.config.StuckAfter); step {
		case attachDone:
			if estimate != nil {
				w.Finished()
			}
			return volume.AttachedVolume{Volume: v, Attachment: subject, WasDetached: a.accepted > 0 && !a.found, FromReply: a.accepted > 0}, nil
		case confirmOnInstance:
			a.seenAttached = subject
			if agreed, err := a.instanceShowsAttached(ctx, subject); err != nil || agreed {
				return volume.AttachedVolume{Volume: v, Attachment: subject, Found: !a.mayBeOurs}, err
			}
		case cancelAttach:
			if a.blocked != nil {
				continue
			}
			if err := a.cancel(ctx, subject); err != nil {
				return volume.AttachedVolume{}, err
			}
		case heldElsewhere:
			return volume.AttachedVolume{}, volume.HeldError{Attachment: subject}.Problem()
		case attachFailed:
			return volume.AttachedVolume{}, problem.Failed.Errorf("%s is in state error: its hardware failed", a.volume).Remedyf("restore it from a snapshot")
		case attachAgain:
			if a.repeats.over() {
				return volume.AttachedVolume{}, errSendAgain
			}
		case attachWait:
		}
	}
}

// awaitDisk spares a host the polls before its disk arrives. It lets one through now and then, since an attach can fail unseen.
// Once the disk is there, only a stale read can miss it, and a read just after that would most likely be as stale.
func (a *attacher) awaitDisk(ctx context.Context, lastRead time.Time) {
	const shortest, longest = 500 * time.Millisecond, 2 * poll.MaxInterval
	if disks := a.c.config.Disks; disks != nil && !a.inUse && a.ours.Device != "" {
		ctx, cancel := context.WithTimeout(ctx, min(longest, a.c.config.StuckAfter/4))
		defer cancel()
		disks.Await(ctx, volume.Evidence{Volume: a.volume, Device: a.ours.Device})
		_ = pause.For(ctx, time.Until(lastRead.Add(shortest))) // the read reports an end of the context
	}
}

// narrowUnknownWrites lets a restarted process believe a read of an attach that was under way. The process
// before cannot have detached what was wanted all along, unless that was for so long that it seemed stuck.
func (a *attacher) narrowUnknownWrites(ctx context.Context) {
	unknownUntil := a.c.pending.unknownUntil
	if a.c.wantedSince == nil || !a.changed.Equal(unknownUntil) || a.c.IsConsistentWith(unknownUntil) {
		return
	}
	if since := a.c.wantedSince(ctx, a.volume, a.instance); since.Before(unknownUntil) && unknownUntil.Sub(since) < a.c.config.StuckAfter {
		a.changed = since.Add(-time.Nanosecond) // both that time and an attachment's may be whole seconds
	}
}

func (a *attacher) instanceShowsAttached(ctx context.Context, want volume.Attachment) (bool, error) {
	seen := a.c.readInstance(ctx, a.instance)
	if seen.Err != nil {
		return false, a.unfinished(seen.Err)
	}
	other, _ := seen.Value.AttachmentOf(a.volume)
	return other.SameAs(want) && other.State == volume.Attached, nil
}

// cancel takes back a stuck attach, so that it can be tried under another name.
func (a *attacher) cancel(ctx context.Context, stuck volume.Attachment) error {
	if attached, err := a.instanceShowsAttached(ctx, stuck); err != nil || attached {
		a.seenAttached = stuck
		return err
	}
	if a.c.config.Released != nil {
		if err := a.c.config.Released(ctx, a.latest.Evidence(stuck.Device)); err != nil {
			return problem.Unavailable.Errorf("%s is stuck attaching as %s, and is not cancelled: %w", a.volume, stuck.Device, err)
		}
	}
	a.c.AvoidName(a.instance, stuck.Device)
	end := progress.Beginf(ctx, progress.CancelAttach, "%s, stuck attaching as %s", a.volume, stuck.Device)
	err := a.c.detach(ctx, DetachRequest{Volume: a.volume, Instance: a.instance})
	end(err)
	switch {
	case problem.KindOf(err) == problem.Denied:
		a.blocked = err
		progress.Notef(ctx, "waiting for the attach instead: %v", err)
		return nil
	case err != nil:
		return err
	}
	a.attachState = a.c.attachState(a.volume, a.instance)
	return errSendAgain
}

func (a *attacher) keepsFailing(ctx context.Context) error {
	if a.latest.Key != "" && a.c.knownKeyStatus(ctx, a.latest.Key) != volume.KeyUsable {
		return a.c.explainKeyAtAttach(ctx, a.latest)
	}
	return a.c.withEventCause(ctx, a.volume, problem.Unavailable.Errorf("EC2 accepted %d attaches of %s to %s, and none completed", a.accepted, a.volume, a.instance).
		Remedyf("check that the instance is healthy and has a free slot, and that the volume's KMS key, if any, is usable; then try again"))
}

func (a *attacher) unfinished(err error) error {
	if a.blocked != nil {
		return problem.Unavailable.Errorf("%s is stuck attaching to %s and cannot be cancelled: %w", a.volume, a.instance, a.blocked)
	}
	state := "not yet attached"
	if current, ok := a.latest.AttachmentTo(a.instance); ok && current.State != volume.Attached {
		state = "still " + string(current.State)
	}
	return unfinished(err, "try again", "%s is %s on %s", a.volume, state, a.instance)
}
