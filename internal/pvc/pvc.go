// Package pvc holds the use cases that need both a Kubernetes cluster and the cloud:
// find a PersistentVolumeClaim's volume, grow it, undelete it, and give it a replacement.
// They act with a person's credentials, and need no controller of Berth's in the cluster.
package pvc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// ParseName reads pvc/NAMESPACE/NAME. It reports false for text that is not meant as a claim.
func ParseName(text string) (name kube.Claim, isClaim bool, _ error) {
	words := strings.Split(strings.ToLower(strings.TrimSpace(text)), "/")
	if len(words) == 1 || !slices.Contains([]string{"pvc", "pvcs", "persistentvolumeclaim", "persistentvolumeclaims"}, words[0]) {
		return name, false, nil
	} else if len(words) != 3 || len(validation.IsDNS1123Label(words[1]))+len(validation.IsDNS1123Subdomain(words[2])) > 0 {
		return name, true, problem.Invalid.Errorf("%.80q names no claim", text).Remedyf("write pvc/NAMESPACE/NAME")
	}
	return kube.Claim{Namespace: words[1], Name: words[2]}, true, nil
}

// Service works on the claims of one cluster.
type Service struct {
	Cluster *kube.Client
	Cloud   *provision.Service
	// Wait is how long a disruption budget may hold up an eviction. With none, that is refused at once.
	Wait time.Duration
}

const (
	// patience is how long Kubernetes gets for each step, such as the end of a pod or a detach.
	patience  = 10 * time.Minute
	pollEvery = time.Second
)

// A Bound is a claim with its PersistentVolume.
type Bound struct {
	Claim  kube.ClaimState
	Volume kube.VolumeState
	// IsSaved says that a replacement has deleted the PersistentVolume, and has yet to make it again.
	IsSaved bool
}

// Find reads a claim and its PersistentVolume.
func Find(ctx context.Context, cluster *kube.Client, name kube.Claim) (b Bound, err error) {
	if b.Claim, err = cluster.ClaimState(ctx, name); problem.KindOf(err) == problem.NotFound {
		return b, problem.Failed.Errorf("the cluster has no claim %s", name).Remedyf("check the name and the context; if it was deleted, try berth undelete pvc/%s", name)
	} else if err != nil {
		return b, err
	} else if b.Claim.PersistentVolume == "" {
		return b, problem.Failed.Errorf("the claim %s has no volume yet", name).Remedyf("see berth doctor pvc/%s", name)
	}
	if b.Volume, err = cluster.VolumeState(ctx, b.Claim.PersistentVolume); problem.KindOf(err) == problem.NotFound {
		b.IsSaved = true
		if b.Volume, err = cluster.SavedVolume(ctx, b.Claim.Claim); problem.KindOf(err) == problem.NotFound {
			return b, problem.Failed.Errorf("the claim %s has lost its PersistentVolume, %s", name, b.Claim.PersistentVolume).Remedyf("give the volume's ID")
		}
	}
	if err == nil && !b.Volume.IsFor(b.Claim.Claim) {
		err = problem.Refused.Errorf("the claim %s names the PersistentVolume %s, which is not bound to it", name, b.Volume.Name).Remedyf("see berth doctor pvc/%s", name)
	}
	return b, err
}

// await repeats a step until it has nothing left to wait for, which it otherwise names. An object that has just changed is no failure.
func await(ctx context.Context, limit time.Duration, what string, step func() (waitingFor string, _ error)) error {
	return awaitEvery(ctx, pollEvery, limit, what, step)
}

func awaitEvery(ctx context.Context, interval, limit time.Duration, what string, step func() (string, error)) (err error) {
	end := progress.Beginf(ctx, progress.Wait, "%s", what)
	defer func() { end(err) }()
	for deadline := time.Now().Add(limit); ; {
		waitingFor, err := step()
		if kind := problem.KindOf(err); err != nil && (kind == problem.Conflict || kind == problem.Unavailable) {
			waitingFor = err.Error()
		} else if err != nil || waitingFor == "" {
			return err
		}
		if time.Now().After(deadline) {
			return problem.Unavailable.Errorf("waited %s %s: %s", limit, what, waitingFor)
		} else if err := pause.For(ctx, interval); err != nil {
			return err
		}
	}
}

// Grow enlarges a claim, and returns once its file system has grown or, if no pod has that mounted, its volume.
func (s Service) Grow(ctx context.Context, name kube.Claim, size volume.GiB) error {
	earlier, hasAsked := "", false
	return await(ctx, patience, "for the claim "+name.String()+" to have "+size.String(), func() (string, error) {
		claim, err := s.Cluster.ClaimState(ctx, name)
		if !hasAsked {
			earlier, hasAsked = claim.ResizeError, err == nil
		}
		switch {
		case err != nil || claim.Capacity >= size.Bytes():
			return "", err
		case claim.Requested < size.Bytes():
			return "the request is new", s.Cluster.RequestSize(ctx, claim, size, nil)
		case claim.ResizeError != "" && claim.ResizeError != earlier:
			return "", problem.Failed.Errorf("the claim %s now asks for %s, and its resize is failing: %s", name, size, claim.ResizeError).Remedyf("put that right; Kubernetes keeps trying")
		case claim.AwaitsMount:
			if users, err := s.Cluster.UsersOf(ctx, name); err != nil || len(users) == 0 {
				return "", err
			}
		}
		return cmp.Or(claim.ResizeError, "it has "+volume.SizeFor(claim.Capacity).String()), nil
	})
}
