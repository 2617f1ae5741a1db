package claim

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// State is how a claim stands.
type State string

// The states of a claim.
const (
	Mounted  State = "mounted"
	Waiting  State = "waiting"  // for a volume, or for its turn
	OnHold   State = "on-hold"  // since berth unmount
	Failing  State = "failing"  // and tried again
	Released State = "released" // by --release-on-exit
	// Unmounted is never an agent's own word. It is for a claim whose mount is gone, or that no agent is working on.
	Unmounted State = "unmounted"
)

// Status is one claim's entry in the status file.
type Status struct {
	Claim  string    `json:"claim"`
	State  State     `json:"state"`
	Volume volume.ID `json:"volume,omitempty"`
	Member string    `json:"member,omitempty"`
	Dir    string    `json:"directory,omitempty"`
	// Detail says why the claim is not mounted.
	Detail string `json:"detail,omitempty"`
	// Warning tells of a failure that leaves the mount alone.
	Warning string `json:"warning,omitempty"`
}

func (s Status) String() string {
	if s.State == Mounted {
		return fmt.Sprintf("%s: %s is mounted on %s", s.Claim, s.Volume, s.Dir)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", s.Claim, s.State, s.Detail), ": ")
}

// Statuses returns how the claims stand now.
func (m *Manager) Statuses() []Status {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	statuses := []Status{}
	for _, e := range m.registry.claims {
		statuses = append(statuses, e.statusWithWarnings())
	}
	return statuses
}

func (e *entry) statusWithWarnings() Status {
	status := e.status
	warnings := []string{e.twinWarning, e.deletionWarning, e.createWarning, e.recordWarning, e.sealWarning, e.growthWarning, e.unitWarning}
	status.Warning = strings.Join(slices.DeleteFunc(warnings, func(w string) bool { return w == "" }), "; ")
	return status
}

// Changed delivers a value after any status has changed. It is for one reader.
func (m *Manager) Changed() <-chan struct{} { return m.registry.changed }

func (r *Reconciler) statusOf(result Result) Status {
	status := Status{Claim: r.claim.Name, State: result.State, Detail: problem.Explain(r.claim.Where.Spell(result.Err))}
	if status.State != Waiting {
		status.Volume, status.Member, status.Dir = r.record.Volume, r.record.Member, r.record.Dir
	}
	return status
}

// report publishes a result, and logs it if it is news.
func (r *Reconciler) report(ctx context.Context, result Result) {
	status := r.statusOf(result)
	if !set(r.registry, &r.entry.status, status) {
		return
	}
	switch status.State {
	case Mounted:
		r.log.InfoContext(ctx, "claim is mounted", "volume", status.Volume, "member", status.Member, "dir", status.Dir)
	case Failing:
		r.log.ErrorContext(ctx, "claim is not mounted", "state", status.State, "reason", result.Err)
	default:
		r.log.InfoContext(ctx, "claim is not mounted", "state", status.State, "reason", result.Err)
	}
}

// warn sets one of the entry's warnings, or clears it if err is nil.
func (r *Reconciler) warn(ctx context.Context, warning *string, err error) {
	if set(r.registry, warning, problem.Explain(err)) && err != nil {
		r.log.WarnContext(ctx, "claim needs attention", "reason", err)
	}
}
