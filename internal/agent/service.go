package agent

import (
	"context"
	"net"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
)

// refreshInterval spaces the searches for new claims in EC2: the only calls of an idle agent.
const refreshInterval = 90 * time.Second

// Service says how [Agent.Run] behaves as a service.
type Service struct {
	// Reload asks for the claims to be read again.
	Reload <-chan os.Signal
	// Socket, if set, is the path at which the agent answers [Reload].
	Socket string
	// ReleaseOnExit unmounts and detaches when the context ends.
	ReleaseOnExit bool
}

// Run keeps the claims until the context ends. It fails only if the first
// claims are wrong, or a release at the end does.
func (a *Agent) Run(ctx context.Context, source Source, service Service) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer a.announce(source.run)()
	loads := make(chan loaded)
	go a.keepLoading(ctx, source, service, loads)
	alive, wasReady := watchdog(), false
	var running []worker
	var published Report
	for {
		var l loaded
		select {
		case l = <-loads:
			a.loadFailure.Store(new(problem.Explain(l.err)))
			switch {
			case l.err == nil:
				running = a.restart(ctx, running, l.claims)
			case len(running) > 0:
				a.log.ErrorContext(ctx, "keeping the old claims", "reason", l.err)
			case !source.Refresh || problem.KindOf(l.err) == problem.Invalid || problem.KindOf(l.err) == problem.Refused:
				return l.err
			default:
				a.log.ErrorContext(ctx, "no claims yet", "reason", l.err)
			}
		case <-a.claims.Changed():
		case <-alive:
			notify(daemon.SdNotifyWatchdog, statusLine(a.Report())) // which shows that no claim is stuck with the registry locked
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			return a.finish(context.WithoutCancel(ctx), running, service)
		}
		if report := a.Report(); !reflect.DeepEqual(report, published) {
			published = report
			a.publish(ctx, report)
			if report.Ready && !wasReady {
				wasReady = true
				notify(daemon.SdNotifyReady, statusLine(report))
			} else {
				notify(statusLine(report))
			}
		}
		l.answer() // last, so that the status already shows the outcome
	}
}

func (a *Agent) publish(ctx context.Context, report Report) {
	a.presence.Update(report.Problem)
	if err := a.writeStatus(report); err != nil {
		a.log.WarnContext(ctx, "status not written", "reason", err)
	}
}

func (a *Agent) finish(ctx context.Context, running []worker, service Service) error {
	reconcilers := make([]*claim.Reconciler, len(running))
	for i, w := range running {
		w.stop()
		reconcilers[i] = w.Reconciler
	}
	if !service.ReleaseOnExit {
		return nil
	}
	defer func() { a.publish(ctx, a.Report()) }()
	return each(reconcilers, func(r *claim.Reconciler) error { return r.Release(forClaim(ctx, r)) })
}

type loaded struct {
	claims []claim.Claim
	err    error
	// request is the connection that asked for this load, if one did.
	request net.Conn
}

// keepLoading runs beside the main loop, which a slow source must not keep from the watchdog.
func (a *Agent) keepLoading(ctx context.Context, source Source, service Service, loads chan<- loaded) {
	requests := a.reloadRequests(ctx, service.Socket)
	var request net.Conn
	for retry := tick; ; {
		claims, err := a.load(ctx, source)
		if ctx.Err() != nil {
			return
		}
		select {
		case loads <- loaded{claims, err, request}:
			request = nil
		case <-ctx.Done():
			return
		}
		var again <-chan time.Time
		if source.Refresh && err != nil {
			again, retry = time.After(retry), backOff(retry, err)
		} else if source.Refresh {
			again = time.After(refreshInterval)
		}
		select {
		case <-again:
			continue
		case <-service.Reload:
		case request = <-requests:
		case <-ctx.Done():
			return
		}
		a.log.InfoContext(ctx, "reading the claims again")
	}
}

// A worker is a reconciler that runs.
type worker struct {
	*claim.Reconciler
	stop func() // returns once it has stopped
}

// restart leaves the workers of unchanged claims running. A claim that has gone stays mounted.
func (a *Agent) restart(ctx context.Context, running []worker, claims []claim.Claim) []worker {
	running = slices.DeleteFunc(running, func(w worker) bool {
		changed := !slices.ContainsFunc(claims, w.Claim().Equal)
		if changed {
			w.stop()
		}
		return changed
	})
	for _, r := range a.claims.Register(claims) {
		if !slices.ContainsFunc(running, func(w worker) bool { return w.Claim().Equal(r.Claim()) }) {
			running = append(running, a.start(ctx, r))
		}
	}
	return running
}

func (a *Agent) start(ctx context.Context, r *claim.Reconciler) worker {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = a.keep(ctx, r, func(claim.Result) bool { return false }) // each failure has been reported
	}()
	return worker{r, func() { cancel(); <-stopped }}
}
