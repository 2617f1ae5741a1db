// Package agent runs a host's claims, once or as a service, and reports on them. It
// decides only when to try; what a claim does is for package claim to say.
package agent

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"

	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/claim"
)

// Agent keeps claims. Use one of Run, Once and Plan, once.
type Agent struct {
	claims     *claim.Manager
	statusFile string
	log        *slog.Logger
	dryRun     bool
	// loadFailure says why the claims could not be read the last time.
	loadFailure atomic.Pointer[string]
	presence    *claim.Presence
	backups     backups
}

// New touches nothing. The status file is status.json beside the claims' records, unless it is given.
func New(claims *claim.Manager, statusFile string, log *slog.Logger) *Agent {
	return &Agent{claims: claims, statusFile: cmp.Or(statusFile, filepath.Join(claims.Dir(), "status.json")), log: log}
}

// Plan says what a run would do now, and changes nothing.
func (a *Agent) Plan(ctx context.Context, source Source) ([]claim.Plan, error) {
	a.dryRun = true
	claims, err := a.load(ctx, source)
	if err != nil {
		return nil, err
	}
	return a.claims.Plan(ctx, claims)
}

// A Source gives the claims.
type Source struct {
	Claims func(context.Context) ([]claim.Claim, error)
	// Refresh is set if the claims come from EC2, so that a failure may pass and the answer may change.
	Refresh bool
	// run tells this source from those of the host's other agents.
	run claim.Run
}

// Fixed returns a source of the given claims.
func Fixed(claims ...claim.Claim) Source {
	var run claim.Run
	for _, c := range claims {
		run.Source += c.Key()
	}
	return Source{run: run, Claims: func(context.Context) ([]claim.Claim, error) { return claims, nil }}
}

// File returns a source that reads the file each time.
func File(name string) Source {
	full, _ := filepath.Abs(name) // without a working directory, the file cannot be read either
	return Source{run: claim.Run{Source: full, File: full}, Claims: func(context.Context) ([]claim.Claim, error) { return config.Load(name) }}
}

// Kops returns a source of the claims on this kops node's etcd volumes.
func (a *Agent) Kops(base claim.Claim) Source {
	return Source{Refresh: true, run: claim.Run{Source: "kops " + base.Key()}, Claims: func(ctx context.Context) ([]claim.Claim, error) { return a.claims.KopsClaims(ctx, base, a.dryRun) }}
}

// load returns the claims if they fit this host.
func (a *Agent) load(ctx context.Context, source Source) ([]claim.Claim, error) {
	claims, err := source.Claims(ctx)
	if err != nil {
		return nil, err
	}
	return claims, a.claims.CheckHost(claims)
}

// announce lets berth status and berth wait see this agent, until the caller calls the result.
func (a *Agent) announce(run claim.Run) (stop func()) {
	a.presence = a.claims.Announce(run)
	return func() {
		a.presence.Update(a.Report().Problem)
		a.presence.Close()
	}
}
