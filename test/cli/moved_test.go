package cli

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// A move changes nothing of what a volume has been to its service.

func TestACopyThatWasMovedBeforeItTookOverHasItsSwitchover(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("create", "next", "--snapshot", sh.JSON("snapshot", "data").ID).Expect(0)
	next, second := replace(sh, "move", "next", "--encrypted")[0].ID, newHost(sh)
	second.Berth(bootLine(sh, "next", "data")...).Expect(0)
	second.Berth("unmount", "next").Expect(0)
	newHost(sh).Berth(bootLine(sh, "data", "data")...).Expect(3, "gone on with "+next)
}

func TestAnOldDrillThatWasMovedIsStillOld(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("create", "drill", "--snapshot", sh.JSON("snapshot", "data", "--name", "early").ID).Expect(0)
	later := sh.JSON("snapshot", "data", "--name", "later").ID
	sh.Berth("unmount", "data").Expect(0)
	replace(sh, "move", "drill", "--encrypted")
	newHost(sh).Berth(bootLine(sh, "drill", "data")...).Expect(3, later)
}

func TestOneMemberIsNotRestoredBesideTheOthersSuccessor(t *testing.T) {
	for name, operation := range map[string][]string{"moved": {"move", "data", "wal", "--encrypted"}, "restored from that group": {"restore", "data", "wal"}} {
		t.Run(name, func(t *testing.T) {
			sh := quickShell(t)
			retired := sh.MountNew("data").ID
			sh.MountNew("wal")
			sh.Berth("snapshot", "data", "wal", "--name", "nightly").Expect(0)
			data := replace(sh, operation...)[0].ID
			sh.Berth("delete", retired, "--yes").Expect(0)
			sh.Berth("unmount", "wal").Expect(0)
			sh.Berth("delete", "wal", "--yes").Expect(0)
			newHost(sh).Berth(bootLine(sh, "wal", "wal", "--snapshot", "nightly")...).Expect(3, data, "has later data")
		})
	}
}

func TestALookAndAMoveDoNotKeepAVolumesTagsOnTheLooksDirectory(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Berth("unmount", "data").Expect(0)
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), volume.ID(id), nil, []string{volume.TagCreatedBy, volume.TagCreatedFor, volume.TagMountedBy, volume.TagMountedOn, volume.TagMountedSince}))
	looker := newHost(sh)
	looker.Berth("mount", "data", sh.Path("look")).Expect(0)
	looker.Berth("unmount", "data").Expect(0)
	moved := replace(sh, "move", "data", "--encrypted")[0].ID
	newHost(sh).Berth("mount", "data", sh.Path("service")).Expect(0)
	if v, _ := sh.Volume(moved); v.Tags[volume.TagMountedOn] != sh.Path("service") {
		t.Errorf("the tags are %v", v.Tags)
	}
}

func TestARetiredVolumeIsRefusedByItsIDThoughAToolPutsAllItsTagsBack(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Berth("unmount", "data").Expect(0)
	imported, _ := sh.Volume(id)
	successor := replace(sh, "move", "data", "--encrypted")[0].ID
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), volume.ID(id), volume.Tags(imported.Tags), []string{volume.TagReplacedBy}))
	newHost(sh).Berth("mount", id, sh.Path("data")).Expect(3, "was replaced by "+successor)
}

func TestARetiredVolumeIsRefusedByItsIDThoughItsSuccessorIsDeleted(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	imported, _ := sh.Volume(id)
	successor := replace(sh, "move", "data", "--encrypted")[0].ID
	later := sh.JSON("snapshot", "data").ID
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("delete", successor, "--yes").Expect(0)
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), volume.ID(id), volume.Tags(imported.Tags), []string{volume.TagReplacedBy}))
	newHost(sh).Berth("mount", id, sh.Path("data")).Expect(3, "was replaced by "+successor, later)
}

func TestARestoreTagsTheMountThatItMakes(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("snapshot", "data").Expect(0)
	id := replace(sh, "restore", "data")[0].ID
	if v, _ := sh.Volume(id); !strings.HasPrefix(v.Tags[volume.TagMountedSince], id) {
		t.Errorf("the tags are %v", v.Tags)
	}
}
