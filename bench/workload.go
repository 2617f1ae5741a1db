//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
)

// delays are the medians of EC2's own transitions. With realistic, volumes are encrypted, and reads lag and go back in time.
type delays struct {
	create, attach, detach time.Duration
	realistic              bool
}

var (
	realistic   = delays{2 * time.Second, 1500 * time.Millisecond, 4 * time.Second, true}
	usualDelays = delays{2 * time.Second, 1500 * time.Millisecond, 4 * time.Second, false}
	otherDelays = delays{1500 * time.Millisecond, 4 * time.Second, 8 * time.Second, false}
)

func (d delays) String() string {
	if d.realistic {
		return "realistic"
	}
	return fmt.Sprintf("plain, delays of %g, %g and %g s", d.create.Seconds(), d.attach.Seconds(), d.detach.Seconds())
}

func (d delays) settings(seed uint64) sim.Settings {
	s := sim.Settings{
		Seed: seed, Latency: 50 * time.Millisecond, Throttle: true,
		Create: d.create, Attach: d.attach, Detach: d.detach, Sigma: 0.4,
	}
	if d.realistic {
		s.EncryptByDefault, s.ReadLag, s.Flicker = true, 500*time.Millisecond, true
		s.Modify, s.Optimize, s.Snapshot = 3*time.Second, time.Hour, 5*time.Second
	}
	return s
}

// A step is a CSI call, with the states that begin and end the cloud's part in it.
type step struct {
	name         string
	by           caller
	call         func(*trial, context.Context, *claim) error
	begins, ends sim.State
}

var (
	waitingSteps = []step{
		{"create", provisioner, (*trial).create, sim.Creating, sim.Available},
		{"attach", attacher, (*trial).attach, sim.Attaching, sim.Attached},
		{"detach", attacher, (*trial).detach, sim.Detaching, sim.Detached},
	}
	deleteStep = step{"delete", provisioner, (*trial).delete, sim.Deleting, sim.Deleting}
	lifeSteps  = append(slices.Clone(waitingSteps), deleteStep)
)

// timing is what one step took, in seconds.
type timing struct {
	lag    float64 // the call's time less the cloud's own
	notice float64 // from the change becoming true to the call's return
	// began and cloud are the cloud's own part.
	began time.Time
	cloud float64
}

func (t *trial) take(ctx context.Context, s step, c *claim) (timing, error) {
	called := time.Now()
	if err := s.by.call(ctx, func(ctx context.Context) error { return s.call(t, ctx, c) }); err != nil {
		return timing{}, fmt.Errorf("%s %s: %w", s.name, c.name, err)
	}
	returned := time.Now()
	return s.timing(called, returned, t.cloud.Transitions(c.id))
}

// timing fails if the driver reported a success that was not yet true.
func (s step) timing(called, returned time.Time, truth []sim.Transition) (timing, error) {
	find := func(state sim.State) int {
		return slices.IndexFunc(truth, func(t sim.Transition) bool { return t.State == state })
	}
	began, ended := find(s.begins), find(s.ends)
	if began < 0 || ended < 0 || truth[ended].At.After(returned) {
		return timing{}, fmt.Errorf("%s succeeded before the volume was %s", s.name, s.ends)
	}
	cloud := truth[ended].At.Sub(truth[began].At)
	return timing{lag: (returned.Sub(called) - cloud).Seconds(), notice: returned.Sub(truth[ended].At).Seconds(), began: truth[began].At, cloud: cloud.Seconds()}, nil
}

// An outcome is all that one trial measured.
type outcome struct {
	volumes int
	timings map[string][]timing // by step
	wall    time.Duration
	waiting time.Duration // the part of wall before the deletes
	calls   tally
	usage
	idleCalls int
}

// A workload takes claims through their lives, and fills in the timings and waiting.
type workload func(context.Context, *trial, []*claim, *outcome) error

// oneAtATime finishes each volume's life before it begins the next.
func oneAtATime(ctx context.Context, t *trial, claims []*claim, o *outcome) error {
	began := time.Now()
	for _, c := range claims {
		for _, s := range lifeSteps {
			took, err := t.take(ctx, s, c)
			if err != nil {
				return err
			}
			o.timings[s.name] = append(o.timings[s.name], took)
		}
	}
	o.waiting = time.Since(began)
	return nil
}

// inWaves takes every volume through one step before any takes the next.
func inWaves(workers int, steps ...step) workload {
	return func(ctx context.Context, t *trial, claims []*claim, o *outcome) error {
		for _, s := range steps {
			began := time.Now()
			timings, err := withWorkers(ctx, workers, claims, func(ctx context.Context, c *claim) (timing, error) { return t.take(ctx, s, c) })
			if err != nil {
				return err
			}
			if o.timings[s.name] = timings; s.name != deleteStep.name {
				o.waiting += time.Since(began)
			}
		}
		return nil
	}
}

func (t *trial) measure(ctx context.Context, work workload, claims []*claim) (o outcome, err error) {
	o = outcome{volumes: len(claims), timings: map[string][]timing{}}
	before, began := t.tally(), time.Now()
	if err := work(ctx, t, claims, &o); err != nil {
		return o, err
	}
	o.wall, o.calls = time.Since(began), t.tally().less(before)
	o.usage, err = t.usage()
	return o, err
}

// A tally counts API calls by action.
type tally map[string]sim.Calls

func (t *trial) tally() tally { return t.cloud.Calls() }

func (t tally) less(other tally) tally {
	rest := tally{}
	for action, calls := range t {
		rest[action] = sim.Calls{Total: calls.Total - other[action].Total, Throttled: calls.Throttled - other[action].Throttled}
	}
	return rest
}

func (t tally) sum() (sum sim.Calls) {
	for _, calls := range t {
		sum.Total, sum.Throttled = sum.Total+calls.Total, sum.Throttled+calls.Throttled
	}
	return sum
}

// pollRate is the average rate of the busiest Describe action while volumes waited.
func (o outcome) pollRate() float64 {
	most := 0
	for action, calls := range o.calls {
		if strings.HasPrefix(action, "Describe") {
			most = max(most, calls.Total)
		}
	}
	return float64(most) / o.waiting.Seconds()
}

func (o outcome) wallSeconds() float64    { return o.wall.Seconds() }
func (o outcome) millicores() float64     { return 1000 * o.cpu.Seconds() / o.wall.Seconds() }
func (o outcome) throttled() float64      { return float64(o.calls.sum().Throttled) }
func (o outcome) callsPerVolume() float64 { return float64(o.calls.sum().Total) / float64(o.volumes) }

// forcedSeconds is how long the steps of [inWaves] take if each call is sent the moment that its token bucket allows, and costs
// nothing. With the cloud's own times, each wave also lasts until its last volume is done, and no driver can be faster.
func (o outcome) forcedSeconds(withCloud bool) (total float64) {
	for _, s := range lifeSteps {
		bucket, wave := sim.BucketOf(strings.ToUpper(s.name[:1])+s.name[1:]+"Volume"), 0.0
		for i, t := range slices.SortedFunc(slices.Values(o.timings[s.name]), func(a, b timing) int { return a.began.Compare(b.began) }) {
			done := max(0, float64(i+1-bucket.Size)/bucket.Refill)
			if withCloud {
				done += t.cloud
			}
			wave = max(wave, done)
		}
		total += wave
	}
	return total
}
