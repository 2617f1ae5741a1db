//go:build k8s

package k8s

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestANodeLocalVolumeIsUsedAndStaysAttached(t *testing.T) {
	ns := newNamespace(t)
	created, err := cloud.ec2.CreateVolume(t.Context(), &ec2.CreateVolumeInput{AvailabilityZone: new("us-east-1a"), Size: new(int32(1))})
	testenv.Must(ns, err)
	id := created.VolumeId
	_, err = cloud.ec2.AttachVolume(t.Context(), &ec2.AttachVolumeInput{VolumeId: id, InstanceId: &worker.instance.id, Device: new("/dev/xvdca")})
	testenv.Must(ns, err)
	t.Cleanup(func() {
		ns.stopPods()
		ns.kubectl("delete", "pvc/data", "pv/cache")
		_, err := cloud.ec2.DetachVolume(context.Background(), &ec2.DetachVolumeInput{VolumeId: id}) // it fails if Berth has detached it
		testenv.Must(ns, err)
	})

	ns.apply("testdata/node-local.yaml")
	ns.apply("testdata/deployment.yaml", "ROUND", "1")
	ns.awaitOutput("deployment/app", "cat /data/rounds", "1")
	ns.stopPods()
	ns.apply("testdata/deployment.yaml", "ROUND", "2")
	ns.awaitOutput("deployment/app", "cat /data/rounds", "1\n2")
}
