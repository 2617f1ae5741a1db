package cli

import (
	"os"
	"testing"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestABootScriptOnANewHostCreatesNothingUnderAMistypedName(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	id := sh.JSON("mount", "orders-1", sh.Path("first"), "--create", "--size", "1").ID
	sh.Berth("unmount", sh.Path("first")).Expect(0)
	sh.Berth("mount", "orders-1", dir, "--create", "--size", "1").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	seed := sh.JSON("snapshot", sh.JSON("create", "seed", "--size", "1").ID).ID
	replacement := sh.As(sim.LocalXen)
	for _, name := range []string{"ordres-1", "orders-", "orders1", "orders-None"} {
		replacement.Berth("mount", name, dir, "--create", "--size", "1").Expect(3, id, `"orders-1"`)
		replacement.Berth("mount", name, dir, "--create", "--snapshot", seed).Expect(3, id)
	}
	replacement.Berth("mount", "orders-2", dir, "--create", "--size", "1").Expect(0, "new ext4")
}

func TestABootScriptMakesNoNewVolumeAfterAnotherToolsVolumeIsRenamed(t *testing.T) {
	sh := diskShell(t)
	id, dir := sh.ForeignVolume("data", 1, false), sh.Path("data")
	sh.Berth("mount", "data", dir, "--create", "--size", "1", "--assume-new").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("modify", id, "--tag", "Name=archive", "--read-lag=100ms").Expect(0)
	sh.As(sim.LocalXen).Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id, "--untag berth:mounted-by")
}

func TestABootScriptThatWaitedForAVolumeMakesNoEmptyOneOnceThatIsGone(t *testing.T) {
	sh := diskShell(t)
	holder, there, dir := sh.As(sim.LocalXen), sh.Path("holder"), sh.Path("standby")
	id := holder.JSON("mount", "data", there, "--create", "--size", "1").ID
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(1, "is attached to")
	holder.Berth("unmount", there).Expect(0)
	holder.Berth("delete", id, "--yes").Expect(0)
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("mount", "data", dir, "--create", "--size", "1").Expect(0, "new ext4")
}

func TestABootScriptOnANewHostHeedsTheSnapshotOfItsRenamedVolume(t *testing.T) {
	sh := diskShell(t)
	dir, replacement := sh.Path("data"), sh.As(sim.LocalXen)
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1").ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("modify", id, "--tag", "Name=orders", "--read-lag=100ms").Expect(0)
	own := sh.JSON("snapshot", id).ID
	sh.Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
	replacement.Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, own)

	newerSeed := sh.JSON("snapshot", sh.JSON("create", "seed", "--size", "1").ID).ID
	replacement.Berth("mount", "data", dir, "--create", "--snapshot", newerSeed).Expect(3, own)
}

func TestALookAtAVolumeLeavesTheTagsOfItsBootScript(t *testing.T) {
	sh := diskShell(t)
	dir, look := sh.Path("data"), sh.Path("look")
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1").ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("modify", id, "--tag", "Name=archive", "--untag", "berth:created-as", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "archive", look, "--create", "--size", "1").Expect(0)
	sh.As(sim.LocalXen).Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id)
}

func TestABootScriptOnANewHostGivesNoOlderDataThanItsNameHasHad(t *testing.T) {
	sh := diskShell(t)
	dir, replacement := sh.Path("data"), sh.As(sim.LocalXen)
	id := sh.JSON("mount", "orders", dir, "--create", "--size", "1").ID
	first := sh.JSON("snapshot", id).ID
	drill := sh.JSON("create", "drill", "--snapshot", first).ID
	latest := sh.JSON("snapshot", id).ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
	replacement.Berth("mount", "orders", dir, "--create", "--snapshot", first).Expect(3, latest)
	replacement.Berth("mount", "ordres", dir, "--create", "--size", "1").Expect(3, `"orders"`)

	sh.Berth("modify", drill, "--tag", "Name=orders", "--read-lag=100ms").Expect(0)
	replacement.Berth("mount", "orders", dir).Expect(3, drill, latest)
	sh.JSON("snapshot", drill)
	replacement.Berth("mount", "orders", dir, "--read-lag=100ms").Expect(3, drill, latest) // a backup job takes every volume
	replacement.Berth("mount", "orders", dir, "--confirm", drill).Expect(0)
	replacement.Berth("unmount", dir).Expect(0)
	newHost(sh).Berth("mount", "orders", dir).Expect(0)
}

func TestABootScriptOnANewHostRefusesAMistypedDirectory(t *testing.T) {
	sh := diskShell(t)
	dir, mistyped, replacement := sh.Path("postgres"), sh.Path("postgers"), sh.As(sim.LocalXen)
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1").ID
	sh.Berth("unmount", dir).Expect(0)
	replacement.Berth("mount", "data", mistyped, "--create", "--size", "1").Expect(3, dir, "--confirm "+id)
	replacement.Berth("mount", "data", mistyped).Expect(3, dir)
	hasAttachments(sh, id, 0)
	replacement.Berth("mount", "data", mistyped, "--create", "--size", "1", "--confirm", id).Expect(0)
}

func TestABootScriptOnANewHostHeedsASnapshotFromBeforeItsNewName(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1").ID
	snapshot := sh.JSON("snapshot", id).ID
	sh.Berth("modify", id, "--tag", "Name=orders", "--read-lag=100ms").Expect(0)
	sh.Berth("mount", "orders", dir, "--create", "--size", "1").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	sh.Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
	sh.As(sim.LocalXen).Berth("mount", "orders", dir, "--create", "--size", "1").Expect(3, snapshot)
}

func TestASnapshotThatHasFailedStillShowsThatANameHadData(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	id := sh.JSON("mount", "data", dir, "--create", "--size", "1").ID
	sh.Berth("unmount", dir).Expect(0)
	sh.Fault(sim.Fault{Kind: sim.FailedSnapshot})
	sh.Berth("snapshot", id).Expect(1, "failed")
	sh.Berth("delete", id, "--yes", "--read-lag=100ms").Expect(0)
	sh.As(sim.LocalXen).Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, "is in state error")
}

func TestABootScriptsNewNameStartsNothingEmptyInItsGroup(t *testing.T) {
	sh := quickShell(t)
	member := func() testenv.Shell {
		return sh.As(sh.Add(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}}))
	}
	first, second, dir := member(), member(), sh.Path("data")
	id := first.JSON("create", "pgdata", "--size", "1").ID
	first.Berth("format", id, "--yes").Expect(0)
	first.Berth("mount", "pgdata", dir).Expect(0)
	first.Berth("unmount", dir).Expect(0)
	second.Berth("mount", "orders", dir, "--create", "--size", "1").Expect(3, id, "auto-scaling group")
	second.Berth("format", second.JSON("create", "spare", "--size", "1").ID, "--yes").Expect(0)
	second.Berth("mount", "spare", dir, "--create", "--size", "1").Expect(3, id, "auto-scaling group")
	second.Berth("mount", "scratch-"+second.Self, dir, "--create", "--size", "1").Expect(0)
}

func TestAScriptThatCreatesAndThenMountsFormatsNothingInPlaceOfARetiredVolume(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	successor := replace(sh, "move", "db", "--encrypted")[0].ID
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("delete", successor, "--yes").Expect(0)
	sh.Berth("delete", sh.Snapshots()[0].ID, "--yes").Expect(0)
	second := newHost(sh)
	second.Berth("create", "db", "--size", "1").Expect(0)
	second.Berth("mount", "db", sh.Path("db")).Expect(3, old)
}

func TestADeletedVolumeWithAnUntaggedSnapshotIsNotLostSightOf(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	testenv.Value(sh.Client(sh.Self).CreateSnapshot(t.Context(), ebs.SnapshotRequest{Volume: volume.ID(old), NameTag: "CSIVolumeSnapshotName", Name: "nightly"}))
	sh.Berth("unmount", "db").Expect(0)
	deleteElsewhere(sh, old)
	blank := sh.JSON("create", "db", "--size", "1").ID
	sh.Berth("mount", blank, sh.Path("db")).Expect(3, old)
	sh.Berth("unmount", blank).Expect(0)
	sh.Berth("delete", blank, "--yes").Expect(0)
	sh.Berth("restore", old, "--yes").Expect(3, "--tag Name=")
	sh.Berth("restore", old, "--yes", "--tag", "Name=db").Expect(0)
	sh.Berth("mount", "db", sh.Path("db")).Expect(0)
	sh.Shows("db", "db")
}

func TestAHostInTheNewZoneStartsNothingEmptyAfterAMove(t *testing.T) {
	sh := quickShell(t)
	dir, file := sh.Path("db"), sh.Path("agent.yaml")
	sh.Must(os.WriteFile(file, []byte("claims: {db: {tags: {zone: '${instance.zone}'}, dir: "+dir+", create: {size: 1}}}"), 0o600))
	sh.Berth("agent", "--once", "--config", file).Expect(0)
	moved := replace(sh, "move", dir, "--zone", sim.OtherZone)[0].ID
	sh.As(sh.Add(sim.InstanceSpec{Zone: sim.OtherZone})).Berth("agent", "--once", "--config", file).Expect(3, moved)
}

func TestABootScriptThatHasSeenItsVolumeInAnotherZoneMakesNoEmptyOne(t *testing.T) {
	sh := quickShell(t)
	id, script := sh.MountNew("db").ID, []string{"mount", "db", sh.Path("db"), "--create", "--size", "1"}
	sh.Berth("unmount", "db").Expect(0)
	second := sh.As(sh.Add(sim.InstanceSpec{Zone: sim.OtherZone}))
	second.Berth(script...).Expect(1, id)
	sh.Berth("delete", id, "--yes").Expect(0)
	second.Berth(script...).Expect(3, id)
}

func TestAnEditedClaimTakesAnotherVolumeOnlyIfThatHasFiles(t *testing.T) {
	for _, fs := range []string{"ext4", "xfs"} {
		t.Run(fs, func(t *testing.T) {
			sh := quickShell(t)
			old, file := sh.MountNew("db").ID, sh.Path("agent.yaml")
			sh.Berth("unmount", "db").Expect(0)
			spare := sh.JSON("create", "spare", "--size", "1").ID
			sh.Berth("format", spare, "--fs", fs, "--yes").Expect(0)
			sh.Berth("unmount", spare).Expect(0)
			sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: spare, dir: "+sh.Path("db")+"}}"), 0o600))
			second := newHost(sh)
			second.Berth("agent", "--once", "--config", file).Expect(3, spare+" has no data", old)

			fill := func(with func()) {
				second.Berth("mount", spare, sh.Path("copy")).Expect(0)
				with()
				second.Berth("unmount", spare).Expect(0)
				second.Berth("modify", spare, "--untag", volume.TagMountedBy, "--untag", volume.TagMountedOn).Expect(0) // as where IAM denies it
			}
			fill(func() { sh.Must(os.MkdirAll(sh.Path("copy/15/main"), 0o700)) })
			third := newHost(sh)
			third.Berth("agent", "--once", "--config", file).Expect(3, spare+" has no data", old)
			third.Berth("unmount", spare).Expect(0)
			fill(func() { testenv.Mark(t, sh.Path("copy"), "copied") })
			newHost(sh).Berth("agent", "--once", "--config", file).Expect(0)
			sh.Shows("db", "copied")
		})
	}
}

func TestABootScriptsNextNumberStartsNothingEmptyBesideItsGroupsUnusedVolume(t *testing.T) {
	sh := quickShell(t)
	member := func() testenv.Shell {
		return sh.As(sh.Add(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}}))
	}
	first, dir := member(), sh.Path("data")
	id := first.JSON("mount", "pg15", dir, "--create", "--size", "1").ID
	first.Berth("unmount", dir, "--keep-attached").Expect(0)
	member().Berth("mount", "pg16", dir, "--create", "--size", "1", "--dry-run").Expect(0) // a further member
	first.Berth("detach", id, "--yes").Expect(0)
	member().Berth("mount", "pg16", dir, "--create", "--size", "1").Expect(3, id, "auto-scaling group")
}

func TestABootScriptWithTheZoneInItsNameStartsNothingEmptyAfterAMove(t *testing.T) {
	const zone = sim.Region + "b"
	sh := quickShell(t)
	dir := sh.Path("data")
	sh.Berth("mount", "data-"+sim.Zone, dir, "--create", "--size", "1").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	there := sh.As(sh.Add(sim.InstanceSpec{Zone: zone}))
	there.Berth("mount", "data-"+zone, dir, "--create", "--size", "1", "--dry-run").Expect(0)
	moved := replace(sh, "move", "data-"+sim.Zone, "--zone", zone)[0].ID
	there.Berth("mount", "data-"+zone, dir, "--create", "--size", "1").Expect(3, moved, "moved to this zone")
}

func TestABootScriptOnAnotherDirectoryStartsNothingEmptyUnderTheNameThatItsHostHasLost(t *testing.T) {
	sh := quickShell(t)
	script := func(dir string) testenv.Result {
		return sh.Berth("mount", "data", sh.Path(dir), "--create", "--size", "1")
	}
	id := sh.JSON("mount", "data", sh.Path("old"), "--create", "--size", "1").ID
	sh.Berth("unmount", id).Expect(0)
	newHost(sh).Berth("delete", id, "--yes").Expect(0)
	script("new").Expect(3, id, "--assume-new")
	afresh := sh.JSON("mount", "data", sh.Path("new"), "--create", "--size", "1", "--assume-new").ID
	sh.Berth("unmount", afresh).Expect(0)
	sh.Berth("delete", afresh, "--yes").Expect(0)
	script("third").Expect(0)
}

func TestABootScriptAndAClaimKnowEachOthersDirectoryHoweverItIsWritten(t *testing.T) {
	sh := quickShell(t)
	link, dir := sh.Path("link"), sh.Path("s1")
	sh.Must(os.MkdirAll(dir, 0o700))
	sh.Must(os.Symlink(dir, link))
	agent := func(host testenv.Shell, claim string) testenv.Result {
		sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {create: {size: 1}, "+claim+"}}"), 0o600))
		return host.Berth("agent", "--once", "--config", sh.Path("agent.yaml"))
	}
	serve := func(claim string) string {
		host := sh.As(sh.Add(sim.InstanceSpec{Tags: map[string]string{"shard": "s1"}}))
		agent(host, claim).Expect(0)
		host.Berth("unmount", dir).Expect(0)
		return liveVolumes(sh)[0].ID
	}
	id := serve("tags: {role: db}, dir: " + link)
	agent(newHost(sh), "tags: {role: postgres}, dir: "+dir).Expect(3, id)

	serve(`tags: {role: db}, dir: "` + sh.Path("${instance.tags.shard}") + `"`)
	newHost(sh).Berth("mount", "pgdata", dir, "--create", "--size", "1").Expect(3, id, "an agent's claim")
}

func TestASlipInANameCreatesNothingThoughAToolHasTakenBerthsTagsOff(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("pgdata").ID
	sh.Must(sh.Client(sim.Local).ChangeTags(t.Context(), volume.ID(id), nil, []string{volume.TagCreatedAs, volume.TagMountedBy, volume.TagMountedOn, volume.TagMountedSince}))
	backup := sh.JSON("snapshot", "pgdata").ID
	sh.Berth("unmount", "pgdata").Expect(0)
	newHost(sh).Berth(bootLine(sh, "pgdta", "pgdata")...).Expect(3, backup)
	newHost(sh).Berth("agent", "--once", "--config", writeClaims(sh, "db: {volume: pgdta, dir: "+sh.Path("pgdata")+", create: {size: 1}}")).Expect(3, backup)
}
