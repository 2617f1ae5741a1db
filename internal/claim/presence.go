package claim

import (
	"io"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Run is one way in which an agent is run on this host. Several agents may share a host.
type Run struct {
	// Source tells this agent's claims from another's.
	Source string `json:"source"`
	// File is the absolute path of its configuration, if it has one.
	File string `json:"file,omitempty"`
	// Once is set if it exits when its claims are mounted.
	Once bool `json:"once,omitempty"`
}

func (r Run) key() string {
	if r.Once {
		return "once " + r.Source
	}
	return "service " + r.Source
}

// A runRecord is an agent's latest word. Unlike the status file, it counts only until a reboot, is
// always in the same place, and comes with a lock that shows whether the agent still runs.
type runRecord struct {
	Run
	Claims []runClaim `json:"claims"`
	// Problem says why the claims could not be read the last time.
	Problem string    `json:"problem,omitempty"`
	Written time.Time `json:"written"`
}

type runClaim struct {
	Status Status `json:"status"`
	Dir    Dir    `json:"dir"`
	// Sole is the claim's selector, if it expects one match in the region.
	Sole *Selector `json:"sole,omitempty"`
}

func (m *Manager) runs() state.Records[*runRecord] {
	return state.Records[*runRecord]{Dir: filepath.Join(m.store.dir, "runs"), Spare: filepath.Join(m.host.Config().SpareDir(), "agent", "runs")}
}

// Presence tells other processes that an agent is running, and how its claims stand. The claims can do without it.
type Presence struct {
	manager *Manager

	mu     sync.Mutex
	latest runRecord
	lock   io.Closer
}

// Announce replaces what an earlier such run has said. The caller closes the result when the agent stops.
func (m *Manager) Announce(run Run) *Presence {
	p := &Presence{manager: m, latest: runRecord{Run: run}}
	p.Update("")
	return p
}

// Update publishes how the claims stand now, and why they could not be read again, if that is so.
func (p *Presence) Update(loadFailure string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := runRecord{Run: p.latest.Run, Claims: p.manager.registry.runClaims(), Problem: loadFailure, Written: p.latest.Written}
	if p.lock != nil && reflect.DeepEqual(now, p.latest) {
		return
	}
	now.Written = time.Now()
	runs := p.manager.runs()
	err := runs.Put(now.key(), &now)
	if err == nil && p.lock == nil {
		p.lock, err = runs.Hold(now.key())
	}
	if err != nil {
		p.manager.log.Warn("berth status and berth wait cannot see this agent", "reason", err)
		return
	}
	p.latest = now
}

// Close shows that the agent has stopped. Its last word stays.
func (p *Presence) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lock != nil {
		p.lock.Close()
	}
}

func (r *registry) runClaims() (claims []runClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.claims {
		c := runClaim{Status: e.statusWithWarnings(), Dir: e.claim.Dir}
		if _, named := e.claim.Tags[volume.TagName]; named || e.claim.Volume != "" || e.claim.Create != nil {
			c.Sole = new(e.claim.Selector)
		}
		claims = append(claims, c)
	}
	return claims
}
