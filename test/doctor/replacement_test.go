package doctor

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func (sh doctorShell) tag(id, key, value string) {
	sh.T.Helper()
	sh.ec2("CreateTags", "ResourceId.1="+id, "Tag.1.Key="+url.QueryEscape(key), "Tag.1.Value="+url.QueryEscape(value))
}

func (sh doctorShell) untag(id, key string) {
	sh.T.Helper()
	sh.ec2("DeleteTags", "ResourceId.1="+id, "Tag.1.Key="+url.QueryEscape(key))
}

func TestTwinsAreFoundByNameAndByClaim(t *testing.T) {
	sh := diskShell(t)
	for _, name := range []string{"one", "other"} {
		sh.tag(sh.ForeignVolume(name, 1, false), "Name", "web") // as another tool names a fleet's disks
	}
	data, twin := sh.MountNew("data").ID, sh.ForeignVolume("twin", 1, false)
	sh.healthy()

	sh.tag(twin, "Name", "data")
	testenv.Mentions(t, sh.finds("twin-volume", data, "--here").Summary, data, twin)
	if found := sh.findings().Findings; len(found) != 2 {
		t.Fatalf("want a finding on each twin: %+v", found)
	}
	sh.tag(twin, "Name", "data-old")
	sh.healthy()

	sh.startAgent("db: {tags: {role: db}, dir: DIR/db, create: {size: 1}}")
	claimed := testenv.JSON[struct{ Volume string }](sh.Berth("wait", "db", "--json").Expect(0)).Volume
	sh.healthy("--here")
	sh.tag(twin, "role", "db")
	testenv.Mentions(t, sh.finds("twin-volume", claimed, "--here").Summary, `"role"="db"`, twin)
}

func TestEachStageOfAnUnfinishedMoveIsFoundOnce(t *testing.T) {
	sh := cloudShell(t)
	old := sh.create("data")
	ahead := sh.JSON("snapshot", old).ID
	successor := sh.create("successor", "--snapshot", ahead)
	sh.healthy()
	isFoundOn := func(id string, mayAbort bool) {
		t.Helper()
		all := sh.findings().Findings
		if len(all) != 1 || all[0].Kind != "unfinished-replacement" || all[0].Volume != id {
			t.Fatalf("want one finding, on %s: %+v", id, all)
		}
		found := all[0]
		testenv.Mentions(t, found.Remedy, "berth move", "same flags")
		if strings.Contains(lines(found.Commands), "--abort") != mayAbort {
			t.Fatalf("the commands are %q", found.Commands)
		}
	}

	sh.tag(ahead, volume.TagCopyAhead, "attempt")
	isFoundOn(old, true)
	sh.tag(old, volume.TagFence, "attempt move")
	isFoundOn(old, true)
	sh.tag(successor, volume.TagPending, "attempt")
	sh.tag(successor, volume.TagReplaces, ahead+" "+old)
	sh.tag(successor, "Name", "data")
	isFoundOn(old, true)

	sh.tag(old, volume.TagReplacedBy, successor)
	isFoundOn(old, false)
	sh.untag(old, volume.TagFence)
	isFoundOn(successor, false)
	sh.untag(successor, volume.TagPending)
	isFoundOn(old, false)

	sh.ec2("DeleteSnapshot", "SnapshotId="+ahead)
	sh.Berth("doctor").Expect(0, "retired for "+successor)
}

func TestTheRemedyEndsAKilledMoveAndAFinishedOneIsHealthy(t *testing.T) {
	sh := cloudShell(t)
	old := sh.create("data")
	sh.attach(old, sim.LocalXen, "/dev/sdf")
	move := sh.Start("move", "data", "--encrypted", "--yes", "--wait", "5m")
	move.Await("the fence", func() bool { v, _ := sh.Volume(old); return v.Tags[volume.TagFence] != "" })
	move.Kill()
	sh.follow(sh.finds("unfinished-replacement", old))
	sh.healthy()

	sh.detach(old)
	sh.Berth("move", "data", "--encrypted", "--yes").Expect(0)
	sh.Berth("doctor").Expect(0, "retired for", "No findings in 2 volumes")

	sh = sh.on(sim.LocalXen).laptop() // which does not remember having just lifted the fence
	all := sh.Volumes()
	successor := all[slices.IndexFunc(all, func(v sim.Volume) bool { return v.Tags["Name"] == "data" })]
	sh.tag(old, volume.TagFence, successor.Tags[volume.TagCreatedIn]+" move") // as a kill just after the switch leaves it
	sh.Berth("doctor").Expect(1, "`berth move data`", "too late for --abort")
	sh.Berth("doctor", old).Expect(1, "`berth move "+old+"`")
	sh.Berth("move", old, "--encrypted", "--yes").Expect(0)
	sh.healthy()
}
