package agent

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

const cluster = "ha.example.com"

var (
	oldKopsTags = volume.Tags{"KubernetesCluster": cluster, "k8s.io/role/master": "1"}
	newKopsTags = volume.Tags{"kubernetes.io/cluster/" + cluster: "owned", "k8s.io/role/control-plane": "1"}
)

func (w *fleet) etcdVolume(tags volume.Tags, etcd, member string) volume.ID {
	return w.volume(member+".etcd-"+etcd, tags.With("k8s.io/etcd/"+etcd, member+"/a,b,c"))
}

func (w *fleet) controlPlane(tags volume.Tags) *node {
	return w.node(sim.InstanceSpec{Tags: sim.Tags(tags)})
}

func TestKopsHostsEachGetBothVolumesOfOneMember(t *testing.T) {
	overSeeds(t, 10, func(w *fleet, random *rand.Rand) {
		tags := []volume.Tags{oldKopsTags, newKopsTags}[random.IntN(2)]
		w.etcdVolume(volume.Tags{"KubernetesCluster": "other.example.com"}, "main", "z")
		var nodes []*node
		for _, member := range []string{"a", "b", "c"} {
			w.etcdVolume(tags, "main", member)
			w.etcdVolume(tags, "events", member)
			nodes = append(nodes, w.controlPlane(tags))
		}
		w.lag(random)
		for _, n := range nodes {
			n.startKops()
		}
		for _, n := range nodes {
			n.says(ready)
			main, events := n.agent.Report().Claims[0], n.agent.Report().Claims[1]
			n.has(main.Volume, events.Volume)
			if main.Member != events.Member || main.Dir != "/mnt/master-"+string(main.Volume) {
				w.T.Errorf("%s has %#v and %#v", n.id, main, events)
			}
		}
	})
}

func TestHalfOfAPairBindsItsHost(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		claims := w.claims(`main: {tagKeys: k8s.io/etcd/main, memberTag: k8s.io/etcd/main, dir: /mnt/main},
			events: {tagKeys: k8s.io/etcd/events, memberTag: k8s.io/etcd/events, dir: /mnt/events, pairWith: main}`)
		mainA, eventsA := w.etcdVolume(nil, "main", "a"), w.etcdVolume(nil, "events", "a")
		half, other := w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{})
		w.attach(eventsA, half)
		testenv.Fails(w.T, other.once(claims), problem.InUse, string(half.id))
		other.has()

		for _, member := range []string{"b", "c", "d", "e"} {
			w.etcdVolume(nil, "main", member)
		}
		w.Must(half.once(claims))
		half.has(mainA, eventsA)
	})
}

func TestKopsKeepsCrossedPairsAndReplacesTheirHosts(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		mainA, eventsA := w.etcdVolume(oldKopsTags, "main", "a"), w.etcdVolume(oldKopsTags, "events", "a")
		mainB, eventsB := w.etcdVolume(oldKopsTags, "main", "b"), w.etcdVolume(oldKopsTags, "events", "b")
		crossed := w.controlPlane(oldKopsTags)
		w.attach(mainA, crossed)
		w.attach(eventsB, crossed)
		crossed.startKops().says(ready)
		replacement := w.controlPlane(oldKopsTags).startKops()
		replacement.says(ready)
		crossed.has(mainA, eventsB)
		replacement.has(mainB, eventsA)
	})
}

func TestKopsVolumeOfTwoEtcdClustersServesBoth(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		both := w.etcdVolume(oldKopsTags.With("k8s.io/etcd/events", "a/a"), "main", "a")
		n := w.controlPlane(oldKopsTags).startKops()
		n.says(ready)
		n.has(both)
	})
}

func TestKopsRefusesAWorkerNode(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.etcdVolume(oldKopsTags, "main", "a")
		a := w.controlPlane(volume.Tags{"KubernetesCluster": cluster, "k8s.io/role/node": "1"}).boot()
		testenv.Fails(w.T, a.Once(w.T.Context(), a.Kops(claim.Claim{}), time.Minute), problem.Refused, "worker node")
	})
}

func TestIdleAgentMakesAtMostTwoCallsAMinute(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.etcdVolume(newKopsTags, "main", "a")
		w.etcdVolume(newKopsTags, "events", "a")
		w.volume("data", pooled)
		kops := w.controlPlane(newKopsTags).startKops()
		kops.says(ready)
		w.node(sim.InstanceSpec{}).start(w.claims(poolClaim)).says(ready)
		time.Sleep(2 * time.Minute)
		for minute := range 10 {
			before := w.calls()
			if time.Sleep(time.Minute); w.calls()-before > 2 {
				w.T.Fatalf("two agents made %d calls in minute %d", w.calls()-before, minute)
			}
		}
		w.etcdVolume(newKopsTags, "cilium", "a")
		kops.says(`Claim:"cilium", State:"mounted"`)
	})
}

func TestAnEtcdClusterWhoseVolumeIsLostFailsUntilItIsForgotten(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.etcdVolume(newKopsTags, "main", "a")
		events, n := w.etcdVolume(newKopsTags, "events", "a"), w.controlPlane(newKopsTags)
		once := func() error {
			a := n.boot()
			return a.Once(w.T.Context(), a.Kops(claim.Claim{}), time.Minute)
		}
		w.Must(once())
		clear(n.mounts)
		w.destroy(events, n)
		testenv.Fails(w.T, once(), problem.NotFound, "claim events", "berth resume events --forget")
		n.forget("events")
		w.Must(once())
	})
}

func TestKopsTakesNoOldCopyOfADeletedVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.etcdVolume(newKopsTags, "main", "a"))
		w.restore("drill", w.backUp(id, ""), newKopsTags.With("k8s.io/etcd/main", "a/a,b,c"))
		latest := w.backUp(id, "")
		w.delete(id)
		w.controlPlane(newKopsTags).startKops().says(string(latest))
	})
}
