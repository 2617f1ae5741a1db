package pvc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

// Rescue sets to Retain the volume of each claim that is being deleted in the namespaces of the named ones. Such a volume goes as soon as its
// pod stops, which a remedy may ask for, also of other replicas. So this comes before any question or refusal. It returns those that it has set, or would.
func (s Service) Rescue(ctx context.Context, names []kube.Claim, dryRun bool) (atRisk []kube.VolumeState, failure error) {
	var namespaces []string
	for _, name := range names {
		namespaces = append(namespaces, name.Namespace)
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		claims, err := s.Cluster.DeletingClaims(ctx, namespace)
		failure = cmp.Or(failure, err)
		for _, claim := range claims {
			v, err := s.rescue(ctx, claim, dryRun)
			if failure = cmp.Or(failure, err); v.Volume != "" {
				atRisk = append(atRisk, v)
			}
		}
	}
	return atRisk, failure
}

// rescue returns the zero value if the volume needs nothing, or is another driver's.
func (s Service) rescue(ctx context.Context, claim kube.ClaimState, dryRun bool) (rescued kube.VolumeState, err error) {
	err = await(ctx, time.Minute, "to keep the volume of "+claim.String(), func() (string, error) {
		v, err := s.Cluster.VolumeState(ctx, claim.PersistentVolume)
		if err != nil || v.Retain || v.Deleting || !v.IsFor(claim.Claim) {
			return "", problem.Invalid.Ignore(problem.NotFound.Ignore(err))
		} else if !dryRun {
			err = s.Cluster.KeepVolume(ctx, v, v.Keep)
		}
		if err == nil {
			rescued = v
			rescued.Claim = claim.Claim
		}
		return "", err
	})
	return rescued, err
}
