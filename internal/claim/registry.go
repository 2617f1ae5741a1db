package claim

import (
	"slices"
	"sync"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// The registry is what the reconcilers know of each other, and what the outside may know of them.
type registry struct {
	mu      sync.Mutex
	claims  []*entry
	binding chan struct{} // closed when a claim's member changes
	changed chan struct{} // gets a value when a status changes
	toStart []host.Unit   // stopped, until their claims are mounted
}

// An entry is one claim's part of the registry.
type entry struct {
	claim  Claim
	volume volume.ID // reserved, so that no other claim takes it
	dir    string
	member string // set while the claim holds its volume
	// mountedKeys stand for the claim and its volume, once it has had its data mounted.
	mountedKeys [2]volume.MountKey

	status                                                                                              Status
	sealWarning, growthWarning, recordWarning, twinWarning, deletionWarning, createWarning, unitWarning string
}

// register sets the claims. One that was there before keeps its entry.
func (r *registry) register(reconcilers []*Reconciler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.claims
	r.claims = nil
	for _, each := range reconcilers {
		e := &entry{status: Status{State: Waiting}}
		e.volume, e.dir = each.record.reservation()
		if i := slices.IndexFunc(before, func(old *entry) bool { return old.claim.Key() == each.claim.Key() }); i >= 0 {
			e = before[i]
		}
		e.claim, e.status.Claim, each.entry = each.claim, each.claim.Name, e
		r.claims = append(r.claims, e)
	}
	r.announce()
}

func (r *registry) announce() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// excludes reports whether two claims must keep to different volumes.
func (e *entry) excludes(other *entry) bool {
	return e != other && (!e.claim.Kops || !other.claim.Kops)
}

// takenFrom returns the volumes that other claims have reserved.
func (r *registry) takenFrom(own *entry) map[volume.ID]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := map[volume.ID]bool{}
	for _, e := range r.claims {
		if own.excludes(e) && e.volume != own.volume {
			taken[e.volume] = true
		}
	}
	return taken
}

// reserve gives a claim a volume and a directory that no other claim has.
func (r *registry) reserve(own *entry, id volume.ID, dir string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.claims {
		if !own.excludes(e) || e.dir == "" {
			continue
		} else if e.volume == id && id != "" {
			return problem.Unavailable.Errorf("the claim %q has just taken %s", e.claim.Name, id)
		} else if err := checkApart(dir, e.claim.Name, e.dir); err != nil {
			return err
		}
	}
	own.volume, own.dir = id, dir
	return nil
}

// restore makes a claim's reservation that of its record.
func (r *registry) restore(own *entry, saved record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	own.volume, own.dir = saved.reservation()
}

func (r *registry) release(own *entry) { r.restore(own, record{}) }

// bind tells a claim's followers which member it holds.
func (r *registry) bind(own *entry, member string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if own.member != member {
		close(r.binding)
		own.member, r.binding = member, make(chan struct{})
	}
}

// set changes a field of an entry, and announces that if its value is new.
func set[T comparable](r *registry, field *T, value T) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if changed, *field = *field != value, value; changed {
		r.announce()
	}
	return changed
}

// MembersChanged returns a channel that is closed when any claim's member next changes.
func (m *Manager) MembersChanged() <-chan struct{} {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	return m.registry.binding
}

// HasMember reports whether the claim with this name holds a volume, for its followers to pair with.
func (m *Manager) HasMember(name string) bool { return m.registry.memberOf(name) != "" }

func (r *registry) memberOf(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.claims {
		if e.claim.Name == name {
			return e.member
		}
	}
	return ""
}

// leaderOf names the claim that must have its volume before this one attaches its own, if there is one. Otherwise two hosts could each take
// one of a service's volumes, and wait for the other without end. Outside a pair, it is the first claim that shares a unit.
func (r *registry) leaderOf(claim Claim) string {
	if claim.PairWith != "" {
		return claim.PairWith
	}
	for _, other := range r.all() {
		if other.Key() == claim.Key() {
			break
		} else if other.PairWith == "" && claim.relationTo(other) == stale.SameService {
			return other.Name
		}
	}
	return ""
}

func (r *registry) partnersOf(claim Claim) (partners []Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.claims {
		if e.claim.Name == claim.PairWith || e.claim.PairWith == claim.Name {
			partners = append(partners, e.claim)
		}
	}
	return partners
}

// all returns the host's claims.
func (r *registry) all() (claims []Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.claims {
		claims = append(claims, e.claim)
	}
	return claims
}

// queueUnits notes that units are to be started.
func (r *registry) queueUnits(units []host.Unit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toStart = append(r.toStart, units...)
}

// queuedUnits returns those of the units that are still to be started.
func (r *registry) queuedUnits(units []host.Unit) []host.Unit {
	r.mu.Lock()
	defer r.mu.Unlock()
	return keep(units, func(unit host.Unit) bool { return slices.Contains(r.toStart, unit) })
}

// takeUnits removes from the queue, and returns, those of the units whose claims are all mounted.
func (r *registry) takeUnits(units []host.Unit, isMounted func(dir string) bool) []host.Unit {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := keep(units, func(unit host.Unit) bool {
		return slices.Contains(r.toStart, unit) && !slices.ContainsFunc(r.claims, func(e *entry) bool { return slices.Contains(e.claim.Units, unit) && !isMounted(e.dir) })
	})
	r.toStart = slices.DeleteFunc(r.toStart, func(unit host.Unit) bool { return slices.Contains(ready, unit) })
	return ready
}
