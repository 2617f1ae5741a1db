package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/wiring"
)

// commandLine drops the program's name. Under the AWS driver's name the program
// is berth csi, so that its manifests need only a new image.
func commandLine(argv []string) []string {
	if filepath.Base(argv[0]) == "aws-ebs-csi-driver" {
		return append([]string{"csi"}, argv[1:]...)
	}
	return argv[1:]
}

// csiMode says which halves of the driver run.
type csiMode struct{ controller, node bool }

func (a *app) csiCommand() *cobra.Command {
	both := csiMode{controller: true, node: true}
	cmd := a.csiModeCommand("csi", "Run the Kubernetes CSI driver", both)
	cmd.GroupID = groupServices
	cmd.Long = `Run the CSI driver ebs.csi.aws.com, with the flags of aws-ebs-csi-driver.
With no mode, both halves run.`
	cmd.Example = `  berth csi controller --endpoint unix:///csi/csi.sock --k8s-tag-cluster-id prod
  sudo berth --local csi all --endpoint unix:///tmp/csi.sock   # no AWS account needed`
	cmd.AddCommand(
		a.csiModeCommand("all", "Serve both halves on one socket", both),
		a.csiModeCommand("controller", "Serve the half that creates and attaches volumes", csiMode{controller: true}),
		a.csiModeCommand("node", "Serve the half that formats and mounts them", csiMode{node: true}),
		a.preStopCommand(),
		&cobra.Command{
			Use: "metadataLabeler", Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return parameter.Unsupported("the metadata labeler") },
		},
	)
	return cmd
}

func (a *app) csiModeCommand(name, short string, mode csiMode) *cobra.Command {
	var options csiOptions
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  berth csi " + name + " --endpoint unix:///csi/csi.sock",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return problem.Invalid.Errorf("unexpected argument %.80q", args[0]).Remedyf("give one mode: all, controller, node or pre-stop-hook")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.version {
				return printJSON(a, describeBuild())
			}
			return a.serveCSI(cmd.Context(), mode, options)
		},
	}
	options.registerCommon(cmd.Flags())
	if mode.controller {
		options.registerController(cmd.Flags())
	}
	if mode.node {
		options.registerNode(cmd.Flags())
	}
	return cmd
}

func (a *app) preStopCommand() *cobra.Command {
	var options csiOptions
	cmd := &cobra.Command{
		Use:     "pre-stop-hook",
		Short:   "On a node that is being drained, wait until its volumes are detached",
		Example: "  CSI_NODE_NAME=node-a berth csi pre-stop-hook",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := telemetry.NewLogger(a.stderr, options.logFormat, options.logLevel(a.verbose))
			if err != nil {
				return err
			}
			return daemon.PreStop(cmd.Context(), options.Kubeconfig, nodeName(), log)
		},
	}
	options.registerCommon(cmd.Flags())
	return cmd
}

func nodeName() string { return os.Getenv("CSI_NODE_NAME") }

// locateInPod also reads the AWS driver's variable for EC2's endpoint.
func (a *app) locateInPod() (wiring.Site, error) {
	site, err := a.locate()
	if !a.local {
		site.Access.EC2Endpoint = os.Getenv("AWS_EC2_ENDPOINT")
	}
	return site, err
}

func (a *app) serveCSI(ctx context.Context, mode csiMode, o csiOptions) (err error) {
	if err := o.validate(mode); err != nil {
		return err
	}
	if o.Log, err = telemetry.NewLogger(a.stderr, o.logFormat, o.logLevel(a.verbose)); err != nil {
		return err
	}
	if o.Site, err = a.locateInPod(); err != nil {
		return err
	}
	o.Version, o.NodeName, o.node.KeepTaints = describeBuild().DriverVersion, nodeName(), os.Getenv("DISABLE_TAINT_WATCHER") != ""
	if mode.controller {
		o.Controller = &o.controller
	}
	if mode.node {
		o.Node = &o.node
	}
	return daemon.ServeCSI(ctx, o.CSIConfig)
}
