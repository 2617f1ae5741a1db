package ebs

import (
	"context"
	"iter"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// AWS documents that a blank volume is encrypted by the time it is available, so a bad key ends it before that.
// It promises less of a restore that changes key. Berth sees a volume last a while longer in that case,
// and under a key with which this cluster or host has no volume yet.

const (
	provenKey cacheKey[volume.Key, bool] = "proven-key"
	// provenChange is for one attempt at a move to another key. Its trial volume spares the successor a wait while the workload is stopped.
	provenChange cacheKey[string, bool] = "proven-key-change"

	keyMemory = time.Hour
)

func (c *Client) keyWorks(spellings ...volume.Key) {
	for _, key := range spellings {
		if key != "" {
			provenKey.set(c.cache, key, true, keyMemory)
		}
	}
}

// mayStillFail reports whether a volume that was found is so new that its key could still make it vanish.
func (c *Client) mayStillFail(v volume.Volume) bool {
	return v.Encrypted && (!provenKey.has(c.cache, v.Key) || v.Source.Snapshot != "") && !c.hasLasted(v)
}

func (c *Client) hasLasted(v volume.Volume) bool {
	return v.State == volume.StateInUse || v.State == volume.StateAvailable && c.pending.now().reflects(v.Created.Add(c.config.KeySettle))
}

// A keyProof looks for what would spare a new volume the settling time. It runs while the volume is being created.
type keyProof struct {
	done chan struct{}
	// These may be read once it is done. change is empty unless a move changes key.
	isProven bool
	change   string
}

func (c *Client) beginKeyProof(ctx context.Context, spec volume.Spec, v volume.Volume) *keyProof {
	proof := &keyProof{done: make(chan struct{})}
	go func() {
		defer close(proof.done)
		if v.Source.Snapshot != "" {
			if source, err := c.Snapshot(ctx, v.Source.Snapshot); err != nil {
				return
			} else if source.Key != v.Key {
				if v.IsPending() {
					proof.change = spec.Tags[volume.TagCreatedIn] + " " + string(source.Key+" to "+v.Key)
					proof.isProven = provenChange.has(c.cache, proof.change)
				}
				return
			}
		}
		proof.isProven = provenKey.has(c.cache, v.Key) || c.hasSurvivor(ctx, spec, v.Key)
	}()
	return proof
}

// hasSurvivor searches for a volume that has lasted under the key. Creates that begin together share one search.
func (c *Client) hasSurvivor(ctx context.Context, spec volume.Spec, key volume.Key) bool {
	const searchedLately cacheKey[volume.Key, bool] = "key-searched"
	release, err := c.locks.lock(ctx, resource("the search for "+key))
	if err != nil {
		return false
	}
	defer release()
	if !provenKey.has(c.cache, key) && !searchedLately.has(c.cache, key) {
		for v, err := range c.neighbours(ctx, spec) {
			if err == nil && v.Key == key && c.hasLasted(v) {
				c.keyWorks(key)
				break
			}
		}
		searchedLately.set(c.cache, key, true, c.config.KeySettle)
	}
	return provenKey.has(c.cache, key)
}

// neighbours yields the volumes of the cluster or the host that a new one is for.
func (c *Client) neighbours(ctx context.Context, spec volume.Spec) iter.Seq2[volume.Volume, error] {
	if spec.NameKey() != volume.TagCSIVolumeName {
		var here []volume.ID
		if c.config.Disks != nil {
			here = c.config.Disks.Volumes()
		}
		return c.ManyVolumes(ctx, here)
	}
	filters := []types.Filter{literal("encrypted", "true"), literal(tagFilter+volume.TagCSIManaged, "true")}
	if cluster := spec.Tags[volume.TagCSICluster]; cluster != "" {
		filters = append(filters, literal(tagFilter+volume.TagClusterPrefix+cluster, "owned"))
	}
	return c.describeVolumePages(ctx, filters, new(int32(volumesPerPage)))
}

// settle waits out the settling time, unless the proof comes first.
func (p *pendingVolume) settle(ctx context.Context) (err error) {
	c, over := p.c, time.Now().Add(p.c.config.KeySettle)
	if p.proof == nil || p.token == "" && !p.wasCreating && c.hasLasted(p.latest) {
		return nil
	}
	var change string
	select {
	case <-p.proof.done:
		if change = p.proof.change; p.proof.isProven {
			c.keyWorks(p.spec.Key)
			return nil
		}
	case <-time.After(c.config.KeySettle):
	case <-ctx.Done():
	}
	end := progress.Beginf(ctx, progress.CheckKey, "%s under a key not yet known to work", p.latest.ID)
	defer func() { end(err) }()
	if err := pause.For(ctx, time.Until(over)); err != nil {
		return p.unfinished(err)
	} else if err := p.checkStillExists(ctx); err != nil {
		return err
	}
	if c.keyWorks(p.spec.Key, p.latest.Key); change != "" {
		provenChange.set(c.cache, change, true, keyMemory)
	}
	return nil
}
