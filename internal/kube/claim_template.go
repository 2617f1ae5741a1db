package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

type statefulSetObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas             *int
		Ordinals             struct{ Start int }
		VolumeClaimTemplates []corev1.PersistentVolumeClaim
	}
}

// templateOf finds the template from which the set makes a claim of that name, for one of its replicas.
func (set statefulSetObject) templateOf(claim string) (_ corev1.PersistentVolumeClaimSpec, found bool) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		suffix, isOfSet := strings.CutPrefix(claim, template.Name+"-"+set.Metadata.Name+"-")
		ordinal, err := strconv.Atoi(suffix)
		if replica := ordinal - set.Spec.Ordinals.Start; isOfSet && err == nil && replica >= 0 && replica < ptr.Deref(set.Spec.Replicas, 1) {
			return template.Spec, true
		}
	}
	return corev1.PersistentVolumeClaimSpec{}, false
}

// TemplateMismatch says why Kubernetes would not give a reserved volume to the claim that a StatefulSet makes again.
// It is empty if Kubernetes would, or if no StatefulSet makes that claim.
func (c *Client) TemplateMismatch(ctx context.Context, claim Claim, v VolumeState) (string, error) {
	templates, err := listAt(ctx, c, "/apis/apps/v1/namespaces/"+claim.Namespace+"/statefulsets", func(set statefulSetObject) (corev1.PersistentVolumeClaimSpec, bool) {
		return set.templateOf(claim.Name)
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
