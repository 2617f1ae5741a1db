package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/problem"
)

// Each of these is a [problem.Conflict] if the PersistentVolume has changed since it was read.

// KeepVolume has a bound volume outlast its claim.
func (c *Client) KeepVolume(ctx context.Context, v VolumeState, period string) error {
	claim, err := c.getClaim(ctx, v.Claim.Namespace, v.Claim.Name)
	if problem.NotFound.Ignore(err) != nil {
		return err
	}
	notes := fields{retainedKey: v.uid, annotation.KeepAfterDelete: period, savedClaimKey: string(encode(toSavedClaim(claim)))}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimRetain)})
}

// StopKeeping sets a volume back to Delete. If it is released, the provisioner then deletes it.
func (c *Client) StopKeeping(ctx context.Context, v VolumeState) error {
	notes := fields{retainedKey: nil, annotation.KeepAfterDelete: nil, savedClaimKey: nil, releasedKey: nil}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimDelete)})
}

// RecordRelease notes when a released volume's claim went.
func (c *Client) RecordRelease(ctx context.Context, v VolumeState, at time.Time) error {
	return c.patchVolume(ctx, v, volumePatch{annotations: fields{releasedKey: v.Release.Claim.UID + " " + stamp(at)}})
}

// Reserve has a released volume bind to the next claim that has its old claim's name.
func (c *Client) Reserve(ctx context.Context, v VolumeState) error {
	return c.patchVolume(ctx, v, volumePatch{
		annotations: fields{undeletedKey: stamp(time.Now()), releasedKey: nil, displacedKey: nil},
		spec:        fields{"claimRef": fields{"uid": nil, "resourceVersion": nil}},
	})
}

// Displace keeps a volume until a person deletes it, because another is about to take its place.
func (c *Client) Displace(ctx context.Context, v VolumeState, by string) error {
	notes := fields{displacedKey: by, undeletedKey: nil, retainedKey: nil, annotation.KeepAfterDelete: nil}
	return c.patchVolume(ctx, v, volumePatch{annotations: notes, spec: reclaimPolicy(corev1.PersistentVolumeReclaimRetain)})
}

// A savedClaim is what a claim's owners know it by, such as Helm and Argo CD.
type savedClaim struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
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
	var saved savedClaim
	_ = json.Unmarshal([]byte(pv.Annotations[savedClaimKey]), &saved) // a volume that a person has retained has none
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: v.ReservedFor.Name, Labels: saved.Labels, Annotations: saved.Annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, StorageClassName: &pv.Spec.StorageClassName, AccessModes: pv.Spec.AccessModes, VolumeMode: pv.Spec.VolumeMode,
			VolumeAttributesClassName: pv.Spec.VolumeAttributesClassName, Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}
	if _, isSaved := saved.Annotations[annotation.KeepAfterDelete]; isSaved {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, annotation.KeepAfterDelete, v.Keep)
	}
	return send(ctx, c.core.Post().Namespace(v.ReservedFor.Namespace).Resource("persistentvolumeclaims").Body(claim), nil, "create the claim "+v.ReservedFor.String())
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
