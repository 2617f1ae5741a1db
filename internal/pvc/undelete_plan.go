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

// An Undeletion says what brings one deleted claim back.
type Undeletion struct {
	Name kube.Claim
	// Kept is the PersistentVolume that the claim gets, and Volume its volume.
	Kept   kube.VolumeState
	Volume volume.Volume
	// Displaced are the PersistentVolumes of newer claims of that name: the present one's in a plan, and afterwards all that are kept.
	Displaced []kube.VolumeState
	// Steps is empty if the claim is back already.
	Steps []string
}

// PlanUndelete changes nothing. Each of from, if given, is the name of a PersistentVolume or the ID of its volume.
func (s Service) PlanUndelete(ctx context.Context, names []kube.Claim, from []string) (plan []Undeletion, _ error) {
	if len(from) > 0 && len(from) != len(names) {
		return nil, problem.Invalid.Errorf("%d claims are named, and %d volumes", len(names), len(from)).Remedyf("give %s once for each claim, in their order", problem.Setting("from"))
	}
	all, err := s.Cluster.VolumeStates(ctx)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		u, chosen := Undeletion{Name: name}, ""
		if slices.Index(names, name) < i {
			return nil, problem.Invalid.Errorf("the claim %s is named twice", name).Remedyf("name each once")
		} else if len(from) > 0 {
			chosen = from[i]
		}
		present, err := s.Cluster.ClaimState(ctx, name)
		if problem.NotFound.Ignore(err) != nil {
			return nil, err
		} else if u.Kept, err = chooseKept(all, name, chosen, present.Deleting); err != nil {
			return nil, err
		} else if u.Volume, err = s.checkKept(ctx, u.Kept, all); err != nil {
			return nil, err
		} else if err := s.planSteps(ctx, &u, names, all); err != nil {
			return nil, err
		}
		plan = append(plan, u)
	}
	return plan, nil
}

func isReservedFor(v kube.VolumeState, name kube.Claim) bool {
	return v.ReservedFor != nil && *v.ReservedFor == name
}

func isKeptFor(v kube.VolumeState, name kube.Claim) bool {
	return v.Release != nil && v.Release.Claim.Named() == name && v.Retain && !v.Deleting
}

func hasKept(all []kube.VolumeState, name kube.Claim) bool {
	return slices.ContainsFunc(all, func(v kube.VolumeState) bool { return isKeptFor(v, name) && !v.Displaced || isReservedFor(v, name) })
}

// chooseKept goes on with an undelete that has begun. It passes over a volume that one has displaced, so that a repeat does not swap them back.
func chooseKept(all []kube.VolumeState, name kube.Claim, from string, isDeleting bool) (kube.VolumeState, error) {
	isAsked := func(v kube.VolumeState) bool { return from == "" || from == v.Name || from == string(v.Volume) }
	where := func(test func(kube.VolumeState) bool) []kube.VolumeState {
		return slices.DeleteFunc(slices.Clone(all), func(v kube.VolumeState) bool { return v.Deleting || !test(v) })
	}
	reserved := where(func(v kube.VolumeState) bool { return isReservedFor(v, name) })
	released := where(func(v kube.VolumeState) bool { return isKeptFor(v, name) && isAsked(v) && (!v.Displaced || from != "") })
	bound := where(func(v kube.VolumeState) bool { return v.Claim.Named() == name && isAsked(v) })
	mayBeMeant := len(bound) > 0 && (bound[0].Undeleted || isDeleting)
	switch {
	case len(reserved) > 0 && !isAsked(reserved[0]):
		return reserved[0], problem.Conflict.Errorf("an unfinished undelete has reserved %s for the claim %s", reserved[0].Name, name).Remedyf("finish that first, by leaving out %s", problem.Setting("from"))
	case len(reserved) > 0:
		return reserved[0], nil
	case len(released) == 1 && !mayBeMeant:
		return released[0], nil
	case len(released) > 0:
		return kube.VolumeState{}, problem.Conflict.Errorf("more than one volume has been the claim %s's: %s", name, describeAll(append(released, bound...))).
			Remedyf("choose one with %s", problem.Setting("from"))
	case len(bound) > 0: // its claim may be about to go
		return bound[0], nil
	case from != "":
		return kube.VolumeState{}, problem.NotFound.Errorf("%.80q is no kept volume of a claim %s", from, name).Remedyf("see kubectl get pv")
	}
	return kube.VolumeState{}, noneKept(name)
}

func noneKept(name kube.Claim) error {
	return problem.NotFound.Errorf("the cluster has kept no volume of a deleted claim %s", name).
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

func (s Service) checkKept(ctx context.Context, kept kube.VolumeState, all []kube.VolumeState) (volume.Volume, error) {
	v, err := s.Cloud.Volume(ctx, kept.Volume)
	if err != nil {
		return v, problem.WithRemedy(err, "check the region; if the volume is deleted, look for a snapshot with berth snapshots %s", kept.Volume)
	} else if err := v.CheckNotReplaced(); err != nil && !v.IsRetired() {
		return v, problem.WithRemedy(err, "end that first, with berth move %s --abort", v.ID)
	} else if err != nil {
		return v, err
	}
	for _, other := range all {
		if other.Volume == kept.Volume && other.Name != kept.Name && other.Claim.UID != "" && kept.Release != nil {
			return v, problem.Refused.Errorf("%s is in use again, by the claim %s", kept.Volume, other.Claim).Remedyf("use that claim")
		}
	}
	return v, nil
}

func (s Service) planSteps(ctx context.Context, u *Undeletion, named []kube.Claim, all []kube.VolumeState) error {
	now, err := s.readUndelete(ctx, *u)
	if err != nil {
		return err
	}
	switch now.next() {
	case undeleteDone:
		if !u.Kept.Undeleted {
			return noneKept(u.Name)
		}
		return nil
	case finishClaim, endHold:
		u.Steps = []string{"finish: the claim " + u.Name.String() + ", which has its volume"}
		return nil
	}
	u.Steps = []string{fmt.Sprintf("reserve: the PersistentVolume %s for the claim %s", u.Kept.Name, u.Name)}
	switch isDeleting, err := s.Cluster.NamespaceIsDeleting(ctx, u.Name.Namespace); {
	case problem.KindOf(err) == problem.NotFound:
		u.Steps = append(u.Steps, "create: the namespace "+u.Name.Namespace+", with no labels")
	case err != nil:
		return err
	case isDeleting:
		return problem.Unavailable.Errorf("the namespace %s is still being deleted", u.Name.Namespace).Remedyf("wait until it has gone")
	}
	if now.hasClaim() && now.claim.PersistentVolume == "" && !now.claim.Deleting {
		u.Steps = append(u.Steps, fmt.Sprintf("bind: the present claim %s, which has no volume yet, to %s; if it gets another first, keep that and replace the claim", u.Name, u.Kept.Volume))
		users, err := s.Cluster.UsersOf(ctx, u.Name)
		return cmp.Or(err, checkGetAllTheirData(users, named, all), s.Cluster.CheckMayUndelete(ctx, u.Name.Namespace))
	} else if now.hasClaim() && (!now.isOwn() || now.claim.Deleting || now.isExported()) {
		users, err := s.checkMayRemove(ctx, now, named, all)
		if err != nil {
			return err
		} else if now.newer.Volume != "" {
			u.Displaced = []kube.VolumeState{now.newer}
			u.Steps = append(u.Steps, fmt.Sprintf("keep: %s, which the newer claim has, until you delete it", now.newer.Volume))
		}
		u.Steps = slices.Concat(u.Steps, []string{"delete: the present claim " + u.Name.String()}, evictionSteps(users))
	}
	u.Steps = append(u.Steps, fmt.Sprintf("create: the claim %s, on %s", u.Name, u.Kept.Volume))
	return s.Cluster.CheckMayUndelete(ctx, u.Name.Namespace)
}

// checkMayRemove returns the pods of the present claim. It fails if that would not go, or if they would come back without all their data.
func (s Service) checkMayRemove(ctx context.Context, now undeleteState, named []kube.Claim, all []kube.VolumeState) ([]kube.ClaimUser, error) {
	name := now.claim.Named()
	users, err := s.checkMayEvict(ctx, name, named)
	if err != nil {
		return nil, err
	}
	if err := checkGetAllTheirData(users, named, all); err != nil {
		return nil, err
	}
	if err := s.checkTemplateFits(ctx, now); err != nil {
		return nil, err
	}
	ended, err := s.Cluster.EndedUsersOf(ctx, name)
	if len(ended) > 0 {
		return nil, problem.Refused.Errorf("the pod %s has ended, and would keep the present claim from going", ended[0]).
			Remedyf("run kubectl delete pod --namespace %s %s", name.Namespace, ended[0].Name)
	}
	return users, err
}

// checkTemplateFits fails if a claim has to go, and its StatefulSet could make it again on an empty volume before the command has given it the kept one.
// For a deleted claim that no running pod keeps, the best chance is to go on.
func (s Service) checkTemplateFits(ctx context.Context, now undeleteState) error {
	name := now.claim.Named()
	if !now.claim.Deleting && now.newer.Name == "" && !now.isExported() {
		return nil
	}
	mismatch, err := s.Cluster.TemplateMismatch(ctx, name, now.kept)
	if mismatch == "" {
		return err
	}
	users, err := s.Cluster.UsersOf(ctx, name)
	isKept := slices.ContainsFunc(users, func(user kube.ClaimUser) bool { return user.Node != "" && !user.Deleting })
	if err != nil || now.claim.Deleting && !isKept {
		return err
	}
	return problem.Refused.Errorf("the claim %s could come back on an empty volume, because its StatefulSet %s", name, mismatch).
		Remedyf("%s, run this again, and scale it back", scaleToZero)
}

func checkGetAllTheirData(users []kube.ClaimUser, named []kube.Claim, all []kube.VolumeState) error {
	for _, user := range users {
		for _, other := range user.Claims {
			if other := (kube.Claim{Namespace: user.Namespace, Name: other}); !slices.Contains(named, other) && hasKept(all, other) {
				return problem.Refused.Errorf("the pod %s also has the claim %s, which has a kept volume too, so it would start on part of its data", user.Pod, other).
					Remedyf("name pvc/%s too, or first %s", other, scaleToZero)
			}
		}
	}
	return nil
}
