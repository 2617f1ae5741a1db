package telemetry

import (
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/progress"
)

type reporterKey struct{}

// ReportingChanges is [Metrics.Reporting] for a process that makes few changes, and so logs each at the default level.
func (m *Metrics) ReportingChanges(ctx context.Context, log *slog.Logger) context.Context {
	return reporter{metrics: m, log: log, parent: trace.SpanFromContext(ctx), showsChanges: true}.in(ctx)
}

func (r reporter) in(ctx context.Context) context.Context {
	return context.WithValue(progress.With(ctx, r), reporterKey{}, r)
}

// Logging adds an attribute to all that a context from [Metrics.ReportingChanges] logs.
func Logging(ctx context.Context, key, value string) context.Context {
	r, found := ctx.Value(reporterKey{}).(reporter)
	if !found {
		return ctx
	}
	r.log = r.log.With(key, value)
	return r.in(ctx)
}

func isChange(step progress.Step) bool {
	return !slices.Contains([]progress.Step{progress.Wait, progress.CheckKey, progress.Prove, progress.Flush}, step)
}

// unreportedChanges are the calls that change something, and that are no step of their own.
var unreportedChanges = map[string]string{"CreateTags": "tags written", "DeleteTags": "tags removed", "DeleteSnapshot": "snapshot deleted"}

// LogChanges adds the changes that are no step to the log of a context from [Metrics.ReportingChanges].
func LogChanges(observe api.Observer) api.Observer {
	return func(ctx context.Context, action api.Action) func(api.Outcome) {
		end := observe(ctx, action)
		return func(o api.Outcome) {
			end(o)
			r, found := ctx.Value(reporterKey{}).(reporter)
			if message := unreportedChanges[action.Name()]; found && message != "" && o.Err == nil {
				r.log.InfoContext(ctx, message, "action", string(action))
			}
		}
	}
}
