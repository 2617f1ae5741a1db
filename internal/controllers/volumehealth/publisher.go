package volumehealth

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	// remindEvery is half the time for which Kubernetes keeps an Event.
	remindEvery = 30 * time.Minute
	// eventsPerCheck stays below the recorder's queue, since one bad key can spoil every volume at once.
	// The metrics then show them all, and the rest of the Events follow with later checks.
	eventsPerCheck = 500
)

// activeProblem is a problem that lasts. Its claim is zero if none is known.
type activeProblem struct {
	volume volume.ID
	reason health.Reason
	claim  kube.Claim
}

// publisher turns one side's problems into metrics, log lines and Events.
type publisher struct {
	Controller
	side   side
	events kube.Recorder
	// hasClaim, if set, keeps a deleted claim from being told that its problem has ended.
	hasClaim func(kube.Claim) bool

	shown view
	told  map[activeProblem]time.Time // when each last got a Warning
}

// fail leaves the last problems standing, since nothing says that they have passed.
func (p *publisher) fail(ctx context.Context, err error) {
	if !p.shown.failed {
		p.Log.WarnContext(ctx, "cannot check the health of volumes", "side", p.side, "error", problem.Explain(err))
	}
	p.shown.failed = true
	p.Metrics.views.Store(p.side, p.shown)
}

func (p *publisher) publish(ctx context.Context, problems health.Problems, owners claims) {
	active := messagesOf(problems, owners)
	p.shown = view{problems: slices.Collect(maps.Keys(active)), claims: owners}
	p.Metrics.views.Store(p.side, p.shown)

	var due []activeProblem
	for a := range p.told {
		_, lasts := active[a]
		underAnotherClaim := problems.Has(a.volume, a.reason)
		claimDeleted := p.side == controllerSide && !slices.Contains(owners[a.volume], a.claim) || p.hasClaim != nil && !p.hasClaim(a.claim)
		if !lasts && (underAnotherClaim || claimDeleted) {
			delete(p.told, a)
		} else if !lasts {
			due = append(due, a)
		}
	}
	for a := range active {
		if time.Since(p.told[a]) >= remindEvery {
			due = append(due, a)
		}
	}
	slices.SortFunc(due, func(a, b activeProblem) int { return p.told[a].Compare(p.told[b]) })
	for _, a := range due[:min(len(due), eventsPerCheck)] {
		p.tell(ctx, a, active[a])
	}
}

// tell takes no message to mean that the problem has ended.
func (p *publisher) tell(ctx context.Context, a activeProblem, message string) {
	event := kube.Event{Warning: true, Reason: string(a.reason), Message: message}
	if p.told[a].IsZero() {
		p.Log.WarnContext(ctx, "volume is unhealthy", "volume", a.volume, "reason", a.reason, "detail", message)
	}
	if p.told[a] = time.Now(); message == "" {
		delete(p.told, a)
		p.Log.InfoContext(ctx, "volume problem cleared", "volume", a.volume, "reason", a.reason)
		event = kube.Event{Reason: "ProblemCleared", Message: fmt.Sprintf("%s no longer shows %s", a.volume, a.reason)}
	}
	if a.claim != (kube.Claim{}) {
		p.events.OnClaim(a.claim, event)
	}
}

func messagesOf(problems health.Problems, owners claims) map[activeProblem]string {
	messages := map[activeProblem]string{}
	for id, all := range problems {
		whose := owners[id]
		if len(whose) == 0 {
			whose = []kube.Claim{{}}
		}
		for _, p := range all {
			for _, claim := range whose {
				messages[activeProblem{id, p.Reason, claim}] = p.Message
			}
		}
	}
	return messages
}
