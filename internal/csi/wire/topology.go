package wire

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/volume"
)

// Topology keys.
const (
	KeyZone       = "topology.kubernetes.io/zone"
	KeyDriverZone = "topology.ebs.csi.aws.com/zone" // older PersistentVolumes select nodes by it
	KeyZoneID     = "topology.k8s.aws/zone-id"
	KeyOS         = "kubernetes.io/os"
	KeyPartition  = "topology.ebs.csi.aws.com/partition"
	KeyRegion     = "topology.ebs.csi.aws.com/region"
	KeyAccount    = "topology.ebs.csi.aws.com/account-id"
	KeyOutpost    = "topology.ebs.csi.aws.com/outpost-id"
)

// VolumeSegments says from where a volume can be reached.
func VolumeSegments(p volume.Placement) map[string]string {
	segments := map[string]string{KeyZone: string(p.Zone)}
	if parts := volume.OutpostParts(p.OutpostARN); parts != nil {
		for i, key := range []string{KeyPartition, KeyRegion, KeyAccount, KeyOutpost} {
			segments[key] = parts[i]
		}
	}
	return segments
}

// NodeSegments says where a node is.
func NodeSegments(p volume.Placement) map[string]string {
	segments := VolumeSegments(p)
	segments[KeyDriverZone] = string(p.Zone)
	segments[KeyOS] = "linux"
	return segments
}

// Placement reads topology segments. An Outpost needs all four of its keys.
func Placement(segments map[string]string) volume.Placement {
	p := volume.Placement{
		Zone:   volume.Zone(cmp.Or(segments[KeyZone], segments[KeyDriverZone])),
		ZoneID: volume.ZoneID(segments[KeyZoneID]),
	}
	arn := fmt.Sprintf("arn:%s:outposts:%s:%s:outpost/%s", segments[KeyPartition], segments[KeyRegion], segments[KeyAccount], segments[KeyOutpost])
	if volume.IsOutpostARN(arn) {
		p.OutpostARN = arn
	}
	return p
}
