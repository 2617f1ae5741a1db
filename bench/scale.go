//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

const (
	volumesPerInstance = 10
	fleetWorkers       = 400
	fleetLimits        = 200 // times AWS's defaults
	warmUpVolumes      = 1_000
	listPage           = 500
	maxControllerMiB   = 256
)

// fleetDelays are a tenth of the usual ones, so that the run takes minutes and not hours.
var fleetDelays = delays{usualDelays.create / 10, usualDelays.attach / 10, usualDelays.detach / 10, false}

type fleetOutcome struct {
	outcome
	listings map[string]listing
}

// A listing is the cost of paging through every volume.
type listing struct {
	took    time.Duration
	calls   int
	peakMiB float64
}

// scale takes a fleet through its life, then one ten times as large.
func scale(ctx context.Context, b bench) ([]table, error) {
	smallFleet, largeFleet := b.fleet/10, b.fleet
	small, err := b.runFleet(ctx, smallFleet)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(os.Stderr, "scale: %d volumes took %s, now %d\n", smallFleet, small.wall.Round(time.Second), largeFleet)
	large, err := b.runFleet(ctx, largeFleet)
	if err != nil {
		return nil, err
	}
	compare := func(label string, u unit, g goal, of func(fleetOutcome) float64) row {
		return row{label, u, figure{of(small)}, figure{of(large)}, g}
	}
	perVolume := func(f fleetOutcome, d time.Duration) float64 { return inMilliseconds(d) / float64(f.volumes) }
	flat := ratio(1.2, 1)
	rows := []row{
		compare("Wall time per volume", milliseconds, flat, func(f fleetOutcome) float64 { return perVolume(f, f.wall) }),
		compare("CPU time per volume", milliseconds, flat, func(f fleetOutcome) float64 { return perVolume(f, f.cpu) }),
		compare("API calls per volume", average, flat, fleetOutcome.callsPerVolume),
		compare("Peak memory per 1,000 volumes", mebibytes, flat, func(f fleetOutcome) float64 { return 1000 * f.peakMiB / float64(f.volumes) }),
		compare("Peak resident memory", mebibytes, atMost(maxControllerMiB), func(f fleetOutcome) float64 { return f.peakMiB }),
	}
	for _, name := range []string{"ListVolumes", "ls", "doctor"} {
		rows = append(rows,
			compare("`"+name+"`: time", seconds, goal{}, func(f fleetOutcome) float64 { return f.listings[name].took.Seconds() }),
			compare("… API calls", count, goal{}, func(f fleetOutcome) float64 { return float64(f.listings[name].calls) }),
			compare("… peak resident memory", mebibytes, goal{}, func(f fleetOutcome) float64 { return f.listings[name].peakMiB }))
	}
	return []table{{"Scale", [2]string{fmt.Sprint(smallFleet, " volumes"), fmt.Sprint(largeFleet, " volumes")}, rows}}, nil
}

func (b bench) runFleet(ctx context.Context, volumes int) (f fleetOutcome, err error) {
	settings := fleetDelays.settings(1)
	settings.RateMultiplier = fleetLimits
	t, err := b.newTrial(ctx, b.berth, settings)
	if err != nil {
		return f, err
	}
	defer t.end(&err)
	instances, err := t.addInstances(volumes / volumesPerInstance)
	if err != nil {
		return f, err
	}
	// Finding the raised limits is a fixed cost, which would flatter the large fleet.
	warm, err := t.measure(ctx, inWaves(fleetWorkers, lifeSteps...), newClaims("warm", warmUpVolumes, instances))
	if err != nil {
		return f, err
	}
	claims := newClaims("fleet", volumes, instances)
	up, err := t.measure(ctx, inWaves(fleetWorkers, lifeSteps[:2]...), claims)
	if err != nil {
		return f, err
	}
	if f.listings, err = t.listEveryWay(ctx, b.berth, volumes); err != nil {
		return f, err
	}
	listed, err := t.usage()
	if err != nil {
		return f, err
	}
	if f.outcome, err = t.measure(ctx, inWaves(fleetWorkers, lifeSteps[2:]...), claims); err != nil {
		return f, err
	}
	f.wall += up.wall
	f.cpu -= warm.cpu + listed.cpu - up.cpu
	f.calls["earlier"] = up.calls.sum()
	return f, nil
}

func (t *trial) listEveryWay(ctx context.Context, berth driver, volumes int) (map[string]listing, error) {
	ways := map[string]func() (usage, error){
		"ListVolumes": func() (usage, error) { return t.listVolumes(ctx, volumes) },
		"ls": func() (usage, error) {
			var listed []struct{}
			used, err := t.runCommand(&listed, berth.command[0], "ls")
			if err == nil && len(listed) != volumes {
				err = fmt.Errorf("%d volumes of %d were listed", len(listed), volumes)
			}
			return used, err
		},
		"doctor": func() (usage, error) { return t.runCommand(new(json.RawMessage), berth.command[0], "doctor") },
	}
	listings := map[string]listing{}
	for name, list := range ways {
		before, began := t.tally(), time.Now()
		used, err := list()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		listings[name] = listing{time.Since(began), t.tally().less(before).sum().Total, used.peakMiB}
	}
	return listings, nil
}

func (t *trial) listVolumes(ctx context.Context, volumes int) (usage, error) {
	seen := map[string]bool{}
	for request := (&csi.ListVolumesRequest{MaxEntries: listPage}); ; {
		page, err := t.controller.ListVolumes(ctx, request)
		if err != nil {
			return usage{}, err
		}
		for _, entry := range page.GetEntries() {
			seen[entry.GetVolume().GetVolumeId()] = true
		}
		if request.StartingToken = page.GetNextToken(); request.StartingToken == "" {
			break
		}
	}
	if len(seen) != volumes {
		return usage{}, fmt.Errorf("%d volumes of %d were listed", len(seen), volumes)
	}
	return t.usage()
}

// runCommand runs berth on a host with no disks, and decodes its JSON into document.
func (t *trial) runCommand(document any, argv ...string) (used usage, err error) {
	root, err := t.emptyHost()
	if err != nil {
		return used, err
	}
	var out, complaints bytes.Buffer
	cmd := command(t.access, append(argv, "--json", "--sysfs", root, "--devfs", root, "--state-dir", root)...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	if err := cmd.Start(); err != nil {
		return used, err
	}
	for latest, err := usageOf(cmd.Process.Pid); err == nil; latest, err = usageOf(cmd.Process.Pid) {
		used = latest
		time.Sleep(10 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil {
		return used, fmt.Errorf("%w: %.500s", err, &complaints)
	}
	return used, json.Unmarshal(out.Bytes(), document)
}

func (t *trial) emptyHost() (string, error) {
	root := filepath.Join(t.dir, "host")
	return root, os.MkdirAll(filepath.Join(root, "block"), 0o755)
}

func inMilliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }
