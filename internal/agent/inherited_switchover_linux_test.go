package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestASwitchoverOutlastsTheVolumeThatItWasTo(t *testing.T) {
	const edited = "data: {volume: orders, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}}"
	stories(t, sim.Settings{}, map[string]func(*fleet, *node, volume.ID){
		"the claim restores it": func(w *fleet, n *node, lost volume.ID) {
			backup := w.backUp(lost, "")
			w.destroy(lost, n)
			w.ran(edited)
			w.Must(w.admin.DeleteSnapshot(w.T.Context(), backup))
		},
		"another copy takes its name": func(w *fleet, n *node, first volume.ID) {
			w.detach(first, n)
			w.retag(first, volume.TagName, "orders-old")
			n.take("data", w.madeByTool("orders", ""))
			w.Must(n.once(w.claims(edited)))
			w.delete(first)
		},
	}, func(w *fleet, replace func(*fleet, *node, volume.ID)) {
		n, old := w.created(creating("volume: db"))
		w.detach(old, n)
		next := w.used(w.volume("orders", nil))
		n.take("data", next)
		w.Must(n.once(w.claims(edited)))
		time.Sleep(time.Minute)
		replace(w, n, next)
		w.newHostRefuses(creating("volume: db"), "has since gone on with")
	})
}

func TestAClaimThatIsEditedToScratchDoesNotStartEmptyOnANewMember(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.Must(w.serve(inGroup("db"), creating("volume: db")))
		const scratch = "data: {volume: cache, dir: /mnt/data, create: {size: 1, from: blank}}"
		n := w.node(inGroup("db"))
		testenv.Fails(w.T, n.once(w.claims(scratch)), problem.Refused, "was last on /mnt/data", "--forget")
		w.hasVolumes(1)
		w.Must(w.serve(inGroup("cache"), scratch))
	})
}
