package agent

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAVolumeOfAServiceIsNotRestoredBesideItsDataOfAnotherInstant(t *testing.T) {
	const (
		claims = `data: {tags: {role: db, member: a}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}, %s},
			log: {tags: {role: log, member: a}, dir: /mnt/log, create: {size: 1, from: snapshot-or-blank}, %s}`
		unit = "units: [db.service]"
	)
	type story struct {
		data, log            string
		losesBoth, isRefused bool
	}
	stories(t, sim.Settings{}, map[string]story{
		"one unit":                   {data: unit, log: unit, isRefused: true},
		"one unit, both lost":        {data: unit, log: unit, losesBoth: true, isRefused: true},
		"a pair":                     {data: "memberTag: member", log: "memberTag: member, pairWith: data", isRefused: true},
		"one unit, written two ways": {data: unit, log: "units: [db]", isRefused: true},
		"a unit and its instance":    {data: unit, log: "units: [db@main.service]", isRefused: true},
		"no units":                   {data: "fs: ext4", log: "fs: ext4", isRefused: true},
		"two services":               {data: unit, log: "units: [reports.service]"},
	}, func(w *fleet, s story) {
		first, both := w.node(sim.InstanceSpec{}), w.claims(fmt.Sprintf(claims, s.data, s.log))
		w.Must(first.once(both))
		data, log := first.mounts["/mnt/data"], first.mounts["/mnt/log"]
		w.backUp(log, "")
		time.Sleep(time.Minute)
		w.backUp(data, "")
		if w.destroy(log, first); s.losesBoth {
			w.destroy(data, first)
		} else {
			w.detach(data, first)
		}
		time.Sleep(time.Minute)
		n := w.node(sim.InstanceSpec{})
		if s.isRefused {
			testenv.Fails(w.T, n.once(both), problem.Refused, "claim log", "another instant", "--forget")
			if n.restoreAlone("log"); s.losesBoth {
				n.restoreAlone("data")
			}
		}
		if w.Must(n.once(both)); len(w.formats) != 2 {
			w.T.Fatalf("the formats are %v", w.formats)
		}
	})
}
