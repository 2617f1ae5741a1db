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
	client := ec2.New(ec2.Options{Region: "us-east-1", BaseEndpoint: &sh.endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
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
