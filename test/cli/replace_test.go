package cli

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

type replaced struct {
	Volumes []struct {
		testenv.Document
		Replaced string
	}
}

func quickShell(t *testing.T) testenv.Shell {
	return diskShell(t).Keeping("BERTH_READ_LAG=100ms", "BERTH_KEY_SETTLE=100ms")
}

// replace runs a restore or a move, and returns the new volumes.
func replace(sh testenv.Shell, args ...string) (successors []sim.Volume) {
	sh.T.Helper()
	for _, each := range testenv.JSON[replaced](sh.Berth(append(args, "--yes", "--json")...).Expect(0)).Volumes {
		v, _ := sh.Volume(each.ID)
		successors = append(successors, v)
	}
	return successors
}

func write(sh testenv.Shell, dir, text string) {
	sh.T.Helper()
	defer testenv.PauseForks()()
	sh.Must(os.WriteFile(sh.Path(dir+"/marker"), []byte(text), 0o600))
}

func liveVolumes(sh testenv.Shell) []sim.Volume {
	return slices.DeleteFunc(sh.Volumes(), func(v sim.Volume) bool { return v.State == sim.Deleting || v.State == sim.Deleted })
}

// isSettled ends the test if an attempt has left a fence, an unused volume or a copy.
func isSettled(sh testenv.Shell, volumes int) {
	sh.T.Helper()
	live := liveVolumes(sh)
	if len(live) != volumes || slices.ContainsFunc(live, func(v sim.Volume) bool { return v.Tags["berth:fence"]+v.Tags["berth:pending"] != "" }) {
		sh.T.Fatalf("the volumes are %+v, want %d with no attempt", live, volumes)
	}
	for _, s := range sh.Snapshots() {
		if s.Tags["berth:copy-ahead"] != "" {
			sh.T.Fatalf("%+v is left over", s)
		}
	}
}

func TestARestoreKeepsAllButTheDataAndCanBeUndone(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh = sh.Keeping("BERTH_READ_LAG=100ms")
		old := sh.MountNew("data", "--size", "10", "--iops", "4000", "--throughput", "200", "--tag", "role=db", "--options", "nosuid,data=journal").ID
		snapshot := sh.JSON("snapshot", "data", "--name", "good", "--tag", "keep=30d").ID
		write(sh, "data", "damaged")

		sh.Berth("restore", "data").Expect(3, "not confirmed", "unmount: "+sh.Path("data"), snapshot, "Downtime")
		sh.Berth("restore", "data", "--dry-run").Expect(0, "switch: retire "+old)
		isSettled(sh, 1)

		v := replace(sh, "restore", sh.Path("data"))[0]
		sh.Shows("data", "data")
		if v.Tags["Name"] != "data" || v.Tags["role"] != "db" || v.Tags["keep"] != "" || v.SizeGiB != 10 || v.IOPS != 4000 || v.Throughput != 200 || v.SnapshotID != snapshot {
			sh.T.Fatalf("the new volume is %+v", v)
		}
		if retired, _ := sh.Volume(old); retired.Tags["Name"] == "data" || retired.Tags["role"] != "" || retired.Tags["berth:replaced-by"] != v.ID || len(retired.Attachments) > 0 {
			sh.T.Fatalf("the old volume is %+v", retired)
		}
		sh.Berth("mount", "data", sh.Path("data"), "--create", "--size", "10", "--options", "nosuid,data=journal").Expect(0, "already mounted")
		sh.Berth("mount", old, sh.Path("old")).Expect(3, "retired", v.ID)

		sh.Berth("snapshot", old, "--name", "last-of-"+old).Expect(0)
		sh.Berth("restore", "data", "--dry-run").Expect(0, snapshot)
		sh.Berth("restore", v.ID, "--from", "last-of-"+old, "--yes").Expect(0, "To go back", "berth delete "+v.ID)
		sh.Shows("data", "damaged")
		isSettled(sh, 3)
		if plan := sh.Berth("restore", "data", "--dry-run").Expect(0).Stdout; strings.Contains(plan, snapshot) {
			sh.T.Errorf("a further restore passes over the snapshot that the volume was made from:\n%s", plan)
		}
	})
}

func TestSeveralVolumesAreRestoredFromOneGroup(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.MountNew("wal")
	single := sh.JSON("snapshot", "wal").ID
	sh.Berth("restore", "data", "wal", "--yes").Expect(1, "no complete group")
	sh.Berth("restore", "data", "wal", "--from", single, "--yes").Expect(2, "in no group")
	sh.Berth("snapshot", "data", "wal").Expect(0)
	sh.Berth("restore", "data", "--dry-run").Expect(3, "NOT restored")
	for round := range 2 {
		write(sh, "data", "later")
		write(sh, "wal", "later")
		sh.Berth("snapshot", "wal").Expect(0)
		replace(sh, "restore", "data", "wal")
		sh.Shows("data", "data")
		sh.Shows("wal", "wal")
		isSettled(sh, 4+2*round)
	}
	write(sh, "data", "last")
	write(sh, "wal", "last")
	goBack(sh, sh.Berth("restore", "data", "wal", "--yes").Expect(0).Stdout)
	sh.Shows("data", "last")
	sh.Shows("wal", "last")
}

func TestARestoreBringsADeletedVolumeBack(t *testing.T) {
	sh := quickShell(t)
	for _, name := range []string{"data", "wal"} {
		sh.MountNew(name, "--size", "8", "--type", "io2", "--iops", "500", "--encrypted", "--tag", "role="+name)
	}
	sh.Berth("snapshot", "data", "wal").Expect(0)
	for _, name := range []string{"data", "wal"} {
		sh.Berth("unmount", name).Expect(0)
		sh.Berth("delete", name, "--yes").Expect(0)
	}
	for _, v := range replace(sh, "restore", "data", "wal") {
		if name := v.Tags["Name"]; v.Tags["role"] != name || v.Type != "io2" || v.IOPS != 500 || v.SizeGiB != 8 || v.Key == "" || v.Zone != sim.Zone {
			t.Fatalf("the volume is %+v", v)
		}
		sh.Berth("mount", v.Tags["Name"], sh.Path(v.Tags["Name"])).Expect(0)
		sh.Shows(v.Tags["Name"], v.Tags["Name"])
	}
	isSettled(sh, 2)
}

func TestARestoreByNameBringsBackTheVolumeThatHadTheNameLast(t *testing.T) {
	for name, later := range map[string]func(testenv.Shell){
		"deleted with a last snapshot": func(sh testenv.Shell) { sh.Berth("delete", "data-old", "--snapshot-first", "--yes").Expect(0) },
		"still backed up":              func(sh testenv.Shell) { sh.Berth("snapshot", "data-old").Expect(0) },
	} {
		t.Run(name, func(t *testing.T) {
			sh := quickShell(t)
			sh.MountNew("data")
			sh.MountNew("next")
			sh.Berth("snapshot", "data").Expect(0)
			sh.Berth("unmount", "data").Expect(0)
			sh.Berth("unmount", "next").Expect(0)
			sh.Berth("modify", "data", "--tag", "Name=data-old").Expect(0)
			id := sh.JSON("modify", "next", "--tag", "Name=data").ID
			sh.Berth("mount", "data", sh.Path("data"), "--confirm", id).Expect(0)
			sh.Berth("snapshot", "data", "--name", "current").Expect(0)
			later(sh)
			sh.Berth("unmount", "data").Expect(0)
			sh.Berth("delete", id, "--yes").Expect(0)
			sh.Berth("restore", "data", "--yes").Expect(0, id)
			sh.Berth("mount", "data", sh.Path("data")).Expect(0)
			sh.Shows("data", "next")
		})
	}
}

func TestARestoreByNameDoesNotChooseACopyThatWasNeverMounted(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	early := sh.JSON("snapshot", "data", "--name", "early").ID
	write(sh, "data", "later")
	later := sh.JSON("snapshot", "data", "--name", "later").ID
	sh.Berth("unmount", "data").Expect(0)
	twin := sh.JSON("create", "twin", "--snapshot", early).ID
	original, _ := sh.Volume(id)
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), volume.ID(twin), volume.Tags(original.Tags), []string{volume.TagRestoredFrom})) // as a backup tool would make it
	sh.Berth("snapshot", twin, "--name", "of-the-twin").Expect(0)
	sh.Berth("delete", twin, "--yes").Expect(0)
	sh.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("restore", "data", "--yes").Expect(3, later, "--from")
	sh.Berth("restore", "data", "--from", later, "--yes").Expect(0)
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
	sh.Shows("data", "later")
}

func TestADeletedVolumeIsRestoredByANameThatItGotAfterItsLastSnapshot(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Berth("snapshot", "data").Expect(0)
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("modify", "data", "--tag", "Name=orders").Expect(0)
	sh.Berth(bootLine(sh, "orders", "data")...).Expect(0)
	sh.Berth("unmount", "orders").Expect(0)
	sh.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("restore", "orders", "--yes").Expect(0, id)
	sh.Berth(bootLine(sh, "orders", "data")...).Expect(0)
	sh.Shows("data", "data")
}

func TestAMoveEncryptsAMountedVolumeWithEveryWrite(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data", "--fs", "xfs", "--type", "gp2")
	write(sh, "data", "unsynced")
	v := replace(sh, "move", "data", "--encrypted", "--type", "gp3", "--size", "2")[0]
	if sh.Shows("data", "unsynced"); v.Key == "" || v.Type != "gp3" || v.Throughput != 128 {
		t.Fatalf("the new volume is %+v", v)
	}
	holdsGiB(sh, "data", 2)
	sh.Berth("move", "data", "--encrypted").Expect(0, "already as asked")
	isSettled(sh, 2)
}

func TestAMoveToAnotherZoneWaitsForTheInstanceThatHasTheVolume(t *testing.T) {
	sh := quickShell(t)
	const zone = "us-east-1b"
	old, far := sh.MountNew("data").ID, sh.As(sh.Add(sim.InstanceSpec{Zone: zone}))
	far.Berth("move", "data", "--zone", zone, "--yes").Expect(1, "is attached to", "--wait")
	far.Berth("move", "data", "--zone", zone, "--yes", "--wait", "1s").Expect(1, "after 1s", old+" can be used as before")
	isSettled(sh, 1)

	move := far.Start("move", "data", "--zone", zone, "--yes", "--wait", "1m")
	move.AwaitLog("sudo berth unmount " + old)
	mount := far.Start("mount", "data", sh.Path("far"), "--wait", "1m")
	write(sh, "data", "to the last")
	sh.Berth("unmount", old).Expect(0)
	move.Wait().Expect(0, "has replaced "+old)
	mount.Wait().Expect(0)
	sh.Shows("far", "to the last")
	isSettled(sh, 2)
}

func TestARestoreLeavesALostZone(t *testing.T) {
	sh := quickShell(t)
	const zone = "us-east-1b"
	old, far := sh.MountNew("data").ID, sh.As(sh.Add(sim.InstanceSpec{Zone: zone}))
	sh.Berth("snapshot", "data").Expect(0)
	sh.Fault(sim.Fault{Kind: sim.StuckDetach})
	far.Berth("restore", "data", "--zone", zone, "--leave-attached", "--yes").Expect(0, "stays attached")
	far.Berth("mount", "data", sh.Path("far")).Expect(0)
	sh.Shows("far", "data")
	sh.Berth("mount", old, sh.Path("data")).Expect(3, "retired")
	far.Berth("doctor", old).Expect(1, "is retired, and")
}

func TestWhatCannotWorkIsRefusedBeforeAnythingIsStopped(t *testing.T) {
	sh := quickShell(t)
	id, other := sh.MountNew("data", "--size", "2").ID, sh.As(sim.LocalXen).MountNew("other").ID
	foreign := sh.JSON("snapshot", other).ID
	sh.Berth("restore", "data", "--yes").Expect(1, "no completed snapshot")
	sh.Berth("snapshot", "data").Expect(0)
	before, _ := sh.Volume(id)
	refused := func(status int, words string, args ...string) {
		t.Helper()
		sh.Berth(append(args, "--yes")...).Expect(status, words)
		sh.Must(sh.ClearFaults())
		isSettled(sh, 2)
		sh.Shows("data", "data")
		if v, _ := sh.Volume(id); !slices.Equal(v.Attachments, before.Attachments) {
			t.Fatalf("%v detached the volume", args)
		}
	}
	refused(2, "only volumes of one instance", "move", "data", "other", "--encrypted")
	refused(3, "is a snapshot of "+other, "restore", "data", "--from", foreign)
	refused(2, "cannot be smaller", "move", "data", "--size", "1", "--encrypted")
	refused(2, "named twice", "restore", "data", id)
	refused(2, "--zone", "move", "data")
	refused(2, "has no zone", "move", "data", "--zone", "us-east-1z")
	refused(1, "no volume", "move", "dta", "--encrypted")
	refused(1, "no snapshot of one", "restore", "dta")
	refused(1, "does not exist", "move", "data", "--kms-key", "alias/missing")
	for _, action := range []string{"CreateTags", "DeleteTags", "CreateSnapshot", "CreateVolume", "DetachVolume", "AttachVolume", "DescribeInstances", "DeleteVolume"} {
		sh.Fault(sim.Fault{Kind: sim.Deny, Action: action})
		if action == "DeleteVolume" { // only the trial shows it, which is then left over
			sh.Berth("move", "data", "--encrypted", "--yes").Expect(1, "ec2:DeleteVolume", "--abort")
			sh.Must(sh.ClearFaults())
			refused(0, "can be used as before", "move", "data", "--abort", "--yes")
			continue
		}
		refused(1, "ec2:"+action, "move", "data", "--size", "9")
	}
	for _, command := range []string{"move", "restore"} {
		sh.Fault(sim.Fault{Kind: sim.Fail, Action: "CreateVolume", Code: "VolumeLimitExceeded"})
		refused(1, id+" can be used as before", command, "data", "--encrypted")
		sh.Fault(sim.Fault{Kind: sim.Vanish, After: 500 * time.Millisecond})
		refused(1, id+" can be used as before", command, "data", "--encrypted", "--key-settle=1s")
	}
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/no-grant", Access: sim.KeyNoGrant}))
	refused(1, id+" can be used as before", "move", "data", "--kms-key", "alias/no-grant")
	quota := len(sh.Snapshots()) + 1
	sh.Set(func(s *sim.Settings) { s.SnapshotQuota = quota })
	refused(1, "SnapshotLimitExceeded", "move", "data", "--encrypted")
	file, err := os.Open(sh.Path("data/marker"))
	sh.Must(err)
	defer file.Close()
	refused(1, "is busy", "restore", "data")
}

func TestAFailureAfterTheStopPutsTheOldVolumeBack(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	write(sh, "data", "kept")
	stopUntil(sh, sim.Fault{Kind: sim.FailedSnapshot}, "move", "data", "--encrypted").Expect(1, id+" can be used as before", "failed")
	sh.Shows("data", "kept")
	if isSettled(sh, 1); len(sh.Snapshots()) > 0 {
		t.Fatalf("the snapshots are %+v", sh.Snapshots())
	}
}

func TestAnInterruptOrAnAbortPutsEverythingBack(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Set(func(s *sim.Settings) { s.Snapshot = time.Second })
	stopped := func() *testenv.Process {
		move := sh.Start("move", "data", "--encrypted", "--yes")
		move.Await("the detach", func() bool { v, _ := sh.Volume(id); return len(v.Attachments) == 0 })
		return move
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // under nohup, berth would otherwise inherit that the signal is ignored
	defer signal.Stop(hangups)
	hungUp := stopped()
	hungUp.Signal(syscall.SIGHUP)
	hungUp.Wait().Expect(1, id+" can be used as before")
	sh.Shows("data", "data")
	isSettled(sh, 1)

	stopped().Kill()
	sh.Berth("mount", "data", sh.Path("data")).Expect(1, "fenced", "--abort")
	sh.Berth("delete", id, "--yes").Expect(3, "fenced")
	sh.Berth("move", sh.Path("data"), "--abort").Expect(3, "lift the fence", "not confirmed")
	sh.Berth("snapshot", "data", "--tag", "berth:attempt=x").Expect(2, "reserved")
	sh.Berth("move", sh.Path("data"), "--abort", "--yes").Expect(0, "aborted")
	sh.Shows("data", "data")
	isSettled(sh, 1)
}

func TestThePrintedPolicyAllowsARestoreAndAMove(t *testing.T) {
	for name, flags := range map[string][]string{"unlimited": nil, "limited by a tag": {"--tag", "team=pay"}} {
		t.Run(name, func(t *testing.T) {
			sh := quickShell(t)
			limit(sh, flags...)
			for _, name := range []string{"data", "wal"} {
				sh.MountNew(name, "--tag", "team=pay", "--tag", "role="+name)
			}
			sh.Berth("snapshot", "data", "wal").Expect(0)
			replace(sh, "restore", "data", "wal")
			replace(sh, "move", "data", "wal", "--encrypted")
			sh.Shows("data", "data")
			isSettled(sh, 6)
			for _, v := range liveVolumes(sh) {
				if v.Tags["berth:replaced-by"] != "" {
					if v.Tags["role"] != "" {
						t.Fatalf("the retired volume has the tags %v", v.Tags)
					}
					sh.Berth("delete", v.ID, "--yes").Expect(0)
				}
			}
		})
	}
}

func TestASnapshotOfARetiredVolumeIsNotWhatADeletedNameComesBackFrom(t *testing.T) {
	sh := quickShell(t)
	first := sh.MountNew("data", "--tag", "role=db").ID
	sh.Berth("snapshot", "data").Expect(0)
	write(sh, "data", "damaged")
	second := replace(sh, "restore", "data")[0].ID
	write(sh, "data", "latest")
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("delete", second, "--snapshot-first", "--yes").Expect(0)
	sh.Berth("delete", first, "--snapshot-first", "--yes").Expect(0)
	sh.Berth("restore", first, "--yes").Expect(3, "was replaced by "+second)
	if v := replace(sh, "restore", "data")[0]; v.Tags["role"] != "db" {
		t.Fatalf("the volume is %+v", v)
	}
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
	sh.Shows("data", "latest")
}

func TestARetiredVolumeShowsANewHostThatItsNameOrClaimHadData(t *testing.T) {
	sh := quickShell(t)
	old, file := sh.MountNew("data").ID, sh.Path("agent.yaml")
	v := replace(sh, "move", "data", "--encrypted")[0]
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("delete", v.ID, "--yes").Expect(0)
	sh.Berth("delete", v.SnapshotID, "--yes").Expect(0)
	sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: data, dir: "+sh.Path("data")+", create: {size: 1}}}"), 0o600))
	sh.As(sim.LocalXen).Berth("mount", "data", sh.Path("data"), "--create", "--size", "1").Expect(3, old, v.ID)
	sh.As(sim.LocalXen).Berth("agent", "--once", "--config", file).Expect(3, old, v.ID)
}

// stopUntil runs a command that waits for a file to be closed, and so lets a fault begin just before the stop.
func stopUntil(sh testenv.Shell, fault sim.Fault, args ...string) testenv.Result {
	sh.T.Helper()
	file, err := os.Open(sh.Path("data/marker"))
	sh.Must(err)
	running := sh.Start(append(args, "--yes", "--wait", "1m")...)
	running.AwaitLog("now stop what uses")
	sh.Fault(fault)
	sh.Must(file.Close())
	defer func() { sh.Must(sh.ClearFaults()) }()
	return running.Wait()
}

func TestAMountThatFailsAfterTheSwitchIsFinishedByARerunOrUndone(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("snapshot", "data").Expect(0)
	noAttach := sim.Fault{Kind: sim.Deny, Action: "AttachVolume"}
	stopUntil(sh, noAttach, "restore", "data").Expect(1, "keeps its data", "run the same command again", "To go back")
	replace(sh, "restore", "data")
	sh.Shows("data", "data")
	isSettled(sh, 2)

	write(sh, "data", "plain")
	goBack(sh, stopUntil(sh, noAttach, "move", "data", "--encrypted").Expect(1).Stderr)
	sh.Shows("data", "plain")
	isSettled(sh, 4)
	if v, _ := sh.Volume(sh.JSON("mount", "data", sh.Path("data")).ID); v.Key != "" {
		t.Fatal("the volume did not go back to being plain")
	}
}

func goBack(sh testenv.Shell, output string) {
	sh.T.Helper()
	_, line, _ := strings.Cut(output, "To go back:")
	line, _, _ = strings.Cut(line, "\n")
	for command := range strings.SplitSeq(line, "&&") {
		sh.Berth(append(strings.Fields(command)[1:], "--yes")...).Expect(0)
	}
}

func TestAMountComesBackAfterAnotherMachineHasFinishedAKilledMove(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Set(func(s *sim.Settings) { s.Snapshot = 500 * time.Millisecond })
	move := sh.Start("move", "data", "--encrypted", "--yes")
	move.Await("the detach", func() bool { v, _ := sh.Volume(id); return len(v.Attachments) == 0 })
	move.Kill()
	replace(sh.As(sim.LocalXen), "move", "data", "--encrypted")
	replace(sh, "move", "data", "--encrypted")
	sh.Shows("data", "data")
	isSettled(sh, 2)
}

func TestARawDiskIsAttachedAgain(t *testing.T) {
	sh := quickShell(t)
	sh.Berth("create", "raw", "--size", "1").Expect(0)
	sh.Berth("attach", "raw").Expect(0)
	hasAttachments(sh, replace(sh, "move", "raw", "--encrypted")[0].ID, 1)
}

func TestADeletedNameDoesNotComeBackFromADrillThatHadItToo(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	own := sh.JSON("snapshot", id).ID
	sh.Berth("unmount", id).Expect(0)
	sh.Berth("delete", id, "--yes").Expect(0)
	drill := sh.JSON("create", "data", "--snapshot", own).ID
	sh.Berth("delete", drill, "--snapshot-first", "--yes").Expect(0)
	sh.Berth("restore", "data", "--yes").Expect(3, id, drill, "--from")
	if v := replace(sh, "restore", "data", "--from", own)[0]; v.SnapshotID != own {
		t.Fatalf("the volume is %+v", v)
	}
}

func TestNestedMountsAreMovedAndThenRestoredFromThatMove(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("mount", "wal", sh.Path("data/wal"), "--create", "--size", "1").Expect(0)
	write(sh, "data/wal", "log")
	replace(sh, "move", "wal", "data", "--encrypted")
	write(sh, "data/wal", "later")
	replace(sh, "restore", "data", "wal")
	sh.Shows("data", "data")
	sh.Shows("data/wal", "log")
}

func TestAnAbortFromAnotherMachineHasTheRunningMovePutItsMountBack(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Set(func(s *sim.Settings) { s.Snapshot = 2 * time.Second })
	move := sh.Start("move", "data", "--encrypted", "--yes")
	move.Await("the detach", func() bool { v, _ := sh.Volume(id); return len(v.Attachments) == 0 })
	sh.As(sim.LocalXen).Berth("move", "data", "--abort", "--yes").Expect(0)
	move.Wait().Expect(1, id+" can be used as before")
	sh.Shows("data", "data")
	isSettled(sh, 1)
}

func TestAGroupThatComesBackIsNotHalfUndoneWhenAReplyIsLost(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.MountNew("wal")
	sh.Berth("snapshot", "data", "wal").Expect(0)
	for _, name := range []string{"data", "wal"} {
		sh.Berth("unmount", name).Expect(0)
		sh.Berth("delete", name, "--yes").Expect(0)
	}
	restore := sh.Start("restore", "data", "wal", "--yes")
	sh.Fault(sim.Fault{Kind: sim.LoseReply, Action: "DeleteTags"})
	restore.AwaitLog("cannot go on")
	sh.Must(sh.ClearFaults())
	restore.Wait().Expect(0)
	isSettled(sh, 2)
}

func TestADeletedVolumeComesBackWithItsLatestData(t *testing.T) {
	for name, change := range map[string][]string{"after a rename": {"modify", "data", "--tag", "Name=orders"}, "after a move": {"move", "data", "--encrypted", "--yes"}} {
		t.Run(name, func(t *testing.T) {
			sh := quickShell(t)
			sh.MountNew("data")
			sh.Berth("snapshot", "data").Expect(0)
			write(sh, "data", "latest")
			if sh.Berth(change...).Expect(0); change[0] == "modify" {
				sh.Berth("snapshot", "orders").Expect(0)
			}
			id := sh.JSON("unmount", sh.Path("data")).ID
			sh.Berth("delete", id, "--yes").Expect(0)
			sh.Berth("mount", replace(sh, "restore", "data")[0].ID, sh.Path("data")).Expect(0)
			sh.Shows("data", "latest")
		})
	}
}

func TestASnapshotWithNothingInItIsNotRestoredOverAMount(t *testing.T) {
	sh := quickShell(t)
	empty := sh.JSON("snapshot", sh.JSON("create", "data", "--size", "1").ID).ID
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
	sh.Berth("restore", "data", "--from", empty, "--yes").Expect(3, "before anything was written")
	sh.Berth("move", "data", "--encrypted", "--dry-run", "--json").Expect(0, `"stakes"`)
	sh.Berth("move", "data", "--encrypted", "--yes", "--json").Expect(0, `"in-use"`)
}

func TestAKeyThatNoLongerAllowsAnAttachIsRefusedBeforeTheStop(t *testing.T) {
	sh := quickShell(t)
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/db"}))
	id := sh.MountNew("data", "--kms-key", "alias/db").ID
	sh.Berth("snapshot", "data").Expect(0)
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/db", Access: sim.KeyNoGrant}))
	sh.Berth("restore", "data", "--yes").Expect(1, id+" can be used as before")
	sh.Berth("move", "data", "--size", "2", "--yes").Expect(1, id+" can be used as before")
	sh.Shows("data", "data")
}

func TestAMoveFinishesOnceAClaimByIDHasTheNewOne(t *testing.T) {
	sh := quickShell(t)
	file, dir := sh.Path("agent.yaml"), sh.Path("db")
	claim := func(id string) {
		sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: "+id+", dir: "+dir+"}}"), 0o600))
		sh.Berth("agent", "--once", "--config", file).Expect(0)
	}
	old := sh.JSON("create", "db", "--size", "1").ID
	claim(old)
	sh.Berth("move", "db", "--encrypted", "--yes").Expect(1, "names "+old+" by its ID", "To go back")
	retired, _ := sh.Volume(old)
	claim(retired.Tags["berth:replaced-by"])
	sh.Berth("move", "db", "--encrypted", "--yes", "--timeout", "20s").Expect(0)
	isSettled(sh, 2)
}

func TestARestoreOfASingleSnapshotHeedsItsVolumesGroup(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.MountNew("wal")
	sh.Berth("snapshot", "data", "wal").Expect(0)
	single := sh.JSON("snapshot", "data").ID
	sh.Berth("restore", "data", "--dry-run").Expect(3, "NOT restored")
	sh.Berth("restore", "data", "--dry-run", "--allow-inconsistent").Expect(0, single, "NOT restored")
}

func TestAMoveWaitsOnItsKeyOnlyBeforeItStopsAnything(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	steps := sh.Berth("move", "data", "--encrypted", "--yes", "--verbose", "--key-settle=100ms").Expect(0).Stderr
	const wait = "under a key not yet known to work"
	if stopped := strings.LastIndex(steps, "unmount"); !strings.Contains(steps[:stopped], wait) || strings.Contains(steps[stopped:], wait) {
		t.Fatalf("the steps are %s", steps)
	}
}
