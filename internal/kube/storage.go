package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Claim names a PersistentVolumeClaim.
type Claim struct{ Namespace, Name, UID string }

// PersistentVolume is one that an EBS volume backs, through the driver or the in-tree plugin.
type PersistentVolume struct {
	Name   string
	Volume volume.ID
	Claim  Claim // zero unless it is bound
}

// Attachment is a VolumeAttachment of the driver.
type Attachment struct {
	Name               string
	Node               string
	PersistentVolume   string // empty for a volume that is written into a pod's spec
	Attached, Deleting bool
	// Instance is the one that the attacher last tried to attach the volume to, if it has tried.
	Instance volume.InstanceID
	// Device is the name that the volume was attached under, once it is Attached.
	Device volume.DeviceName
	// NodeLocal is the volume that the controller found under that name, if the PersistentVolume is node-local.
	NodeLocal volume.ID
	// Proof is the controller's latest answer to a [ProofRequest].
	Proof ProofAnswer
	// Since is when the attach was asked for or, if Deleting, the detach.
	Since time.Time
	// Error is the attacher's latest.
	Error string

	version string
}

// nodeIDAnnotation is written by the attacher before it attaches, so that it can detach once the Node is gone.
const nodeIDAnnotation = "csi.alpha.kubernetes.io/node-id"

// handleOf is empty for another driver's PersistentVolume.
func handleOf(object *corev1.PersistentVolume) string {
	switch spec := object.Spec; {
	case spec.CSI != nil && spec.CSI.Driver == volume.CSIDriver:
		return spec.CSI.VolumeHandle
	case spec.AWSElasticBlockStore != nil:
		return spec.AWSElasticBlockStore.VolumeID
	}
	return ""
}

func toPersistentVolume(object *corev1.PersistentVolume) (pv PersistentVolume, ours bool) {
	pv.Name = object.Name
	pv.Volume, ours = volume.ParseHandle(handleOf(object))
	if ref := object.Spec.ClaimRef; ref != nil && object.Status.Phase == corev1.VolumeBound {
		pv.Claim = Claim{ref.Namespace, ref.Name, string(ref.UID)}
	}
	return pv, ours
}

// PersistentVolumes lists all that EBS volumes back.
func (c *Client) PersistentVolumes(ctx context.Context) ([]PersistentVolume, error) {
	return c.persistentVolumes().list(ctx)
}

func (c *Client) persistentVolumes() resource[*corev1.PersistentVolume, PersistentVolume] {
	return resource[*corev1.PersistentVolume, PersistentVolume]{group: c.core, name: "persistentvolumes", convert: toPersistentVolume}
}

// State says how far the attacher is.
func (a Attachment) State() volume.AttachmentState {
	switch {
	case a.Deleting:
		return volume.Detaching
	case a.Attached:
		return volume.Attached
	}
	return volume.Attaching
}

func toAttachment(object *storagev1.VolumeAttachment) (_ Attachment, ours bool) {
	return Attachment{
		Name: object.Name, Node: object.Spec.NodeName, PersistentVolume: *cmp.Or(object.Spec.Source.PersistentVolumeName, new(string)),
		Attached: object.Status.Attached, Deleting: object.DeletionTimestamp != nil,
		Device: volume.DeviceName(object.Status.AttachmentMetadata["devicePath"]), Proof: parseProofAnswer(object.Annotations[proofAnnotation]),
		Instance: volume.InstanceID(object.Annotations[nodeIDAnnotation]), version: object.ResourceVersion,
		NodeLocal: volume.ID(object.Status.AttachmentMetadata["volumeID"]),
		Since:     cmp.Or(object.DeletionTimestamp, &object.CreationTimestamp).Time,
		Error:     cmp.Or(object.Status.DetachError, object.Status.AttachError, &storagev1.VolumeError{}).Message,
	}, object.Spec.Attacher == volume.CSIDriver
}

// Attachments lists the driver's VolumeAttachments.
func (c *Client) Attachments(ctx context.Context) ([]Attachment, error) {
	return c.attachments().list(ctx)
}

// WatchAttachments follows the driver's VolumeAttachments.
func (c *Client) WatchAttachments() *Informer[Attachment] { return c.attachments().informer() }

func (c *Client) attachments() resource[*storagev1.VolumeAttachment, Attachment] {
	return resource[*storagev1.VolumeAttachment, Attachment]{group: c.storage, name: "volumeattachments", convert: toAttachment}
}

// DeleteAttachment has the attacher detach a volume. It is a [problem.Conflict] if the VolumeAttachment has changed since it was read.
func (c *Client) DeleteAttachment(ctx context.Context, a Attachment) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &a.version}}
	return send(ctx, c.storage.Delete().Resource("volumeattachments").Name(a.Name).Body(options), nil, "delete the VolumeAttachment "+a.Name)
}

// AttachmentName is the name that Kubernetes gives a volume's VolumeAttachment on
// a node. Knowing it spares each node a list of the whole cluster's. The handle must be spelled as in the PersistentVolume.
func AttachmentName[Handle ~string](handle Handle, node string) string {
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(string(handle)+volume.CSIDriver+node)))
}

// Attachment reads one VolumeAttachment.
func (c *Client) Attachment(ctx context.Context, name string) (Attachment, error) {
	var object storagev1.VolumeAttachment
	err := send(ctx, c.storage.Get().Resource("volumeattachments").Name(name), &object, "get the VolumeAttachment "+name)
	attachment, _ := toAttachment(&object)
	return attachment, err
}

// ClaimOf returns the claim behind a volume that is attached to a node, or the zero Claim if it has none.
func (c *Client) ClaimOf(ctx context.Context, id volume.ID, node string) (Claim, error) {
	declared, err := c.DeclarationOf(ctx, string(id), node)
	return declared.Claim, problem.NotFound.Ignore(err)
}
