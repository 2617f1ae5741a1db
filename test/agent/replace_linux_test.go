package agent

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func (n *node) replace(args ...string) testenv.Result {
	return n.Berth(append(args, "--yes", "--read-lag=100ms", "--key-settle=100ms")...)
}

func (n *node) successorOf(id string) string {
	v, _ := n.Volume(id)
	return v.Tags["berth:replaced-by"]
}

func (n *node) ranUnits(want ...string) {
	n.T.Helper()
	testenv.Eventually(n.T, fmt.Sprint("the runs ", want), func() bool { return slices.Equal(slices.Compact(n.unitChanges()), want) })
}

const stopDB, startDB = "stop -- db.service\n", "start --no-block -- db.service\n"

func TestARestoreStopsAndStartsTheClaimOnThisHost(t *testing.T) {
	onBothHypervisors(t, func(t *testing.T, instanceType string) {
		p, id, dir := startOnMarkedVolume(t, instanceType, "units: db.service")
		p.Berth("snapshot", "data").Expect(0)
		testenv.Mark(t, dir, "damaged")
		p.replace("restore", "data").Expect(0, "stop: db.service")
		testenv.HasMarker(t, dir, "rows")
		p.ranUnits(stopDB, startDB)
		p.has(p.successorOf(id))
		p.hasFormatted(1)
	})
}

func TestAMoveMountsAndStartsAClaimThatHasNoRunningAgent(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "units: db.service, options: nosuid")
	p.Stop()
	p.replace("move", "data", "--encrypted").Expect(0)
	testenv.HasMarker(t, dir, "rows")
	p.ranUnits(stopDB, startDB)
	p.Berth(append(p.configure("db: {tags: {role: db}, dir: DIR/db, options: nosuid}"), "--once")...).Expect(0, p.successorOf(id))
}

func TestAClaimOnAnotherHostFollowsOnceItsVolumeIsReleased(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "units: db.service")
	move := p.on(sim.Local).Start("move", "data", "--encrypted", "--wait", "1m", "--yes", "--read-lag=100ms", "--key-settle=100ms")
	move.AwaitLog("sudo berth unmount " + id)
	p.Berth("unmount", id).Expect(0)
	move.Wait().Expect(0)
	p.comesToShow(dir, "rows")
	p.has(p.successorOf(id))
	testenv.Eventually(t, "the start", func() bool { return slices.Contains(p.unitChanges(), startDB) })
}

func TestAClaimByIDFailsAndNamesTheSuccessor(t *testing.T) {
	c := newCloud(t)
	id, n := c.volume("data"), c.add(sim.InstanceSpec{})
	p := n.startAgent(n.configure("db: {volume: " + id + ", dir: DIR/db}")...)
	p.ready()
	n.replace("move", id, "--encrypted").Expect(1, "so it fails until you give it the new one", "has taken the place of "+id)
	p.says(n.successorOf(id) + " has taken its place")
	p.has()
}

func TestAUnitOfTwoClaimsStartsOnlyOnceBothAreRestored(t *testing.T) {
	c := newCloud(t)
	c.volume("data")
	c.volume("wal")
	n := c.add(sim.InstanceSpec{})
	n.startAgent(n.configure("data: {volume: data, dir: DIR/data, units: db.service}\n  wal: {volume: wal, dir: DIR/wal, units: db.service}")...).ready()
	testenv.Mark(t, n.dir("data"), "rows")
	testenv.Mark(t, n.dir("wal"), "rows")
	n.Berth("snapshot", "data", "wal").Expect(0)
	n.standIn("systemctl", `case $1 in start) cat `+n.dir("data/marker")+" "+n.dir("wal/marker")+` >/dev/null || echo early >>"$0.runs";; esac`)
	n.Set(func(s *sim.Settings) { s.Attach, s.Sigma = 500*time.Millisecond, 1 })
	n.replace("restore", "data", "wal").Expect(0)
	n.ranUnits(stopDB, startDB)
}

func startOnDamagedVolume(t *testing.T) (p *runningAgent, dir string) {
	t.Helper()
	p, id, dir := startOnMarkedVolume(t, nitro, "units: db.service")
	p.Berth("snapshot", "data").Expect(0)
	p.Stop()
	p.unmount(dir)
	p.WriteRaw(id, 0, make([]byte, 4096))
	p = p.startAgent(p.configure("db: {tags: {role: db}, dir: DIR/db, units: db.service}")...)
	p.says("failing")
	return p, dir
}

func TestARestoreMendsAClaimWhoseFileSystemIsDamaged(t *testing.T) {
	p, dir := startOnDamagedVolume(t)
	p.replace("restore", dir).Expect(0, "start: db.service")
	testenv.HasMarker(t, dir, "rows")
	p.ranUnits(stopDB, startDB)
}

func TestARestoreWaitsForAClaimThatHasGivenUpItsFencedVolumeFirst(t *testing.T) {
	p, dir := startOnDamagedVolume(t)
	restore := p.Start("restore", dir, "--yes", "--read-lag=2s", "--key-settle=100ms")
	restore.Await("the fence", func() bool {
		return slices.ContainsFunc(p.Volumes(), func(v sim.Volume) bool { return v.Tags["berth:fence"] != "" })
	})
	restore.Signal(syscall.SIGSTOP)
	testenv.Eventually(t, "the agent's detach", func() bool { return len(p.attached()) == 0 })
	restore.Signal(syscall.SIGCONT)
	restore.Wait().Expect(0, "start: db.service")
	testenv.HasMarker(t, dir, "rows")
	p.ranUnits(stopDB, startDB)
}

func TestAnUnmetClaimHoldsBackOnlyTheUnitsThatItNames(t *testing.T) {
	c := newCloud(t)
	c.volume("data")
	n := c.add(sim.InstanceSpec{})
	p := n.startAgent(n.configure("data: {volume: data, dir: DIR/data, units: [db.service, backup.service]}\n  reports: {volume: reports, dir: DIR/reports, units: backup.service}")...)
	p.says(`State:"mounted"`)
	n.replace("move", "data", "--encrypted").Expect(0)
	n.ranUnits("stop -- db.service backup.service\n", startDB)
	p.says("backup.service will start once")
}

func TestStatusTellsOfAVolumeThatARestoreHasLeftMounted(t *testing.T) {
	c := newCloud(t)
	id, n := c.volume("data"), c.add(sim.InstanceSpec{})
	n.startAgent(n.configure("db: {volume: data, dir: DIR/db}")...).ready()
	n.Berth("snapshot", "data").Expect(0)
	c.on(sim.Local).Berth("restore", "data", "--zone", "us-east-1b", "--leave-attached", "--yes").Expect(0)
	n.Berth("status").Expect(0, "db: warning: "+id+" is retired")
}
