package cli

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// A mounter is a way to have a named volume mounted on the path of its name.
type mounter func(name string) testenv.Result

func byCLIAndAgent(t *testing.T, story func(testenv.Shell, mounter)) {
	t.Parallel()
	t.Run("cli", func(t *testing.T) {
		sh := diskShell(t)
		story(sh, func(name string) testenv.Result { return sh.Berth("mount", name, sh.Path(name)) })
	})
	t.Run("agent", func(t *testing.T) {
		sh := diskShell(t)
		story(sh, func(name string) testenv.Result {
			return claimOnce(sh, name, "")
		})
	})
}

// claimOnce runs an agent whose claim has the given keys besides its volume and directory.
func claimOnce(sh testenv.Shell, name, keys string, flags ...string) testenv.Result {
	sh.T.Cleanup(func() { // the agent has sealed the directory
		_ = exec.Command("umount", sh.Path(name)).Run()
		_ = exec.Command("chattr", "-i", sh.Path(name)).Run()
	})
	file := sh.Path(name + ".yaml")
	sh.Must(os.WriteFile(file, []byte("claims: {"+name+": {volume: "+name+", dir: "+sh.Path(name)+", "+keys+"}}"), 0o600))
	return sh.Berth(append([]string{"agent", "--once", "--wait=2s", "--config", file}, flags...)...)
}

func hasSnapshots(sh testenv.Shell, taken, left int) {
	sh.T.Helper()
	if calls, there := sh.CallCount("CreateSnapshot"), len(sh.Snapshots()); calls != taken || there != left {
		sh.T.Fatalf("%d snapshots were asked for and %d are left, want %d and %d", calls, there, taken, left)
	}
}

// attachByHand leaves a volume attached with no file system, for raw use.
func attachByHand(sh testenv.Shell, id string) {
	sh.T.Helper()
	_, err := sh.Client(sh.Self).Attach(sh.T.Context(), ebs.AttachRequest{Volume: volume.ID(id), Instance: volume.InstanceID(sh.Self)})
	sh.Must(err)
}

func TestOrdinaryVolumesAreFormattedWithNoProof(t *testing.T) {
	sh := diskShell(t)
	sh.JSON("create", "plain", "--size", "1", "--encrypted")
	sh.JSON("create", "declared", "--size", "1", "--encrypted", "--fs", "xfs")
	for _, c := range []struct {
		name, fs string
		flags    []string
	}{
		{"plain", "ext4", nil},
		{"declared", "xfs", nil},
		{"new", "ext4", []string{"--create", "--size", "1", "--encrypted"}},
	} {
		mounted := sh.JSON(append([]string{"mount", c.name, sh.Path(c.name)}, c.flags...)...)
		if !slices.Equal(mounted.Actions, []string{"format", "mount"}) || mounted.FS != c.fs {
			t.Errorf("%s got %s by %v", c.name, mounted.FS, mounted.Actions)
		}
	}
	hasSnapshots(sh, 0, 0)
	sh.Berth("create", "plain", "--size", "1", "--fs", "xfs").Expect(1, "was not created for xfs")
	sh.Berth("create", "copy", "--snapshot", "snap-0123456789abcdef0", "--fs", "xfs").Expect(2, "leave out --fs")
}

func TestOrdinaryVolumesNeedNoPermissionForSnapshots(t *testing.T) {
	sh := diskShell(t)
	kops := volume.ID(sh.ForeignVolume("kops", 1, true))
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), kops, volume.Tags{volume.TagKopsEtcdPrefix + "main": "a/a"}, nil))
	const policy = `{"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}, {"Effect": "Deny", "Action": "ec2:*Snapshot*", "Resource": "*"}]}`
	sh.Must(sh.SetPolicy(sh.Self, []byte(policy), nil))
	sh.MountNew("new", "--encrypted")
	sh.JSON("create", "plain", "--size", "1", "--encrypted")
	for name, keys := range map[string]string{"plain": "", "kops": "", "claim": "create: {size: 1, encrypted: true}"} {
		claimOnce(sh, name, keys).Expect(0)
		testenv.HasMounts(t, sh.Path(name), 1)
	}
}

func TestBlankVolumeOfAnotherToolMountsWithNoFlagUnderThePrintedPolicy(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		sh.ForeignVolume("small", 1, false)
		sh.ForeignVolume("large", 100, false)
		sh.ForeignVolume("encrypted", 1, true)
		sh.Must(sh.SetPolicy(sh.Self, []byte(sh.Berth("iam-policy", "agent").Expect(0).Stdout), nil))
		for taken, name := range []string{"small", "large", "encrypted"} {
			mount(name).Expect(0)
			testenv.HasMounts(sh.T, sh.Path(name), 1)
			hasSnapshots(sh, taken, 0)
		}
	})
}

func TestRawDataThatLooksBlankIsNotFormatted(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		create := func(name string, flags ...string) string {
			return sh.JSON(append([]string{"create", name}, flags...)...).ID
		}
		refused := func(name, words string, intact func()) {
			sh.T.Helper()
			mount(name).Expect(3, words)
			intact()
		}
		ciphertext, rows := testenv.Ciphertext(8<<20), bytes.Repeat([]byte("row\n"), 15<<20)

		id := create("dm-crypt", "--size", "1")
		sh.WriteRaw(id, 1<<30-8<<20, ciphertext)
		refused("dm-crypt", "not an encrypted volume", sh.WriteRaw(id, 0, ciphertext))

		id = create("backup", "--size", "1", "--encrypted")
		attachByHand(sh, id)
		refused("backup", "8192 KiB of it have been written", sh.WriteRaw(id, 0, ciphertext))

		refused("rows", "does not recognise", sh.WriteRaw(create("rows", "--size", "100"), 65<<20, rows))
		refused("small", "does not recognise", sh.WriteRaw(sh.ForeignVolume("small", 1, false), testenv.Unsampled, rows[:512]))
		refused("large", "512 KiB of it have been written", sh.WriteRaw(sh.ForeignVolume("large", 100, false), testenv.Unsampled, rows[:512]))
		mount("large").Expect(3)
		hasSnapshots(sh, 2, 0)
	})
}

func TestNewVolumeNeedsAProofOnceItWasThereToBeWrittenTo(t *testing.T) {
	for name, expose := range map[string]func(sh testenv.Shell, id string){
		"left attached": func(sh testenv.Shell, id string) {
			sh.Berth("mount", id, sh.Path("data"), "--format", "never").Expect(3)
			detachByHand(sh, id)
		},
		"detached by Berth": func(sh testenv.Shell, id string) {
			attachByHand(sh, id)
			sh.Berth("detach", id, "--yes").Expect(0)
		},
		"unmounted by Berth": func(sh testenv.Shell, id string) {
			attachByHand(sh, id)
			sh.Berth("unmount", id).Expect(0)
		},
		"seen elsewhere": func(sh testenv.Shell, id string) {
			attachByHand(sh.As(sim.LocalXen), id)
			sh.Berth("mount", id, sh.Path("data")).Expect(1)
			detachByHand(sh.As(sim.LocalXen), id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sh := diskShell(t)
			id := sh.JSON("create", "data", "--size", "1").ID
			expose(sh, id)
			defer sh.WriteRaw(id, testenv.Unsampled, []byte("rows"))()
			sh.Berth("mount", "data", sh.Path("data")).Expect(3, "does not recognise")
		})
	}
}

func detachByHand(sh testenv.Shell, id string) {
	sh.T.Helper()
	sh.Must(sh.Client(sh.Self).Detach(sh.T.Context(), ebs.DetachRequest{Volume: volume.ID(id), Instance: volume.InstanceID(sh.Self)}))
}

func TestOnlyAClearZeroFromACompletedSnapshotProvesAnything(t *testing.T) {
	sh := diskShell(t)
	sh.Set(func(s *sim.Settings) { s.Snapshot = 300 * time.Millisecond })
	mount := func(id string, flags ...string) testenv.Result {
		return sh.Berth(append([]string{"mount", id, sh.Path(id)}, flags...)...)
	}
	written := sh.ForeignVolume("written", 1, true)
	defer sh.WriteRaw(written, testenv.Unsampled, []byte("rows"))()
	mount(written).Expect(3, "have been written")

	for fault, words := range map[sim.FaultKind]string{sim.NoSnapshotSize: "did not give the size", sim.Deny: "ec2:CreateSnapshot"} {
		id := sh.ForeignVolume(string(fault), 1, true)
		sh.Fault(sim.Fault{Kind: fault, Action: "CreateSnapshot", Count: 1})
		intact := untouched(sh, id)
		mount(id).Expect(3, words, "--assume-new")
		intact()
		mount(id, "--assume-new").Expect(0)
	}

	id := sh.ForeignVolume("failed", 1, true)
	sh.Fault(sim.Fault{Kind: sim.FailedSnapshot, Count: 1})
	mount(id).Expect(1, "try again")
	mount(id).Expect(0)
	hasSnapshots(sh, 5, 0)
}

func TestProofThatAKilledMountLeftIsReusedOrRemoved(t *testing.T) {
	for name, flags := range map[string][]string{"reused": nil, "vouched for": {"--assume-new"}, "written to": nil} {
		t.Run(name, func(t *testing.T) {
			sh := diskShell(t)
			id := sh.ForeignVolume("data", 1, true)
			sh.Fault(sim.Fault{Kind: sim.Throttle, Action: "DeleteSnapshot"})
			first := sh.Start("mount", "data", sh.Path("data"))
			first.Await("the end of its proof", func() bool { return sh.CallCount("DeleteSnapshot") > 0 })
			first.Kill()
			sh.Must(sh.ClearFaults())
			if name != "written to" {
				sh.Berth(append([]string{"mount", "data", sh.Path("data")}, flags...)...).Expect(0)
				hasSnapshots(sh, 1, 0)
				return
			}
			testenv.Output(t, "dd", "if=/dev/urandom", "of="+sh.Disk(sh.Self, id).Path, "count=8", "conv=fsync", "status=none")
			sh.Berth("mount", "data", sh.Path("data")).Expect(3, "have been written")
			hasSnapshots(sh, 2, 0)
		})
	}
}

func TestLeftoverProofIsNoBackup(t *testing.T) {
	sh := diskShell(t)
	id := sh.ForeignVolume("data", 1, true)
	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "DeleteSnapshot"})
	claimOnce(sh, "data", "").Expect(0, "is left over")
	hasSnapshots(sh, 1, 1)
	testenv.Output(t, "umount", sh.Path("data"))
	detachByHand(sh, id)
	sh.Berth("delete", id, "--yes").Expect(0)
	claimOnce(sh, "data", "create: {size: 1GiB, from: snapshot-or-blank}").Expect(3, "has had data on "+id)
}

func TestAgentProvesANewVolumeThatItSawAttachedElsewhere(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	attachByHand(sh.As(sim.LocalXen), id)
	sh.Berth("agent", "--once", "--volume", "data", "--mount-dir", sh.Path("data"), "--wait", "3s").Expect(1)
	defer sh.WriteRaw(id, testenv.Unsampled, []byte("rows"))()
	detachByHand(sh.As(sim.LocalXen), id)
	claimOnce(sh, "data", "").Expect(3, "does not recognise")
}

func TestVolumeThatThisHostMountedIsNotFormattedAfterAWipe(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		id := sh.MountNew("data").ID
		sh.Berth("unmount", "data").Expect(0)
		sh.Must(errors.Join(os.Truncate(sh.File(id), 0), os.Truncate(sh.File(id), 1<<30)))
		defer untouched(sh, id)()
		mount("data").Expect(3, "held a file system")
	})
}

func TestDiskThatAProgramHasOpenIsNotFormatted(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		id := sh.JSON("create", "data", "--size", "1", "--encrypted", "--fs", "ext4").ID
		attachByHand(sh, id)
		user := exec.Command("sh", "-c", `exec 3<"$0"; echo open >&2; exec sleep 600`, sh.Disk(sh.Self, id).Path)
		process := testenv.Start(sh.T, user)
		defer process.Kill()
		process.AwaitLog("open")
		defer untouched(sh, id)()
		mount("data").Expect(3, "open as a raw device")
	})
}

func TestABlockClaimsVolumeKeepsItsDataOutsideKubernetes(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		tags := volume.Tags{volume.TagCSIVolumeName: "pvc-1", volume.TagCSIManaged: "true"}
		for name, tags := range map[string]volume.Tags{"theirs": tags, "ours": tags.With(volume.TagCreatedFor, "block")} {
			id := sh.ForeignVolume(name, 1, true)
			sh.Must(sh.Client(sh.Self).ChangeTags(sh.T.Context(), volume.ID(id), tags, nil))
			intact := sh.WriteRaw(id, 0, testenv.Ciphertext(1<<20))
			mount(name).Expect(3, "have been written")
			intact()
		}
	})
}

func TestAnUnfinishedFormatThatWasUsedAndThenDamagedIsKept(t *testing.T) {
	byCLIAndAgent(t, func(sh testenv.Shell, mount mounter) {
		killed := sh.WithMkfs("ext4", `$REAL "$@"; kill -9 $$`)
		killed.Berth("mount", "data", sh.Path("data"), "--create", "--size", "1").Expect(1, "killed")
		id := sh.Volumes()[0].ID
		testenv.UseAndDamage(sh.T, sh.Disk(sh.Self, id).Path)
		defer untouched(sh, id)()
		mount("data").Expect(3, "damaged", "e2fsck")
	})
}

func TestANewXFSKeepsADateAfter2038UnlessTheFlagSaysLegacy(t *testing.T) {
	sh := diskShell(t)
	sh.MountNew("mount", "--fs", "xfs")
	sh.MountNew("legacy", "--fs", "xfs", "--legacy-xfs")
	sh.JSON("create", "format", "--size", "1")
	sh.Berth("format", "format", "--fs", "xfs", "--legacy-xfs", "--yes").Expect(0)
	sh.Berth("mount", "format", sh.Path("format")).Expect(0)
	claimOnce(sh, "claim", "fs: xfs, create: {size: 1}").Expect(0)
	claimOnce(sh, "old", "fs: xfs, legacyXFS: true, create: {size: 1}").Expect(0)
	date := time.Date(2040, 6, 1, 0, 0, 0, 0, time.UTC)
	for name, want := range map[string]int{"mount": 2040, "claim": 2040, "legacy": 2038, "format": 2038, "old": 2038} {
		sh.Must(os.Chtimes(sh.Path(name), date, date))
		if got := testenv.Value(os.Stat(sh.Path(name))).ModTime().Year(); got != want {
			t.Errorf("on %s, a date in 2040 reads back in %d", name, got)
		}
	}
}

func TestAMountGrowsNoFileSystemOverDataThatLiesAfterIt(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	sh.WriteRaw(id, 512<<20, bytes.Repeat([]byte("rows"), 1<<18))
	attachByHand(sh, id)
	testenv.Output(t, "mkfs.xfs", "-q", "-K", "-d", "size=400m", sh.Disk(sh.Self, id).Path)
	sh.Berth("mount", "data", sh.Path("data")).Expect(0, "after the end of its file system", "berth grow "+id+" --size 1")
	testenv.Mentions(t, testenv.Output(t, "xfs_info", sh.Path("data")), "blocks=102400")
	sh.Berth("grow", id, "--size", "2").Expect(3, "overwrite", "--yes")
	if v, _ := sh.Volume(id); v.SizeGiB != 1 {
		t.Fatalf("a refused grow left %+v", v)
	}
	sh.Berth("grow", id, "--size", "1", "--yes").Expect(0)
	testenv.Mentions(t, testenv.Output(t, "xfs_info", sh.Path("data")), "blocks=262144")
}
