// Package volumehealth runs package health's checks on the volumes that are in use,
// and tells what they find as Events on the claims, as metrics and in the log.
package volumehealth

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Controller checks again and again, and publishes what it finds.
type Controller struct {
	// Interval is the time between checks. Zero turns them off.
	Interval time.Duration
	Metrics  *Metrics
	Log      *slog.Logger
}

// claims says whose each volume is. Static PersistentVolumes may share one.
type claims map[volume.ID][]kube.Claim

// RunOnCluster checks the volumes of all bound claims until the context ends. One replica should run it.
func (c Controller) RunOnCluster(ctx context.Context, cloud *health.Cloud, volumes *kube.Informer[kube.VolumeState], events kube.Recorder) {
	if c.Interval == 0 {
		return
	}
	c.run(ctx, &publisher{side: controllerSide, events: events}, func() (health.Problems, claims, error) {
		owners, err := boundClaims(ctx, volumes)
		if err != nil {
			return nil, nil, err
		}
		problems, err := cloud.Expected(ctx, slices.Collect(maps.Keys(owners)))
		if err != nil || len(problems) == 0 {
			return problems, owners, err
		}
		// A volume that went with its claim during the check is not lost.
		owners, err = boundClaims(ctx, volumes)
		maps.DeleteFunc(problems, func(id volume.ID, _ []health.Problem) bool { return owners[id] == nil })
		return problems, owners, err
	})
}

// Standby is for a replica that does not lead. One that cannot even take part
// in the election shows a failed check, since there may be no leader to show one.
func (c Controller) Standby(failed bool) {
	if failed && c.Interval != 0 {
		c.Metrics.views.Store(controllerSide, view{failed: true})
	} else {
		c.Metrics.views.Delete(controllerSide)
	}
}

func boundClaims(ctx context.Context, volumes *kube.Informer[kube.VolumeState]) (claims, error) {
	owners, err := claims{}, volumes.AwaitCurrent(ctx)
	for pv := range volumes.All() {
		if pv.Claim != (kube.Claim{}) {
			owners[pv.Volume] = append(owners[pv.Volume], pv.Claim)
		}
	}
	return owners, err
}

// RunOnNode checks this node's mounts until the context ends. It asks the cluster,
// which may be nil, only about volumes with something wrong.
func (c Controller) RunOnNode(ctx context.Context, mounts health.Mounts, cluster *kube.Client, node string) {
	if c.Interval == 0 {
		return
	}
	p := &publisher{side: nodeSide}
	if cluster != nil {
		p.events = cluster.NewRecorder(ctx, node)
	}
	var warned sync.Once
	c.run(ctx, p, func() (health.Problems, claims, error) {
		problems, err := mounts.All(ctx)
		owners := claims{}
		for id := range problems {
			if owners[id] = p.shown.claims[id]; owners[id] != nil || cluster == nil {
				continue
			}
			if claim, err := cluster.ClaimOf(ctx, id, node); err != nil {
				warned.Do(func() {
					c.Log.WarnContext(ctx, "cannot find the claim of an unhealthy volume; this is said once", "error", err)
				})
			} else if claim != (kube.Claim{}) {
				owners[id] = []kube.Claim{claim}
			}
		}
		return problems, owners, err
	})
}

// run has one key, the side, because a check of many volumes shares its calls.
func (c Controller) run(ctx context.Context, p *publisher, check func() (health.Problems, claims, error)) {
	p.Controller, p.told = c, map[activeProblem]time.Time{}
	defer c.Metrics.views.Delete(p.side)
	kube.NewRunner(func(ctx context.Context, _ side) (time.Duration, error) {
		problems, owners, err := check()
		if err == nil {
			p.publish(ctx, problems, owners)
		}
		return c.Interval, err
	}, c.Interval, c.Interval).Run(ctx, func(err error) { p.fail(ctx, err) }, p.side)
}
