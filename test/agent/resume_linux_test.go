package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAHoldEndsWithTheClaimsOwnOptions(t *testing.T) {
	c := newCloud(t)
	n := c.add(sim.InstanceSpec{})
	id, dir := n.JSON("mount", "data", n.dir("first"), "--create", "--size", "1").ID, n.dir("db")
	n.Berth("unmount", n.dir("first")).Expect(0)
	p := n.startAgent(n.configure("db: {volume: data, dir: DIR/db, readOnly: true, options: nosuid}")...)
	p.ready()
	for _, ending := range [][]string{{"resume", "db"}, {"resume", dir}, {"mount", id, dir}} {
		testenv.Eventually(t, "the unmount", func() bool { return n.Berth("unmount", dir).Status == 0 })
		p.says("berth resume db")
		n.Berth(ending...).Expect(0, id)
		testenv.Mentions(t, testenv.Mounts(t, dir)[0].Options, "ro,", "nosuid")
		p.ready()
	}
	n.Berth("resume", "bd").Expect(1, `"db"`)
	n.Berth("resume", "db", "--forget").Expect(3, "still mounted")
}

func TestADamagedHoldStillHolds(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "")
	p.Stop().Expect(0)
	p.Berth("unmount", dir).Expect(0)
	file := filepath.Join(p.On(p.Self).StateDir, "holds", id+".json")
	p.Must(os.Truncate(file, 0))
	once := slices.Concat(p.Cmd.Args[1:], []string{"--once"})
	p.Berth(once...).Expect(3, file, "berth resume db")
	p.has()
	p.Berth("resume", "db").Expect(0, "next runs")
	p.Berth(once...).Expect(0)
	testenv.HasMarker(t, dir, "rows")
}

func TestUnitsStayDownAfterTheVolumeIsDeletedUntilItIsForgotten(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "units: db.service, create: {size: 1}")
	p.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: id})
	p.admin("detach", id, "--yes")
	p.admin("delete", id, "--yes")
	p.admin("create", "blank", "--size", "1", "--tag", "role=db")
	p.Stop().Expect(0)
	p = p.startAgent(append(p.Cmd.Args[1:], "--read-lag=100ms")...)
	p.says("has had data on " + id)
	p.hasFormatted(1)
	started := func() bool { return strings.Contains(fmt.Sprint(p.unitChanges()), "start") }
	if p.has(); started() {
		t.Fatalf("systemctl ran %q", p.unitChanges())
	}
	p.Berth("resume", "db", "--forget").Expect(0, "is mounted on "+dir)
	if p.hasFormatted(2); !started() {
		t.Fatalf("systemctl ran %q", p.unitChanges())
	}
}

func TestGoingBackToASnapshot(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "create: {size: 1}")
	snapshot := p.JSON("snapshot", id).ID
	p.Must(os.WriteFile(filepath.Join(dir, "mistake"), nil, 0o644))
	p.admin("modify", id, "--tag", "role=retired", "--tag", "Name=db-old", "--read-lag=100ms")
	testenv.Eventually(t, "the unmount", func() bool { return p.Berth("unmount", dir).Status == 0 })
	restored := p.JSON("create", "data", "--snapshot", snapshot, "--tag", "role=db").ID
	p.Berth("resume", "db", "--volume", restored, "--forget").Expect(2)
	p.Berth("resume", "db", "--volume", restored).Expect(0, restored, "is mounted on "+dir)
	testenv.HasMarker(t, dir, "rows")
	if _, err := os.Stat(filepath.Join(dir, "mistake")); err == nil {
		t.Error("the directory has the old volume")
	}
}

func TestAMemberThatWasOnlyExaminedLeavesNoDirectory(t *testing.T) {
	n := newCloud(t).add(sim.InstanceSpec{Type: nitro})
	n.volume("a", "role=db", "member=a")
	n.volume("b", "role=db", "member=b")
	n.Berth(claimOn(n.dir("members/${member}"), "--volume-name-tag", "member", "--once")...).Expect(0)
	if members := testenv.Value(os.ReadDir(n.dir("members"))); len(members) != 1 {
		t.Fatalf("the directories are %v", members)
	}
}
