package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

type statefulSetObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		VolumeClaimTemplates []corev1.PersistentVolumeClaim
	}
}

// TemplateMismatch says why Kubernetes would not give a reserved volume to the claim that a pod's StatefulSet makes again.
// It is empty if Kubernetes would, or if no StatefulSet makes that claim.
func (c *Client) TemplateMismatch(ctx context.Context, user ClaimUser, claim Claim, v VolumeState) (string, error) {
	owner := metav1.GetControllerOf(user.object)
	i := slices.IndexFunc(user.object.Spec.Volumes, func(each corev1.Volume) bool {
		return each.PersistentVolumeClaim != nil && each.PersistentVolumeClaim.ClaimName == claim.Name
	})
	if owner == nil || owner.Kind != "StatefulSet" || i < 0 {
		return "", nil
	}
	templates, err := listAt(ctx, c, "/apis/apps/v1/namespaces/"+claim.Namespace+"/statefulsets", func(set statefulSetObject) (corev1.PersistentVolumeClaimSpec, bool) {
		for _, template := range set.Spec.VolumeClaimTemplates {
			if set.Metadata.Name == owner.Name && template.Name == user.object.Spec.Volumes[i].Name {
				return template.Spec, true
			}
		}
		return corev1.PersistentVolumeClaimSpec{}, false
	})
	if len(templates) == 0 {
		return "", err
	}
	pv, err := c.getVolume(ctx, v.Name)
	if err != nil {
		return "", err
	}
	return mismatch(templates[0], pv.Spec), nil
}

// mismatch follows the PersistentVolume controller, which passes over a reserved volume for these reasons, though not for its StorageClass.
func mismatch(asked corev1.PersistentVolumeClaimSpec, pv corev1.PersistentVolumeSpec) string {
	askedClass, class := ptr.Deref(asked.VolumeAttributesClassName, ""), ptr.Deref(pv.VolumeAttributesClassName, "")
	switch size, capacity := asked.Resources.Requests.Storage(), pv.Capacity.Storage(); {
	case size.Cmp(*capacity) > 0:
		return fmt.Sprintf("asks for %s, and the volume has %s", size, capacity)
	case askedClass != class:
		return fmt.Sprintf("asks for the VolumeAttributesClass %q, and the volume has %q", askedClass, class)
	case isBlock(asked.VolumeMode) != isBlock(pv.VolumeMode):
		return "asks for another volumeMode than the volume has"
	case slices.ContainsFunc(asked.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.AccessModes, mode) }):
		return fmt.Sprintf("asks for the access modes %v, and the volume has %v", asked.AccessModes, pv.AccessModes)
	}
	return ""
}
