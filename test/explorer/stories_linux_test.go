package explorer

import (
	"context"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// These stories need more bad luck than a seed is likely to have.

// tell gives a story two operators who know the shared volume, and reads that are always 10 s old.
func tell(t *testing.T, story func(w *world, nitro, xen *operator)) {
	play(t, 0, true, &tally{}, func(w *world) {
		w.calm.Store(true)
		w.lag = 10 * time.Second
		w.must(w.cloud.Configure(func(s *sim.Settings) { s.ReadLag, s.Flicker = w.lag, false }))
		nitro, xen := newOperator(w, w.instances[0]), newOperator(w, w.instances[1])
		nitro.succeed(nitro.create())
		xen.succeed(xen.create())
		story(w, nitro, xen)
	})
}

func (a actor) succeed(r request) {
	if !a.try(1, r) {
		a.breachf("%s failed", r.verb)
	}
}

func TestUnmountOnXenDetachesAVolumeWhoseMountWasJustInterrupted(t *testing.T) {
	tell(t, func(w *world, _, xen *operator) {
		other := newClaim(w, "claim") // so that the instance has a Xen disk
		other.succeed(other.create("pvc-other", false))
		other.succeed(other.attach(xen.at))
		if xen.send(xen.mount(), 3*time.Second) || w.attachment(xen.id(), xen.at).State == sim.Detached {
			w.breachf("the mount was not interrupted in its attach")
		}
		xen.succeed(xen.unmount())
	})
}

func TestUnmountOnXenDetachesAVolumeWhoseMountWasKilledBeforeEC2Answered(t *testing.T) {
	tell(t, func(w *world, _, xen *operator) {
		other := newClaim(w, "claim")
		other.succeed(other.create("pvc-other", false))
		other.succeed(other.attach(xen.at))
		go xen.send(xen.mount(), time.Minute)
		for w.attachment(xen.id(), xen.at).State == sim.Detached && w.sleep(time.Millisecond) {
			continue
		}
		xen.at.shell.kill()
		w.sleep(time.Second)
		xen.at.shell.start()
		xen.succeed(xen.unmount())
	})
}

func TestThrottledTakeoverSparesAHolderThatHasStartedAgain(t *testing.T) {
	tell(t, func(w *world, holder, taker *operator) {
		holder.succeed(holder.attach())
		w.must(w.cloud.StopInstance(holder.at.id))
		w.sleep(30 * time.Second)
		w.must(w.cloud.Inject(sim.Fault{Kind: sim.Throttle, Action: "DetachVolume", For: time.Minute}))
		held := volume.Attachment{Volume: holder.volume.ID, Instance: volume.InstanceID(holder.at.id)}
		go taker.send(taker.command("mount --wait", func(ctx context.Context, m *machine.Machine) error {
			return failure(m.TakeIfDown(ctx, held))
		}, func(time.Time) {}), 5*time.Minute)
		w.sleep(20 * time.Second)
		w.must(w.cloud.StartInstance(holder.at.id))
		holder.at.await(sim.Running)
		holder.succeed(holder.mount())
		w.sleep(2 * time.Minute)
		holder.at.checkMounted(holder.dir(), holder.id(), time.Now())
	})
}
