package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// PodStatus is a pod, with how far it has come in starting.
type PodStatus struct {
	Pod
	UID     string
	Created time.Time
	// Starting is set until the kubelet has made the pod's sandbox, which it does once the volumes are mounted.
	Starting bool
	// Unscheduled is the scheduler's reason for giving it no node.
	Unscheduled string
	// ContainerErrors are the kubelet's messages on the containers that it cannot create or run.
	ContainerErrors []string
}

// PodStatus reads one pod.
func (c *AdminClient) PodStatus(ctx context.Context, namespace, name string) (PodStatus, error) {
	object := &corev1.Pod{}
	err := send(ctx, c.core.Get().Namespace(namespace).Resource("pods").Name(name), object, "get the pod "+namespace+"/"+name)
	return toPodStatus(object), err
}

func toPodStatus(object *corev1.Pod) PodStatus {
	s, phase := PodStatus{Pod: toPod(object), UID: string(object.UID), Created: object.CreationTimestamp.Time}, object.Status.Phase
	if phase == corev1.PodSucceeded || phase == corev1.PodFailed || object.DeletionTimestamp != nil {
		return s
	}
	s.Starting = phase == corev1.PodPending
	for _, container := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting == nil || waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			s.Starting = false
		}
		if waiting != nil && slices.Contains([]string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}, waiting.Reason) {
			s.ContainerErrors = append(s.ContainerErrors, waiting.Message)
		}
	}
	for _, condition := range object.Status.Conditions {
		switch unmet := condition.Status == corev1.ConditionFalse; {
		case condition.Type == corev1.PodReadyToStartContainers: // also unmet while a Running pod starts again after a reboot
			s.Starting = unmet
		case condition.Type == corev1.PodScheduled && unmet:
			s.Unscheduled = condition.Message
		}
	}
	return s
}

// ClaimBinding is how a claim stands with its PersistentVolume.
type ClaimBinding struct {
	Claim
	// PersistentVolume is empty until it has one.
	PersistentVolume        string
	Pending, Lost, Deleting bool
}

// ClaimBinding reads one claim.
func (c *AdminClient) ClaimBinding(ctx context.Context, namespace, name string) (ClaimBinding, error) {
	var object corev1.PersistentVolumeClaim
	err := send(ctx, c.core.Get().Namespace(namespace).Resource("persistentvolumeclaims").Name(name), &object, "get the claim "+namespace+"/"+name)
	return ClaimBinding{
		Claim: Claim{namespace, name, string(object.UID)}, PersistentVolume: object.Spec.VolumeName,
		Pending: object.Status.Phase == corev1.ClaimPending, Lost: object.Status.Phase == corev1.ClaimLost, Deleting: object.DeletionTimestamp != nil,
	}, err
}

// TakesNewPods reports whether the node is Ready and not cordoned.
func (n Node) TakesNewPods() bool {
	return n.Ready && !slices.ContainsFunc(n.taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
}
