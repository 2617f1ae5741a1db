// Package health finds what is wrong with volumes that are in use, from EC2's
// side and from the node's, and tells it as Events on the claim, as metrics and
// in CSI's terms. It only reads.
package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Reason is a kind of finding. Events, metrics and alerts all go by it.
type Reason string

// What the controller finds.
const (
	VolumeGone         Reason = "VolumeGone"
	VolumeFailed       Reason = "VolumeFailed"
	VolumeImpaired     Reason = "VolumeImpaired"
	VolumeDegraded     Reason = "VolumeDegraded"
	KeyUnusable        Reason = "KeyUnusable"
	KeyPendingDeletion Reason = "KeyPendingDeletion"
)

// What a node finds.
const (
	DiskGone           Reason = "DiskGone"
	FilesystemReadOnly Reason = "FilesystemReadOnly"
	WrongDisk          Reason = "WrongDisk"
)

// A volume with a bad key works until it is detached, so it is only degraded.
var statuses = map[Reason]csi.VolumeHealthErrorType{
	VolumeGone:         csi.VolumeHealthErrorType_DATA_LOSS,
	VolumeFailed:       csi.VolumeHealthErrorType_DATA_LOSS,
	VolumeImpaired:     csi.VolumeHealthErrorType_INACCESSIBLE,
	VolumeDegraded:     csi.VolumeHealthErrorType_DEGRADED,
	KeyUnusable:        csi.VolumeHealthErrorType_DEGRADED,
	KeyPendingDeletion: csi.VolumeHealthErrorType_DEGRADED,
	DiskGone:           csi.VolumeHealthErrorType_INACCESSIBLE,
	FilesystemReadOnly: csi.VolumeHealthErrorType_DEGRADED,
	WrongDisk:          csi.VolumeHealthErrorType_INACCESSIBLE,
}

// Reasons lists every reason.
func Reasons() []Reason { return slices.Sorted(maps.Keys(statuses)) }

// Finding is one thing that is wrong with a volume.
type Finding struct {
	Reason Reason
	// Message gives the evidence, then the remedy.
	Message string
}

// Findings has an entry for each volume with something wrong, and a reason at most once in each.
type Findings map[volume.ID][]Finding

func (f Findings) addf(id volume.ID, reason Reason, format string, args ...any) {
	if !f.has(id, reason) {
		f[id] = append(f[id], Finding{reason, fmt.Sprintf(format, args...)})
	}
}

func (f Findings) has(id volume.ID, reason Reason) bool {
	return slices.ContainsFunc(f[id], func(found Finding) bool { return found.Reason == reason })
}

// CSI returns one volume's health, which is good if it has no findings.
func (f Findings) CSI(id volume.ID) *csi.VolumeHealth {
	health := &csi.VolumeHealth{VolumeId: string(id)}
	for _, finding := range f[id] {
		health.HealthStatuses = append(health.HealthStatuses, &csi.VolumeHealth_VolumeHealthEntry{
			Status: statuses[finding.Reason], Reason: string(finding.Reason), Message: finding.Message,
		})
	}
	return health
}

// claims says whose each volume is. Static PersistentVolumes may share one.
type claims map[volume.ID][]kube.Claim
