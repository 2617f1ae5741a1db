package cli

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// mountByHand attaches a volume, and mounts it on a line's directory as another tool would.
func (s *service) mountByHand(l line, flags uintptr) (id string) {
	id = s.idOf(l.name)
	s.Berth("attach", id).Expect(0)
	s.Must(os.MkdirAll(s.Path(l.dir), 0o700))
	s.Must(syscall.Mount(s.Disk(s.Self, id).Path, s.Path(l.dir), "ext4", flags, ""))
	return id
}

func (s *service) look(name string) {
	s.Berth("mount", name, s.Path(data.dir), "--read-only").Expect(0)
}

func TestAnotherToolsReadOnlyMountVouchesForNothing(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.refuseOldDrill()
		s.Shell = s.As(s.Add(sim.InstanceSpec{}))
		s.mountByHand(s.lines[0], syscall.MS_RDONLY)
		s.run()
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.run().Expect(3, "may be older")
	})
}

func TestAnotherToolsReadOnlyMountKeepsItsDirectory(t *testing.T) {
	for _, name := range []string{"other", "new"} {
		t.Run(name, func(t *testing.T) {
			playService(t, []frontEnd{byClaims}, func(s *service) {
				s.MountNew(data.name)
				write(s.Shell, data.name, "rows")
				s.serve("", line{"other", "elsewhere"})
				s.shutDown()
				s.Shell, s.lines = newHost(s.Shell), []line{{name, data.dir}}
				id := s.mountByHand(data, syscall.MS_RDONLY)
				s.run().Expect(3, id)
				s.Must(syscall.Unmount(s.Path(data.dir), 0))
				s.run().Expect(3, id)
			})
		})
	}
}

func TestALookWhoseDiskIsLostVouchesForNothing(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.refuseOldDrill()
		s.look("drill")
		s.As(sim.Local).Berth("detach", "drill", "--force", "--yes").Expect(0)
		s.Berth("doctor", "--fix", "--yes")
		s.run().Expect(3, "may be older")
	})
}

func TestTheEndOfALookDoesNotFreeTheDirectoryOfItsOwnVolume(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.MountNew("other")
		s.serve("", data)
		id := s.idOf(data.name)
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.Berth("detach", id, "--yes").Expect(0)
		s.As(sim.Local).Berth("delete", id, "--yes").Expect(0)
		s.look("other")
		s.Berth("unmount", s.Path(data.dir)).Expect(0)
		s.lines = []line{{"warehouse", data.dir}}
		s.run().Expect(3, id, "berth unmount")
		s.Berth("unmount", s.Path(data.dir)).Expect(0)
		s.run().Expect(0)
	})
}

func TestAClaimThatLooksAtTwoVolumesStillLeavesTheOneThatItWroteTo(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("", data)
		var id string
		for _, next := range []struct {
			name     string
			readOnly bool
		}{{"trial", true}, {"nextgen", false}} {
			id = s.MountNew(next.name).ID
			s.shutDown()
			s.Berth("resume", data.dir, "--volume", id)
			claim := fmt.Sprintf("%s: {volume: %s, dir: %s, readOnly: %t}", data.dir, next.name, s.Path(data.dir), next.readOnly)
			s.Berth("agent", "--once", "--config", writeClaims(s.Shell, claim)).Expect(0)
		}
		s.boot("", data).Expect(3, "gone on with "+id)
	})
}

func TestARefusalOfAnOccupiedDirectorySaysThatAVolumeWouldBeMade(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		id := s.MountNew(data.dir).ID
		s.lines = []line{{"warehouse", data.dir}}
		s.run().Expect(3, id, `no volume is named "warehouse"`, "check the name")
	})
}

func TestAClaimIsAsItWouldBeWithoutItsReadOnlyRun(t *testing.T) {
	run := func(s *service, name, how string) testenv.Result {
		claim := fmt.Sprintf("%s: {volume: %s, dir: %s, %s}", data.dir, name, s.Path(data.dir), how)
		return s.Berth("agent", "--once", "--wait", "2s", "--config", writeClaims(s.Shell, claim))
	}
	for name, readOnly := range map[string]string{"setting": "readOnly: true", "option": "options: [ro]"} {
		t.Run(name, func(t *testing.T) {
			playService(t, []frontEnd{byClaims}, func(s *service) {
				s.serve("", data)
				own, empty := s.idOf(data.name), s.JSON(bootLine(s.Shell, "prepared", "prepared")...).ID
				first := s.Shell
				s.shutDown()
				s.Shell = newHost(s.Shell)
				run(s, empty, "").Expect(3, own)
				run(s, empty, readOnly).Expect(0)
				s.Must(syscall.Unmount(s.Path(data.dir), 0))
				run(s, empty, "").Expect(3, own)
				s.shutDown()

				s.Shell = first
				s.restoreByTool("drill", s.backUp(data.name))
				s.Berth("resume", data.dir)
				run(s, s.idOf("drill"), readOnly).Expect(0)
				s.Must(syscall.Unmount(s.Path(data.dir), 0))
				s.run().Expect(0)
				s.serve("", data)
			})
		})
	}
}

func TestAnAttachedMatchDoesNotTakeTheDirectoryOfAVolumeFromFstab(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.Root = testenv.Value(os.MkdirTemp("", "berth")) // ext4 records no path as long as the test's own
		s.T.Cleanup(func() {
			s.shutDown()
			testenv.Unseal(s.T, s.Path(data.dir))
			s.Must(os.RemoveAll(s.Root))
		})
		s.copyTo("files")
		s.copyTo(data.name)
		s.Shell, s.lines = newHost(s.Shell), []line{{"files", data.dir}}
		own := s.mountByHand(data, 0)
		write(s.Shell, data.dir, "rows")
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.Berth("attach", "files").Expect(0)
		s.run().Expect(3, own, "is attached")
		s.lines = []line{data}
		s.run().Expect(0)
	})
}

func TestAHostDoesNotGoBackBehindAVolumeThatItHasSeenOnTheDirectory(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data)
		s.copyTo("nextgen")
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		later := s.mountByHand(line{"nextgen", data.dir}, 0)
		s.run().Expect(3, later)
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.run().Expect(3, later, "berth unmount")
		s.Berth("unmount", s.Path(data.dir)).Expect(0)
		s.Berth("resume", data.dir)
		s.run().Expect(0)
	})
}

func TestADrillThatAScriptHasMadeIsOldOnceItsOriginalHasALaterSnapshot(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("db", data)
		s.MountNew("drill", "--snapshot", s.backUp(data.name))
		later := s.backUp(data.name)
		s.lose(data.name)
		s.boot("db", line{"drill", data.dir}).Expect(3, later)
	})
}

func TestAnAgentsLookByIDVouchesForNoSeed(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.copyTo("golden")
		seed := s.backUp("golden")
		fromSeed := func() line {
			id := s.restoreByTool("unnamed", seed)
			s.Must(s.Client(sim.Local).ChangeTags(s.T.Context(), volume.ID(id), volume.Tags{"role": "db"}, []string{volume.TagName}))
			return line{id, data.dir}
		}
		run := func(l line) testenv.Result {
			return s.Berth("agent", "--once", "--wait", "2s", "--volume", l.name, "--mount-dir", s.Path(l.dir))
		}
		first := fromSeed()
		run(first).Expect(0)
		s.backUp(first.name)
		s.shutDown()
		s.Berth("delete", first.name, "--yes").Expect(0)
		again := fromSeed()
		s.Shell = newHost(s.Shell)
		run(line{again.name, "look"}).Expect(0)
		s.shutDown()
		s.Shell = newHost(s.Shell)
		run(again).Expect(3, first.name)
	})
}

func TestAReadOnlyMountUsesUpThePermissionToStartEmpty(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("", data)
		id := s.idOf(data.name)
		s.shutDown()
		s.Berth("resume", data.dir, "--forget")
		claim := fmt.Sprintf("%s: {volume: %s, dir: %s, readOnly: true}", data.dir, data.name, s.Path(data.dir))
		s.Berth("agent", "--once", "--config", writeClaims(s.Shell, claim)).Expect(0)
		s.lose(data.name)
		s.run().Expect(3, "it has read data on "+id)
	})
}
