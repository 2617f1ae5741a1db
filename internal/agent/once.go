package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
)

// bootGrace is how long a missing tag, volume or permission may be on its way to a new instance.
const bootGrace = 12 * time.Second

// Once mounts every claim and returns. It begins no new try after wait has
// passed, but lets one finish, since that may be a check of a file system.
func (a *Agent) Once(ctx context.Context, source Source, wait time.Duration) error {
	source.run.Once = true
	defer a.announce(source.run)()
	began := time.Now()
	done := func(err error) bool { return isFinal(err, began) || time.Since(began) >= wait }
	claims, err := a.load(ctx, source)
	for source.Refresh && !done(err) && pause.For(ctx, tick) == nil {
		claims, err = a.load(ctx, source)
	}
	if err != nil {
		return err
	}
	var ended sync.Map // by the claims' names
	reconcilers := a.claims.Register(claims)
	a.presence.Update("")
	failures := each(reconcilers, func(r *claim.Reconciler) error {
		defer ended.Store(r.Claim().Name, true)
		return a.keep(ctx, r, func(result claim.Result) bool {
			a.presence.Update("")
			if leader := r.Leader(); result.ForLeader {
				_, leaderEnded := ended.Load(leader)
				return leaderEnded && !a.claims.HasMember(leader)
			}
			return result.State == claim.OnHold || done(result.Err)
		})
	})
	_ = each(reconcilers, func(r *claim.Reconciler) error { r.TagOtherClaims(ctx); return nil })
	return problem.Join(failures, a.writeStatus(a.Report()))
}

// isFinal reports whether a single run should stop trying.
func isFinal(err error, began time.Time) bool {
	switch problem.KindOf(err) {
	case problem.Unavailable, problem.NoDisk, problem.InUse:
		return false
	case problem.NotFound, problem.Denied:
		return time.Since(began) > bootGrace
	}
	return true
}

// each does work for all reconcilers at once, and names the claim in each failure.
func each(reconcilers []*claim.Reconciler, work func(*claim.Reconciler) error) error {
	failures := make([]error, len(reconcilers))
	var all sync.WaitGroup
	for i, r := range reconcilers {
		all.Go(func() {
			if err := work(r); err != nil {
				failures[i] = fmt.Errorf("claim %s: %w", r.Claim().Name, err)
			}
		})
	}
	all.Wait()
	return problem.Join(failures...)
}
