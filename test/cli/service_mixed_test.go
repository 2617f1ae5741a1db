package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func shard(n int) (data, wal line) {
	return line{fmt.Sprint("postgres-", n), "data"}, line{fmt.Sprint("journal-", n), "wal"}
}

func TestOneShardsDataIsNotMountedBesideAnothersWAL(t *testing.T) {
	data1, wal1 := shard(1)
	data2, wal2 := shard(2)
	for name, event := range map[string]func(*service){
		"all are there": func(*service) {},
		"its own is deleted": func(s *service) {
			s.backUp(wal1.name)
			s.lose(wal1.name)
		},
		"its own has been moved": func(s *service) {
			s.shutDown()
			retired := s.idOf(wal1.name)
			moved := replace(s.Shell, "move", wal1.name, "--encrypted")[0]
			s.Berth("delete", retired, "--yes").Expect(0)
			s.Berth("delete", moved.SnapshotID, "--yes").Expect(0)
		},
		"the other's is a restore": func(s *service) {
			backup := s.backUp(wal2.name)
			s.lose(wal2.name)
			s.restoreByTool(wal2.name, backup)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data1, wal1)
				s.serve("", data2, wal2)
				event(s)
				s.boot("", data1, wal2).Expect(3, "two services or shards", s.idOf(data1.name), s.idOf(wal2.name))
			})
		})
	}
}

func TestAClaimThatReturnsToItsOwnVolumeIsComparedWithWhatIsMounted(t *testing.T) {
	data1, wal1 := shard(1)
	data2, wal2 := shard(2)
	playService(t, []frontEnd{byClaims}, func(s *service) {
		s.serve("", data2, wal2)
		s.serve("", data1, wal1)
		s.shutDown()
		other := &service{Shell: newHost(s.Shell)}
		for _, l := range s.lines {
			other.Berth("attach", l.name).Expect(0)
			s.Berth("resume", l.dir)
		}
		s.lines = []line{data1, wal2}
		s.run().Expect(1, "waiting for a volume")
		other.shutDown()
		s.run().Expect(3, "two services or shards")
	})
}

func TestTwoServicesMayComeToShareAHost(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		cache, index := line{"redis", "cache"}, line{"search", "index"}
		s.serve("", data, wal)
		s.serve("", cache, index)
		s.serve("", data, wal, cache, index)
	})
}

func TestPoolsThatShareAUnitTakeVolumesThatHaveBeenTogether(t *testing.T) {
	t.Run("two pools", func(t *testing.T) { replacePoolsHosts(t, "wal") })
	t.Run("one pool", func(t *testing.T) { replacePoolsHosts(t, "data") })
}

func replacePoolsHosts(t *testing.T, walTag string) {
	sh := quickShell(t).WithStandIn("systemctl", "exit 0")
	claims, tags := twoPools(sh, walTag), map[string]string{"data": "data", "wal": walTag}
	roles := []string{"data", "wal"}
	// Each host keeps its volumes attached, so that the next has to take others.
	boot := func(use func(role string)) testenv.Shell {
		host := newHost(sh)
		host.Berth("agent", "--once", "--config", claims).Expect(0)
		for _, role := range roles {
			use(role)
			host.Berth("unmount", sh.Path(role), "--keep-attached").Expect(0)
		}
		return host
	}
	var hosts []testenv.Shell
	for member := range 4 {
		for _, role := range roles {
			sh.JSON("create", fmt.Sprint(role, member), "--size", "1", "--tag", "role="+tags[role])
		}
		hosts = append(hosts, boot(func(role string) { write(sh, role, fmt.Sprint(member)) }))
	}
	for _, host := range hosts {
		(&service{Shell: host}).shutDown()
	}
	for range hosts {
		var members []string
		boot(func(role string) {
			marker, err := os.ReadFile(sh.Path(role + "/marker"))
			sh.Must(err)
			members = append(members, string(marker))
		})
		if members[0] != members[1] {
			t.Fatalf("a host has the data of member %s, and the WAL of member %s", members[0], members[1])
		}
	}
}

func TestAnEditOfOneLineDoesNotStartItEmptyBesideTheOthersData(t *testing.T) {
	data1, wal1 := shard(1)
	_, wal2 := shard(2)
	for name, lines := range map[string][]line{"first": {wal2, data1}, "last": {data1, wal2}, "after a third": {{"cache", "cache"}, wal2, data1}} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data1, wal1)
				for range 2 { // a boot that fails may leave a formatted volume for the next
					s.boot("", lines...).Expect(3, "would have none of its data", s.idOf(wal1.name))
				}
			})
		})
	}
}

func TestTwoLinesAtOnceDoNotStartOneEmptyBesideTheOthersData(t *testing.T) {
	data1, wal1 := shard(1)
	_, wal2 := shard(2)
	playService(t, dedicated, func(s *service) {
		s.serve("", data1, wal1)
		s.shutDown()
		s.Shell = newHost(s.Shell)
		first, second := s.Start(s.command(wal2)...), s.Start(s.command(data1)...)
		if a, b := first.Wait(), second.Wait(); a.Status != 3 && b.Status != 3 {
			s.T.Errorf("one must be refused: %+v and %+v", a, b)
		}
	})
}

func TestAnEditOfOneLineGivesTheOthersDataNoSeedAndNoLeftover(t *testing.T) {
	data1, wal1 := shard(1)
	data2, wal2 := shard(2)
	for name, prepare := range map[string]func(*service){
		"a seed": func(s *service) {
			s.copyTo("golden")
			s.restoreByTool(data2.name, s.backUp("golden"))
		},
		"a leftover": func(s *service) {
			s.serve("", data2, wal2)
			s.lose(wal2.name)
		},
	} {
		t.Run(name, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				prepare(s)
				s.serve("", data1, wal1)
				s.boot("", data2, wal1).Expect(3, "would have none of its data", s.idOf(data1.name))
			})
		})
	}
}

func TestRestoresOfSwappedSnapshotsAreRefused(t *testing.T) {
	playService(t, []frontEnd{byMountCreate, byCreateAndUse}, func(s *service) {
		s.serve("", data, wal)
		group := s.backUpByTool()
		s.restoreByTool("postgres2", group[wal.name])
		s.restoreByTool("journal2", group[data.name])
		s.boot("", line{"postgres2", data.dir}, line{"journal2", wal.dir}).Expect(3, "has the data of")
		s.serve("", data, wal)
	})
}

func TestAPoolFormatsNoSpareBesideDataThatHasLostItsPartner(t *testing.T) {
	sh := quickShell(t).WithStandIn("systemctl", "exit 0")
	claims := twoPools(sh, "wal")
	for member := range 2 {
		sh = newHost(sh)
		for _, role := range []string{"data", "wal"} {
			sh.JSON("create", fmt.Sprint(role, member), "--size", "1", "--tag", "role="+role)
		}
		sh.Berth("agent", "--once", "--config", claims).Expect(0)
		for _, role := range []string{"data", "wal"} {
			sh.Berth("unmount", sh.Path(role), "--keep-attached").Expect(0)
		}
	}
	(&service{Shell: sh}).lose("wal1")
	sh.JSON("create", "spare", "--size", "1", "--tag", "role=wal")
	newHost(sh).Berth("agent", "--once", "--wait", "2s", "--config", claims).Expect(3, "would have none of its data")
}

func TestAStandbyLeavesAVolumeToTheHostThatHasTheRestOfItsService(t *testing.T) {
	for kept, free := range map[string]string{"data": "wal", "wal": "data"} {
		t.Run(kept, func(t *testing.T) { leaveToStandby(t, kept, free) })
	}
}

func leaveToStandby(t *testing.T, kept, free string) {
	sh := quickShell(t).WithStandIn("systemctl", "exit 0")
	const both = "data: {volume: data, dir: %s, units: [db], create: {size: 1}}, wal: {volume: wal, dir: %s, units: [db], create: {size: 1}}"
	claims := writeClaims(sh, fmt.Sprintf(both, sh.Path("data"), sh.Path("wal")))
	sh.Berth("agent", "--once", "--config", claims).Expect(0)
	sh.Berth("unmount", kept, "--keep-attached").Expect(0)
	sh.Berth("unmount", free).Expect(0)
	result := newHost(sh).Berth("agent", "--once", "--wait", "1s", "--config", claims)
	if v, _ := sh.Volume((&service{Shell: sh}).idOf(free)); result.Status == 0 || len(v.Attachments) > 0 {
		t.Errorf("a standby must leave %s free: %+v, %+v", free, result, v.Attachments)
	}
}

func twoPools(sh testenv.Shell, walTag string) (file string) {
	return writeClaims(sh, fmt.Sprintf("data: {tags: {role: data}, dir: %s, units: [db]}, wal: {tags: {role: %s}, dir: %s, units: [db]}", sh.Path("data"), walTag, sh.Path("wal")))
}

func TestAVolumeForEachInstanceStartsEmptyBesideTheData(t *testing.T) {
	playService(t, everyFrontEnd, func(s *service) {
		for _, instance := range []string{"i-0123456789abcdef0", "i-0fedcba9876543210"} {
			s.serve("", data, line{"cache-" + instance, "cache"})
			s.backUp("cache-" + instance)
			s.lose("cache-" + instance)
		}
	})
}

func TestRestoresOfSnapshotsWithNoTagsAreComparedByTheirOriginals(t *testing.T) {
	data1, wal1 := shard(1)
	data2, wal2 := shard(2)
	for cause, other := range map[string]line{"data from another instant": wal1, "two services or shards": wal2} {
		t.Run(cause, func(t *testing.T) {
			playService(t, everyFrontEnd, func(s *service) {
				s.serve("", data1, wal1)
				s.serve("", data2, wal2)
				s.shutDown()
				var restored []line
				for _, l := range []line{data1, other} {
					restored = append(restored, line{l.dir + "-restored", l.dir})
					s.restoreByTool(l.dir+"-restored", s.backUpWithNoTags(l.name))
				}
				s.boot("", restored...).Expect(3, cause)
			})
		})
	}
}
