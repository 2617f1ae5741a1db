package cli

import (
	"os"
	"testing"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// deleteElsewhere deletes a volume as a colleague or a clean-up job would.
func deleteElsewhere(sh testenv.Shell, id string) {
	sh.T.Helper()
	sh.As(sim.LocalXen).Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
}

func TestAnUnmountAtShutdownDoesNotLetTheSameNameStartAfresh(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("db")
	script := []string{"mount", "db", dir, "--create", "--size", "1"}
	seed := sh.JSON("snapshot", sh.JSON("create", "seed", "--size", "1").ID).ID
	id := sh.JSON(script...).ID
	sh.Berth("unmount", dir).Expect(0)
	deleteElsewhere(sh, id)
	sh.Berth(script...).Expect(3, id, "--assume-new")
	sh.Berth(append(script, "--snapshot", seed)...).Expect(3, id, seed)

	again := sh.JSON(append(script, "--assume-new")...).ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("delete", again, "--yes").Expect(0)
	sh.Berth(script...).Expect(0, "new ext4")
}

func TestACopyThatWasLyingAboutDoesNotTakeTheNameOfADeletedVolume(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("db").ID
	snapshot := sh.JSON("snapshot", id).ID
	drill := sh.JSON("create", "drill", "--snapshot", snapshot).ID
	sh.Berth("unmount", "db").Expect(0)
	deleteElsewhere(sh, id)
	sh.Berth("modify", drill, "--tag", "Name=db", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "db", sh.Path("db")).Expect(3, id, drill, "--confirm "+drill)
	sh.Berth("mount", "db", sh.Path("db"), "--confirm", id).Expect(3, "does not mean "+id)
	sh.Berth("mount", drill, sh.Path("db"), "--confirm", "vol-0123456789abcdef0").Expect(3, "does not mean")
	sh.Berth("mount", "db", sh.Path("db"), "--confirm", drill).Expect(0)
}

func TestABootScriptGivesADirectoryNoOtherServicesVolume(t *testing.T) {
	sh := diskShell(t)
	db, cache, replacement := sh.MountNew("db").ID, sh.MountNew("cache").ID, sh.As(sim.LocalXen)
	snapshot := sh.JSON("snapshot", db).ID
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("unmount", "cache").Expect(0)
	replacement.Berth("mount", "cache", sh.Path("db"), "--create", "--size", "1").Expect(3, db, cache)

	sh.Berth("modify", db, "--tag", "Name=old", "--read-lag=100ms").Expect(0)
	sh.Berth("modify", cache, "--tag", "Name=db", "--read-lag=100ms").Expect(0)
	replacement.Berth("mount", "db", sh.Path("db")).Expect(3, db, cache)
	sh.Berth("delete", db, "--yes", "--read-lag=100ms").Expect(0)
	replacement.Berth("mount", "db", sh.Path("db")).Expect(3, cache, snapshot)
	hasAttachments(sh, cache, 0)
}

func TestAScriptThatCreatesAndThenMountsFormatsNothingUnderAMistypedName(t *testing.T) {
	sh := diskShell(t)
	dir, replacement := sh.Path("data"), sh.As(sim.LocalXen)
	id := sh.JSON("create", "pgdata", "--size", "1").ID
	sh.Berth("mount", "pgdata", dir).Expect(0, "new ext4")
	sh.Berth("unmount", dir).Expect(0)
	replacement.Berth("create", "pgdta", "--size", "1").Expect(0)
	replacement.Berth("mount", "pgdta", dir).Expect(3, id)
	replacement.Berth("mount", "pgdta", dir, "--assume-new").Expect(0, "new ext4")
}

func TestAMountStartsNothingEmptyInPlaceOfAClaimsVolume(t *testing.T) {
	sh := diskShell(t)
	dir, file, replacement := sh.Path("data"), sh.Path("agent.yaml"), sh.As(sim.LocalXen)
	sh.Must(os.WriteFile(file, []byte("claims: {db: {tags: {role: db}, dir: "+dir+", create: {size: 1}}}"), 0o600))
	sh.Berth("agent", "--once", "--config", file).Expect(0)
	id := sh.Volumes()[0].ID
	sh.Berth("unmount", dir).Expect(0)
	replacement.Berth("mount", "db", dir, "--create", "--size", "1", "--tag", "role=db").Expect(3, id)

	snapshot := sh.JSON("snapshot", id).ID
	sh.Berth("delete", id, "--yes").Expect(0)
	replacement.Berth("agent", "--once", "--config", file).Expect(3, snapshot)
	replacement.Berth("mount", "db", dir, "--create", "--size", "1", "--tag", "role=db").Expect(3, snapshot, "--forget")
}

func TestAVolumeThatWasLeftForARestoreDoesNotComeBackWithItsName(t *testing.T) {
	sh := diskShell(t).Keeping("BERTH_READ_LAG=100ms")
	id, script := sh.MountNew("db").ID, []string{"mount", "db", sh.Path("db"), "--create", "--size", "1"}
	good := sh.JSON("snapshot", id).ID
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("modify", id, "--tag", "Name=db-old").Expect(0)
	restored := sh.JSON("create", "db", "--snapshot", good).ID
	sh.Berth(script...).Expect(0)
	latest := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	deleteElsewhere(sh, restored)
	sh.Berth("modify", id, "--tag", "Name=db").Expect(0)
	sh.As(sim.LocalXen).Berth(script...).Expect(3, latest)
	sh.Berth("delete", latest, "--yes").Expect(0)
	sh.Berth(script...).Expect(3, restored)
}

func TestAVolumeThatWasSeenOnTheDirectoryIsNotForgotten(t *testing.T) {
	byCLIAndAgentCreating(t, func(sh testenv.Shell, dir string, create []string) {
		id := sh.MountNew("first").ID
		disk := sh.JSON("attach", id).Disk
		sh.Berth("unmount", id, "--keep-attached").Expect(0)
		sh.Must(os.Mkdir(dir, 0o755))
		testenv.Output(sh.T, "mount", disk, dir)
		sh.Berth(create...).Expect(3, id)
		testenv.Output(sh.T, "umount", dir)
		sh.Berth(create...).Expect(3, id)
	})
}

func byCLIAndAgentCreating(t *testing.T, story func(sh testenv.Shell, dir string, create []string)) {
	t.Parallel()
	t.Run("mount", func(t *testing.T) {
		sh := diskShell(t)
		story(sh, sh.Path("db"), []string{"mount", "db", sh.Path("db"), "--create", "--size", "1"})
	})
	t.Run("agent", func(t *testing.T) {
		sh := diskShell(t)
		sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {volume: db, dir: "+sh.Path("db")+", create: {size: 1}}}"), 0o600))
		story(sh, sh.Path("db"), []string{"agent", "--once", "--config", sh.Path("agent.yaml")})
	})
}

func TestTagsCopiedFromADeletedVolumeDoNotMakeACopyItsSuccessor(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("db").ID
	original, _ := sh.Volume(id)
	client := sh.Client(sh.Self)
	drill := testenv.Value(client.Create(t.Context(), volume.Spec{Name: "drill", Placement: volume.Placement{Zone: volume.Zone(original.Zone)}, Source: volume.Source{Snapshot: volume.SnapshotID(sh.JSON("snapshot", id).ID)}})).ID
	sh.Berth("unmount", "db").Expect(0)
	deleteElsewhere(sh, id)
	sh.Must(client.ChangeTags(t.Context(), drill, volume.Tags(original.Tags), []string{volume.TagRestoredFrom}))
	sh.Berth("mount", "db", sh.Path("db"), "--create", "--size", "1").Expect(3, id, "--confirm")
}

func TestARetiredVolumeThatAnotherToolHasGivenItsTagsBackIsNotMounted(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	successor := replace(sh, "move", "db", "--encrypted")[0].ID
	snapshot := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	deleteElsewhere(sh, successor)
	retired, _ := sh.Volume(old)
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(old), volume.Tags{"Name": "db"}, volume.Tags(retired.Tags).Changed(nil, []string{"Name"}).Keys()))
	sh.As(sim.LocalXen).Berth("mount", "db", sh.Path("db")).Expect(3, "may lack the current data", snapshot)
}

func TestAScriptThatComesBackFromADrillKeepsItsVolumeOnANewHost(t *testing.T) {
	sh := quickShell(t)
	dir := sh.Path("data")
	script := []string{"mount", "data", dir, "--create", "--size", "1"}
	id := sh.JSON(script...).ID
	snapshot := sh.JSON("snapshot", id).ID
	sh.Berth("unmount", dir).Expect(0)
	drill := sh.JSON("mount", "drill", dir, "--create", "--snapshot", snapshot).ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth(script...).Expect(3, drill, "--confirm "+id) // it could as well be the next boot after a recovery
	sh.Berth("mount", "data", dir).Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	sh.As(sim.LocalXen).Berth(script...).Expect(0)
}

func TestADeletedSuccessorComesBackFromAnotherToolsSnapshot(t *testing.T) {
	sh := quickShell(t)
	dir, file := sh.Path("db"), sh.Path("agent.yaml")
	old := sh.MountNew("db").ID
	successor := replace(sh, "move", "db", "--encrypted")[0].ID
	sh.Berth("snapshot", old, "--keep-last", "2").Expect(3, "retired", successor)
	write(sh, "db", "later")
	sh.Berth("unmount", dir).Expect(0)
	untagged := testenv.Value(sh.Client(sh.Self).CreateSnapshot(t.Context(), ebs.SnapshotRequest{Volume: volume.ID(successor), NameTag: "job", Name: "nightly"})).ID
	deleteElsewhere(sh, successor)
	sh.Berth("restore", "db", "--dry-run").Expect(0, "from "+string(untagged))
	sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: db, dir: "+dir+", create: {size: 1, from: snapshot-or-blank}}}"), 0o644))
	sh.As(sim.LocalXen).Berth("agent", "--once", "--config", file).Expect(0)
	sh.Shows("db", "later")
}

func TestAnUnmountDoesNotLetANameStartAfreshOnceAnotherToolHasRenamedItsVolume(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("db").ID
	sh.Berth("unmount", "db").Expect(0)
	v, _ := sh.Volume(id)
	others := volume.Tags(v.Tags).Changed(nil, []string{volume.TagName, volume.TagCreatedBy}).Keys()
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(id), volume.Tags{volume.TagName: "orders"}, others))
	sh.Berth("mount", "db", sh.Path("db"), "--create", "--size", "1").Expect(3, id, `now named "orders"`)
}
