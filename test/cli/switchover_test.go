package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func newHost(sh testenv.Shell) testenv.Shell { return sh.As(sh.Add(sim.InstanceSpec{})) }

// switchedByHand has a person move the service on db's directory to the volume orders, and its host go away.
func switchedByHand(sh testenv.Shell) (script []string, old, next string) {
	old, next = sh.MountNew("db").ID, sh.MountNew("orders").ID
	sh.Berth("unmount", "orders").Expect(0)
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("mount", "orders", sh.Path("db")).Expect(0)
	sh.Berth("unmount", "orders").Expect(0)
	return []string{"mount", "db", sh.Path("db"), "--create", "--size", "1"}, old, next
}

func TestABootScriptOnANewHostDoesNotUndoASwitchoverByHand(t *testing.T) {
	sh := quickShell(t)
	script, old, next := switchedByHand(sh)
	second := newHost(sh)
	second.Berth(script...).Expect(3, next, "--confirm "+old)
	sh.Berth(script...).Expect(3, next)
	second.Berth("mount", "db", sh.Path("db")).Expect(3, next)
	sh.Berth("snapshot", "db", "--keep-last", "3").Expect(3, next, "back up that volume")
	second.Berth("mount", "db", sh.Path("look")).Expect(0)
	second.Berth("unmount", "db").Expect(0)
	successor := replace(sh, "move", "orders", "--encrypted")[0].ID
	second.Berth(script...).Expect(3, successor)

	second.Berth(append(script, "--confirm", old)...).Expect(0)
	second.Berth("unmount", "db").Expect(0)
	newHost(sh).Berth(script...).Expect(0)
}

func TestAPlainMountOfACopyOnANewMemberOfAGroupIsASwitchover(t *testing.T) {
	sh := quickShell(t)
	member := func() testenv.Shell {
		return sh.As(sh.Add(sim.InstanceSpec{Tags: sim.Tags{volume.TagAutoScalingGroup: "db"}}))
	}
	first, second := member(), member()
	first.MountNew("db")
	next := first.MountNew("orders").ID
	first.Berth("unmount", "orders").Expect(0)
	first.Berth("unmount", "db").Expect(0)
	second.Berth("mount", "orders", sh.Path("db")).Expect(0)
	second.Berth("unmount", "orders").Expect(0)
	member().Berth("mount", "db", sh.Path("db")).Expect(3, "gone on with "+next)

	// The script's own restore is no new name.
	third := member()
	third.Berth(bootLine(sh, "orders", "db", "--confirm", next)...).Expect(0)
	third.Berth("unmount", "orders").Expect(0)
	backup := sh.JSON("snapshot", next).ID
	sh.Berth("delete", next, "--yes").Expect(0)
	member().Berth(bootLine(sh, "orders", "db", "--snapshot", backup)...).Expect(0)
}

func TestANameThatItsServiceHasLeftNeitherStartsEmptyNorComesBack(t *testing.T) {
	sh := quickShell(t)
	script, old, next := switchedByHand(sh)
	snapshot, second := sh.JSON("snapshot", old).ID, newHost(sh)
	sh.Berth("delete", old, "--yes").Expect(0)
	second.Berth(append(script, "--snapshot", snapshot)...).Expect(3, next)
	restored := replace(sh, "restore", "db", "--allow-inconsistent")[0].ID
	second.Berth(script...).Expect(3, next, restored)
	sh.Berth("delete", restored, "--yes").Expect(0)
	sh.Berth("delete", snapshot, "--yes").Expect(0)
	second.Berth(script...).Expect(3, next, "--assume-new")
	sh.Berth(script...).Expect(3, next)
	second.Berth(append(script, "--assume-new")...).Expect(0, "new ext4")
	second.Berth("unmount", "db").Expect(0)
	newHost(sh).Berth(script...).Expect(0)
}

func TestASeededBootScriptGoesOnAfterARestoreAndTheSeedsDeletion(t *testing.T) {
	sh := quickShell(t)
	seed := sh.JSON("snapshot", sh.MountNew("golden").ID, "--name", "seed").ID
	sh.Berth("unmount", "golden").Expect(0)
	script := []string{"mount", "db", sh.Path("db"), "--create", "--snapshot", "seed"}
	sh.JSON("snapshot", sh.JSON(script...).ID)
	replace(sh, "restore", "db")
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("delete", seed, "--yes").Expect(0)
	sh.Berth(script...).Expect(0)
}

func TestNothingIsCreatedInPlaceOfAnXFSVolumeThatFstabNames(t *testing.T) {
	sh := quickShell(t)
	id := sh.MountNew("prod-data", "--fs", "xfs").ID
	disk, dir, file := sh.JSON("attach", id).Disk, sh.Path("data"), sh.Path("agent.yaml")
	sh.Berth("unmount", id, "--keep-attached").Expect(0)
	testenv.Output(t, "xfs_admin", "-L", "rows", disk)
	uuid := strings.TrimSpace(testenv.Output(t, "blkid", "--probe", "--match-tag", "UUID", "--output", "value", disk))
	sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: data, dir: "+dir+", create: {size: 1}}}"), 0o600))
	withLine := func(source string) testenv.Shell {
		etc, own := t.TempDir(), sh
		sh.Must(os.WriteFile(etc+"/fstab", []byte(source+" "+dir+"/ xfs defaults,nofail 0 2\n"), 0o600))
		own.Wrap = func(argv []string) []string {
			return append([]string{"unshare", "--mount", "sh", "-ec", `mount --bind "$0" /etc; exec "$@"`, etc}, argv...)
		}
		return own
	}
	withLine("UUID=of-a-detached-volume").Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, "/etc/fstab")
	withLine("#LABEL=gone").Berth("mount", "data", dir, "--create", "--size", "1", "--dry-run").Expect(0, "create")
	for _, source := range []string{"#UUID=" + uuid, `# LABEL="rows"`, " ##/dev/" + filepath.Base(disk)} {
		withLine(source).Berth("mount", "data", dir, "--create", "--size", "1").Expect(3, id+" is attached")
		withLine(source).Berth("agent", "--once", "--config", file).Expect(3, id+" is attached")
	}
}

func TestNothingTakesThePlaceOfAnAttachedVolumeThatFstabHadOnTheDirectory(t *testing.T) {
	for _, instance := range []string{"nitro", "xen"} {
		t.Run(instance, func(t *testing.T) {
			sh := quickShell(t)
			if instance == "xen" {
				sh = sh.As(sim.LocalXen)
			}
			dir, file := testenv.Value(os.MkdirTemp("", "berth")), sh.Path("agent.yaml") // ext4 records no path as long as the test's own
			t.Cleanup(func() { testenv.Unseal(t, dir); sh.Must(os.Remove(dir)) })
			id := sh.MountNew("first").ID
			snapshot := sh.JSON("snapshot", id, "--tag", "role=db").ID
			disk := sh.JSON("attach", id).Disk
			sh.Berth("unmount", id, "--keep-attached").Expect(0)
			testenv.Output(t, "mount", disk, dir)
			sh.Must(os.WriteFile(dir+"/later", nil, 0o600)) // ext4 notes its directory when a file is first opened
			testenv.Output(t, "umount", dir)
			sh = sh.With("BERTH_STATE_DIR=" + sh.Path("no-records"))

			const evidence = "is attached, and its file system was last on"
			sh.Berth("mount", "db", dir, "--create", "--size", "1").Expect(3, evidence)
			sh.Berth("mount", "db", dir, "--create", "--snapshot", snapshot).Expect(3, evidence)
			sh.Must(os.WriteFile(file, []byte("claims: {db: {tags: {role: db}, dir: "+dir+", create: {size: 1, from: snapshot}}}"), 0o600))
			sh.Berth("agent", "--once", "--config", file).Expect(3, evidence)
			sh.Berth("create", "db", "--snapshot", snapshot, "--tag", "role=db").Expect(0)
			sh.Berth("agent", "--once", "--config", file).Expect(3, evidence)
			sh.Berth("mount", "db", dir, "--create", "--size", "1").Expect(3, evidence)
		})
	}
}

func TestAClaimIsNotReadyOnceALinkInItsDirectoryLeadsElsewhere(t *testing.T) {
	sh := diskShell(t)
	link, file := sh.Path("current"), sh.Path("agent.yaml")
	for _, release := range []string{"one", "two"} {
		sh.Must(os.MkdirAll(sh.Path(release+"/db"), 0o755))
	}
	sh.Must(os.Symlink("one", link))
	sh.Must(os.WriteFile(file, []byte("claims: {db: {volume: db, dir: "+link+"/db, create: {size: 1}}}"), 0o600))
	sh.Berth("agent", "--once", "--config", file).Expect(0)
	sh.Berth("wait", "db").Expect(0)
	sh.Must(os.Remove(link))
	sh.Must(os.Symlink("two", link))
	sh.Berth("wait", "db", "--timeout", "300ms").Expect(1, "now leads to")
	sh.Berth("status").Expect(1, "now leads to")
}

func TestAScriptMayHaveVolumesOnOneDirectoryInTurn(t *testing.T) {
	sh := quickShell(t)
	for _, name := range []string{"monday", "tuesday", "monday", "tuesday", "monday"} {
		sh.Berth("mount", name, sh.Path("backup"), "--create", "--size", "1").Expect(0)
		sh.Berth("unmount", name).Expect(0)
	}
}

func TestAScriptStartsNothingEmptyUnderAnyEarlierNameOfItsVolume(t *testing.T) {
	sh := quickShell(t)
	id, dir := sh.ForeignVolume("db", 1, false), sh.Path("data")
	for _, name := range []string{"db", "orders"} {
		sh.Berth("modify", id, "--tag", "Name="+name).Expect(0)
		sh.Berth("mount", name, dir, "--create", "--size", "1", "--assume-new").Expect(0)
		sh.Berth("unmount", dir).Expect(0)
	}
	newHost(sh).Berth("mount", "db", dir, "--create", "--size", "1").Expect(3, id)
}

func TestAnIDGivesNeitherABlankReplacementNorARetiredVolume(t *testing.T) {
	sh := quickShell(t)
	old, dir := sh.ForeignVolume("db", 1, false), sh.Path("db")
	sh.Berth("mount", old, dir, "--assume-new").Expect(0)
	sh.Berth("unmount", dir).Expect(0)
	blank := sh.ForeignVolume("other", 1, false)
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(blank), volume.Tags{"Name": "db"}, nil))
	newHost(sh).Berth("mount", blank, dir).Expect(3, "nothing that was written to "+old)

	successor := replace(sh, "move", old, "--encrypted")[0].ID
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(old), nil, []string{volume.TagReplacedBy})) // as Terraform does
	newHost(sh).Berth("mount", old, dir).Expect(3, "was replaced by "+successor)
}

func TestAMountWhoseSwitchoverIsNotWrittenFailsUntilItIs(t *testing.T) {
	sh := quickShell(t)
	next := sh.JSON("create", "orders", "--snapshot", sh.JSON("snapshot", sh.MountNew("db").ID).ID).ID
	sh.Berth("unmount", "db").Expect(0)
	sh.Fault(sim.Fault{Kind: sim.Fail, Action: "CreateTags", Code: "Blocked", Count: 1})
	sh.Berth("mount", "orders", sh.Path("db")).Expect(1, "do not tell later hosts")
	sh.Berth("mount", "orders", sh.Path("db")).Expect(0)
	sh.Berth("unmount", "orders").Expect(0)
	newHost(sh).Berth("mount", "db", sh.Path("db")).Expect(3, next)
}

func TestOneSeedStartsSeveralServices(t *testing.T) {
	sh := quickShell(t)
	seed := sh.JSON("snapshot", sh.MountNew("golden").ID).ID
	sh.Berth("unmount", "golden").Expect(0)
	for _, name := range []string{"alpha", "beta"} {
		host := newHost(sh)
		host.Berth("mount", name, sh.Path("golden"), "--create", "--snapshot", seed).Expect(0)
		host.Berth("unmount", name, "--keep-attached").Expect(0)
	}
}

func TestAClaimSeesAScriptsSwitchoverBehindASymbolicLink(t *testing.T) {
	sh := quickShell(t)
	_, _, next := switchedByHand(sh)
	sh.Must(os.Symlink(".", sh.Path("link")))
	sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {volume: db, dir: "+sh.Path("link/db")+"}}"), 0o600))
	newHost(sh).Berth("agent", "--once", "--config", sh.Path("agent.yaml")).Expect(3, next)
}

func TestAScriptWithAnIDDoesNotGoBackFromARestore(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	snapshot := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	next := sh.JSON("create", "recovered", "--snapshot", snapshot).ID
	sh.Berth("mount", "recovered", sh.Path("db")).Expect(0)
	sh.Berth("unmount", "recovered").Expect(0)
	second := newHost(sh)
	second.Berth("mount", old, sh.Path("db")).Expect(3, next, "--confirm "+old)
	second.Berth("mount", old, sh.Path("db"), "--confirm", old).Expect(0)
}

func TestAVolumeThatIsMadeFromItsSeedAgainIsNotMounted(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("golden")
	sh.Berth("unmount", "golden").Expect(0)
	create := []string{"create", "db", "--snapshot", sh.JSON("snapshot", "golden").ID}
	sh.JSON(create...)
	backup := sh.JSON("snapshot", "db").ID
	sh.Berth("delete", "db", "--yes").Expect(0)
	again := sh.JSON(create...).ID
	for _, ref := range []string{"db", again} {
		newHost(sh).Berth("mount", ref, sh.Path("db")).Expect(3, backup, "--confirm "+again)
	}
}

func TestARestoreThatANewHostMountsByItsIDHasTakenOver(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	snapshot := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	next, second := sh.JSON("create", "recovered", "--snapshot", snapshot).ID, newHost(sh)
	second.Berth("mount", next, sh.Path("db")).Expect(0)
	second.Berth("unmount", next).Expect(0)
	newHost(sh).Berth("mount", old, sh.Path("db")).Expect(3, next)
}

// fromSeed returns a function that makes the volume db from one snapshot, as Terraform does.
func fromSeed(sh testenv.Shell) func() string {
	sh.MountNew("golden")
	sh.Berth("unmount", "golden").Expect(0)
	seed := sh.JSON("snapshot", "golden").ID
	return func() string { return sh.JSON("create", "db", "--snapshot", seed).ID }
}

func TestAPlainMountLeavesEvidenceOfItsVolume(t *testing.T) {
	sh := quickShell(t)
	id := fromSeed(sh)()
	sh.Berth("mount", "db", sh.Path("db")).Expect(0)
	sh.Berth("unmount", "db").Expect(0)
	sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {tags: {role: postgres}, dir: "+sh.Path("db")+", create: {size: 1}}}"), 0o600))
	newHost(sh).Berth("agent", "--once", "--config", sh.Path("agent.yaml")).Expect(3, id)
}

func TestALookAtAVolumeDoesNotKeepItFromItsService(t *testing.T) {
	sh := quickShell(t)
	id := fromSeed(sh)()
	sh.Berth("mount", "db", sh.Path("mnt")).Expect(0)
	sh.Berth("unmount", "db").Expect(0)
	sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {volume: db, dir: "+sh.Path("mnt/db")+"}}"), 0o600))
	newHost(sh).Berth("agent", "--once", "--config", sh.Path("agent.yaml")).Expect(0)
	if v, _ := sh.Volume(id); v.Tags[volume.TagMountedOn] != sh.Path("mnt/db") || volume.Tags(v.Tags).LastMount().IsPlain {
		t.Fatalf("the volume has the tags %v", v.Tags)
	}
}

func TestABackupThatIsLeftInATemplateIsNotTheData(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("db")
	create := []string{"create", "db", "--snapshot", sh.JSON("snapshot", "db").ID}
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("delete", "db", "--yes").Expect(0)
	sh.JSON(create...)
	second := newHost(sh)
	second.Berth("mount", "db", sh.Path("db")).Expect(0)
	later := sh.JSON("snapshot", "db").ID
	second.Berth("unmount", "db").Expect(0)
	sh.Berth("delete", "db", "--yes").Expect(0)
	sh.JSON(create...)
	newHost(sh).Berth("mount", "db", sh.Path("db")).Expect(3, later)
}

func TestARestoreFromBeforeItsOriginalsLastSnapshotIsRefusedByItsID(t *testing.T) {
	sh := quickShell(t)
	old := sh.MountNew("db").ID
	early := sh.JSON("create", "restored", "--snapshot", sh.JSON("snapshot", old).ID).ID
	last := sh.JSON("snapshot", old).ID
	sh.Berth("unmount", old).Expect(0)
	sh.Berth("delete", old, "--yes").Expect(0)
	sh.Berth("modify", early, "--tag", "Name=db").Expect(0)
	newHost(sh).Berth("mount", early, sh.Path("db")).Expect(3, last, "--confirm "+early)
}

func TestNeitherABackupNorARestoreNorAMoveVouchesForAVolumeFromTheSeed(t *testing.T) {
	sh := quickShell(t)
	create := fromSeed(sh)
	create()
	sh.Berth("mount", "db", sh.Path("db")).Expect(0)
	backup := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	newHost(sh).Berth("delete", "db", "--yes").Expect(0)
	again := create()
	sh.Berth("mount", again, sh.Path("db")).Expect(3, "--confirm "+again)
	sh.Berth("mount", "db", sh.Path("db")).Expect(3, backup)
	for _, command := range [][]string{{"snapshot", "db"}, {"restore", "db"}, {"move", "db", "--encrypted"}} {
		sh.Berth(append(command, "--yes", "--key-settle=100ms")...).Expect(0)
		newHost(sh).Berth("mount", "db", sh.Path("db")).Expect(3, backup)
	}
	sh.JSON("snapshot", "db")
	replace(sh, "restore", "db", "--from", backup)
	last := newHost(sh)
	last.Berth("mount", "db", sh.Path("db")).Expect(0)
	last.Berth("restore", "db", "--dry-run").Expect(1, "no completed snapshot") // those of the volumes from the seed do not count
}

func TestALookAtBothVolumesDoesNotHideTheirSwitchover(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("db")
	next := sh.JSON("create", "recovered", "--snapshot", sh.JSON("snapshot", "db").ID).ID
	sh.Berth("unmount", "db").Expect(0)
	for _, step := range [][2]string{{"db", "look"}, {"recovered", "look"}, {"recovered", "db"}} {
		sh.Berth("mount", step[0], sh.Path(step[1])).Expect(0)
		sh.Berth("unmount", step[0]).Expect(0)
	}
	newHost(sh).Berth("mount", "db", sh.Path("db")).Expect(3, next)
}

func TestAReadOnlyLookVouchesForNothing(t *testing.T) {
	sh := quickShell(t)
	create := fromSeed(sh)
	backup := sh.JSON("snapshot", create()).ID
	sh.Berth("delete", "db", "--yes").Expect(0)
	again, second := create(), newHost(sh)
	second.Berth("mount", again, sh.Path("db")).Expect(3, backup, "read-only")
	second.Berth("mount", again, sh.Path("db"), "--read-only").Expect(0)
	second.Berth("unmount", again).Expect(0)
	second.Berth("mount", again, sh.Path("db")).Expect(3, backup)
}

func TestAnOldCopyIsRefusedByItsIDWhileItsUnusedOriginalHasALaterSnapshot(t *testing.T) {
	sh := quickShell(t)
	sh.MountNew("db")
	drill := sh.JSON("create", "drill", "--snapshot", sh.JSON("snapshot", "db").ID).ID
	later := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	newHost(sh).Berth("mount", drill, sh.Path("db")).Expect(3, later)
}

func TestAVolumeFromTheSeedIsNotAdoptedBecauseSomethingElseHasMountedIt(t *testing.T) {
	sh := quickShell(t)
	create, dir := fromSeed(sh), sh.Path("db")
	create()
	sh.Berth("mount", "db", dir).Expect(0)
	backup := sh.JSON("snapshot", "db").ID
	sh.Berth("unmount", "db").Expect(0)
	sh.Berth("delete", "db", "--yes").Expect(0)
	second := newHost(sh)
	testenv.Output(t, "mount", second.JSON("attach", create()).Disk, dir)
	second.Berth("mount", "db", dir).Expect(3, backup)
	sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte("claims: {db: {volume: db, dir: "+dir+"}}"), 0o600))
	second.Berth("agent", "--once", "--config", sh.Path("agent.yaml")).Expect(3, backup)
	testenv.Output(t, "umount", dir)
}
