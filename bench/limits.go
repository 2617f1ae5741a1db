//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
)

const raisedLimits = 10

// raised repeats the burst in an account with higher limits, of which no driver is told.
func raised(ctx context.Context, b bench) ([]table, error) {
	c, err := compete(b, func(d driver, seed uint64) (outcome, error) {
		settings := usualDelays.settings(seed)
		settings.RateMultiplier = raisedLimits
		return b.runController(ctx, d, settings, burstOfLives, burstVolumes)
	})
	if err != nil {
		return nil, err
	}
	return []table{{fmt.Sprintf("%d volumes, limits raised %d times", burstVolumes, raisedLimits), peerAndBerth, []row{
		c.row("Wall time", wholeSeconds, ratio(1, 1), outcome.wallSeconds),
		c.row("Throttled calls", count, goal{}, outcome.throttled),
		pollRateRow(c),
	}}}, nil
}

// neighbourPace takes half of each bucket's refill.
var neighbourPace = map[string]time.Duration{
	"CreateVolume": 400 * time.Millisecond, "AttachVolume": 400 * time.Millisecond,
	"DetachVolume": 400 * time.Millisecond, "DeleteVolume": 400 * time.Millisecond,
	"DescribeVolumes": 100 * time.Millisecond,
}

type sharedOutcome struct {
	outcome       // the driver's part
	others  tally // the neighbour's
}

// neighbour repeats the burst beside a tool that never slows down.
func neighbour(ctx context.Context, b bench) ([]table, error) {
	c, err := compete(b, func(d driver, seed uint64) (s sharedOutcome, err error) {
		s.outcome, err = b.runController(ctx, d, usualDelays.settings(seed), func(ctx context.Context, t *trial, claims []*claim, o *outcome) error {
			stop := t.startNeighbour(ctx)
			err := burstOfLives(ctx, t, claims, o)
			s.others = stop()
			return err
		}, burstVolumes)
		s.calls = s.calls.less(s.others)
		return s, err
	})
	if err != nil {
		return nil, err
	}
	return []table{{fmt.Sprintf("%d volumes, a neighbour takes half of each limit", burstVolumes), peerAndBerth, []row{
		c.row("The neighbour's throttled calls", count, ratio(1, 1), func(s sharedOutcome) float64 { return float64(s.others.sum().Throttled) }),
		c.row("The neighbour's calls in all", count, goal{}, func(s sharedOutcome) float64 { return float64(s.others.sum().Total) }),
		c.row("The driver's throttled calls", count, ratio(1, 1), sharedOutcome.throttled),
		c.row("Wall time", wholeSeconds, goal{}, sharedOutcome.wallSeconds),
	}}}, nil
}

func (t *trial) startNeighbour(ctx context.Context) (stop func() tally) {
	ctx, cancel := context.WithCancel(ctx)
	results := map[string]chan sim.Calls{}
	for action, pace := range neighbourPace {
		result := make(chan sim.Calls, 1)
		results[action] = result
		go func() { result <- t.keepCalling(ctx, action, pace) }()
	}
	return func() tally {
		cancel()
		calls := tally{}
		for action, result := range results {
			calls[action] = <-result
		}
		return calls
	}
}

// keepCalling makes dry runs, which draw on the bucket and change nothing.
func (t *trial) keepCalling(ctx context.Context, action string, pace time.Duration) (calls sim.Calls) {
	handler := t.cloud.Handler(sim.Local)
	for ticks := time.Tick(pace); ctx.Err() == nil; <-ticks {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("DryRun=true&MaxResults=5&Action="+action))
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=neighbour/")
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		if calls.Total++; reply.Code == http.StatusServiceUnavailable {
			calls.Throttled++
		}
	}
	return calls
}
