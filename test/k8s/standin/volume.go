//go:build k8s

package main

import (
	"path"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
)

// source gives a volume as the driver knows it, or nil if it is another driver's.
// An in-tree volume is translated, and so loses its zone and has no attribute but its partition.
func source(spec *corev1.PersistentVolumeSpec) *corev1.CSIPersistentVolumeSource {
	if old := spec.AWSElasticBlockStore; old != nil {
		return &corev1.CSIPersistentVolumeSource{
			Driver: driverName, VolumeHandle: path.Base(old.VolumeID), FSType: old.FSType,
			VolumeAttributes: map[string]string{"partition": strconv.Itoa(int(old.Partition))},
		}
	}
	if spec.CSI != nil && spec.CSI.Driver == driverName {
		return spec.CSI
	}
	return nil
}

func (s sidecar) capability(spec *corev1.PersistentVolumeSpec) *csi.VolumeCapability {
	c := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: s.accessMode(spec.AccessModes)}}
	if spec.VolumeMode != nil && *spec.VolumeMode == corev1.PersistentVolumeBlock {
		c.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		return c
	}
	mount := &csi.VolumeCapability_MountVolume{FsType: source(spec).FSType, MountFlags: spec.MountOptions}
	c.AccessType = &csi.VolumeCapability_Mount{Mount: mount}
	return c
}

func (s sidecar) accessMode(modes []corev1.PersistentVolumeAccessMode) csi.VolumeCapability_AccessMode_Mode {
	switch {
	case slices.Contains(modes, corev1.ReadWriteMany):
		return csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	case slices.Contains(modes, corev1.ReadOnlyMany):
		return csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	case !s.can(csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER):
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	case slices.Contains(modes, corev1.ReadWriteOncePod):
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	}
	return csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
}
