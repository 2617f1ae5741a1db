package agent

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
		if next.mounts["/mnt/wal"] != "" || !strings.Contains(fmt.Sprint(err), "still has its data on "+evidence) {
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
