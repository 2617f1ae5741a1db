// Package wire holds what the two halves of the CSI driver must agree on, with
// each other and with aws-ebs-csi-driver: names, keys, contexts and codes.
package wire

import (
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Missing is the problem of a request that lacks a required field.
func Missing(field string) error {
	return problem.Invalid.Errorf("the request has no %s", field)
}

// VolumeID reads a request's volume ID. To CSI, a malformed ID is one that does not exist.
func VolumeID(text string) (volume.ID, error) {
	if volume.IsNodeLocal(text) {
		return "", problem.Invalid.Errorf("%.80q is node-local, so it is another volume on each node, and can only be mounted", text).
			Remedyf("work on each node's volume by its ID, and give the PersistentVolume the reclaim policy Retain")
	}
	return readID(text, "volume ID", parseHandle)
}

// PublishedVolumeID is [VolumeID] for a request with a publish context, which names the volume behind a node-local handle.
func PublishedVolumeID(handle string, publishContext map[string]string) (volume.ID, error) {
	if !volume.IsNodeLocal(handle) {
		return VolumeID(handle)
	}
	id, err := volume.ParseID(publishContext[KeyVolumeID])
	if err != nil {
		return "", problem.Invalid.Errorf("the publish context does not say which volume the node-local %.80q is, so no disk can be proven", handle).
			Remedyf("delete its VolumeAttachment, so that Kubernetes asks the controller again")
	}
	return id, nil
}

// parseHandle also reads the in-tree form, aws://ZONE/ID.
func parseHandle(text string) (volume.ID, error) {
	if id, ok := volume.ParseHandle(text); ok {
		return id, nil
	}
	return volume.ParseID(text)
}

// SnapshotID reads a request's snapshot ID, as [VolumeID] does.
func SnapshotID(text string) (volume.SnapshotID, error) {
	return readID(text, "snapshot ID", volume.ParseSnapshotID)
}

// NodeID reads a request's node ID, as [VolumeID] does.
func NodeID(text string) (volume.InstanceID, error) {
	if err := parameter.CheckNode(text); err != nil {
		return "", err
	}
	return readID(text, "node ID", volume.ParseInstanceID)
}

func readID[T ~string](text, field string, parse func(string) (T, error)) (T, error) {
	if text == "" {
		return "", Missing(field)
	}
	id, err := parse(text)
	if err != nil {
		return "", problem.NotFound.Wrap(err)
	}
	return id, nil
}
