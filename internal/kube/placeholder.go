package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	placeholderLabel = "berth/placeholder"
	// noUID is the UID of no object.
	noUID = "00000000-0000-0000-0000-000000000000"
)

// ClearVolumesInUse tells Kubernetes that a deleted Node has no volume mounted, which the caller must know.
// It is a [problem.Conflict] if the Node exists.
//
// The attach-detach controller keeps a deleted Node's last status.volumesInUse, and it notices a
// deleted VolumeAttachment only once a minute. Nothing but a Node of the same name replaces that
// list. So this creates an empty one, whose owner does not exist: the garbage collector deletes it
// at once, whatever becomes of this process.
//
// A new kubelet of that name must not take it over meanwhile, since it would not register again.
// The API server allows a repeated address in a new Node, but refuses any update that keeps it.
// So the kubelet's registration fails, and is retried until the placeholder is gone.
func (c *Client) ClearVolumesInUse(ctx context.Context, node string) error {
	address := corev1.NodeAddress{Type: corev1.NodeHostName, Address: node}
	placeholder := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:            node,
			Labels:          map[string]string{placeholderLabel: "true", corev1.LabelNodeExcludeBalancers: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node, UID: noUID}},
		},
		Spec:   corev1.NodeSpec{Unschedulable: true},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{address, address}},
	}
	return send(ctx, c.core.Post().Resource("nodes").Body(placeholder), nil, "create a placeholder for the Node "+node)
}
