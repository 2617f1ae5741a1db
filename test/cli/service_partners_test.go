package cli

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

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
		s.restoreAlone(wal)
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
				s.restoreAlone(wal)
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

func TestALoneRestoreIsRefusedThoughSnapshotsCannotBeRead(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		s.serve("", data, wal)
		s.restoreAlone(wal)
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
