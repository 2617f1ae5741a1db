package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAHealthyHostYieldsNoFindingAndIsOnlyRead(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		ours := sh.MountNew("ours", "--fs", "xfs", "--kms-key", "alias/good").ID
		testenv.Output(sh.T, "mount", "--bind", "-o", "ro", sh.dir("ours"), sh.dir("view"))
		sh.JSON("mount", "restored", sh.dir("restored"), "--create", "--snapshot", sh.JSON("snapshot", ours).ID, "--read-only")
		theirs := sh.create("theirs")
		sh.mountByHand(theirs, "/dev/sdf", sh.dir("theirs"))
		sh.attach(sh.create("idle"), sh.Self, "/dev/sdg")
		raw := sh.create("raw")
		sh.attach(raw, sh.Self, "/dev/sdh")
		sh.Must(os.WriteFile(sh.Path("raw"), nil, 0o600))
		testenv.Output(sh.T, "mount", "--bind", sh.disk(raw), sh.Path("raw"))
		defer testenv.Output(sh.T, "umount", sh.Path("raw"))
		testenv.Output(sh.T, "mount", "--bind", sh.dir("theirs/part"), sh.dir("part"))
		sh.ec2("CreateVolume", "Size=4", "VolumeType=io2", "Iops=100", "MultiAttachEnabled=true", "AvailabilityZone="+sim.Zone,
			"TagSpecification.1.ResourceType=volume", "TagSpecification.1.Tag.1.Key=Name", "TagSpecification.1.Tag.1.Value=shared")
		shared := sh.healthy("shared").Volumes[0].ID
		sh.attach(shared, sim.Local, "/dev/sdi")
		sh.attach(shared, sh.Add(sim.InstanceSpec{}), "/dev/sdi")
		before := sh.Calls()

		r := sh.healthy()
		if got, want := r.stages(theirs), []string{"volume", "attachment", "disk", "mount", "mount"}; !slices.Equal(got, want) || len(r.Unchecked) > 0 {
			sh.T.Errorf("the chain is %q, want %q; unchecked: %v", got, want, r.Unchecked)
		}
		sh.Berth("doctor", "--fix").Expect(0, "No findings in 6 volumes")
		for action, calls := range sh.Calls() {
			if calls != before[action] && !slices.Contains([]string{"DescribeVolumes", "DescribeInstances", "DescribeSnapshots", "DescribeKey", sim.MetadataCalls}, action) {
				sh.T.Errorf("the doctor called %s", action)
			}
		}
	})
}

func TestStaleReadsYieldNoFinding(t *testing.T) {
	for _, flicker := range []bool{false, true} {
		sh := diskShell(t)
		leaving, moving := sh.create("leaving"), sh.create("moving")
		sh.attach(leaving, sim.Local, "/dev/sdf")
		sh.attach(moving, sim.LocalXen, "/dev/sdf")
		sh.Must(sh.StopInstance(sim.LocalXen))
		sh.Set(func(s *sim.Settings) { s.ReadLag, s.Flicker = time.Second, flicker })
		sh.detach(leaving)
		sh.Must(sh.StartInstance(sim.LocalXen))
		result := sh.Berth("doctor", "--read-lag", "1100ms").Expect(0, "No findings")
		if !flicker {
			result.Expect(0, "looking again") // the first look was fooled
		}
	}
}

func TestFixClearsADeadMountLeftByAnOutsideDetach(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		id := sh.MountNew("data").ID
		sh.MountNew("neighbour")
		sh.detach(id)
		sh.finds("dead-mount", id)

		sh.Berth("doctor", "--fix").Expect(3, "unmount the dead mount on "+sh.dir("data"), "--yes")
		sh.finds("dead-mount", id)
		sh.Berth("doctor", "--fix", "--yes").Expect(0, "Repaired")
		sh.Shows("data", "")
		sh.Shows("neighbour", "neighbour")
		sh.JSON("mount", id, sh.dir("data"))
		sh.Shows("data", "data")
	})
}

func TestTheRemedyForADeadMountBringsTheDataBackWhateverItsPath(t *testing.T) {
	sh := diskShell(t)
	const name = "it's $(here) too"
	id := sh.create(name)
	sh.Berth("mount", id, sh.Path(name)).Expect(0)
	testenv.Mark(t, sh.Path(name), name)
	sh.detach(id)
	sh.follow(sh.finds("dead-mount", id))
	sh.Shows(name, name)
	sh.healthy()
}

func TestADeadMountThatBerthDidNotMakeIsFoundAndABusyOneStays(t *testing.T) {
	sh := diskShell(t)
	id := sh.create("theirs")
	sh.mountByHand(id, "/dev/sdf", sh.dir("theirs"))
	holder, err := os.Open(sh.dir("theirs"))
	sh.Must(err)
	defer holder.Close()
	sh.detach(id)
	sh.finds("dead-mount", "", "--host-only")
	sh.Berth("doctor", "--fix", "--yes").Expect(1, "Could not unmount", "dead-mount")
	sh.Must(holder.Close())
	sh.Berth("doctor", "--fix", "--yes").Expect(0)
}

func TestTheWrongDiskUnderAVolumesDirectoryIsFound(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		a, b := sh.MountNew("a").ID, sh.MountNew("b").ID
		testenv.Output(sh.T, "umount", sh.dir("a"))
		testenv.Output(sh.T, "mount", sh.disk(b), sh.dir("a"))
		found := sh.finds("wrong-disk", a)
		testenv.Mentions(sh.T, lines(found.Evidence), b)
		sh.finds("wrong-disk", a, "b") // it concerns the volume that is there too
		sh.Berth("doctor", "--fix", "--yes").Expect(1)
		sh.Shows("a", "b")

		sh.follow(found)
		sh.Shows("a", "a")
		sh.healthy()
	})
}

func TestTheWrongDiskIsFoundWhereBerthManagesNothing(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		etcd, claimed, first, second := sh.create("etcd"), sh.create("claimed"), sh.create("first"), sh.create("second")
		sh.mountByHand(first, "/dev/sdf", sh.dir("master-"+etcd))
		sh.finds("wrong-disk", etcd)
		testenv.Output(sh.T, "umount", sh.disk(first))

		sh.mountByHand(second, "/dev/sdg", sh.kubeletDir(claimed))
		testenv.Mentions(sh.T, lines(sh.finds("wrong-disk", claimed).Commands), "kubectl drain")
	})
}

// kubeletDir makes a volume's staging directory as the kubelet does.
func (sh doctorShell) kubeletDir(id string) string {
	parent := "kubelet/plugins/kubernetes.io/csi/ebs.csi.aws.com/" + id[4:]
	data := `{"driverName":"ebs.csi.aws.com","volumeHandle":"` + id + `"}`
	sh.Must(os.WriteFile(filepath.Join(sh.dir(parent), "vol_data.json"), []byte(data), 0o600))
	return sh.dir(parent + "/globalmount")
}

func TestAXenSlotThatHoldsAnotherVolumesFileSystemIsFound(t *testing.T) {
	sh := diskShell(t).on(sim.LocalXen)
	a, b := sh.MountNew("a").ID, sh.create("b")
	sh.JSON("unmount", a)
	testenv.Output(sh.T, "cp", "--sparse=always", sh.File(a), sh.File(b))
	sh.attach(b, sh.Self, "/dev/sdf")
	testenv.Output(sh.T, "mount", sh.disk(b), sh.dir("b"))
	testenv.Mentions(sh.T, lines(sh.finds("wrong-disk", b).Evidence), "was made for "+a)
}

func TestFixRemovesStackedCopiesButNoOtherMount(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	testenv.Output(sh.T, "mount", "--bind", sh.dir("data"), sh.dir("data"))
	testenv.Output(sh.T, "mount", "--bind", sh.dir("data"), sh.dir("data"))
	sh.finds("stacked-mount", id)
	sh.Berth("doctor", "--fix", "--yes").Expect(0)
	sh.Shows("data", "data")

	testenv.Output(sh.T, "mount", "-t", "tmpfs", "cover", sh.dir("data"))
	testenv.Mark(sh.T, sh.dir("data"), "cover")
	found := sh.finds("stacked-mount", id)
	sh.Berth("doctor", "--fix", "--yes").Expect(1)
	sh.Shows("data", "cover")
	sh.follow(found)
	sh.healthy()
}

func TestAFileSystemGoneReadOnlyIsFound(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	testenv.Output(sh.T, "mount", "-o", "remount,ro", sh.dir("data"))
	sh.follow(sh.finds("read-only", id))
	sh.healthy()

	// As after an error, the file system stops taking writes under a mount that is still writable.
	theirs := sh.create("theirs")
	sh.mountByHand(theirs, "/dev/sdf", sh.dir("theirs"))
	testenv.Output(sh.T, "mount", "--bind", sh.dir("theirs"), sh.dir("other"))
	testenv.Output(sh.T, "mount", "-o", "remount,ro", sh.dir("other"))
	found := sh.finds("read-only", theirs)
	if found.Subject != sh.dir("theirs") {
		t.Errorf("the finding is on %s", found.Subject)
	}
	sh.follow(found)
	sh.Must(os.WriteFile(filepath.Join(sh.dir("theirs"), "marker"), nil, 0o600))
}

func TestFixGrowsAFileSystemThatIsSmallerThanItsDisk(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		id := sh.MountNew("data", "--fs", "xfs").ID
		sh.ec2("ModifyVolume", "VolumeId="+id, "Size=3")
		found := sh.finds("small-filesystem", id)
		testenv.Mentions(sh.T, lines(found.Evidence), "3.0 GiB")
		sh.follow(found)
		sh.healthy()
		sh.Shows("data", "data")
	})
}

func TestFixCorrectsStaleDeviceLinks(t *testing.T) {
	sh := diskShell(t)
	a, b := sh.MountNew("a").ID, sh.MountNew("b").ID
	devfs := sh.On(sh.Self).Devfs
	point := func(id, target string) string {
		link := filepath.Join(devfs, "disk/by-id/nvme-Amazon_Elastic_Block_Store_vol"+id[4:])
		_ = os.Remove(link) // a volume that is not attached has none
		sh.Must(os.Symlink("../../"+target, link))
		return link
	}
	link := point(a, filepath.Base(sh.disk(b)))
	sh.follow(sh.finds("stale-link", a))
	if target, _ := os.Readlink(link); target != "../../"+filepath.Base(sh.disk(a)) {
		t.Errorf("the link leads to %q", target)
	}

	gone := sh.create("gone")
	point(gone, "nvme9n1")
	sh.follow(sh.finds("stale-link", gone))
	sh.healthy()

	named := sh.create("named")
	sh.attach(named, sh.Self, "/dev/sdf")
	sh.Must(os.Symlink(filepath.Base(sh.disk(named)), filepath.Join(devfs, "xvdf")))
	sh.healthy()
	sh.Must(os.Symlink(filepath.Base(sh.disk(b)), filepath.Join(devfs, "sdf")))
	sh.finds("stale-link", named)
}

func TestAnAttachmentWithNoDiskIsFound(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		id := sh.create("data")
		sh.Fault(sim.Fault{Kind: sim.NoDisk, Count: 1})
		sh.attach(id, sh.Self, "/dev/sdf")
		sh.follow(sh.finds("no-disk", id, "--here"))
		sh.healthy()
	})
}

func TestTheTextMarksTheBrokenLinkAndPrintsNoEscape(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	sh.ec2("CreateTags", "ResourceId.1="+id, "Tag.1.Key=Name", "Tag.1.Value=a%E2%80%AEb")
	sh.detach(id)
	sh.Berth("doctor").Expect(1, `a\u202eb`, "✓ volume", "✗ mount", "← dead-mount", "1 finding", "--fix can repair 1")
}

func TestAHostIsExaminedWhenEC2CannotBeRead(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeVolumes"})
	result := sh.Berth("doctor", "--json").Expect(1, "EC2 could not be read", "ec2:DescribeVolumes")
	if got := testenv.JSON[report](result).stages(id); !slices.Equal(got, []string{"disk", "mount"}) {
		t.Errorf("the chain is %q", got)
	}
	sh.healthy("--host-only")
}
