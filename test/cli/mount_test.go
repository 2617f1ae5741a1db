package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestLocalTakesAVolumeFromNothingToAnotherInstance(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("sim")
	t.Cleanup(func() { sh.Must(sim.Reset(dir)) })
	sh.Environ = append(os.Environ(), "BERTH_SIM_DIR="+dir, "BERTH_LOCAL=Yes")

	sh.MountNew("data")
	if again := sh.JSON("mount", "data", sh.Path("data")); len(again.Actions) > 0 || !slices.Equal(again.Mounts, []string{sh.Path("data")}) {
		t.Errorf("the second mount gave %+v", again)
	}
	sh.Berth("unmount", sh.Path("data")).Expect(0)
	sh.Berth("--instance", "local-xen", "mount", "data", sh.Path("data")).Expect(0)
	sh.Shows("data", "data")
	sh.Berth("create", "secret", "--size", "1GiB", "--kms-key", "alias/denied").Expect(1, "alias/denied")
	if all := testenv.JSON[[]testenv.Document](sh.Berth("ls", "--json").Expect(0)); len(all) != 1 {
		t.Errorf("ls gave %+v", all)
	}
}

// Failure case 27.
func TestARepeatedMountChangesNothingAndAnotherDiskThereIsRefused(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("a")
		sh.Must(os.Symlink(sh.Path("a"), sh.Path("link")))
		for _, spelling := range []string{sh.Path("a"), sh.Path("a") + "/", sh.Path("link")} {
			sh.Berth("mount", "a", spelling, "--create", "--size", "1").Expect(0, "already mounted")
		}
		sh.Berth("mount", "b", sh.Path("a"), "--create", "--size", "1").Expect(3)
		testenv.HasMounts(sh.T, sh.Path("a"), 1)
		if volumes, attaches := len(sh.Volumes()), sh.CallCount("AttachVolume"); volumes != 1 || attaches != 1 {
			sh.T.Errorf("%d volumes and %d attaches, want one of each", volumes, attaches)
		}
	})
}

// Failure case 2.
func TestAVolumeIsAttachedAfreshWhenAnotherHasTakenItsOldName(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		a := sh.MountNew("a")
		sh.Berth("unmount", "a").Expect(0)
		sh.Must(os.RemoveAll(filepath.Join(sh.On(a.Instance).StateDir, "hints"))) // so b gets the same name
		b := sh.MountNew("b")
		sh.Berth("unmount", "b", "--keep-attached").Expect(0)
		if b.Disk != a.Disk {
			sh.T.Fatalf("b is %s, and did not take the place of %s", b.Disk, a.Disk)
		}
		defer untouched(sh, b.ID)()
		sh.Berth("mount", "a", sh.Path("a")).Expect(0)
		sh.Shows("a", "a")
	})
}

// Failure case 5, with processes in place of a controller.
func TestProcessesThatRaceOnOneHostEachGetTheirOwnVolumeOnce(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("a")
		sh.MountNew("b")
		sh.Berth("unmount", "a").Expect(0)
		sh.Berth("unmount", "b").Expect(0)
		sh.Set(func(s *sim.Settings) { s.ReadLagFor = map[string]time.Duration{"DescribeInstances": 5 * time.Second} })
		var mounts []*testenv.Process
		for _, name := range []string{"a", "b", "new", "a", "b", "new", "new"} {
			mounts = append(mounts, sh.Start("--json", "mount", name, sh.Path(name), "--create", "--size", "1"))
		}
		formats := 0
		for _, mount := range mounts {
			if slices.Contains(testenv.JSON[testenv.Document](mount.Wait().Expect(0)).Actions, "format") {
				formats++
			}
		}
		sh.Shows("a", "a")
		sh.Shows("b", "b")
		testenv.HasMounts(sh.T, sh.Path("new"), 1)
		if formats != 1 || len(sh.Volumes()) != 3 {
			sh.T.Errorf("%d formats and %d volumes, want 1 and 3", formats, len(sh.Volumes()))
		}
	})
}

// Failure case 12.
func TestABusyMountNamesItsHolderAndStaysAttached(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("a").ID
	held, err := os.Open(sh.Path("a/marker"))
	sh.Must(err)
	defer held.Close()
	sh.Berth("unmount", "a").Expect(1, strconv.Itoa(os.Getpid()))
	sh.Berth("detach", "a", "--force", "--yes").Expect(3, "berth unmount")
	sh.Berth("format", "a", "--yes").Expect(3)
	sh.Berth("delete", "a", "--yes").Expect(3, "attached")
	sh.Shows("a", "a")
	hasAttachments(sh, id, 1)
	sh.Must(held.Close())
	sh.Berth("unmount", "a").Expect(0)
	hasAttachments(sh, id, 0)
}

func TestAMountedDiskWhoseSerialCannotBeReadStaysAttached(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("a").ID
	serials, err := filepath.Glob(filepath.Join(sh.On(sim.Local).Sysfs, "block/*/device/serial"))
	sh.Must(err)
	for _, serial := range serials {
		sh.Must(os.Remove(serial))
	}
	sh.Berth("detach", "a", "--yes").Expect(3, "in use")
	hasAttachments(sh, id, 1)
}

// Failure case 24.
func TestAnAttachmentWithNoDiskIsMadeAfresh(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.Fault(sim.Fault{Kind: sim.NoDisk, Count: 1})
		sh.Berth("mount", "a", sh.Path("a"), "--create", "--size", "1", "--disk-wait", "1s").Expect(0, "no disk appeared")
		testenv.HasMounts(sh.T, sh.Path("a"), 1)
	})
}

func TestADeadMountIsReplacedAfterAnOutsideDetach(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("a")
		outsider := sh.As(sh.Add(sim.InstanceSpec{}))
		outsider.Berth("detach", "a").Expect(3, "running", "--yes")
		outsider.Berth("detach", "a", "--yes").Expect(0)
		sh.Berth("ls").Expect(0, "(dead)")
		sh.Berth("mount", "a", sh.Path("a")).Expect(0)
		sh.Shows("a", "a")
		testenv.HasMounts(sh.T, sh.Path("a"), 1)
	})
}

func TestMountWaitsForAnotherInstanceToLetGo(t *testing.T) {
	sh := diskShell(t)
	holder := sh.MountNew("a").Instance
	other := sh.As(sim.LocalXen)
	other.Berth("mount", "a", sh.Path("b")).Expect(1, holder, "--wait")
	other.Berth("mount", "a", sh.Path("b"), "--wait", "300ms").Expect(1, holder)
	other.Berth("unmount", "a").Expect(0, "not on this instance", holder)
	sh.Shows("a", "a")

	waiter := other.Start("mount", "a", sh.Path("b"), "--wait", "10m")
	waiter.AwaitLog("waiting, because") // so its first attach has met the holder
	testenv.HasMounts(t, sh.Path("b"), 0)
	sh.Berth("unmount", sh.Path("a")).Expect(0)
	waiter.Wait().Expect(0)
	sh.Shows("b", "a")
}

func TestAWaitTakesAVolumeFromAStoppedInstanceButNotAHibernatedOne(t *testing.T) {
	sh := diskShell(t)
	sh.MountNew("a")
	sh.Berth("unmount", "a", "--keep-attached").Expect(0)
	other := sh.As(sim.LocalXen).With("BERTH_READ_LAG=100ms")
	sh.Must(sh.HibernateInstance(sim.Local))
	other.Berth("mount", "a", sh.Path("a"), "--wait", "1s").Expect(1)
	sh.Must(sh.StartInstance(sim.Local))
	sh.Must(sh.StopInstance(sim.Local))
	other.Berth("mount", "a", sh.Path("a"), "--wait", "1m").Expect(0, "stopped")
	sh.Shows("a", "a")
}

func TestAnUnmountWhoseDetachFailedIsFinishedByARerun(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		id := sh.MountNew("a").ID
		sh.Fault(sim.Fault{Kind: sim.Deny, Action: "DetachVolume", Count: 1})
		sh.Berth("unmount", sh.Path("a")).Expect(1, "ec2:DetachVolume")
		sh.Berth("unmount", sh.Path("a")).Expect(0)
		hasAttachments(sh, id, 0)
		sh.Berth("unmount", sh.Path("a")).Expect(0, "nothing is mounted")
		sh.Berth("unmount", sh.Path("typo")).Expect(1, "does not exist")
	})
}

func TestAMountThatBerthDidNotMakeIsUnmountedByItsDirectory(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		a := sh.MountNew("a")
		sh.Must(os.RemoveAll(sh.On(a.Instance).StateDir))
		sh.Berth("unmount", sh.Path("a")).Expect(0)
		testenv.HasMounts(sh.T, sh.Path("a"), 0)
		hasAttachments(sh, a.ID, 0)
	})
}

// Failure case 34.
func TestGrowSucceedsOnlyOnceTheFileSystemHasGrown(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("xfs", "--fs", "XFS")
		sh.Set(func(s *sim.Settings) { s.Modify, s.DiskResize = 300*time.Millisecond, 500*time.Millisecond })
		sh.Berth("grow", "xfs", "--size", "3 GiB").Expect(0)
		holdsGiB(sh, "xfs", 3)
		sh.Berth("grow", "xfs", "--size", "2").Expect(2, "cannot shrink")

		sh.Set(func(s *sim.Settings) { s.DiskResize = 0 })
		sh.MountNew("ext4")
		if grown := sh.Berth("grow", "ext4", "--size", "2"); grown.Status != 0 { // some kernels refuse this online
			grown.Expect(1, "--offline")
			sh.Berth("unmount", "ext4").Expect(0)
			sh.Berth("grow", "ext4", "--offline").Expect(0)
			sh.Berth("mount", "ext4", sh.Path("ext4")).Expect(0)
		}
		holdsGiB(sh, "ext4", 2)
		sh.Shows("ext4", "ext4")
	})
}

func holdsGiB(sh testenv.Shell, dir string, want uint64) {
	sh.T.Helper()
	var space unix.Statfs_t
	sh.Must(unix.Statfs(sh.Path(dir), &space))
	if got := space.Blocks * uint64(space.Bsize); got < want<<30*9/10 {
		sh.T.Errorf("%s holds %d MiB, want about %d GiB", dir, got>>20, want)
	}
}

func TestASnapshotHasWhatWasWrittenButNotSyncedAndRestoresBesideItsSource(t *testing.T) {
	for _, fs := range []string{"ext3", "ext4", "xfs"} {
		t.Run(fs, func(t *testing.T) {
			sh := diskShell(t)
			sh.MountNew("a", "--fs", fs)
			sh.Must(os.WriteFile(sh.Path("a/marker"), []byte("unsynced"), 0o600))
			snapshot := sh.JSON("snapshot", "a")
			if snapshot.Frozen || snapshot.State != "completed" {
				t.Errorf("got %+v", snapshot)
			}
			sh.Must(os.WriteFile(sh.Path("a/marker"), []byte("later"), 0o600))
			sh.Berth("mount", "b", sh.Path("b"), "--create", "--snapshot", snapshot.ID, "--size", "2").Expect(0)
			sh.Shows("b", "unsynced")
			if fs == "xfs" { // some kernels do not grow a mounted ext
				holdsGiB(sh, "b", 2)
			}
		})
	}
}

func TestAnEmptyRestoreIsRefusedUntilItIsFormattedOnRequest(t *testing.T) {
	sh := diskShell(t)
	sh.Berth("create", "blank", "--size", "1").Expect(0)
	id := sh.JSON("create", "restored", "--snapshot", sh.JSON("snapshot", "blank").ID).ID
	untouched := untouched(sh, id)
	sh.Berth("mount", "restored", sh.Path("a")).Expect(3)
	sh.Berth("format", "restored").Expect(3, "--yes")
	untouched()
	sh.Berth("format", "restored", "--fs", "xfs", "--yes").Expect(0)
	if fs := sh.JSON("mount", "restored", sh.Path("a")).FS; fs != "xfs" {
		t.Errorf("it has %s", fs)
	}
}

func TestMountOptionsTakeEffect(t *testing.T) {
	sh := diskShell(t).With("BERTH_KEY_SETTLE=10ms")
	sh.MountNew("a b,*é", "--encrypted", "--owner", "1234:5678", "--mode", "0750", "--options", "noexec,noatime")
	info, err := os.Stat(sh.Path("a b,*é"))
	sh.Must(err)
	if owner := info.Sys().(*syscall.Stat_t); info.Mode().Perm() != 0o750 || owner.Uid != 1234 || owner.Gid != 5678 {
		t.Errorf("the directory is %v %d:%d", info.Mode(), owner.Uid, owner.Gid)
	}
	sh.Berth("unmount", "a b,*é").Expect(0)
	sh.Berth("mount", "a b,*é", sh.Path("ro"), "--read-only").Expect(0)
	if sh.Shows("ro", "a b,*é"); os.WriteFile(sh.Path("ro/new"), nil, 0o600) == nil {
		t.Error("a read-only mount took a write")
	}
}

func TestWhatCanBeForeseenFailsBeforeAVolumeIsMade(t *testing.T) {
	sh := diskShell(t)
	mount := func(sh testenv.Shell, flags ...string) testenv.Result {
		return sh.Berth(append([]string{"mount", "a", sh.Path("a"), "--create", "--size", "1"}, flags...)...)
	}
	mount(sh, "--dry-run").Expect(0, "create: a", "format: as ext4")
	mount(sh, "--zone", sim.OtherZone).Expect(1, sim.Zone, sim.OtherZone)
	mount(sh, "--options", "bogus").Expect(2, "bogus")
	mount(sh, "--owner", "nobody-at-all").Expect(2, "nobody-at-all")
	sh.Must(os.MkdirAll(sh.Path("a/precious"), 0o700))
	mount(sh).Expect(3, "not empty")
	if made := sh.Volumes(); len(made) > 0 {
		t.Fatalf("made %+v", made)
	}
	mount(sh, "--allow-non-empty").Expect(0)
}

func TestWithoutRootADiskCommandSaysSo(t *testing.T) {
	sh := cloudShell(t)
	cmd := sh.Command("mount", "a", sh.Path("a"), "--create", "--size", "1")
	if os.Geteuid() == 0 {
		// Another user may not be able to reach the binary by its path.
		binary, err := os.Open(cmd.Path)
		sh.Must(err)
		defer binary.Close()
		cmd.Path, cmd.Dir, cmd.ExtraFiles = "/dev/fd/3", "/", []*os.File{binary}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	testenv.Run(t, cmd).Expect(1, "needs root", "sudo")
	if made := sh.Volumes(); len(made) > 0 {
		t.Errorf("made %+v", made)
	}
}

func TestAMountDoesNotGrowOverRandomBytesOnAnUnencryptedVolume(t *testing.T) {
	sh := diskShell(t)
	made := sh.MountNew("data")
	sh.Berth("unmount", made.ID, "--keep-attached").Expect(0)
	testenv.Output(t, "mkfs.xfs", "-qf", "-d", "size=512m", made.Disk)
	testenv.Output(t, "dd", "if=/dev/urandom", "of="+made.Disk, "bs=1M", "seek=1000", "count=24", "conv=fsync")
	sh.Berth("mount", made.ID, sh.Path("data")).Expect(0, "at its old size", "after the end of its file system")
	sh.Berth("doctor", "--here", "--fix", "--yes")
	if usage := testenv.Output(t, "df", "-m", "--output=size", sh.Path("data")); !strings.Contains(usage, " 448") {
		t.Errorf("the doctor grew it: %s", usage)
	}
}

func TestAMountReadsEC2FewTimesWhileItsDiskIsOnItsWay(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("data")
	sh.Berth("unmount", "data").Expect(0)
	sh.Set(func(s *sim.Settings) { s.Attach, s.ReadLag = 1500*time.Millisecond, 400*time.Millisecond })
	describes := func() (n int) {
		for action, calls := range sh.Calls() {
			if strings.HasPrefix(action, "Describe") {
				n += calls.Total
			}
		}
		return n
	}
	for _, on := range []testenv.Shell{sh, newHost(sh)} {
		time.Sleep(time.Second) // until reads show the volume free
		before := describes()
		on.Berth("mount", "data", sh.Path("data"), "--read-lag=1s").Expect(0)
		if n := describes() - before; n > 8 {
			t.Errorf("the mount made %d Describe calls; in all there were %v", n, sh.Calls())
		}
		on.Berth("unmount", "data", "--read-lag=1s").Expect(0)
	}
}
