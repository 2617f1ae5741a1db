package cli

import (
	"os"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// copyTo makes a volume with files, as a person does on another directory.
func (s *service) copyTo(name string) (id string) {
	id = s.MountNew(name).ID
	write(s.Shell, name, "a copy")
	s.Berth("unmount", name).Expect(0)
	return id
}

// switchTo has a person put another volume on the data's directory, by the service's own means.
func (s *service) switchTo(name string) {
	s.shutDown()
	if s.lines = []line{{name, data.dir}}; s.frontEnd == byClaims {
		s.confirm(s.lines[0])
	} else {
		s.Berth("mount", name, s.Path(data.dir)).Expect(0)
	}
}

func TestASwitchoverInAHostsFirstBootIsRecorded(t *testing.T) {
	for name, isDeleted := range map[string]bool{"the old volume is kept": false, "it is deleted first": true} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.copyTo("golden")
				s.restoreByTool(data.name, s.backUp("golden"))
				s.serve("", data)
				id := s.copyTo("nextgen")
				if isDeleted {
					s.lose(data.name)
				}
				if s.switchTo("nextgen"); isDeleted {
					s.frontEnd = byMountCreate // a plain mount creates nothing
				}
				s.boot("", data).Expect(3, "gone on with "+id)
			})
		})
	}
}

func TestASecondAttemptAtASwitchoverLeavesAllThatTheFirstDid(t *testing.T) {
	for name, isDeleted := range map[string]bool{"the first is kept": false, "the first is deleted": true} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data)
				s.copyTo("attempt")
				id := s.copyTo("nextgen")
				s.switchTo("attempt")
				if isDeleted {
					s.lose("attempt")
				}
				s.switchTo("nextgen")
				s.boot("", data).Expect(3, "gone on with "+id)
			})
		})
	}
}

func TestASwitchoverIsRecordedThoughTheFrontEndChanges(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		before := s.frontEnd
		s.serve("", data)
		id := s.copyTo("nextgen")
		s.shutDown()
		if before == byClaims {
			s.Berth("resume", data.dir, "--forget")
			s.frontEnd = byCreateAndUse
		} else {
			s.frontEnd, s.lines = byClaims, []line{{"nextgen", data.dir}}
			s.run().Expect(3, s.idOf(data.name))
		}
		s.switchTo("nextgen")
		s.frontEnd = before
		s.boot("", data).Expect(3, "gone on with "+id)
	})
}

func TestAnOldHostThatAsksByIDHeedsASwitchover(t *testing.T) {
	sh := quickShell(t)
	old := sh.JSON("create", "data", "--size", "1").ID
	sh.Berth("mount", old, sh.Path("data")).Expect(0)
	next := sh.JSON("create", "next", "--snapshot", sh.JSON("snapshot", "data").ID).ID
	sh.Must(syscall.Unmount(sh.Path("data"), 0))
	sh.Berth("detach", old, "--yes").Expect(0)
	other := newHost(sh)
	other.Berth("mount", next, sh.Path("data")).Expect(0)
	other.Berth("unmount", next).Expect(0)
	sh.Berth("mount", old, sh.Path("data")).Expect(3, "gone on with "+next)
}

func TestTheVolumeThatAServiceHasLeftIsNoPartnerInARestore(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data)
		s.copyTo("nextgen")
		s.switchTo("nextgen")
		s.backUp("nextgen")
		replace(s.Shell, "restore", "nextgen")
	})
}

func TestAScriptByIDDoesNotGoBackBehindARestoreThatHasTakenItsName(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		old := s.JSON("create", data.name, "--size", "1").ID
		s.Berth("mount", old, s.Path(data.dir)).Expect(0)
		write(s.Shell, data.dir, "rows")
		backup := s.backUp(data.name)
		s.Berth("modify", old, "--tag", "Name=damaged").Expect(0)
		next := s.restoreByTool(data.name, backup)
		s.serve("", data)
		s.shutDown()
		newHost(s.Shell).Berth("mount", old, s.Path(data.dir)).Expect(3, "gone on with "+next)
	})
}

func TestARollbackIsRefusedHoweverTheServiceCameToItsNextVolume(t *testing.T) {
	first, next := line{"pg15", data.dir}, line{"nextgen", data.dir}
	for name, story := range map[string]func(*service) (group string){
		"in a rolling replacement": func(s *service) string {
			s.serve("db", first)
			s.restoreByTool(next.name, s.backUp(first.name))
			old := *s
			s.Berth("unmount", first.name, "--keep-attached").Expect(0)
			s.Shell = newHost(s.Shell)
			s.serve("db", next)
			old.shutDown()
			return "db"
		},
		"by way of a repaired copy": func(s *service) string {
			s.serve("", first)
			backup := s.backUp(first.name)
			s.shutDown()
			s.Shell = newHost(s.Shell)
			s.MountNew("repaired", "--snapshot", backup)
			s.JSON("create", next.name, "--snapshot", s.backUp("repaired"))
			s.serve("", next)
			return ""
		},
		"under a name like a shard's": func(s *service) string {
			s.serve("db", first)
			s.copyTo("pg16")
			s.shutDown()
			s.Shell = s.As(s.Add(sim.InstanceSpec{Tags: sim.Tags{volume.TagAutoScalingGroup: "db"}}))
			s.Berth("mount", "pg16", s.Path(data.dir)).Expect(0)
			return "db"
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, dedicated, func(s *service) { s.boot(story(s), first).Expect(3, "has since gone on with") })
		})
	}
}

func TestClaimsAndScriptsAgreeOnADirectoryThatIsALink(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.Must(os.Mkdir(s.Path("target"), 0o700))
		s.Must(os.Symlink(s.Path("target"), s.Path(data.dir)))
		before, after := s.frontEnd, map[frontEnd]frontEnd{byClaims: byMountCreate, byMountCreate: byClaims}[s.frontEnd]
		s.serve("db", data)
		s.frontEnd = after
		s.boot("db", line{"warehouse", data.dir}).Expect(3, s.idOf(data.name))
		id := s.restoreByTool("nextgen", s.backUp(data.name))
		s.serve("", line{"nextgen", data.dir})
		s.frontEnd = before
		s.boot("", data).Expect(3, "gone on with "+id)
	})
}

func TestAReplicaThatIsNamedForItsInstanceTakesOverFromNothing(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		source := line{"db-i-0123456789abcdef0", data.dir}
		s.serve("db", source)
		backup := s.backUp(source.name)
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		replica := s.As(s.Add(sim.InstanceSpec{Tags: sim.Tags{volume.TagAutoScalingGroup: "db"}}))
		replica.Berth(bootLine(replica, "db-i-0fedcba9876543210", data.dir, "--snapshot", backup)...).Expect(0)
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.run().Expect(0)
	})
}
