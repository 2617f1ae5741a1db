//go:build interop

package interop

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/testenv"
)

// motoShell runs berth against a moto_server of its own.
type motoShell struct {
	t        *testing.T
	endpoint string
	env      []string
}

func newMotoShell(t *testing.T) motoShell {
	testenv.NeedPrograms(t, "moto_server")
	endpoint := "http://" + serveMoto(t)
	return motoShell{t, endpoint, append(os.Environ(), "AWS_ENDPOINT_URL="+endpoint, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "BERTH_STATE_DIR="+t.TempDir(), "BERTH_JSON=true")}
}

func (sh motoShell) try(args ...string) testenv.Result {
	sh.t.Helper()
	cmd := exec.Command(testenv.Berth(sh.t), args...)
	cmd.Env = sh.env
	return testenv.Run(sh.t, cmd)
}

func (sh motoShell) berth(args ...string) testenv.Result {
	sh.t.Helper()
	return sh.try(args...).Expect(0)
}

func (sh motoShell) client() *ec2.Client {
	return ec2.New(ec2.Options{Region: "us-east-1", BaseEndpoint: &sh.endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
}

func TestBerthWorksAgainstMoto(t *testing.T) {
	berth := newMotoShell(t).berth
	type document struct {
		ID, Name, State string
		SizeGiB         int
	}

	const name = "my data, *"
	made := testenv.JSON[document](berth("create", name, "--size", "10GiB", "--zone", "us-east-1a", "--tag", "team=db"))
	if again := testenv.JSON[document](berth("create", name, "--size", "10GiB", "--zone", "us-east-1a")); again != made || made.State != "available" {
		t.Errorf("created %+v, then %+v", made, again)
	}
	if listed := testenv.JSON[[]document](berth("ls", "--tag", "team=db")); len(listed) != 1 || listed[0] != made {
		t.Errorf("ls gave %+v, want %+v", listed, made)
	}
	snapshot := testenv.JSON[document](berth("snapshot", name))
	restored := testenv.JSON[document](berth("create", "restored", "--snapshot", snapshot.ID, "--zone", "us-east-1b"))
	if snapshot.State != "completed" || restored.SizeGiB != 10 {
		t.Errorf("the snapshot is %+v, and its restore %+v", snapshot, restored)
	}
	berth("delete", name, "--yes")
	berth("delete", restored.ID, "--yes")
	// A state directory of its own, so that the answer is moto's and not a hint's.
	if left := testenv.JSON[[]document](berth("ls", "--state-dir", t.TempDir())); len(left) > 0 {
		t.Errorf("left %+v", left)
	}
}

// moto ignores the exclusions of CreateSnapshots, and copies no tags from the volumes.
func TestGroupsListingAndPruningWorkAgainstMoto(t *testing.T) {
	sh := newMotoShell(t)
	sh.env = append(sh.env, "BERTH_READ_LAG=100ms")
	client := sh.client()
	instance := testenv.Value(client.RunInstances(t.Context(), &ec2.RunInstancesInput{
		ImageId: new("ami-12c6146b"), MinCount: new(int32(1)), MaxCount: new(int32(1)), Placement: &types.Placement{AvailabilityZone: new("us-east-1a")},
	})).Instances[0].InstanceId
	type document struct {
		ID, Volume, State, Group, Backup string
		New                              bool
		Snapshots, Pruned                []document
	}
	run := func(args ...string) document { return testenv.JSON[document](sh.berth(args...)) }
	list := func(volume string) []document { return testenv.JSON[[]document](sh.berth("snapshots", volume)) }
	attach := func(name, device string) {
		id := run("create", name, "--size", "1", "--zone", "us-east-1a").ID
		testenv.Value(client.AttachVolume(t.Context(), &ec2.AttachVolumeInput{InstanceId: instance, VolumeId: &id, Device: &device}))
	}
	attach("data", "/dev/sdf")
	attach("wal", "/dev/sdg")

	run("snapshot", "data", "wal", "--keep-last", "1")
	time.Sleep(time.Second) // moto's start times are in whole seconds
	group := run("snapshot", "data", "wal", "--keep-last", "1", "--name", "nightly")
	if retry := run("snapshot", "data", "wal", "--keep-last", "1", "--name", "nightly"); len(group.Pruned) != 2 || retry.Group != group.Group || retry.Snapshots[0].New {
		t.Errorf("took %+v, then %+v", group, retry)
	}
	attach("bystander", "/dev/sdh")
	sh.try("snapshot", "data", "wal").Expect(1, "also has", "deleted again")
	if own, stray := list("data"), list("bystander"); len(own) != 1 || own[0].Group != group.Group || own[0].State != "completed" || len(stray) > 0 {
		t.Errorf("listed %+v and %+v", own, stray)
	}
	run("create", "restored", "--snapshot", group.Snapshots[0].ID, "--zone", "us-east-1b")
	backup := run("delete", "restored", "--snapshot-first", "--yes").Backup
	run("delete", "nightly", "--yes")
	if ofDeleted, left := list("restored"), list("wal"); len(ofDeleted) != 1 || ofDeleted[0].ID != backup || len(left) > 0 {
		t.Errorf("listed %+v and %+v", ofDeleted, left)
	}
}

// moto ignores client tokens, so the repeat of a create that checks a new key makes a second volume there. This moves by zone only.
func TestARestoreAndAMoveOfADetachedVolumeWorkAgainstMoto(t *testing.T) {
	sh := newMotoShell(t)
	sh.env = append(sh.env, "BERTH_READ_LAG=100ms")
	client := sh.client()
	describe := func(id string) (types.Volume, map[string]string) {
		v := testenv.Value(client.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{VolumeIds: []string{id}})).Volumes[0]
		tags := map[string]string{}
		for _, tag := range v.Tags {
			tags[*tag.Key] = *tag.Value
		}
		return v, tags
	}
	current := testenv.JSON[testenv.Document](sh.berth("create", "data", "--size", "10", "--iops", "4000", "--throughput", "200", "--zone", "us-east-1a", "--tag", "role=db")).ID
	// replace checks what carries over, as moto itself describes it.
	replace := func(args ...string) types.Volume {
		t.Helper()
		old := current
		current = testenv.JSON[struct{ Volumes []testenv.Document }](sh.berth(append(args, "--yes")...)).Volumes[0].ID
		v, tags := describe(current)
		if tags["Name"] != "data" || tags["role"] != "db" || tags["berth:pending"] != "" || v.VolumeType != types.VolumeTypeGp3 || *v.Size != 10 || *v.Iops != 4000 || *v.Throughput != 200 {
			t.Fatalf("%v made %+v, with the tags %v", args, v, tags)
		}
		if _, tags := describe(old); tags["berth:replaced-by"] != current || tags["Name"] == "data" || tags["role"]+tags["berth:fence"] != "" {
			t.Fatalf("%v left %s with the tags %v", args, old, tags)
		}
		return v
	}

	snapshot := testenv.JSON[testenv.Document](sh.berth("snapshot", "data", "--name", "good")).ID
	if v := replace("restore", "data"); *v.SnapshotId != snapshot || *v.AvailabilityZone != "us-east-1a" {
		t.Errorf("the restore is of %s, in %s", *v.SnapshotId, *v.AvailabilityZone)
	}
	restored := current
	v := replace("move", "data", "--zone", "us-east-1b")
	source := testenv.Value(client.DescribeSnapshots(t.Context(), &ec2.DescribeSnapshotsInput{SnapshotIds: []string{*v.SnapshotId}})).Snapshots[0]
	if *source.VolumeId != restored || *v.AvailabilityZone != "us-east-1b" {
		t.Errorf("the move is of %s, in %s", *source.VolumeId, *v.AvailabilityZone)
	}
	if v := replace("restore", "data", "--from", "good"); *v.SnapshotId != snapshot || *v.AvailabilityZone != "us-east-1b" {
		t.Errorf("the second restore is of %s, in %s", *v.SnapshotId, *v.AvailabilityZone)
	}
	if all := testenv.Value(client.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{})).Volumes; len(all) != 4 {
		t.Errorf("there are %d volumes, want the one in use and three that are retired", len(all))
	}
}

func serveMoto(t *testing.T) (address string) {
	address = testenv.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	testenv.Start(t, exec.Command("moto_server", "--host", host, "--port", port))
	testenv.Eventually(t, "moto_server to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}
