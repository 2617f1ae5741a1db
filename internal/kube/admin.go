package kube

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ebs/berth/internal/problem"
)

// PluginContainer is the driver's container, in Berth's chart and in the AWS driver's.
const PluginContainer = "ebs-plugin"

// nodePlugins selects the node plugin's pods, whatever their DaemonSet is called.
const nodePlugins = "app.kubernetes.io/component=csi-driver"

// AdminClient is a client that acts as a person does with kubectl. It also does
// what none of Berth's own roles may.
type AdminClient struct{ *Client }

// NewAdminClient finds its settings as kubectl does. Either argument may be empty.
func NewAdminClient(kubeconfig, contextName string) (*AdminClient, error) {
	access, _, err := loadKubeconfig(kubeconfig, contextName)
	if clientcmd.IsEmptyConfig(err) || errors.Is(err, errNoContext) {
		if inPod, notInPod := rest.InClusterConfig(); notInPod == nil {
			access, err = inPod, nil
		}
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, problem.Invalid.Errorf("no kubeconfig names a cluster").Remedyf("give --kubeconfig a file that works with kubectl")
	} else if err != nil {
		return nil, problem.Invalid.Errorf("read the kubeconfig: %w", err).Remedyf("give --kubeconfig a file that works with kubectl")
	}
	client, err := NewForAccess(access, corev1.NamespaceDefault)
	return &AdminClient{client}, err
}

// NodePlugin finds the running pod of the driver's DaemonSet on a node.
func (c *AdminClient) NodePlugin(ctx context.Context, node string) (Pod, error) {
	request := c.core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+node).Param("labelSelector", nodePlugins)
	var pods corev1.PodList
	err := send(ctx, request, &pods, "list the pods on "+node)
	if err != nil {
		return Pod{}, err
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Spec.Containers, isNodePlugin) {
			return toPod(pod), nil
		}
	}
	return Pod{}, problem.NotFound.Errorf("no node plugin is running on %s", node)
}

// isNodePlugin tells it from the controller, whose container has the same name and no devices.
func isNodePlugin(c corev1.Container) bool {
	return c.Name == PluginContainer && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/dev" })
}
