package pvc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

// scaleToZero is how a person stops a claim's pods.
const scaleToZero = "scale its workload to zero (first make sure that a StatefulSet's persistentVolumeClaimRetentionPolicy.whenScaled is Retain, or all its claims go)"

// checkMayEvict returns a claim's pods, and fails if one would not come back, or may not be evicted now.
// The command sees to the volumes of the named claims.
func (s Service) checkMayEvict(ctx context.Context, claim kube.Claim, named []kube.Claim) ([]kube.ClaimUser, error) {
	users, err := s.Cluster.UsersOf(ctx, claim)
	for _, user := range users { // first, since any other refusal has a person stop the pod
		if err := s.checkKeepsNoOtherClaim(ctx, user, named); err != nil {
			return nil, err
		}
	}
	for _, user := range users {
		switch {
		case slices.Contains(user.Ephemeral, claim.Name):
			return nil, problem.Refused.Errorf("the claim %s is an ephemeral volume, which would be deleted with the pod %s", claim, user.Name).Remedyf("name a claim that outlasts its pod")
		case user.Node == "" || user.Deleting:
			continue
		case !user.HasController:
			return nil, problem.Refused.Errorf("the pod %s uses the claim, and nothing would make it again", user.Pod).Remedyf("delete it first, and create it again afterwards")
		case user.SetsNodeName:
			return nil, problem.Refused.Errorf("the pod %s sets nodeName, so its replacement would not wait for the volume", user.Pod).Remedyf("first %s", scaleToZero)
		}
		if err := s.Cluster.CheckMayEvict(ctx, user.Pod); problem.KindOf(err) == problem.InUse && s.Wait == 0 {
			return nil, problem.WithRemedy(err, "relax its disruption budget, or add %s to wait for that", problem.Setting("wait"))
		} else if problem.InUse.Ignore(err) != nil {
			return nil, err
		}
	}
	return users, err
}

// checkKeepsNoOtherClaim fails if only the pod keeps a deleted claim, and so its volume, from going.
func (s Service) checkKeepsNoOtherClaim(ctx context.Context, user kube.ClaimUser, named []kube.Claim) error {
	for _, name := range user.Claims {
		other := kube.Claim{Namespace: user.Namespace, Name: name}
		if slices.Contains(named, other) || slices.Contains(user.Ephemeral, name) {
			continue
		}
		if claim, err := s.Cluster.ClaimState(ctx, other); problem.NotFound.Ignore(err) != nil {
			return err
		} else if claim.Deleting {
			return problem.Refused.Errorf("the pod %s also has the claim %s, which is being deleted, and would go once the pod stops", user.Pod, other).
				Remedyf("leave the pod running, and name pvc/%s in a berth undelete, with any other of its claims that is being deleted", other)
		}
	}
	return nil
}

func evictionSteps(users []kube.ClaimUser) (steps []string) {
	for _, user := range users {
		if user.Node != "" {
			steps = append(steps, "evict: the pod "+user.String())
		}
	}
	return steps
}

// evictAll takes a step towards no pod on a node having the claim. It names one that is left, and fails with [problem.InUse] if a budget keeps it.
func (s Service) evictAll(ctx context.Context, claim kube.Claim, named []kube.Claim) (waitingFor string, blocked error) {
	users, err := s.Cluster.UsersOf(ctx, claim)
	for _, user := range users {
		if user.Node == "" {
			continue
		}
		switch waitingFor = "the pod " + user.String() + " is still on " + user.Node; {
		case user.Deleting:
		case !user.HasController:
			return "", problem.Refused.Errorf("the pod %s has begun to use the claim, and nothing would make it again", user.Pod).Remedyf("delete it")
		default:
			if err := s.checkKeepsNoOtherClaim(ctx, user, named); err != nil { // the plan may be hours old
				return "", err
			}
			blocked = cmp.Or(blocked, s.Cluster.Evict(ctx, user.Pod))
		}
	}
	return waitingFor, cmp.Or(err, blocked)
}

// withinBudget passes on an eviction's outcome. A budget may hold it up until the deadline, which allows for one that lets pods go one at a time.
func (s Service) withinBudget(began time.Time) func(string, error) (string, error) {
	return func(waitingFor string, err error) (string, error) {
		if problem.KindOf(err) != problem.InUse {
			return waitingFor, err
		} else if time.Since(began) < cmp.Or(s.Wait, time.Minute) {
			return err.Error(), nil
		}
		return "", problem.WithRemedy(err, "relax its disruption budget, or give a longer %s", problem.Setting("wait"))
	}
}
