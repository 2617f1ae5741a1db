package agent

import (
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/telemetry"
)

const (
	// tick spaces the checks of a mount, and of a volume that is held elsewhere.
	tick = time.Second
	// slowestRetry keeps a claim that cannot succeed to a few calls a minute.
	slowestRetry = time.Minute
	// slowestOutageRetry is shorter, since an outage ends with no help from this host. So does a wait for a volume to move to this zone.
	slowestOutageRetry = 8 * time.Second
)

// keep reconciles a claim until the context ends, or until done accepts a result.
func (a *Agent) keep(ctx context.Context, r *claim.Reconciler, done func(claim.Result) bool) error {
	defer r.End(ctx)
	ctx = forClaim(ctx, r)
	var last claim.Result
	for wait := tick; ; {
		leaderChanged := a.claims.MembersChanged()
		result := r.Reconcile(ctx)
		if ctx.Err() != nil && result.Err != nil {
			return problem.Join(last.Err, result.Err)
		} else if done(result) {
			return result.Err
		}
		if result.State == claim.Failing && last.State == claim.Failing {
			wait = backOff(wait, result.Err)
		} else {
			wait = tick
		}
		if last = result; r.Leader() == "" || result.Err == nil {
			leaderChanged = nil
		}
		if awaitNextPass(ctx, r, wait, leaderChanged); ctx.Err() != nil {
			return last.Err
		}
	}
}

// forClaim has the log name the claim with each change that is made for it.
func forClaim(ctx context.Context, r *claim.Reconciler) context.Context {
	return telemetry.Logging(ctx, "claim", r.Claim().Name)
}

// awaitNextPass cuts a long wait short for berth resume. Claims wake together, so that one call to EC2 serves them all.
func awaitNextPass(ctx context.Context, r *claim.Reconciler, wait time.Duration, leaderChanged <-chan struct{}) {
	for ; wait > 0; wait -= tick {
		select {
		case <-time.After(time.Until(time.Now().Truncate(tick).Add(tick))):
		case <-leaderChanged:
			return
		case <-ctx.Done():
			return
		}
		if wait > tick && r.IsResumed() {
			return
		}
	}
}

func backOff(wait time.Duration, failure error) time.Duration {
	if kind := problem.KindOf(failure); kind == problem.Unavailable || kind == problem.WrongZone {
		return min(2*wait, slowestOutageRetry)
	}
	return min(2*wait, slowestRetry)
}
