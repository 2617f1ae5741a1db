package cli

import (
	"testing"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// In these stories the directory's own volume is still attached when a script asks for another.

func bootLine(sh testenv.Shell, name, dir string, flags ...string) []string {
	return append([]string{"mount", name, sh.Path(dir), "--create", "--size", "1"}, flags...)
}

// whileStillAttached has a host run the first part, which leaves its volumes attached and not mounted, and another mount next.
func whileStillAttached(t *testing.T, first func(testenv.Shell), next func(testenv.Shell)) {
	group := sim.InstanceSpec{Tags: sim.Tags{volume.TagAutoScalingGroup: "db"}}
	for name, nextHost := range map[string]func(old testenv.Shell) testenv.Shell{
		"on the same host":         func(old testenv.Shell) testenv.Shell { return old },
		"in a rolling replacement": func(old testenv.Shell) testenv.Shell { return old.As(old.Add(group)) },
		"on a stopped instance": func(old testenv.Shell) testenv.Shell {
			old.Must(old.StopInstance(old.Self))
			return newHost(old)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sh := quickShell(t)
			sh = sh.As(sh.Add(group))
			first(sh)
			next(nextHost(sh))
		})
	}
}

func TestSwappedLinesAreRefusedWhileTheirVolumesAreStillAttached(t *testing.T) {
	whileStillAttached(t, func(sh testenv.Shell) {
		for _, name := range []string{"data", "wal"} {
			sh.MountNew(name)
			sh.Berth("unmount", name, "--keep-attached").Expect(0)
		}
	}, func(sh testenv.Shell) {
		sh.Berth(bootLine(sh, "wal", "data", "--wait", "5s")...).Expect(3, "would take the place of")
	})
}

func TestAnOldDrillIsRefusedWhileItsOriginalIsStillAttached(t *testing.T) {
	whileStillAttached(t, func(sh testenv.Shell) {
		sh.MountNew("data")
		sh.Berth("create", "drill", "--snapshot", sh.JSON("snapshot", "data", "--name", "early").ID).Expect(0)
		write(sh, "data", "later")
		sh.Berth("snapshot", "data", "--name", "later").Expect(0)
		sh.Berth("unmount", "data", "--keep-attached").Expect(0)
	}, func(sh testenv.Shell) {
		sh.Berth(bootLine(sh, "drill", "data")...).Expect(3, "has a later snapshot")
	})
}

func TestANewHostCreatesNothingBesideTheDirectorysXFSVolumeThatIsAttachedToIt(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("data", "--fs", "xfs").ID
	sh.Berth("unmount", "data").Expect(0)
	next := newHost(sh)
	testenv.Value(sh.Client(sim.Local).Attach(t.Context(), ebs.AttachRequest{Volume: volume.ID(id), Instance: sh.InstanceID(next.Self)}))
	next.Berth(bootLine(sh, "orders", "data")...).Expect(3, id, "is attached here")
}

func TestAGroupsMemberThatHasUnmountedCreatesNothingUnderAnEditedName(t *testing.T) {
	sh := quickShell(t)
	sh = sh.As(sh.Add(sim.InstanceSpec{Tags: sim.Tags{volume.TagAutoScalingGroup: "db"}}))
	id := sh.MountNew("data").ID
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth(bootLine(sh, "orders", "data")...).Expect(3, id, "--assume-new")
}

func TestNothingIsCreatedWhileTheInstancesGroupCannotBeRead(t *testing.T) {
	sh := quickShell(t)
	sh.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeInstances", Code: "AuthFailure", Count: 1})
	if result := sh.Berth(bootLine(sh, "orders", "data")...); result.Status == 0 || len(sh.Volumes()) > 0 {
		t.Errorf("got %+v, and the volumes %v", result, sh.Volumes())
	}
}

func TestAScriptDoesNotMakeOneVolumeAgainBesideAnothersData(t *testing.T) {
	sh := quickShell(t)
	data := sh.MountNew("data").ID
	sh.MountNew("wal")
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("unmount", "wal").Expect(0)
	sh.Berth("delete", "wal", "--yes").Expect(0)
	next := newHost(sh)
	next.Berth(bootLine(sh, "data", "data")...).Expect(0)
	next.Berth(bootLine(sh, "wal", "wal")...).Expect(3, data, "--assume-new")
	next.Berth(bootLine(sh, "wal", "wal", "--assume-new")...).Expect(0, "new ext4")
}

func TestAMountThatHasWaitedChecksAgain(t *testing.T) {
	t.Run("a switchover", func(t *testing.T) {
		sh := quickShell(t)
		sh.MountNew("data")
		next := sh.JSON("create", "next", "--snapshot", sh.JSON("snapshot", "data").ID).ID
		sh.Berth("unmount", "data", "--keep-attached").Expect(0)
		standby := newHost(sh).Start(bootLine(sh, "data", "data", "--wait", "1m")...)
		standby.AwaitLog("waiting")
		sh.Berth(bootLine(sh, "next", "data", "--confirm", next)...).Expect(0)
		sh.Berth("unmount", "next").Expect(0)
		sh.Berth("detach", "data", "--yes").Expect(0)
		standby.Wait().Expect(3, "gone on with "+next)
	})
	t.Run("swapped lines", func(t *testing.T) {
		sh := quickShell(t)
		sh.MountNew("data")
		sh.MountNew("wal")
		sh.Berth("unmount", "data", "--keep-attached").Expect(0)
		second, line := newHost(sh), bootLine(sh, "wal", "data", "--wait", "1m")
		standby := second.Start(line...)
		standby.AwaitLog("waiting")
		sh.Berth("detach", "data", "--yes").Expect(0)
		sh.Berth("unmount", "wal").Expect(0)
		standby.Wait().Expect(3, "would take the place of")
		second.Berth(line...).Expect(3, "would take the place of")
	})
}
