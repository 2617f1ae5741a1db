package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// Pod is what Berth needs of a pod.
type Pod struct {
	Namespace, Name string
	Node            string // empty until it is scheduled
	// Ephemeral are those of its Claims that are deleted with it.
	Claims, Ephemeral []string
	// ToleratesOutOfService is set if Berth's taint never evicts it.
	ToleratesOutOfService bool
	// ForceDeleted is set if only a finalizer keeps it.
	ForceDeleted bool

	uid string
}

func toPod(object *corev1.Pod) Pod {
	pod := Pod{Namespace: object.Namespace, Name: object.Name, Node: object.Spec.NodeName, uid: string(object.UID)}
	for _, v := range object.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			pod.Claims = append(pod.Claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			name := object.Name + "-" + v.Name
			pod.Claims, pod.Ephemeral = append(pod.Claims, name), append(pod.Ephemeral, name)
		}
	}
	taint := &corev1.Taint{Key: OutOfService.Key, Value: OutOfService.Value, Effect: corev1.TaintEffect(OutOfService.Effect)}
	first := slices.IndexFunc(object.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Background(), taint, false)
	})
	pod.ToleratesOutOfService = first >= 0 && object.Spec.Tolerations[first].TolerationSeconds == nil // Kubernetes heeds no later match
	pod.ForceDeleted = object.DeletionGracePeriodSeconds != nil && *object.DeletionGracePeriodSeconds == 0
	return pod
}

// PodsOn lists a node's pods that have not ended.
func (c *Client) PodsOn(ctx context.Context, node string) (pods []Pod, _ error) {
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node + ",status.phase!=Succeeded,status.phase!=Failed", Limit: itemsPerPage}
	for {
		var list corev1.PodList
		if err := send(ctx, c.core.Get().Resource("pods").VersionedParams(&options, metav1.ParameterCodec), &list, "list the pods on "+node); err != nil {
			return nil, err
		}
		for i := range list.Items {
			pods = append(pods, toPod(&list.Items[i]))
		}
		if options.Continue = list.Continue; options.Continue == "" {
			return pods, nil
		}
	}
}

// ForceDeletePod does not wait for the kubelet, so the caller must know that the pod no longer runs.
// It is a [problem.Conflict] if another pod has taken the name, as a StatefulSet's does.
func (c *Client) ForceDeletePod(ctx context.Context, pod Pod) error {
	options := &metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(pod.uid)}
	request := c.core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options)
	return send(ctx, request, nil, "delete the pod "+pod.Namespace+"/"+pod.Name)
}
