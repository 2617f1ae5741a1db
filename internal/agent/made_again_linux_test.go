package agent

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// In these stories another tool, such as Terraform, owns the volumes. It makes them again, and may take Berth's tags off them.

const dbByName = "data: {volume: db, dir: /mnt/data}"

func dbByID(id volume.ID) string { return fmt.Sprintf("data: {volume: %s, dir: /mnt/data}", id) }

func (w *fleet) untag(ids ...volume.ID) {
	for _, id := range ids {
		keys := []string{volume.TagCreatedBy, volume.TagCreatedAs, volume.TagRestoredFrom, volume.TagMountedBy, volume.TagMountedOn, volume.TagMountedAs, volume.TagMountedSince, volume.TagMountedWith}
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, keys))
	}
}

// madeByTool has a file system of the tool's, unless it has a source.
func (w *fleet) madeByTool(name string, source volume.SnapshotID) volume.ID {
	time.Sleep(time.Minute)
	id := w.used(w.restore(name+"-new", source, nil))
	w.retag(id, volume.TagName, name)
	w.untag(id)
	return id
}

// backUpByTool copies only the volume's name.
func (w *fleet) backUpByTool(id volume.ID) volume.SnapshotID {
	time.Sleep(time.Minute)
	name := testenv.Value(w.admin.Volume(w.T.Context(), id)).Name()
	s := testenv.Value(w.admin.CreateSnapshot(w.T.Context(), ebs.SnapshotRequest{Volume: id, Name: fmt.Sprint(time.Now().Unix())}))
	w.Must(w.admin.TagSnapshot(w.T.Context(), s.ID, volume.Tags{volume.TagName: name}))
	time.Sleep(time.Minute)
	return s.ID
}

// ran has a new host mount the claims, and then frees their volumes.
func (w *fleet) ran(claims string) {
	w.T.Helper()
	n := w.node(sim.InstanceSpec{})
	w.Must(n.once(w.claims(claims)))
	time.Sleep(time.Minute)
	for _, id := range n.mounts {
		w.detach(id, n)
	}
}

var backupJobs = map[string]func(*fleet, volume.ID) volume.SnapshotID{
	"Berth's on another host": func(w *fleet, id volume.ID) volume.SnapshotID { return w.backUp(id, "") },
	"another tool's":          (*fleet).backUpByTool,
}

func TestARestoreThatHasServedWithNoTagsIsNotMadeAgainFromItsSnapshot(t *testing.T) {
	stories(t, sim.Settings{}, backupJobs, func(w *fleet, backUp func(*fleet, volume.ID) volume.SnapshotID) {
		first := w.madeByTool("db", "")
		w.ran(dbByName)
		source := w.backUp(first, "")
		w.delete(first)
		second := w.madeByTool("db", source)
		w.ran(dbByName)
		w.untag(second)
		latest := backUp(w, second)
		w.delete(second)
		third := w.madeByTool("db", source)
		w.newHostRefuses(dbByName, string(latest))
		w.newHostRefuses(dbByID(third), string(latest))
	})
}

func TestNoSnapshotOrRestoreOfARefusedVolumeVouchesForIt(t *testing.T) {
	stories(t, sim.Settings{}, backupJobs, func(w *fleet, backUp func(*fleet, volume.ID) volume.SnapshotID) {
		seed := w.seed()
		lost := w.madeByTool("db", seed)
		w.ran(dbByName)
		w.untag(lost)
		backup := backUp(w, lost)
		w.delete(lost)
		refused := w.madeByTool("db", seed)
		ofRefused := backUp(w, refused)
		w.newHostRefuses(dbByName, string(backup))
		w.delete(refused)
		w.madeByTool("db", ofRefused)
		w.newHostRefuses(dbByName, string(backup))
	})
}

func TestARestoreIsTakenThoughARefusedVolumeHasALaterBackup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.seed()
		lost := w.madeByTool("db", seed)
		w.ran(dbByName)
		w.untag(lost)
		backup := w.backUp(lost, "")
		w.delete(lost)
		refused := w.madeByTool("db", seed)
		w.backUp(refused, "")
		w.delete(refused)
		w.madeByTool("db", backup)
		w.ran(dbByName)
	})
}

func TestEachRecoveryIsTakenThoughOnlyTheFirstVolumesBackupHasTags(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.madeByTool("db", "")
		w.ran(dbByName)
		for range 3 {
			source := w.backUp(id, "")
			w.delete(id)
			id = w.madeByTool("db", source)
			w.ran(dbByName)
			w.untag(id)
		}
	})
}

func TestAClaimByIDTakesNoStandInThatIsRenamedOrOlder(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"from the seed, under another name": true, "an older spare": false}, func(w *fleet, isSeed bool) {
		seed, standIn := w.seed(), w.madeByTool("spare", "")
		lost := w.madeByTool("db", seed)
		w.ran(dbByID(lost))
		backup := w.backUp(lost, "")
		if w.delete(lost); isSeed {
			standIn = w.madeByTool("orders", seed)
		} else {
			w.retag(standIn, volume.TagName, "db")
		}
		w.newHostRefuses(dbByID(standIn), string(backup))
	})
}

func dbAndWAL(wal string) string { return dbByName + ", wal: {volume: " + wal + ", dir: /mnt/wal}" }

func TestAVolumeWithNoBackupIsNotMadeAgainBesideAnotherClaimsData(t *testing.T) {
	type story struct{ isSeed, isByID, isMounted bool }
	stories(t, sim.Settings{}, map[string]story{
		"filled": {}, "filled, by ID": {isByID: true}, "from a seed, by ID": {isSeed: true, isByID: true}, "and mounted by fstab": {isMounted: true},
	}, func(w *fleet, s story) {
		var seed volume.SnapshotID
		if s.isSeed {
			seed = w.seed()
		}
		claims := func(wal volume.ID) string {
			if s.isByID {
				return dbAndWAL(string(wal))
			}
			return dbAndWAL("wal")
		}
		data, wal := w.madeByTool("db", ""), w.madeByTool("wal", seed)
		w.ran(claims(wal))
		w.untag(wal)
		w.ran(claims(wal))
		w.delete(wal)
		wal = w.madeByTool("wal", seed)
		n := w.node(sim.InstanceSpec{})
		if s.isMounted {
			w.attach(wal, n)
			n.mounts["/mnt/wal"] = wal
		}
		testenv.Fails(w.T, n.once(w.claims(claims(wal))), problem.Refused, "still has its data, on "+string(data))
		n.take("wal", wal)
		w.Must(n.once(w.claims(claims(wal))))
	})
}

func TestAnotherToolsRestoreIsRefusedBesideAClaimThatIsBackedUpApart(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, wal := w.madeByTool("db", ""), w.madeByTool("wal", "")
		w.ran(dbAndWAL("wal"))
		w.backUpByTool(data)
		source := w.backUpByTool(wal)
		w.delete(wal)
		w.madeByTool("wal", source)
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(dbAndWAL("wal"))), problem.Refused, string(data), "data from another instant")
	})
}

func TestAnotherToolDoesNotRestoreAGroupsVolumesToDifferentInstants(t *testing.T) {
	type lostGroup struct {
		data, log volume.ID
		group     map[volume.ID]volume.SnapshotID
	}
	restore := func(w *fleet, lost volume.ID, source volume.SnapshotID) volume.ID {
		role := testenv.Value(w.admin.Volume(w.T.Context(), lost)).Tags["role"]
		w.delete(lost)
		id := w.madeByTool(role, source)
		w.retag(id, "role", role)
		return id
	}
	stories(t, sim.Settings{}, map[string]func(*fleet, *node, lostGroup){
		"each from a snapshot of its own": func(w *fleet, _ *node, g lostGroup) {
			restore(w, g.data, w.backUp(g.data, ""))
			restore(w, g.log, w.backUp(g.log, ""))
		},
		"one that fstab has mounted": func(w *fleet, n *node, g lostGroup) {
			id := restore(w, g.log, g.group[g.log])
			w.attach(id, n)
			n.mounts["/mnt/log"] = id
		},
		"one whose snapshot is gone": func(w *fleet, _ *node, g lostGroup) {
			restore(w, g.log, g.group[g.log])
			w.Must(w.admin.DeleteSnapshot(w.T.Context(), g.group[g.log]))
		},
		"one after a recovery of both": func(w *fleet, _ *node, g lostGroup) {
			restore(w, g.data, g.group[g.data])
			log := restore(w, g.log, g.group[g.log])
			w.ran(dataAndLog)
			restore(w, log, w.backUp(log, ""))
		},
		"one of its own group": func(w *fleet, _ *node, g lostGroup) {
			w.snapshot(g.data, nil)
			source := w.snapshot(g.log, nil)
			for _, s := range g.group {
				w.Must(w.admin.DeleteSnapshot(w.T.Context(), s))
			}
			restore(w, g.log, source)
		},
	}, func(w *fleet, story func(*fleet, *node, lostGroup)) {
		var g lostGroup
		g.data, g.log, g.group = w.groupWasTaken()
		n := w.node(sim.InstanceSpec{})
		story(w, n, g)
		time.Sleep(time.Minute)
		testenv.Fails(w.T, n.once(w.claims(dataAndLog)), problem.Refused, "claim log", "berth resume log --volume")
	})
}

func TestAnotherToolRestoresAGroupsVolumesFromItsOwnSnapshotsOfOneInstant(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, log, _ := w.groupWasTaken()
		sources := map[string]volume.SnapshotID{"db": w.snapshot(data, nil), "log": w.snapshot(log, nil)}
		w.delete(data, log)
		for role, source := range sources {
			w.retag(w.madeByTool(role, source), "role", role)
		}
		w.ran(dataAndLog)
	})
}

func TestAClaimByIDDoesNotTakeAnotherClaimsVolumeWhileItsOwnIsUnused(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		own, other := w.volume("db", nil), w.volume("reports", nil)
		w.ran(dbByID(own))
		w.ran(fmt.Sprintf("reports: {volume: %s, dir: /mnt/reports}", other))
		w.newHostRefuses(dbByID(other), "would take the place of "+string(own))
	})
}
