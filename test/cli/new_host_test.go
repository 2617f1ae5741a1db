package cli

import (
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
)

func TestABootScriptOnANewHostCreatesNothingUnderAMistypedName(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	id := sh.JSON("mount", "orders-1", dir, "--create", "--size", "1").ID
	sh.Berth("unmount", dir).Expect(0)
	replacement := sh.As(sim.LocalXen)
	for _, name := range []string{"ordres-1", "orders-"} {
		replacement.Berth("mount", name, dir, "--create", "--size", "1").Expect(3, id, `"orders-1"`)
	}
	replacement.Berth("mount", "orders-2", dir, "--create", "--size", "1").Expect(0, "new ext4")
}

func TestABootScriptMakesNoNewVolumeAfterAnotherToolsVolumeIsRenamed(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.World.ForeignVolume("data", 1, false), sh.Path("data")
	sh.Berth("mount", "data", dir, "--create", "--size", "1", "--assume-new").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("modify", id, "--tag", "Name=archive", "--read-lag=100ms").Expect(0)
	sh.As(sim.LocalXen).Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id, "--untag berth:mounted-by")
}

func TestABootScriptThatWaitedForAVolumeMakesNoEmptyOneOnceThatIsGone(t *testing.T) {
	sh := diskShell(t)
	holder, there, dir := sh.As(sim.LocalXen), sh.Path("there"), sh.Path("here")
	id := holder.JSON("mount", "data", there, "--create", "--size", "1").ID
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(1, "is attached to")
	holder.Berth("unmount", there).Expect(0)
	holder.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(0, "new ext4")
}
