package agent

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// partitioned makes a volume with a small blank partition, and a second with XFS and the marker "rows".
func (n *node) partitioned() (id string) {
	testenv.NeedPrograms(n.T, "sfdisk", "partx")
	id = n.volume("data", "role=db")
	n.Must(os.Truncate(n.File(id), 1<<30))
	testenv.Output(n.T, "sh", "-c", `printf ',100M\n,\n' | sfdisk --quiet "$0"`, n.File(id))
	n.admin("mount", id, n.dir("first"), "--partition", "2", "--fs", "xfs")
	testenv.Mark(n.T, n.dir("first"), "rows")
	n.admin("unmount", id)
	return id
}

func TestAClaimKeepsAPartitionMountedAndFollowsItsGrowth(t *testing.T) {
	onBothHypervisors(t, func(t *testing.T, instanceType string) {
		c := newCloud(t)
		id, n := c.partitioned(), c.add(sim.InstanceSpec{Type: instanceType})
		dir := n.dir("db")
		p := n.startAgent(n.configure("db: {tags: {role: db}, dir: DIR/db, partition: 2}")...)
		p.ready()
		testenv.HasMarker(t, dir, "rows")
		p.unmount(dir)
		p.comesToShow(dir, "rows")
		p.Berth("wait", "db").Expect(0)

		elsewhere, disk := c.add(sim.InstanceSpec{}), n.Disk(n.Self, id).Path
		growPartition := func(toOver int64) { // as growpart does
			testenv.Output(t, "sh", "-c", `echo ,+ | sfdisk --quiet --no-reread --no-tell-kernel -N 2 "$0" && partx --update --nr 2 "$0"`, disk)
			testenv.Eventually(t, "the file system to grow", func() bool {
				var fs syscall.Statfs_t
				return syscall.Statfs(dir, &fs) == nil && int64(fs.Blocks)*fs.Bsize > toOver && p.report().Claims[0].Warning == ""
			})
		}
		elsewhere.Berth("grow", id, "--size", "2").Expect(0)
		growPartition(1500 << 20)
		elsewhere.Berth("grow", id, "--size", "3").Expect(0)
		p.says("growpart " + disk + " 2")
		p.Berth("status").Expect(0, "its partition 2 has not")
		growPartition(2500 << 20)
		testenv.HasMarker(t, dir, "rows")
	})
}

func TestAPartitionedVolumeIsMountedOnlyByItsNumber(t *testing.T) {
	c := newCloud(t)
	c.partitioned()
	n := c.add(sim.InstanceSpec{})
	dir := n.dir("db")
	n.Berth(claimOn(dir, "--once")...).Expect(3, "partition table")
	n.Berth(claimOn(dir, "--once", "--partition", "0")...).Expect(2, "write 1 for the first")
	n.Berth(claimOn(dir, "--once", "--partition", "3", "--wait", "0s", "--disk-wait", "200ms")...)
	testenv.HasMounts(t, dir, 0)
	n.Berth(claimOn(dir, "--once", "--partition", "2")...).Expect(0)
	n.Berth(claimOn(dir, "--once", "--partition", "1")...).Expect(3, "has had its data in partition 2")
	testenv.HasMarker(t, dir, "rows")
	n.hasFormatted(0)
}

func TestANewHostRefusesAnotherPartitionUntilAPersonMeansIt(t *testing.T) {
	for name, selector := range map[string]string{"by tags": "tags: {role: db}", "by ID": "volume: ID"} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			id, dir := c.partitioned(), c.dir("db")
			c.admin("format", id, "--partition", "1", "--yes", "--read-lag", "200ms")
			c.admin("unmount", id)
			once := func(n *node, partition string) testenv.Result {
				claim := "db: {" + strings.Replace(selector, "ID", id, 1) + ", dir: " + dir + ", partition: " + partition + "}"
				return n.Berth(append(n.configure(claim), "--once", "--wait", "1s")...)
			}
			first, second, third := c.add(sim.InstanceSpec{}), c.add(sim.InstanceSpec{}), c.add(sim.InstanceSpec{})
			once(first, "2").Expect(0)
			first.Berth("unmount", id).Expect(0)
			once(second, "1").Expect(3, "has had its data in partition 2")
			second.Berth("mount", "data", dir, "--partition", "1").Expect(3, "has had its data in partition 2")
			second.Berth("resume", "db", "--volume", id)
			once(second, "1").Expect(0)
			second.Berth("unmount", id).Expect(0)
			once(third, "1").Expect(0)
		})
	}
}
