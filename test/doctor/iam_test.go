package doctor

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// limit puts the instance under exactly the policy that berth prints. The simulator
// has another instance, which stays free to set things up.
func (sh doctorShell) limit(args ...string) {
	sh.T.Helper()
	policy := sh.on(sim.LocalXen).Berth(append([]string{"iam-policy"}, args...)...).Expect(0).Stdout
	sh.Must(sh.SetPolicy(sh.Self, []byte(policy), nil))
}

// allowed runs a command that must succeed without missing even an optional permission.
func (sh doctorShell) allowed(args ...string) testenv.Result {
	sh.T.Helper()
	result := sh.Berth(args...).Expect(0)
	if strings.Contains(result.Stderr, "permission") {
		sh.T.Errorf("%q: %s", args, result.Stderr)
	}
	return result
}

func TestTheCLIWorksUnderItsPolicyAndOnlyOnItsOwnVolumes(t *testing.T) {
	sh := diskShell(t)
	foreign := sh.create("foreign")
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/second"}))
	sh.limit("cli", "--tag", "team=a", "--kms-key", "alias/good", "--kms-key", sim.Key{Alias: "alias/second"}.ARN(), "--region", sim.Region)

	sh.allowed("mount", "data", sh.dir("data"), "--create", "--size", "1", "--fs", "xfs", "--kms-key", "alias/good", "--tag", "team=a")
	sh.allowed("grow", "data", "--size", "2")
	sh.allowed("modify", "data", "--tag", "owner=b", "--untag", "berth:created-by")
	snapshot := sh.JSON("snapshot", "data", "--tag", "team=a").ID
	sh.allowed("mount", "copy", sh.dir("copy"), "--create", "--snapshot", snapshot, "--kms-key", "alias/second", "--tag", "team=a")
	sh.allowed("ls")
	sh.allowed("doctor")
	sh.allowed("unmount", "copy")
	sh.allowed("delete", "copy", "--yes")

	sh.Berth("mount", foreign, sh.dir("foreign")).Expect(1, "ec2:AttachVolume")
	sh.Berth("delete", foreign, "--yes").Expect(1, "ec2:DeleteVolume")
	sh.Berth("modify", foreign, "--tag", "team=a").Expect(1, "ec2:CreateTags")
	sh.Berth("modify", "data", "--untag", "team").Expect(1, "ec2:DeleteTags")
	sh.Berth("create", "untagged", "--size", "1").Expect(1, "ec2:CreateVolume")
}

func TestEachFeatureOfTheCLIAllowsItsCommandAndNoOther(t *testing.T) {
	sh := cloudShell(t)
	for _, feature := range []string{"none", "create", "delete", "resize", "snapshot", "retag"} {
		id := sh.on(sim.LocalXen).create("for-" + feature)
		sh.limit("CLI", "--features", feature)
		for _, try := range []struct {
			feature string
			args    []string
		}{
			{"create", []string{"create", "new-" + feature, "--size", "1", "--zone", sim.Zone}},
			{"resize", []string{"grow", id, "--size", "2"}},
			{"snapshot", []string{"snapshot", id}},
			{"retag", []string{"modify", id, "--tag", "a=b"}},
			{"delete", []string{"delete", id, "--yes"}},
		} {
			if try.feature == feature {
				sh.allowed(try.args...)
			} else {
				sh.Berth(try.args...).Expect(1, "ec2:")
			}
		}
	}
}

func TestTheAgentWorksUnderItsPolicy(t *testing.T) {
	sh := diskShell(t)
	setup := sh.on(sim.LocalXen)
	id := setup.create("data", "--tag", "role=db", "--kms-key", "alias/good")
	setup.attach(id, sim.LocalXen, "/dev/sdf")
	sh.Must(sh.StopInstance(sim.LocalXen))
	claim := func(text string) string {
		file := sh.Path("agent.yaml")
		sh.Must(os.WriteFile(file, []byte(text), 0o600))
		return file
	}

	sh.limit("agent", "--tag", "role=db", "--kms-key", "alias/good")
	sh.allowed("agent", "--once", "--config", claim("claims: {db: {tags: {role: db}, dir: "+sh.dir("db")+"}}"))
	sh.Berth("grow", id, "--size", "2").Expect(1, "ec2:")

	sh.limit("agent", "--tag", "role=db", "--kms-key", "alias/good", "--features", "all")
	sh.Must(sh.StartInstance(sim.LocalXen))
	setup.JSON("snapshot", id, "--tag", "role=db", "--tag", "copy=1", "--name", "second")
	sh.allowed("agent", "--once", "--config", claim("claims: {copy: {tags: {role: db, copy: '1'}, dir: "+sh.dir("copy")+", create: {size: 1GiB, from: snapshot}}}"))
	sh.allowed("modify", id, "--throughput", "200") // the calls that growing takes
	if volumes := sh.Volumes(); len(volumes) != 2 || len(volumes[0].Attachments)+len(volumes[1].Attachments) != 2 {
		t.Errorf("want two attached volumes: %+v", volumes)
	}
}

func TestTheDoctorChecksEverythingUnderAPolicyThatOnlyReads(t *testing.T) {
	sh := cloudShell(t)
	id := sh.create("data", "--kms-key", "alias/good")
	sh.attach(id, sim.LocalXen, "/dev/sdf")
	sh.Must(sh.StopInstance(sim.LocalXen))
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/good", State: sim.KeyDisabled}))
	sh.limit("doctor")
	sh.Berth("doctor").Expect(1, "stopped-instance", "bad-key")
	sh.Berth("detach", id, "--yes").Expect(1, "ec2:DetachVolume")
}

func (sh doctorShell) controller(flags ...string) csi.ControllerClient {
	driver, conn := testenv.StartDriver(sh.T, sh.Command(append([]string{"csi", "controller"}, flags...)...))
	sh.T.Cleanup(func() {
		if strings.Contains(driver.Stop().Stderr, "optional permission") {
			sh.T.Error("the controller missed a permission")
		}
	})
	return csi.NewControllerClient(conn)
}

var singleWriter = &csi.VolumeCapability{
	AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
	AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
}

func TestTheControllerWorksUnderItsPolicyAndOnlyOnItsOwnCluster(t *testing.T) {
	sh := cloudShell(t)
	theirs := sh.create("theirs", "--tag", "ebs.csi.aws.com/cluster=true", "--tag", "ebs.csi.aws.com/cluster-name=staging")
	sh.limit("controller", "--cluster-id", "prod", "--kms-key", "alias/good", "--features", "all")
	c, node := sh.controller("--k8s-tag-cluster-id", "prod"), sh.On(sim.LocalXen).InstanceID
	ctx := testenv.Within(t, 2*time.Minute)
	ok := func(_ any, err error) {
		t.Helper()
		sh.Must(err)
	}
	create := func(name string, source *csi.VolumeContentSource) string {
		t.Helper()
		made, err := c.CreateVolume(ctx, &csi.CreateVolumeRequest{
			Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: 2 << 30}, VolumeCapabilities: []*csi.VolumeCapability{singleWriter},
			Parameters: map[string]string{"encrypted": "true", "kmsKeyId": "alias/good", "iops": "3000", "blockAttachUntilInitialized": "true"}, VolumeContentSource: source,
		})
		sh.Must(err)
		return made.GetVolume().GetVolumeId()
	}

	id := create("data", nil)
	ok(c.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{VolumeId: id, NodeId: node, VolumeCapability: singleWriter}))
	taken, err := c.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{Name: "s", SourceVolumeId: id, Parameters: map[string]string{
		"fastSnapshotRestoreAvailabilityZones": sim.Zone, "lockMode": "governance", "lockDuration": "1",
	}})
	sh.Must(err)
	create("restore", &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: taken.GetSnapshot().GetSnapshotId()}}})
	create("clone", &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: id}}})
	taken, err = c.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{Name: "unlocked", SourceVolumeId: id})
	sh.Must(err)
	ok(c.DeleteSnapshot(ctx, &csi.DeleteSnapshotRequest{SnapshotId: taken.GetSnapshot().GetSnapshotId()}))
	ok(c.ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{VolumeId: id, CapacityRange: &csi.CapacityRange{RequiredBytes: 3 << 30}}))
	ok(c.ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{VolumeId: id, MutableParameters: map[string]string{
		"throughput": "200", "tagSpecification_1": "a=b", "tagDeletion_1": "c",
	}}))
	ok(c.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: node}))
	ok(c.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: id}))

	if _, err := c.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: theirs}); err == nil {
		t.Error("another cluster's volume was deleted")
	}
	if sh.tryEC2("CreateTags", "ResourceId.1="+theirs, "Tag.1.Key=ebs.csi.aws.com/cluster-name", "Tag.1.Value=prod") == http.StatusOK {
		t.Error("another cluster's volume was claimed")
	}
}

func TestAPolicyIsRefusedForWhatDoesNotExist(t *testing.T) {
	sh := cloudShell(t)
	sh.Berth("iam-policy", "node").Expect(2, "needs no IAM policy")
	sh.Berth("iam-policy", "agent", "--features", "clone").Expect(2, "choose from proof, mount-tags, create, restore, resize")
	sh.Berth("iam-policy", "cli", "--kms-key", "alias/absent").Expect(1, "alias/absent", "ARN")
}
