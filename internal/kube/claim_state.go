package kube

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

func (c Claim) String() string { return c.Namespace + "/" + c.Name }

// Named returns the claim without its UID, and so any that has had the name.
func (c Claim) Named() Claim { return Claim{Namespace: c.Namespace, Name: c.Name} }

// ClaimState is a PersistentVolumeClaim as the controllers, and the commands on claims, see it.
type ClaimState struct {
	Claim
	PersistentVolume string // empty until it has one
	Bound, Deleting  bool
	Lost, Block      bool
	// Requested is over Capacity while a resize is due. AwaitsMount says that only the file system is left to grow.
	Requested, Capacity volume.Bytes
	AwaitsMount         bool
	// ResizeError is the resizer's or the kubelet's latest.
	ResizeError string
	// Annotations and Labels are only those that Berth reads.
	Annotations, Labels map[string]string

	version     string
	savedDigest uint64
}

func toClaimState(object *corev1.PersistentVolumeClaim, labelKeys []string) ClaimState {
	saved := toSavedClaim(object).String() // before pick takes labels away
	claim := ClaimState{
		savedDigest: digest(saved),
		Claim:       Claim{object.Namespace, object.Name, string(object.UID)}, PersistentVolume: object.Spec.VolumeName,
		Bound: object.Status.Phase == corev1.ClaimBound, Deleting: object.DeletionTimestamp != nil,
		Lost: object.Status.Phase == corev1.ClaimLost, Block: isBlock(object.Spec.VolumeMode),
		Requested: volume.Bytes(object.Spec.Resources.Requests.Storage().Value()), Capacity: volume.Bytes(object.Status.Capacity.Storage().Value()),
		Annotations: annotation.Relevant(object.Annotations), Labels: pick(object.Labels, labelKeys), version: object.ResourceVersion,
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimControllerResizeError || condition.Type == corev1.PersistentVolumeClaimNodeResizeError {
			claim.ResizeError = condition.Message
		}
		claim.AwaitsMount = claim.AwaitsMount || condition.Type == corev1.PersistentVolumeClaimFileSystemResizePending
	}
	return claim
}

// pick returns nil if the labels have none of the keys.
func pick(labels map[string]string, keys []string) map[string]string {
	if maps.DeleteFunc(labels, func(key, _ string) bool { return !slices.Contains(keys, key) }); len(labels) == 0 {
		return nil
	}
	return labels
}

// ClaimState reads the claim that now has a name.
func (c *Client) ClaimState(ctx context.Context, name Claim) (ClaimState, error) {
	object, err := c.getClaim(ctx, name.Namespace, name.Name)
	return toClaimState(object, nil), err
}

// DeletingClaims lists those of a namespace that are being deleted, and have a volume.
func (c *Client) DeletingClaims(ctx context.Context, namespace string) ([]ClaimState, error) {
	return resource[*corev1.PersistentVolumeClaim, ClaimState]{group: c.core, name: "persistentvolumeclaims", namespace: namespace, convert: func(object *corev1.PersistentVolumeClaim) (ClaimState, bool) {
		claim := toClaimState(object, nil)
		return claim, claim.Deleting && claim.PersistentVolume != ""
	}}.list(ctx)
}

func (c *Client) getClaim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	object := &corev1.PersistentVolumeClaim{}
	return object, send(ctx, c.core.Get().Namespace(namespace).Resource("persistentvolumeclaims").Name(name), object, "get the claim "+namespace+"/"+name)
}

// TagsFromLabels reads the labels of a claim and of its namespace as they are now.
func (c *Client) TagsFromLabels(ctx context.Context, name Claim, keys volume.LabelKeys) (_ volume.Tags, err error) {
	claim, namespace := &corev1.PersistentVolumeClaim{}, &corev1.Namespace{}
	if len(keys.Claim) > 0 {
		claim, err = c.getClaim(ctx, name.Namespace, name.Name)
	}
	if len(keys.Namespace) > 0 && err == nil {
		namespace, err = c.getNamespace(ctx, name.Namespace)
	}
	return keys.Tags(claim.Labels, namespace.Labels), err
}

// RequestSize enlarges a claim, and sets any given annotations in the same write. It is a [problem.Conflict] if the claim has changed since it was read.
func (c *Client) RequestSize(ctx context.Context, claim ClaimState, size volume.GiB, annotations map[string]string) error {
	metadata := fields{"resourceVersion": claim.version}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	patch := fields{"metadata": metadata, "spec": fields{"resources": fields{"requests": fields{"storage": fmt.Sprintf("%dGi", size)}}}}
	request := c.core.Patch(types.MergePatchType).Namespace(claim.Namespace).Resource("persistentvolumeclaims").Name(claim.Name).Body(encode(patch))
	err := send(ctx, request, nil, "enlarge the claim "+claim.String())
	if problem.KindOf(err) == problem.Denied { // Kubernetes gives all three the same status
		return problem.WithRemedy(err, "check that its StorageClass has allowVolumeExpansion, that its namespace has the quota, and that this role may patch claims")
	}
	return err
}

// DeleteClaim is a [problem.Conflict] if the claim has changed since it was read, as by being bound.
func (c *Client) DeleteClaim(ctx context.Context, claim ClaimState) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &claim.version}}
	return send(ctx, c.core.Delete().Namespace(claim.Namespace).Resource("persistentvolumeclaims").Name(claim.Name).Body(options), nil, "delete the claim "+claim.String())
}

// SnapshotHandle returns the ID of a VolumeSnapshot's snapshot.
func (c *Client) SnapshotHandle(ctx context.Context, namespace, name string) (string, error) {
	const group = "/apis/snapshot.storage.k8s.io/v1"
	var object struct {
		Status struct{ BoundVolumeSnapshotContentName, SnapshotHandle string }
	}
	err := c.readPage(ctx, path.Join(group, "namespaces", namespace, "volumesnapshots", name), "", &object)
	if content := object.Status.BoundVolumeSnapshotContentName; err == nil && content != "" {
		err = c.readPage(ctx, path.Join(group, "volumesnapshotcontents", content), "", &object)
	}
	if err == nil && object.Status.SnapshotHandle == "" {
		return "", problem.Unavailable.Errorf("the VolumeSnapshot %s/%s has no snapshot yet", namespace, name).Remedyf("wait until it is ready to use")
	}
	return object.Status.SnapshotHandle, explain("get the VolumeSnapshot "+namespace+"/"+name, err)
}
