package kube

import (
	"context"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/volume"
)

const inTreePlugin = "kubernetes.io/aws-ebs"

// Class is a StorageClass, a VolumeAttributesClass or a VolumeSnapshotClass of the driver.
type Class struct {
	Name string
	// Parameters are as the driver is given them, but for the names that a sidecar adds.
	Parameters map[string]string
	// FSType and MountOptions are a StorageClass's.
	FSType       string
	MountOptions []string
}

// NewClass does to a class's parameters what Kubernetes and the sidecars do on their way to the driver.
func NewClass(name string, parameters map[string]string, mountOptions []string) Class {
	c := Class{Name: name, Parameters: map[string]string{}, MountOptions: mountOptions}
	for key, value := range parameters {
		if key == "csi.storage.k8s.io/fstype" || strings.EqualFold(key, "fstype") {
			c.FSType = value
		}
		if !strings.HasPrefix(key, "csi.storage.k8s.io/") {
			c.Parameters[key] = value
		}
	}
	return c
}

// classObject is any of the three kinds, each of which has its own name for the driver's field.
type classObject struct {
	Metadata                        metav1.ObjectMeta
	Provisioner, DriverName, Driver string
	Parameters                      map[string]string
	MountOptions                    []string
}

func toClass(object classObject) (_ Class, ours bool) {
	c := NewClass(object.Metadata.Name, object.Parameters, object.MountOptions)
	if object.Provisioner != inTreePlugin {
		return c, object.Provisioner+object.DriverName+object.Driver == volume.CSIDriver
	}
	maps.DeleteFunc(c.Parameters, func(key, _ string) bool { // these become the volume's topology
		return strings.EqualFold(key, "zone") || strings.EqualFold(key, "zones")
	})
	for key := range object.Parameters {
		if strings.EqualFold(key, "iopsPerGB") {
			c.Parameters["allowautoiopspergbincrease"] = "true"
		}
	}
	return c, true
}

// StorageClasses lists the driver's, and those of the in-tree plugin, which Kubernetes translates for it.
func (c *Client) StorageClasses(ctx context.Context) ([]Class, error) {
	return listAt(ctx, c, "/apis/storage.k8s.io/v1/storageclasses", toClass)
}

// AttributesClasses lists the driver's through one version of the API. It is [problem.NotFound] if the cluster does not serve that.
func (c *Client) AttributesClasses(ctx context.Context, version string) ([]Class, error) {
	return listAt(ctx, c, "/apis/storage.k8s.io/"+version+"/volumeattributesclasses", toClass)
}

// SnapshotClasses lists the driver's. It is [problem.NotFound] if the cluster has no API for snapshots.
func (c *Client) SnapshotClasses(ctx context.Context) ([]Class, error) {
	return listAt(ctx, c, "/apis/snapshot.storage.k8s.io/v1/volumesnapshotclasses", toClass)
}
