package agent

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// underItsPolicy writes the agent's file, and limits the instance to the policy that is printed for that.
func (n *node) underItsPolicy(claims string) (args []string, policy string) {
	args = n.configure(claims)
	policy = n.admin(append([]string{"iam-policy"}, args...)...).Stdout
	n.Must(n.SetPolicy(n.Self, []byte(policy), nil))
	return args, policy
}

func TestTheAgentDoesAllThatItsClaimsAskUnderTheirPolicy(t *testing.T) {
	c := newCloud(t)
	foreign, byID := c.ForeignVolume("terraformed", 1, true), c.volume("by-id")
	bystander := c.volume("bystander", "role=other")
	claims := `db: {tags: {role: db, shard: '${instance.tags.shard}'}, dir: DIR/db, fs: xfs, create: {size: 1, kmsKey: alias/good, from: snapshot-or-blank}, grow: {at: 50%, by: 1GiB, max: 2}}`
	n := c.add(sim.InstanceSpec{Tags: sim.Tags{"shard": "1"}})
	args, _ := n.underItsPolicy(claims + "\n  named: {volume: terraformed, dir: DIR/named}\n  id: {volume: " + byID + ", dir: DIR/id}")
	p := n.startAgent(append(args, "--release-on-exit")...)
	db := string(p.ready()[0].Volume)
	testenv.Mark(t, n.dir("db"), "rows")
	fill(t, n.dir("db"), 600<<20)
	p.AwaitLog("step=grow")
	n.Berth("status").Expect(0, "none")

	n.Berth("attach", bystander).Expect(1, "ec2:AttachVolume")
	n.Berth("grow", foreign, "--size", "2").Expect(1, "ec2:ModifyVolume")
	n.Berth("create", "other", "--size", "1").Expect(1, "ec2:CreateVolume")
	n.Berth("snapshot", db).Expect(1, "ec2:CreateSnapshot")
	if log := p.Stop().Expect(0).Stderr; strings.Contains(log, "level=ERROR") || strings.Contains(log, "permission") {
		t.Errorf("the agent logged:\n%s", log)
	}
	n.Berth("delete", db, "--yes").Expect(1, "ec2:DeleteVolume")

	c.admin("snapshot", db)
	c.admin("delete", db, "--yes")
	next := c.add(sim.InstanceSpec{Tags: sim.Tags{"shard": "1"}})
	args, _ = next.underItsPolicy(claims)
	next.Berth(append(args, "--once", "--read-lag", "100ms")...).Expect(0)
	testenv.HasMarker(t, next.dir("db"), "rows")
}

func TestAClaimThatOnlyReadsGetsNoMoreThanThat(t *testing.T) {
	n := newCloud(t).add(sim.InstanceSpec{})
	_, policy := n.underItsPolicy("db: {volume: data, dir: DIR/db, readOnly: true}")
	testenv.Mentions(t, policy, "aws:ResourceTag/Name", "ec2:DescribeSnapshots")
	for _, action := range []string{"CreateVolume", "ModifyVolume", "CreateSnapshot", "Delete", "kms:"} {
		if strings.Contains(policy, action) {
			t.Errorf("the policy has %s:\n%s", action, policy)
		}
	}
	file := n.configure("db: {volume: 'db-${instance.tags.shard}', dir: DIR/db}")[2]
	n.Berth("iam-policy", "agent", "--config", file).Expect(0, "covers every volume")
	n.Berth("iam-policy", "cli", "--config", file).Expect(2, "only the agent")
	n.configure("db: {volume: data, dri: DIR/db}")
	n.Berth("iam-policy", "agent", "--config", file).Expect(2, "claims.db.dri")
}
