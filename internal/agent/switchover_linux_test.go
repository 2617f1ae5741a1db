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

func TestANewHostDoesNotReturnToTheVolumeThatAnEditedClaimHasLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, old := w.created(creating("volume: db"))
		next := w.used(w.volume("db-on-xfs", nil))
		n.take("data", next)
		w.Must(n.once(w.claims(creating("volume: db-on-xfs"))))
		w.detach(next, n)
		w.newHostRefuses(creating("volume: db"), string(old), "has since gone on with")
	})
}

func TestANewHostDoesNotRestoreTheVolumeThatAnEditedClaimHasLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const restoring = "data: {volume: db, dir: /mnt/data, create: {size: 1GiB, from: snapshot-or-blank}}"
		n, old := w.created(restoring)
		w.backUp(old, "")
		next := w.used(w.volume("db-on-xfs", nil))
		n.take("data", next)
		w.Must(n.once(w.claims(creating("volume: db-on-xfs"))))
		w.detach(next, n)
		w.delete(old)
		w.newHostRefuses(restoring, string(next))
	})
}

func TestAGroupDoesNotReturnToTheVolumeThatItHasLeftForARestore(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		run := func(name string) error {
			n := w.node(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}})
			err := n.once(w.claims(creating("volume: " + name)))
			if err == nil {
				w.detach(n.mounts["/mnt/data"], n)
			}
			return err
		}
		old := w.used(w.volume("db", nil))
		w.Must(run("db"))
		next := w.restore("db2", w.backUp(old, ""), nil)
		w.Must(run("db2"))
		testenv.Fails(w.T, run("db"), problem.Refused, string(next), "has since gone on with")
	})
}

func TestAShardThatHasSeededAnotherKeepsItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		run := func(shard string) {
			n := w.node(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db", "shard": shard}})
			w.Must(n.once(w.claims(`data: {volume: "db-${instance.tags.shard}", dir: /mnt/data}`)))
			w.detach(n.mounts["/mnt/data"], n)
		}
		first := w.used(w.volume("db-a", nil))
		run("a")
		w.restore("db-b", w.backUp(first, ""), nil)
		run("b")
		run("a")
	})
}

// serve has a new host mount a claim's volume, and then go away.
func (w *fleet) serve(spec sim.InstanceSpec, claim string) error {
	n := w.node(spec)
	err := n.once(w.claims(claim))
	if err == nil {
		w.detach(n.mounts["/mnt/data"], n)
	}
	return err
}

func TestASwitchoverOutlastsEitherVolume(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"the old one is deleted, with no snapshot": true, "the new one is deleted": false}, func(w *fleet, oldIsDeleted bool) {
		n, old := w.created(creating("volume: db"))
		next := w.used(w.volume("db-on-xfs", nil))
		n.take("data", next)
		w.Must(n.once(w.claims(creating("volume: db-on-xfs"))))
		if w.backUp(next, ""); oldIsDeleted {
			w.delete(old)
		} else {
			w.destroy(next, n)
		}
		w.newHostRefuses(creating("volume: db"), string(next))
	})
}

func TestARollbackOfTheLaunchTemplateNeedsAPerson(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const before, after = "data: {volume: db, dir: /mnt/data}", "data: {volume: orders, dir: /mnt/data}"
		old, next := w.used(w.volume("db", nil)), w.used(w.volume("orders", nil))
		w.Must(w.serve(sim.InstanceSpec{}, before))
		copier := w.node(sim.InstanceSpec{})
		w.Must(copier.once(w.claims("copy: {volume: orders, dir: /mnt/copy}")))
		w.detach(next, copier)
		for _, step := range []struct {
			claim       string
			meant, left volume.ID
		}{{after, next, old}, {before, old, next}, {after, next, old}} {
			time.Sleep(time.Minute)
			n := w.node(sim.InstanceSpec{})
			testenv.Fails(w.T, n.once(w.claims(step.claim)), problem.Refused, string(step.left), "--volume "+string(step.meant))
			n.take("data", step.meant)
			w.Must(n.once(w.claims(step.claim)))
			w.detach(step.meant, n)
			w.Must(w.serve(sim.InstanceSpec{}, step.claim))
		}
	})
}

func TestARecoveryTakesOverFromItsOriginalAndADrillDoesNot(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"recovery": true, "drill": false}, func(w *fleet, isRecovery bool) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(creating("volume: db"))))
		old := n.mounts["/mnt/data"]
		next := w.restore("restored", w.backUp(old, ""), nil)
		if isRecovery {
			w.detach(old, n)
		}
		w.Must(w.serve(sim.InstanceSpec{}, "data: {volume: restored, dir: /mnt/data}"))
		if isRecovery {
			w.newHostRefuses(creating("volume: db"), string(next))
		} else {
			w.detach(old, n)
			w.Must(w.serve(sim.InstanceSpec{}, creating("volume: db")))
		}
	})
}

func TestARunningMemberThatHasSeededAnotherOfItsGroupKeepsItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		group := sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}}
		first, n := w.used(w.volume("db-1", nil)), w.node(group)
		w.Must(n.once(w.claims("data: {volume: db-1, dir: /mnt/data}")))
		w.restore("db-2", w.backUp(first, ""), nil)
		w.Must(w.node(group).once(w.claims("data: {volume: db-2, dir: /mnt/data}")))
		w.detach(first, n)
		w.Must(w.serve(group, "data: {volume: db-1, dir: /mnt/data}"))
	})
}

func TestANewServiceMayHaveTheTagsThatAnotherGaveUp(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const restoring = "data: {tags: {role: %s}, dir: %s, create: {size: 1, from: snapshot-or-blank}}"
		holder, orders := w.created(fmt.Sprintf(restoring, "db", "/mnt/data"))
		w.backUp(orders, "")
		w.retag(orders, "role", "orders")
		w.Must(holder.once(w.claims(fmt.Sprintf(restoring, "orders", "/mnt/data"))))
		n, claims := w.node(sim.InstanceSpec{}), w.claims(fmt.Sprintf(restoring, "db", "/mnt/new"))
		testenv.Fails(w.T, n.once(claims), problem.Refused, string(orders), "--forget")
		n.forget("data")
		testenv.Fails(w.T, n.once(claims), problem.Conflict, "berth modify "+string(orders)+" --untag "+volume.TagClaim)
		w.Must(w.admin.ChangeTags(w.T.Context(), orders, nil, []string{volume.TagClaim}))
		w.Must(n.once(claims))
		if v, _ := w.Volume(string(n.mounts["/mnt/new"])); v.SnapshotID != "" {
			w.T.Fatalf("the new service has the other's data, from %s", v.SnapshotID)
		}
	})
}
