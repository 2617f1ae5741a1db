// Package sweep is the loop of the controllers that act on claims. Each goes through the whole
// cached cluster in one pass and keeps its state there, so a restart repeats nothing and skips nothing.
package sweep

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
)

// Env is what the controllers share during one term as leader.
type Env struct {
	Cluster *kube.Client
	Cache   *kube.Cache
	Events  kube.Recorder
	Health  volumehealth.Controller
	Log     *slog.Logger
}

// A Pass does what is due, and adds what is wrong with single claims to the findings.
// It returns how soon it must be made again, or zero for no sooner than the next change.
type Pass func(context.Context, volumehealth.Findings) (again time.Duration, err error)

const (
	// Retry is the time after which a failure is tried again.
	Retry = 10 * time.Second
	// leastGap lets changes gather, and the cache catch up with the last pass.
	leastGap = time.Second
	// mostGap lets the Events of lasting problems be repeated.
	mostGap = time.Minute
)

// OnChange makes a pass after each change in the cache, until the context ends.
func (e Env) OnChange(ctx context.Context, name string, pass Pass) {
	e.run(ctx, name, pass, e.Cache.NextChange)
}

// OnTime makes a pass only when the last asked for it.
func (e Env) OnTime(ctx context.Context, name string, pass Pass) {
	e.run(ctx, name, pass, func() <-chan struct{} { return nil })
}

func (e Env) run(ctx context.Context, name string, pass Pass, nextChange func() <-chan struct{}) {
	reporter := e.Health.NewReporter(name, e.Events, e.Cache.HasClaim)
	defer reporter.Close()
	for {
		changed, again := nextChange(), Retry
		if err := e.Cache.AwaitCurrent(ctx); err == nil {
			findings := volumehealth.NewFindings()
			if again, err = pass(ctx, findings); err != nil {
				again = cmp.Or(again, Retry)
			}
			if ctx.Err() == nil {
				reporter.Publish(ctx, findings, err)
			}
		} else if ctx.Err() == nil {
			reporter.Fail(ctx, err)
		}
		due := time.After(cmp.Or(again, mostGap))
		if pause.For(ctx, leastGap) != nil {
			return
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

// Sooner returns the shorter of two times until the next pass. Zero is none.
func Sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, mostGap), cmp.Or(b, mostGap)) }

// IgnoreChanged is for a write whose object has changed or gone since it was cached. That change brings another pass.
func IgnoreChanged(err error) error { return problem.Conflict.Ignore(problem.NotFound.Ignore(err)) }

// CheckAnnotations tells each claim of a setting that has no effect, until the context ends.
func (e Env) CheckAnnotations(ctx context.Context, running annotation.Controllers) {
	e.OnChange(ctx, "annotations", func(_ context.Context, findings volumehealth.Findings) (time.Duration, error) {
		for b := range e.Cache.BoundClaims() {
			findings.Add(b, health.InvalidAnnotation, b.Settings.Check(running))
		}
		return 0, nil
	})
}
