package kube

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A ClaimUser is a pod that names a claim, and has not ended.
type ClaimUser struct {
	Pod
	Created time.Time
	// HasStarted says that the kubelet has mounted its volumes, and has begun to run a container.
	HasStarted, Deleting bool
	// HasController says that something makes it again once it is evicted.
	HasController bool
	// SetsNodeName says that it was put on its node without the scheduler.
	SetsNodeName bool

	object *corev1.Pod
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// UsersOf lists them, scheduled or not.
func (c *Client) UsersOf(ctx context.Context, claim Claim) ([]ClaimUser, error) {
	return resource[*corev1.Pod, ClaimUser]{group: c.core, name: "pods", namespace: claim.Namespace, convert: func(object *corev1.Pod) (ClaimUser, bool) {
		pod, phase := toPod(object), object.Status.Phase
		if !slices.Contains(pod.Claims, claim.Name) || hasEnded(object) {
			return ClaimUser{}, false
		}
		return ClaimUser{
			Pod: pod, Created: object.CreationTimestamp.Time, HasStarted: phase == corev1.PodRunning || slices.ContainsFunc(object.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.ContainerID != "" }),
			Deleting:      object.DeletionTimestamp != nil,
			HasController: metav1.GetControllerOf(object) != nil, object: object.DeepCopy(),
			// The scheduler's binding leaves no entry there.
			SetsNodeName: slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
				return entry.FieldsV1 != nil && bytes.Contains(encode(entry.FieldsV1), []byte(`"f:nodeName"`))
			}),
		}, true
	}}.list(ctx)
}

// EndedUsersOf lists the pods that have ended and are still there. Each keeps a deleted claim from going.
func (c *Client) EndedUsersOf(ctx context.Context, claim Claim) ([]Pod, error) {
	return resource[*corev1.Pod, Pod]{group: c.core, name: "pods", namespace: claim.Namespace, convert: func(object *corev1.Pod) (Pod, bool) {
		pod := toPod(object)
		return pod, hasEnded(object) && object.DeletionTimestamp == nil && pod.Node != "" && slices.Contains(pod.Claims, claim.Name)
	}}.list(ctx)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Evict respects disruption budgets, and is [problem.InUse] while one forbids it. It succeeds if the pod is gone.
func (c *Client) Evict(ctx context.Context, pod Pod) error { return c.evict(ctx, pod, nil) }

// CheckMayEvict is a dry run of [Client.Evict].
func (c *Client) CheckMayEvict(ctx context.Context, pod Pod) error {
	return c.evict(ctx, pod, []string{metav1.DryRunAll})
}

func (c *Client) evict(ctx context.Context, pod Pod, dryRun []string) error {
	eviction := fields{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": fields{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(pod.uid)},
	}
	request := c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(encode(eviction)).MaxRetries(0)
	err := send(ctx, request, nil, "evict the pod "+pod.String())
	if apierrors.IsTooManyRequests(err) {
		return problem.InUse.Wrap(err)
	}
	return problem.Conflict.Ignore(problem.NotFound.Ignore(err)) // another pod has taken its name
}

// A Placement is the nodes that take new pods, by zone.
type Placement map[volume.Zone][]*corev1.Node

// Placement reads the nodes. The second result names one that has no zone label, if any does: a hold does not keep pods off it.
func (c *Client) Placement(ctx context.Context) (_ Placement, unlabelled string, _ error) {
	nodes, err := resource[*corev1.Node, *corev1.Node]{group: c.core, name: "nodes", convert: func(object *corev1.Node) (*corev1.Node, bool) {
		kept := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}, Spec: object.Spec}
		return kept, toNode(object).Ready && !object.Spec.Unschedulable
	}}.list(ctx)
	placement := Placement{}
	for _, node := range nodes {
		zone := volume.Zone(cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[driverZoneLabel]))
		if placement[zone] = append(placement[zone], node); zone != "" && node.Labels[corev1.LabelTopologyZone]+node.Labels[corev1.LabelTopologyRegion] == "" {
			unlabelled = node.Name
		}
	}
	return placement, unlabelled, err
}

// HasNodeFor goes by the pod's node selector, node affinity and tolerations. It does not weigh resources or other pods.
func (p Placement) HasNodeFor(user ClaimUser, zone volume.Zone) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(user.object)
	return slices.ContainsFunc(p[zone], func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // the API server has checked the terms
		_, isRepelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, user.object.Spec.Tolerations,
			func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, true)
		return matches && !isRepelled
	})
}

// PodsWithClaims lists the pods of all namespaces that have a claim and have not ended.
func (c *Client) PodsWithClaims(ctx context.Context) ([]Pod, error) {
	convert := func(object *corev1.Pod) (Pod, bool) {
		pod := toPod(object)
		return pod, len(pod.Claims) > 0
	}
	return resource[*corev1.Pod, Pod]{group: c.core, name: "pods", fields: "status.phase!=Succeeded,status.phase!=Failed", convert: convert}.list(ctx)
}
