// Package autogrow tells claims that are nearly full, and enlarges those that ask for it. The resizer does the rest.
package autogrow

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Config sets up the controller.
type Config struct {
	// Measure reads the usage of a node's claims.
	Measure  func(context.Context, kube.Node) (map[kube.Claim]volume.Usage, error)
	Interval time.Duration
}

const (
	// delay covers the kubelet's measuring, EC2's change, and the kubelet's growing of the file system.
	delay = 5 * time.Minute
	// nodesAtOnce bounds the memory that answers take.
	nodesAtOnce = 16
)

// Run works until the context ends. One replica should run it.
func Run(ctx context.Context, env sweep.Env, config Config) {
	c := &controller{Env: env, Config: config}
	env.OnTime(ctx, "usage", c.pass)
}

type controller struct {
	sweep.Env
	Config

	// usage is each node's last answer, which stands while it gives none.
	usage  map[string]map[kube.Claim]volume.Usage
	meters map[volume.ID]*meter
}

// A meter is what has been seen of one claim that may grow.
type meter struct {
	volume.FillMeter
	// capacity is the claim's, and since when that has been seen.
	capacity volume.Bytes
	since    time.Time
}

func (c *controller) pass(ctx context.Context, findings volumehealth.Findings) (time.Duration, error) {
	failure := c.measureAll(ctx)
	meters := map[volume.ID]*meter{}
	for _, claims := range c.usage {
		for name, usage := range claims {
			b, isOurs := c.Cache.BoundClaim(name)
			if !isOurs || usage.Used+usage.Available == 0 { // a raw device has only a size
				continue
			}
			policy, _ := b.Settings.Grow() // a mistake in it is told of with the other annotations
			if err := health.CheckHasRoom(usage); err != nil {
				findings.Add(b, health.LowOnRoom, problem.WithRemedy(err, "%s", remedyFor(policy)))
			}
			if id := b.Volume.Volume; policy != nil && meters[id] == nil {
				meters[id] = cmp.Or(c.meters[id], &meter{})
				reason, err := c.grow(ctx, b, *policy, usage, meters[id])
				findings.Add(b, reason, err)
			}
		}
	}
	c.meters = meters
	return c.Interval, failure
}

func remedyFor(policy *volume.GrowPolicy) string {
	if policy == nil {
		return "free some room, enlarge the claim, or have it grow by itself with the annotation " + annotation.GrowMax
	}
	return "see the claim's other events for how its growth is going"
}

// measureAll asks only the nodes that have a volume attached, and returns one of the failures.
func (c *controller) measureAll(ctx context.Context) error {
	var nodes []kube.Node
	for node := range c.Cache.Nodes.All() {
		if node.Ready && len(node.Attached) > 0 {
			nodes = append(nodes, node)
		}
	}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(nodesAtOnce)
	earlier := c.usage
	c.usage = make(map[string]map[kube.Claim]volume.Usage, len(nodes))
	for _, node := range nodes {
		reads.Go(func() error {
			usage, err := c.Measure(ctx, node)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				usage = earlier[node.Name]
			}
			c.usage[node.Name] = usage
			delete(earlier, node.Name)
			return err
		})
	}
	return reads.Wait()
}
