package upgrade

import (
	"context"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestNameFindsItsVolume(t *testing.T) {
	withSample(t, "tags", daysOld, func(s sample) {
		old := s.ls("--tag=Name=named")
		equal(s, "a repeated create", s.json("create", "named", "--size=1").ID, old.ID)
	})
}

// The snapshots have nothing but berth:snapshot-of to tie them to their claims.
func TestClaimsRestoreFromTheirSnapshotsAndTagAsBefore(t *testing.T) {
	withSample(t, "tags", daysOld, func(s sample) {
		old := map[string]volume{"named": s.ls("--tag=Name=named"), "tagged": s.ls("--tag=role=db")}
		for _, v := range old {
			s.berth("detach", v.ID, "--yes").Expect(0)
			s.berth("delete", v.ID, "--yes").Expect(0)
		}
		s.agent().Expect(0)
		s.hasData("/mnt/named", "named")
		s.hasData("/mnt/tagged", "tagged")
		s.hasTags(s.ls("--tag=Name=named"), old["named"].Tags)
		s.hasTags(s.ls("--tag=role=db"), old["tagged"].Tags)
	})
}

func TestClaimTagKeepsAClaimFromCreatingASecondVolume(t *testing.T) {
	withSample(t, "tags", daysOld, func(s sample) {
		for _, record := range s.stateFiles("agent/claims/*") {
			s.run("rm", record) // as on a replacement host
		}
		old := s.ls("--tag=role=db")
		s.json("modify", old.ID, "--untag=role")
		s.agent().Expect(3, old.ID)
		equal(s, "the claim's only volume", s.ls("--tag=daily").ID, old.ID)
	})
}

func TestClientTokenFindsAVolumeWhoseNameDoesNotShowYet(t *testing.T) {
	withSample(t, "tokens", hoursOld, func(s sample) {
		old := s.ls("data")
		s.hideName(old, "Name")
		equal(s, "a repeated create", s.json("create", "data", "--size=1", "--read-lag=12s").ID, old.ID)
	})
}

func TestDriversClientTokenFindsAVolumeWhoseNameDoesNotShowYet(t *testing.T) {
	withSample(t, "tokens", hoursOld, func(s sample) {
		old, controller := s.ls("--tag=CSIVolumeName"), csi.NewControllerClient(s.driver("--read-lag=5s"))
		s.hideName(old, "CSIVolumeName")
		repeat(s, "create", &csi.CreateVolumeRequest{}, controller.CreateVolume)
	})
}

func TestDriverFindsWhatItMade(t *testing.T) {
	withSample(t, "csi", daysOld, func(s sample) {
		controller := csi.NewControllerClient(s.driver())
		id := repeat(s, "create", &csi.CreateVolumeRequest{}, controller.CreateVolume).GetVolume().GetVolumeId()
		repeat(s, "snapshot", &csi.CreateSnapshotRequest{}, controller.CreateSnapshot)
		repeat(s, "attach", &csi.ControllerPublishVolumeRequest{}, controller.ControllerPublishVolume)

		_, err := controller.ControllerExpandVolume(s.Context(), &csi.ControllerExpandVolumeRequest{VolumeId: id, CapacityRange: &csi.CapacityRange{RequiredBytes: 10 << 30}})
		testenv.Must(s, err)
		equal(s, "IOPS at the 50 for each GiB that the tags ask for", s.ls(id).IOPS, 500)
	})
}

// IAM policies and other tools select by these tags.
func TestDriverTagsAsBefore(t *testing.T) {
	withSample(t, "tokens", daysOld, func(s sample) {
		old := s.ls("--tag=CSIVolumeName")
		s.berth("delete", old.ID, "--yes").Expect(0)
		request := &csi.CreateVolumeRequest{}
		testenv.Must(s, protojson.Unmarshal([]byte(s.read(s.path("create.request"))), request))
		made, err := csi.NewControllerClient(s.driver()).CreateVolume(s.Context(), request)
		testenv.Must(s, err)
		s.hasTags(s.ls(made.GetVolume().GetVolumeId()), old.Tags)
	})
}

// hideName keeps a tag out of EC2's answers for a moment, as just after a create. It also
// forbids deletes, or a create with the wrong token would make a second volume and delete it unseen.
func (s sample) hideName(v volume, key string) {
	s.berth("sim", "fault", "deny", "--action=DeleteVolume").Expect(0)
	s.json("modify", v.ID, "--untag", key)
	s.berth("sim", "set", "read-lag=2s").Expect(0)
	s.json("modify", v.ID, "--tag", key+"="+v.Tags[key])
}

func (s sample) hasTags(v volume, want map[string]string) {
	s.Helper()
	for key, value := range want {
		if got, ok := v.Tags[key]; !ok || got != value {
			s.Errorf("%s has the tags %v, without %s=%s", v.ID, v.Tags, key, value)
		}
	}
}

// driver starts the CSI driver, and returns once it serves.
func (s sample) driver(flags ...string) *grpc.ClientConn {
	args := []string{"csi", "all", "--k8s-tag-cluster-id=prod", "--read-lag=100ms", "--modify-volume-request-handler-timeout=1ms"}
	_, conn := testenv.StartDriver(s, s.command(append(args, flags...)...))
	return conn
}

// repeat sends a request that the old driver had, and checks that the reply still has all that it answered.
func repeat[Request, Reply proto.Message](s sample, name string, request Request, call func(context.Context, Request, ...grpc.CallOption) (Reply, error)) Reply {
	s.Helper()
	testenv.Must(s, protojson.Unmarshal([]byte(s.read(s.path(name+".request"))), request))
	reply, err := call(s.Context(), request)
	testenv.Must(s, err)
	s.stillSays(name+".reply", protojson.Format(reply))
	return reply
}
