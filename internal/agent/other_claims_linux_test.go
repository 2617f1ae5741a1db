package agent

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/testenv"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

const dataAndWAL = "data: {tags: {role: db}, dir: /mnt/data}, wal: {tags: {role: wal}, dir: /mnt/wal}"

func TestAReplacedVolumeDoesNotStartEmptyBesideAnotherClaimsData(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"on its volume": false, "in its snapshot": true}, func(w *fleet, isDataDeleted bool) {
		data, wal := w.volume("data", volume.Tags{"role": "db"}), w.volume("wal", volume.Tags{"role": "wal"})
		old := w.node(sim.InstanceSpec{})
		w.Must(old.once(w.claims(dataAndWAL)))
		time.Sleep(time.Minute)
		evidence := string(data)
		if w.detach(data, old); isDataDeleted {
			evidence = string(w.backUp(data, ""))
			w.delete(data)
		}
		w.destroy(wal, old)
		w.volume("wal", volume.Tags{"role": "wal"})
		next := w.node(sim.InstanceSpec{})
		err := next.once(w.claims(dataAndWAL))
		if next.mounts["/mnt/wal"] != "" || !strings.Contains(fmt.Sprint(err), "still has its data, on "+evidence) {
			w.T.Fatalf("got %v, and the mounts %v", err, next.mounts)
		}
		next.forget("wal")
		if _ = next.once(w.claims(dataAndWAL)); next.mounts["/mnt/wal"] == "" {
			w.T.Fatal("the claim does not start empty when it is told to")
		}
	})
}

func TestAClaimThatIsAddedStartsEmptyBesideAnotherClaimsData(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.created(plainCreate)
		time.Sleep(time.Minute)
		next := w.node(sim.InstanceSpec{})
		w.Must(next.once(w.claims(plainCreate)))
		w.volume("wal", volume.Tags{"role": "wal"})
		w.Must(next.once(w.claims(dataAndWAL)))
	})
}

func TestAClaimsFirstVolumeMayComeAfterAnotherClaimsData(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, old := w.volume("data", volume.Tags{"role": "db"}), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, old.once(w.claims(dataAndWAL)), problem.NotFound, "wal")
		w.detach(data, old)
		w.volume("wal", volume.Tags{"role": "wal"})
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(dataAndWAL)))
	})
}

func TestAPoolOfOneTakesNoSeedInPlaceOfTheVolumeThatItsHostHasHad(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.snapshot(w.used(w.foreign("golden", nil)), nil)
		time.Sleep(time.Minute)
		n, id := w.rebooted(poolClaim)
		w.destroy(id, n)
		w.restore("again", seed, pooled)
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(id))
	})
}

func TestAnotherToolsBackupWithOnlyTheNameStopsAVolumeFromTheSeed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.snapshot(w.used(w.foreign("golden", nil)), nil)
		lost := w.restore("db", seed, nil)
		time.Sleep(time.Minute)
		backup := testenv.Value(w.admin.CreateSnapshot(w.T.Context(), ebs.SnapshotRequest{Volume: lost, Name: "db"})).ID
		w.delete(lost)
		time.Sleep(time.Minute)
		again := w.restore("db", seed, nil)
		w.newHostRefuses("data: {volume: db, dir: /mnt/data}", string(backup))
		w.newHostRefuses("data: {volume: "+string(again)+", dir: /mnt/data}", string(backup))
	})
}
