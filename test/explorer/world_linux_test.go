package explorer

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/csi/controller"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/wiring"
)

const (
	stormLasts = 45 * time.Second
	// calmLasts is how long all work has to finish once faults have stopped.
	calmLasts = 30 * time.Minute

	keyAlias = "alias/explorer"
)

// A world is one seed's account, with all that runs in it.
type world struct {
	t       *testing.T
	seed    uint64
	ctx     context.Context // ends with the first breach
	end     context.CancelFunc
	journal *journal
	total   *tally

	cloud  *sim.Cloud
	lag    time.Duration
	timing awsconfig.Timing
	root   string // holds the disks and the mounts; empty in a world without them
	data   ledger
	calm   atomic.Bool
	admin  adminHistory
	down   sync.Map // of the programs that wait for their restart

	instances  []*instance
	controller *program[*controller.Service]
	programs   []crashable
}

func newWorld(t *testing.T, seed uint64, withDisks bool, total *tally) *world {
	w := &world{t: t, seed: seed, total: total, journal: &journal{began: time.Now()}}
	w.ctx, w.end = context.WithCancel(t.Context())
	settings := drawSettings(seed, w.dice("settings"))
	w.lag, w.timing = settings.ReadLag, awsconfig.Timing{PollRate: pick(w.dice("polling"), 0.5, 0.5, 1, 1, 2), StuckAfter: 20 * time.Second}
	if withDisks {
		w.openDisks(settings)
		total.add("seeds with disks")
	} else {
		w.cloud = sim.New(settings)
	}
	total.add("seeds")
	w.journal.notef("world", "disks %t, read lag %s, flicker %t, %g polls a second", withDisks, w.lag, settings.Flicker, w.timing.PollRate)
	w.must(w.cloud.SetKey(sim.Key{Alias: keyAlias}))
	w.instances = []*instance{w.newInstance(sim.Local), w.newInstance(sim.LocalXen)}
	w.controller = launch(w, "controller", sim.Local, func(p *process) *controller.Service {
		return p.startCSI(daemon.CSIConfig{
			Site: wiring.Site{Access: p.access()}, Controller: &daemon.ControllerConfig{Config: controller.Config{MergeWindow: time.Second}},
		}).Controller.(*controller.Service)
	})
	return w
}

func drawSettings(seed uint64, d dice) sim.Settings {
	return sim.Settings{
		Seed: seed, Latency: 60 * time.Millisecond, Sigma: 0.5, Rations: true,
		Create: time.Second, Attach: time.Second, Detach: pick(d, time.Second, 4*time.Second), Delete: time.Second,
		Modify: 3 * time.Second, Optimize: 5 * time.Second, Snapshot: 5 * time.Second, InstanceChange: time.Second,
		DiskArrival: pick(d, -300*time.Millisecond, 50*time.Millisecond, time.Second),
		ReadLag:     pick(d, 0, 3*time.Second, 10*time.Second, 10*time.Second), Flicker: !d.oneIn(4),
		EncryptByDefault: d.oneIn(8), DefaultKey: keyAlias,
	}
}

// explore returns once every workload has finished, or at the first breach.
func (w *world) explore() {
	var workloads sync.WaitGroup
	for n := range 2 {
		workloads.Go(newClaim(w, fmt.Sprint("claim-", n)).live)
	}
	if w.hasDisks() || w.dice("operators").oneIn(3) {
		for _, i := range w.instances {
			workloads.Go(newOperator(w, i).work)
		}
	}
	switch {
	case w.hasDisks():
		w.admin.working.Store(true)
		workloads.Go(w.administer)
		workloads.Go(w.useAgentsVolume)
		if w.dice("raw users").oneIn(3) {
			workloads.Go(w.useRawVolume)
		}
		if w.dice("scripts").oneIn(3) {
			workloads.Go(w.useTwoVolumes)
		}
	case w.dice("renames").oneIn(5):
		workloads.Go(w.renameAndDelete)
	case w.dice("replacements").oneIn(5):
		workloads.Go(w.replaceIdleVolume)
	}
	go func() {
		newStorm(w).rage()
		if w.sleep(calmLasts) {
			w.breachf("stuck: work is unfinished %s after the last fault", calmLasts)
		}
	}()
	workloads.Wait()
	w.checkNothingLeft()
}

func (w *world) hasDisks() bool { return w.root != "" }
func (w *world) over() bool     { return w.ctx.Err() != nil }

func (w *world) breachf(format string, args ...any) {
	w.journal.close(fmt.Sprintf(format, args...))
	w.end()
}

// must is for the explorer's own steps. It may be called on any goroutine.
func (w *world) must(err error) {
	if err != nil {
		w.breachf("the explorer failed: %v", err)
	}
}

// sleep reports whether the world goes on.
func (w *world) sleep(d time.Duration) bool { return pause.For(w.ctx, d) == nil }

// dice are one actor's own, so that its draws do not depend on which goroutine ran first.
type dice struct{ *rand.Rand }

func (w *world) dice(owner string) dice {
	hash := fnv.New64a()
	hash.Write([]byte(owner))
	return dice{rand.New(rand.NewPCG(w.seed, hash.Sum64()))}
}

func (d dice) oneIn(n int) bool                       { return d.IntN(n) == 0 }
func (d dice) upTo(limit time.Duration) time.Duration { return time.Duration(d.Int64N(int64(limit))) }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }
