package agent

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAnEditIsSeenHoweverItsDirectoryIsWritten(t *testing.T) {
	const literal, templated = "dir: /mnt/data", `dir: "/mnt/${instance.tags.use}"`
	stories(t, sim.Settings{}, map[string][2]string{"it gains a variable": {literal, templated}, "it loses one": {templated, literal}}, func(w *fleet, dirs [2]string) {
		spec := sim.InstanceSpec{Tags: map[string]string{"use": "data"}}
		w.Must(w.serve(spec, "data: {volume: db, create: {size: 1}, "+dirs[0]+"}"))
		testenv.Fails(w.T, w.serve(spec, "data: {volume: orders, create: {size: 1}, "+dirs[1]+"}"), problem.Refused, w.Volumes()[0].ID)
		w.hasVolumes(1)
	})
}

func TestASpareThatIsGivenTheNameDoesNotTakeThePlaceOfAnUnusedVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, old := w.created(creating("volume: db"))
		w.retag(old, volume.TagName, "db-old")
		w.newHostRefuses("data: {volume: db, dir: /mnt/data}", string(w.used(w.volume("db", nil)))+" may be empty", string(old))
	})
}

func TestAClaimThatIsAddedAndMixedUpGivesNoDirectoryAnEmptyVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(fmt.Sprintf(twoServices, "db", "/mnt/log", "log", "/mnt/data"))), problem.Refused, string(id))
		n.has()
		w.hasVolumes(1)
	})
}

func TestAStricterClaimThatIsAddedDoesNotTakeAClaimsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("db", pooled.With("use", "data")))
		w.created(plainCreate)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(plainCreate+", log: {tags: {role: db, use: data}, dir: /mnt/log}")), problem.NotFound, "claim log")
		n.has(id)
	})
}

func TestALookFromOutsideItsGroupLeavesAVolumesTags(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.Must(w.serve(inGroup("db"), plainCreate))
		rescue := w.node(sim.InstanceSpec{})
		w.Must(rescue.once(w.claims("look: {tags: {role: db}, dir: /rescue}")))
		w.detach(rescue.mounts["/rescue"], rescue)
		testenv.Fails(w.T, w.serve(inGroup("db"), creating("volume: orders")), problem.Refused, string(rescue.mounts["/rescue"]))
	})
}

func TestAClaimThatForgetsStillRestoresAnUntaggedSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(creatingClaim)
		snapshot := w.snapshot(id, nil)
		w.restore("check", snapshot, nil)
		w.delete(id)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, "to restore that snapshot all the same")
		n.forget("data")
		n.restores(creatingClaim, snapshot)
	})
}

func TestAMistypedDirectoryIsRefusedOnTheHostThatHadTheVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(plainCreate)
		mistyped := w.claims("data: {tags: {role: db}, dir: /mnt/dtaa}")
		testenv.Fails(w.T, n.once(mistyped), problem.Refused, "/mnt/data")
		n.take("data", id)
		w.Must(n.once(mistyped))
	})
}

func TestOneClaimDoesNotStartEmptyWhileAnotherRestores(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(dataAndLog)))
		w.backUp(n.mounts["/mnt/log"], "")
		w.destroy(n.mounts["/mnt/data"], n)
		w.destroy(n.mounts["/mnt/log"], n)
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(dataAndLog)), problem.Refused, "beside it still has its data")
	})
}

func TestAClaimDoesNotMakeItsVolumeAgainBesideOlderDataThoughNoTagTiesTheTwo(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(dataAndLog)))
		log := n.mounts["/mnt/log"]
		w.Must(w.admin.ChangeTags(w.T.Context(), log, nil, []string{volume.TagMountedWith}))
		w.detach(log, n)
		w.destroy(n.mounts["/mnt/data"], n)
		time.Sleep(time.Minute)
		w.node(sim.InstanceSpec{}).start(w.claims(dataAndLog)).says("directories still has its data, on " + string(log))
	})
}

func TestAGroupsClaimThatChangesWithItsDirectoryDoesNotStartEmpty(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.Must(w.node(inGroup("db")).once(w.claims(plainCreate)))
		testenv.Fails(w.T, w.serve(inGroup("db"), "data: {volume: orders, dir: /srv/orders, create: {size: 1}}"), problem.Refused, w.Volumes()[0].ID, "/mnt/data")
	})
}

func TestLeaveToStartEmptyDoesNotComeWithAnImage(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		builder, tried := w.created(plainCreate)
		builder.forget("data")
		w.delete(tried)
		_, id := w.created(plainCreate)
		snapshot := w.backUp(id, "")
		w.delete(id)
		n := w.node(sim.InstanceSpec{})
		w.Must(os.CopyFS(n.stateDir, os.DirFS(builder.stateDir)))
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(snapshot))
	})
}

func TestTheSnapshotOfATwinThatWasNeverUsedIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(byName)
		twin := w.restore("twin", w.backUp(id, ""), nil)
		own := w.backUp(id, "")
		w.retag(twin, volume.TagName, "data")
		w.backUp(twin, "")
		w.delete(twin, id)
		w.newHostRefuses(byName, string(own))
	})
}

func TestAHostThatHasSeenItsVolumeInAnotherZoneDoesNotStartEmptyOnceThatIsGone(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		n := w.node(sim.InstanceSpec{Zone: sim.OtherZone})
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.WrongZone, string(id))
		n.forget("data") // which has no effect, and must not stay in force
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.WrongZone, string(id))
		w.delete(id)
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(id))
	})
}

func TestAnEditOnTheSameHostGivesNoEmptyVolumeInPlaceOfItsOwn(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"a scratch claim is pasted": true, "a formatted volume's ID": false}, func(w *fleet, isScratch bool) {
		n, id := w.created(plainCreate)
		edited := "data: {tags: {role: cache}, dir: /mnt/data, create: {size: 1, from: blank}}"
		if !isScratch {
			edited = "data: {volume: " + string(w.used(w.volume("spare", nil))) + ", dir: /mnt/data}"
		}
		testenv.Fails(w.T, n.once(w.claims(edited)), problem.Refused, string(id), "--forget")
	})
}

func TestEachMemberOfAGroupCreatesAllOfItsVolumes(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const member = `, member: "${instance.tags.member}"`
		for _, name := range []string{"red", "blue"} {
			spec := inGroup("db")
			spec.Tags["member"] = name
			w.Must(w.node(spec).once(w.claims(fmt.Sprintf(twoServices, "db"+member, "/mnt/data", "wal"+member, "/mnt/wal"))))
		}
		w.hasVolumes(4)
	})
}
