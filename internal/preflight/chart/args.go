package chart

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// These are the driver's arguments as the chart writes them, less the endpoint and what the chart itself refuses.

type arguments []string

func (a *arguments) add(flag, value string) {
	if value != "" {
		*a = append(*a, "--"+flag+"="+value)
	}
}

func (a *arguments) addIf(on bool, flag, value string) {
	if on {
		a.add(flag, value)
	}
}

// HasTemplatedClusterID reports whether only Helm can work out the cluster's ID.
func (r Release) HasTemplatedClusterID() bool {
	return strings.Contains(r.Text("controller.k8sTagClusterId"), "{{")
}

// ControllerArgs returns those of the controller.
func (r Release) ControllerArgs() []string {
	args, part := arguments{"controller"}, r.Mapping("controller")
	tags := part.Pairs("extraVolumeTags")
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		args.addIf(!strings.Contains(key+tags[key], ","), "extra-tags", key+"="+tags[key])
	}
	args.addIf(!r.HasTemplatedClusterID(), "k8s-tag-cluster-id", strings.TrimSpace(part.Text("k8sTagClusterId")))
	args.add("user-agent-extra", part.Text("userAgentExtra"))
	args.addIf(part.IsSet("sdkDebugLog") || r.IsSet("debugLogs"), "aws-sdk-debug-log", "true")
	args.addIf(part.IsSet("enableNodeLocalVolumes"), "enable-node-local-volumes", "true")
	args.addIf(part.IsSet("volumeModificationFeature.enabled"), "modify-by-annotation", "true")
	args.addIf(r.IsSet("failover.enabled"), "failover", "true")
	args.addIf(r.IsSet("failover.enabled") && r.Number("failover.taintsPerMinute") > 0, "failover-taints-per-minute", strconv.Itoa(r.Number("failover.taintsPerMinute")))
	if r.IsSet("autoGrow.enabled") {
		args.add("auto-grow", "true")
		args.add("usage-interval", r.Text("autoGrow.interval"))
		args.add("kubelet-address-type", r.Text("kubelet.addressType"))
		args.addIf(r.IsSet("kubelet.insecureTLS"), "kubelet-insecure-tls", "true")
	}
	args.addIf(r.IsSet("keepAfterDelete.enabled"), "keep-after-delete", "true")
	args.addIf(r.IsSet("restartOnDeadMount.enabled"), "restart-on-dead-mount", "true")
	args.add("tags-from-claim-labels", strings.Join(r.Texts("tagsFromLabels.claim"), ","))
	args.add("tags-from-namespace-labels", strings.Join(r.Texts("tagsFromLabels.namespace"), ","))
	args.addIf(part.IsSet("enableMetrics") || part.IsSet("httpEndpoint"), "http-endpoint", cmp.Or(part.Text("httpEndpoint"), ":3301"))
	return r.withCommonArgs(args, part)
}

// NodeArgs returns those of a DaemonSet's plugin.
func (r Release) NodeArgs(d DaemonSet) []string {
	args, limit, reserved := arguments{"node"}, d.Number("volumeAttachLimit"), d.Number("reservedVolumeAttachments")
	args.add("csi-mount-point-prefix", path.Join(d.Text("kubeletPath"), "plugins/kubernetes.io/csi/ebs.csi.aws.com")+"/")
	args.addIf(limit != 0, "volume-attach-limit", strconv.Itoa(limit))
	args.addIf(reserved != 0 && limit <= 0, "reserved-volume-attachments", strconv.Itoa(reserved))
	var sources validator
	d.checkSources(&sources)
	args.addIf(len(sources.refusals) == 0, "metadata-sources", d.Text("metadataSources"))
	args.addIf(d.IsSet("legacyXFS"), "legacy-xfs", "true")
	args.addIf(d.IsSet("enableMetrics"), "http-endpoint", ":3302")
	return r.withCommonArgs(args, d.Values)
}

func (r Release) withCommonArgs(args arguments, part Values) []string {
	args.add("logging-format", part.Text("loggingFormat"))
	args.add("v", strconv.Itoa(part.Number("logLevel")))
	args.addIf(r.IsSet("debugLogs"), "v", "7")
	args.addIf(part.IsSet("otelTracing"), "enable-otel-tracing", "true")
	return append(args, part.AdditionalArgs()...)
}

// AdditionalArgs returns a container's. As in the chart, each is read as YAML once more, if that gives text.
func (v Values) AdditionalArgs() []string {
	args := v.Texts("additionalArgs")
	for i, arg := range args {
		var read []any
		if decode([]byte("- "+arg), &read) == nil && len(read) == 1 {
			if text, isText := read[0].(string); isText {
				args[i] = text
			}
		}
	}
	return args
}
