// Package labeltags keeps chosen labels of claims and of their namespaces on the volumes, as tags.
package labeltags

import (
	"context"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// recheckEvery is how soon a tag that something else has changed is put back, and a failure is tried again.
const recheckEvery = 10 * time.Minute

// Run works until the context ends. One replica should run it.
func Run(ctx context.Context, env sweep.Env, cloud *provision.Service, keys volume.LabelKeys) {
	c := &controller{Env: env, cloud: cloud, keys: keys, seed: maphash.MakeSeed()}
	env.OnChange(ctx, "tags", c.pass)
}

type controller struct {
	sweep.Env
	cloud *provision.Service
	keys  volume.LabelKeys

	// checked has a hash of the tags that each volume was last compared with, since began. failures has those that could not be set.
	checked  map[volume.ID]uint64
	failures map[volume.ID]error
	began    time.Time
	seed     maphash.Seed
}

func (c *controller) pass(ctx context.Context, findings volumehealth.Findings) (time.Duration, error) {
	if time.Since(c.began) >= recheckEvery {
		c.checked, c.began = map[volume.ID]uint64{}, time.Now()
	}
	owners := c.owners()
	var due []volume.ID
	for id, owner := range owners {
		if tags, isKnown := c.wanted(owner); isKnown && c.checked[id] != c.hash(tags) {
			due = append(due, id)
		}
	}
	failures := map[volume.ID]error{}
	err := c.tag(ctx, due, owners, failures)
	for id, owner := range owners {
		if _, wasTried := failures[id]; !wasTried && c.failures[id] != nil {
			failures[id] = c.failures[id]
		}
		if b, isBound := c.Cache.BoundClaim(owner); isBound {
			findings.Add(b, health.TaggingFailed, failures[id])
		}
	}
	c.failures = failures
	return 0, err
}

// owners gives a volume that static PersistentVolumes share to the first of its claims, so that its tags stay still.
func (c *controller) owners() map[volume.ID]kube.Claim {
	owners := map[volume.ID]kube.Claim{}
	for b := range c.Cache.BoundClaims() {
		if other, isShared := owners[b.Volume.Volume]; b.Volume.Hold == nil && (!isShared || b.Claim.String() < other.String()) {
			owners[b.Volume.Volume] = b.Claim.Claim
		}
	}
	return owners
}

func (c *controller) wanted(owner kube.Claim) (_ volume.Tags, isKnown bool) {
	b, isBound := c.Cache.BoundClaim(owner)
	labels, isKnown := c.Cache.NamespaceLabels(owner.Namespace)
	return c.keys.Tags(b.Claim.Labels, labels), isBound && isKnown
}

func (c *controller) hash(tags volume.Tags) uint64 {
	return maphash.String(c.seed, fmt.Sprint(map[string]string(tags)))
}

// tag reads the volumes by pages, and writes only to those that differ. It notes each outcome of a write, and each failure that has ended.
func (c *controller) tag(ctx context.Context, due []volume.ID, owners map[volume.ID]kube.Claim, outcomes map[volume.ID]error) error {
	for v, err := range c.cloud.ManyVolumes(ctx, due) {
		if err != nil {
			return err
		}
		wanted, isKnown := c.wanted(owners[v.ID])
		if !isKnown || v.CheckNotReplaced() != nil {
			continue
		}
		var failure error
		if former := v.Tags.FormerLabels(wanted); len(former) > 0 || !(volume.Selector{Tags: wanted}).MatchesTags(v.Tags) {
			failure = c.cloud.ChangeTags(ctx, v.ID, provision.TagChange{Add: wanted, Remove: former}, nil)
		}
		if problem.KindOf(failure) == problem.Unavailable {
			return failure
		} else if failure != nil || c.failures[v.ID] != nil {
			outcomes[v.ID] = failure
		}
		c.checked[v.ID] = c.hash(wanted)
	}
	for _, id := range due { // one that EC2 lacks is for the health check to tell of
		if tags, _ := c.wanted(owners[id]); c.checked[id] == 0 {
			c.checked[id] = c.hash(tags)
		}
	}
	return nil
}
