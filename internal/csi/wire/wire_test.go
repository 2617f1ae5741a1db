package wire_test

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

type pairs = map[string]string

const id = "vol-0123456789abcdef0"

func TestEvidenceReachesTheNodeAsNoLongerFresh(t *testing.T) {
	sent := volume.Evidence{Volume: id, Device: "/dev/xvdba", Size: 7, Fresh: true, Origin: volume.OriginCopy, Purpose: volume.PurposeFilesystem, Encrypted: volume.Off, MultiAttach: true}
	got, err := wire.Evidence(id, wire.PublishContext(sent), nil)
	if sent.Fresh = false; got != sent || err != nil {
		t.Errorf("got %+v, %v, want %+v", got, err, sent)
	}
}

func TestAContextFromTheAWSControllerGivesWhatItCan(t *testing.T) {
	const provisioner = "storage.kubernetes.io/csiProvisionerIdentity"
	for name, c := range map[string]struct {
		volumeContext pairs
		want          volume.Evidence
	}{
		"static":            {pairs{"partition": "0"}, volume.Evidence{}},
		"dynamic":           {pairs{provisioner: "1-ebs"}, volume.Evidence{Provisioned: true}},
		"raw, by Berth":     {pairs{provisioner: "1-ebs", wire.KeyPurpose: "block"}, volume.Evidence{Provisioned: true, Purpose: volume.PurposeBlock}},
		"restored by Berth": {pairs{provisioner: "1-ebs", wire.KeyOrigin: "copy"}, volume.Evidence{Provisioned: true, Origin: volume.OriginCopy}},
	} {
		c.want.Volume, c.want.Device = id, "/dev/xvdaa"
		if got, err := wire.Evidence(id, pairs{"devicePath": "/dev/xvdaa"}, c.volumeContext); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, err, c.want)
		}
	}
}

func TestAnErrorsCodeFollowsItsKindThroughWrapping(t *testing.T) {
	for want, err := range map[codes.Code]error{
		codes.OK:                 nil,
		codes.Internal:           fmt.Errorf("mkfs failed"),
		codes.Unavailable:        context.DeadlineExceeded,
		codes.FailedPrecondition: fmt.Errorf("stage: %w", problem.Refused.Errorf("it holds LUKS")),
		codes.OutOfRange:         wire.WithCode(codes.OutOfRange, problem.Invalid.Errorf("too large")),
	} {
		if got := wire.Status(err); status.Code(got) != want || problem.KindOf(got) != problem.KindOf(err) {
			t.Errorf("Status(%v) is %s, want %s", err, status.Code(got), want)
		}
	}
}

func FuzzContexts(f *testing.F) {
	f.Add("partition", "3")
	f.Add("Block_Size", "4k")
	f.Add(wire.KeySize, "-9")
	f.Fuzz(func(t *testing.T, key, value string) {
		given := pairs{key: value}
		if e, _ := wire.Evidence(id, given, given); e.Size < 0 || e.Fresh {
			t.Errorf("evidence = %+v", e)
		}
		if a, err := parameter.ParseAttributes(given); err == nil {
			if again, err := parameter.ParseAttributes(a.Context()); again != a || err != nil {
				t.Errorf("%+v came back as %+v, %v", a, again, err)
			}
		}
	})
}

func FuzzAnOutpostSurvivesTopology(f *testing.F) {
	f.Add("arn:aws:outposts:us-east-1:123456789012:outpost/op-1")
	f.Add("arn:aws:outposts:us-east-1::outpost/op-1")
	f.Fuzz(func(t *testing.T, arn string) {
		want := volume.Placement{Zone: "us-east-1a"}
		if volume.IsOutpostARN(arn) {
			want.OutpostARN = arn
		}
		if got := wire.Placement(wire.VolumeSegments(volume.Placement{Zone: want.Zone, OutpostARN: arn})); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
