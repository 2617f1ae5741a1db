//go:build k8s

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	// resizerAnnotation is how Kubernetes hands over an in-tree volume's claim.
	resizerAnnotation = "volume.kubernetes.io/storage-resizer"
	// noNodeStepAnnotation tells the kubelet that it has nothing to grow.
	noNodeStepAnnotation = "volume.kubernetes.io/node-expansion-not-required"
)

type claim = corev1.PersistentVolumeClaim

type resizer struct {
	sidecar
	// The UIDs of the claims whose last call to expand ended for certain in failure, and whose last call to modify may be in progress.
	expandFailed, modifyUncertain sync.Map
}

func runResizer(ctx context.Context, s sidecar) {
	r := &resizer{sidecar: s}
	expansions, modifications := startQueue(ctx, r.onClaim(r.expand)), startQueue(ctx, r.onClaim(r.modify))
	sizes := func(c *claim) string {
		return fmt.Sprint(c.Spec.Resources.Requests.Storage(), c.Status.Capacity.Storage(), c.Annotations[resizerAnnotation])
	}
	watch(ctx, s.kube.CoreV1().RESTClient(), "persistentvolumeclaims", func(before, after *claim) {
		if after.Status.Phase != corev1.ClaimBound {
			return
		}
		if sizes(before) != sizes(after) {
			expansions.Add(cache.MetaObjectToName(after))
		}
		if before.Status.Phase != corev1.ClaimBound || orEmpty(before.Spec.VolumeAttributesClassName) != orEmpty(after.Spec.VolumeAttributesClassName) {
			modifications.Add(cache.MetaObjectToName(after))
		}
	})
	<-ctx.Done()
}

// onClaim reads a claim and its volume for work, if they are bound and the driver's.
func (r *resizer) onClaim(work func(context.Context, *claim, *corev1.PersistentVolume) error) func(context.Context, cache.ObjectName) error {
	return func(ctx context.Context, name cache.ObjectName) error {
		c, err := r.kube.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if err != nil || c.Status.Phase != corev1.ClaimBound {
			return ignoreNotFound(err)
		}
		pv, err := r.kube.CoreV1().PersistentVolumes().Get(ctx, c.Spec.VolumeName, metav1.GetOptions{})
		if err != nil || source(&pv.Spec) == nil || pv.Spec.CSI == nil && c.Annotations[resizerAnnotation] != driverName {
			return err
		}
		return work(ctx, c, pv)
	}
}

// isFinal reports whether a failed call is known not to be in progress.
func isFinal(err error) bool {
	return !slices.Contains([]codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Aborted}, status.Code(err))
}

// nextSize gives the size to ask the driver for, or nil. A size that may be in progress is asked for again, whatever the claim now wants.
func nextSize(c *claim, pv *corev1.PersistentVolume, failed bool) *resource.Quantity {
	wanted, allocated := c.Spec.Resources.Requests.Storage(), c.Status.AllocatedResources.Storage()
	if wanted.Cmp(*c.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	grown := pv.Spec.Capacity.Storage().Cmp(*wanted) >= 0
	switch phase := c.Status.AllocatedResourceStatuses[corev1.ResourceStorage]; {
	case phase == corev1.PersistentVolumeClaimNodeResizePending || phase == corev1.PersistentVolumeClaimNodeResizeInProgress:
		return nil
	case allocated.IsZero():
		return wanted
	case grown, phase == corev1.PersistentVolumeClaimNodeResizeInfeasible, phase == corev1.PersistentVolumeClaimControllerResizeInProgress && !failed:
		return allocated
	}
	return wanted
}

func (r *resizer) expand(ctx context.Context, c *claim, pv *corev1.PersistentVolume) error {
	_, failed := r.expandFailed.Load(c.UID)
	size := nextSize(c, pv, failed)
	if size == nil {
		return nil
	}
	if !size.Equal(*c.Status.AllocatedResources.Storage()) {
		begun := resizePhase(corev1.PersistentVolumeClaimControllerResizeInProgress, set(corev1.PersistentVolumeClaimResizing, ""), unset(corev1.PersistentVolumeClaimControllerResizeError))
		begun["allocatedResources"] = object{"storage": size}
		metadata := object{"resourceVersion": c.ResourceVersion, "annotations": object{noNodeStepAnnotation: nil}}
		if err := r.patchClaim(ctx, c, object{"metadata": metadata, "status": begun}); err != nil {
			return err
		}
	}
	reply, err := r.driver.ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId:         source(&pv.Spec).VolumeHandle,
		CapacityRange:    &csi.CapacityRange{RequiredBytes: size.Value()},
		VolumeCapability: r.capability(&pv.Spec),
	})
	if r.expandFailed.Delete(c.UID); err != nil {
		return errors.Join(err, r.recordExpandFailure(ctx, c, err))
	}
	size = resource.NewQuantity(reply.GetCapacityBytes(), resource.BinarySI)
	if err := r.patchVolume(ctx, pv.Name, fmt.Sprintf(`{"spec":{"capacity":{"storage":%q}}}`, size)); err != nil {
		return err
	}
	if reply.GetNodeExpansionRequired() {
		return r.patchClaim(ctx, c, object{"status": resizePhase(corev1.PersistentVolumeClaimNodeResizePending, set(corev1.PersistentVolumeClaimFileSystemResizePending, ""))})
	}
	done := resizePhase(nil, unset(corev1.PersistentVolumeClaimResizing), unset(corev1.PersistentVolumeClaimControllerResizeError))
	done["capacity"] = object{"storage": size}
	return r.patchClaim(ctx, c, object{"metadata": object{"annotations": object{noNodeStepAnnotation: "true"}}, "status": done})
}

func (r *resizer) recordExpandFailure(ctx context.Context, c *claim, err error) error {
	if !isFinal(err) {
		return nil
	}
	r.expandFailed.Store(c.UID, true)
	phase := corev1.PersistentVolumeClaimControllerResizeInProgress
	if slices.Contains([]codes.Code{codes.InvalidArgument, codes.OutOfRange, codes.NotFound}, status.Code(err)) {
		phase = corev1.PersistentVolumeClaimControllerResizeInfeasible
	}
	return r.patchClaim(ctx, c, object{"status": resizePhase(phase, set(corev1.PersistentVolumeClaimControllerResizeError, err.Error()))})
}

// modify applies a claim's VolumeAttributesClass. A class that may be in progress is finished first.
func (r *resizer) modify(ctx context.Context, c *claim, pv *corev1.PersistentVolume) error {
	target, last := orEmpty(c.Spec.VolumeAttributesClassName), c.Status.ModifyVolumeStatus
	_, uncertain := r.modifyUncertain.Load(c.UID)
	switch inProgress := last != nil && last.Status == corev1.PersistentVolumeClaimModifyVolumeInProgress; {
	case inProgress && (uncertain || target == ""):
		target = last.TargetVolumeAttributesClassName
	case target == "", last == nil && target == orEmpty(c.Status.CurrentVolumeAttributesClassName):
		return nil
	}
	record := func(phase corev1.PersistentVolumeClaimModifyVolumeStatus, conditions ...object) error {
		changed := object{"modifyVolumeStatus": corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: target, Status: phase}}
		if conditions != nil {
			changed["conditions"] = conditions
		}
		return r.patchClaim(ctx, c, object{"status": changed})
	}
	class, err := r.kube.StorageV1().VolumeAttributesClasses().Get(ctx, target, metav1.GetOptions{})
	if err != nil {
		return errors.Join(err, record(corev1.PersistentVolumeClaimModifyVolumePending))
	}
	if err := record(corev1.PersistentVolumeClaimModifyVolumeInProgress, set(corev1.PersistentVolumeClaimVolumeModifyingVolume, "")); err != nil {
		return err
	}
	parameters := map[string]string{}
	if *modifyMetadata {
		parameters = map[string]string{"csi.storage.k8s.io/pvc/name": c.Name, "csi.storage.k8s.io/pvc/namespace": c.Namespace, "csi.storage.k8s.io/pv/name": pv.Name}
	}
	maps.Copy(parameters, class.Parameters)
	_, err = r.driver.ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{VolumeId: source(&pv.Spec).VolumeHandle, MutableParameters: parameters})
	if r.modifyUncertain.Delete(c.UID); err != nil {
		phase := corev1.PersistentVolumeClaimModifyVolumeInProgress
		if !isFinal(err) {
			r.modifyUncertain.Store(c.UID, true)
		} else if status.Code(err) == codes.InvalidArgument {
			phase = corev1.PersistentVolumeClaimModifyVolumeInfeasible
		}
		return errors.Join(err, record(phase, set(corev1.PersistentVolumeClaimVolumeModifyVolumeError, status.Convert(err).Message())))
	}
	if err := r.patchVolume(ctx, pv.Name, fmt.Sprintf(`{"spec":{"volumeAttributesClassName":%q}}`, target)); err != nil {
		return err
	}
	if err := r.patchClaim(ctx, c, object{"status": object{
		"currentVolumeAttributesClassName": target, "modifyVolumeStatus": nil,
		"conditions": []object{unset(corev1.PersistentVolumeClaimVolumeModifyingVolume), unset(corev1.PersistentVolumeClaimVolumeModifyVolumeError)},
	}}); err != nil || target == orEmpty(c.Spec.VolumeAttributesClassName) {
		return err
	}
	return errors.New("the claim now wants another class")
}

// resizePhase, set and unset make parts of a strategic merge patch to a claim's status.
func resizePhase(phase any, conditions ...object) object {
	return object{"allocatedResourceStatuses": object{"storage": phase}, "conditions": conditions}
}

func set(condition corev1.PersistentVolumeClaimConditionType, message string) object {
	return object{"type": condition, "status": corev1.ConditionTrue, "message": message}
}

func unset(condition corev1.PersistentVolumeClaimConditionType) object {
	return object{"type": condition, "$patch": "delete"}
}

func (r *resizer) patchClaim(ctx context.Context, c *claim, patch object) error {
	text, err := json.Marshal(patch)
	if err == nil {
		_, err = r.kube.CoreV1().PersistentVolumeClaims(c.Namespace).Patch(ctx, c.Name, types.StrategicMergePatchType, text, metav1.PatchOptions{}, "status")
	}
	return err
}
