package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/telemetry"
)

// registerControllers adds the flags that berth csi controller and berth companion share.
func registerControllers(flags *pflag.FlagSet, c *daemon.Controllers) {
	flags.BoolVar(&c.Failover, "failover", false, "put a node out of service once EC2 proves its instance down, so that its volumes move")
	flags.IntVar(&c.TaintsPerMinute, "failover-taints-per-minute", 10, "the most nodes to put out of service in a minute, in each zone")
	flags.BoolVar(&c.Claims.Grow, "auto-grow", false, "tell claims that are nearly full, and enlarge those with "+annotation.GrowMax)
	flags.DurationVar(&c.UsageInterval, "usage-interval", 30*time.Second, "how often to ask each kubelet how full its volumes are")
	flags.Var(parsedFlag(&c.Kubelet.AddressType, "type", spelling.OneOf(kube.AddressTypes...)), "kubelet-address-type", "reach each kubelet at its node's address of this type (default InternalIP)")
	flags.BoolVar(&c.Kubelet.InsecureTLS, "kubelet-insecure-tls", false, "do not verify the kubelets' certificates")
	flags.BoolVar(&c.Claims.Keep, "keep-after-delete", false, "keep the volume of a deleted claim for as long as its "+annotation.KeepAfterDelete+" says")
	flags.BoolVar(&c.Claims.Restart, "restart-on-dead-mount", false, "evict the pods of a dead mount, if its claim has "+annotation.RestartOnDeadMount)
	flags.StringSliceVar(&c.Labels.Claim, "tags-from-claim-labels", nil, "keep each claim's labels with these `keys` on its volume, as tags")
	flags.StringSliceVar(&c.Labels.Namespace, "tags-from-namespace-labels", nil, "do the same with these `keys` of its namespace")
}

func validateControllers(c *daemon.Controllers, healthInterval time.Duration) error {
	for _, keys := range [][]string{c.Labels.Claim, c.Labels.Namespace} {
		for i, key := range keys {
			keys[i] = strings.TrimSpace(key)
		}
	}
	switch {
	case healthInterval != 0 && healthInterval < time.Second:
		return problem.Invalid.Errorf("--health-interval is under a second").Remedyf("give a time such as 1m, or 0 for no checks")
	case c.Failover && c.TaintsPerMinute < 1:
		return problem.Invalid.Errorf("--failover-taints-per-minute must be above zero").Remedyf("give a number such as 10")
	case c.Claims.Grow && c.UsageInterval < time.Second:
		return problem.Invalid.Errorf("--usage-interval is under a second").Remedyf("give a time such as 30s")
	}
	return c.Labels.Validate()
}

func (a *app) companionCommand() *cobra.Command {
	var config daemon.CompanionConfig
	var logFormat string
	run := func(serve func(context.Context, daemon.CompanionConfig) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, _ []string) (err error) {
			if err := validateControllers(&config.Controllers, config.HealthInterval); err != nil {
				return err
			}
			if config.Log, err = telemetry.NewLogger(a.stderr, logFormat, (&csiOptions{}).logLevel(a.verbose)); err != nil {
				return err
			}
			if config.Site, err = a.locateInPod(); err != nil {
				return err
			}
			config.NodeName = nodeName()
			return serve(cmd.Context(), config)
		}
	}
	cmd := &cobra.Command{
		Use:     "companion",
		GroupID: groupServices,
		Short:   "Run the Kubernetes controllers beside the AWS driver",
		Long: `Check the health of a cluster's volumes, and run the controllers that the flags turn on.
They are the same as in berth csi controller, for a cluster that keeps the AWS driver.`,
		Example: "  berth companion --auto-grow --keep-after-delete --tags-from-namespace-labels team",
		Args:    arguments(),
		RunE:    run(daemon.ServeCompanion),
	}
	registerControllers(cmd.Flags(), &config.Controllers)
	node := &cobra.Command{
		Use:     "node",
		Short:   "Watch this node's mounts, and report those that are dead, read-only or of the wrong disk",
		Example: "  CSI_NODE_NAME=node-a berth companion node",
		Args:    arguments(),
		RunE:    run(daemon.WatchMounts),
	}
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), node.Flags()} {
		flags.StringVar(&config.Metrics.Address, "http-endpoint", "", "serve /metrics and /healthz on this `address`, as in :3301")
		flags.StringVar(&logFormat, "logging-format", "text", "text or json")
		flags.DurationVar(&config.HealthInterval, "health-interval", time.Minute, "how often to check the health of volumes; 0 is never")
	}
	endRestarts := &cobra.Command{
		Use:     "end-restarts",
		Short:   "Let the pods start that a restart on a dead mount is holding Pending, as the chart does when it is uninstalled",
		Example: "  berth companion end-restarts --kubeconfig ~/.kube/config",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return daemon.EndRestarts(cmd.Context(), config.Kubeconfig)
		},
	}
	for _, each := range []*cobra.Command{cmd, node, endRestarts} {
		each.Flags().StringVar(&config.Kubeconfig, "kubeconfig", "", "reach Kubernetes with this `file` (default: the pod's service account)")
	}
	cmd.AddCommand(node, endRestarts)
	return cmd
}
