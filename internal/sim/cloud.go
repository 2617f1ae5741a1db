// Package sim is a local AWS: EC2's volumes, KMS and instance metadata, over
// their real wire protocols, with real loop devices for disks.
//
// [New] makes a cloud in memory and [Open] one in a directory. Clients reach it
// through [Cloud.Serve] or, with no socket, [Cloud.Transport]. Tests steer it
// with [Cloud.Configure] and [Cloud.Inject], and check it with [Cloud.Volume]
// and similar methods, which never lag. Wherever a method takes an instance, its name
// or its ID will do.
//
// The package shares no code with the rest of Berth, so that one mistake
// cannot hide in both.
package sim

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

// Where the simulated account lives. The default instances are in Zone.
const (
	Account   = "123456789012"
	Region    = "us-east-1"
	Zone      = "us-east-1a"
	OtherZone = "us-east-1b"
)

// Cloud is one account in one region. Its methods are safe for concurrent use.
type Cloud struct {
	mu sync.Mutex
	state
	now time.Time // of the current request or event

	journal       *journal // nil in memory
	disks         *disks   // nil in memory
	timer         *time.Timer
	closed        bool
	backgroundErr error // the first failure that had no caller to return to

	// These belong to the process, not to the directory.
	limiters    map[string]*rate.Limiter
	calls       map[string]Calls
	reads       uint64
	transitions map[string][]Transition
}

// New returns a cloud in memory, with no disks. It needs no root and starts no
// goroutine, so it works inside a testing/synctest bubble. Equal seeds give
// equal IDs.
func New(settings Settings) *Cloud {
	c := newCloud()
	c.transitions = map[string][]Transition{}
	c.now = time.Now()
	c.populate(settings, fmt.Sprint(settings.Seed))
	return c
}

// Open returns the cloud kept in dir, making it if need be. Any number of
// processes may have it open at once. As root, attachments get real disks.
func Open(dir string) (*Cloud, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	c := newCloud()
	c.journal, c.disks = &journal{dir: dir}, newDisks(dir)
	if err := c.transact(func() error { return nil }); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func newCloud() *Cloud {
	c := &Cloud{limiters: map[string]*rate.Limiter{}, calls: map[string]Calls{}}
	c.clear()
	return c
}

// Close ends this process's use of the cloud, and returns any failure met in
// the background. Volumes and disks stay; see [Reset].
func (c *Cloud) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.journal != nil {
		c.journal.close()
	}
	return c.backgroundErr
}

// transact runs change on the present state, under a lock that all processes share. What
// it changed is saved before any disk follows, so that if this process dies
// the next one knows what is left to do.
func (c *Cloud) transact(change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if c.journal == nil {
		return c.step(change)
	}
	unlock, err := lockDir(c.journal.dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.load(); err != nil {
		return err
	}
	if c.disks.canPlug {
		c.report(guest.Thaw(filepath.Join(c.disks.dir, frozenName)))
	}
	outcome := c.step(change)
	if err := c.journal.append(c.tables()); err != nil {
		return err
	}
	c.report(c.reconcileDisks())
	c.report(c.journal.compact(c.tables()))
	c.resetTimer()
	return outcome
}

var errClosed = errors.New("the simulator is closed")

func (c *Cloud) step(change func() error) error {
	now := time.Now()
	c.advance(now)
	err := change()
	c.advance(now)
	return err
}

func (c *Cloud) load() error {
	if err := c.journal.catchUp(c.clear, c.tables); err != nil {
		return err
	}
	if _, ok := c.accounts.rows[Account]; !ok {
		// Random IDs: file systems are stamped with them, and XFS refuses duplicate UUIDs.
		c.now = time.Now()
		c.populate(Settings{}, rand.Text())
	}
	return nil
}

// resetTimer makes events happen on time even when no calls arrive. The wait is
// capped so as to notice events that other processes have scheduled.
func (c *Cloud) resetTimer() {
	wait := 200 * time.Millisecond
	if next, ok := c.queue.Min(); ok {
		wait = min(wait, time.Until(next.At))
	}
	if c.timer == nil {
		c.timer = time.AfterFunc(wait, func() { c.view(func() {}) })
		return
	}
	c.timer.Reset(wait)
}

// view runs read on the present state. A failure to load it surfaces in Close.
func (c *Cloud) view(read func()) {
	err := c.transact(func() error { read(); return nil })
	if err != nil && !errors.Is(err, errClosed) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report(err)
	}
}

func (c *Cloud) report(err error) {
	if err == nil {
		return
	}
	slog.Warn("the simulator failed", "error", err)
	if c.backgroundErr == nil {
		c.backgroundErr = err
	}
}

// next counts things of one kind, across processes.
func (c *Cloud) next(kind string) uint64 {
	n := c.counters.rows[kind] + 1
	c.counters.put(kind, n)
	return n
}

func (c *Cloud) newID(prefix string) string {
	return idFrom(prefix, fmt.Sprint(c.account().Salt, "/", c.next(prefix)))
}

func idFrom(prefix, text string) string {
	sum := sha256.Sum256([]byte(prefix + text))
	return fmt.Sprintf("%s-0%x", prefix, sum[:8])
}

func arn(kind, id string) string {
	if kind == "snapshot" {
		return "arn:aws:ec2:" + Region + "::snapshot/" + id
	}
	return "arn:aws:ec2:" + Region + ":" + Account + ":" + kind + "/" + id
}

// Tags are a resource's tags.
type Tags map[string]string

func (t Tags) clone() Tags {
	clone := Tags{}
	maps.Copy(clone, t)
	return clone
}
