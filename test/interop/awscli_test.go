//go:build interop

package interop

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// awsShell is a shell that has run `eval "$(berth sim env)"` beside `berth sim serve`.
type awsShell struct {
	t   *testing.T
	env []string
}

func serveSimulator(t *testing.T) awsShell {
	testenv.NeedPrograms(t, "aws")
	berth := testenv.Berth(t)
	shell := awsShell{t, append(os.Environ(), "BERTH_SIM_DIR="+t.TempDir(), "BERTH="+berth, "AWS_PAGER=", "AWS_DEFAULT_OUTPUT=text")}
	server := exec.Command(berth, "sim", "serve")
	server.Env = shell.env
	serving := testenv.Start(t, server)
	t.Cleanup(func() {
		stopped, reset := serving.Stop(), exec.Command(berth, "sim", "reset")
		reset.Env = shell.env
		testenv.Run(t, reset).Expect(0)
		stopped.Expect(0)
	})
	serving.AwaitLog("serving the simulator")
	return shell
}

// try runs the AWS CLI, and only if it has been pointed at the simulator.
func (s awsShell) try(line string) testenv.Result {
	const script = `exports=$("$BERTH" sim env) && eval "$exports" && exec aws "$@"`
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, strings.Fields(line)...)...)
	cmd.Env = s.env
	return testenv.Run(s.t, cmd)
}

func (s awsShell) run(line string) string {
	s.t.Helper()
	return strings.Join(strings.Fields(s.try(line).Expect(0).Stdout), " ")
}

func (s awsShell) prints(want, line string) {
	s.t.Helper()
	if got := s.run(line); got != want {
		s.t.Fatalf("aws %s printed %q, want %q", line, got, want)
	}
}

func (s awsShell) fails(code, line string) {
	s.t.Helper()
	if r := s.try(line); r.Status == 0 || !strings.Contains(r.Stderr, "("+code+")") {
		s.t.Fatalf("aws %s: exit %d, want %s\n%s", line, r.Status, code, r.Stderr)
	}
}

func TestTheAWSCLIDrivesAVolumesWholeLife(t *testing.T) {
	aws := serveSimulator(t)
	instance := aws.run("ec2 describe-instances --filters Name=tag:Name,Values=local --query Reservations[].Instances[].InstanceId")
	key := aws.run("kms describe-key --key-id alias/good --query KeyMetadata.Arn")
	id := aws.run("ec2 create-volume --availability-zone us-east-1a --size 1 --volume-type gp3 --encrypted --kms-key-id alias/good" +
		" --tag-specifications ResourceType=volume,Tags=[{Key=Name,Value=data}] --query VolumeId")
	volume := " --volume-id " + id

	aws.run("ec2 wait volume-available --volume-ids " + id)
	aws.prints("attaching", "ec2 attach-volume --device /dev/sdf --query State --instance-id "+instance+volume)
	aws.fails("VolumeInUse", "ec2 delete-volume"+volume)
	aws.prints("2", "ec2 modify-volume --size 2 --query VolumeModification.TargetSize"+volume)
	aws.prints("in-use 2 "+key+" "+instance+" attached",
		"ec2 describe-volumes --filters Name=tag:Name,Values=da* --query Volumes[].[State,Size,KmsKeyId,Attachments[0].InstanceId,Attachments[0].State]")

	snapshot := aws.run("ec2 create-snapshot --query SnapshotId" + volume)
	aws.run("ec2 wait snapshot-completed --snapshot-ids " + snapshot)
	aws.prints("2 True", "ec2 create-volume --availability-zone us-east-1b --query [Size,Encrypted] --snapshot-id "+snapshot)
	aws.run("ec2 delete-snapshot --snapshot-id " + snapshot)

	aws.prints(id+" pending data", "ec2 create-snapshots --copy-tags-from-source volume --query Snapshots[].[VolumeId,State,Tags[0].Value]"+
		" --instance-specification ExcludeBootVolume=true,InstanceId="+instance)

	aws.prints("detaching", "ec2 detach-volume --query State"+volume)
	aws.run("ec2 delete-volume" + volume)
	aws.fails("InvalidVolume.NotFound", "ec2 describe-volumes --volume-ids "+id)
	aws.fails("InvalidAction", "ec2 describe-vpcs")
}
