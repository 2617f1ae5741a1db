package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-ebs/berth/internal/controllers/blankproof"
	"github.com/berth-ebs/berth/internal/controllers/modifier"
	"github.com/berth-ebs/berth/internal/csi/controller"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/volume"
)

// ControllerConfig sets up the half of the CSI driver that works on EC2.
type ControllerConfig struct {
	controller.Config
	ClusterID string
	UserAgent string
	// LogBodies logs the body of each EC2 request and reply.
	LogBodies         bool
	DeprecatedMetrics bool
	Controllers       Controllers
	// ModifyByAnnotation applies the ebs.csi.aws.com/ annotations of claims to their volumes.
	ModifyByAnnotation bool
}

func (d *CSI) addController() (err error) {
	if d.config.Controller == nil {
		return nil
	}
	client, config := d.newControllersClient(), d.config.Controller.Config
	if config.Cloud, err = provision.NewCluster(client, d.config.Controller.ClusterID); err != nil {
		return fmt.Errorf("--k8s-tag-cluster-id: %w", err)
	}
	config.Health = health.NewCloud(client)
	service, err := controller.New(config)
	if err != nil {
		return err
	}
	d.Server.Controller = service
	d.Server.Metrics.MustRegister(service.Collector())
	return d.addLeader(service, client)
}

func (d *CSI) newControllersClient() *ebs.Client {
	names := []telemetry.APINames{telemetry.APINamesUnder("aws_ebs_csi_")}
	if d.config.Controller.DeprecatedMetrics {
		names = append(names, telemetry.APINames{
			Duration:  "cloudprovider_aws_api_request_duration_seconds",
			Errors:    "cloudprovider_aws_api_request_errors",
			Throttles: "cloudprovider_aws_api_throttled_requests_total",
		})
	}
	config := ebs.Config{Access: d.config.Site.Access, Timing: d.config.Site.Timing, EventQueue: d.config.Site.EventQueue, ChooseRegion: d.locator.ChooseRegion, RetrySetup: true, Observe: d.Server.Metrics.Observer(names...)}
	if config.UserAgent = d.config.Controller.UserAgent; d.config.Controller.LogBodies {
		config.BodyLog = d.config.Log
	}
	client := ebs.New(config)
	client.AssumeUnknownWrites() // of the replica that worked until now
	d.clients = append(d.clients, client)
	return client
}

// addLeader has the replica that leads run the cluster's controllers. They share the service's client, and so its rate limits.
func (d *CSI) addLeader(service *controller.Service, client *ebs.Client) error {
	config := d.config.Controller
	cluster, err := kube.New(kube.Config{Kubeconfig: d.config.Kubeconfig, UserAgent: "berth-controller"})
	if errors.Is(err, kube.ErrNoCluster) && !config.Controllers.needCluster() && !config.ModifyByAnnotation {
		return nil // there are no claims to watch
	} else if err != nil {
		return err
	}
	client.KnowWantedAttachments(cluster.UnfinishedAttaches())
	if keys := config.Controllers.Labels; !keys.IsZero() {
		service.TagsFromLabels = func(ctx context.Context, claim provision.ClaimNames) (volume.Tags, error) {
			return cluster.TagsFromLabels(ctx, kube.Claim{Namespace: claim.Namespace, Name: claim.Name}, keys)
		}
	}
	own := []func(context.Context){func(ctx context.Context) { blankproof.Run(ctx, cluster, service.Cloud.Service, d.config.Log) }}
	if config.ModifyByAnnotation {
		own = append(own, func(ctx context.Context) { modifier.Run(ctx, cluster, service.Modify, d.config.Log) })
	}
	l := leader{Controllers: config.Controllers, cluster: cluster, cloud: service.Cloud.Service, checks: service.Health, health: d.health, metrics: d.Server.Metrics}
	lead, err := l.prepare("berth-controller", own...)
	d.background = append(d.background, lead)
	return err
}
