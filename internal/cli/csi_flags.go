package cli

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/csi"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// csiOptions are the AWS driver's flags. As there, a flag outside its mode is an error.
type csiOptions struct {
	daemon.CSIConfig
	controller daemon.ControllerConfig
	node       daemon.NodeConfig

	endpoint, logFormat string
	verbosity           int
	extraTags           []string
	version, windows    bool
}

func (o *csiOptions) registerCommon(flags *pflag.FlagSet) {
	flags.StringVar(&o.endpoint, "endpoint", "unix://tmp/csi.sock", "where to serve CSI: unix://PATH or tcp://HOST:PORT")
	flags.StringVar(&o.Metrics.Address, "http-endpoint", "", "serve /metrics on this `address`, as in :3301")
	flags.StringVar(&o.Metrics.CertFile, "metrics-cert-file", "", "serve metrics over TLS with the certificate in this `file`")
	flags.StringVar(&o.Metrics.KeyFile, "metrics-key-file", "", "the `file` with that certificate's key")
	flags.BoolVar(&o.Traced, "enable-otel-tracing", false, "export traces as the OTEL_ variables say")
	flags.StringSliceVar(&o.MetadataSources, "metadata-sources", []string{"imds", "kubernetes"}, "where to learn of this instance, best first")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "reach Kubernetes with this `file` (default: the pod's service account)")
	flags.BoolVar(&o.version, "version", false, "print the version as JSON")
	flags.IntVarP(&o.verbosity, "v", "v", 0, "log `level`: 4 or more adds every step and every call that only reads")
	flags.StringVar(&o.logFormat, "logging-format", "text", "text or json")
	flags.DurationVar(&o.Grace, "shutdown-grace", 20*time.Second, "how long calls may go on after SIGTERM")
	flags.DurationVar(&o.HealthInterval, "health-interval", time.Minute, "how often to check the health of volumes; 0 is never")

	ignored := pflag.NewFlagSet("", pflag.ContinueOnError)
	ignored.Duration("log-flush-frequency", 0, "")
	for _, name := range []string{"vmodule", "log-text-info-buffer-size", "log-json-info-buffer-size"} {
		ignored.String(name, "", "")
	}
	for _, name := range []string{"logtostderr", "log-text-split-stream", "log-json-split-stream"} {
		ignored.Bool(name, false, "")
	}
	addHidden(flags, ignored)
}

func (o *csiOptions) registerController(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.extraTags, "extra-tags", nil, "tags for every volume and snapshot, as `k1=v1,k2=v2`")
	flags.StringVar(&o.controller.ClusterID, "k8s-tag-cluster-id", "", "tag volumes and snapshots as this cluster's")
	flags.BoolVar(&o.controller.Tagging.DropInvalid, "warn-on-invalid-tag", false, "leave a bad tag off a new volume or snapshot, rather than fail")
	flags.DurationVar(&o.controller.MergeWindow, "modify-volume-request-handler-timeout", 2*time.Second, "how long a resize or a modification waits for the other")
	flags.StringVar(&o.controller.UserAgent, "user-agent-extra", "", "`text` to add to the user agent")
	flags.BoolVar(&o.controller.LogBodies, "aws-sdk-debug-log", false, "log the body of each EC2 request and reply")
	flags.BoolVar(&o.controller.DeprecatedMetrics, "deprecated-metrics", false, "also give API metrics their cloudprovider_aws_ names")
	registerControllers(flags, &o.controller.Controllers)

	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	hidden.Bool("batching", true, "") // reads are always merged
	hidden.String("extra-volume-tags", "", "")
	flags.BoolVar(&o.controller.NodeLocalVolumes, "enable-node-local-volumes", false, "let a PersistentVolume name a device that each node already has, as local-ebs://dev/xvdbz")
	flags.BoolVar(&o.controller.ModifyByAnnotation, "modify-by-annotation", false, "change volumes as their claims' ebs.csi.aws.com/ annotations ask")
	addHidden(flags, hidden)
}

func (o *csiOptions) registerNode(flags *pflag.FlagSet) {
	flags.IntVar(&o.node.AttachLimit, "volume-attach-limit", -1, "report this many volumes as the node's limit; -1 works it out")
	flags.IntVar(&o.node.ReservedAttachments, "reserved-volume-attachments", -1, "slots to keep for volumes that are not Kubernetes'; -1 works it out")
	flags.BoolVar(&o.node.LegacyXFS, "legacy-xfs", false, legacyXFSUsage)
	flags.StringVar(&o.node.MountPointPrefix, "csi-mount-point-prefix", "", "give NVMe metrics only for mounts under this `directory`")

	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	hidden.BoolVar(&o.windows, "windows-host-process", false, "")
	addHidden(flags, hidden)
}

// addHidden is for flags that existing manifests may pass, but nobody needs to learn.
func addHidden(flags, hidden *pflag.FlagSet) {
	hidden.VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	flags.AddFlagSet(hidden)
}

// validate checks the flags, and puts them in the form that the services take.
func (o *csiOptions) validate(mode csiMode) (err error) {
	badNode := parameter.CheckNode(nodeName())
	switch tls := o.Metrics.CertFile + o.Metrics.KeyFile; {
	case mode.node && badNode != nil:
		return badNode
	case o.windows:
		return parameter.Unsupported("Windows (--windows-host-process)")
	case tls != "" && (o.Metrics.CertFile == "" || o.Metrics.KeyFile == "" || o.Metrics.Address == ""):
		return problem.Invalid.Errorf("metrics over TLS need --metrics-cert-file, --metrics-key-file and --http-endpoint").Remedyf("give all three")
	case o.Grace < 0:
		return problem.Invalid.Errorf("--shutdown-grace is negative").Remedyf("give a time such as 20s")
	case mode.controller && o.controller.MergeWindow <= 0:
		return problem.Invalid.Errorf("--modify-volume-request-handler-timeout must be above zero").Remedyf("give a time such as 2s")
	case mode.node && o.node.AttachLimit >= 0 && o.node.ReservedAttachments >= 0:
		return problem.Invalid.Errorf("--volume-attach-limit and --reserved-volume-attachments are both set").Remedyf("keep one")
	}
	if o.Endpoint, err = csi.ParseEndpoint(o.endpoint); err != nil {
		return err
	}
	o.controller.Tagging.Extra, err = parseTagLists(o.extraTags)
	return cmp.Or(err, o.validateSources(), validateControllers(&o.controller.Controllers, o.HealthInterval))
}

func (o *csiOptions) validateSources() error {
	if len(o.MetadataSources) == 0 {
		return problem.Invalid.Errorf("--metadata-sources is empty").Remedyf("write imds, kubernetes or both")
	}
	for i, text := range o.MetadataSources {
		o.MetadataSources[i] = strings.ToLower(strings.TrimSpace(text))
		if o.MetadataSources[i] == "metadata-labeler" {
			return parameter.Unsupported("the metadata labeler")
		}
		if !slices.Contains([]string{"imds", "kubernetes"}, o.MetadataSources[i]) {
			return problem.Invalid.Errorf("--metadata-sources: %.40q is not a source", text).Remedyf("write imds, kubernetes or both")
		}
	}
	return nil
}

func parseTagLists(lists []string) (volume.Tags, error) {
	tags := volume.Tags{}
	for pair := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		key, value, ok := volume.CutTag(pair)
		if ok {
			tags[key] = value
		} else if strings.TrimSpace(pair) != "" {
			return nil, problem.Invalid.Errorf("--extra-tags: %.80q is not a tag", pair).Remedyf("write k1=v1,k2=v2")
		}
	}
	return tags, nil
}

// debugVerbosity is where the AWS driver starts to log each call.
const debugVerbosity = 4

func (o *csiOptions) logLevel(verbose bool) slog.Level {
	if verbose || o.verbosity >= debugVerbosity {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}
