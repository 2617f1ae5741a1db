package daemon

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/controllers/autogrow"
	"github.com/berth-ebs/berth/internal/controllers/failover"
	"github.com/berth-ebs/berth/internal/controllers/keeper"
	"github.com/berth-ebs/berth/internal/controllers/labeltags"
	"github.com/berth-ebs/berth/internal/controllers/restarter"
	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/volume"
)

// Controllers says which of the cluster's controllers run, beside the health check. They are the same in the CSI controller and in the companion.
type Controllers struct {
	Failover        bool
	TaintsPerMinute int
	// Its Grow includes the events of claims that are nearly full, whether they are to grow or not.
	Claims        annotation.Controllers
	UsageInterval time.Duration
	Kubelet       kube.KubeletAccess
	Labels        volume.LabelKeys
}

func (c Controllers) needClaims() bool {
	return c.Claims != annotation.Controllers{} || !c.Labels.IsZero()
}

func (c Controllers) needCluster() bool { return c.Failover || c.needClaims() }

// heapShare leaves room in a container's memory limit for the program's own file.
const heapShare = 0.75

// A leader runs the controllers in the one replica that holds a Lease.
type leader struct {
	Controllers
	cluster *kube.Client
	cloud   *provision.Service
	checks  *health.Cloud
	health  volumehealth.Controller
	metrics *telemetry.Metrics

	kubelets *kube.Kubelets
}

// prepare returns what takes part in the election until its context ends. The further controllers run in the leader too.
func (l leader) prepare(lease string, further ...func(context.Context)) (lead func(context.Context), err error) {
	// The heap grows with the cluster. Left alone, Go lets it double between collections, whatever the container's limit.
	_, _ = memlimit.Set(memlimit.WithRatio(heapShare)) // it fails where there is no cgroup
	if l.Claims.Grow {
		l.kubelets, err = l.cluster.Kubelets(l.Kubelet)
	}
	if l.Failover {
		c := failover.New(failover.Config{Cluster: l.cluster, Cloud: l.checks, TaintsPerMinute: l.TaintsPerMinute, Log: l.health.Log})
		l.metrics.MustRegister(c.Collector())
		further = append(further, c.Run)
	}
	pod, _ := os.Hostname() // only for people to read
	election := kube.Election{Lease: lease, Candidate: pod + "_" + rand.Text(), Log: l.health.Log, Standby: l.health.Standby}
	return func(ctx context.Context) { l.cluster.Lead(ctx, election, append(further, l.runOnCache)...) }, err
}

// runOnCache runs those that share one copy of the cluster's storage.
func (l leader) runOnCache(ctx context.Context) {
	if l.health.Interval == 0 && !l.needClaims() {
		return
	}
	cache := l.cluster.NewCache(kube.CacheConfig{Claims: l.needClaims(), Nodes: l.Claims.Grow, DeadMounts: l.Claims.Restart, Labels: l.Labels})
	env := sweep.Env{Cluster: l.cluster, Cache: cache, Events: l.cluster.NewRecorder(ctx, ""), Health: l.health, Log: l.health.Log}
	var running sync.WaitGroup
	defer running.Wait()
	start := func(isOn bool, run func()) {
		if isOn {
			running.Go(run)
		}
	}
	start(true, func() { cache.Run(ctx) })
	start(true, func() { l.health.RunOnCluster(ctx, l.checks, cache.Volumes, env.Events) })
	start(l.needClaims(), func() { env.CheckAnnotations(ctx, l.Claims) })
	start(l.Claims.Grow, func() { autogrow.Run(ctx, env, autogrow.Config{Measure: l.kubelets.Usage, Interval: l.UsageInterval}) })
	start(l.Claims.Keep, func() { keeper.Run(ctx, env) })
	start(l.Claims.Restart, func() { restarter.Run(ctx, env) })
	start(!l.Labels.IsZero(), func() { labeltags.Run(ctx, env, l.cloud, l.Labels) })
}
