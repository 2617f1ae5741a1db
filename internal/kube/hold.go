package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Hold keeps new pods of a claim Pending. The PersistentVolume is labelled with a zone that no node is in.
type Hold struct {
	For   HoldReason `json:"for"`
	Since time.Time  `json:"since"`
	// Node is the one with the dead mount, for a restart.
	Node string `json:"node,omitempty"`
	// Zone is the label that it had. WasDelete and WasRetainedByBerth tell of its reclaim policy, which is Retain during a replacement.
	Zone               volume.Zone `json:"zone,omitempty"`
	WasDelete          bool        `json:"wasDelete,omitempty"`
	WasRetainedByBerth bool        `json:"wasRetainedByBerth,omitempty"`
}

// HoldReason says who ends a hold.
type HoldReason string

// The reasons for a hold.
const (
	ForReplace HoldReason = "replace"
	ForRestart HoldReason = "restart"
)

const noZone = "held-by-berth"

// parseHold takes any text for a hold, so that the controllers leave the volume alone.
func parseHold(text string) *Hold {
	if text == "" {
		return nil
	}
	hold := &Hold{For: ForReplace}
	_ = json.Unmarshal([]byte(text), hold)
	return hold
}

// HoldVolume begins a hold, or takes one over, for the reason and the node that are given.
// It is a [problem.Conflict] if the PersistentVolume has changed since it was read.
func (c *Client) HoldVolume(ctx context.Context, v VolumeState, given Hold) error {
	object, err := c.getVolume(ctx, v.Name)
	if err != nil {
		return err
	}
	hold := *cmp.Or(v.Hold, &Hold{Zone: volume.Zone(object.Labels[corev1.LabelTopologyZone])})
	hold.For, hold.Node, hold.Since = given.For, given.Node, time.Now().UTC()
	patch := volumePatch{annotations: fields{}, labels: fields{corev1.LabelTopologyZone: noZone}}
	if hold.For == ForReplace {
		hold.WasDelete, hold.WasRetainedByBerth = hold.WasDelete || !v.Retain, hold.WasRetainedByBerth || v.RetainedByBerth
		patch.spec = reclaimPolicy(corev1.PersistentVolumeReclaimRetain)
	} else {
		patch.annotations[restartedKey] = stamp(hold.Since)
	}
	patch.annotations[heldKey] = string(encode(hold))
	return c.patchVolume(ctx, v, patch)
}

// EndHold puts back what the hold has changed. A volume whose claim has gone meanwhile stays Retain.
func (c *Client) EndHold(ctx context.Context, v VolumeState) error {
	return c.endHold(ctx, v, fields{heldKey: nil})
}

// AbandonRestart ends a hold as if it had not begun, so that a pod which still has the dead mount is restarted later.
func (c *Client) AbandonRestart(ctx context.Context, v VolumeState) error {
	return c.endHold(ctx, v, fields{heldKey: nil, restartedKey: nil})
}

func (c *Client) endHold(ctx context.Context, v VolumeState, annotations fields) error {
	patch := volumePatch{annotations: annotations, labels: fields{corev1.LabelTopologyZone: nil}}
	if v.Hold.Zone != "" {
		patch.labels[corev1.LabelTopologyZone] = v.Hold.Zone
	}
	if v.Hold.WasDelete && v.Release == nil {
		patch.spec = reclaimPolicy(corev1.PersistentVolumeReclaimDelete)
	} else if v.Hold.WasRetainedByBerth {
		patch.annotations[retainedKey] = v.uid
	}
	return c.patchVolume(ctx, v, patch)
}

// IsAttached reports whether Kubernetes has a VolumeAttachment of the volume on a node.
func (c *Client) IsAttached(ctx context.Context, v VolumeState, node string) (bool, error) {
	_, err := c.Attachment(ctx, AttachmentName(v.Volume, node))
	return err == nil, problem.NotFound.Ignore(err)
}

// A DeadMount is a node's report that a claim's mount has lost its disk.
type DeadMount struct {
	Claim Claim
	Node  string
	Seen  time.Time
}

// DeadMountReason is that of the Event by which a node reports one.
const DeadMountReason = "DiskGone"

func (c *Client) deadMounts() resource[*corev1.Event, DeadMount] {
	return resource[*corev1.Event, DeadMount]{group: c.core, name: "events", fields: "reason=" + DeadMountReason, convert: func(e *corev1.Event) (DeadMount, bool) {
		about := e.InvolvedObject
		isOurs := e.Reason == DeadMountReason && e.Source.Component == volume.CSIDriver && e.Namespace == about.Namespace
		return DeadMount{Claim{about.Namespace, about.Name, string(about.UID)}, e.Source.Host, e.LastTimestamp.Time}, isOurs
	}}
}
