package controller

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

func FuzzClasses(f *testing.F) {
	f.Add("iopsPerGB", "2147483647", "tagSpecification_1", "a={{ .PVName }}", int64(1<<62))
	f.Add("lockMode", "compliance", "lockExpirationDate", "2030-01-01T00:00:00Z", int64(1))
	f.Add("tagDeletion", "", "TYPE", "io2", int64(1<<34))
	writer := &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	}
	f.Fuzz(func(t *testing.T, key, value, otherKey, otherValue string, bytes int64) {
		parameters := map[string]string{key: value, otherKey: otherValue}
		_, attributesErr := parameter.ParseAttributesClass(parameters)
		_, snapshotErr := parameter.ParseSnapshotClass(parameters)
		o, orderErr := parseCreateRequest(t.Context(), &csi.CreateVolumeRequest{
			Name: "data", Parameters: parameters, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes}, VolumeCapabilities: []*csi.VolumeCapability{writer},
		}, parameter.Tagging{})
		for _, err := range []error{attributesErr, snapshotErr, orderErr} {
			if err != nil && problem.KindOf(err) != problem.Invalid {
				t.Errorf("%v is of kind %s", err, problem.KindOf(err))
			}
		}
		if orderErr == nil && (o.Size.Bytes() < volume.Bytes(bytes) || o.Shape(o.Size).IOPS < 0) {
			t.Errorf("request = %+v", o)
		}
	})
}
