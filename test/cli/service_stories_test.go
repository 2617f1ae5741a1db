package cli

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAGroupDoesNotTakeAnotherGroupsVolume(t *testing.T) {
	for name, isLost := range map[string]bool{"its own is unused": false, "its own is deleted": true} {
		t.Run(name, func(t *testing.T) {
			playService(t, dedicated, func(s *service) {
				other := line{"reports", data.dir}
				s.serve("reports", other)
				s.Berth("unmount", other.name, "--keep-attached").Expect(0)
				reports := s.Shell
				s.Shell = newHost(s.Shell)
				s.serve("db", data)
				own := s.idOf(data.name)
				if reports.Berth("detach", other.name, "--yes").Expect(0); isLost {
					s.backUp(data.name)
					s.lose(data.name)
				}
				s.boot("db", other).Expect(3, "would take the place of "+own)
			})
		})
	}
}

func TestACopyThatWasTriedElsewhereTakesOverOnlyIfAPersonSaysSo(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		drill := line{"drill", data.dir}
		s.serve("db", data)
		s.restoreByTool(drill.name, s.backUp(data.name))
		s.Berth("unmount", data.name, "--keep-attached").Expect(0)
		production := s.Shell
		s.Shell = newHost(s.Shell)
		s.serve("", drill)
		production.Berth("detach", data.name, "--yes").Expect(0)

		s.boot("db", drill).Expect(3, "would take the place of")
		s.confirm(drill)
		s.serve("db", drill)
		s.boot("db", data).Expect(3, "gone on with "+s.idOf(drill.name))
	})
}

func TestARollbackIsRefusedThoughTheDirectoryHasChanged(t *testing.T) {
	moved, next := line{data.name, "elsewhere"}, line{"nextgen", "elsewhere"}
	for name, isBefore := range map[string]bool{"before the switchover": true, "with it": false} {
		t.Run(name, func(t *testing.T) {
			playService(t, dedicated, func(s *service) {
				if s.serve("db", data); isBefore {
					s.serve("db", moved)
				}
				s.restoreByTool(next.name, s.backUp(data.name))
				s.serve("db", next)
				s.boot("db", data).Expect(3, "gone on with")
			})
		})
	}
}

func TestAVolumeThatWasRetiredByHandDoesNotComeBack(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("db", data)
		s.shutDown()
		s.Berth("modify", data.name, "--untag", volume.TagMountedBy, "--untag", volume.TagCreatedAs).Expect(0)
		s.serve("db", line{"nextgen", data.dir})
		s.boot("db", data).Expect(3, "has been retired")
	})
}

func TestAnOldDrillIsRefusedWhateverHasBecomeOfItsOriginal(t *testing.T) {
	for name, past := range map[string]func(*service){
		"moved":    func(s *service) { replace(s.Shell, "move", data.name, "--encrypted") },
		"restored": func(s *service) { s.backUp(data.name); replace(s.Shell, "restore", data.name) },
		"deleted":  func(s *service) { s.backUp(data.name); s.lose(data.name) },
		"backed up before the drill is reset": func(s *service) {
			s.backUp(data.name)
			drill, _ := s.Volume(s.idOf("drill"))
			replace(s.Shell, "restore", "drill", "--from", drill.SnapshotID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data)
				s.restoreByTool("drill", s.backUp(data.name))
				s.shutDown()
				past(s)
				s.boot("", line{"drill", data.dir}).Expect(3, "may be older")
			})
		})
	}
}

func TestAMoveVouchesForNoOldCopy(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data)
		old := s.restoreByTool("drill", s.backUp(data.name))
		later := s.backUp(data.name)
		s.lose(data.name)
		s.Berth("modify", old, "--tag", "Name="+data.name).Expect(0)
		replace(s.Shell, "move", data.name, "--encrypted")
		s.boot("", data).Expect(3, "has the data of "+old, later)
	})
}

func TestALookThatFormatsAVolumeThatWasMadeAgainGivesAClaimNothingEmpty(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("", data)
		old, host := s.idOf(data.name), s.Shell
		s.lose(data.name)
		s.Berth("resume", data.dir)
		looker := newHost(s.Shell)
		looker.Berth("create", data.name, "--size", "1").Expect(0)
		looker.Berth("mount", data.name, s.Path("look")).Expect(0, "new ext4")
		looker.Berth("unmount", data.name).Expect(0)
		s.Shell = host
		s.run().Expect(3, old)
	})
}

// refuseOldDrill leaves a host whose line names an old copy.
func (s *service) refuseOldDrill() {
	s.serve("db", data)
	s.restoreByTool("drill", s.backUp(data.name))
	s.backUp(data.name)
	s.boot("db", line{"drill", data.dir}).Expect(3, "may be older")
}

func TestAReadOnlyLookOnItsDirectoryDoesNotEndARefusal(t *testing.T) {
	for name, meanwhile := range map[string]func(*service){
		"it is run again": func(s *service) { s.run() },
		"it is moved":     func(s *service) { replace(s.Shell, "move", "drill", "--encrypted") },
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, dedicated, func(s *service) {
				s.refuseOldDrill()
				s.Berth("mount", "drill", s.Path(data.dir), "--read-only").Expect(0)
				meanwhile(s)
				s.Must(syscall.Unmount(s.Path(data.dir), 0))
				s.run().Expect(3, "may be older")
			})
		})
	}
}

func TestAMoveDoesNotMountAVolumeThatItsClaimRefuses(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("db", data)
		old, next := *s, line{"nextgen", data.dir}
		s.restoreByTool(next.name, s.backUp(data.name))
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.Berth("detach", data.name, "--yes").Expect(0)
		s.serve("db", next)
		s.shutDown()
		old.Berth("attach", data.name).Expect(0)
		old.run().Expect(3, "gone on with")
		replace(old.Shell, "move", data.name, "--encrypted")
		testenv.HasMounts(s.T, s.Path(data.dir), 0)
		old.run().Expect(3, "gone on with")
	})
}

func TestASuccessorThatIsMadeAgainWithItsTagsIsNotTheData(t *testing.T) {
	for name, args := range map[string][]string{"restore": {"restore", data.name}, "move": {"move", data.name, "--encrypted"}} {
		for copied, without := range map[string][]string{"all": nil, "those from before its mount": {volume.TagMountedSince}} {
			t.Run(name+"/"+copied, func(t *testing.T) {
				playService(t, dedicated, func(s *service) {
					s.serve("", data)
					s.backUp(data.name)
					s.shutDown()
					replace(s.Shell, args...)
					s.serve("", data)
					later := s.backUp(data.name)
					lost, _ := s.Volume(s.idOf(data.name))
					s.lose(data.name)
					id := s.restoreByTool(data.name, lost.SnapshotID)
					s.Must(s.Client(sim.Local).ChangeTags(s.T.Context(), volume.ID(id), volume.Tags(lost.Tags).Changed(nil, without), nil))
					s.boot("", data).Expect(3, later)
				})
			})
		}
	}
}

func TestALookThatFormatsAVolumeThatWasMadeAgainGivesAScriptNothingEmpty(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data)
		backup := s.backUp(data.name)
		s.lose(data.name)
		looker := newHost(s.Shell)
		id := looker.JSON("create", data.name, "--size", "1").ID
		looker.Berth("mount", id, s.Path("look"), "--assume-new").Expect(0, "new ext4")
		looker.Berth("unmount", id).Expect(0)
		for _, ref := range []string{id, data.name} {
			s.Berth("mount", ref, s.Path(data.dir)).Expect(3, backup)
		}
		s.Berth("mount", id, s.Path(data.dir), "--assume-new").Expect(0)
	})
}

func TestADrillWhoseSnapshotHasExpiredIsStillOld(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data)
		source := s.backUp(data.name)
		s.restoreByTool("drill", source)
		later := s.backUp(data.name)
		s.Berth("delete", source, "--yes").Expect(0)
		s.boot("", line{"drill", data.dir}).Expect(3, later)
	})
}

func TestAHostThatHasUnmountedStillKnowsThatItHadData(t *testing.T) {
	for name, next := range map[string]func(s *service, old string){
		"a claim takes over": func(s *service, old string) {
			s.frontEnd = byClaims
			s.run().Expect(3, old)
		},
		"a claim takes over after a look": func(s *service, old string) {
			other := s.MountNew("other").ID
			s.Berth("unmount", other).Expect(0)
			s.Berth("mount", other, s.Path(data.dir), "--read-only").Expect(0)
			s.lose("other")
			s.frontEnd = byClaims
			s.run().Expect(3, old)
		},
		"after a look at another volume": func(s *service, old string) {
			s.MountNew("other")
			s.Berth("unmount", "other").Expect(0)
			s.Berth("mount", "other", s.Path(data.dir), "--read-only").Expect(0)
			s.Berth("unmount", "other").Expect(0)
			s.run().Expect(3, old)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, []frontEnd{byMountCreate, byCreateAndUse}, func(s *service) {
				s.serve("", data)
				old := s.idOf(data.name)
				s.lose(data.name)
				next(s, old)
			})
		})
	}
}

func TestAVolumeWithNoNameIsNotFormattedInPlaceOfADeletedOne(t *testing.T) {
	sh := quickShell(t)
	unnamed := func() string {
		id := sh.JSON("create", "new", "--size", "1").ID
		sh.Berth("modify", id, "--untag", volume.TagName, "--untag", volume.TagCreatedAs).Expect(0)
		return id
	}
	old := unnamed()
	sh.Berth("mount", old, sh.Path("data")).Expect(0)
	sh.Berth("unmount", old).Expect(0)
	next := unnamed()
	other := newHost(sh)
	other.Berth("mount", next, sh.Path("data")).Expect(3, old, "--assume-new")
	other.Berth("unmount", next).Expect(0)
	other.Berth("delete", old, "--yes").Expect(0)
	next = unnamed()
	sh.Berth("mount", next, sh.Path("data")).Expect(3, old, "--assume-new")
	sh.Berth("mount", next, sh.Path("data"), "--assume-new").Expect(0)
}

func TestAnEditIsRefusedThoughSomethingElseHasTouchedTheGroupsTags(t *testing.T) {
	for name, event := range map[string]func(*service){
		"its line is pasted on another host": func(s *service) { s.serve("", line{data.name, "look"}) },
		"and in another group":               func(s *service) { s.serve("bastion", data) },
		"a tool takes them off before a reboot": func(s *service) {
			s.Berth("unmount", data.name, "--keep-attached").Expect(0)
			keys := []string{volume.TagMountedBy, volume.TagMountedOn, volume.TagMountedAs, volume.TagMountedSince}
			s.Must(s.Client(sim.Local).ChangeTags(s.T.Context(), volume.ID(s.idOf(data.name)), nil, keys))
			time.Sleep(200 * time.Millisecond) // for one read lag, the host believes what it has written itself
			s.Berth("resume", data.dir)
			s.run().Expect(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("db", data)
				event(s)
				s.boot("db", line{"warehouse", data.dir}).Expect(3, s.idOf(data.name))
			})
		})
	}
}

func TestAVolumesTagsFollowARename(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		renamed := line{"billing", data.dir}
		s.serve("", data)
		id := s.JSON("modify", data.name, "--tag", "Name="+renamed.name).ID
		s.serve("", renamed)
		s.Berth("modify", id, "--tag", "Name=archive").Expect(0)
		s.boot("", renamed).Expect(3, id)
	})
}

func TestTheSnapshotThatAVolumeBeganAsFollowsItsRename(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		renamed := line{"billing", data.dir}
		s.serve("", data)
		backup := s.backUp(data.name)
		s.lose(data.name)
		s.Berth("modify", replace(s.Shell, "restore", data.name)[0].ID, "--tag", "Name="+renamed.name).Expect(0)
		s.serve("", renamed)
		s.lose(renamed.name)
		s.boot("", renamed).Expect(3, backup)
	})
}

func TestAScriptByIDDoesNotGoBackOnTheHostThatHasLostItsVolume(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("data").ID
	next := sh.JSON("create", "next", "--snapshot", sh.JSON("snapshot", "data").ID).ID
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("mount", next, sh.Path("data"), "--confirm", next).Expect(0)
	sh.Berth("snapshot", next).Expect(0)
	sh.Must(syscall.Unmount(sh.Path("data"), 0))
	sh.Berth("detach", next, "--yes").Expect(0)
	newHost(sh).Berth("delete", next, "--yes").Expect(0)
	sh.Berth("mount", old, sh.Path("data")).Expect(3, "gone on with "+next)
}

func TestALookAtTheNewVolumeDoesNotLoseTheSwitchover(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		next := line{"nextgen", data.dir}
		s.serve("", data)
		id := s.MountNew(next.name).ID
		s.shutDown()
		if s.frontEnd == byClaims {
			look := writeClaims(s.Shell, fmt.Sprintf("%s: {volume: %s, dir: %s, readOnly: true}", next.dir, next.name, s.Path(next.dir)))
			s.Berth("resume", data.dir, "--volume", id)
			s.Berth("agent", "--once", "--config", look).Expect(0)
			s.Must(syscall.Unmount(s.Path(next.dir), 0))
			s.lines = []line{next}
			s.run().Expect(0)
		} else {
			s.Berth("mount", next.name, s.Path(next.dir), "--read-only").Expect(0)
			s.shutDown()
			s.Berth("mount", next.name, s.Path(next.dir)).Expect(0)
		}
		s.boot("", data).Expect(3, "gone on with "+id)
	})
}

func TestARestoreDoesNotUndoAnEarlierOneUnasked(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	for _, day := range []string{"monday", "damaged"} {
		write(sh, "data", day)
		sh.Berth("snapshot", "data", "--name", day).Expect(0)
	}
	write(sh, "data", "wednesday")
	first := sh.Berth("restore", "data", "--from", "monday", "--yes").Expect(0)
	sh.Berth("restore", "data", "--dry-run").Expect(0, "is passed over: it has data that an earlier restore left behind")
	sh.Berth("snapshot", "data", "--name", "abandoned").Expect(0)
	goBack(sh, first.Stdout)
	write(sh, "data", "thursday")
	replace(sh, "restore", "data")
	sh.Shows("data", "wednesday")
}
