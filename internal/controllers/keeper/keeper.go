// Package keeper keeps a volume for a time after its claim is deleted. It sets the
// PersistentVolume to Retain, and back to Delete once that time is over. The provisioner does the rest.
package keeper

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Run works until the context ends. One replica should run it.
func Run(ctx context.Context, env sweep.Env) {
	c := controller{env}
	env.OnChange(ctx, "keep", func(ctx context.Context, findings volumehealth.Findings) (again time.Duration, failure error) {
		for b := range env.Cache.BoundClaims() {
			if err := sweep.IgnoreChanged(c.follow(ctx, b)); err != nil {
				findings.Add(b, health.KeepFailed, err)
				again = sweep.Retry
			}
		}
		for v := range env.Cache.Volumes.All() {
			if v.Release != nil && v.RetainedByBerth && v.Hold == nil {
				left, err := c.expire(ctx, v)
				again, failure = sweep.Sooner(again, left), cmp.Or(failure, sweep.IgnoreChanged(err))
			}
		}
		return again, failure
	})
}

type controller struct{ sweep.Env }

// follow brings a bound volume in line with its claim's setting.
func (c controller) follow(ctx context.Context, b kube.BoundClaim) error {
	v := b.Volume
	switch period, keeps := b.Settings.Keep(); {
	case v.Hold != nil, v.Undeleting, v.Retain && !v.RetainedByBerth:
	case keeps && (!v.Retain || v.Keep != period || !v.HasSaved(b.Claim)):
		return c.Cluster.KeepVolume(ctx, v, period)
	// A class is often deleted together with its claims, or in order to be made anew.
	case !keeps && v.RetainedByBerth && !b.Claim.Deleting && !b.LacksClass:
		return c.Cluster.StopKeeping(ctx, v)
	}
	return nil
}

// expire returns the time that a released volume has left, or zero if it has no end.
func (c controller) expire(ctx context.Context, v kube.VolumeState) (time.Duration, error) {
	if !v.Release.IsRecorded {
		return 0, c.Cluster.RecordRelease(ctx, v, cmp.Or(v.Release.At, time.Now()))
	}
	period, malformed := volume.ParsePeriod(v.Keep)
	if left := time.Until(v.Release.At.Add(period)); malformed != nil || left > 0 {
		return max(left, 0), nil
	}
	for other := range c.Cache.Volumes.All() {
		if other.Volume == v.Volume && other.Name != v.Name { // somebody has brought it back by hand
			return 0, nil
		}
	}
	if err := c.Cluster.StopKeeping(ctx, v); err != nil {
		return 0, err
	}
	c.Log.InfoContext(ctx, "a deleted claim's volume has been kept for its time, and is now deleted", "volume", v.Volume, "namespace", v.Release.Claim.Namespace, "claim", v.Release.Claim.Name)
	return 0, nil
}
