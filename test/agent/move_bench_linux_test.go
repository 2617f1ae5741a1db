package agent

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// BenchmarkMove moves a claim's volume while a client writes to it. It reports the time from the client's last
// write on the old volume to its first on the new, and how much of that is not EC2's own.
// The first round has EC2's median delays, so that only the amount of data differs. Later ones draw them, each from its own seed.
func BenchmarkMove(b *testing.B) {
	const allowance, small, large = 5 * time.Second, 16, 512
	var cases []moveCase
	for _, toOtherZone := range []bool{false, true} {
		cases = append(cases, moveCase{toOtherZone, small}, moveCase{toOtherZone, large})
	}
	results := make([][]outage, len(cases))
	for seed := uint64(0); b.Loop(); seed++ {
		var moves []func() outage
		for _, c := range cases {
			moves = append(moves, c.prepare(b, seed))
		}
		var running sync.WaitGroup // a move mostly waits
		for i, move := range moves {
			running.Go(func() { results[i] = append(results[i], move()) })
		}
		if running.Wait(); b.Failed() {
			return
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range cases {
		var worst time.Duration
		for round, o := range results[i] {
			b.Logf("%s, seed %d: %s", c, round, o)
			worst = max(worst, o.added())
		}
		b.ReportMetric(results[i][0].downtime().Seconds(), c.String()+"-down-s")
		b.ReportMetric(worst.Seconds(), c.String()+"-worst-added-s")
		if worst > allowance {
			b.Errorf("%s: Berth added %.1f s to EC2's own time, and may add %s", c, worst.Seconds(), allowance)
		}
		if c.dataMiB == large {
			// To send the extra data again would take twice this.
			limit := (large - small) / sim.Realistic().SnapshotRate / 2
			if grown := results[i][0].downtime() - results[i-1][0].downtime(); grown.Seconds() > limit {
				b.Errorf("%s was down %.1f s longer than %s", c, grown.Seconds(), cases[i-1])
			}
		}
	}
}

// A moveCase encrypts a volume on its host, or moves it to another zone, where a second agent waits.
type moveCase struct {
	toOtherZone bool
	dataMiB     int64
}

func (c moveCase) String() string {
	if c.toOtherZone {
		return fmt.Sprintf("zone-%dMiB", c.dataMiB)
	}
	return fmt.Sprintf("encrypt-%dMiB", c.dataMiB)
}

func (c moveCase) prepare(b *testing.B, seed uint64) (move func() outage) {
	const zone = "us-east-1b"
	cloud := newCloud(b)
	old, near := cloud.volume("data", "role=db"), cloud.add(sim.InstanceSpec{})
	agents := []*runningAgent{near.startAgent(near.configure("db: {tags: {role: db}, dir: DIR/db, units: db.service}")...)}
	agents[0].ready()
	writeRandom(b, filepath.Join(near.dir("db"), "data"), c.dataMiB<<20)
	writeRandom(b, filepath.Join(near.dir("db"), "log"), 0)
	settings := sim.Realistic()
	if settings.Seed = seed; seed == 0 {
		settings.Sigma = 0
	}
	cloud.Set(func(s *sim.Settings) { *s = settings })

	target, destination := []string{"--encrypted"}, near
	if c.toOtherZone {
		target, destination = []string{"--zone", zone}, cloud.add(sim.InstanceSpec{Zone: zone})
		agents = append(agents, destination.startAgent(claimOn(destination.dir("db"))...))
		agents[1].says(old)
	}
	client := newClient(near, destination)
	return func() outage {
		stop := client.start()
		defer stop()
		near.Berth(append([]string{"move", "data", "--yes"}, target...)...).Expect(0)
		moved := client.count.Load()
		testenv.Eventually(b, "a write on the new volume", func() bool { return client.count.Load() > moved })
		stop()
		client.hasLostNothing()
		destination.has(near.successorOf(old))
		for _, agent := range agents {
			agent.Stop()
		}
		return outageOf(near, old, client.acknowledged)
	}
}

func writeRandom(t testing.TB, path string, size int64) {
	file := testenv.Value(os.Create(path))
	_, err := io.CopyN(file, rand.Reader, size)
	testenv.Must(t, errors.Join(err, file.Sync(), file.Close()))
}

// A client appends a record to the volume's log and syncs it, 20 times a second, on whichever host has that.
// On the first host it is the claim's unit, so systemctl stops and starts it.
type client struct {
	near, destination *node
	count             atomic.Int64
	acknowledged      []time.Time
}

func newClient(near, destination *node) *client {
	testenv.NeedPrograms(near.T, "flock")
	near.standIn("systemctl", fmt.Sprintf("case $1 in stop) flock %s touch %s;; start) rm -f %[2]s;; esac", near.Path("writing"), near.Path("stopped")))
	return &client{near: near, destination: destination}
}

func (c *client) start() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for every := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-stopping:
				return
			case <-every:
				if c.write() == nil {
					c.acknowledged = append(c.acknowledged, time.Now())
					c.count.Add(1)
				}
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopping); <-stopped })
}

func record(n int) []byte { return fmt.Appendf(nil, "%4095d\n", n) }

func (c *client) write() error {
	lock := testenv.Value(os.Create(c.near.Path("writing")))
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	host := c.near
	if _, err := os.Stat(c.near.Path("stopped")); err == nil && c.destination == c.near {
		return errors.New("the unit is stopped")
	} else if err == nil {
		host = c.destination
	}
	log, err := os.OpenFile(filepath.Join(host.dir("db"), "log"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = log.Write(record(len(c.acknowledged)))
	return errors.Join(err, log.Sync(), log.Close())
}

func (c *client) hasLostNothing() {
	log := testenv.Value(os.ReadFile(filepath.Join(c.destination.dir("db"), "log")))
	for n := range c.acknowledged {
		var found bool
		if log, found = bytes.CutPrefix(log, record(n)); !found {
			c.near.T.Fatalf("the new volume lacks write %d of %d", n, len(c.acknowledged))
		}
	}
}

// An outage is the last write; the start and end of EC2's detach, snapshot, create and attach; and the next write.
type outage []time.Time

func outageOf(n *node, old string, writes []time.Time) outage {
	entered := func(id string, state sim.State) sim.Transition {
		for _, t := range slices.Backward(n.Transitions(id)) {
			if t.State == state {
				return t
			}
		}
		n.T.Fatalf("%s was never %s", id, state)
		return sim.Transition{}
	}
	v, _ := n.Volume(n.successorOf(old))
	// The simulator answers no call while it copies a file, so a step lasts at least that long.
	step := func(id string, from, to sim.State) outage {
		began := entered(id, from)
		return outage{began.At, slices.MaxFunc(outage{began.Recorded, entered(id, to).At}, time.Time.Compare)}
	}
	o := slices.Concat(step(old, sim.Detaching, sim.Detached), step(v.SnapshotID, sim.Pending, sim.Completed),
		step(v.ID, sim.Creating, sim.Available), step(v.ID, sim.Attaching, sim.Attached))
	next := slices.IndexFunc(writes, o[0].Before)
	if next < 1 {
		n.T.Fatalf("the client's %d writes are not on both sides of the detach", len(writes))
	}
	if o = slices.Concat(writes[next-1:next], o, writes[next:next+1]); !slices.IsSortedFunc(o, time.Time.Compare) {
		n.T.Fatalf("the steps are out of order: %s", o)
	}
	return o
}

func (o outage) downtime() time.Duration { return o[len(o)-1].Sub(o[0]) }

// added is the time in which EC2 had nothing to do.
func (o outage) added() (sum time.Duration) {
	for i := 0; i < len(o); i += 2 {
		sum += o[i+1].Sub(o[i])
	}
	return sum
}

func (o outage) String() string {
	text := fmt.Sprintf("down %.1f s, added %.1f s:", o.downtime().Seconds(), o.added().Seconds())
	for i, step := range []string{"", "detach ", "", "snapshot ", "", "create ", "", "attach ", ""} {
		text += fmt.Sprintf(" %s%.2f,", step, o[i+1].Sub(o[i]).Seconds())
	}
	return text[:len(text)-1]
}
