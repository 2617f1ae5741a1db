package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAGroupsSnapshotStopsAnEmptyStartAfterItsClaimAndDirectoryAreEdited(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old := w.node(inGroup("db"))
		w.Must(old.once(w.claims(plainCreate)))
		id := old.mounts["/mnt/data"]
		snapshot := w.backUp(id, "")
		w.destroy(id, old)

		edited := w.claims(`data: {tags: {app: pg, member: "${instance.tags.member}"}, dir: /srv/pg, create: {size: 1}}`)
		member := func(name string) *node {
			spec := inGroup("db")
			spec.Tags["member"] = name
			return w.node(spec)
		}
		first := member("a")
		testenv.Fails(w.T, first.once(edited), problem.Refused, string(snapshot))
		first.forget("data")
		w.Must(first.once(edited))
		w.Must(member("b").once(edited))
	})
}

func TestAnotherClaimsDataStopsAnEmptyStartInAGroupWithANewName(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		both := w.claims(plainCreate + ", wal: {tags: {role: wal}, dir: /mnt/wal, create: {size: 1}}")
		old := w.node(inGroup("db-v1"))
		w.Must(old.once(both))
		w.destroy(old.mounts["/mnt/data"], old)
		time.Sleep(time.Minute)
		next := w.node(inGroup("db-v2"))
		if err := next.once(both); err == nil || next.mounts["/mnt/data"] != "" {
			w.T.Fatalf("got %v, and the mounts %v", err, next.mounts)
		}
	})
}

func TestALookFromAnotherDirectoryLeavesTheClaimsInTheTags(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		rescue := w.node(sim.InstanceSpec{})
		w.Must(rescue.once(w.claims("look: {tags: {role: db}, dir: /rescue}")))
		w.detach(id, rescue)
		w.newHostRefuses(creating("tags: {role: postgres}"), string(id))
	})
}

func TestClaimsDoNotRestoreWhatAMoveCopiedOfThemAtDifferentInstants(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		both := w.claims(creatingClaim + ", wal: {tags: {role: wal}, dir: /mnt/wal, create: {size: 1, from: snapshot-or-blank}}")
		old := w.node(sim.InstanceSpec{})
		w.Must(old.once(both))
		for role, id := range map[string]volume.ID{"db": old.mounts["/mnt/data"], "wal": old.mounts["/mnt/wal"]} {
			w.snapshot(id, volume.Tags{"role": role, volume.TagCopyAhead: "attempt " + string(id) + " 1"})
			w.destroy(id, old)
		}
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(both), problem.Refused, "different instants")
	})
}

func TestAGroupThatCloudFormationHasReplacedIsTheSameGroup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		inStack := func(stack, group string) *node {
			spec := inGroup(group)
			spec.Tags["aws:cloudformation:stack-name"], spec.Tags["aws:cloudformation:logical-id"] = stack, "Database"
			return w.node(spec)
		}
		old := inStack("shop", "shop-Database-1")
		w.Must(old.once(w.claims(plainCreate)))
		edited := w.claims("data: {tags: {role: orders}, dir: /mnt/data, create: {size: 1}}")
		testenv.Fails(w.T, inStack("shop", "shop-Database-2").once(edited), problem.Refused, string(old.mounts["/mnt/data"]))
		w.Must(inStack("search", "search-Database-1").once(edited))
	})
}

func TestAClaimDoesNotGoBackToAMoveWhileItsPartnerGoesOn(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		both := w.claims(creatingClaim + ", wal: {tags: {role: wal}, dir: /mnt/wal, create: {size: 1, from: snapshot-or-blank}}")
		old := w.node(sim.InstanceSpec{})
		w.Must(old.once(both))
		data := old.mounts["/mnt/data"]
		for _, id := range []volume.ID{data, old.mounts["/mnt/wal"]} {
			tags, _ := testenv.Value(w.admin.Volume(w.T.Context(), id)).SnapshotTags(volume.Tags{volume.TagAttempt: "a"})
			w.snapshot(id, tags)
		}
		w.destroy(old.mounts["/mnt/wal"], old)
		next := w.node(sim.InstanceSpec{}).start(both)
		next.says(string(data) + " has data from another instant")
	})
}

func TestAClaimThatIsEditedToScratchDoesNotLeaveItsDataOutsideAGroupEither(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		w.newHostRefuses("data: {tags: {role: postgres}, dir: /mnt/data, create: {size: 1, from: blank}}", string(id))
	})
}
