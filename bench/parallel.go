//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

func each[In, Out any](in []In, convert func(In) Out) []Out {
	out := make([]Out, len(in))
	for i, item := range in {
		out[i] = convert(item)
	}
	return out
}

// sideBySide does every job at once, and lets each run to its end.
func sideBySide[Job, Result any](jobs []Job, do func(Job) (Result, error)) ([]Result, error) {
	results, errs := make([]Result, len(jobs)), make([]error, len(jobs))
	var all sync.WaitGroup
	for i, job := range jobs {
		all.Go(func() { results[i], errs[i] = do(job) })
	}
	all.Wait()
	return results, errors.Join(errs...)
}

// withWorkers starts the jobs in order, so many at a time, and stops at the first failure.
func withWorkers[Job, Result any](ctx context.Context, workers int, jobs []Job, do func(context.Context, Job) (Result, error)) ([]Result, error) {
	results := make([]Result, len(jobs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i, job := range jobs {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				results[i], err = do(ctx, job)
			}
			return err
		})
	}
	return results, group.Wait()
}

// A contest holds each driver's results, one for each seed. The peer may have none.
type contest[Result any] struct{ berth, peer []Result }

// stagger keeps the opening rush of one seed from slowing that of another.
const stagger = 5 * time.Second

// compete runs every driver on every seed, side by side.
func compete[Result any](b bench, try func(d driver, seed uint64) (Result, error)) (contest[Result], error) {
	seeds := make([]uint64, b.seeds)
	for i := range seeds {
		seeds[i] = uint64(i + 1)
	}
	results, err := sideBySide(b.drivers(), func(d driver) ([]Result, error) {
		return sideBySide(seeds, func(seed uint64) (Result, error) {
			time.Sleep(time.Duration(seed-1) * stagger)
			return try(d, seed)
		})
	})
	return contest[Result]{berth: results[0], peer: slices.Concat(results[1:]...)}, err
}
