package sim

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

// Volume returns a volume's current state, with no read lag.
func (c *Cloud) Volume(id string) (v Volume, ok bool) {
	c.view(func() { v, ok = c.volumes.get(id) })
	return v, ok
}

// Volumes lists the volumes that exist now, by ID.
func (c *Cloud) Volumes() (volumes []Volume) {
	c.view(func() { volumes = c.volumes.having(term{}) })
	return volumes
}

// Snapshots lists the snapshots that truly exist, by ID.
func (c *Cloud) Snapshots() (snapshots []Snapshot) {
	c.view(func() { snapshots = c.snapshots.having(term{}) })
	return snapshots
}

// Instance returns an instance's current state, with no read lag.
func (c *Cloud) Instance(instance string) (i Instance, err error) {
	err = c.transact(func() (err error) {
		i, err = c.findInstance(instance)
		return err
	})
	return i, err
}

// Instances lists the instances, by ID.
func (c *Cloud) Instances() (instances []Instance) {
	c.view(func() { instances = c.instances.having(term{}) })
	return instances
}

// File returns the file that holds a volume's or snapshot's data; "" in memory.
func (c *Cloud) File(id string) string {
	if c.disks == nil {
		return ""
	}
	return c.disks.file(id)
}

// Guest returns an instance's view of its disks.
func (c *Cloud) Guest(instance string) (*guest.Guest, error) {
	if c.disks == nil {
		return nil, errors.New("a cloud in memory has no disks")
	}
	i, err := c.Instance(instance)
	if err != nil {
		return nil, err
	}
	return c.disks.guest(i)
}

// Calls counts the calls of one action that this process answered.
type Calls struct{ Total, Throttled int }

// MetadataCalls is the action under which metadata requests are counted.
const MetadataCalls = "Metadata"

// Calls returns the counts by action, such as "AttachVolume".
func (c *Cloud) Calls() map[string]Calls {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// Transition is the moment at which a state became true.
type Transition struct {
	At       time.Time
	State    State
	Instance string // set for an attachment's state
	// Recorded is when the simulator had done the work for it, such as the copy of a new volume's data.
	Recorded time.Time
}

// KeepTransitions makes a cloud in a directory record transitions from now on,
// as one in memory always does. The record only grows.
func (c *Cloud) KeepTransitions() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transitions == nil {
		c.transitions = map[string][]Transition{}
	}
}

// Transitions lists, oldest first, the states that an instance, a snapshot or
// a volume has entered, with those of the volume's attachments and
// modifications. The times are exact for changes that this process made.
func (c *Cloud) Transitions(id string) (transitions []Transition) {
	c.view(func() { transitions = slices.Clone(c.transitions[id]) })
	return transitions
}

func (c *Cloud) noteTransitions(id string, before, now []Transition) {
	if c.transitions == nil {
		return
	}
	var entered []Transition
	for _, old := range before {
		if old.Instance != "" && !slices.ContainsFunc(now, func(t Transition) bool { return t.Instance == old.Instance }) {
			entered = append(entered, Transition{State: Detached, Instance: old.Instance})
		}
	}
	if len(now) == 0 && len(before) > 0 {
		entered = append(entered, Transition{State: Deleted})
	}
	for _, t := range append(entered, now...) {
		if !slices.Contains(before, t) {
			t.At, t.Recorded = c.now, time.Now()
			c.transitions[id] = append(c.transitions[id], t)
		}
	}
}

func (v *Volume) states() []Transition {
	if v == nil {
		return nil
	}
	states := []Transition{{State: v.State}}
	if v.Modification.State != "" {
		states = append(states, Transition{State: v.Modification.State})
	}
	for _, a := range v.Attachments {
		states = append(states, Transition{State: a.State, Instance: a.Instance})
	}
	return states
}

func (s *Snapshot) states() []Transition {
	if s == nil {
		return nil
	}
	return []Transition{{State: s.State}}
}

func (i *Instance) states() []Transition {
	if i == nil {
		return nil
	}
	return []Transition{{State: i.State}}
}
