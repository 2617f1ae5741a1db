package poll

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
)

// The bounds on the time between two polls of one watch.
const (
	MinInterval = 100 * time.Millisecond
	MaxInterval = 2 * time.Second
)

const (
	// minWindow is the least time for which a watch polls at full speed.
	minWindow = 5 * time.Second

	// latestWindowStart keeps a run of very slow changes from hiding the quick ones after it.
	latestWindowStart = 4 * MaxInterval

	maxSamples = 32
	minSamples = 2
)

// A LatencyEstimate remembers how long one kind of change has lately taken.
type LatencyEstimate struct {
	mu     sync.Mutex
	recent []time.Duration
}

func (e *LatencyEstimate) learn(took time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recent = append(e.recent, took)
	e.recent = e.recent[max(0, len(e.recent)-maxSamples):]
}

// window returns the span of ages in which a change is likely to finish.
func (e *LatencyEstimate) window() window {
	if e == nil {
		return window{closes: minWindow}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.recent) < minSamples {
		return window{closes: 2 * minWindow}
	}
	sorted := slices.Sorted(slices.Values(e.recent))
	return window{opens: min(sorted[len(sorted)/8], latestWindowStart), closes: max(2*sorted[len(sorted)-1], minWindow)}
}

type window struct{ opens, closes time.Duration }

// nextPoll gives the age at which to poll again, after a poll at the given age.
// Two polls before the window catch an early finish, and let the estimate learn that EC2 got faster.
func (w window) nextPoll(last time.Duration) time.Duration {
	for _, early := range []time.Duration{w.opens / 2, w.opens * 3 / 4, w.opens} {
		if last < early {
			return early
		}
	}
	return last + min(max((last-w.closes)/10, MinInterval), MaxInterval)
}

// A Watch polls one thing again and again, most often when its change is likely to finish.
type Watch[K comparable, V any] struct {
	poller   *Poller[K, V]
	key      K
	estimate *LatencyEstimate // may be nil
	window   window
	longest  time.Duration // between two polls
	Began    time.Time

	polls          int
	previous, last time.Duration // ages at the two latest polls
}

// Watch begins a watch. The estimate may be nil.
func (p *Poller[K, V]) Watch(key K, e *LatencyEstimate) *Watch[K, V] {
	return &Watch[K, V]{poller: p, key: key, estimate: e, window: e.window(), longest: time.Hour, Began: time.Now()}
}

// AtLeastEvery limits the time between two polls, as far as the poller's rate allows.
func (w *Watch[K, V]) AtLeastEvery(interval time.Duration) *Watch[K, V] {
	w.longest = interval
	return w
}

// Next returns the next result. It waits out an outage, and fails only if EC2
// refuses the read or the context ends.
func (w *Watch[K, V]) Next(ctx context.Context) (Result[V], error) {
	due := w.Began.Add(min(w.window.nextPoll(w.last), w.last+w.longest))
	if w.polls == 0 && w.window.opens == 0 {
		due = w.Began
	}
	var outage error
	for {
		v := w.poller.Poll(ctx, w.key, due)
		switch {
		case v.Err == nil:
			w.polls++
			w.previous, w.last = w.last, v.Began.Sub(w.Began)
			return v, nil
		case ctx.Err() != nil && outage != nil:
			return v, outage
		case ctx.Err() != nil, problem.KindOf(v.Err) != problem.Unavailable:
			return v, v.Err
		case outage == nil:
			progress.Notef(ctx, "still waiting: %v", v.Err)
		}
		outage, due = v.Err, time.Now().Add(MaxInterval/2)
	}
}

// Finished tells the estimate that the change came between the two latest polls.
func (w *Watch[K, V]) Finished() { w.estimate.learn((w.previous + w.last) / 2) }
