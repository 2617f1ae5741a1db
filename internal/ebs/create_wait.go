package ebs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

var errVanished = errors.New("the volume vanished")

// A pendingVolume is one that EC2 has accepted, and that is not yet known to last.
//
// EC2 checks the KMS key only after it has answered the create, and silently deletes
// the volume if the key fails. A healthy new volume can be missing from reads too.
// Replaying the create tells the two apart.
type pendingVolume struct {
	createState

	c    *Client
	spec volume.Spec
	// proof is nil until a read has shown that the volume is encrypted.
	proof *keyProof
	// wasCreating is set once a read has shown that state, so that the volume is new whatever its age.
	wasCreating bool
}

// await watches by name, not by ID, so that it also sees a racing host's volume.
func (p *pendingVolume) await(ctx context.Context) (none volume.Volume, _ error) {
	ctx, cancel := context.WithCancel(ctx) // which ends a proof that is no longer needed
	defer cancel()
	w := p.c.volumes.Watch(nameOf(p.spec), &p.c.creates)
	p.wasCreating = p.latest.State == volume.StateCreating
	p.began, p.lastSeen = w.Began, w.Began
	var replays backoff
	for replays.start(time.Second); ; {
		seen, err := w.Next(ctx)
		if err != nil {
			return none, p.unfinished(err)
		}
		if i := slices.IndexFunc(seen.Value, volume.HasID(p.latest.ID)); i >= 0 {
			if p.latest, p.lastSeen = seen.Value[i], seen.Began; p.latest.Encrypted && p.proof == nil {
				p.proof = p.c.beginKeyProof(ctx, p.spec, p.latest)
			}
			p.wasCreating = p.wasCreating || p.latest.State == volume.StateCreating
		}
		read := p.c.pending.readAt(seen.Began)
		p.deleted, p.mayReplay = p.c.pending.isDeleted(deletionOf(p.latest.ID), read), replays.over()

		switch step := planCreate(p.createState, seen.Value, read); step {
		case createWait:
		case createReady:
			if p.token != "" {
				w.Finished()
			}
			return p.latest, p.settle(ctx)
		case createFailed:
			return none, problem.Failed.Errorf("%s, named %q, is in state error: its hardware failed", p.latest.ID, p.spec.Name).
				Remedyf("delete it, then create or restore it again")
		case createVanished:
			return none, p.vanished()
		case replay, replayAndFind:
			replays.extend()
			if err := p.replay(ctx); errors.Is(err, errVanished) {
				return none, err
			}
			if step == replayAndFind && p.isRenamed(ctx) {
				return p.latest, errTokenSpent
			}
		case deleteDuplicate:
			return p.deleteDuplicate(ctx, volume.Oldest(seen.Value))
		case reportDuplicate:
			return none, ambiguous(p.spec.Name, seen.Value)
		}
	}
}

func (p *pendingVolume) replay(ctx context.Context) error {
	_, err := p.c.sendCreate(ctx, p.spec, p.token)
	if isOfDeletedVolume(err) {
		return p.vanished()
	}
	return err
}

func (p *pendingVolume) isRenamed(ctx context.Context) bool {
	seen := p.c.volumes.Read(ctx, byID(p.latest.ID))
	if seen.Found {
		p.latest = seen.Value[0]
	}
	return seen.Found && p.latest.Tags[p.spec.NameKey()] != p.spec.Name
}

func (p *pendingVolume) vanished() error {
	p.c.pending.recordDeleted(deletionOf(p.latest.ID))
	return errVanished
}

// checkStillExists prefers a replay, whose answer is current, to waiting for a consistent read.
func (p *pendingVolume) checkStillExists(ctx context.Context) error {
	if p.token != "" {
		if err := p.replay(ctx); err == nil || errors.Is(err, errVanished) {
			return err
		}
	}
	if err := p.c.AwaitConsistency(ctx, time.Now()); err != nil {
		return p.unfinished(err)
	}
	seen, err := p.c.volumes.Watch(byID(p.latest.ID), nil).Next(ctx)
	if err != nil {
		return p.unfinished(err)
	} else if !seen.Found {
		return p.vanished()
	}
	return nil
}

// deleteDuplicate leaves the name to an older volume, which a host in another zone made at the same moment.
func (p *pendingVolume) deleteDuplicate(ctx context.Context, oldest volume.Volume) (volume.Volume, error) {
	if err := p.c.Delete(ctx, p.latest.ID); err != nil {
		return volume.Volume{}, unfinished(err, "delete it with berth delete "+string(p.latest.ID)+", then try again",
			"%s lost the name %q to %s, and is still to be deleted", p.latest.ID, p.spec.Name, oldest.ID)
	}
	return p.c.useExisting(ctx, p.spec, []volume.Volume{oldest})
}

func (p *pendingVolume) unfinished(err error) error {
	return unfinished(err, "try again: a repeat continues with the same volume", "%q is not yet available", p.spec.Name)
}

// CheckLasts fails if a volume that a create returned at the given time has since vanished. It waits until a bad key must have shown.
func (c *Client) CheckLasts(ctx context.Context, spec volume.Spec, v volume.Volume, since time.Time) error {
	if v.Encrypted {
		since = since.Add(c.config.KeySettle)
	}
	if err := c.AwaitConsistency(ctx, since); err != nil {
		return err
	}
	_, err := c.Volume(ctx, v.ID)
	if problem.KindOf(err) == problem.NotFound {
		c.pending.recordDeleted(deletionOf(v.ID))
		return c.explainDeletion(ctx, spec, v)
	}
	return err
}
