package kube

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Node is what Berth needs of a Node object. What the object does not say is left empty.
type Node struct {
	Name     string
	Instance volume.InstanceID
	// Registered is the instance that the driver's node plugin last found itself on, and that
	// volumes are attached to. It differs from Instance if a new instance has taken over an old Node.
	Registered volume.InstanceID
	Type       volume.InstanceType
	Region     volume.Region
	Zone       volume.Zone
	Ready      bool
	// Unreachable is set once Kubernetes has given up waiting to hear from the kubelet.
	Unreachable bool
	// Placeholder is set for a Node that [Client.ClearVolumesInUse] made.
	Placeholder bool
	// Attached is the driver's volumes that Kubernetes has finished attaching.
	Attached []volume.ID

	addresses   []corev1.NodeAddress
	kubeletPort int32
	taints      []corev1.Taint
	version     string
}

const (
	attachedPrefix = "kubernetes.io/csi/" + volume.CSIDriver + "^"
	// registrationsKey is the annotation in which the kubelet repeats each CSI driver's node ID.
	registrationsKey = "csi.volume.kubernetes.io/nodeid"
)

func toNode(object *corev1.Node) Node {
	node := Node{
		Name:    object.Name,
		Type:    volume.InstanceType(object.Labels[corev1.LabelInstanceTypeStable]),
		Region:  volume.Region(object.Labels[corev1.LabelTopologyRegion]),
		Zone:    volume.Zone(object.Labels[corev1.LabelTopologyZone]),
		taints:  object.Spec.Taints,
		version: object.ResourceVersion,

		addresses: object.Status.Addresses, kubeletPort: object.Status.DaemonEndpoints.KubeletEndpoint.Port,
	}
	node.Instance, _ = volume.ParseInstanceID(path.Base(object.Spec.ProviderID)) // not every node is an instance
	var registrations map[string]volume.InstanceID
	_ = json.Unmarshal([]byte(object.Annotations[registrationsKey]), &registrations) // absent until a driver registers
	node.Registered = registrations[volume.CSIDriver]
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.NodeReady {
			node.Ready, node.Unreachable = c.Status == corev1.ConditionTrue, c.Status == corev1.ConditionUnknown
		}
	}
	node.Placeholder = object.Labels[placeholderLabel] != "" && node.Instance == ""
	for _, attached := range object.Status.VolumesAttached {
		if handle, ours := strings.CutPrefix(string(attached.Name), attachedPrefix); ours {
			if id, ok := volume.ParseHandle(handle); ok {
				node.Attached = append(node.Attached, id)
			}
		}
	}
	return node
}

// Node reads a Node as it is now.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	var object corev1.Node
	if err := send(ctx, c.core.Get().Resource("nodes").Name(name), &object, "get the Node "+name); err != nil {
		return Node{}, err
	}
	return toNode(&object), nil
}

// Nodes lists the cluster's nodes.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) { return c.nodes().list(ctx) }

// WatchNodes follows the cluster's nodes.
func (c *Client) WatchNodes() *Informer[Node] { return c.nodes().informer() }

func (c *Client) nodes() resource[*corev1.Node, Node] {
	return resource[*corev1.Node, Node]{group: c.core, name: "nodes", convert: func(object *corev1.Node) (Node, bool) { return toNode(object), true }}
}

// LimitIsVisible reports whether the scheduler can see the driver's attachment limit for a node.
func (c *Client) LimitIsVisible(ctx context.Context, node string) (bool, error) {
	var object storagev1.CSINode
	err := send(ctx, c.storage.Get().Resource("csinodes").Name(node), &object, "get the CSINode "+node)
	return slices.ContainsFunc(object.Spec.Drivers, func(d storagev1.CSINodeDriver) bool {
		return d.Name == volume.CSIDriver && d.Allocatable != nil && d.Allocatable.Count != nil
	}), problem.NotFound.Ignore(err)
}

// Heartbeat returns when a node's kubelet last renewed its Lease, by that node's
// clock. It is zero if there is no Lease.
func (c *Client) Heartbeat(ctx context.Context, node string) (time.Time, error) {
	var lease coordinationv1.Lease
	request := c.coordination.Get().Namespace(corev1.NamespaceNodeLease).Resource("leases").Name(node)
	if err := send(ctx, request, &lease, "get the Lease of the Node "+node); err != nil || lease.Spec.RenewTime == nil {
		return time.Time{}, problem.NotFound.Ignore(err)
	}
	return lease.Spec.RenewTime.Time, nil
}
