package doctor

import (
	"net/url"
	"strings"
	"testing"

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
	old, successor := sh.create("data"), sh.create("successor")
	ahead := sh.JSON("snapshot", old).ID
	sh.healthy()
	mayAbort := func(found finding, want bool) {
		t.Helper()
		testenv.Mentions(t, found.Remedy, "berth move", "same flags")
		if strings.Contains(lines(found.Commands), "--abort") != want {
			t.Fatalf("the commands are %q", found.Commands)
		}
	}

	sh.tag(ahead, volume.TagCopyAhead, "attempt")
	mayAbort(sh.finds("unfinished-replacement", old), true)
	sh.tag(old, volume.TagFence, "attempt move")
	mayAbort(sh.finds("unfinished-replacement", old), true)
	sh.tag(successor, volume.TagPending, "attempt "+old)
	sh.tag(successor, "Name", "data")
	mayAbort(sh.finds("unfinished-replacement", old), true)

	sh.tag(old, volume.TagReplacedBy, successor)
	found := sh.findings().Findings
	if len(found) != 1 || found[0].Volume != successor {
		t.Fatalf("want one finding, on %s: %+v", successor, found)
	}
	mayAbort(found[0], false)
	sh.untag(successor, volume.TagPending)
	mayAbort(sh.finds("unfinished-replacement", old), false)

	sh.ec2("DeleteSnapshot", "SnapshotId="+ahead)
	sh.Berth("doctor").Expect(0, "retired for "+successor)
}
