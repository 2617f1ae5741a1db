package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestNoOtherVolumeIsMountedOnAClaimsDirectory(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "")
	p.Stop().Expect(0)
	other := p.JSON("create", "other", "--size", "1").ID
	p.unmount(dir)
	p.Berth("mount", other, dir).Expect(3, id, "berth resume "+dir+" --volume "+other)
	p.Berth("unmount", id).Expect(0)
	p.Berth("mount", "new", dir+"/", "--create", "--size", "1").Expect(3, id)
	p.has()
	p.Berth("resume", dir, "--volume", other).Expect(0)
	p.Berth("mount", id, dir).Expect(3, other)
	p.Berth("mount", other, dir).Expect(0)
	p.Berth("unmount", dir).Expect(0)
	p.Berth("resume", dir, "--forget").Expect(0)
	p.Berth("mount", id, dir).Expect(0)
}

func TestAMountOnAnotherDirectoryLeavesTheHold(t *testing.T) {
	for _, mounted := range []bool{true, false} { // a hold of a volume that was not mounted is for every directory
		t.Run(fmt.Sprint("mounted=", mounted), func(t *testing.T) {
			p, id, dir := startOnMarkedVolume(t, nitro, "")
			p.Stop().Expect(0)
			if !mounted {
				p.unmount(dir)
			}
			p.Berth("unmount", id).Expect(0)
			p.Berth("mount", id, p.dir("look"), "--read-only").Expect(0)
			p.Berth("unmount", p.dir("look")).Expect(0)
			held := p.startAgent(p.Cmd.Args[1:]...)
			held.says("is on hold")
			p.Berth("mount", id, dir).Expect(0)
			held.ready()
			testenv.HasMarker(t, dir, "rows")
		})
	}
}

func TestADirectoryThatSomethingElseHasFilledDoesNotStartEmptyAfterAReboot(t *testing.T) {
	const creating = "db: {volume: dta, dir: %s, create: {size: 1GiB}}"
	for name, story := range map[string]struct {
		fs, dir string
		isSeen  bool
	}{
		"seen on the directory":       {"xfs", ".", true},
		"seen on its parent":          {"xfs", "db", true},
		"told by its own file system": {"ext4", ".", false},
	} {
		t.Run(name, func(t *testing.T) {
			n := newCloud(t).add(sim.InstanceSpec{})
			srv := testenv.Value(os.MkdirTemp("", "srv")) // ext4 records no path as long as a test's
			t.Cleanup(func() { testenv.Must(t, errors.Join(exec.Command("chattr", "-R", "-i", srv).Run(), os.RemoveAll(srv))) })
			dir := filepath.Join(srv, story.dir)
			id := n.JSON("mount", "data", n.dir("first"), "--create", "--size", "1", "--fs", story.fs).ID
			device := testenv.MountsSeenBy(t, "self", n.dir("first"))[0].Source
			n.unmount(n.dir("first"))
			n.Must(errors.Join(syscall.Mount(device, srv, story.fs, 0, ""), os.MkdirAll(dir, 0o755)))
			testenv.Mark(t, dir, "rows")
			once := append(n.configure(fmt.Sprintf(creating, dir)), "--once")
			if story.isSeen {
				n.Berth(once...).Expect(3)
			}
			n.unmount(srv)
			n.Berth("mount", "dta", dir, "--create", "--size", "1").Expect(3, id)
			n.Berth(once...).Expect(3, id)
			n.has(id)
		})
	}
}
