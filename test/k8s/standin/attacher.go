//go:build k8s

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	// finalizer keeps a VolumeAttachment until the detach is done, and a PersistentVolume until it has none.
	finalizer       = "external-attacher/ebs-csi-aws-com"
	addFinalizer    = `{"metadata":{"finalizers":["` + finalizer + `"]}}`
	removeFinalizer = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + finalizer + `"]}}`

	nodeIDAnnotation = "csi.alpha.kubernetes.io/node-id"
)

type attacher struct {
	sidecar
	attachments queue
	disputed    sync.Map // the VolumeAttachments that ListVolumes contradicts
}

func runAttacher(ctx context.Context, s sidecar) {
	a := &attacher{sidecar: s}
	a.attachments = startQueue(ctx, a.reconcileAttachment)
	volumes := startQueue(ctx, a.reconcileVolume)
	watch(ctx, s.kube.StorageV1().RESTClient(), "volumeattachments", func(before, after *storagev1.VolumeAttachment) {
		if pv := before.Spec.Source.PersistentVolumeName; after.Name == "" && pv != nil {
			volumes.Add(cache.ObjectName{Name: *pv})
		}
		if after.Spec.Attacher == driverName && (before.UID != after.UID || !before.DeletionTimestamp.Equal(after.DeletionTimestamp)) {
			a.attachments.Add(cache.MetaObjectToName(after))
		}
	})
	watch(ctx, s.kube.CoreV1().RESTClient(), "persistentvolumes", func(_, after *corev1.PersistentVolume) {
		if after.DeletionTimestamp != nil {
			volumes.Add(cache.MetaObjectToName(after))
		}
	})
	for range time.Tick(*listInterval) {
		if !a.can(csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES) {
			continue
		}
		if err := a.compareWithDriver(ctx); err != nil {
			log.Print(err)
		}
	}
}

// reconcileAttachment retries every failure, whatever its code.
func (a *attacher) reconcileAttachment(ctx context.Context, name cache.ObjectName) error {
	va, err := a.kube.StorageV1().VolumeAttachments().Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	_, disputed := a.disputed.LoadAndDelete(va.Name)
	switch deleting := va.DeletionTimestamp != nil; {
	case deleting && (disputed || slices.Contains(va.Finalizers, finalizer)):
		return a.recordFailure(ctx, va, "detachError", a.detach(ctx, va))
	case !deleting && (disputed || !va.Status.Attached):
		return a.recordFailure(ctx, va, "attachError", a.attach(ctx, va))
	}
	return nil
}

func (a *attacher) attach(ctx context.Context, va *storagev1.VolumeAttachment) error {
	pv, err := a.volumeOf(ctx, va)
	if err != nil {
		return err
	}
	if pv.DeletionTimestamp != nil {
		return fmt.Errorf("the PersistentVolume %s is being deleted", pv.Name)
	}
	if pv.Name != "" {
		if err := a.patchVolume(ctx, pv.Name, addFinalizer); err != nil {
			return err
		}
	}
	instance, err := a.registeredInstance(ctx, va.Spec.NodeName)
	if err != nil {
		return err
	}
	metadata := object{"finalizers": []string{finalizer}, "annotations": object{nodeIDAnnotation: instance}}
	if err := a.patchAttachment(ctx, va, object{"metadata": metadata}); err != nil {
		return err
	}
	reply, err := a.driver.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId:         source(&pv.Spec).VolumeHandle,
		NodeId:           instance,
		VolumeCapability: a.capability(&pv.Spec),
		VolumeContext:    source(&pv.Spec).VolumeAttributes,
	})
	if err != nil {
		return err
	}
	attached := object{"$patch": "replace", "attached": true, "attachmentMetadata": reply.GetPublishContext()}
	return a.patchAttachment(ctx, va, object{"status": attached}, "status")
}

func (a *attacher) detach(ctx context.Context, va *storagev1.VolumeAttachment) error {
	handle, instance, err := a.endsOf(ctx, va)
	if err != nil {
		return err
	}
	if _, err := a.driver.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{VolumeId: handle, NodeId: instance}); err != nil {
		return err
	}
	if err := a.patchAttachment(ctx, va, json.RawMessage(removeFinalizer)); err != nil || len(va.Finalizers) == 1 {
		return ignoreNotFound(err)
	}
	return ignoreNotFound(a.patchAttachment(ctx, va, object{"status": object{"$patch": "replace", "attached": false}}, "status"))
}

func (a *attacher) recordFailure(ctx context.Context, va *storagev1.VolumeAttachment, field string, err error) error {
	if err == nil {
		return nil
	}
	failure := storagev1.VolumeError{Time: metav1.Now(), Message: err.Error()}
	if s, fromDriver := status.FromError(err); fromDriver {
		failure.ErrorCode = new(int32(s.Code()))
	}
	return errors.Join(err, a.patchAttachment(ctx, va, object{"status": object{field: failure}}, "status"))
}

// reconcileVolume lets a deleted PersistentVolume go once no VolumeAttachment names it.
func (a *attacher) reconcileVolume(ctx context.Context, name cache.ObjectName) error {
	pv, err := a.kube.CoreV1().PersistentVolumes().Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || pv.DeletionTimestamp == nil || !slices.Contains(pv.Finalizers, finalizer) {
		return ignoreNotFound(err)
	}
	list, err := a.kube.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil || slices.ContainsFunc(list.Items, func(va storagev1.VolumeAttachment) bool {
		return orEmpty(va.Spec.Source.PersistentVolumeName) == pv.Name
	}) {
		return err
	}
	return ignoreNotFound(a.patchVolume(ctx, pv.Name, removeFinalizer))
}

// compareWithDriver repeats the attach or detach of each VolumeAttachment that ListVolumes contradicts.
func (a *attacher) compareWithDriver(ctx context.Context) error {
	list, err := a.kube.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	published := map[string][]string{}
	for token, more := "", true; more; more = token != "" {
		page, err := a.driver.ListVolumes(ctx, &csi.ListVolumesRequest{StartingToken: token})
		if err != nil {
			return err
		}
		for _, entry := range page.GetEntries() {
			published[entry.GetVolume().GetVolumeId()] = entry.GetStatus().GetPublishedNodeIds()
		}
		token = page.GetNextToken()
	}
	for _, va := range list.Items {
		handle, instance, err := a.endsOf(ctx, &va)
		if err == nil && va.Status.Attached != slices.Contains(published[handle], instance) {
			a.disputed.Store(va.Name, true)
			a.attachments.Add(cache.MetaObjectToName(&va))
		}
	}
	return nil
}

// endsOf gives the volume and the instance. The annotation names the instance once its Node is gone.
func (a *attacher) endsOf(ctx context.Context, va *storagev1.VolumeAttachment) (handle, instance string, _ error) {
	pv, err := a.volumeOf(ctx, va)
	if err != nil {
		return "", "", err
	}
	instance, err = a.registeredInstance(ctx, va.Spec.NodeName)
	if recorded, found := va.Annotations[nodeIDAnnotation]; err != nil && found {
		instance, err = recorded, nil
	}
	return source(&pv.Spec).VolumeHandle, instance, err
}

// volumeOf gives one with no name if the volume is written into a pod's spec.
func (a *attacher) volumeOf(ctx context.Context, va *storagev1.VolumeAttachment) (*corev1.PersistentVolume, error) {
	if inline := va.Spec.Source.InlineVolumeSpec; inline != nil {
		return &corev1.PersistentVolume{Spec: *inline}, nil
	}
	pv, err := a.kube.CoreV1().PersistentVolumes().Get(ctx, *va.Spec.Source.PersistentVolumeName, metav1.GetOptions{})
	if err == nil && source(&pv.Spec) == nil {
		return nil, fmt.Errorf("the PersistentVolume %s is another driver's", pv.Name)
	}
	return pv, err
}

func (a *attacher) registeredInstance(ctx context.Context, name string) (string, error) {
	node, err := a.kube.StorageV1().CSINodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, driver := range node.Spec.Drivers {
		if driver.Name == driverName {
			return driver.NodeID, nil
		}
	}
	return "", errors.New("the driver is not registered on " + name)
}

type object = map[string]any

func (a *attacher) patchAttachment(ctx context.Context, va *storagev1.VolumeAttachment, patch any, subresource ...string) error {
	text, err := json.Marshal(patch)
	if err == nil {
		_, err = a.kube.StorageV1().VolumeAttachments().Patch(ctx, va.Name, types.StrategicMergePatchType, text, metav1.PatchOptions{}, subresource...)
	}
	return err
}

func (s sidecar) patchVolume(ctx context.Context, name, patch string) error {
	_, err := s.kube.CoreV1().PersistentVolumes().Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
