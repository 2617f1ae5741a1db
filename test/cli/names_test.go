package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func hasVolumes(sh testenv.Shell, want int) {
	sh.T.Helper()
	if got := sh.Volumes(); len(got) != want {
		sh.T.Fatalf("the volumes are %+v, want %d", got, want)
	}
}

// staleShell has reads that lag by up to a second, and a volume for each name that every read shows.
func staleShell(sh testenv.Shell, names ...string) (_ testenv.Shell, ids []volume.ID) {
	for _, name := range names {
		ids = append(ids, volume.ID(sh.JSON("create", name, "--size", "1").ID))
	}
	sh.Set(func(s *sim.Settings) { s.ReadLag = time.Second })
	return sh.With("BERTH_READ_LAG=1200ms"), ids
}

func TestDeleteSparesAVolumeThatAnotherToolHasJustRenamed(t *testing.T) {
	sh, ids := staleShell(cloudShell(t), "a")
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), ids[0], volume.Tags{volume.TagName: "keep"}, nil))
	sh.Berth("delete", "a", "--yes") // it refuses, or finds no such volume
	hasVolumes(sh, 1)
}

func TestDetachSparesAVolumeThatAnotherToolHasJustRenamed(t *testing.T) {
	sh, ids := staleShell(cloudShell(t), "a")
	attachByHand(sh.As(sim.LocalXen), string(ids[0]))
	time.Sleep(time.Second) // so that reads show it attached
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), ids[0], volume.Tags{volume.TagName: "keep"}, nil))
	sh.Berth("detach", "a", "--yes") // it refuses, or finds no such volume
	if calls := sh.CallCount("DetachVolume"); calls > 0 {
		t.Errorf("%d detaches were sent", calls)
	}
}

func TestFormatSparesAVolumeThatAnotherToolHasJustRenamed(t *testing.T) {
	sh := diskShell(t)
	id := volume.ID(sh.MountNew("a").ID)
	sh.Berth("unmount", "a", "--keep-attached").Expect(0)
	sh, _ = staleShell(sh)
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), id, volume.Tags{volume.TagName: "keep"}, nil))
	sh.Berth("format", "a", "--yes") // it refuses, or finds no such volume
	sh.Berth("mount", string(id), sh.Path("a")).Expect(0)
	sh.Shows("a", "a")
}

func TestMountTakesANameAsItNowIs(t *testing.T) {
	sh, ids := staleShell(diskShell(t), "data", "restored")
	elsewhere := sh.As(sim.LocalXen).With("BERTH_READ_LAG=1200ms")
	elsewhere.Berth("modify", "data", "--tag", "Name=old").Expect(0)
	elsewhere.Berth("modify", "restored", "--tag", "Name=data").Expect(0)
	if got := sh.JSON("mount", "data", sh.Path("data")).ID; got != string(ids[1]) {
		t.Fatalf("mounted %s, want %s", got, ids[1])
	}
}

func TestDeleteNeverSucceedsForWhatItDidNotLookFor(t *testing.T) {
	sh := cloudShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	snapshot := sh.JSON("snapshot", "data", "--name", "nightly").ID
	for _, argument := range []string{snapshot[:len(snapshot)-1], sh.Self, "/mnt/data", "arn:aws:ec2:us-east-1:123456789012:volume/" + id, strings.Replace(id, "-", "", 1)} {
		sh.Berth("delete", argument, "--yes").Expect(2)
	}
	sh.Berth("delete", "Data", "--yes").Expect(3, id, "letter case")
	sh.Berth("delete", "other", "--yes").Expect(0, "nothing to delete")
	hasVolumes(sh, 1)
}

func TestANearMissOfANameCreatesNothing(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	for _, name := range []string{"Data", "“data”", "data "} {
		sh.Berth("create", name, "--size", "1").Expect(3, id)
		sh.Berth("mount", name, sh.Path("data"), "--create", "--size", "1").Expect(3, id)
		sh.Berth("mount", name, sh.Path("data"), "--create", "--size", "1", "--dry-run").Expect(3, id)
	}
	sh.Berth("mount", strings.Replace(id, "-", "", 1), sh.Path("data"), "--create", "--size", "1").Expect(2, "not a valid volume ID")
	hasVolumes(sh, 1)
}

func TestMountWithCreateRefusesAVolumeThatDiffers(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "2").ID
	snapshot := sh.JSON("snapshot", "data").ID
	for difference, flags := range map[string][]string{
		"not 50 GiB":        {"--size", "50"},
		"is not encrypted":  {"--size", "2", "--encrypted"},
		"was not made from": {"--snapshot", snapshot},
	} {
		sh.Berth(append([]string{"mount", "data", sh.Path("data"), "--create"}, flags...)...).Expect(1, id, difference)
	}
	secret := sh.JSON("create", "secret", "--size", "1", "--encrypted").ID
	for name, difference := range map[string]string{"data": "is not encrypted", "secret": "has the key"} {
		sh.Berth("mount", name, sh.Path(name), "--create", "--size", "1", "--kms-key", "alias/good").Expect(1, difference)
	}
	hasAttachments(sh, secret, 0)
	hasAttachments(sh, id, 0)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--size", "1").Expect(0)
}

func TestTheNameOfAVolumeThatWasRenamedAsideCanBeUsedAtOnce(t *testing.T) {
	sh := diskShell(t)
	first := sh.JSON("create", "data", "--size", "1").ID
	sh.Berth("modify", "data", "--tag", "Name=first").Expect(0)
	sh.JSON("create", "data", "--size", "2")
	sh.Berth("modify", "data", "--tag", "Name=second", "--untag", volume.TagCreatedAs).Expect(0)
	claimOnce(sh, "data", "create: {size: 1}").Expect(3, first)
	sh.Berth("modify", first, "--untag", volume.TagCreatedAs).Expect(0)
	claimOnce(sh, "data", "create: {size: 1}").Expect(0)
	hasVolumes(sh, 3)
}

func TestAnOldSnapshotsNameIsAConflictButARetryJoins(t *testing.T) {
	sh := cloudShell(t)
	sh.JSON("create", "data", "--size", "1")
	first := sh.JSON("snapshot", "data", "--name", "nightly").ID
	if retry := sh.JSON("snapshot", "data", "--name", "nightly").ID; retry != first {
		t.Errorf("a retry got %s, not %s", retry, first)
	}
	ec2, yesterday := sh.Handler(sim.Local), time.Now().UTC().Add(-24*time.Hour).Format(time.RFC3339)
	aDayLater := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		ec2.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = w.Write(regexp.MustCompile(`<startTime>[^<]*`).ReplaceAll(reply.Body.Bytes(), []byte("<startTime>"+yesterday)))
	}))
	defer aDayLater.Close()
	sh.With("AWS_ENDPOINT_URL_EC2="+aDayLater.URL).Berth("snapshot", "data", "--name", "nightly").Expect(1, first, "24h", "no snapshot was taken")
}

func TestARefusedModifyRenamesNothing(t *testing.T) {
	sh := cloudShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	sh.Berth("modify", "data", "--tag", "Name=other", "--throughput", "9000").Expect(2, "throughput")
	if v, _ := sh.Volume(id); v.Tags[volume.TagName] != "data" {
		t.Errorf("the tags are %v", v.Tags)
	}
}

func TestMountCreatesNoEmptyVolumeWhereAnotherWas(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.MountNew("data").ID, sh.Path("data")
	boot := []string{"mount", "data", dir, "--create", "--size", "1"}
	testenv.Output(t, "umount", dir)
	sh.Berth("modify", "data", "--tag", "Name=data-prod", "--untag", volume.TagCreatedAs, "--untag", volume.TagMountedBy).Expect(0)
	sh.Berth(boot...).Expect(3, id, "berth unmount "+dir)
	sh.Berth(append(boot, "--dry-run")...).Expect(3, id)
	hasVolumes(sh, 1)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth(boot...).Expect(0, "new ext4")
}

func TestMountCreatesNoEmptyVolumeUnderANameThatHasASnapshot(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.MountNew("data").ID, sh.Path("data")
	snapshot := sh.JSON("snapshot", "data").ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("delete", id, "--yes").Expect(0, snapshot)
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, snapshot, "berth restore data", "berth create")
	hasVolumes(sh, 0)
	sh.Berth("mount", "data", dir, "--create", "--size", "1", "--snapshot", snapshot).Expect(0)
	sh.Shows("data", "data")
}

func TestMountOfAnAttachedVolumeSparesOneThatAnotherToolHasJustRenamed(t *testing.T) {
	sh := diskShell(t)
	id := volume.ID(sh.MountNew("a").ID)
	sh.Berth("unmount", "a", "--keep-attached").Expect(0)
	sh.Set(func(s *sim.Settings) { s.ReadLag = 3 * time.Second })
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), id, volume.Tags{volume.TagName: "keep"}, nil))
	sh.With("BERTH_READ_LAG=3200ms").Berth("mount", "a", sh.Path("a")) // it refuses, or finds no such volume
	testenv.HasMounts(t, sh.Path("a"), 0)
}

func TestAVolumeGoesBackOnItsDirectoryWithNoWait(t *testing.T) {
	sh := diskShell(t)
	sh.MountNew("a")
	testenv.Output(t, "umount", sh.Path("a"))
	if r := sh.Berth("mount", "a", sh.Path("a"), "--verbose").Expect(0); strings.Contains(r.Stderr, "still named") {
		t.Errorf("it waited:\n%s", r.Stderr)
	}
	sh.Shows("a", "a")
}

func TestCreateRefusesAnExistingVolumeWithoutItsTags(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "1", "--tag", "role=db").ID
	for _, command := range [][]string{{"create", "data"}, {"mount", "data", sh.Path("data"), "--create"}} {
		for _, tag := range []string{"role=web", "team="} {
			sh.Berth(append(command, "--size", "1", "--tag", tag)...).Expect(1, "berth modify "+id, tag)
		}
		sh.Berth(append(command, "--size", "1", "--tag", "role=db")...).Expect(0)
	}
}

func TestARepeatedSnapshotNeverPassesForOneWithLaterWrites(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		type document struct {
			ID          string
			New, Frozen bool
		}
		repeat := []string{"snapshot", "data", "--name", "backup"}
		take := func() document { return testenv.JSON[document](sh.Berth(append(repeat, "--json")...).Expect(0)) }
		sh.MountNew("data", "--options", "noinit_itable")
		thaw := testenv.Freeze(sh.T, sh.Path("data"))
		first, retry := take(), take()
		if first != (document{first.ID, true, true}) || retry != (document{ID: first.ID}) {
			sh.T.Errorf("got %+v, and then %+v", first, retry)
		}
		sh.Berth(repeat...).Expect(0, first.ID, " old, and no new snapshot was taken")
		thaw()
		testenv.Mark(sh.T, sh.Path("data"), "later")
		sh.Berth(repeat...).Expect(1, first.ID, "written to")
		sh.Berth("unmount", "data").Expect(0)
		sh.Berth(repeat...).Expect(1, first.ID)
	})
}

func TestSlipsInFlagsAreRefused(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	sh.Berth("mount", "db-$SHARD", dir, "--create", "--size", "1").Expect(2, "nothing fills in", "berth create")
	sh.Berth("mount", "data", dir, "--create", "--size", "1", "--format", "").Expect(2, "empty")
	sh.Berth("agent", "--once", "--volume", "a", "--mount-dir", dir, "--format", "").Expect(2, "empty")
	sh.Berth("agent", "--once", "--volume", "a", "--volume", "b", "--mount-dir", dir).Expect(2, "already given")
	sh.Berth("agent", "--once", "--config", "a", "--config", "b").Expect(2, "already given")
	hasVolumes(sh, 0)
}

func TestARepeatedSnapshotJoinsThoughTheKernelHasInitialisedTheFileSystem(t *testing.T) {
	sh := diskShell(t)
	disk := sh.MountNew("data", "--options", "noinit_itable").Disk
	zeroed := func() int { return strings.Count(testenv.Output(t, "dumpe2fs", disk), "ITABLE_ZEROED") }
	sh.Berth("snapshot", "data", "--name", "backup").Expect(0)
	before := zeroed()
	testenv.Output(t, "mount", "-o", "remount,init_itable=0", sh.Path("data"))
	testenv.Eventually(t, "the kernel's own writes", func() bool { return zeroed() > before })
	sh.Berth("snapshot", "data", "--name", "backup").Expect(0, "no new snapshot")
}

func TestARepeatedBootScriptGivesNeitherAnEmptyNorAnOlderVolume(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.MountNew("data").ID, sh.Path("data")
	first := sh.JSON("snapshot", id).ID
	latest := sh.JSON("snapshot", id).ID
	testenv.Output(t, "umount", dir)
	detachByHand(sh, id)
	sh.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("mount", "data", dir, "--create", "--snapshot", first).Expect(3, latest)
	sh.Berth("create", "data", "--size", "1").Expect(0)
	sh.Berth("mount", "data", dir).Expect(3, id, "--assume-new")
	sh.Berth("mount", "data", dir, "--assume-new").Expect(3, id, "berth unmount "+dir)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("mount", "data", dir, "--assume-new").Expect(0, "new ext4")
}

func TestMountCreatesNoEmptyVolumeUnderNearlyTheNameOfASnapshotsVolume(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "orders", "--size", "1").ID
	snapshot := sh.JSON("snapshot", id).ID
	sh.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("mount", "Orders", sh.Path("data"), "--create", "--size", "1").Expect(3, snapshot, `"orders"`)
}

func TestMountCreatesNoEmptyVolumeUnderANameThatABackupToolCopied(t *testing.T) {
	sh := diskShell(t)
	id := volume.ID(sh.JSON("create", "data", "--size", "1").ID)
	snapshot := testenv.Value(sh.Client(sim.Local).CreateSnapshot(t.Context(), ebs.SnapshotRequest{Volume: id, Name: "data"}))
	sh.Berth("delete", string(id), "--yes").Expect(0)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--size", "1").Expect(3, string(snapshot.ID))
}

func TestAMultiAZVolumeIsMountedAfterItsZonesSwap(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.MountNew("data").ID, sh.Path("data")
	sh.Berth("unmount", dir, "--keep-attached").Expect(0)
	sh.Must(sh.FailOverVolume(id, sim.Region+"b"))
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(0, id)
}

// reboot leaves a directory as a restart of the host would.
func reboot(sh testenv.Shell, dir string) { testenv.Output(sh.T, "umount", dir) }

func TestABootScriptMakesNoNewVolumeAfterARename(t *testing.T) {
	sh := diskShell(t)
	id := sh.JSON("create", "data", "--size", "1").ID
	snapshot := sh.JSON("snapshot", sh.JSON("create", "seed", "--size", "1").ID).ID
	sh.Berth("modify", id, "--tag", "Name=prod-data", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--size", "1").Expect(3, id, `"prod-data"`)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--snapshot", snapshot).Expect(3, id)
	sh.Berth("mount", sh.JSON("create", "data", "--size", "1").ID, sh.Path("data")).Expect(3, id)
	sh.Berth("modify", id, "--untag", volume.TagCreatedAs, "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--size", "1", "--read-lag=100ms").Expect(0, "new ext4")
}

func TestADirectoryIsKeptForItsLastVolumeEvenIfItCannotBeSealed(t *testing.T) {
	sh := diskShell(t)
	old, dir := sh.MountNew("old").ID, sh.Path("data")
	sh.Berth("unmount", old).Expect(0)
	sh.Must(os.MkdirAll(filepath.Join(dir, "keep"), 0o755))
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1", "--allow-non-empty").ID
	reboot(sh, dir)
	sh.Berth("mount", old, dir, "--allow-non-empty").Expect(3, id, "berth unmount "+dir)
	sh.Berth("mount", "other", dir, "--create", "--size", "1", "--allow-non-empty").Expect(3, id)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("mount", old, dir, "--allow-non-empty").Expect(0)
}

func TestABootScriptOnANewHostHeedsTheSnapshotsOfItsName(t *testing.T) {
	sh := diskShell(t)
	seed := sh.JSON("snapshot", sh.JSON("create", "seed", "--size", "1").ID).ID
	id := sh.JSON("create", "data", "--snapshot", seed).ID
	later := sh.JSON("snapshot", id).ID
	sh.Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "data", sh.Path("data"), "--create", "--snapshot", seed).Expect(3, later)
	sh.Berth("create", "data", "--size", "1", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "data", sh.Path("data")).Expect(3, later, "--assume-new")
	sh.Berth("mount", "data", sh.Path("data"), "--assume-new").Expect(0, "new ext4")
}

func TestADirectoryTakesNoWritesWhileAnotherInstanceHasItsVolume(t *testing.T) {
	sh := diskShell(t)
	sh.As(sim.LocalXen).MountNew("data")
	dir := sh.Path("here")
	sh.Berth("mount", "data", dir).Expect(1, "is attached to")
	if err := os.MkdirAll(filepath.Join(dir, "database"), 0o755); err == nil {
		t.Error("the bare directory took a write")
	}
	sh.Berth("unmount", dir).Expect(0)
	sh.Must(os.Remove(dir))
}

func TestARepeatedRestoreSaysThatItRestoredNothing(t *testing.T) {
	sh := cloudShell(t)
	snapshot := sh.JSON("snapshot", sh.JSON("create", "data", "--size", "1").ID).ID
	id := sh.JSON("create", "restored", "--snapshot", snapshot).ID
	sh.Berth("create", "restored", "--snapshot", snapshot).Expect(0, id+" was restored earlier")
}

func TestADamagedRecordOfADirectoryIsNoAbsence(t *testing.T) {
	sh := diskShell(t)
	sh.MountNew("data")
	reboot(sh, sh.Path("data"))
	record := testenv.Value(filepath.Glob(filepath.Join(sh.On(sh.Self).StateDir, "directories", "*")))[0]
	sh.Must(os.Truncate(record, 0))
	sh.Berth("mount", "dta", sh.Path("data"), "--create", "--size", "1").Expect(3, record)
	sh.Berth("mount", "data", sh.Path("data")).Expect(0)
}
