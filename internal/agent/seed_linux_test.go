package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func (w *fleet) seed() volume.SnapshotID {
	seed := w.snapshot(w.used(w.foreign("golden", nil)), nil)
	time.Sleep(time.Minute)
	return seed
}

func TestAVolumeThatIsMadeFromItsSeedAgainIsRefused(t *testing.T) {
	type story struct {
		before, after       string
		isNewHost, noBackup bool
	}
	const byName = "data: {volume: db, dir: /mnt/data}"
	member := "data: {tags: {role: db}, memberTag: member, dir: /mnt/data}"
	stories(t, sim.Settings{}, map[string]story{
		"on the host that had it":  {before: byName, after: byName, noBackup: true},
		"after an edit there":      {before: byName, after: poolClaim, noBackup: true},
		"after an edit in a group": {before: byName, after: poolClaim, isNewHost: true},
		"for a named member":       {before: member, after: member},
	}, func(w *fleet, s story) {
		seed, tags := w.seed(), volume.Tags{"role": "db", "member": "a"}
		lost, n := w.restore("db", seed, tags), w.node(inGroup("db"))
		w.Must(n.once(w.claims(s.before)))
		if time.Sleep(time.Minute); !s.noBackup {
			w.backUp(lost, "")
		}
		w.destroy(lost, n)
		w.restore("db", seed, tags)
		if s.isNewHost {
			n = w.node(inGroup("db"))
		}
		testenv.Fails(w.T, n.once(w.claims(s.after)), problem.Refused, string(lost))
	})
}

func TestAClaimByIDTakesARestoreOfTheLatestBackupAgainAndAgain(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		source := w.seed()
		for range 3 {
			id, n := w.restore("db", source, nil), w.node(inGroup("db"))
			w.Must(n.once(w.claims("data: {volume: " + string(id) + ", dir: /mnt/data}")))
			time.Sleep(time.Minute)
			source = w.backUp(id, "")
			w.destroy(id, n)
		}
	})
}

func TestAClaimByIDTakesNoVolumeThatAnotherToolHasFormattedInPlaceOfItsOwn(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"on the same host": false, "on a new host": true}, func(w *fleet, isNewHost bool) {
		byID := func(id volume.ID) Source { return w.claims("data: {volume: " + string(id) + ", dir: /mnt/data}") }
		lost, n := w.used(w.foreign("db", nil)), w.node(sim.InstanceSpec{})
		w.Must(n.once(byID(lost)))
		w.backUp(lost, "")
		w.destroy(lost, n)
		if time.Sleep(time.Minute); isNewHost {
			n = w.node(sim.InstanceSpec{})
		}
		again := w.used(w.foreign("again", nil))
		w.retag(again, volume.TagName, "db")
		testenv.Fails(w.T, n.once(byID(again)), problem.Refused, string(lost))
	})
}

func TestAReadOnlyClaimVouchesForNothing(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {volume: db, dir: /mnt/data"
		seed := w.seed()
		lost, old := w.restore("db", seed, nil), w.node(sim.InstanceSpec{})
		w.Must(old.once(w.claims(claim + "}")))
		w.backUp(lost, "")
		w.destroy(lost, old)
		w.restore("db", seed, nil)
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(claim + ", readOnly: true}")))
		delete(n.mounts, "/mnt/data")
		testenv.Fails(w.T, n.once(w.claims(claim+"}")), problem.Refused, string(lost))
	})
}

func TestEachShardStartsFromTheSameSeed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.seed()
		for _, name := range []string{"db-1", "db-2"} {
			id, n := w.restore(name, seed, nil), w.node(sim.InstanceSpec{})
			w.Must(n.once(w.claims("data: {volume: " + name + ", dir: /mnt/data}")))
			w.detach(id, n)
		}
	})
}
