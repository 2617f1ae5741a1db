package pvc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// An undelete reserves a released PersistentVolume for its claim's name, clears that name, and makes the claim.
// Once it is reserved, a claim that a StatefulSet makes first gets the volume just the same.

// An UndeletePlan says what brings a deleted claim back.
type UndeletePlan struct {
	Name kube.Claim
	// Kept is the PersistentVolume that the claim gets, and Volume its volume.
	Kept   kube.VolumeState
	Volume volume.Volume
	// Displaced is the PersistentVolume of a newer claim of that name, if there is one.
	Displaced kube.VolumeState
	// Steps is empty if the claim is back already.
	Steps []string
}

// PlanUndelete changes nothing. from, if given, is the name of a PersistentVolume or the ID of its volume.
func (s Service) PlanUndelete(ctx context.Context, name kube.Claim, from string) (plan UndeletePlan, err error) {
	all, err := s.Cluster.VolumeStates(ctx)
	if err != nil {
		return plan, err
	}
	plan.Name = name
	if plan.Kept, err = chooseKept(all, name, from); err != nil {
		return plan, err
	}
	kept := plan.Kept
	if plan.Volume, err = s.Cloud.Volume(ctx, kept.Volume); err != nil {
		return plan, problem.WithRemedy(err, "check the region; if the volume is deleted, look for a snapshot with berth snapshots %s", kept.Volume)
	} else if err := plan.Volume.CheckNotReplaced(); err != nil {
		return plan, err
	}
	if i := slices.IndexFunc(all, func(v kube.VolumeState) bool {
		return v.Volume == kept.Volume && v.Name != kept.Name && v.Claim.UID != ""
	}); i >= 0 && kept.Release != nil {
		return plan, problem.Refused.Errorf("%s is in use again, by the claim %s", kept.Volume, all[i].Claim).Remedyf("use that claim")
	}
	plan.Steps, err = s.undeleteSteps(ctx, &plan)
	return plan, err
}

// chooseKept goes on with an undelete that has begun. It passes over a volume that one has displaced, so that a repeat does not swap them back.
func chooseKept(all []kube.VolumeState, name kube.Claim, from string) (kube.VolumeState, error) {
	var reserved, released, back []kube.VolumeState
	for _, v := range all {
		isAsked := from == "" || from == v.Name || from == string(v.Volume)
		switch {
		case v.ReservedFor != nil && *v.ReservedFor == name && !isAsked:
			return v, problem.Conflict.Errorf("an unfinished undelete has reserved %s for the claim %s", v.Name, name).Remedyf("finish that first, by leaving out %s", problem.Setting("from"))
		case !isAsked || v.Deleting:
		case v.ReservedFor != nil && *v.ReservedFor == name:
			reserved = append(reserved, v)
		case v.Release != nil && v.Release.Claim.Named() == name && v.Retain && (!v.Displaced || from != ""):
			released = append(released, v)
		case v.Claim.Named() == name && (v.Undeleted || from != ""):
			back = append(back, v)
		}
	}
	switch {
	case len(reserved) > 0:
		return reserved[0], nil
	case len(released) == 1 && (len(back) == 0 || from != ""):
		return released[0], nil
	case len(released) > 0:
		return kube.VolumeState{}, problem.Conflict.Errorf("more than one volume has been the claim %s's: %s", name, describeAll(append(released, back...))).
			Remedyf("choose one with %s", problem.Setting("from"))
	case len(back) > 0:
		return back[0], nil
	case from != "":
		return kube.VolumeState{}, problem.NotFound.Errorf("%.80q is no kept volume of a claim %s", from, name).Remedyf("see kubectl get pv")
	}
	return kube.VolumeState{}, problem.NotFound.Errorf("the cluster has kept no volume of a deleted claim %s", name).
		Remedyf("check the name and the context; only a claim with %s, or with the reclaim policy Retain, can come back", annotation.KeepAfterDelete)
}

func describeAll(volumes []kube.VolumeState) string {
	var words []string
	for _, v := range volumes {
		state := "in use now"
		if v.Release != nil {
			state = "released"
		}
		if v.Release != nil && !v.Release.At.IsZero() {
			state += " " + v.Release.At.UTC().Format(time.DateTime) + " UTC"
		}
		words = append(words, fmt.Sprintf("%s (%s, %s, %s)", v.Volume, v.Name, volume.SizeFor(v.Capacity), state))
	}
	return strings.Join(words, "; ")
}

func (s Service) undeleteSteps(ctx context.Context, plan *UndeletePlan) (steps []string, _ error) {
	name, kept := plan.Name, plan.Kept
	if kept.Claim.UID != "" {
		return nil, nil
	}
	steps = []string{fmt.Sprintf("reserve: the PersistentVolume %s for the claim %s", kept.Name, name)}
	switch isDeleting, err := s.Cluster.NamespaceIsDeleting(ctx, name.Namespace); {
	case problem.KindOf(err) == problem.NotFound:
		steps = append(steps, "create: the namespace "+name.Namespace+", with no labels")
	case err != nil:
		return nil, err
	case isDeleting:
		return nil, problem.Unavailable.Errorf("the namespace %s is still being deleted", name.Namespace).Remedyf("wait until it has gone")
	}
	newer, err := s.Cluster.ClaimState(ctx, name)
	if problem.NotFound.Ignore(err) != nil {
		return nil, err
	} else if err == nil && newer.PersistentVolume != kept.Name {
		users, err := s.checkMayEvict(ctx, name)
		if err == nil && newer.PersistentVolume != "" {
			plan.Displaced, err = s.Cluster.VolumeState(ctx, newer.PersistentVolume)
		}
		if problem.NotFound.Ignore(err) != nil {
			return nil, err
		} else if plan.Displaced.Volume != "" {
			steps = append(steps, fmt.Sprintf("keep: %s, which the newer claim has, until you delete it", plan.Displaced.Volume))
		}
		steps = slices.Concat(steps, []string{"delete: the newer claim " + name.String()}, evictionSteps(users))
	}
	return append(steps, fmt.Sprintf("create: the claim %s, on %s", name, kept.Volume)), nil
}

// Undelete carries out a plan, and returns once the claim is bound to the kept volume. It also returns the volumes that it has displaced.
func (s Service) Undelete(ctx context.Context, plan UndeletePlan) (displaced []kube.VolumeState, _ error) {
	name, budget := plan.Name, s.withinBudget(time.Now())
	err := await(ctx, patience+s.Wait, "for the claim "+name.String()+" to have "+string(plan.Kept.Volume), func() (string, error) {
		kept, err := s.Cluster.VolumeState(ctx, plan.Kept.Name)
		switch {
		case err != nil:
			return "", err
		case kept.Release != nil && !kept.Retain, kept.Deleting:
			return "", problem.Failed.Errorf("the time for which %s was kept has just run out", kept.Volume).Remedyf("look for a snapshot with berth snapshots %s", kept.Volume)
		case kept.Release != nil:
			return "it has just been reserved", s.Cluster.Reserve(ctx, kept)
		}
		claim, err := s.Cluster.ClaimState(ctx, name)
		switch {
		case problem.KindOf(err) == problem.NotFound && kept.ReservedFor != nil:
			return "the claim is new", s.createClaim(ctx, kept)
		case err != nil:
			return "", err
		case claim.PersistentVolume == kept.Name && claim.Bound && kept.Claim == claim.Claim:
			return "", nil
		case claim.PersistentVolume == kept.Name, kept.IsFor(claim.Claim):
			return "Kubernetes has yet to bind the two", nil
		case claim.Deleting:
			waitingFor, err := budget(s.evictAll(ctx, name))
			return cmp.Or(waitingFor, "the newer claim is still being deleted"), err
		}
		v, err := s.displace(ctx, claim, kept)
		if v.Volume != "" && !slices.ContainsFunc(displaced, func(other kube.VolumeState) bool { return other.Name == v.Name }) {
			displaced = append(displaced, v)
		}
		return "the newer claim has just been deleted", err
	})
	if err != nil && problem.Remedy(err) == "" {
		err = problem.WithRemedy(err, "no volume has been deleted; run this again")
	}
	return displaced, err
}

func (s Service) createClaim(ctx context.Context, kept kube.VolumeState) error {
	_, err := s.Cluster.NamespaceIsDeleting(ctx, kept.ReservedFor.Namespace)
	if problem.KindOf(err) == problem.NotFound {
		err = s.Cluster.CreateNamespace(ctx, kept.ReservedFor.Namespace)
	}
	if err != nil {
		return err
	}
	return s.Cluster.CreateClaimFor(ctx, kept)
}

// displace deletes a newer claim, once its volume is sure to outlast it.
func (s Service) displace(ctx context.Context, newer kube.ClaimState, kept kube.VolumeState) (v kube.VolumeState, err error) {
	if newer.PersistentVolume != "" {
		if v, err = s.Cluster.VolumeState(ctx, newer.PersistentVolume); err == nil && v.IsFor(newer.Claim) {
			err = s.Cluster.Displace(ctx, v, kept.Name)
		}
	}
	if problem.NotFound.Ignore(err) != nil {
		return v, err
	}
	return v, problem.NotFound.Ignore(s.Cluster.DeleteClaim(ctx, newer))
}
