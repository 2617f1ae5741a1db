package pvc

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Check implements [provision.Workload].
func (w *Workload) Check(ctx context.Context, members []provision.Replacement) (words provision.Interruption, _ error) {
	placement, unlabelled, err := w.Cluster.Placement(ctx)
	if err := cmp.Or(err, w.Cluster.CheckMayReplace(ctx)); err != nil {
		return words, err
	} else if unlabelled != "" {
		return words, problem.Refused.Errorf("the node %s has no zone label, so a new pod could start there on the old volume", unlabelled).Remedyf("label it with topology.kubernetes.io/zone, or cordon it")
	}
	for _, m := range members {
		c, err := w.claimOf(m)
		if err != nil {
			return words, err
		}
		users, err := w.checkClaim(ctx, *c, m, placement)
		if err != nil {
			return words, err
		}
		words.Stop = append(words.Stop, "hold: new pods of the claim "+c.Claim.String()+", which stay Pending")
		for _, step := range evictionSteps(users) {
			if !slices.Contains(words.Stop, step) {
				words.Stop = append(words.Stop, step)
			}
		}
		words.Start = append(words.Start, fmt.Sprintf("rebind: the claim %s, by making its PersistentVolume %s again for the new volume", c.Claim, c.Volume.Name))
		if m.Spec.Key != "" && m.Spec.Key != m.Old.Key {
			words.Warnings = append(words.Warnings, fmt.Sprintf("The driver's role must be allowed to use %s, or it cannot attach the new volume.", m.Spec.Key))
		}
	}
	return words, nil
}

func (w *Workload) checkClaim(ctx context.Context, c claimed, m provision.Replacement, placement kube.Placement) ([]kube.ClaimUser, error) {
	zone := m.Spec.Zone
	if c.Claim.Deleting {
		return nil, problem.Refused.Errorf("the claim %s is being deleted, and would go once its pods are evicted", c.Claim).Remedyf("run berth undelete pvc/%s first", c.Claim)
	} else if zone != m.Old.Zone && len(placement[zone]) == 0 {
		return nil, problem.Refused.Errorf("%s has no node that takes pods", zone).Remedyf("add one there first")
	}
	all, err := w.Cluster.VolumeStates(ctx)
	if err != nil {
		return nil, err
	} else if i := slices.IndexFunc(all, func(v kube.VolumeState) bool {
		return v.Volume == c.Volume.Volume && v.Name != c.Volume.Name && v.Claim.UID != ""
	}); i >= 0 {
		return nil, problem.Refused.Errorf("the claim %s has %s too, and would be left with the retired volume", all[i].Claim, c.Volume.Volume).Remedyf("delete one of the two claims first, with the reclaim policy Retain")
	}
	users, err := w.checkMayEvict(ctx, c.Claim.Claim, nil)
	if err != nil || zone == m.Old.Zone {
		return users, err
	}
	for _, user := range users {
		if !placement.HasNodeFor(user, zone) {
			return nil, problem.Refused.Errorf("no node in %s suits the pod %s, by its node selector, affinity and tolerations", zone, user.Pod).Remedyf("add one there first")
		} else if err := w.checkOtherClaims(ctx, user, all, zone); err != nil {
			return nil, err
		}
	}
	return users, nil
}

// checkOtherClaims fails if a further volume would keep a pod out of the zone.
func (w *Workload) checkOtherClaims(ctx context.Context, user kube.ClaimUser, all []kube.VolumeState, zone volume.Zone) error {
	for _, other := range all {
		isNamed := slices.ContainsFunc(w.claims, func(c claimed) bool { return c.Volume.Name == other.Name })
		if isNamed || other.Claim.Namespace != user.Namespace || !slices.Contains(user.Claims, other.Claim.Name) || slices.Contains(user.Ephemeral, other.Claim.Name) {
			continue
		}
		if v, err := w.Cloud.Volume(ctx, other.Volume); err != nil {
			return err
		} else if !v.IsIn(zone) {
			return problem.Refused.Errorf("the pod %s also has the claim %s, which is in %s", user.Pod, other.Claim, v.Zone).Remedyf("name pvc/%s too", other.Claim)
		}
	}
	return nil
}
