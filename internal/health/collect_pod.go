package health

import (
	"context"
	"errors"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

// podFacts are what was seen of the pod that is being examined.
type podFacts struct {
	kube.PodStatus
	claims []claimFacts
	// events has those of a starting pod and of its Pending claims, by UID.
	events map[string][]kube.ListedEvent
}

type claimFacts struct {
	kube.ClaimBinding
	missing bool
}

func (e *Examiner) readPod(ctx context.Context, f *Facts) (*podFacts, error) {
	status, err := e.Cluster.PodStatus(ctx, e.Target.Namespace, e.Target.Name)
	if err != nil {
		return nil, err
	}
	pod, explained := &podFacts{PodStatus: status}, []string{status.UID}
	for _, name := range pod.Claims {
		binding, err := e.Cluster.ClaimBinding(ctx, pod.Namespace, name)
		if problem.NotFound.Ignore(err) != nil {
			return nil, err
		}
		if pod.claims = append(pod.claims, claimFacts{binding, err != nil}); binding.Pending {
			explained = append(explained, binding.UID)
		}
	}
	if !pod.Starting {
		return pod, nil
	}
	pod.events, err = gather(ctx, explained, func(ctx context.Context, uid string) ([]kube.ListedEvent, error) {
		return e.Cluster.EventsAbout(ctx, pod.Namespace, uid)
	})
	if err != nil {
		f.skip("the events of the pod and its claims", err)
	}
	if pod.Node == "" && !blamesVolume(pod.Unscheduled) {
		f.skip("what else keeps the pod from a node", errors.New(pod.schedulerLine()))
	}
	return pod, nil
}
