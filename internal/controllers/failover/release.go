package failover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A release frees what is left on a node whose instance is proven terminated.
//
// While the Node exists, only its pods need deleting: the taint has Kubernetes detach each volume
// as soon as its pod is gone. The taint means nothing once the Node is deleted.
type release struct {
	node        string
	instance    volume.InstanceID
	nodeDeleted bool
}

// releaseEvery spares the API server a list of pods at every check of a Node that stays.
const releaseEvery = time.Minute

func (t *term) beginRelease(r release) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.begun, func(_ release, at time.Time) bool { return time.Since(at) > releaseEvery })
	if _, recent := t.begun[r]; !recent {
		t.begun[r] = time.Now()
		t.releases.Add(r)
	}
}

// reconcileRelease lists the pods before it reads the Node, so that none can belong to an instance that takes the name later.
func (t *term) reconcileRelease(ctx context.Context, r release) (time.Duration, error) {
	pods, listErr := t.Cluster.PodsOn(ctx, r.node)
	attachments, due, err := t.confirm(ctx, r)
	if err != nil || !due {
		return 0, err
	}
	pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !health.IsStranded(pod, r.nodeDeleted) })
	nothingMounted := true
	if r.nodeDeleted && !health.NamesInstance(t.history.last(r.node).Node) {
		volumes, err := t.Cluster.PersistentVolumes(ctx)
		if err != nil {
			return 0, err // the VolumeAttachments must stay, since nothing else leads to the pods
		}
		var others []kube.Pod
		attachments = slices.DeleteFunc(attachments, func(a kube.Attachment) bool { return a.Instance != r.instance })
		pods, others = health.PodsServedBy(attachments, volumes, pods)
		nothingMounted = listErr == nil && !slices.ContainsFunc(others, func(pod kube.Pod) bool { return len(pod.Claims) > 0 })
	}
	attachments = slices.DeleteFunc(attachments, func(a kube.Attachment) bool { return a.Deleting })
	slices.SortStableFunc(pods, func(a, b kube.Pod) int { return len(b.Claims) - len(a.Claims) }) // requests are rate limited
	deletedPods, podsErr := deleteEach(ctx, pods, t.Cluster.ForceDeletePod)
	deletedAttachments, attachmentsErr := deleteEach(ctx, attachments, t.Cluster.DeleteAttachment)
	if deletedAttachments > 0 && nothingMounted {
		t.report(ctx, t.Cluster.ClearVolumesInUse(ctx, r.node)) // without it, the volumes move within a minute
	}
	if deletedPods+deletedAttachments > 0 {
		t.actions.WithLabelValues(released).Inc()
		t.Log.InfoContext(ctx, "terminated instance released", "node", r.node, "instance", r.instance, "pods", deletedPods, "attachments", deletedAttachments)
		t.events.OnNode(r.node, kube.Event{
			Warning: true, Reason: "InstanceTerminated",
			Message: fmt.Sprintf("EC2 confirms that %s is terminated. Pods deleted: %d. VolumeAttachments deleted: %d", r.instance, deletedPods, deletedAttachments),
		})
	}
	return 0, cmp.Or(listErr, podsErr, attachmentsErr)
}

// confirm reports whether the node's name still stands for the instance, and returns a deleted Node's VolumeAttachments.
func (t *term) confirm(ctx context.Context, r release) (_ []kube.Attachment, due bool, _ error) {
	node, err := t.Cluster.Node(ctx, r.node)
	if problem.NotFound.Ignore(err) != nil {
		return nil, false, err
	}
	if !r.nodeDeleted {
		return nil, health.IsFailedOverFrom(node, r.instance), nil
	}
	if err == nil && !node.Placeholder {
		return nil, false, nil
	}
	byNode, err := t.attachmentsByNode(ctx)
	instance, _ := health.InstanceOfDeleted(t.history.last(r.node).Node, byNode[r.node])
	return byNode[r.node], instance == r.instance, err
}

// deleteEach goes on after a failure, so that one object cannot hold up the rest, and returns the first.
func deleteEach[T any](ctx context.Context, objects []T, del func(context.Context, T) error) (deleted int, failure error) {
	for _, object := range objects {
		err := del(ctx, object)
		if err == nil {
			deleted++
		}
		failure = cmp.Or(failure, problem.NotFound.Ignore(err))
	}
	return deleted, failure
}
