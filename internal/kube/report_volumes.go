package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/volume"
)

// VolumeStatus is a PersistentVolume, with where it is in its life.
type VolumeStatus struct {
	SizedVolume
	Class string
	// Zones are those that its node affinity allows. There are none if that names no zone.
	Zones []volume.Zone
	// ReleasedBy is the deleted claim that had it. It is zero unless the PersistentVolume is Released or Failed.
	ReleasedBy Claim
	// KeepFor is berth/keep-after-delete as it is written. Both count only if Retained, which says that Berth set it to Retain.
	KeepFor  string
	Retained bool
	// ReleasedAt is when Berth saw that claim release it. It is zero until then.
	ReleasedAt time.Time
	HeldFor    HeldFor
}

// HeldFor is why Berth keeps pods from a PersistentVolume. It is empty if Berth does not.
type HeldFor string

// The reasons to hold a PersistentVolume.
const (
	HeldForReplace HeldFor = "replace"
	HeldForRestart HeldFor = "restart"
	HeldForUnknown HeldFor = "unknown"
)

// VolumeStatuses lists all that EBS volumes back.
func (c *Client) VolumeStatuses(ctx context.Context) ([]VolumeStatus, error) {
	return resource[*corev1.PersistentVolume, VolumeStatus]{group: c.core, name: "persistentvolumes", convert: toVolumeStatus}.list(ctx)
}

func toVolumeStatus(object *corev1.PersistentVolume) (s VolumeStatus, ours bool) {
	s.SizedVolume, ours = toSizedVolume(object)
	s.Class = cmp.Or(object.Annotations[corev1.BetaStorageClassAnnotation], object.Spec.StorageClassName)
	s.Zones = affinityZones(object.Spec.NodeAffinity)
	if ref, phase := object.Spec.ClaimRef, object.Status.Phase; ref != nil && (phase == corev1.VolumeReleased || phase == corev1.VolumeFailed) {
		s.ReleasedBy = Claim{ref.Namespace, ref.Name, string(ref.UID)}
	}
	s.KeepFor = object.Annotations["berth/keep-after-delete"]
	s.Retained = object.UID != "" && object.Annotations["berth/retained"] == string(object.UID)
	if uid, at, _ := strings.Cut(object.Annotations["berth/released"], " "); uid == s.ReleasedBy.UID {
		s.ReleasedAt, _ = time.Parse(time.RFC3339, at) // a malformed time is not known
	}
	if text, held := object.Annotations["berth/held"]; held {
		var hold struct{ For HeldFor }
		if s.HeldFor = HeldForUnknown; json.Unmarshal([]byte(text), &hold) == nil && (hold.For == HeldForReplace || hold.For == HeldForRestart) {
			s.HeldFor = hold.For
		}
	}
	return s, ours
}

func affinityZones(affinity *corev1.VolumeNodeAffinity) (zones []volume.Zone) {
	if affinity == nil || affinity.Required == nil {
		return nil
	}
	keys := []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, "topology." + volume.CSIDriver + "/zone"}
	for _, term := range affinity.Required.NodeSelectorTerms {
		for _, rule := range term.MatchExpressions {
			if rule.Operator == corev1.NodeSelectorOpIn && slices.Contains(keys, rule.Key) {
				for _, zone := range rule.Values {
					zones = append(zones, volume.Zone(zone))
				}
			}
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// PodsWithClaims lists the pods of all namespaces that have a claim and have not ended.
func (c *Client) PodsWithClaims(ctx context.Context) ([]Pod, error) {
	convert := func(object *corev1.Pod) (Pod, bool) {
		pod := toPod(object)
		return pod, len(pod.Claims) > 0
	}
	return resource[*corev1.Pod, Pod]{group: c.core, name: "pods", fields: "status.phase!=Succeeded,status.phase!=Failed", convert: convert}.list(ctx)
}
