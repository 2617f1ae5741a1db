//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
)

const (
	soloVolumes = 20

	burstVolumes   = 200
	burstInstances = 20
	burstWorkers   = 100

	idleSpell     = 10 * time.Second
	maxPollRate   = 5
	maxMillicores = 50
)

var burstOfLives = inWaves(burstWorkers, lifeSteps...)

// solo measures one volume at a time, from a cold start.
func solo(ctx context.Context, b bench) ([]table, error) {
	return sideBySide([]delays{realistic, usualDelays, otherDelays}, func(d delays) (table, error) {
		c, err := compete(b, func(driver driver, seed uint64) (outcome, error) {
			return b.runController(ctx, driver, d.settings(seed), oneAtATime, soloVolumes)
		})
		if err != nil {
			return table{}, err
		}
		return table{"One at a time, " + d.String(), peerAndBerth, append([]row{
			c.row("Median lag", seconds, d.goal(ratio(1, 5), ratio(1, 6)), byStep(lag, 0.5)...),
			c.row("p99 lag", seconds, ratio(1, 1), byStep(lag, 0.99)...),
		}, apiRows(c)...)}, nil
	})
}

// burst measures many volumes at once, under AWS's default limits.
func burst(ctx context.Context, b bench) ([]table, error) {
	return sideBySide([]delays{realistic, usualDelays, otherDelays}, func(d delays) (table, error) {
		c, err := compete(b, func(driver driver, seed uint64) (outcome, error) {
			return b.runController(ctx, driver, d.settings(seed), burstOfLives, burstVolumes)
		})
		if err != nil {
			return table{}, err
		}
		return table{fmt.Sprintf("%d volumes, %s", burstVolumes, d), peerAndBerth, append([]row{
			c.row("Median notice", seconds, d.goal(ratio(1, 1), ratio(1, 5)), byStep(notice, 0.5)...),
			c.row("p99 notice", seconds, d.goal(ratio(1, 1), ratio(1, 8)), byStep(notice, 0.99)...),
			c.row("Throttled calls", count, ratio(1, 10), outcome.throttled),
			c.row("Wall time", wholeSeconds, ratio(1, 1), outcome.wallSeconds),
			c.row("… as a multiple of what the buckets force", average, goal{}, func(o outcome) float64 { return o.wallSeconds() / o.forcedSeconds(false) }),
			c.row("… and of what they and the cloud's own times force", average, atMost(1.1), func(o outcome) float64 { return o.wallSeconds() / o.forcedSeconds(true) }),
			c.row("Peak resident memory", mebibytes, ratio(1, 1), func(o outcome) float64 { return o.peakMiB }),
			c.row("… of it the program's file", mebibytes, goal{}, func(o outcome) float64 { return o.fileMiB }),
			c.row("CPU, average", millicores, atMost(maxMillicores), outcome.millicores),
		}, apiRows(c)...)}, nil
	})
}

func (d delays) goal(ifRealistic, ifPlain goal) goal {
	if d.realistic {
		return ifRealistic
	}
	return ifPlain
}

// runController puts a new controller through a workload, then watches it do nothing.
func (b bench) runController(ctx context.Context, d driver, settings sim.Settings, work workload, volumes int) (o outcome, err error) {
	t, err := b.newTrial(ctx, d, settings)
	if err != nil {
		return o, err
	}
	defer t.end(&err)
	instances, err := t.addInstances(burstInstances)
	if err == nil && settings.EncryptByDefault {
		err = t.useKey(ctx)
	}
	if err != nil {
		return o, err
	}
	if o, err = t.measure(ctx, work, newClaims("bench", volumes, instances)); err != nil {
		return o, fmt.Errorf("%s, seed %d: %w", d.name, settings.Seed, err)
	}
	before := t.tally()
	err = pause.For(ctx, idleSpell)
	o.idleCalls = t.tally().less(before).sum().Total
	return o, err
}

func lag(t timing) float64    { return t.lag }
func notice(t timing) float64 { return t.notice }

// byStep gives a quantile for each step that waits.
func byStep(of func(timing) float64, q float64) []func(outcome) float64 {
	return each(waitingSteps, func(s step) func(outcome) float64 {
		return func(o outcome) float64 { return quantile(each(o.timings[s.name], of), q) }
	})
}

func pollRateRow(c contest[outcome]) row {
	return c.worstRow("Calls a second, busiest Describe", average, atMost(maxPollRate), outcome.pollRate)
}

func apiRows(c contest[outcome]) []row {
	rows := []row{
		pollRateRow(c),
		c.worstRow("Calls while idle", count, atMost(0), func(o outcome) float64 { return float64(o.idleCalls) }),
		c.row("API calls per volume", average, goal{}, outcome.callsPerVolume),
	}
	actions := tally{}
	for _, o := range slices.Concat(c.berth, c.peer) {
		maps.Copy(actions, o.calls)
	}
	for _, action := range slices.Sorted(maps.Keys(actions)) {
		r := c.row("… "+action, average, goal{}, func(o outcome) float64 { return float64(o.calls[action].Total) / float64(o.volumes) })
		if r.baseline.sum()+r.subject.sum() > 0 {
			rows = append(rows, r)
		}
	}
	return rows
}
