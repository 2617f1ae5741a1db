package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-ebs/berth/internal/controllers/restarter"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/wiring"
)

// CompanionConfig sets up the process that runs the controllers beside another CSI driver.
type CompanionConfig struct {
	Site           wiring.Site
	Log            *slog.Logger
	Metrics        telemetry.Endpoint
	Kubeconfig     string
	NodeName       string
	HealthInterval time.Duration
	Controllers    Controllers
}

// ServeCompanion runs the controllers until the context ends.
func ServeCompanion(ctx context.Context, config CompanionConfig) error {
	cluster, err := kube.New(kube.Config{Kubeconfig: config.Kubeconfig, UserAgent: "berth-companion"})
	if err != nil {
		return err
	}
	metrics, checker := config.newMetrics()
	locator := newLocator(config.Site, config.Kubeconfig, config.NodeName, []string{"imds", "kubernetes"}, config.Log)
	client := ebs.New(ebs.Config{
		Access: config.Site.Access, Timing: config.Site.Timing, ChooseRegion: locator.ChooseRegion, RetrySetup: true,
		Observe: metrics.Observer(telemetry.APINamesUnder("aws_ebs_csi_")),
	})
	defer client.Close()
	l := leader{Controllers: config.Controllers, cluster: cluster, cloud: provision.New(client), checks: health.NewCloud(client), health: checker, metrics: metrics}
	lead, err := l.prepare("berth-companion")
	if err != nil {
		return err
	}
	return config.serve(ctx, metrics, lead)
}

// WatchMounts checks this node's mounts until the context ends.
func WatchMounts(ctx context.Context, config CompanionConfig) error {
	cluster, err := connectAsNode(config.Kubeconfig, config.NodeName)
	if err != nil {
		return err
	}
	metrics, checker := config.newMetrics()
	config.Site.Host.Log = config.Log
	mounts := health.NewMounts(host.New(config.Site.Host))
	return config.serve(ctx, metrics, func(ctx context.Context) { checker.RunOnNode(ctx, mounts, cluster, config.NodeName) })
}

// EndRestarts lets the pods start that a controller which has gone was holding Pending.
func EndRestarts(ctx context.Context, kubeconfig string) error {
	cluster, err := kube.New(kube.Config{Kubeconfig: kubeconfig, UserAgent: "berth-companion"})
	if err != nil {
		return err
	}
	volumes, err := cluster.VolumeStates(ctx)
	if err != nil {
		return err
	}
	return restarter.EndHolds(ctx, cluster, slices.Values(volumes))
}

func (c CompanionConfig) newMetrics() (*telemetry.Metrics, volumehealth.Controller) {
	metrics, checker := telemetry.NewMetrics(), volumehealth.Controller{Interval: c.HealthInterval, Metrics: &volumehealth.Metrics{}, Log: c.Log}
	metrics.MustRegister(checker.Metrics)
	return metrics, checker
}

func (c CompanionConfig) serve(ctx context.Context, metrics *telemetry.Metrics, work func(context.Context)) error {
	klog.SetSlogLogger(c.Log) // client-go's
	if c.Metrics.Address != "" {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
		stop, err := metrics.Serve(c.Metrics, mux, c.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	work(metrics.Reporting(ctx, c.Log))
	return nil
}
