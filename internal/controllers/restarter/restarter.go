// Package restarter evicts the pods of a claim whose mount has died, if the claim asks for that.
//
// A pod that came to the node before the volume had left would be given the same dead mount.
// So new pods are held Pending until Kubernetes has detached the volume.
package restarter

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

const (
	// leastBetween and perMinute keep a fault that lasts, or that hits many volumes, from restarting everything again and again.
	leastBetween = 10 * time.Minute
	perMinute    = 5
	// longestHold ends a hold although a pod or the volume will not leave its node.
	longestHold = 5 * time.Minute
	pollEvery   = 2 * time.Second
)

// Run works until the context ends. One replica should run it.
func Run(ctx context.Context, env sweep.Env) {
	c := &controller{Env: env, handled: map[kube.DeadMount]bool{}}
	env.OnChange(ctx, "restart", c.pass)
	if err := EndHolds(context.WithoutCancel(ctx), env.Cluster, env.Cache.Volumes.All()); err != nil {
		env.Log.WarnContext(ctx, "a claim's pods stay Pending until another controller leads, or berth companion end-restarts is run", "error", err)
	}
}

type controller struct {
	sweep.Env
	// handled spares the API server a question about each old report in each pass.
	handled map[kube.DeadMount]bool
}

func isHeld(v kube.VolumeState) bool { return v.Hold != nil && v.Hold.For == kube.ForRestart }

func (c *controller) pass(ctx context.Context, findings volumehealth.Findings) (again time.Duration, failure error) {
	recent := 0
	for v := range c.Cache.Volumes.All() {
		if time.Since(v.Restarted) < time.Minute {
			recent++
		}
		if isHeld(v) {
			again, failure = pollEvery, cmp.Or(failure, sweep.IgnoreChanged(c.drain(ctx, v)))
		}
	}
	handled := map[kube.DeadMount]bool{}
	for dead := range c.Cache.DeadMounts.All() {
		b, isBound := c.Cache.BoundClaim(dead.Claim)
		asks, _ := b.Settings.RestartsOnDeadMount() // a mistake in it is told of with the other annotations
		if handled[dead] = c.handled[dead]; handled[dead] || !asks || !isBound || b.Claim.Claim != dead.Claim || b.Volume.Hold != nil || !dead.Seen.After(b.Volume.Restarted) {
			continue
		}
		began, err := c.begin(ctx, b, dead, recent)
		if handled[dead] = err == nil; began {
			recent++
		} else if err != nil {
			findings.Add(b, health.RestartBlocked, sweep.IgnoreChanged(err))
			again = sweep.Sooner(again, sweep.Retry)
		}
	}
	c.handled = handled
	return again, failure
}

// begin holds the volume, if a pod still has the dead mount and all can be evicted.
func (c *controller) begin(ctx context.Context, b kube.BoundClaim, dead kube.DeadMount, recent int) (bool, error) {
	users, err := c.usersOn(ctx, dead.Claim, dead.Node)
	if err != nil || !slices.ContainsFunc(users, func(u kube.ClaimUser) bool { return !u.Created.After(dead.Seen) && !u.Deleting }) {
		return false, err
	}
	if time.Since(b.Volume.Restarted) < leastBetween || recent >= perMinute {
		return false, problem.Exhausted.Errorf("the mount on %s is dead, and its pods wait their turn: Berth restarts a claim's once in %.0f minutes, and %d claims' in a minute", dead.Node, leastBetween.Minutes(), perMinute)
	}
	for _, user := range users {
		if i := slices.IndexFunc(user.Claims, func(name string) bool {
			other, _ := c.Cache.BoundClaim(kube.Claim{Namespace: user.Namespace, Name: name})
			return other.Claim.Deleting
		}); i >= 0 {
			return false, problem.Refused.Errorf("the mount on %s is dead, and the claim %s is being deleted, so it would go with the pod %s", dead.Node, user.Claims[i], user.Name).
				Remedyf("run berth undelete to keep it; otherwise delete the pod")
		} else if !user.HasController {
			return false, problem.Refused.Errorf("the mount on %s is dead, and nothing would make the pod %s again", dead.Node, user.Name).Remedyf("delete it, and create it anew")
		} else if err := c.Cluster.CheckMayEvict(ctx, user.Pod); err != nil {
			return false, problem.WithRemedy(err, "its mount is dead, so relax its disruption budget, or delete it")
		}
	}
	if err := c.Cluster.HoldVolume(ctx, b.Volume, kube.Hold{For: kube.ForRestart, Node: dead.Node}); err != nil {
		return false, err
	}
	c.Log.InfoContext(ctx, "restarting the pods of a dead mount", "namespace", dead.Claim.Namespace, "claim", dead.Claim.Name, "node", dead.Node)
	c.Events.OnClaim(dead.Claim, kube.Event{Warning: true, Reason: "RestartingPods", Message: "evicting the pods on " + dead.Node + ", because their mount is dead"})
	return true, nil
}

func (c *controller) usersOn(ctx context.Context, claim kube.Claim, node string) ([]kube.ClaimUser, error) {
	users, err := c.Cluster.UsersOf(ctx, claim)
	return slices.DeleteFunc(users, func(u kube.ClaimUser) bool { return u.Node != node }), err
}

// drain evicts the pods of a held volume, and ends the hold once the volume has left their node.
func (c *controller) drain(ctx context.Context, v kube.VolumeState) error {
	if v.Claim == (kube.Claim{}) || time.Since(v.Hold.Since) > longestHold {
		return c.Cluster.EndHold(ctx, v)
	}
	users, err := c.usersOn(ctx, v.Claim, v.Hold.Node)
	for _, user := range users {
		if !user.Deleting && user.HasController && !user.Created.After(v.Hold.Since) {
			err = cmp.Or(err, problem.InUse.Ignore(c.Cluster.Evict(ctx, user.Pod))) // a budget may allow one at a time
		}
	}
	if err != nil || len(users) > 0 {
		return err
	}
	if isAttached, err := c.Cluster.IsAttached(ctx, v, v.Hold.Node); isAttached || err != nil {
		return err
	}
	return c.Cluster.EndHold(ctx, v)
}

// EndHolds is for a controller that stops, and for an uninstall, which takes the controller's rights before that can use them.
func EndHolds(ctx context.Context, cluster *kube.Client, volumes iter.Seq[kube.VolumeState]) (failure error) {
	for v := range volumes {
		if !isHeld(v) {
			continue
		}
		v, err := cluster.VolumeState(ctx, v.Name) // a cache may have stopped
		if err == nil && isHeld(v) {
			err = cluster.AbandonRestart(ctx, v)
		}
		failure = cmp.Or(failure, problem.NotFound.Ignore(err))
	}
	return failure
}
