package agent

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// leftWhileOff returns a host that has been down while its service went on with a restore.
func (w *fleet) leftWhileOff() (n *node, old, next volume.ID) {
	n, old = w.created(creating("volume: db"))
	next = w.restore("db-new", w.backUp(old, ""), nil)
	w.attach(old, n)
	w.Must(w.StopInstance(string(n.id)))
	time.Sleep(time.Minute)
	w.ran("data: {volume: db-new, dir: /mnt/data}")
	w.Must(w.StartInstance(string(n.id)))
	time.Sleep(time.Minute)
	return n, old, next
}

func TestAMountThatEC2HasNotConfirmedIsCheckedByTheNextAgent(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"an outage": "", "one of the search for snapshots": "DescribeSnapshots"}, func(w *fleet, action string) {
		n, _, next := w.leftWhileOff()
		if action != "" { // only a snapshot then shows the switchover
			w.backUp(next, "")
			w.delete(next)
		}
		claims := w.claims(creating("volume: db"))
		w.Fault(sim.Fault{Kind: sim.Fail, Action: action, Code: "Unavailable", For: 2 * time.Hour})
		w.Must(n.once(claims))
		time.Sleep(3 * time.Hour)
		for range 2 {
			testenv.Fails(w.T, n.once(claims), problem.Refused, "gone on with "+string(next))
		}
	})
}

func TestASlowEC2DoesNotLetAHostAttachTheVolumeThatItsServiceHasLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, old, next := w.leftWhileOff()
		w.detach(old, n)
		w.Set(func(s *sim.Settings) { s.Latency = 3 * time.Second })
		testenv.Fails(w.T, n.once(w.claims(creating("volume: db"))), problem.Refused, "gone on with "+string(next))
	})
}

func TestAClaimChangesItsPartitionOnlyWhenTold(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, dir: /mnt/data, partition: %d}"
		id, n := w.used(w.volume("data", pooled)), w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(fmt.Sprintf(claim, 1))))
		clear(n.mounts)
		edited := w.claims(fmt.Sprintf(claim, 2))
		testenv.Fails(w.T, n.once(edited), problem.Refused, "partition 1")
		n.take("data", id)
		w.Must(n.once(edited))
	})
}

func TestASavedVolumeThatEC2ShowsRetiredIsNotMountedAgain(t *testing.T) {
	retire := func(w *fleet, id volume.ID) { w.retag(id, volume.TagReplacedBy, string(w.volume("successor", nil))) }
	stories(t, sim.Settings{}, map[string]func(*fleet, *node, volume.ID){
		"while its zone is impaired": func(w *fleet, n *node, id volume.ID) {
			retire(w, id)
			w.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeInstances", Code: "Unavailable"})
			testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Unavailable)
		},
		"after a umount": func(w *fleet, n *node, id volume.ID) {
			n.start(w.claims(poolClaim)).says("is mounted")
			retire(w, id)
			w.mu.Lock()
			clear(n.mounts)
			w.mu.Unlock()
			time.Sleep(time.Minute)
		},
	}, func(w *fleet, story func(*fleet, *node, volume.ID)) {
		n, id := w.rebooted(poolClaim)
		story(w, n, id)
		if there, _ := n.At("/mnt/data"); there.Mounted {
			w.T.Fatalf("%s is mounted", there.Volume)
		}
	})
}
