package volumehealth

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
)

// Findings are what one pass of another controller has found wrong with claims.
type Findings struct {
	problems health.Problems
	owners   claims
}

// NewFindings returns none.
func NewFindings() Findings { return Findings{health.Problems{}, claims{}} }

// Add does nothing if err is nil.
func (f Findings) Add(b kube.BoundClaim, reason health.Reason, err error) {
	id := b.Volume.Volume
	if err != nil && !f.problems.Has(id, reason) {
		f.problems[id] = append(f.problems[id], health.Problem{Reason: reason, Message: problem.Explain(err)})
	}
	if err != nil && !slices.Contains(f.owners[id], b.Claim.Claim) {
		f.owners[id] = append(f.owners[id], b.Claim.Claim)
	}
}

// A Reporter tells of another controller's findings as of those of a health check.
type Reporter struct{ publisher *publisher }

// NewReporter takes the controller's name, which the metrics have as the side.
func (c Controller) NewReporter(name string, events kube.Recorder, hasClaim func(kube.Claim) bool) Reporter {
	return Reporter{&publisher{Controller: c, side: side(name), events: events, hasClaim: hasClaim, told: map[activeProblem]time.Time{}}}
}

// Publish replaces the last findings. failure, if set, kept the pass from being whole.
func (r Reporter) Publish(ctx context.Context, f Findings, failure error) {
	hadFailed := r.publisher.shown.failed
	if r.publisher.publish(ctx, f.problems, f.owners); failure != nil {
		r.publisher.shown.failed = hadFailed // so that it is logged once
		r.Fail(ctx, failure)
	}
}

// Fail is for a pass that could not be made at all.
func (r Reporter) Fail(ctx context.Context, err error) { r.publisher.fail(ctx, err) }

// Close takes the findings out of the metrics.
func (r Reporter) Close() { r.publisher.Metrics.views.Delete(r.publisher.side) }
