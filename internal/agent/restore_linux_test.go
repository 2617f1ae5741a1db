package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

const dataAndLog = `data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}},
	log: {tags: {role: log}, dir: /mnt/log, create: {size: 1, from: snapshot-or-blank}}`

// groupWasTaken leaves both volumes free, with a group and then a later snapshot of the log alone.
func (w *fleet) groupWasTaken() (data, log volume.ID, group map[volume.ID]volume.SnapshotID) {
	n := w.node(sim.InstanceSpec{})
	w.Must(n.once(w.claims(dataAndLog)))
	data, log, group = n.mounts["/mnt/data"], n.mounts["/mnt/log"], map[volume.ID]volume.SnapshotID{}
	volumes := []volume.Volume{testenv.Value(w.admin.Volume(w.T.Context(), data)), testenv.Value(w.admin.Volume(w.T.Context(), log))}
	for _, s := range testenv.Value(provision.New(w.admin).TakeGroup(w.T.Context(), volumes, provision.SnapshotRequest{}, nil)) {
		group[s.Volume] = s.ID
	}
	time.Sleep(time.Minute)
	w.detach(data, n)
	w.detach(log, n)
	return data, log, group
}

func TestClaimsThatRestoreTogetherUseOneGroup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, log, group := w.groupWasTaken()
		w.delete(data, log)
		n := w.node(sim.InstanceSpec{})
		n.restores(dataAndLog, group[data])
		if v, _ := w.Volume(string(n.mounts["/mnt/log"])); v.SnapshotID != string(group[log]) {
			w.T.Fatalf("the log is %+v, want a restore of %s", v, group[log])
		}
	})
}

func TestOneMemberOfAGroupIsRestoredAloneOnlyWhenTold(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, _, group := w.groupWasTaken()
		w.delete(data)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(dataAndLog)), problem.Refused, string(group[data]), "one of a group")
		n.forget("data")
		testenv.Fails(w.T, n.once(w.claims(dataAndLog)), problem.Refused, "--forget --allow-inconsistent")
		n.restoreAlone("data")
		n.restores(dataAndLog, group[data])
	})
}

func TestAClaimsRestoreKeepsTheLostVolumesNameAndTags(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		w.retag(id, "backup", "nightly")
		w.retag(id, volume.TagName, "orders")
		snapshot := w.backUp(id, "")
		w.delete(id)
		n := w.node(sim.InstanceSpec{})
		n.restores(creatingClaim, snapshot)
		if v := testenv.Value(w.admin.Volume(w.T.Context(), n.mounts["/mnt/data"])); v.Name() != "orders" || v.Tags["backup"] != "nightly" || v.Replaces() != id {
			w.T.Fatalf("the restore is %+v", v)
		}
	})
}

func TestNoClaimIsRestoredFromAGroupIfOneHasALaterSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, log, group := w.groupWasTaken()
		latest := w.backUp(log, "")
		w.delete(data, log)
		w.newHostRefuses(dataAndLog, string(group[data]), string(group[log]), string(latest))
	})
}

func TestOneOfAHostsClaimsDoesNotStartEmptyWhileAnotherHasItsData(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(dataAndLog)))
		data, log := n.mounts["/mnt/data"], n.mounts["/mnt/log"]
		w.detach(data, n)
		w.destroy(log, n)
		time.Sleep(time.Minute)
		second := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, second.once(w.claims(dataAndLog)), problem.Refused, "still has its data, on "+string(data))
		w.destroy(data, second)
		time.Sleep(time.Minute)
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(dataAndLog)))
	})
}

func TestAGroupThatHasBeenRestoredAndUsedIsNotRestoredInPartAgain(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"on the same host": false, "on a standby": true}, func(w *fleet, isStandby bool) {
		data, log, group := w.groupWasTaken()
		w.delete(data, log)
		n, standby := w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{})
		n.restores(dataAndLog, group[data])
		w.detach(n.mounts["/mnt/data"], n)
		w.destroy(n.mounts["/mnt/log"], n)
		if time.Sleep(time.Minute); isStandby {
			n = standby
		}
		testenv.Fails(w.T, n.once(w.claims(dataAndLog)), problem.Refused, string(group[log]), "one of a group")
	})
}

func TestAClaimDoesNotPreferAnotherToolsLaterSnapshotToItsOwnBackup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		own := w.backUp(id, "")
		time.Sleep(time.Minute)
		template := w.snapshot(w.foreign("golden", nil), volume.Tags{"role": "db"})
		w.delete(id)
		w.newHostRefuses(creatingClaim, string(own), string(template))
	})
}

func TestOneMemberOfAGroupIsNotRestoredAloneBesideAClaimByID(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, log, group := w.groupWasTaken()
		w.delete(data)
		w.newHostRefuses(creatingClaim+", log: {volume: "+string(log)+", dir: /mnt/log}", string(group[data]), "one of a group")
	})
}

func TestOneMemberOfAGroupDoesNotGoBackAloneByOtherMeans(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"by a snapshot of its own": false, "by another tool": true}, func(w *fleet, isByTool bool) {
		data, _, group := w.groupWasTaken()
		if !isByTool {
			w.backUp(data, "")
		}
		if w.delete(data); isByTool {
			w.restore("again", group[data], volume.Tags{"role": "db"})
		}
		w.newHostRefuses(dataAndLog, "one of a group")
	})
}

func TestAnotherToolsRestoresMustBeOfOneGroup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		data, log, group := w.groupWasTaken()
		single := w.backUp(data, "")
		w.delete(data)
		alone := w.restore("alone", single, volume.Tags{"role": "db"})
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(dataAndLog)), problem.Refused, string(alone), "one of a group")
		w.destroy(log, n)
		w.restore("log-again", group[log], volume.Tags{"role": "log"})
		w.newHostRefuses(dataAndLog, "one of a group")
	})
}

func TestAnotherToolsSnapshotsOfOneInstantAreAGroup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(dataAndLog)))
		data, log := n.mounts["/mnt/data"], n.mounts["/mnt/log"]
		w.snapshot(data, volume.Tags{"role": "db"})
		lost := w.snapshot(log, volume.Tags{"role": "log"})
		w.detach(data, n)
		w.destroy(log, n)
		w.newHostRefuses(dataAndLog, string(lost), "one of a group")
	})
}
