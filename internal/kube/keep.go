package kube

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/problem"
)

// Each of these is a [problem.Conflict] if the PersistentVolume has changed since it was read.

// KeepVolume has a bound volume outlast its claim, and saves the claim's labels and annotations.
func (c *Client) KeepVolume(ctx context.Context, v VolumeState, period string) error {
	notes := fields{retainedKey: v.uid, annotation.KeepAfterDelete: period}
	if err := c.saveClaim(ctx, v, notes); err != nil {
		return err
	}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimRetain)})
}

// saveClaim adds the labels and annotations of the volume's claim to the notes, if that still exists.
func (c *Client) saveClaim(ctx context.Context, v VolumeState, notes fields) error {
	if v.Claim.Name == "" {
		return nil
	}
	claim, err := c.getClaim(ctx, v.Claim.Namespace, v.Claim.Name)
	if err == nil && claim.UID == v.claimUID {
		notes[savedClaimKey] = toSavedClaim(claim).String()
	}
	return problem.NotFound.Ignore(err)
}

// HasSaved reports whether the PersistentVolume has the claim's present labels and annotations.
func (v VolumeState) HasSaved(claim ClaimState) bool { return v.savedDigest == claim.savedDigest }

// StopKeeping sets a volume back to Delete. If it is released, the provisioner then deletes it.
func (c *Client) StopKeeping(ctx context.Context, v VolumeState) error {
	notes := fields{retainedKey: nil, annotation.KeepAfterDelete: nil, savedClaimKey: nil, releasedKey: nil}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimDelete)})
}

// RecordRelease notes when a released volume's claim went.
func (c *Client) RecordRelease(ctx context.Context, v VolumeState, at time.Time) error {
	return c.patchVolume(ctx, v, volumePatch{annotations: fields{releasedKey: v.Release.Claim.UID + " " + stamp(at)}})
}

// Reserve has a volume bind to the next claim that has the name of its old claim, which is deleted or being deleted.
func (c *Client) Reserve(ctx context.Context, v VolumeState) error {
	notes := fields{undeletedKey: stamp(time.Now()), undeletingKey: "true", releasedKey: nil, displacedKey: nil}
	if err := c.saveClaim(ctx, v, notes); err != nil {
		return err
	}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: fields{"claimRef": fields{"uid": nil, "resourceVersion": nil}}})
}

// Displace keeps a volume until a person deletes it, because another is about to take its place.
func (c *Client) Displace(ctx context.Context, v VolumeState, by string) error {
	notes := fields{displacedKey: by, undeletedKey: nil, undeletingKey: nil, retainedKey: nil, annotation.KeepAfterDelete: nil}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimRetain)})
}

// A savedClaim is what a claim's owners know it by, such as Helm and Argo CD.
type savedClaim struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func (s savedClaim) String() string { return string(encode(s)) }

var digestSeed = maphash.MakeSeed()

// digest stands for a saved claim in memory, where the text of tens of thousands would not fit.
func digest(saved string) uint64 { return maphash.String(digestSeed, saved) }

// savedClaimOf has nothing for a volume that a person has retained.
func savedClaimOf(pv *corev1.PersistentVolume) (saved savedClaim) {
	_ = json.Unmarshal([]byte(pv.Annotations[savedClaimKey]), &saved)
	if period := pv.Annotations[annotation.KeepAfterDelete]; period != "" && saved.Annotations[annotation.KeepAfterDelete] != "" {
		saved.Annotations[annotation.KeepAfterDelete] = period // it may have been given more time
	}
	return saved
}

// toSavedClaim leaves out what Kubernetes and Berth have noted of the claim's own history.
func toSavedClaim(claim *corev1.PersistentVolumeClaim) savedClaim {
	notes := maps.Clone(claim.Annotations)
	maps.DeleteFunc(notes, func(key, _ string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return key == annotation.Grown || slices.Contains([]string{"pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "kubectl.kubernetes.io"}, prefix)
	})
	return savedClaim{claim.Labels, notes}
}

// CreateClaimFor makes the claim that a volume is reserved for. It is a [problem.Conflict] if one has that name.
func (c *Client) CreateClaimFor(ctx context.Context, v VolumeState) error {
	pv, err := c.getVolume(ctx, v.Name)
	if err != nil {
		return err
	}
	saved := savedClaimOf(pv)
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: v.ReservedFor.Name, Labels: saved.Labels, Annotations: saved.Annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName, AccessModes: pv.Spec.AccessModes, VolumeMode: pv.Spec.VolumeMode,
			VolumeAttributesClassName: pv.Spec.VolumeAttributesClassName, Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}
	return send(ctx, c.core.Post().Namespace(v.ReservedFor.Namespace).Resource("persistentvolumeclaims").Body(claim), nil, "create the claim "+v.ReservedFor.String())
}

// AssignVolume has a claim that is not yet bound take a reserved volume. It is a [problem.Conflict] if the claim has changed since it was read.
func (c *Client) AssignVolume(ctx context.Context, claim ClaimState, v VolumeState) error {
	patch := fields{"metadata": fields{"resourceVersion": claim.version}, "spec": fields{"volumeName": v.Name}}
	request := c.core.Patch(types.MergePatchType).Namespace(claim.Namespace).Resource("persistentvolumeclaims").Name(claim.Name).Body(encode(patch))
	return send(ctx, request, nil, "give the claim "+claim.String()+" its volume")
}

// FinishUndelete gives a volume's new claim the saved labels and annotations, which it lacks if a StatefulSet has made it.
func (c *Client) FinishUndelete(ctx context.Context, v VolumeState) error {
	pv, err := c.getVolume(ctx, v.Name)
	if err != nil {
		return err
	}
	request := c.core.Patch(types.MergePatchType).Namespace(v.Claim.Namespace).Resource("persistentvolumeclaims").Name(v.Claim.Name)
	if err := send(ctx, request.Body(encode(fields{"metadata": savedClaimOf(pv)})), nil, "annotate the claim "+v.Claim.String()); err != nil {
		return err
	}
	return c.patchVolume(ctx, v, volumePatch{annotations: fields{undeletingKey: nil}})
}

// CheckMayUndelete asks whether this user may do all that an undelete in the namespace can take.
func (c *Client) CheckMayUndelete(ctx context.Context, namespace string) error {
	all := []fields{{"verb": "patch", "resource": "persistentvolumes"}}
	for _, verb := range []string{"create", "patch", "delete"} {
		all = append(all, fields{"verb": verb, "resource": "persistentvolumeclaims", "namespace": namespace})
	}
	return c.checkMay(ctx, "PersistentVolumes, and claims in "+namespace, all...)
}

// NamespaceIsDeleting is [problem.NotFound] if there is no such namespace.
func (c *Client) NamespaceIsDeleting(ctx context.Context, name string) (bool, error) {
	object, err := c.getNamespace(ctx, name)
	return object.DeletionTimestamp != nil, err
}

func (c *Client) getNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	object := &corev1.Namespace{}
	return object, send(ctx, c.core.Get().Resource("namespaces").Name(name), object, "get the namespace "+name)
}

// CreateNamespace succeeds if it exists.
func (c *Client) CreateNamespace(ctx context.Context, name string) error {
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return problem.Conflict.Ignore(send(ctx, c.core.Post().Resource("namespaces").Body(object), nil, "create the namespace "+name))
}
