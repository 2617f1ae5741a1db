package health

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/volume"
)

// Cloud checks volumes from EC2's side. Its calls grow with pages and keys, not with volumes.
type Cloud struct {
	ebs  *ebs.Client
	keys keyCache
}

// NewCloud sends nothing yet.
func NewCloud(client *ebs.Client) *Cloud { return &Cloud{ebs: client} }

// Volume checks one volume. One that does not exist is [problem.NotFound].
func (c *Cloud) Volume(ctx context.Context, id volume.ID) (Problems, error) {
	seen := seenVolumes{}
	v, err := c.ebs.Volume(ctx, id)
	if err != nil {
		return nil, err
	}
	seen.add(v)
	return c.check(ctx, seen)
}

// Region checks every volume that there is.
func (c *Cloud) Region(ctx context.Context) (Problems, error) {
	seen := seenVolumes{}
	if err := seen.addAll(c.ebs.Volumes(ctx, volume.Selector{})); err != nil {
		return nil, err
	}
	return c.check(ctx, seen)
}

// Expected checks volumes that should exist. One is gone only if a second read,
// too late to be stale, misses it as well.
func (c *Cloud) Expected(ctx context.Context, ids []volume.ID) (Problems, error) {
	seen := seenVolumes{}
	err := seen.addAll(c.ebs.ManyVolumes(ctx, ids))
	if missing := seen.missing(ids); err == nil && len(missing) > 0 {
		if err = c.ebs.AwaitConsistency(ctx, time.Now()); err == nil {
			err = seen.addAll(c.ebs.ManyVolumes(ctx, missing))
		}
	}
	if err != nil {
		return nil, err
	}
	problems, err := c.check(ctx, seen)
	for _, id := range seen.missing(ids) {
		problems.addf(id, VolumeGone, "%s does not exist in %s; restore the claim from a snapshot", id, c.ebs.Region())
	}
	return problems, err
}

// seenVolumes holds the little of each volume that a check needs, since there can be very many.
type seenVolumes map[volume.ID]seenVolume

type seenVolume struct {
	key    volume.Key
	failed bool
}

func (s seenVolumes) add(v volume.Volume) { s[v.ID] = seenVolume{v.Key, v.State == volume.StateError} }

func (s seenVolumes) addAll(volumes iter.Seq2[volume.Volume, error]) error {
	for v, err := range volumes {
		if err != nil {
			return err
		}
		s.add(v)
	}
	return nil
}

func (s seenVolumes) missing(ids []volume.ID) []volume.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id volume.ID) bool {
		_, seen := s[id]
		return seen
	})
}

func (c *Cloud) check(ctx context.Context, seen seenVolumes) (Problems, error) {
	problems, keys := Problems{}, map[volume.Key]bool{}
	if len(seen) == 0 {
		return problems, nil
	}
	statuses, err := c.ebs.UnhealthyVolumes(ctx)
	if err != nil {
		return problems, err
	}
	for _, v := range seen {
		keys[v.key] = true
	}
	keyStatuses := c.keys.statuses(ctx, c.ebs, maps.Keys(keys))
	for id, v := range seen {
		status, unhealthy := statuses[id]
		problems.addState(id, v.failed, unhealthy, status)
		problems.addKeyStatus(id, v.key, keyStatuses[v.key])
	}
	return problems, nil
}

func (p Problems) addState(id volume.ID, failed, unhealthy bool, status volume.Status) {
	if failed {
		p.addf(id, VolumeFailed, "EC2 shows %s in the state error, from which it cannot recover; restore the claim from a snapshot", id)
	}
	if status.Impaired {
		p.addf(id, VolumeImpaired, "EC2 reports %s impaired (%s); if its I/O is disabled, stop the pod, run `aws ec2 enable-volume-io --volume-id %[1]s` and check the data",
			id, status.Checks)
	} else if unhealthy {
		p.addf(id, VolumeDegraded, "EC2 reports %s slower than it should be (%s); if that lasts, restore a snapshot of it to a new volume", id, status.Checks)
	}
}
