package agent

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestReplacementGetsItsPredecessorsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.volume("a", volume.Tags{"shard": "a"})
		b := w.volume("b", volume.Tags{"shard": "b"})
		claim := w.claims(`data: {tags: {shard: "${instance.tags.shard}"}, dir: "/mnt/${volume.tags.shard}"}`)
		old := w.node(sim.InstanceSpec{Tags: sim.Tags{"shard": "b"}})
		w.Must(old.once(claim))

		next := w.node(sim.InstanceSpec{Tags: sim.Tags{"shard": "b"}}).start(claim)
		time.Sleep(10 * time.Minute)
		next.says("is attached to " + string(old.id))
		w.Must(w.TerminateInstance(string(old.id)))
		next.says(`Dir:"/mnt/b"`)
		next.has(b)

		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(claim), problem.NotFound, `no value for the tag "shard"`)
	})
}

func TestVolumeIsTakenOnlyFromAnInstanceProvenDown(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		running, hibernated, stopped := w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{})
		var ids []volume.ID
		for _, holder := range []*node{running, hibernated, stopped} {
			ids = append(ids, w.volume("of "+string(holder.id), pooled))
			w.attach(ids[len(ids)-1], holder)
		}
		w.Must(w.HibernateInstance(string(hibernated.id)))
		w.Must(w.StopInstance(string(stopped.id)))
		first := w.node(sim.InstanceSpec{}).start(w.claims(poolClaim))
		first.says(ready)
		first.has(ids[2])

		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)), problem.InUse, string(hibernated.id))
		running.has(ids[0])
		hibernated.has(ids[1])
	})
}

func TestMatchThatCannotBeTakenNeverGivesWayToAnEmptyVolume(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*volume.Spec)
		kind   problem.Kind
	}{
		"another zone": {func(s *volume.Spec) { s.Zone = sim.OtherZone }, problem.WrongZone},
		"Multi-Attach": {func(s *volume.Spec) { s.Type, s.IOPS, s.MultiAttach = volume.IO2, 100, true }, problem.Refused},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(w *fleet) {
				id, n := w.volume("data", pooled, c.change), w.node(sim.InstanceSpec{})
				testenv.Fails(w.T, n.once(w.claims("data: {tags: {role: db}, dir: /mnt/data, create: {size: 1}}")), c.kind, string(id))
				if n.has(); len(w.Volumes()) != 1 {
					w.T.Fatalf("the volumes are %+v", w.Volumes())
				}
			})
		})
	}
}

func TestVolumeThatCannotBeAttachedGivesWayToTheNext(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(w.volume("denied", pooled))})
		n.start(w.claims(poolClaim)).says("ec2:AttachVolume")
		good := w.volume("good", pooled)
		n.says(ready)
		n.has(good)
	})
}

func TestClaimsOfOneHostNeitherShareAVolumeNorHoldEachOtherUp(t *testing.T) {
	play(t, sim.Realistic(), func(w *fleet) {
		a, b := w.volume("a", pooled), w.volume("b", pooled)
		time.Sleep(time.Second)
		n := w.node(sim.InstanceSpec{})
		err := n.once(w.claims("lost: {volume: missing, dir: /mnt/0}, one: {tags: {role: db}, dir: /mnt/1}, two: {tags: {role: db}, dir: /mnt/2}"))
		testenv.Fails(w.T, err, problem.NotFound, "claim lost")
		n.has(a, b)
		if len(n.mounts) != 2 || n.mounts["/mnt/1"] == n.mounts["/mnt/2"] {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
	})
}

func TestVolumeIsRestoredFromTheNewestSnapshot(t *testing.T) {
	play(t, sim.Settings{Snapshot: 20 * time.Second}, func(w *fleet) {
		claim := w.claims("data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot}}")
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(claim), problem.NotFound, "no snapshot")

		source := w.volume("source", nil)
		take := func(name string, tags volume.Tags) volume.SnapshotID {
			time.Sleep(time.Minute)
			s, err := w.admin.CreateSnapshot(w.T.Context(), ebs.SnapshotRequest{Volume: source, Name: name, Tags: tags})
			w.Must(err)
			return s.ID
		}
		take("older", pooled)
		take("unrelated", nil)
		pending := take("newest", pooled)
		w.Must(n.once(claim))
		if got := n.attached(); len(got) != 1 || got[0].SnapshotID != string(pending) || got[0].SizeGiB != 10 {
			w.T.Fatalf("the host has %+v, want a restore of %s", got, pending)
		}
	})
}

func TestFillingVolumeGrowsWithinTheRation(t *testing.T) {
	play(t, sim.Realistic(), func(w *fleet) {
		id := w.volume("data", pooled)
		n := w.node(sim.InstanceSpec{}).start(w.claims("data: {tags: {role: db}, dir: /mnt/data, grow: {at: 85%, by: 25%, max: 16TiB}}"))
		n.says(ready)
		for change := range volume.ChangesPerDay + 1 {
			before := n.diskSize(id)
			n.fill(volume.SizeFor(before / 10 * 9))
			time.Sleep(15 * time.Minute)
			if after := n.diskSize(id); (after > before) != (change < volume.ChangesPerDay) || after > 5*before {
				w.T.Fatalf("change %d took the disk from %s to %s", change+1, volume.SizeFor(before), volume.SizeFor(after))
			}
		}
		n.says("four changes")
		n.says(ready)
		if sent := w.CallCount("ModifyVolume"); sent > 6 {
			w.T.Errorf("%d changes were asked for", sent)
		}
	})
}

func TestWaitingClaimsKeepWithinThePollRateAndStillFollow(t *testing.T) {
	play(t, sim.Settings{Latency: 50 * time.Millisecond}, func(w *fleet) {
		const count = 128
		var claims []string
		var last volume.ID
		var holder *node
		for i := range count {
			holder, last = w.node(sim.InstanceSpec{}), w.volume(fmt.Sprint("data-", i), volume.Tags{"shard": fmt.Sprint(i), "role": "db"})
			w.attach(last, holder)
			selector := []string{fmt.Sprintf("tags: {Name: data-%d}", i), fmt.Sprintf("tags: {role: db, shard: '%d'}", i), "volume: " + string(last)}[i%3]
			claims = append(claims, fmt.Sprintf("c%d: {%s, dir: /mnt/shard%[1]d}", i, selector))
		}
		n := w.node(sim.InstanceSpec{}).start(w.claims(strings.Join(claims, ", ")))
		time.Sleep(30 * time.Second)
		before := w.Calls()
		time.Sleep(time.Minute)
		for action, calls := range w.Calls() {
			if perSecond := float64(calls.Total-before[action].Total) / 60; perSecond > awsconfig.DefaultTiming.PollRate {
				w.T.Errorf("%s is called %.1f times a second", action, perSecond)
			}
		}
		w.Must(w.admin.Detach(w.T.Context(), ebs.DetachRequest{Volume: last, Instance: holder.id}))
		time.Sleep(5 * time.Second)
		n.has(last)
	})
}
