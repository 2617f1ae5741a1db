package cli

import (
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
