package pvc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

// An undelete reserves a released PersistentVolume for its claim's name, clears that name, and makes the claim.
// A claim that a StatefulSet makes first is given the volume, unless it has got another by then.

// undeleteState is all that the next step rests on.
type undeleteState struct {
	kept kube.VolumeState
	// claim is the one that has the name now, if any does, and newer its PersistentVolume if that is not the kept one.
	claim kube.ClaimState
	newer kube.VolumeState
}

func (s undeleteState) hasClaim() bool { return s.claim.UID != "" }

func (s undeleteState) isOwn() bool {
	return s.claim.PersistentVolume == s.kept.Name || s.kept.IsFor(s.claim.Claim)
}

// isExported reports whether the claim was applied from a copy of the old one. That says it was bound, so Kubernetes never binds it again.
func (s undeleteState) isExported() bool {
	return s.claim.Lost && s.isOwn() && !s.kept.IsFor(s.claim.Claim)
}

// checkSameMode fails for a new claim that Kubernetes would bind to the kept volume, and whose pods could then not use it.
func (s undeleteState) checkSameMode() error {
	if s.claim.Deleting || s.claim.Block == s.kept.Block {
		return nil
	}
	mode := map[bool]string{false: "Filesystem", true: "Block"}
	return problem.Refused.Errorf("the present claim %s has the volumeMode %s, and %s has %s", s.claim.Named(), mode[s.claim.Block], s.kept.Volume, mode[s.kept.Block]).
		Remedyf("correct the workload, and delete that claim")
}

// An undeleteStep is worded as what is being waited for once it has been taken.
type undeleteStep string

const (
	undeleteDone undeleteStep = ""
	tooLate      undeleteStep = "the volume is being deleted"
	retainOwn    undeleteStep = "the volume has just been set to Retain"
	reserve      undeleteStep = "the volume has just been reserved"
	assign       undeleteStep = "the new claim has just been given the volume"
	displace     undeleteStep = "the newer volume has just been set to Retain"
	deleteNewer  undeleteStep = "the newer claim has just been deleted"
	evictUsers   undeleteStep = "the present claim is still being deleted"
	createClaim  undeleteStep = "the claim is new"
	awaitCluster undeleteStep = "Kubernetes has yet to bind or release the volume"
	endHold      undeleteStep = "a hold on the volume has just ended"
	finishClaim  undeleteStep = "the claim has just got its annotations back"
)

// next does no I/O. It lets no claim go until its volume is sure to outlast it.
func (s undeleteState) next() undeleteStep {
	switch kept := s.kept; {
	case kept.Deleting, kept.Release != nil && !kept.Retain:
		return tooLate
	case kept.Release != nil:
		return reserve
	case !s.hasClaim() && kept.ReservedFor != nil:
		return createClaim
	case !s.hasClaim(), kept.ReservedFor == nil && !s.isOwn():
		return awaitCluster
	case s.isOwn():
		return s.nextForOwnClaim()
	case s.claim.PersistentVolume == "" && !s.claim.Deleting:
		return assign
	case s.newer.Name != "" && (!s.newer.Displaced || !s.newer.Retain):
		return displace
	case !s.claim.Deleting:
		return deleteNewer
	}
	return evictUsers
}

// nextForOwnClaim reserves the volume of a claim that is being deleted before its pods go. Kubernetes then calls that
// claim Lost, and leaves its mounts alone. So the new claim gets this volume, even if the command is killed.
func (s undeleteState) nextForOwnClaim() undeleteStep {
	switch {
	case s.claim.Deleting && !s.kept.Retain:
		return retainOwn
	case s.claim.Deleting && s.kept.ReservedFor == nil:
		return reserve
	case s.claim.Deleting:
		return evictUsers
	case s.isExported():
		return deleteNewer
	case !s.claim.Bound || s.kept.Claim != s.claim.Claim:
		return awaitCluster
	case s.kept.Undeleting && s.kept.Hold != nil:
		return endHold
	case s.kept.Undeleting:
		return finishClaim
	}
	return undeleteDone
}

func (s Service) readUndelete(ctx context.Context, u Undeletion) (now undeleteState, err error) {
	if now.kept, err = s.Cluster.VolumeState(ctx, u.Kept.Name); err != nil {
		return now, err
	}
	claim, err := s.Cluster.ClaimState(ctx, u.Name)
	if err != nil {
		return now, problem.NotFound.Ignore(err)
	}
	now.claim = claim
	if err := now.checkSameMode(); err != nil || now.isOwn() || claim.PersistentVolume == "" {
		return now, err
	}
	newer, err := s.Cluster.VolumeState(ctx, claim.PersistentVolume)
	if err == nil && newer.IsFor(claim.Claim) {
		now.newer = newer
	}
	return now, problem.NotFound.Ignore(err)
}

// Undelete carries out a plan, and returns once every claim is bound to its kept volume.
func (s Service) Undelete(ctx context.Context, plan []Undeletion) ([]Undeletion, error) {
	done, budget := slices.Clone(plan), s.withinBudget(time.Now())
	var named []kube.Claim
	for i, u := range done {
		done[i].Displaced, named = nil, append(named, u.Name)
	}
	// It looks often, to be ahead of a workload that makes its claim again.
	err := awaitEvery(ctx, pollEvery/4, patience+s.Wait, "for each claim to have its volume", func() (waitingFor string, err error) {
		states := make([]undeleteState, len(done))
		for i, u := range done {
			if states[i], err = s.readUndelete(ctx, u); err != nil {
				return "", err
			} else if err := s.checkTemplateFits(ctx, states[i]); err != nil { // the plan may be hours old
				return "", err
			}
		}
		// A pod must not come back while another of its claims is still the newer one.
		mayEvict := !slices.ContainsFunc(states, func(now undeleteState) bool {
			return slices.Contains([]undeleteStep{retainOwn, reserve, assign, displace, deleteNewer}, now.next())
		})
		for i, now := range states {
			step, pod := now.next(), ""
			if err = done[i].noteDisplaced(now); err == nil && step == evictUsers && mayEvict {
				pod, err = budget(s.evictAll(ctx, now.claim.Named(), named))
			} else if err == nil {
				err = s.take(ctx, step, now)
			}
			if waitingFor = cmp.Or(waitingFor, pod, string(step)); err != nil {
				return "", err
			}
		}
		return waitingFor, nil
	})
	if err != nil && problem.Remedy(err) == "" {
		err = problem.WithRemedy(err, "no volume has been deleted; run this again")
	}
	return done, err
}

// noteDisplaced fails once a workload has been first several times, since each round leaves an empty volume.
func (u *Undeletion) noteDisplaced(now undeleteState) error {
	const mostRounds = 3
	switch newer := now.newer; {
	case newer.Volume == "" || slices.ContainsFunc(u.Displaced, func(v kube.VolumeState) bool { return v.Name == newer.Name }):
	case len(u.Displaced) == mostRounds:
		return problem.Refused.Errorf("the claim %s keeps being made again, and now has the empty %s in place of %s", u.Name, newer.Volume, u.Kept.Volume).
			Remedyf("%s, and run this again", scaleToZero)
	case newer.Displaced && newer.Retain:
		u.Displaced = append(u.Displaced, newer)
	}
	return nil
}

func (s Service) take(ctx context.Context, step undeleteStep, now undeleteState) error {
	switch kept := now.kept; step {
	case tooLate:
		return problem.Failed.Errorf("%s is no longer kept, and is being deleted", kept.Volume).Remedyf("look for a snapshot with berth snapshots %s", kept.Volume)
	case retainOwn:
		return s.Cluster.KeepVolume(ctx, kept, kept.Keep)
	case reserve:
		return s.Cluster.Reserve(ctx, kept)
	case assign:
		return s.Cluster.AssignVolume(ctx, now.claim, kept)
	case displace:
		return s.Cluster.Displace(ctx, now.newer, kept.Name)
	case deleteNewer:
		return problem.NotFound.Ignore(s.Cluster.DeleteClaim(ctx, now.claim))
	case createClaim:
		return s.createClaim(ctx, kept)
	case endHold:
		return s.Cluster.EndHold(ctx, kept)
	case finishClaim:
		return s.Cluster.FinishUndelete(ctx, kept)
	}
	return nil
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
