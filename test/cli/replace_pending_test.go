package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// killedOncePending kills a restore or a move once its successor exists, and returns that.
func killedOncePending(sh testenv.Shell, args ...string) (id string) {
	running := sh.Start(append(args, "--encrypted", "--yes", "--key-settle=1m")...)
	running.Await("the successor", func() bool {
		for _, v := range liveVolumes(sh) {
			if v.Tags[volume.TagPending] != "" && v.State == sim.Available {
				id = v.ID
			}
		}
		return id != ""
	})
	running.Kill()
	return id
}

func TestAPendingVolumeThatAnotherToolHasAttachedIsKept(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("unmount", "data").Expect(0)
	pending, other := killedOncePending(sh, "move", "data"), sh.Add(sim.InstanceSpec{})
	testenv.Value(sh.Client(other).Attach(t.Context(), ebs.AttachRequest{Volume: volume.ID(pending), Instance: volume.InstanceID(other)})) // as a CSI controller does
	sh.Must(sh.StopInstance(other))
	sh.Berth("move", "data", "--encrypted", "--yes").Expect(3, pending, "by another tool")
	sh.Berth("move", "data", "--abort", "--yes").Expect(3, pending, "no fence is left")
	hasAttachments(sh, pending, 1)
}

func TestAnAbortKeepsTheLastCopyOfADeletedVolume(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	snapshot := sh.JSON("snapshot", id).ID
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("delete", id, "--yes").Expect(0)
	pending := killedOncePending(sh, "restore", "data")
	sh.Berth("delete", snapshot, "--yes").Expect(0)
	sh.Berth("restore", "data", "--abort", "--yes").Expect(3, "the last copy", "--untag "+volume.TagPending)
	sh.Berth("modify", pending, "--untag", volume.TagPending).Expect(0)
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
	sh.Shows("data", "data")
}

func TestAMoveWhoseOldVolumeIsDeletedKeepsWhatItHasMadeOfIt(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data").ID
	sh.Berth("unmount", "data").Expect(0)
	move := sh.Start("move", "data", "--encrypted", "--yes", "--key-settle=3s")
	move.Await("the successor", func() bool { return len(liveVolumes(sh)) == 2 })
	sh.Must(sh.Client(sh.Self).Delete(t.Context(), volume.ID(id)))
	move.Wait().Expect(1, "something else has deleted it", "berth restore "+id)
	replace(sh, "restore", id)
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
	sh.Shows("data", "data")
}

func TestAPendingVolumeIsNamedBeforeItIsDeletedAndKeptIfItHasASnapshot(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("unmount", "data").Expect(0)
	pending := killedOncePending(sh, "move", "data")
	for _, flag := range []string{"--abort", "--encrypted"} {
		sh.Berth("move", "data", flag, "--dry-run").Expect(0, "delete: "+pending, "anything that another tool has written")
	}
	snapshot := sh.JSON("snapshot", pending).ID
	sh.Berth("move", "data", "--abort", "--yes").Expect(3, pending, snapshot, "no fence is left")
	sh.Berth("move", "data", "--encrypted", "--yes").Expect(0, pending, "left over")
	if v, _ := sh.Volume(pending); v.State != sim.Available {
		t.Fatalf("the used successor is %+v", v)
	}
}

func TestACopyAheadIsABackupOnceItsVolumeIsDeleted(t *testing.T) {
	sh := quickShell(t)
	dir, holder := sh.Path("data"), newHost(sh)
	id := holder.MountNew("data").ID
	move := sh.Start("move", "data", "--encrypted", "--yes", "--wait", "5m")
	move.Await("the fence", func() bool { v, _ := sh.Volume(id); return v.Tags[volume.TagFence] != "" })
	move.Kill()
	ahead := sh.Snapshots()[len(sh.Snapshots())-1].ID
	holder.Berth("unmount", dir).Expect(0)
	for _, v := range liveVolumes(sh) {
		sh.Must(sh.Client(sh.Self).Delete(t.Context(), volume.ID(v.ID)))
	}
	next := newHost(sh)
	next.Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, ahead, "berth restore data")
	next.Berth("doctor").Expect(0)
	next.Berth("delete", ahead, "--dry-run").Expect(0, "its only snapshot")
	replace(next, "restore", "data")
	next.Berth("mount", "data", dir).Expect(0)
	next.Shows("data", "data")
	next.Berth("snapshots", "data").Expect(0, ahead)
}

func TestALeftOverSuccessorHasNoSayInARestoreAfterADelete(t *testing.T) {
	for _, operation := range []string{"restore", "move"} {
		t.Run(operation, func(t *testing.T) {
			sh := quickShell(t)
			dir, id := sh.Path("data"), sh.MountNew("data").ID
			sh.JSON("snapshot", id)
			pending := killedOncePending(sh, operation, "data") // a move's is its trial
			sh.JSON("snapshot", pending)
			sh.Berth("delete", id, "--snapshot-first", "--yes").Expect(3, "fenced")
			sh.Berth(operation, "data", "--abort", "--yes").Expect(3, pending)
			sh.Must(os.WriteFile(dir+"/latest", nil, 0o600))
			sh.Berth("unmount", dir).Expect(0)
			sh.Berth("delete", id, "--snapshot-first", "--yes").Expect(0)

			replace(sh, "restore", "data")
			sh.Berth("mount", "data", dir).Expect(0)
			testenv.Value(os.Stat(dir + "/latest"))
		})
	}
}

func TestAKeptLeftOverDoesNotHideLaterVolumes(t *testing.T) {
	sh := quickShell(t)
	dir, first := sh.Path("data"), sh.MountNew("data").ID
	sh.JSON("snapshot", first)
	sh.JSON("snapshot", killedOncePending(sh, "restore", "data"))
	second := replace(sh, "restore", "data")[0].ID
	replace(sh, "move", "data", "--size", "2", "--encrypted")
	sh.Berth("delete", first, "--yes").Expect(0)
	sh.Berth("delete", second, "--yes").Expect(0)
	sh.Berth("snapshot", "data").Expect(0)
	comesBackWithLatest(sh, dir)
}

func TestALeftOverThatWasMadeOrdinaryIsNoSuccessor(t *testing.T) {
	for _, byBerth := range []bool{true, false} {
		t.Run(fmt.Sprint(byBerth), func(t *testing.T) {
			sh := quickShell(t)
			sh.JSON("snapshot", sh.MountNew("data").ID)
			pending := killedOncePending(sh, "restore", "data")
			sh.JSON("snapshot", pending)
			sh.Berth("restore", "data", "--abort", "--yes").Expect(3, pending)
			if byBerth {
				sh.Berth("modify", pending, "--untag", volume.TagPending).Expect(0)
			} else {
				sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(pending), nil, []string{volume.TagPending}))
			}
			sh.Berth("delete", pending, "--snapshot-first", "--yes").Expect(0)
			comesBackWithLatest(sh, sh.Path("data"))
		})
	}
}

func comesBackWithLatest(sh testenv.Shell, dir string) {
	sh.Must(os.WriteFile(dir+"/latest", nil, 0o600))
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("delete", "data", "--snapshot-first", "--yes").Expect(0)
	replace(sh, "restore", "data")
	sh.Berth("mount", "data", dir).Expect(0)
	testenv.Value(os.Stat(dir + "/latest"))
}

func TestARestoreAfterADeleteIsRefusedFirstWhileAKeptVolumeHasDoneThat(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("delete", "data", "--snapshot-first", "--yes").Expect(0)
	pending := killedOncePending(sh, "restore", "data")
	sh.JSON("snapshot", pending)
	sh.Berth("restore", "data", "--dry-run").Expect(3, pending, "--untag "+volume.TagPending)
	sh.Berth("delete", pending, "--yes").Expect(0)
	replace(sh, "restore", "data")
}
