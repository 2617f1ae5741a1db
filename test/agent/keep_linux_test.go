package agent

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// startOnMarkedVolume starts an agent on a volume that has a marker.
func startOnMarkedVolume(t *testing.T, instanceType, settings string, flags ...string) (p *runningAgent, id, dir string) {
	c := newCloud(t)
	id = c.volume("data", "role=db")
	n := c.add(sim.InstanceSpec{Type: instanceType})
	p = n.startAgent(append(n.configure("db: {tags: {role: db}, dir: DIR/db, "+settings+"}"), flags...)...)
	p.ready()
	testenv.Mark(t, n.dir("db"), "rows")
	return p, id, n.dir("db")
}

const nitro, xen = "m5.large", "m4.large"

func onBothHypervisors(t *testing.T, story func(t *testing.T, instanceType string)) {
	t.Parallel()
	for _, instanceType := range []string{nitro, xen} {
		t.Run(instanceType, func(t *testing.T) { story(t, instanceType) })
	}
}

func (n *node) outage() {
	n.Fault(sim.Fault{Kind: sim.Fail, Code: "Unavailable"})
	n.Fault(sim.Fault{Kind: sim.MetadataHang})
}

func TestStrayUnmountIsUndoneEvenInAnOutage(t *testing.T) {
	onBothHypervisors(t, func(t *testing.T, instanceType string) {
		p, _, dir := startOnMarkedVolume(t, instanceType, "units: db.service")
		p.outage()
		p.unmount(dir)
		p.comesToShow(dir, "rows")
		if runs := p.unitChanges(); len(runs) != 0 {
			t.Errorf("the disk was never lost, yet systemctl ran: %q", runs)
		}
	})
}

func TestLostDiskComesBackBetweenAStopAndAStart(t *testing.T) {
	onBothHypervisors(t, func(t *testing.T, instanceType string) {
		p, id, dir := startOnMarkedVolume(t, instanceType, "units: [db.service, backup.timer]")
		database, err := os.Open(dir) // it keeps the dead mount busy until it is stopped
		p.Must(err)
		defer database.Close()
		p.standIn("systemctl", `[ "$1" != start ] || echo "$(cat `+dir+`/marker)" >>"$0.runs"`)
		p.admin("detach", id, "--yes")
		testenv.Eventually(t, "the stop", func() bool { return len(p.unitChanges()) > 0 })
		database.Close()

		testenv.Eventually(t, "the start", func() bool { return slices.Contains(p.unitChanges(), "rows\n") })
		want := []string{"stop -- db.service backup.timer\n", "start --no-block -- db.service backup.timer\n", "rows\n"}
		if got := slices.Compact(p.unitChanges()); !slices.Equal(got, want) {
			t.Errorf("systemctl ran %q, want %q", got, want)
		}
		p.has(id)
		p.hasFormatted(1)
	})
}

func TestOnlyUnitsThatFailedAnAssertionAreStartedAfterAMount(t *testing.T) {
	c := newCloud(t)
	c.volume("data", "role=db")
	n := c.add(sim.InstanceSpec{})
	n.standIn("systemctl", `case "$*" in
		show*refused.service) printf 'AssertResult=no\nAssertTimestampMonotonic=5\n' ;;
		show*unstarted.service) printf 'AssertResult=no\nAssertTimestampMonotonic=0\n' ;;
		show*stopped.service) printf 'AssertResult=yes\nAssertTimestampMonotonic=5\n' ;;
		show*) exit 1 ;;
		esac`)
	p := n.startAgent(n.configure("db: {tags: {role: db}, dir: DIR/db, units: [unstarted.service, refused.service, stopped.service, unknown@.service]}")...)
	p.ready()
	const start = "start --no-block -- refused.service\n"
	if got := p.unitChanges(); !slices.Equal(got, []string{start}) {
		t.Fatalf("systemctl ran %q, want %q", got, start)
	}
	p.unmount(n.dir("db"))
	testenv.Eventually(t, "a start after the next mount", func() bool { return slices.Equal(p.unitChanges(), []string{start, start}) })
}

func TestFileSystemFollowsItsVolumeWhichGrowsWhenFull(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "fs: xfs, grow: {at: 85%, by: 1GiB, max: 3GiB}")
	reaches := func(gib uint64) {
		testenv.Eventually(t, "a larger file system", func() bool {
			var space syscall.Statfs_t
			return syscall.Statfs(dir, &space) == nil && space.Blocks*uint64(space.Bsize) > gib<<30-200<<20
		})
	}
	p.admin("grow", id, "--size", "2")
	reaches(2)

	ballast, err := os.Create(dir + "/ballast")
	p.Must(err)
	defer ballast.Close()
	p.Must(syscall.Fallocate(int(ballast.Fd()), 0, 0, 1750<<20))
	reaches(3)
	p.comesToShow(dir, "rows")
}

func TestUnmountHoldsTheClaimUntilMount(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "")
	args := p.Cmd.Args[1:]
	busy, err := os.Open(dir)
	p.Must(err)
	p.Berth("unmount", dir).Expect(1) // which must leave no hold behind
	busy.Close()
	p.unmount(dir)
	p.comesToShow(dir, "rows")

	p.volume("spare", "role=db")
	p.Berth("unmount", dir).Expect(0)
	p.says("on-hold")
	p.isSealed(dir)
	p.Stop().Expect(0)
	p.Berth(append(args, "--once")...).Expect(1, "on hold", "berth resume db")
	p = p.startAgent(args...)
	p.says("on-hold")
	p.has()

	p.Berth("mount", id, dir).Expect(0)
	p.ready()
	p.unmount(dir)
	p.comesToShow(dir, "rows")
}

func TestBareDirectoryTakesNoWrites(t *testing.T) {
	c := newCloud(t)
	n := c.add(sim.InstanceSpec{})
	n.startAgent(claimOn(n.dir("waiting"))...).says("no volume in the region matches")
	c.isSealed(n.dir("waiting"))

	// Nor does one that was already covered when the agent came.
	n.Berth("mount", "data", n.dir("covered"), "--create", "--size", "1").Expect(0)
	n.Berth("agent", "--once", "--volume", "data", "--mount-dir", n.dir("covered")).Expect(0)
	testenv.Mark(t, n.dir("covered"), "rows")
	c.unmount(n.dir("covered"))
	c.isSealed(n.dir("covered"))
}

func TestSavedClaimMountsAfterARebootWithAWSDown(t *testing.T) {
	c := newCloud(t)
	c.etcdVolumes()
	n := c.controlPlane(nitro)
	args := []string{"agent", "--kops", "--mount-dir", n.dir("${member}-${volume.id}")}
	first := n.startAgent(args...)
	claims := first.ready()
	first.Stop().Expect(0)
	for _, claim := range claims {
		testenv.Mark(t, claim.Dir, claim.Claim) // which shows that stopping left it mounted
		c.unmount(claim.Dir)
	}
	for _, ofOneBoot := range []string{"disks", "mounts", "hints"} {
		c.Must(os.RemoveAll(c.On(n.Self).StateDir + "/" + ofOneBoot))
	}

	c.outage()
	n.Environ = slices.DeleteFunc(n.Environ, func(entry string) bool { return strings.Contains(entry, "REGION=") })
	if again := n.startAgent(args...).ready(); !slices.Equal(again, claims) {
		t.Fatalf("the claims are %#v, and were %#v", again, claims)
	}
	for _, claim := range claims {
		c.comesToShow(claim.Dir, claim.Claim)
	}
}

func TestReleaseOnExitHandsTheVolumeOver(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "", "--release-on-exit")
	next := p.add(sim.InstanceSpec{Type: xen})
	waiting := next.startAgent(claimOn(next.dir("db"))...)
	waiting.says(id + " is attached to " + p.Self)
	p.Stop().Expect(0)
	p.isSealed(dir)
	p.says("released")
	p.comesToShow(next.dir("db"), "rows")
}

func TestMissingDiskIsAttachedAgain(t *testing.T) {
	c := newCloud(t)
	id, n := c.volume("data", "role=db"), c.add(sim.InstanceSpec{})
	c.Fault(sim.Fault{Kind: sim.NoDisk, Count: 1})
	n.Berth(claimOn(n.dir("db"), "--once", "--disk-wait", time.Second.String())...).Expect(0, "reattach", id)
}
