package ebs_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// Failure case 5.
func TestAttachesAcrossARestartGetDifferentNamesThoughInstanceReadsLag(t *testing.T) {
	settings := usual
	settings.ReadLagFor = map[string]time.Duration{"DescribeInstances": 5 * time.Second}
	play(t, settings, func(w *account) {
		a, b := w.create(spec("a")), w.create(spec("b"))
		_, _ = w.client.Attach(testenv.Within(w.T, 500*time.Millisecond), ebs.AttachRequest{Volume: a, Instance: w.a})
		w.client = w.newClient()
		var names [2]volume.DeviceName
		var both sync.WaitGroup
		both.Go(func() { names[0] = w.attach(a, w.a) })
		both.Go(func() { names[1] = w.attach(b, w.a) })
		if both.Wait(); names[0] == names[1] {
			w.T.Errorf("both are %s", names[0])
		}
	})
}

// Failure case 20.
func TestAStuckAttachIsRetriedUnderAnotherNameAndThatNameAvoided(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Fault(sim.Fault{Kind: sim.StuckAttach, Device: "/dev/xvdaa"})
		id, began := w.create(spec("a")), time.Now()
		if name := w.attach(id, w.a); name == "/dev/xvdaa" || time.Since(began) < time.Minute {
			w.T.Fatalf("attached as %s after %s", name, time.Since(began))
		}
		began = time.Now()
		for range 80 { // once round all the names
			w.detach(id, w.a)
			w.attach(id, w.a)
		}
		if n := w.CallCount("AttachVolume"); n != 82 {
			w.T.Errorf("81 attaches and one stuck took %d calls in %s", n, time.Since(began))
		}
	})
}

func TestAStuckAttachThatMayNotBeWithdrawnNamesTheAction(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Fault(sim.Fault{Kind: sim.StuckAttach})
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "DetachVolume"})
		testenv.Fails(w.T, w.tryAttach(w.create(spec("a")), w.a), problem.Unavailable, "stuck", "ec2:DetachVolume")
	})
}

func TestAStuckAttachWhoseDiskIsInUseIsNotWithdrawn(t *testing.T) {
	play(t, usual, func(w *account) {
		w.released = func(context.Context, volume.Evidence) error { return problem.InUse.Errorf("held by postgres") }
		w.client = w.newClient()
		w.Fault(sim.Fault{Kind: sim.StuckAttach})
		testenv.Fails(w.T, w.tryAttach(w.create(spec("a")), w.a), problem.Unavailable, "stuck", "postgres")
		if n := w.CallCount("DetachVolume"); n != 0 {
			w.T.Errorf("DetachVolume was sent %d times", n)
		}
	})
}

// Failure case 21.
func TestSuccessIsReportedOnlyForTheNewAttachmentWhileReadsGoBackInTime(t *testing.T) {
	playSeeds(t, func(w *account) {
		id := w.create(spec("a"))
		for round := range 6 {
			w.attach(id, w.a)
			w.attach(id, w.a)
			time.Sleep(time.Duration(round) * 3 * time.Second)
			if w.detach(id, w.a); round%2 == 1 {
				w.client = w.newClient()
			}
		}
	})
}

func TestAnAttachBehindOurOwnUnfinishedDetachWaitsForIt(t *testing.T) {
	playSeeds(t, func(w *account) {
		id := w.create(spec("a"))
		w.attach(id, w.a)
		time.Sleep(time.Minute)
		testenv.Fails(w.T, w.client.Detach(testenv.Within(w.T, time.Second), ebs.DetachRequest{Volume: id, Instance: w.a}), problem.Unavailable)
		w.attach(id, w.a)
	})
}

// Failure case 22.
func TestAPendingAttachThatIsDetachedFromOutsideIsIssuedAgain(t *testing.T) {
	playSeeds(t, func(w *account) {
		id, outsider := w.create(spec("a")), w.newClient()
		var outside sync.WaitGroup
		outside.Go(func() {
			time.Sleep(500 * time.Millisecond)
			_ = outsider.Detach(testenv.Within(w.T, time.Second), ebs.DetachRequest{Volume: id, Instance: w.a})
		})
		w.attach(id, w.a)
		outside.Wait()
	})
}

func TestLostRepliesAreSettled(t *testing.T) {
	playSeeds(t, func(w *account) {
		id := w.create(spec("a"))
		w.attach(id, w.b)
		w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "DetachVolume", Count: 1})
		w.detach(id, w.b)
		w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "AttachVolume", Count: 1})
		w.attach(id, w.a)
	})
}

// Failure case 38.
func TestAKeyThatAllowsNoGrantFailsTheAttachPromptly(t *testing.T) {
	play(t, usual, func(w *account) {
		id, began := w.create(keyed("a", "alias/no-grant")), time.Now()
		testenv.Fails(w.T, w.tryAttach(id, w.a), problem.KeyUnusable, sim.Key{Alias: "alias/no-grant"}.ARN(), "kms:CreateGrant")
		if took := time.Since(began); took > time.Second || w.CallCount("DetachVolume") > 0 {
			w.T.Errorf("it was taken for a stuck attach: %s, %d detaches", took, w.CallCount("DetachVolume"))
		}
	})
}

// Failure case 39.
func TestAStuckDetachIsARetryableErrorThatNamesTheInstance(t *testing.T) {
	for _, kind := range []sim.FaultKind{sim.StuckDetach, sim.BusyDetach} {
		playSeeds(t, func(w *account) {
			id := w.create(spec("a"))
			w.attach(id, w.a)
			w.Fault(sim.Fault{Kind: kind})
			w.client = w.newClient()
			testenv.Fails(w.T, w.client.Detach(w.ctx, ebs.DetachRequest{Volume: id, Instance: w.a}), problem.Unavailable, string(w.a))
			testenv.Fails(w.T, w.tryAttach(id, w.b), problem.InUse, string(w.a), "being detached")
			w.Must(w.ClearFaults())
			w.detach(id, w.a)
			w.attach(id, w.b)
		})
	}
}

func TestAnAttachStaysPendingUntilItsDetachIsKnownToHaveFinished(t *testing.T) {
	for _, repliesLost := range []bool{false, true} {
		play(t, usual, func(w *account) {
			id := w.create(spec("a"))
			w.attach(id, w.a)
			if repliesLost {
				w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "DetachVolume"})
			}
			err := w.client.Detach(w.ctx, ebs.DetachRequest{Volume: id, Instance: w.a})
			if waited := testenv.Value(w.client.AwaitPendingAttach(w.ctx, id, w.a)); waited != repliesLost {
				w.T.Errorf("after a detach that gave %v, waited is %t", err, waited)
			}
		})
	}
}

func TestADetachNeverTakesAVolumeFromItsNextOwner(t *testing.T) {
	play(t, usual, func(w *account) {
		id := w.create(spec("a"))
		w.attach(id, w.b)
		w.Must(w.client.Detach(w.ctx, ebs.DetachRequest{Volume: id, Instance: w.a, Force: true}))
		if truth, _ := w.Volume(string(id)); truth.Attachments[0].State != sim.Attached {
			w.T.Errorf("the attachment is %s", truth.Attachments[0].State)
		}
	})
}

func TestAttachFailuresNameTheirCause(t *testing.T) {
	play(t, usual, func(w *account) {
		id := w.create(spec("a"))
		far := volume.InstanceID(w.Add(sim.InstanceSpec{Zone: sim.OtherZone}))
		testenv.Fails(w.T, w.tryAttach(id, far), problem.WrongZone, sim.Zone, sim.OtherZone)
		testenv.Fails(w.T, w.tryAttach("vol-0123456789abcdef0", w.a), problem.NotFound, "vol-0123456789abcdef0")
		testenv.Fails(w.T, w.tryAttach(id, "i-0123456789abcdef0"), problem.NotFound, "i-0123456789abcdef0")
		w.Fault(sim.Fault{Kind: sim.FailedAttach})
		testenv.Fails(w.T, w.tryAttach(id, w.a), problem.Unavailable, "none completed")
	})
}

func TestOnlyAnInstanceThatStaysStoppedIsProvenDown(t *testing.T) {
	playSeeds(t, func(w *account) {
		proves := func(want bool, why string, id volume.InstanceID) {
			if down, err := w.client.ProveDown(w.ctx, id); down != want || err != nil {
				w.T.Errorf("%s: got %v, %v", why, down, err)
			}
		}
		proves(false, "unknown to EC2", "i-0123456789abcdef0")
		w.Must(w.HibernateInstance(sim.LocalXen))
		w.Must(w.StopInstance(sim.Local))
		time.Sleep(time.Minute)
		proves(false, "hibernated", w.b)
		proves(true, "stopped", w.a)
		w.Must(w.StartInstance(sim.Local))
		proves(false, "just started again", w.a)
	})
}
