package ebs_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// playStale gives a story a volume that every read shows, and then reads that are always 10 s old.
func playStale(t *testing.T, story func(w *account, id volume.ID)) {
	t.Helper()
	settings := usual
	settings.ReadLag = 10 * time.Second
	play(t, settings, func(w *account) {
		id := w.create(spec("data"))
		time.Sleep(time.Minute)
		story(w, id)
	})
}

func (w *account) restart() {
	w.client = w.newClient()
	w.client.AssumeUnknownWrites()
}

func TestCreateAfterARestartDoesNotReturnAVolumeJustDeleted(t *testing.T) {
	playStale(t, func(w *account, id volume.ID) {
		w.Must(w.client.Delete(w.ctx, id))
		w.restart()
		w.create(spec("data"))
	})
}

func TestCreateDoesNotReturnAVolumeWhoseDeleteWentUnanswered(t *testing.T) {
	playStale(t, func(w *account, id volume.ID) {
		w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "DeleteVolume"})
		testenv.Fails(w.T, w.client.Delete(w.ctx, id), problem.Unavailable)
		w.create(spec("data"))
	})
}

func TestAttachAfterARestartDoesNotAcceptAnAttachmentThatIsEnding(t *testing.T) {
	playStale(t, func(w *account, id volume.ID) {
		w.attach(id, w.a)
		time.Sleep(time.Minute)
		testenv.Fails(w.T, w.client.Detach(testenv.Within(w.T, time.Second), ebs.DetachRequest{Volume: id, Instance: w.a}), problem.Unavailable)
		w.restart()
		w.attach(id, w.a)
	})
}

func TestARestartHoldsUpNoAttachThatWasWantedAllAlong(t *testing.T) {
	for _, isRenewed := range []bool{false, true} {
		t.Run(fmt.Sprint(isRenewed), func(t *testing.T) {
			settings := usual
			settings.ReadLag = map[bool]time.Duration{false: time.Second, true: 10 * time.Second}[isRenewed]
			play(t, settings, func(w *account) {
				id := w.create(spec("data"))
				if time.Sleep(time.Minute); isRenewed { // reads go on showing an earlier attachment
					w.attach(id, w.a)
					time.Sleep(time.Minute)
					_ = w.client.Detach(testenv.Within(w.T, usual.Detach+time.Second), ebs.DetachRequest{Volume: id, Instance: w.a})
				}
				wanted := time.Now()
				_, _ = w.client.Attach(testenv.Within(w.T, 500*time.Millisecond), ebs.AttachRequest{Volume: id, Instance: w.a})
				w.restart()
				w.client.KnowWantedAttachments(func(context.Context, volume.ID, volume.InstanceID) time.Time { return wanted.Truncate(time.Second) })
				if w.attach(id, w.a); time.Since(wanted) > usual.Attach+settings.ReadLag+time.Second {
					t.Errorf("the attach took %s", time.Since(wanted))
				}
			})
		})
	}
}

func TestModifyAfterARestartWaitsUntilTheChangeCanBeUsed(t *testing.T) {
	playStale(t, func(w *account, id volume.ID) {
		w.Set(func(s *sim.Settings) {
			s.Modify, s.ReadLagFor = time.Minute, map[string]time.Duration{"DescribeVolumes": 0}
		})
		_, err := w.client.Modify(testenv.Within(w.T, time.Second), id, volume.Shape{Size: 20})
		testenv.Fails(w.T, err, problem.Unavailable)
		w.restart()
		_, err = w.client.Modify(w.ctx, id, volume.Shape{Size: 20})
		w.Must(err)
		if truth, _ := w.Volume(string(id)); truth.Modification.State != sim.Optimizing {
			t.Errorf("Modify succeeded, but the change is %s", truth.Modification.State)
		}
	})
}

func TestARestartDoesNotHoldUpNewWork(t *testing.T) {
	work := func(restarted bool) (took time.Duration) {
		play(t, usual, func(w *account) {
			if restarted {
				w.restart()
			}
			began := time.Now()
			id := w.create(spec("data"))
			w.create(spec("data"))
			w.attach(id, w.a)
			w.attach(id, w.a)
			_, err := w.client.Modify(w.ctx, id, volume.Shape{Size: 20})
			w.Must(err)
			took = time.Since(began)
		})
		return took
	}
	if before, after := work(false), work(true); after > before {
		t.Errorf("work takes %s after a restart, and %s otherwise", after, before)
	}
}

func TestARepeatedAttachNeverWithdrawsOneThatHasJustSucceeded(t *testing.T) {
	settings := usual
	settings.Attach = awsconfig.DefaultTiming.StuckAfter - 5*time.Second
	settings.ReadLag, settings.ReadLagFor = 10*time.Second, map[string]time.Duration{"DescribeVolumes": 0}
	play(t, settings, func(w *account) {
		id := w.create(spec("data"))
		w.attach(id, w.a)
		time.Sleep(5 * time.Second)
		w.Set(func(s *sim.Settings) { s.ReadLagFor = nil })
		w.attach(id, w.a)
		if n := w.CallCount("DetachVolume"); n > 0 {
			t.Errorf("DetachVolume was sent %d times", n)
		}
	})
}
