package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

type snapshotDocument struct {
	ID, Name, Volume, VolumeName, State, Group string
	Created                                    time.Time
	New                                        bool
	Snapshots, Pruned                          []snapshotDocument
}

func snapshot(sh testenv.Shell, args ...string) snapshotDocument {
	sh.T.Helper()
	return testenv.JSON[snapshotDocument](sh.Berth(append([]string{"snapshot", "--json"}, args...)...).Expect(0))
}

// members returns the IDs of single snapshots, and of the members of groups, in order.
func members(documents ...snapshotDocument) (ids []string) {
	for _, d := range documents {
		if ids = append(ids, members(d.Snapshots...)...); d.ID != "" {
			ids = append(ids, d.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func hasExactly(sh testenv.Shell, want ...snapshotDocument) {
	sh.T.Helper()
	var got []string
	for _, s := range sh.Snapshots() {
		got = append(got, s.ID)
	}
	if slices.Sort(got); !slices.Equal(got, members(want...)) {
		sh.T.Fatalf("the snapshots are %v, want %v", got, members(want...))
	}
}

// attachNew creates a volume and attaches it, with no need of root.
func attachNew(sh testenv.Shell, name, instance string, flags ...string) string {
	sh.T.Helper()
	id := sh.JSON(append([]string{"create", name, "--size", "1"}, flags...)...).ID
	testenv.Value(sh.Client(sim.Local).Attach(sh.T.Context(), ebs.AttachRequest{Volume: volume.ID(id), Instance: sh.InstanceID(instance)}))
	return id
}

func TestAGroupHasWhatWasWrittenToEachVolumeAndRestoresByItsName(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		for _, name := range []string{"data", "wal", "bystander"} {
			sh.MountNew(name)
			sh.Must(os.WriteFile(sh.Path(name+"/marker"), []byte("unsynced "+name), 0o600))
		}
		group := snapshot(sh, "data", sh.Path("wal"), "--name", "nightly")
		if hasExactly(sh, group); len(group.Snapshots) != 2 || group.Snapshots[1].Group != group.Group || group.Snapshots[1].State != "completed" {
			sh.T.Fatalf("got %+v", group)
		}
		sh.Berth("mount", "copy", sh.Path("copy"), "--create", "--snapshot", "nightly").Expect(2, "is a group", group.Snapshots[0].ID+" of data")
		sh.Berth("mount", "copy", sh.Path("copy"), "--create", "--snapshot", group.Snapshots[0].ID).Expect(0)
		sh.Shows("copy", "unsynced data")
		sh.Berth("unmount", "wal").Expect(0)
		sh.Berth("delete", "wal", "--yes").Expect(0, group.Snapshots[1].ID)
		sh.Berth("mount", "wal", sh.Path("wal"), "--create", "--size", "1").Expect(3, group.Snapshots[1].ID)
		sh.Berth("mount", "wal", sh.Path("wal"), "--create", "--snapshot", "nightly").Expect(3, group.Snapshots[0].Volume, "has later data")
		sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {wal: {volume: wal, dir: "+sh.Path("wal")+", create: {size: 1, from: snapshot}}}"), 0o600))
		newHost(sh).Berth("agent", "--once", "--config", sh.Path("agent.yaml")).Expect(3, group.Snapshots[0].Volume, "has later data")
		alone := sh.JSON("create", "wal", "--snapshot", "nightly").ID
		sh.Berth("mount", "wal", sh.Path("wal")).Expect(3, "has later data", "--confirm "+alone)
		sh.Berth("mount", "wal", sh.Path("wal"), "--confirm", alone).Expect(3, "has later data")
		sh.Berth("mount", "wal", sh.Path("wal"), "--confirm", alone, "--allow-inconsistent").Expect(0)
		sh.Shows("wal", "unsynced wal")
	})
}

func TestOnlyASnapshotOfBerthsOwnWritableMountShowsThatItsVolumeHasServed(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("data")
		shows := func(want volume.DirKey, when string) {
			sh.T.Helper()
			taken := testenv.Value(sh.Client(sim.Local).Snapshot(sh.T.Context(), volume.SnapshotID(snapshot(sh, "data", "--name", when).ID)))
			if got := taken.Original().WrittenOn; got != want {
				sh.T.Errorf("%s: the snapshot has the directory %q, want %q", when, got, want)
			}
		}
		shows(volume.KeyOfDir(sh.Path("data")), "writable")
		sh.Berth("unmount", "data", "--keep-attached").Expect(0)
		shows("", "unmounted")
		id := sh.JSON("mount", "data", sh.Path("data"), "--read-only").ID
		shows("", "read-only")
		sh.Berth("unmount", "data", "--keep-attached").Expect(0)
		testenv.Output(sh.T, "mount", sh.Disk(sh.Self, id).Path, sh.Path("data"))
		shows("", "by-fstab")
	})
}

func TestAGroupThatCannotBeTakenIsRefusedFirst(t *testing.T) {
	sh := cloudShell(t)
	data := attachNew(sh, "data", sim.Local, "--tag", "role=db")
	attachNew(sh, "wal", sim.Local)
	attachNew(sh, "far", sim.LocalXen)
	loose := sh.JSON("create", "loose", "--size", "1").ID
	for _, extra := range [][]string{nil, {"--dry-run"}} {
		try := func(args ...string) testenv.Result {
			return sh.Berth(slices.Concat([]string{"snapshot"}, args, extra)...)
		}
		try("data", "far").Expect(1, string(sh.InstanceID(sim.LocalXen)), "one instance")
		try("data", "loose").Expect(1, loose+" is not attached")
		try("data", data).Expect(2, "twice")
		try("data", "wal", "--tag", "role=x").Expect(2, "already has the tag")
		try("data", "--tag", "berth:keep=last=1").Expect(2, "reserved")
	}
	sh.Berth("snapshot").Expect(2, "VOLUME is missing")
	sh.Berth("snapshot", "data", "--keep-last", "0").Expect(2, "1 or more")
	sh.Berth("snapshot", "data", "--keep-for", "6m").Expect(2, "minutes or months")
	hasExactly(sh)

	single, group := snapshot(sh, "data", "--name", "one"), snapshot(sh, "data", "wal", "--name", "two")
	sh.Berth("snapshot", "data", "wal", "--name", "one").Expect(1, single.ID)
	sh.Berth("snapshot", "data", "--name", "two").Expect(1, group.Group)
	attachNew(sh, "third", sim.Local)
	sh.Berth("snapshot", "data", "third", "--name", "two").Expect(1, group.Group)
	hasExactly(sh, single, group)
}

func TestSnapshotsAreListedByVolumeAndCanBeNamed(t *testing.T) {
	sh := cloudShell(t)
	data := attachNew(sh, "data", sim.Local)
	attachNew(sh, "wal", sim.Local)
	sh.JSON("create", "bare", "--size", "1")
	single, group := snapshot(sh, "data", "--name", "before upgrade"), snapshot(sh, "wal", "data")
	list := func(args ...string) []snapshotDocument {
		return testenv.JSON[[]snapshotDocument](sh.Berth(append([]string{"snapshots", "--json"}, args...)...).Expect(0))
	}
	if got := list("data"); len(got) != 2 || got[0].Group != group.Group || got[0].VolumeName != "data" || got[1].ID != single.ID || got[1].Volume != data || got[1].Created.IsZero() {
		t.Errorf("got %+v", got)
	}
	if all, none := list(), list("bare"); len(all) != 3 || none == nil || len(none) != 0 {
		t.Errorf("got %+v and %+v", all, none)
	}
	rows := strings.Split(sh.Berth("snapshots").Expect(0, "AGE", group.Group).Stdout, "\n")
	testenv.Mentions(t, rows[2], "data ("+data+")", single.ID, single.Name)
	sh.Berth("snapshots", "dta").Expect(1, "no snapshot is of such a volume")

	sh.Berth("__complete", "create", "x", "--snapshot", "bef").Expect(0, single.Name)
	sh.Berth("__complete", "delete", "snap-").Expect(0, single.ID)
	sh.Berth("create", "copy", "--snapshot", "before").Expect(1, "no snapshot")
	copied := sh.JSON("create", "copy", "--snapshot", single.Name).ID
	if v, _ := sh.Volume(copied); v.SnapshotID != single.ID {
		t.Errorf("made %+v", v)
	}
	sh.Berth("delete", single.Name, "--yes").Expect(0, single.ID+" is deleted")
	sh.Berth("create", "copy", "--snapshot", single.Name).Expect(0, copied)
}

func TestPruningTakesOnlyItsOwnSeriesAndShowsWhatItWouldTake(t *testing.T) {
	sh := cloudShell(t)
	attachNew(sh, "data", sim.Local)
	attachNew(sh, "wal", sim.Local)
	others := []snapshotDocument{snapshot(sh, "data"), snapshot(sh, "data", "wal"), snapshot(sh, "data", "--keep-last", "2"), snapshot(sh, "data", "wal", "--keep-last", "1")}
	series := []string{"data", "wal", "--keep-last", "2"}
	first, second := snapshot(sh, series...), snapshot(sh, "wal", "data", "--keep-last", "2")
	if planned := snapshot(sh, append(series, "--dry-run")...); !slices.Equal(members(planned.Pruned...), members(first)) {
		t.Errorf("it would prune %+v", planned.Pruned)
	}
	hasExactly(sh, append(others, first, second)...)
	third := snapshot(sh, series...)
	if hasExactly(sh, append(others, second, third)...); !slices.Equal(members(third.Pruned...), members(first)) {
		t.Errorf("it pruned %+v", third.Pruned)
	}

	sh.Fault(sim.Fault{Kind: sim.FailedSnapshot, Count: 1})
	sh.Berth(append([]string{"snapshot", "--name", "bad"}, series...)...).Expect(1, "failed", "berth delete group-")
	sh.Berth("delete", "bad", "--yes").Expect(0)
	sh.Set(func(s *sim.Settings) { s.Snapshot = time.Hour })
	pending := snapshot(sh, append(series, "--no-wait")...)
	hasExactly(sh, append(others, second, third, pending)...)
}

func TestALockedSnapshotKeepsItsGroupAndTheRestArePruned(t *testing.T) {
	for _, volumes := range [][]string{{"data"}, {"data", "wal"}} {
		t.Run(strings.Join(volumes, "+"), func(t *testing.T) {
			sh := cloudShell(t)
			for _, name := range volumes {
				attachNew(sh, name, sim.Local)
			}
			series := slices.Concat(volumes, []string{"--keep-last", "1", "--json"})
			oldest := snapshot(sh, series...)
			locked := append([]snapshotDocument{oldest}, oldest.Snapshots...)[len(oldest.Snapshots)].ID // a group's is the last to be deleted
			sh.Must(sh.Client(sim.Local).ApplySnapshotOptions(t.Context(), volume.SnapshotID(locked), volume.SnapshotOptions{Lock: volume.Lock{Mode: volume.Governance, Days: 1}}))
			for range 2 {
				newest := testenv.JSON[snapshotDocument](sh.Berth(append([]string{"snapshot"}, series...)...).Expect(1, "the snapshot was taken", locked, "unlock it"))
				hasExactly(sh, oldest, newest)
			}
		})
	}
}

func TestDeleteSaysWhatASnapshotsLossMeans(t *testing.T) {
	sh := cloudShell(t)
	data := attachNew(sh, "data", sim.Local)
	attachNew(sh, "wal", sim.Local)
	group := snapshot(sh, "data", "wal")
	member := group.Snapshots[0].ID
	sh.Berth("delete", member).Expect(3, "member of "+group.Group, "only snapshot of "+data, "--yes")
	sh.Berth("delete", group.Group, "--dry-run").Expect(0, "delete: "+member, "delete: "+group.Snapshots[1].ID)
	sh.Berth("delete", member, "--snapshot-first", "--yes").Expect(2, "for a volume")
	hasExactly(sh, group)
	if deleted := sh.JSON("delete", member, "--yes"); deleted.ID != member || deleted.State != "deleted" {
		t.Errorf("got %+v", deleted)
	}
	sh.Berth("delete", member, "--yes").Expect(0, "nothing to delete")
	hasExactly(sh, group.Snapshots[1])
	sh.Berth("delete", group.Name, "--yes").Expect(0)
	sh.Berth("delete", group.Group, "--yes").Expect(0, "nothing to delete")
	hasExactly(sh)
	hasVolumes(sh, 2)
}

func TestTheRepeatOfAVolumesDeleteNeverTakesASnapshot(t *testing.T) {
	sh := cloudShell(t)
	sh.JSON("create", "data", "--size", "1")
	sameName, source := snapshot(sh, "data", "--name", "data"), snapshot(sh, "data", "--name", "copy")
	copied := sh.JSON("create", "copy", "--snapshot", "copy").ID
	sh.Berth("delete", "copy", "--yes").Expect(1, copied, source.ID)
	sh.Berth("delete", "data", "--yes").Expect(0)
	sh.Berth("delete", "data", "--yes").Expect(2, sameName.ID, "give its ID")
	hasExactly(sh, sameName, source)
}

func TestDeleteCanTakeALastSnapshotFirst(t *testing.T) {
	sh := cloudShell(t)
	attachNew(sh, "busy", sim.Local)
	id := sh.JSON("create", "data", "--size", "1", "--tag", volume.TagPVCName+"=db-0", "--tag", volume.TagPVCNamespace+"=shop").ID
	sh.Berth("delete", "busy", "--snapshot-first", "--yes").Expect(3, "is attached")
	sh.Berth("delete", "busy", "--dry-run").Expect(3, "is attached")
	plan := testenv.JSON[struct{ Plan, Stakes []string }](sh.Berth("delete", "data", "--snapshot-first", "--dry-run", "--json").Expect(0))
	testenv.Mentions(t, fmt.Sprint(plan), "snapshot: data", "delete: data", "no snapshot", "claim shop/db-0")
	hasExactly(sh)

	sh.Fault(sim.Fault{Kind: sim.FailedSnapshot, Count: 1})
	sh.Berth("delete", "data", "--snapshot-first", "--yes").Expect(1, id+" was not deleted")
	hasVolumes(sh, 2)
	sh.Set(func(s *sim.Settings) { s.Snapshot = 300 * time.Millisecond })
	backup := testenv.JSON[struct{ Backup string }](sh.Berth("delete", "data", "--snapshot-first", "--yes", "--json").Expect(0)).Backup
	hasVolumes(sh, 1)
	if newest := testenv.JSON[[]snapshotDocument](sh.Berth("snapshots", "data", "--json").Expect(0))[0]; newest.ID != backup || newest.State != "completed" {
		t.Errorf("the newest is %+v, want %s", newest, backup)
	}
	sh.Berth("delete", backup).Expect(3, "has been deleted, and this is its only snapshot", "claim shop/db-0")
}

func TestGrowthOfOverTenTimesNeedsConfirming(t *testing.T) {
	sh := cloudShell(t)
	sh.JSON("create", "data", "--size", "2")
	sh.Berth("grow", "data", "--size", "21").Expect(3, "over 10 times", "--yes")
	sh.Berth("grow", "data", "--size", "21", "--offline").Expect(3, "over 10 times")
	sh.Berth("grow", "data", "--size", "2TiB", "--dry-run").Expect(0, "needs confirming", "modify: ")
	sh.Berth("grow", "data", "--size", "2", "--dry-run").Expect(0, "nothing to do")
	sh.Berth("grow", "data", "--size", "1", "--dry-run").Expect(2, "cannot shrink")
	sh.Berth("grow", "data", "--size", "100TiB").Expect(2, "out of range")
	if calls := sh.CallCount("ModifyVolume"); calls != 0 {
		t.Fatalf("%d changes were sent", calls)
	}
	sh.Berth("grow", "data", "--size", "20").Expect(0)
	sh.Berth("grow", "data", "--size", "201", "--yes").Expect(0, "is 201 GiB")
}

func TestTheDryRunsOfFormatAndGrowChangeNothing(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data", "--fs", "xfs").ID
	sh.Berth("format", "data", "--dry-run").Expect(3, "mounted")
	sh.Berth("grow", "data", "--size", "2", "--dry-run").Expect(0, "to 2 GiB", "file system on "+sh.Path("data"))
	sh.Berth("grow", "data", "--offline", "--dry-run").Expect(3, "berth unmount")
	sh.Berth("unmount", "data", "--keep-attached").Expect(0)
	defer untouched(sh, id)()
	sh.Berth("format", "data", "--dry-run", "--yes").Expect(0, "It holds", "xfs", "no snapshot", "format: erase "+id)
	sh.Berth("unmount", "data").Expect(0)
	sh.Berth("format", "data", "--dry-run", "--yes", "--json").Expect(0, `"stakes"`, "not known", "attach: ", "detach: ")
	sh.Berth("grow", "data", "--size", "2", "--offline", "--dry-run").Expect(0, "attach: ", "snapshot: ")
	if attaches, changes := sh.CallCount("AttachVolume"), sh.CallCount("ModifyVolume"); attaches != 1 || changes != 0 {
		t.Errorf("%d attaches and %d changes", attaches, changes)
	}
}

func TestAGroupAndItsPruneConvergeWhereverTheyAreKilled(t *testing.T) {
	t.Parallel()
	for kind, kill := range map[string]killer{"call": afterCall, "step": afterStep} {
		t.Run(kind, func(t *testing.T) {
			sh := cloudShell(t).With("BERTH_READ_LAG=200ms")
			for _, name := range []string{"data", "wal", "bystander"} {
				attachNew(sh, name, sim.Local)
			}
			snapshot(sh, "data", "wal", "--keep-last", "1")
			for n, killed := 1, true; killed; n++ {
				args, before := []string{"data", "wal", "--keep-last", "1", "--name", fmt.Sprint("run-", n)}, sh.CallCount("CreateSnapshots")
				if killed = kill(sh, n, append([]string{"snapshot"}, args...)); !killed && n < 5 {
					t.Fatalf("there were only %d points", n-1)
				}
				if hasExactly(sh, snapshot(sh, args...)); sh.CallCount("CreateSnapshots") != before+1 {
					t.Fatalf("point %d took %d groups", n, sh.CallCount("CreateSnapshots")-before)
				}
			}
		})
	}
}

func TestADeleteWithALastSnapshotLosesNothingWhereverItIsKilled(t *testing.T) {
	sh := cloudShell(t).With("BERTH_READ_LAG=50ms")
	for n, killed := 1, true; killed; n++ {
		id := sh.JSON("create", fmt.Sprint("v", n), "--size", "1").ID
		args := []string{"delete", id, "--snapshot-first", "--yes"}
		killed = afterCall(sh, n, args)
		sh.Berth(args...).Expect(0)
		if hasVolumes(sh, 0); !slices.ContainsFunc(sh.Snapshots(), func(s sim.Snapshot) bool { return s.Volume == id && s.State == sim.Completed }) {
			t.Fatalf("point %d left no snapshot of %s", n, id)
		}
	}
}

func TestAPruneKeepsTheSnapshotOfARestoreThatBeganWhileItsOwnWasPending(t *testing.T) {
	sh := quickShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	source := sh.JSON("snapshot", id, "--keep-last", "1").ID
	sh.Set(func(s *sim.Settings) { s.Snapshot = 2 * time.Second })
	job := sh.Start("snapshot", id, "--keep-last", "1")
	job.Await("its snapshot", func() bool { return len(sh.Snapshots()) == 2 })
	job.Signal(syscall.SIGSTOP)
	restore := sh.Start("restore", id, "--from", source, "--yes", "--read-lag=1m")
	restore.Await("the fence", func() bool { v, _ := sh.Volume(id); return v.Tags[volume.TagFence] != "" })
	restore.Kill()
	job.Signal(syscall.SIGCONT)
	job.Wait().Expect(0)
	sh.Berth("snapshots", id).Expect(0, source)
}
