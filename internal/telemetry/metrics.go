package telemetry

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
)

// WaitBuckets suit anything from a mount to a stuck detach, in seconds.
var WaitBuckets = []float64{.01, .05, .1, .25, .5, 1, 2, 4, 8, 15, 30, 60, 120, 300}

// Metrics is a process's registry, with the metrics that every daemon has.
type Metrics struct {
	*prometheus.Registry

	steps    *prometheus.HistogramVec
	running  *prometheus.GaugeVec
	repairs  *prometheus.CounterVec
	failures *prometheus.CounterVec
	refusals *prometheus.CounterVec
}

// NewMetrics makes a registry.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &Metrics{
		Registry: registry,
		steps: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_step_duration_seconds", Help: "How long steps took, their waits included.", Buckets: WaitBuckets,
		}, []string{"step", "outcome"}),
		running: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "berth_steps_in_progress", Help: "Steps that are working or waiting now.",
		}, []string{"step"}),
		repairs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_repairs_total", Help: "Steps taken to put right something that went wrong.",
		}, []string{"step", "outcome"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_failures_total", Help: "Operations that failed, by kind of failure.",
		}, []string{"operation", "kind"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_refusals_total", Help: "Operations refused because going on could lose data.",
		}, []string{"operation"}),
	}
}

// CountFailure counts an operation's error, if it had one.
func (m *Metrics) CountFailure(operation string, err error) {
	kind := problem.KindOf(err)
	if kind == problem.Refused {
		m.refusals.WithLabelValues(operation).Inc()
	}
	if err != nil {
		m.failures.WithLabelValues(operation, string(kind)).Inc()
	}
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return string(problem.KindOf(err))
}

// Reporting returns a context in which the core's steps are logged, counted
// and, if the context is in a trace, traced.
func (m *Metrics) Reporting(ctx context.Context, log *slog.Logger) context.Context {
	return progress.With(ctx, reporter{metrics: m, log: log, parent: trace.SpanFromContext(ctx)})
}

type reporter struct {
	metrics *Metrics
	log     *slog.Logger
	parent  trace.Span
	// showsChanges raises the steps that change something to the default level.
	showsChanges bool
}

func (r reporter) Begin(step progress.Step, detail string) func(error) {
	began, running := time.Now(), r.metrics.running.WithLabelValues(string(step))
	running.Inc()
	ctx := trace.ContextWithSpan(context.Background(), r.parent)
	_, span := r.parent.TracerProvider().Tracer(tracerName).Start(ctx, string(step), trace.WithAttributes(attribute.String("berth.detail", detail)))
	return func(err error) {
		took := time.Since(began)
		running.Dec()
		endSpan(span, err)
		r.metrics.steps.WithLabelValues(string(step), outcome(err)).Observe(took.Seconds())
		if step.IsRepair() {
			r.metrics.repairs.WithLabelValues(string(step), outcome(err)).Inc()
		}
		level := levelOf(step)
		if r.showsChanges && err == nil && isChange(step) {
			level = max(level, slog.LevelInfo)
		}
		r.log.Log(ctx, level, "step ended", "step", step, "detail", detail, "outcome", outcome(err), "took", took)
	}
}

// levelOf shows by default the steps that an operator may later have to account for.
func levelOf(step progress.Step) slog.Level {
	switch {
	case step.IsRepair():
		return slog.LevelWarn
	case step == progress.Format, step == progress.ProveBlank:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

func (r reporter) Note(text string) {
	r.parent.AddEvent(text)
	r.log.Info("note", "text", text)
}
