package cli

import (
	"fmt"
	"os"
	"slices"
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

func TestTwoVolumesAreNotMountedFromDifferentInstants(t *testing.T) {
	for name, story := range map[string]func(s *service, group map[string]string){
		"one is restored": func(s *service, group map[string]string) {
			s.lose(wal.name)
			s.restoreByTool(wal.name, group[wal.name])
		},
		"and its snapshot deleted": func(s *service, group map[string]string) {
			s.lose(wal.name)
			s.restoreByTool(wal.name, group[wal.name])
			s.Berth("delete", group[wal.name], "--yes").Expect(0)
		},
		"and then moved": func(s *service, group map[string]string) {
			s.lose(wal.name)
			s.restoreByTool(wal.name, group[wal.name])
			replace(s.Shell, "move", wal.name, "--encrypted")
		},
		"and moved together with the other": func(s *service, group map[string]string) {
			s.lose(wal.name)
			s.restoreByTool(wal.name, group[wal.name])
			replace(s.Shell, "move", data.name, wal.name, "--encrypted")
		},
		"after the other was moved": func(s *service, group map[string]string) {
			s.lose(wal.name)
			replace(s.Shell, "move", data.name, "--encrypted")
			s.restoreByTool(wal.name, group[wal.name])
		},
		"each from another group": func(s *service, group map[string]string) {
			later := s.backUpByTool()
			s.lose(data.name)
			s.lose(wal.name)
			s.restoreByTool(data.name, later[data.name])
			s.restoreByTool(wal.name, group[wal.name])
		},
		"again after a recovery of both": func(s *service, group map[string]string) {
			for _, l := range []line{data, wal} {
				s.lose(l.name)
				s.restoreByTool(l.name, group[l.name])
			}
			s.serve("db", data, wal)
			s.serve("db", wal, data)
			s.lose(wal.name)
			s.restoreByTool(wal.name, group[wal.name])
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("db", data, wal)
				story(s, s.backUpByTool())
				s.boot("db", wal, data).Expect(3, s.idOf(data.name))
			})
		})
	}
}

func TestALoneRestoreThatAPersonHasConfirmedServesOnLaterHosts(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("db", data, wal)
		group := s.backUpByTool()
		s.lose(wal.name)
		s.restoreByTool(wal.name, group[wal.name])
		s.boot("db", data, wal).Expect(3, "data from another instant")
		s.confirm(wal, "--allow-inconsistent")
		s.serve("db", data, wal)
		s.serve("db", wal, data)
	})
}

func TestARestoreIsMountedBesideItsOriginalAndThatVouchesForNothing(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("db", data, wal)
		id := s.restoreByTool("yesterday", s.backUpByTool()[wal.name])
		s.serve("db", data, wal, line{"yesterday", "recovery"})
		s.lose(wal.name)
		s.Berth("modify", id, "--tag", "Name="+wal.name).Expect(0)
		s.boot("db", data, wal).Expect(3, id)
	})
}

func TestAStandbyDoesNotRestartOneVolumeFromTheGroupThatBothBeganAs(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("db", data, wal)
		group, standby := s.backUpByTool(), newHost(s.Shell)
		for _, l := range []line{data, wal} {
			s.lose(l.name)
			s.restoreByTool(l.name, group[l.name])
		}
		s.serve("db", data, wal)
		s.lose(wal.name)
		s.restoreByTool(wal.name, group[wal.name])
		s.Shell = standby
		s.run().Expect(3, s.idOf(data.name), s.idOf(wal.name))
	})
}

func TestEachOrderAndMixOfFrontEndsFindsALoneRestore(t *testing.T) {
	for name, lines := range map[string][2]line{"first": {wal, data}, "last": {data, wal}} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				boot := func() testenv.Result { // the second line has an agent of its own
					s.serve("db", lines[0])
					second := service{Shell: s.Shell, frontEnd: byClaims, lines: lines[1:]}
					s.lines = lines[:]
					return second.run()
				}
				boot().Expect(0)
				write(s.Shell, lines[1].dir, "rows")
				group := s.backUpByTool()
				s.lose(wal.name)
				s.restoreByTool(wal.name, group[wal.name])
				boot().Expect(3, "data from another instant")
			})
		})
	}
}

func TestALoneRestoreUnderANewNameIsRefused(t *testing.T) {
	restored := line{"restored", data.dir}
	for name, story := range map[string]func(s *service, group map[string]string){
		"after many hosts with a scratch volume": func(s *service, group map[string]string) {
			for i := range 7 {
				s.serve("", data, wal)
				s.MountNew(fmt.Sprint("scratch-", i))
			}
			s.restoreByTool(restored.name, group[data.name])
		},
		"once its snapshot has expired": func(s *service, group map[string]string) {
			s.backUpByTool()
			s.restoreByTool(restored.name, group[data.name])
			s.Berth("delete", group[data.name], "--yes").Expect(0)
		},
		"after a claim has looked at it": func(s *service, group map[string]string) {
			s.restoreByTool(restored.name, group[data.name])
			s.serve("", wal)
			claims := fmt.Sprintf("wal: {volume: %s, dir: %s}, look: {volume: restored, dir: %s, readOnly: true}", wal.name, s.Path(wal.dir), s.Path("look"))
			s.Berth("agent", "--once", "--config", writeClaims(s.Shell, claims)).Expect(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data, wal)
				story(s, s.backUpByTool())
				s.boot("", restored, wal).Expect(3, "data from another instant")
			})
		})
	}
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

func TestALoneRestoreIsRefusedBesideAVolumeThatFstabHasMounted(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data, wal)
		group, id := s.backUpByTool(), s.idOf(wal.name)
		s.lose(data.name)
		s.restoreByTool(data.name, group[data.name])
		s.Shell, s.lines = newHost(s.Shell), []line{data}
		s.Berth("attach", id).Expect(0)
		s.Must(os.MkdirAll(s.Path("by-fstab"), 0o700))
		s.Must(syscall.Mount(s.Disk(s.Self, id).Path, s.Path("by-fstab"), "ext4", 0, ""))
		s.run().Expect(3, "data from another instant")
	})
}

func TestTwoMountsAtOnceDoNotBothMountDataFromDifferentInstants(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		restored := line{"restored", data.dir}
		s.serve("", data, wal)
		s.restoreByTool(restored.name, s.backUpByTool()[data.name])
		s.shutDown()
		s.Shell = newHost(s.Shell)
		first, second := s.Start(s.command(restored)...), s.Start(s.command(wal)...)
		a, b := first.Wait(), second.Wait()
		if a.Status != 3 && b.Status != 3 || len(testenv.Mounts(s.T, s.Path(data.dir)))+len(testenv.Mounts(s.T, s.Path(wal.dir))) > 1 {
			s.T.Errorf("one must be refused before it is mounted: %+v and %+v", a, b)
		}
	})
}

func TestAConfirmationOfOneVolumeDoesNotLetItBeInconsistent(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		restored := line{"restored", data.dir}
		s.serve("", data, wal)
		id := s.restoreByTool(restored.name, s.backUpByTool()[data.name])
		s.backUp(data.name)
		s.boot("", wal, restored).Expect(3, "may be older")
		if s.frontEnd == byMountCreate {
			s.Berth("mount", id, s.Path(data.dir), "--allow-inconsistent").Expect(2, "--confirm")
			s.Berth("mount", id, s.Path(data.dir), "--confirm", id).Expect(3, "data from another instant", "--allow-inconsistent")
		} else {
			s.Berth("resume", data.dir, "--allow-inconsistent").Expect(2, "--volume")
			for _, flags := range [][]string{{"--volume", id}, {"--forget"}} {
				s.Berth(append([]string{"resume", data.dir}, flags...)...)
				s.run().Expect(3, "data from another instant", "--allow-inconsistent")
			}
		}
		s.confirm(restored, "--allow-inconsistent")
	})
}

func TestARestoreOfOneOfTwoVolumesNeedsAllowInconsistent(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data, wal)
		s.backUp(data.name)
		s.shutDown()
		s.Berth("restore", data.name, "--yes").Expect(3, s.idOf(wal.name), "NOT restored", "--allow-inconsistent")
		goBack(s.Shell, s.Berth("restore", data.name, "--yes", "--allow-inconsistent").Expect(0).Stdout)
		s.serve("", data, wal)
	})
}

func TestARestoreFindsItsPartnerThoughTagsAreTakenOff(t *testing.T) {
	for name, stripped := range map[string][]line{"its own": {data}, "the other's": {wal}, "both": {data, wal}} {
		t.Run(name, func(t *testing.T) {
			playService(t, []frontEnd{byMountCreate}, func(s *service) {
				s.serve("", data, wal)
				s.backUp(data.name)
				for _, l := range stripped {
					s.Berth("modify", l.name, "--untag", volume.TagMountedWith, "--untag", volume.TagMountedBy, "--untag", volume.TagMountedOn).Expect(0)
				}
				s.Berth("restore", data.name, "--yes").Expect(3, s.idOf(wal.name), "NOT restored")
			})
		})
	}
}

func TestARestoreAsksAboutAPartnerThatIsDeletedToo(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data, wal)
		s.backUp(data.name)
		backup := s.backUp(wal.name)
		s.lose(data.name)
		s.lose(wal.name)
		s.Berth("restore", data.name, "--yes").Expect(3, backup, "NOT restored")
	})
}

func TestARestoreAsksAboutAnAttachedVolumeButNotAboutALook(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	backup := sh.JSON("snapshot", "data").ID
	sh.Berth("create", "look", "--snapshot", backup).Expect(0)
	sh.Berth("mount", "look", sh.Path("look"), "--read-only").Expect(0)
	sh.Berth("restore", "data", "--dry-run").Expect(0, backup)
	other := sh.JSON("create", "tablespace", "--size", "1").ID
	sh.Berth("attach", other).Expect(0)
	sh.Berth("restore", "data", "--dry-run").Expect(3, other, "NOT restored")
}

func TestRetiredVolumesThatAreStillAttachedAreNotOfOneInstant(t *testing.T) {
	sh := quickShell(t)
	ids := []string{sh.MountNew("data").ID, sh.MountNew("wal").ID}
	sh.Berth("snapshot", "data", "wal").Expect(0)
	other := newHost(sh)
	replace(other, "restore", "data", "wal", "--leave-attached")
	other.Berth("restore", "data", "wal", "--from", sh.JSON("snapshot", ids[0]).ID, "--from", sh.JSON("snapshot", ids[1]).ID, "--yes").Expect(3, "not of one group")
}

func TestClaimsThatShareAUnitRefuseALoneSuccessorThatNoTagsTellOf(t *testing.T) {
	sh := quickShell(t)
	for _, name := range []string{"data", "wal"} {
		sh.MountNew(name)
		sh.Berth("unmount", name).Expect(0)
	}
	sh.Berth("snapshot", "wal").Expect(0)
	replace(sh, "restore", "wal")
	const claims = "data: {volume: data, dir: %s, units: [db]}, wal: {volume: wal, dir: %s, units: [db]}"
	config := writeClaims(sh, fmt.Sprintf(claims, sh.Path("data"), sh.Path("wal")))
	newHost(sh).Berth("agent", "--once", "--wait", "2s", "--config", config).Expect(3, "data from another instant")
}

func TestARestoreIsComparedWithTheVolumeThatAnotherClaimWouldReturnTo(t *testing.T) {
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("", data, wal)
		own, group := s.idOf(data.name), s.backUpByTool()
		s.lose(wal.name)
		s.restoreByTool(data.name, group[data.name])
		s.restoreByTool(wal.name, group[wal.name])
		s.Berth("resume", wal.dir)
		s.run().Expect(1, "on hold", own+" has data from another instant")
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

func TestAVolumeThatBeganAsACopyOfItsPartnerDoesNotStartEmpty(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data)
		s.restoreByTool(wal.name, s.backUp(data.name))
		s.lines = []line{data, wal}
		s.run().Expect(0)
		s.Berth("restore", data.name, "--dry-run").Expect(3, s.idOf(wal.name), "NOT restored")
		s.lose(wal.name)
		s.boot("", data, wal).Expect(3, "still has its data")
	})
}

func TestARestoreOfBothEndsTheRefusalOfALoneRestore(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data, wal)
		group := s.backUpByTool()
		s.lose(wal.name)
		s.restoreByTool(wal.name, group[wal.name])
		replace(s.Shell, "restore", data.name, wal.name, "--from", group[data.name])
		s.serve("", data, wal)
	})
}

func TestARestoreNamesEveryVolumeThatItLeavesOut(t *testing.T) {
	sh := quickShell(t)
	for _, name := range []string{"data", "wal", "logs"} {
		sh.MountNew(name)
	}
	sh.Berth("snapshot", "data").Expect(0)
	sh.Berth("restore", "data", "--yes").Expect(3, `named "wal"`, `named "logs"`)
}

func TestARestoreRefusesTheSnapshotOfAnotherShardWithItsName(t *testing.T) {
	sh := quickShell(t)
	boot := func(shard string) testenv.Shell {
		host := newHost(sh)
		claim := fmt.Sprintf("db: {tags: {shard: %s}, dir: %s, create: {size: 1, tags: {Name: pg}}}", shard, sh.Path(shard))
		host.Berth("agent", "--once", "--config", writeClaims(sh, claim)).Expect(0)
		return host
	}
	first := boot("a")
	backup := first.JSON("snapshot", "pg").ID
	first.Berth("unmount", "pg").Expect(0)
	first.Berth("delete", "pg", "--yes").Expect(0)
	boot("b").Berth("restore", "pg", "--from", backup, "--yes").Expect(3, "and not of")
}

func TestVolumesThatWereMountedTogetherBelongTogetherWithNoGroup(t *testing.T) {
	for name, story := range map[string]func(*service){
		"both were there": func(s *service) {
			s.serve("", data, wal)
			s.restoreByTool("restored", s.backUp(data.name))
		},
		"one was added after the snapshot": func(s *service) {
			s.serve("", data)
			backup := s.backUp(data.name)
			s.serve("", data, wal)
			s.restoreByTool("restored", backup)
		},
		"the snapshot is deleted": func(s *service) {
			s.serve("", data, wal)
			backup := s.backUp(data.name)
			s.JSON("create", "restored", "--snapshot", backup)
			s.Berth("delete", backup, "--yes").Expect(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, dedicated, func(s *service) {
				story(s)
				s.boot("", wal, line{"restored", data.dir}).Expect(3, "data from another instant")
			})
		})
	}
}

func TestAnotherToolsGroupIsRestoredWholeThoughNoTagsTellOfIt(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data, wal)
		for _, l := range s.lines {
			s.Berth("modify", l.name, "--untag", volume.TagMountedWith).Expect(0)
		}
		member := s.backUpByTool()[wal.name]
		s.shutDown()
		s.Berth("restore", wal.name, "--yes").Expect(3, s.idOf(data.name), "backed up in a group")
		replace(s.Shell, "restore", data.name, wal.name)
		replace(s.Shell, "restore", data.name, wal.name, "--from", member, "--type", "gp2")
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

func TestALoneRestoreIsRefusedThoughSnapshotsCannotBeRead(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data, wal)
		group := s.backUpByTool()
		s.lose(wal.name)
		s.restoreByTool(wal.name, group[wal.name])
		s.Must(s.Inject(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots"}))
		s.boot("", data, wal).Expect(3, "data from another instant")
	})
}

func TestALookThatOutlastsItsOriginalStillVouchesForNothing(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		look := line{"yesterday", "recovery"}
		s.serve("", data, wal)
		s.restoreByTool(look.name, s.backUpByTool()[wal.name])
		s.serve("", data, wal, look)
		lost := s.idOf(wal.name)
		s.Berth("unmount", lost).Expect(0)
		s.As(sim.Local).Berth("delete", lost, "--yes").Expect(0)
		s.lines = []line{data, look}
		s.run().Expect(0)
		s.boot("", data, line{look.name, wal.dir}).Expect(3, "data from another instant")
	})
}

func TestARestoreIsNoLookOnceItsOriginalHasChangedDirectory(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data, wal)
		s.restoreByTool("restored", s.backUpByTool()[data.name])
		s.boot("", line{data.name, "previous"}, line{"restored", data.dir}, wal).Expect(3, "data from another instant")
	})
}

func TestEachOfManyVolumesIsNamedByAnother(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		var lines []line
		for i := range 10 {
			lines = append(lines, line{fmt.Sprint("shard-", i), fmt.Sprint("shard", i)})
		}
		s.serve("", lines...)
		for _, l := range lines {
			isNamed := slices.ContainsFunc(liveVolumes(s.Shell), func(v sim.Volume) bool { return volume.Tags(v.Tags).WereMountedWith(volume.ID(s.idOf(l.name))) })
			if !isNamed {
				s.T.Errorf("no volume's tags name %s", l.name)
			}
		}
	})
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

func TestALoneRestoreOnANewDirectoryIsNoLookOnceItsOriginalIsNotMounted(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data, wal)
		s.restoreByTool("restored", s.backUpByTool()[data.name])
		s.Must(syscall.Unmount(s.Path(data.dir), 0))
		s.Berth(bootLine(s.Shell, "restored", "pgdata")...).Expect(3, "data from another instant")
	})
}

func TestASeedDoesNotStartAgainBesideTheOthersData(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.MountNew("golden")
		seed := s.backUp("golden")
		s.restoreByTool(data.name, seed)
		s.serve("", data, wal)
		s.lose(data.name)
		newHost(s.Shell).Berth(bootLine(s.Shell, data.name, data.dir, "--snapshot", seed)...).Expect(3, "still has its data")
		s.restoreByTool(data.name, seed)
		replace(s.Shell, "move", data.name, "--encrypted")
		s.boot("", data, wal).Expect(3, "still has its data")
	})
}

func TestHalvesOfTwoRecoveriesAreNotMixed(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data, wal)
		group := s.backUpByTool()
		s.restoreByTool("restored", group[data.name])
		s.restoreByTool("replayed", group[wal.name])
		s.restoreByTool("spare", group[wal.name])
		s.serve("", line{"restored", data.dir}, line{"replayed", wal.dir})
		s.lose(wal.name)
		s.boot("", line{"restored", data.dir}, line{"spare", wal.dir}).Expect(3, s.idOf("spare"))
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
	newHost(sh).Berth("delete", old, "--yes").Expect(0)
	next := unnamed()
	sh.Berth("mount", next, sh.Path("data")).Expect(3, old, "--assume-new")
	sh.Berth("mount", next, sh.Path("data"), "--assume-new").Expect(0)
}

func TestAScriptThatHasUnmountedBothVolumesFindsALoneRestore(t *testing.T) {
	playService(t, []frontEnd{byMountCreate, byCreateAndUse}, func(s *service) {
		s.serve("", data, wal)
		s.restoreByTool("restored", s.backUpByTool()[data.name])
		s.shutDown()
		s.lines = []line{{"restored", data.dir}, wal}
		s.run().Expect(3, "data from another instant")
	})
}

func TestALookAtABackupIsNotComparedWithTheHostsVolumes(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("db", data, wal)
		group := s.backUpByTool()
		s.Berth("unmount", wal.name).Expect(0)
		s.restoreByTool("peek", group[wal.name])
		s.Berth("mount", "peek", s.Path("peek")).Expect(0)
		s.boot("", data, line{"peek", wal.dir}).Expect(3, "data from another instant")
	})
}

func TestAScriptByIDFormatsNoReplacementBesideTheOthersData(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data, wal)
		s.lose(wal.name)
		newHost(s.Shell).Berth("mount", s.JSON("create", wal.name, "--size", "1").ID, s.Path(wal.dir)).Expect(3, s.idOf(data.name), "still has its data")
	})
}

func TestOneVolumeDoesNotStartEmptyBesideTheOthersData(t *testing.T) {
	for name, next := range map[string][]line{
		"it comes first":           {wal, data},
		"it comes last":            {data, wal},
		"both directories are new": {{data.name, "pg16"}, {wal.name, "xlog16"}},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data, wal)
				s.lose(wal.name)
				s.boot("", next...).Expect(3, s.idOf(data.name), "still has its data")
			})
		})
	}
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
