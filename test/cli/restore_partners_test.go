package cli

import (
	"fmt"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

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

func TestARestoreOfBothEndsTheRefusalOfALoneRestore(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data, wal)
		group := s.restoreAlone(wal)
		replace(s.Shell, "restore", data.name, wal.name, "--from", group[data.name])
		s.serve("", data, wal)
		s.restoreAlone(wal)
		replace(s.Shell, "restore", data.name, wal.name)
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

func TestARestoreDoesNotAskAboutAClaimWithOtherUnitsUnlessTheyAreBackedUpTogether(t *testing.T) {
	sh := quickShell(t).WithStandIn("systemctl", "exit 0")
	const claims = "db: {volume: db, dir: %s, units: [db], create: {size: 1}}, web: {volume: web, dir: %s, units: [web], create: {size: 1}}"
	config := writeClaims(sh, fmt.Sprintf(claims, sh.Path("db"), sh.Path("web")))
	sh.Berth("agent", "--once", "--config", config).Expect(0)
	sh.Berth("snapshot", "db").Expect(0)
	replace(sh, "restore", "db")
	sh.Berth("agent", "--once", "--config", config).Expect(0)
	sh.Berth("snapshot", "db", "web").Expect(0)
	sh.Berth("restore", "web", "--yes").Expect(3, "NOT restored")
}

func TestARestoreRefusesASnapshotThatItWouldNotUse(t *testing.T) {
	playService(t, []frontEnd{byMountCreate}, func(s *service) {
		s.serve("", data, wal)
		for _, name := range []string{"monday", "tuesday"} {
			s.Berth("snapshot", data.name, wal.name, "--name", name).Expect(0)
		}
		s.Berth("restore", data.name, wal.name, "--from", "monday", "--from", "tuesday", "--yes").Expect(2, "monday would not be used")
	})
}

func TestARestoreThatNamesAFormerPartnerAsksAboutThePresentOne(t *testing.T) {
	playService(t, dedicated, func(s *service) {
		s.serve("", data, wal)
		s.Berth("snapshot", data.name, wal.name).Expect(0)
		present := s.copyTo("copy")
		s.Berth("unmount", wal.name).Expect(0)
		s.Berth("modify", wal.name, "--tag", "Name=former").Expect(0)
		s.Berth("modify", present, "--tag", "Name="+wal.name).Expect(0)
		s.confirm(wal)
		s.shutDown()
		s.Berth("restore", data.name, "former", "--yes").Expect(3, present, "NOT restored")
	})
}
