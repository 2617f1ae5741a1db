package agent

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// A guide is a page whose commands a test runs, with yes for every answer.
type guide struct {
	page string
	// old is what the reader puts for OLD-ID.
	old string
}

func newGuide(c *node, page string) *guide {
	c.Must(os.Symlink(testenv.Berth(c.T), c.Path("bin/berth")))
	c.Shell = c.Keeping("BERTH_READ_LAG=200ms", "BERTH_KEY_SETTLE=100ms") // these reads are never stale
	return &guide{page: page}
}

func (g *guide) start(n *node, heading string, block int) *testenv.Process {
	n.T.Helper()
	script := strings.NewReplacer("OLD-ID", g.old, "/mnt/", n.dir("")+"/").Replace(testenv.Commands(n.T, g.page, heading)[block])
	cmd := exec.Command("sh", "-ec", strings.ReplaceAll(script, " && ", "; ")) // -e lets a failure before && pass
	cmd.Env, cmd.SysProcAttr = n.With("BERTH_YES=true").Environ, &syscall.SysProcAttr{Setpgid: true}
	return testenv.Start(n.T, cmd)
}

func (g *guide) follow(n *node, heading string, mentions ...string) {
	n.T.Helper()
	g.start(n, heading, 0).Wait().Expect(0, mentions...)
}

func (n *node) onlyVolume() sim.Volume {
	n.T.Helper()
	ids := n.attached()
	if len(ids) != 1 {
		n.T.Fatalf("%s has %v, want one volume", n.Self, ids)
	}
	v, _ := n.Volume(ids[0])
	return v
}

func TestTheMovingGuide(t *testing.T) {
	const claims = "db: {volume: data, dir: DIR/db, units: db.service}"
	c := newCloud(t)
	g := newGuide(c, "moving.md")
	c.on(sim.Local).With("BERTH_SIM_DIR="+c.Dir).Berth("sim", "key", "alias/db").Expect(0)
	g.old = c.volume("data")
	near, far := c.add(sim.InstanceSpec{}), c.add(sim.InstanceSpec{Zone: "us-east-1b"})
	near.startAgent(near.configure(claims)...).ready()
	testenv.Mark(t, near.dir("db"), "rows")

	g.follow(near, "Encrypt it", "stop: db.service")
	near.ranUnits(stopDB, startDB)
	first := near.onlyVolume().Key
	g.follow(near, "Change its key")
	if second := near.onlyVolume().Key; first == "" || second == "" || second == first {
		t.Fatalf("the key was %q, and then %q", first, second)
	}
	testenv.HasMarker(t, near.dir("db"), "rows")

	far.startAgent(far.configure(claims)...).says("is in us-east-1a")
	g.follow(near, "Move it to another zone")
	far.comesToShow(far.dir("db"), "rows")
	near.ranUnits(stopDB, startDB, stopDB, startDB, stopDB)

	move := g.start(c.on(sim.Local), "Move it from another machine", 0)
	move.AwaitLog("sudo berth unmount")
	testenv.Mark(t, far.dir("db"), "more rows")
	g.start(far, "Move it from another machine", 1).Wait().Expect(0)
	move.Wait().Expect(0)
	near.comesToShow(near.dir("db"), "more rows")

	g.follow(near, "Clean up", g.old+") is deleted")

	killed := near.Start("move", "data", "--zone", "us-east-1b", "--yes", "--read-lag=30s")
	killed.Await("the fence", func() bool { return near.onlyVolume().Tags["berth:fence"] != "" })
	killed.Kill()
	g.follow(near, "If it stops halfway", "can be used as before")
	testenv.HasMarker(t, near.dir("db"), "more rows")
}

func TestTheZoneLossGuide(t *testing.T) {
	const claims = "data: {volume: data, dir: DIR/data}\n  wal: {volume: wal, dir: DIR/wal}"
	c := newCloud(t)
	g, names := newGuide(c, "zone-loss.md"), []string{"data", "wal"}
	g.old = c.volume("data")
	c.volume("wal")
	lost, operator := c.add(sim.InstanceSpec{}), c.add(sim.InstanceSpec{Zone: "us-east-1c"})
	lostAgent := lost.startAgent(lost.configure(claims)...)
	lostAgent.ready()
	for _, name := range names {
		testenv.Mark(t, lost.dir(name), name)
	}
	g.follow(lost, "Before it happens")
	testenv.Mark(t, lost.dir("data"), "after the snapshot")

	c.Fault(sim.Fault{Kind: sim.ImpairedZone, Zone: sim.Zone})
	g.follow(operator, "See what you would lose", "will be only on the retired volume")
	g.follow(operator, "Restore in another zone", "has replaced "+g.old)
	next := c.add(sim.InstanceSpec{Zone: "us-east-1b"})
	next.startAgent(next.configure(claims)...)
	g.follow(next, "Start the service")
	for _, name := range names {
		testenv.HasMarker(t, next.dir(name), name)
	}

	c.Must(c.ClearFaults())
	testenv.HasMarker(t, lost.dir("data"), "after the snapshot")
	lostAgent.Kill()
	c.Must(c.TerminateInstance(lost.Self))
	g.follow(next, "When the zone is back")
	testenv.HasMarker(t, next.dir("salvage"), "after the snapshot")
	testenv.HasMarker(t, next.dir("data"), "data")
}
