package ebs_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// restoreOf returns the spec of a restore of a new volume.
func (w *account) restoreOf(source volume.Spec) volume.Spec {
	backup := testenv.Value(w.client.CreateSnapshot(w.ctx, ebs.SnapshotRequest{Volume: w.create(source), Name: "backup"}))
	restore := spec("restore")
	restore.Source.Snapshot = testenv.Value(w.client.AwaitSnapshot(w.ctx, backup.ID)).ID
	return restore
}

func TestAnEncryptedSnapshotIsRestoredWithoutAskingForEncryption(t *testing.T) {
	play(t, usual, func(w *account) {
		restore := w.restoreOf(keyed("source", "alias/aws/ebs"))
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots", For: time.Minute})
		_, err := w.newClient().Create(w.ctx, restore)
		testenv.Fails(w.T, err, problem.Invalid, "ec2:DescribeSnapshots")
		time.Sleep(time.Minute)
		if v, err := w.newClient().Create(w.ctx, restore); err != nil || !v.Encrypted {
			w.T.Fatalf("got %+v, %v", v, err)
		}
	})
}

func TestALookUpTakesOneCallHoweverLargeTheAccount(t *testing.T) {
	play(t, sim.Settings{PageBeforeFilter: true}, func(w *account) {
		var id volume.ID
		var last volume.Snapshot
		for n := range 1001 {
			if n <= 500 {
				id = w.create(spec(fmt.Sprint("volume ", n)))
			}
			last = testenv.Value(w.client.CreateSnapshot(w.ctx, ebs.SnapshotRequest{Volume: id, Name: fmt.Sprint("snapshot ", n)}))
		}
		client := w.newClient()
		calls := func() int { return w.CallCount("DescribeSnapshots") + w.CallCount("DescribeVolumes") }
		before, found := calls(), 0
		testenv.Value(client.Snapshot(w.ctx, last.ID))
		testenv.Value(client.Volume(w.ctx, id))
		testenv.Value(client.Resolve(w.ctx, volume.Ref{Name: "volume 7"}))
		for _, err := range client.Snapshots(w.ctx, volume.SnapshotSelector{Tags: volume.Named("snapshot 7").Tags}) {
			w.Must(err)
			found++
		}
		if got := calls() - before; got != 5 || found != 1 { // a name takes one more, for the members of a group
			w.T.Fatalf("4 look-ups took %d calls, and found %d snapshots by name", got, found)
		}
	})
}

func TestASpotInstanceThatMayBeHibernatedIsNotProvenDown(t *testing.T) {
	play(t, usual, func(w *account) {
		hibernated, stopped := w.Add(sim.InstanceSpec{Spot: true}), w.Add(sim.InstanceSpec{Spot: true})
		w.Must(w.HibernateInstance(hibernated))
		w.Must(w.StopInstance(stopped))
		for id, want := range map[string]bool{hibernated: false, stopped: true} {
			if down, err := w.client.ProveDown(w.ctx, volume.InstanceID(id)); down != want || err != nil {
				w.T.Errorf("got %v, %v, want %v", down, err, want)
			}
		}
	})
}

func TestANameIsFreeForAnotherSizeOnceItsVolumeIsDeleted(t *testing.T) {
	for _, compareFirst := range []bool{false, true} {
		play(t, sim.Settings{CompareBeforeDeleted: compareFirst}, func(w *account) {
			for size := range volume.GiB(3) {
				v, err := w.newClient().Create(w.ctx, testenv.Spec("data", size+1))
				if err != nil || v.Size != size+1 {
					w.T.Fatalf("got %+v, %v", v, err)
				}
				w.Must(w.client.Delete(w.ctx, v.ID))
			}
		})
	}
}

func TestARestoreWithNoStatusYetIsNotTakenForInitialized(t *testing.T) {
	for delay, want := range map[time.Duration]time.Duration{time.Minute: 2 * time.Minute, time.Hour: 5 * time.Minute} {
		play(t, sim.Settings{Initialize: 2 * time.Minute, StatusDelay: delay}, func(w *account) {
			v := testenv.Value(w.client.Create(w.ctx, w.restoreOf(spec("source"))))
			time.Sleep(30 * time.Second)
			w.Must(w.client.AwaitInitialized(w.ctx, v))
			if got := time.Since(v.Created); got < want {
				w.T.Errorf("the wait ended after %s, want %s", got, want)
			}
		})
	}
}

func TestARestoreThatIsSlowWhileItInitializesIsHealthy(t *testing.T) {
	play(t, sim.Settings{Initialize: time.Hour}, func(w *account) {
		restore := w.restoreOf(spec("source"))
		restore.Type, restore.IOPS = volume.IO2, 1000
		id := w.create(restore)
		if found := testenv.Value(w.client.UnhealthyVolumes(w.ctx)); len(found) > 0 {
			w.T.Errorf("unhealthy: %v", found)
		}
		w.Fault(sim.Fault{Kind: sim.ImpairedVolume, Volume: string(id)})
		if found := testenv.Value(w.client.UnhealthyVolumes(w.ctx)); !found[id].Impaired {
			w.T.Errorf("unhealthy: %v, want %s", found, id)
		}
	})
}
