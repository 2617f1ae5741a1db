package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAnEditedClaimIsRefusedWhileItsVolumeIsStillAttached(t *testing.T) {
	hosts := map[string]func(w *fleet, old *node, own volume.ID) *node{
		"in a rolling replacement": func(w *fleet, _ *node, _ volume.ID) *node { return w.node(inGroup("db")) },
		"to a stopped instance": func(w *fleet, old *node, _ volume.ID) *node {
			w.Must(w.StopInstance(string(old.id)))
			return w.node(sim.InstanceSpec{})
		},
		"to the new host": func(w *fleet, old *node, own volume.ID) *node {
			n := w.node(sim.InstanceSpec{})
			w.detach(own, old)
			w.attach(own, n)
			return n
		},
	}
	for name, edit := range map[string]func(w *fleet, own volume.ID) string{
		"another name": func(*fleet, volume.ID) string { return creating("volume: orders") },
		"a blank one":  func(w *fleet, _ volume.ID) string { return dbByID(w.volume("logs", nil)) },
		"an old drill": func(w *fleet, own volume.ID) string {
			w.restore("drill", w.backUp(own, ""), nil)
			time.Sleep(time.Minute)
			w.backUp(own, "")
			return "data: {volume: drill, dir: /mnt/data}"
		},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, sim.Settings{}, hosts, func(w *fleet, nextHost func(*fleet, *node, volume.ID) *node) {
				old := w.node(inGroup("db"))
				w.Must(old.once(w.claims(creating("volume: db"))))
				own := old.mounts["/mnt/data"]
				claim := edit(w, own)
				testenv.Fails(w.T, nextHost(w, old, own).once(w.claims(claim)), problem.Refused, string(own))
			})
		})
	}
}

func TestAPoolDoesNotGoBackToTheVolumeThatAPersonHasLeft(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"it keeps its tag": "db", "it gets its tag back": "old"}, func(w *fleet, roleMeanwhile string) {
		claims, n := w.claims("data: {tags: {role: db}, dir: /mnt/data}"), w.node(sim.InstanceSpec{})
		old := w.used(w.volume("old", pooled))
		w.Must(n.once(claims))
		w.detach(old, n)
		next := w.used(w.volume("next", pooled))
		w.retag(old, "role", roleMeanwhile)
		n.take("data", next)
		w.Must(n.once(claims))
		w.retag(old, "role", "db")
		time.Sleep(time.Minute)

		w.detach(next, n)
		for range 6 { // each host has an order of its own
			other := w.node(sim.InstanceSpec{})
			w.Must(other.once(claims))
			other.has(next)
			w.detach(next, other)
		}
		w.attach(next, n)
		time.Sleep(time.Minute)

		second := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, second.once(claims), problem.Refused, "gone on with "+string(next))
		second.take("data", old) // it is a member of its own after all
		w.Must(second.once(claims))
		time.Sleep(time.Minute)
		w.detach(next, n)
		w.Must(w.node(sim.InstanceSpec{}).once(claims))
	})
}
