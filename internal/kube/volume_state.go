package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Berth keeps its state in these annotations of a PersistentVolume, so that any process can go on from it.
const (
	// retainedKey has the UID of a PersistentVolume that Berth has set to Retain. A copy has another UID, and so stays Retain.
	retainedKey = annotation.Prefix + "retained"
	// releasedKey has the UID of the deleted claim, and when it went.
	releasedKey = annotation.Prefix + "released"
	// savedClaimKey has the labels and annotations that an undelete gives the claim.
	savedClaimKey = annotation.Prefix + "claim"
	// undeletedKey has when an undelete took the volume, and displacedKey the PersistentVolume that took its place.
	undeletedKey = annotation.Prefix + "undeleted"
	displacedKey = annotation.Prefix + "displaced-by"
	// undeletingKey is there until the new claim has what was saved of the old.
	undeletingKey = annotation.Prefix + "undeleting"
	heldKey       = annotation.Prefix + "held"
	restartedKey  = annotation.Prefix + "restarted"
)

// VolumeState is a PersistentVolume with where it is in its life.
type VolumeState struct {
	SizedVolume
	Class string
	// Zones are those that its node affinity allows. There are none if that names no zone.
	Zones []volume.Zone
	// Retain is its reclaim policy, and RetainedByBerth says that this was Delete.
	Retain, RetainedByBerth bool
	// Keep is how long it outlasts its claim, as that was written.
	Keep string
	// Release is set once its claim is deleted.
	Release *Release
	// ReservedFor is the claim that an undelete has given it to, until that binds. Its UID is empty.
	ReservedFor *Claim
	// Undeleted says that an undelete has brought it back, and Displaced that one has put another in its place.
	Undeleted, Displaced bool
	// Undeleting says that the undelete has not finished.
	Undeleting      bool
	Block, Deleting bool
	Hold            *Hold
	// Restarted is when its pods were last evicted for a dead mount.
	Restarted time.Time

	version       string
	savedDigest   uint64
	uid, claimUID types.UID
}

// IsFor reports whether the PersistentVolume refers to this very claim, even if Kubernetes has yet to bind the two.
func (v VolumeState) IsFor(claim Claim) bool {
	return claim.UID != "" && string(v.claimUID) == claim.UID
}

// HeldFor is empty unless Berth keeps pods from the PersistentVolume.
func (v VolumeState) HeldFor() HoldReason { return cmp.Or(v.Hold, &Hold{}).For }

// A Release is the deletion of a volume's claim.
type Release struct {
	Claim Claim
	// At is zero if nothing tells. IsRecorded says that it is Berth's own record.
	At         time.Time
	IsRecorded bool
}

func toVolumeState(object *corev1.PersistentVolume) (v VolumeState, ours bool) {
	notes := object.Annotations
	v = VolumeState{
		Class: cmp.Or(notes[corev1.BetaStorageClassAnnotation], object.Spec.StorageClassName), Zones: affinityZones(object.Spec.NodeAffinity),
		Retain: object.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete, Keep: notes[annotation.KeepAfterDelete],
		Undeleted: notes[undeletedKey] != "", Displaced: notes[displacedKey] != "", Hold: parseHold(notes[heldKey]),
		Block:      isBlock(object.Spec.VolumeMode),
		Undeleting: notes[undeletingKey] != "", savedDigest: digest(notes[savedClaimKey]),
		Deleting: object.DeletionTimestamp != nil, version: object.ResourceVersion, uid: object.UID,
	}
	v.SizedVolume, ours = toSizedVolume(object)
	v.RetainedByBerth = v.Retain && notes[retainedKey] != "" && notes[retainedKey] == string(object.UID)
	if text := notes[restartedKey]; text != "" {
		v.Restarted, _ = time.Parse(time.RFC3339, text) // a time that cannot be read is none
	}
	ref := cmp.Or(object.Spec.ClaimRef, &corev1.ObjectReference{})
	switch v.claimUID = ref.UID; {
	case ref.Name == "":
	case ref.UID == "" && v.Undeleted:
		v.Claim, v.ReservedFor = Claim{}, &Claim{Namespace: ref.Namespace, Name: ref.Name}
	case ref.UID != "" && object.Status.Phase == corev1.VolumeReleased:
		v.Release = toRelease(object)
	}
	return v, ours
}

func isBlock(mode *corev1.PersistentVolumeMode) bool {
	return mode != nil && *mode == corev1.PersistentVolumeBlock
}

func toRelease(object *corev1.PersistentVolume) *Release {
	ref := object.Spec.ClaimRef
	release := &Release{Claim: Claim{ref.Namespace, ref.Name, string(ref.UID)}}
	if since := object.Status.LastPhaseTransitionTime; since != nil {
		release.At = since.Time
	}
	uid, text, _ := strings.Cut(object.Annotations[releasedKey], " ")
	if at, err := time.Parse(time.RFC3339, text); err == nil && uid == string(ref.UID) && !at.Before(release.At) {
		release.At, release.IsRecorded = at, true
	}
	return release
}

func (c *Client) volumeStates() resource[*corev1.PersistentVolume, VolumeState] {
	return resource[*corev1.PersistentVolume, VolumeState]{group: c.core, name: "persistentvolumes", convert: toVolumeState}
}

// VolumeStates lists all that EBS volumes back.
func (c *Client) VolumeStates(ctx context.Context) ([]VolumeState, error) {
	return c.volumeStates().list(ctx)
}

// VolumeState reads one as it is now. It fails for another driver's.
func (c *Client) VolumeState(ctx context.Context, name string) (VolumeState, error) {
	object, err := c.getVolume(ctx, name)
	v, ours := toVolumeState(object)
	if err == nil && !ours {
		err = problem.Invalid.Errorf("the PersistentVolume %s is not one EBS volume", name).Remedyf("name a claim of %s", volume.CSIDriver)
	}
	return v, err
}

func (c *Client) getVolume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	object := &corev1.PersistentVolume{}
	return object, send(ctx, c.core.Get().Resource("persistentvolumes").Name(name), object, "get the PersistentVolume "+name)
}

// A volumePatch has the parts of a merge patch. Any may be nil.
type volumePatch struct{ annotations, labels, spec fields }

// patchVolume is a [problem.Conflict] if the PersistentVolume has changed since it was read.
func (c *Client) patchVolume(ctx context.Context, v VolumeState, p volumePatch) error {
	metadata := fields{"resourceVersion": v.version}
	patch := fields{"metadata": metadata}
	if p.annotations != nil {
		metadata["annotations"] = p.annotations
	}
	if p.labels != nil {
		metadata["labels"] = p.labels
	}
	if p.spec != nil {
		patch["spec"] = p.spec
	}
	request := c.core.Patch(types.MergePatchType).Resource("persistentvolumes").Name(v.Name).Body(encode(patch))
	return send(ctx, request, nil, "change the PersistentVolume "+v.Name)
}

func reclaimPolicy(policy corev1.PersistentVolumeReclaimPolicy) fields {
	return fields{"persistentVolumeReclaimPolicy": policy}
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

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
