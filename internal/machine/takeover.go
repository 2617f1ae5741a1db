package machine

import (
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

const holderCheckEvery = 15 * time.Second

// waitForRelease returns when the volume looks free or the deadline has passed.
func (m *Machine) waitForRelease(ctx context.Context, held volume.HeldError, deadline time.Time) (err error) {
	end := progress.Beginf(ctx, progress.Wait, "for %s to release %s", held.Instance, held.Volume)
	defer func() { end(err) }()
	progress.Notef(ctx, "waiting, because %v", held)

	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	freed := make(chan error, 1)
	go func() {
		defer cancel()
		freed <- m.ebs.AwaitFree(waiting, held.Volume)
	}()
	for told := false; waiting.Err() == nil; {
		if _, err := m.TakeIfDown(waiting, held.Attachment); err != nil && waiting.Err() == nil && !told {
			told = true
			progress.Notef(ctx, "still waiting: %v", err)
		}
		select {
		case <-waiting.Done():
		case <-time.After(holderCheckEvery):
		}
	}
	if err := <-freed; ctx.Err() != nil || problem.KindOf(err) != problem.Unavailable {
		return err
	}
	return nil // out of time: one last attach reports who holds it now
}

// awaitDetach is [Machine.waitForRelease] where no attach follows to show whether the volume is free.
func (m *Machine) awaitDetach(ctx context.Context, held volume.Attachment, deadline time.Time) error {
	if err := m.waitForRelease(ctx, volume.HeldError{Attachment: held}, deadline); err != nil {
		return err
	}
	hasLeft := func(v volume.Volume) bool { _, still := v.AttachmentTo(held.Instance); return !still }
	if time.Now().Before(deadline) {
		return nil
	} else if v, err := m.ebs.AwaitVolume(ctx, held.Volume, hasLeft); err != nil || hasLeft(v) {
		return err
	}
	return volume.HeldError{Attachment: held}.Problem()
}

// TakeIfDown detaches a volume from another instance only on proof that the
// instance is down. It never takes an instance's root volume.
func (m *Machine) TakeIfDown(ctx context.Context, held volume.Attachment) (taken bool, err error) {
	if held.Instance == "" || held.Instance == m.Self.Instance {
		return false, nil
	}
	holder, err := m.Cloud.Instance(ctx, held.Instance)
	if err != nil || !holder.LooksDown() || held.IsRoot(holder) {
		return false, err
	}
	if down, err := m.ebs.ProveDown(ctx, held.Instance); !down {
		return false, err
	}
	progress.Notef(ctx, "%s is %s, so %s is taken from it", held.Instance, holder.State, held.Volume)
	err = m.ebs.Detach(ctx, ebs.DetachRequest{Volume: held.Volume, Instance: held.Instance, SendBy: time.Now().Add(ebs.ProofLifetime)})
	return err == nil, err
}
