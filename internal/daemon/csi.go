// Package daemon sets up the long-running processes: the CSI driver with its
// controllers, the companion that runs those alone, and the agent.
package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/csi"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/imds"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/machine/kubenode"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/volume"
	"github.com/berth-ebs/berth/internal/wiring"
)

// CSIConfig sets up the CSI driver's process.
type CSIConfig struct {
	Site     wiring.Site
	Log      *slog.Logger
	Version  string
	Endpoint csi.Endpoint
	Metrics  telemetry.Endpoint
	Traced   bool
	// Grace is how long calls may go on once the context has ended.
	Grace time.Duration

	Kubeconfig string
	// NodeName is this node's in Kubernetes. Without it, the node plugin does not use the API.
	NodeName string
	// MetadataSources are "imds" and "kubernetes", best first.
	MetadataSources []string
	HealthInterval  time.Duration

	// Either half is served if it is set.
	Controller *ControllerConfig
	Node       *NodeConfig
}

// CSI is the CSI driver's process.
type CSI struct {
	Server csi.Server
	config CSIConfig

	locator *kubenode.Locator
	health  volumehealth.Controller
	clients []*ebs.Client
	// background is the work that runs beside the server.
	background []func(context.Context)
}

// NewCSI asks nothing of the network, so the sidecars can connect at once.
func NewCSI(config CSIConfig) (*CSI, error) {
	d := &CSI{
		config: config,
		Server: csi.Server{Version: config.Version, Log: config.Log, Metrics: telemetry.NewMetrics(), Traced: config.Traced, Grace: config.Grace},
		health: volumehealth.Controller{Interval: config.HealthInterval, Metrics: &volumehealth.Metrics{}, Log: config.Log},
	}
	d.Server.Metrics.MustRegister(d.health.Metrics)
	d.locator = newLocator(config.Site, config.Kubeconfig, config.NodeName, config.MetadataSources, config.Log)
	return d, cmp.Or(d.addController(), d.addNode())
}

// RunControllers does the background work until the context ends and all of it has stopped.
func (d *CSI) RunControllers(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range d.background {
		running.Go(func() { run(d.Server.Metrics.Reporting(ctx, d.Server.Log)) })
	}
	running.Wait()
}

// Close ends the use of EC2.
func (d *CSI) Close() {
	for _, client := range d.clients {
		client.Close()
	}
}

// ServeCSI runs the whole process until the context ends.
func ServeCSI(ctx context.Context, config CSIConfig) error {
	d, err := NewCSI(config)
	if err != nil {
		return err
	}
	defer d.Close()
	klog.SetSlogLogger(config.Log) // client-go's
	if config.Traced {
		flush, err := telemetry.StartTracing(ctx, "berth-csi", config.Log)
		if err != nil {
			return err
		}
		defer flush()
	}
	if config.Metrics.Address != "" {
		stop, err := d.Server.Metrics.Serve(config.Metrics, http.NewServeMux(), config.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	listener, err := config.Endpoint.Listen()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait() // so that the Lease is handed on
	defer stop()
	running.Go(func() { d.RunControllers(ctx) })
	return d.Server.Serve(ctx, listener)
}

func newLocator(site wiring.Site, kubeconfig, nodeName string, names []string, log *slog.Logger) *kubenode.Locator {
	connect := sync.OnceValues(func() (*kube.Client, error) { return connectAsNode(kubeconfig, nodeName) })
	sources := map[string]func(context.Context) (volume.Metadata, error){
		"imds": imds.New(site.Access).Metadata,
		"kubernetes": func(ctx context.Context) (volume.Metadata, error) {
			cluster, err := connect()
			if err != nil {
				return volume.Metadata{}, err
			}
			return kubenode.FromNode(ctx, cluster, nodeName)
		},
	}
	locator := &kubenode.Locator{Log: log}
	for _, name := range names {
		locator.Sources = append(locator.Sources, kubenode.Source{Name: name, Read: sources[name]})
	}
	return locator
}
