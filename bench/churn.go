//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
)

const (
	churnWorkers = 20
	churnSamples = 900
	// metricsAddress is free, because the network namespace is the benchmark's own.
	metricsAddress = "127.0.0.1:3301"
)

// vitals are a process's gauges, by their Prometheus names.
type vitals map[string]float64

const (
	goroutines  = "go_goroutines"
	descriptors = "process_open_fds"
	heapBytes   = "go_memstats_heap_alloc_bytes"
)

// churn keeps Berth's controller at work on ever new volumes, with stale reads
// and a lost reply now and then. It compares the second fifth of the run, when
// the caches are full, with the last.
func churn(ctx context.Context, b bench) (_ []table, err error) {
	settings := sim.Realistic()
	settings.Seed = 1
	t, err := b.newTrial(ctx, b.berth, settings, "--http-endpoint="+metricsAddress)
	if err != nil {
		return nil, err
	}
	defer t.end(&err)
	instances, err := t.addInstances(churnWorkers)
	if err != nil {
		return nil, err
	}
	var samples []vitals
	watched := make(chan error, 1)
	go func() {
		var err error
		samples, err = watchVitals(ctx, b.churn)
		watched <- err
	}()
	lives, err := t.keepBusy(ctx, instances, time.Now().Add(b.churn))
	if err := errors.Join(err, <-watched); err != nil {
		return nil, err
	}

	early, late := samples[churnSamples/5:2*churnSamples/5], samples[4*churnSamples/5:]
	compare := func(label, name string, u unit, scale float64, pick func([]float64) float64) row {
		of := func(part []vitals) figure {
			return figure{pick(each(part, func(v vitals) float64 { return v[name] / scale }))}
		}
		return row{label, u, of(early), of(late), ratio(1.1, 1)}
	}
	return []table{{fmt.Sprintf("Churn of %d volumes in %g minutes", lives, b.churn.Minutes()), [2]string{"Second fifth", "Last fifth"}, []row{
		compare("Goroutines, median", goroutines, count, 1, median),
		compare("Descriptors, median", descriptors, count, 1, median),
		compare("Heap, lowest", heapBytes, mebibytes, mib, slices.Min), // the troughs are what a collection leaves
		{label: "Volumes left behind", unit: count, subject: figure{float64(t.liveVolumes())}, goal: atMost(0)},
	}}}, nil
}

func (t *trial) keepBusy(ctx context.Context, instances []string, until time.Time) (int64, error) {
	const faultEvery = 10 // volumes
	actions := []string{"CreateVolume", "AttachVolume", "DetachVolume", "DeleteVolume"}
	var lives atomic.Int64
	_, err := withWorkers(ctx, len(instances), instances, func(ctx context.Context, instance string) (none struct{}, err error) {
		for err == nil && time.Now().Before(until) {
			n := lives.Add(1)
			if n%faultEvery == 0 {
				err = t.cloud.Inject(sim.Fault{Kind: sim.LoseReply, Action: actions[int(n/faultEvery)%len(actions)], Count: 1})
			}
			_, failure := t.measure(ctx, oneAtATime, newClaims(strconv.FormatInt(n, 10), 1, []string{instance}))
			err = errors.Join(err, failure)
		}
		return none, err
	})
	return lives.Load(), err
}

func (t *trial) liveVolumes() int {
	return len(slices.DeleteFunc(t.cloud.Volumes(), func(v sim.Volume) bool { return v.State == sim.Deleting || v.State == sim.Deleted }))
}

func watchVitals(ctx context.Context, period time.Duration) ([]vitals, error) {
	samples, began := make([]vitals, churnSamples), time.Now()
	for i := range samples {
		err := pause.For(ctx, time.Until(began.Add(period*time.Duration(i+1)/churnSamples)))
		if err == nil {
			samples[i], err = scrape()
		}
		if err != nil {
			return nil, err
		}
	}
	return samples, nil
}

func scrape() (vitals, error) {
	client := http.Client{Timeout: 10 * time.Second}
	reply, err := client.Get("http://" + metricsAddress + "/metrics")
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	wanted, found := []string{goroutines, descriptors, heapBytes}, vitals{}
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), " "); slices.Contains(wanted, name) {
			if found[name], err = strconv.ParseFloat(value, 64); err != nil {
				return nil, err
			}
		}
	}
	if len(found) != len(wanted) {
		return nil, fmt.Errorf("/metrics answered %s with %v, and not all of %v", reply.Status, found, wanted)
	}
	return found, nil
}
