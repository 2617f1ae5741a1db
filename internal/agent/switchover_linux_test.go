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
	const free, stopped, running = "is free", "is on a stopped instance", "is in use"
	stories(t, sim.Settings{}, map[string]string{free: free, stopped: stopped, running: running}, func(w *fleet, original string) {
		n := w.node(inGroup("first"))
		w.Must(n.once(w.claims(creating("volume: db-v1"))))
		old := n.mounts["/mnt/data"]
		next := w.restore("db-v2", w.backUp(old, ""), nil)
		switch original {
		case free:
			w.detach(old, n)
		case stopped:
			w.Must(w.StopInstance(string(n.id)))
		}
		w.Must(w.serve(inGroup("second"), "data: {volume: db-v2, dir: /mnt/data}"))
		if w.detach(old, n); original == running {
			w.Must(w.serve(inGroup("first"), creating("volume: db-v1")))
		} else {
			testenv.Fails(w.T, w.serve(inGroup("first"), creating("volume: db-v1")), problem.Refused, "gone on with "+string(next))
		}
	})
}

func inGroup(name string) sim.InstanceSpec {
	return sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: name}}
}

func TestRunningMembersOfOneGroupKeepTheirVolumes(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		members := map[*node]Source{}
		for _, name := range []string{"db-a", "db-b", "replica"} {
			n, id := w.node(inGroup("db")), w.used(w.volume(name, nil))
			members[n] = w.claims("data: {volume: " + string(id) + ", dir: /mnt/data}")
			if name == "replica" { // no shard's name, so this may be a rolling replacement
				testenv.Fails(w.T, n.once(members[n]), problem.Refused, "--volume "+string(id))
				n.take("data", id)
			}
			w.Must(n.once(members[n]))
		}
		for n, claims := range members {
			w.detach(n.mounts["/mnt/data"], n)
			w.Must(w.node(inGroup("db")).once(claims))
		}
	})
}

func TestAnEmptyStartUnderANewNameIsASwitchover(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"on the same host": false, "on a new host": true}, func(w *fleet, isNew bool) {
		n, _ := w.created(creating("volume: db"))
		if isNew {
			n = w.node(sim.InstanceSpec{})
		}
		reloaded := w.claims(creating("volume: postgres"))
		testenv.Fails(w.T, n.once(reloaded), problem.Refused, "--forget")
		n.forget("data")
		w.Must(n.once(reloaded))
		w.newHostRefuses(creating("volume: db"), "gone on with "+string(n.mounts["/mnt/data"]))
	})
}

func TestAConfirmedCopyServesEveryLaterHost(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {volume: db, dir: /mnt/data}"
		old, next := w.used(w.volume("db", nil)), w.used(w.volume("copy", nil))
		n, _ := w.created(claim)
		copier := w.node(sim.InstanceSpec{})
		w.Must(copier.once(w.claims("copy: {volume: copy, dir: /mnt/copy}")))
		w.detach(next, copier)
		w.retag(old, volume.TagName, "db-old")
		w.retag(next, volume.TagName, "db")
		time.Sleep(time.Minute)
		n.take("data", next)
		w.Must(n.once(w.claims(claim)))
		w.detach(next, n)
		w.Must(w.serve(sim.InstanceSpec{}, claim))

		w.Must(w.admin.ChangeTags(w.T.Context(), old, volume.Tags{volume.TagName: "db"}, []string{volume.TagMountedBy}))
		w.retag(next, volume.TagName, "copy")
		w.newHostRefuses(claim, "has since used "+string(next))
	})
}

func TestABlankVolumeByIDTakesNoPlaceInAGroup(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"the old one is kept": false, "the old one has a snapshot": true}, func(w *fleet, isDeleted bool) {
		byID := func(id volume.ID) string { return "data: {volume: " + string(id) + ", dir: /mnt/data}" }
		old := w.used(w.volume("db", nil))
		if w.Must(w.serve(inGroup("db"), byID(old))); isDeleted {
			w.backUp(old, "")
			w.delete(old)
		}
		blank := w.volume("db-encrypted", nil)
		testenv.Fails(w.T, w.serve(inGroup("db"), byID(blank)), problem.Refused, string(old), "--forget")
	})
}

func TestAnAgentThatRunsOnceWaitsOutAFailureToTag(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("db", nil))
		w.Fault(sim.Fault{Kind: sim.Fail, Action: "CreateTags", For: 15 * time.Second})
		w.Must(w.serve(sim.InstanceSpec{}, "data: {volume: db, dir: /mnt/data}"))
		if v := testenv.Value(w.admin.Volume(w.T.Context(), id)); !v.HasBeenMounted() {
			w.T.Fatalf("the tags are %v", v.Tags)
		}
	})
}

func TestARunningMemberThatHasSeededAnotherOfItsGroupKeepsItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		group := sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}}
		first, n := w.used(w.volume("db-1", nil)), w.node(group)
		n.start(w.claims("data: {volume: db-1, dir: /mnt/data}")).says(ready)
		w.restore("db-2", w.backUp(first, ""), nil)
		w.Must(w.node(group).once(w.claims("data: {volume: db-2, dir: /mnt/data}")))
		time.Sleep(61 * time.Minute)
		n.stop()
		clear(n.mounts)
		w.Must(n.once(w.claims("data: {volume: db-1, dir: /mnt/data}")))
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

func TestAnOutageDoesNotBringBackAVolumeThatItsServiceHasLeft(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"after a refusal": true, "with none": false}, func(w *fleet, wasRefused bool) {
		n, claims := w.node(sim.InstanceSpec{}), w.claims(creating("volume: db"))
		w.Must(n.once(claims))
		old := n.mounts["/mnt/data"]
		next := w.restore("recovered", w.backUp(old, ""), nil)
		clear(n.mounts)
		w.Must(w.StopInstance(string(n.id)))
		w.Must(w.serve(sim.InstanceSpec{}, "data: {volume: recovered, dir: /mnt/data}"))
		w.Must(w.StartInstance(string(n.id)))
		if time.Sleep(time.Minute); wasRefused {
			testenv.Fails(w.T, n.once(claims), problem.Refused, string(next))
		}
		w.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeVolumes", For: 10 * time.Second})
		n.start(claims).says("gone on with " + string(next))
		if n.stop(); wasRefused && len(n.mounts) > 0 {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
		clear(n.mounts)
		testenv.Fails(w.T, n.once(claims), problem.Refused, string(next))
	})
}

func TestAnEditedClaimFormatsNoBlankMatchBesideItsFreeVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old := w.used(w.volume("db", nil))
		w.Must(w.serve(sim.InstanceSpec{}, "data: {volume: db, dir: /mnt/data}"))
		w.volume("db-encrypted", nil)
		w.newHostRefuses("data: {volume: db-encrypted, dir: /mnt/data}", string(old), "does not start empty")
	})
}

func TestAGroupDoesNotStartEmptyBesideItsOwnData(t *testing.T) {
	const byShard = `tags: {shard: "${instance.tags.shard}"}`
	stories(t, sim.Settings{}, map[string]bool{"a mistyped shard": false, "a new name, once its volume is deleted": true}, func(w *fleet, isDeleted bool) {
		group, edited := inGroup("db"), creating(byShard)
		group.Tags["shard"] = "1"
		w.Must(w.serve(group, edited))
		old := volume.ID(w.Volumes()[0].ID)
		if group.Tags["shard"] = "11"; isDeleted {
			w.backUp(old, "")
			w.delete(old)
			edited = creating("volume: orders")
		}
		testenv.Fails(w.T, w.serve(group, edited), problem.Refused, "--forget")
	})
}

func TestSwappedIDsAreRefusedOnANewHost(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const byID = "data: {volume: %s, dir: /mnt/data}, log: {volume: %s, dir: /mnt/log}"
		data, log, n := w.used(w.volume("data", nil)), w.used(w.volume("log", nil)), w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(fmt.Sprintf(byID, data, log))))
		w.detach(data, n)
		w.detach(log, n)
		swapped := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, swapped.once(w.claims(fmt.Sprintf(byID, log, data))), problem.Refused, "would take the place of")
		swapped.has()
	})
}

func TestALateSnapshotOfTheVolumeThatAClaimHasLeftIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, old := w.created(creatingClaim)
		w.retag(old, "role", "archive")
		next := w.used(w.volume("copy", pooled))
		n.take("data", next)
		w.Must(n.once(w.claims(creatingClaim)))
		own := w.backUp(next, "")
		w.Must(w.admin.ChangeTags(w.T.Context(), old, nil, []string{"role"}))
		w.backUp(old, "")
		w.delete(old)
		w.destroy(next, n)
		w.newHostRefuses(creatingClaim, string(own))
	})
}

func TestABlankVolumeByIDIsNotFormattedInARollingReplacement(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, blank := w.used(w.volume("db", nil)), w.volume("next", nil)
		w.Must(w.node(inGroup("db")).once(w.claims("data: {volume: " + string(old) + ", dir: /mnt/data}")))
		testenv.Fails(w.T, w.serve(inGroup("db"), "data: {volume: "+string(blank)+", dir: /mnt/data}"), problem.Refused, string(old), "--forget")
	})
}

func TestANewGroupThatForgetsLeavesAnotherGroupItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.Must(w.serve(inGroup("prod"), creating("volume: prod")))
		n, claims := w.node(inGroup("staging")), w.claims(creating("volume: staging"))
		testenv.Fails(w.T, n.once(claims), problem.Refused, "--forget")
		n.forget("data")
		w.Must(n.once(claims))
		w.Must(w.serve(inGroup("prod"), creating("volume: prod")))
	})
}

func TestAMistypedShardDoesNotStartEmptyWhileItsGroupsInstanceGoesDown(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		group, claims := inGroup("db"), w.claims(creating(`tags: {shard: "${instance.tags.shard}"}`))
		group.Tags["shard"] = "1"
		old := w.node(group)
		w.Must(old.once(claims))
		w.Must(w.StopInstance(string(old.id)))
		group = inGroup("db")
		group.Tags["shard"] = "11"
		testenv.Fails(w.T, w.node(group).once(claims), problem.Refused, string(old.mounts["/mnt/data"]))
	})
}

func TestAVolumeThatIsRetiredAfterARefusalStaysLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, old := w.created(creating("volume: db"))
		n, reloaded := w.node(sim.InstanceSpec{}), w.claims(creating("volume: postgres"))
		testenv.Fails(w.T, n.once(reloaded), problem.Refused, "--untag "+volume.TagMountedBy)
		w.Must(w.admin.ChangeTags(w.T.Context(), old, nil, []string{volume.TagCreatedAs, volume.TagMountedBy}))
		w.Must(n.once(reloaded))
		w.newHostRefuses(creating("volume: db"), "gone on with "+string(n.mounts["/mnt/data"]))
	})
}

func TestALookAtTheOldVolumeLeavesItsNameToTheCurrentOne(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, old := w.created(creating("volume: db"))
		w.retag(old, volume.TagName, "db-old")
		next := w.used(w.volume("db", nil))
		n.take("data", next)
		w.Must(n.once(w.claims(creating("volume: db"))))
		const look = "data: {volume: db-old, dir: /mnt/data}"
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(look)), problem.Refused, "gone on with "+string(next))
		w.Must(w.admin.ChangeTags(w.T.Context(), next, nil, []string{volume.TagSwitchover}))
		w.Must(w.serve(sim.InstanceSpec{}, look))
		w.detach(next, n)
		n = w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(creating("volume: db"))))
		n.has(next)
	})
}
