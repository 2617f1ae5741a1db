package sim

import (
	"cmp"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// event is a change that EC2 has yet to make. Events are data, so that any
// process can apply one that another scheduled.
type event struct {
	Number   uint64
	At       time.Time
	Kind     eventKind
	ID       string
	Instance string `json:",omitempty"`
	Serial   uint64 `json:",omitempty"` // of the attachment or instance change that it belongs to
}

type eventKind string

const (
	created         eventKind = "created"
	vanished        eventKind = "vanished"
	attached        eventKind = "attached"
	diskArrived     eventKind = "disk-arrived"
	detached        eventKind = "detached"
	modified        eventKind = "modified"
	diskResized     eventKind = "disk-resized"
	optimized       eventKind = "optimized"
	snapshotted     eventKind = "snapshotted"
	instanceSettled eventKind = "instance-settled"
	instanceDropped eventKind = "instance-dropped"
	tokenExpired    eventKind = "token-expired"
	forgotten       eventKind = "forgotten"
)

func (c *Cloud) after(delay time.Duration, e event) {
	e.Number, e.At = c.next("event"), c.now.Add(max(delay, 0))
	c.events.put(e.key(), e)
}

func (e event) key() string { return strconv.FormatUint(e.Number, 10) }

func (e event) before(other event) bool {
	return cmp.Or(e.At.Compare(other.At), cmp.Compare(e.Number, other.Number)) < 0
}

// advance applies the events that are due, each at its scheduled time, so that
// the result does not depend on when advance is called.
func (c *Cloud) advance(now time.Time) {
	for e, ok := c.queue.Min(); ok && !e.At.After(now); e, ok = c.queue.Min() {
		c.queue.PopMin()
		if _, pending := c.events.rows[e.key()]; pending {
			c.events.remove(e.key())
			c.now = e.At
			c.applyEvent(e)
		}
	}
	c.now = now
}

func (c *Cloud) applyEvent(e event) {
	switch e.Kind {
	case created:
		c.finishCreate(e.ID)
	case vanished:
		c.removeVolume(e.ID)
	case attached, diskArrived, detached:
		c.moveAttachment(e)
	case modified, diskResized, optimized:
		c.moveModification(e)
	case snapshotted:
		c.finishSnapshot(e.ID)
	case instanceSettled:
		c.settleInstance(e)
	case instanceDropped:
		write(c, c.instances, e.ID, nil)
	case tokenExpired:
		c.tokens.remove(e.ID)
	case forgotten:
		c.volumes.remove(e.ID)
		c.snapshots.remove(e.ID)
		c.instances.remove(e.ID)
	}
}

const longestDelay = float64(1000 * time.Hour)

// delay draws how long the next transition of a kind takes. Each kind has its
// own sequence, so the n-th create takes as long however clients behave.
func (c *Cloud) delay(kind eventKind, median time.Duration) time.Duration {
	normal := c.random(string(kind), c.next(string(kind))).NormFloat64()
	return time.Duration(min(float64(median)*math.Exp(c.settings().Sigma*normal), longestDelay))
}

func (c *Cloud) random(stream string, n uint64) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(strconv.FormatUint(n, 10) + stream))
	return rand.New(rand.NewPCG(c.settings().Seed, hash.Sum64()))
}
