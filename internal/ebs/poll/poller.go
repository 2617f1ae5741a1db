// Package poll merges the reads and waits of one Describe action into few calls.
package poll

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// MaxBatch is EC2's limit on the filter values of one call.
	MaxBatch = 200
	// FetchTimeout bounds one fetch, with its retries.
	FetchTimeout = 30 * time.Second

	// A watch saves polls while its change is unlikely, and spends them once it is likely.
	// These are the most that can be saved, in seconds of polling at the full rate.
	maxSaved, maxSavedWhileIdle = 4, 2
)

// A Poller serves every read and watch of one Describe action.
// It makes no call, and has no goroutine, while nobody waits.
//
// Keys in one group can share a call. A group has one call in flight at a time,
// and a caller is answered only by a call that began after it asked, so an older
// answer never overtakes a newer one.
type Poller[K comparable, V any] struct {
	life  context.Context
	fetch func(context.Context, []K) (map[K]V, error)
	group func(K) string
	wake  chan struct{}

	mu           sync.Mutex
	limiter      *rate.Limiter
	idleBurst    int
	lastDue      time.Time // when a call was last due
	pending      map[*request[K, V]]struct{}
	inFlight     map[string]bool
	running      bool
	limitedUntil time.Time // set while the scheduler waits for the limiter
}

type request[K comparable, V any] struct {
	ctx    context.Context
	key    K
	due    time.Time
	poll   bool // part of a watch, not a single read
	answer chan Result[V]
}

// Result is EC2's answer for one key.
type Result[V any] struct {
	Value V
	Found bool
	Began time.Time // when the call began
	Err   error
}

// New makes a poller that averages at most pollRate polls a second over any minute.
// fetch reads keys of one group, and leaves out those that do not exist.
func New[K comparable, V any](life context.Context, pollRate float64,
	fetch func(context.Context, []K) (map[K]V, error), group func(K) string,
) *Poller[K, V] {
	return &Poller[K, V]{
		life: life, fetch: fetch, group: group,
		limiter:   rate.NewLimiter(rate.Limit(pollRate*(60-maxSaved)/60), max(1, int(pollRate*maxSaved))),
		idleBurst: max(1, int(pollRate*maxSavedWhileIdle)),
		wake:      make(chan struct{}, 1),
		pending:   map[*request[K, V]]struct{}{},
		inFlight:  map[string]bool{},
	}
}

type repeatedKey struct{}

// Repeated has each [Poller.Read] with the context count as a poll.
func Repeated(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatedKey{}, true)
}

// IsRepeated reports whether the context came from [Repeated].
func IsRepeated(ctx context.Context) bool { return ctx.Value(repeatedKey{}) != nil }

// Read reads once, as soon as it can.
func (p *Poller[K, V]) Read(ctx context.Context, key K) Result[V] {
	return p.submit(&request[K, V]{ctx: ctx, key: key, due: time.Now(), poll: IsRepeated(ctx)})
}

// Poll reads when due, or with any earlier call.
func (p *Poller[K, V]) Poll(ctx context.Context, key K, due time.Time) Result[V] {
	return p.submit(&request[K, V]{ctx: ctx, key: key, due: due, poll: true})
}

func (p *Poller[K, V]) submit(r *request[K, V]) Result[V] {
	if err := r.ctx.Err(); err != nil {
		return Result[V]{Err: err}
	}
	r.answer = make(chan Result[V], 1)
	p.add(r)
	select {
	case answer := <-r.answer:
		return answer
	case <-r.ctx.Done():
		p.update(func() { delete(p.pending, r) })
		return Result[V]{Err: r.ctx.Err()}
	}
}

func (p *Poller[K, V]) add(r *request[K, V]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending[r] = struct{}{}
	switch now := time.Now(); {
	case !p.running:
		p.running = true
		if burst := p.limiter.Burst(); now.Sub(p.lastDue) > maxSavedWhileIdle*time.Second {
			// Drop the savings of an idle time, so that many new watches do not begin with a flood of polls.
			p.limiter.SetBurstAt(now, p.idleBurst)
			p.limiter.SetBurstAt(now, burst)
		}
		go p.run()
	case !now.Before(p.limitedUntil): // until then, new requests change nothing
		p.wakeScheduler()
	}
}

// update changes the shared state and wakes the scheduler.
func (p *Poller[K, V]) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.wakeScheduler()
}

func (p *Poller[K, V]) wakeScheduler() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Poller[K, V]) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wait, idle := p.dispatch(time.Now())
		if idle {
			return
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-p.wake:
		}
	}
}

// dispatch starts a call if one is due and the limiter allows it, and says when to poll again.
func (p *Poller[K, V]) dispatch(now time.Time) (wait time.Duration, idle bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limitedUntil = time.Time{}
	if len(p.pending) == 0 {
		p.running = false
		return 0, true
	}
	wait = time.Hour
	polling := false
	overdue := map[string]time.Duration{}
	for r := range p.pending {
		polling = polling || r.poll
		switch group := p.group(r.key); {
		case p.inFlight[group]:
		case r.due.After(now):
			wait = min(wait, r.due.Sub(now))
		default:
			overdue[group] = max(overdue[group], now.Sub(r.due))
		}
	}
	if len(overdue) == 0 {
		return wait, false
	}
	// Single reads are not polling: alone, only the action's own rate limit holds them back.
	if p.lastDue = now; !p.limiter.AllowN(now, 1) && polling {
		wait = time.Duration((1-p.limiter.TokensAt(now))/float64(p.limiter.Limit())*float64(time.Second)) + time.Microsecond
		p.limitedUntil = now.Add(wait)
		return wait, false
	}
	// The group that has kept a caller waiting longest goes first, so a busy group starves no other.
	group := slices.MaxFunc(slices.Sorted(maps.Keys(overdue)), func(a, b string) int { return cmp.Compare(overdue[a], overdue[b]) })
	p.inFlight[group] = true
	go p.call(group, p.takeBatch(group))
	return 0, false
}

func (p *Poller[K, V]) takeBatch(group string) []*request[K, V] {
	var batch []*request[K, V]
	for r := range p.pending {
		if p.group(r.key) == group {
			batch = append(batch, r)
		}
	}
	slices.SortFunc(batch, func(a, b *request[K, V]) int { return a.due.Compare(b.due) })
	batch = batch[:min(len(batch), MaxBatch)]
	for _, r := range batch {
		delete(p.pending, r)
	}
	return batch
}

func (p *Poller[K, V]) call(group string, batch []*request[K, V]) {
	// The call serves many, so it outlives the first caller, but joins that caller's trace.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(batch[0].ctx), FetchTimeout)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()

	keys := map[K]struct{}{}
	for _, r := range batch {
		keys[r.key] = struct{}{}
	}
	began := time.Now()
	values, err := p.fetch(ctx, slices.Collect(maps.Keys(keys)))
	for _, r := range batch {
		value, found := values[r.key]
		r.answer <- Result[V]{Value: value, Found: found, Began: began, Err: err}
	}
	p.update(func() { delete(p.inFlight, group) })
}
