package kube

import (
	"cmp"
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/volume"
)

// SizedVolume is a PersistentVolume with the capacity that it states.
type SizedVolume struct {
	PersistentVolume
	Capacity volume.Bytes
}

func toSizedVolume(object *corev1.PersistentVolume) (_ SizedVolume, ours bool) {
	pv, ours := toPersistentVolume(object)
	return SizedVolume{pv, volume.Bytes(object.Spec.Capacity.Storage().Value())}, ours
}

// Overstates reports whether the capacity is more than the volume has.
func (s SizedVolume) Overstates(v volume.Volume) bool { return s.Capacity > v.Size.Bytes() }

// VolumeSpec is all that a PersistentVolume asks of the driver. Its Volume is empty if its handle names none.
type VolumeSpec struct {
	SizedVolume
	Declared Declaration
	Handle   string
	// Static is set unless a provisioner made it, or the PersistentVolume that it is a copy of.
	Static          bool
	Released        bool
	Block, ReadOnly bool
	FSType          string
	MountOptions    []string
	Attributes      map[string]string
}

func toVolumeSpec(object *corev1.PersistentVolume) (_ VolumeSpec, ours bool) {
	s := VolumeSpec{
		Declared: toDeclaration(object), Handle: handleOf(object), MountOptions: object.Spec.MountOptions,
		Static: object.Annotations[provisionedByAnnotation] == "", Released: object.Status.Phase == corev1.VolumeReleased,
		Block: *cmp.Or(object.Spec.VolumeMode, new(corev1.PersistentVolumeMode)) == corev1.PersistentVolumeBlock,
	}
	s.SizedVolume, _ = toSizedVolume(object)
	if source := object.Spec.CSI; source != nil {
		s.ReadOnly, s.FSType, s.Attributes = source.ReadOnly, source.FSType, source.VolumeAttributes
	} else if source := object.Spec.AWSElasticBlockStore; source != nil {
		s.ReadOnly, s.FSType, s.Attributes = source.ReadOnly, source.FSType, map[string]string{"partition": strconv.Itoa(int(source.Partition))}
	}
	return s, s.Handle != ""
}

// VolumeSpecs lists the driver's and the in-tree plugin's PersistentVolumes, node-local ones included.
func (c *Client) VolumeSpecs(ctx context.Context) ([]VolumeSpec, error) {
	return resource[*corev1.PersistentVolume, VolumeSpec]{group: c.core, name: "persistentvolumes", convert: toVolumeSpec}.list(ctx)
}

// ClaimSpec is what a PersistentVolumeClaim asks for.
type ClaimSpec struct {
	Claim
	Class            string
	PersistentVolume string // empty until it has one
	// CloneOf names the claim in the same namespace that it is a clone of.
	CloneOf string
	// Parameters are the annotations that ask for a change, without their prefix.
	Parameters map[string]string
}

// ClaimSpecs lists the claims of every driver, in all namespaces.
func (c *Client) ClaimSpecs(ctx context.Context) ([]ClaimSpec, error) {
	convert := func(object *corev1.PersistentVolumeClaim) (ClaimSpec, bool) {
		s := ClaimSpec{
			Claim: Claim{object.Namespace, object.Name, string(object.UID)}, Class: *cmp.Or(object.Spec.StorageClassName, new(string)),
			PersistentVolume: object.Spec.VolumeName, Parameters: parametersOf(object.Annotations),
		}
		if source := object.Spec.DataSource; source != nil && source.Kind == "PersistentVolumeClaim" {
			s.CloneOf = source.Name
		}
		return s, true
	}
	return resource[*corev1.PersistentVolumeClaim, ClaimSpec]{group: c.core, name: "persistentvolumeclaims", convert: convert}.list(ctx)
}

// ReadOnlyClaims lists the claims in a namespace that some pod asks for read-only.
func (c *Client) ReadOnlyClaims(ctx context.Context, namespace string) (names []string, _ error) {
	convert := func(object *corev1.Pod) (names []string, _ bool) {
		for _, v := range object.Spec.Volumes {
			if use := v.PersistentVolumeClaim; use != nil && use.ReadOnly {
				names = append(names, use.ClaimName)
			}
		}
		return names, len(names) > 0
	}
	pods, err := resource[*corev1.Pod, []string]{group: c.core, name: "pods", namespace: namespace, convert: convert}.list(ctx)
	for _, claims := range pods {
		names = append(names, claims...)
	}
	return names, err
}

// NodeSpec is a Node with its operating system.
type NodeSpec struct {
	Node
	Windows bool
}

// NodeSpecs lists the cluster's nodes.
func (c *Client) NodeSpecs(ctx context.Context) ([]NodeSpec, error) {
	convert := func(object *corev1.Node) (NodeSpec, bool) {
		return NodeSpec{toNode(object), cmp.Or(object.Labels[corev1.LabelOSStable], object.Status.NodeInfo.OperatingSystem) == string(corev1.Windows)}, true
	}
	return resource[*corev1.Node, NodeSpec]{group: c.core, name: "nodes", convert: convert}.list(ctx)
}
