package preflight

import (
	"path"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/preflight/chart"
)

// compareWithValues finds what a workload runs with, and the values would take away or change.
func (r *run) compareWithValues(subject string, w kube.Workload) {
	if w.Resource == "deployment" {
		r.compareArguments(subject, w, "controller", r.release.Mapping("controller"))
		return
	}
	at := "node"
	if name, additional := strings.CutPrefix(w.Name, "ebs-csi-node-"); additional {
		at = "additionalDaemonSets." + name
		if _, given := r.release.Mapping("additionalDaemonSets")[name]; !given && !r.release.IsSet("canary.enabled") {
			r.differs(Argument, subject, "to keep its settings, give them under "+at, "the values make no such DaemonSet")
		}
	}
	for _, d := range r.release.DaemonSets() {
		if d.Path != at {
			continue
		}
		if planned := d.Text("kubeletPath"); w.KubeletPath != "" && path.IsAbs(planned) && path.Clean(planned) != path.Clean(w.KubeletPath) {
			r.breaks(KubeletPath, subject, "set "+at+".kubeletPath to "+w.KubeletPath,
				"its kubelet's directory is %s, and the values give %s, where the kubelet would not find the plugin", w.KubeletPath, planned)
		}
		r.compareArguments(subject, w, at, d.Values)
	}
}

// valueFor names the value that sets a flag, under controller or node. Any other flag goes in additionalArgs.
var valueFor = map[string]string{
	"extra-tags": "extraVolumeTags", "k8s-tag-cluster-id": "k8sTagClusterId", "user-agent-extra": "userAgentExtra", "aws-sdk-debug-log": "sdkDebugLog",
	"enable-node-local-volumes": "enableNodeLocalVolumes", "http-endpoint": "enableMetrics", "enable-otel-tracing": "otelTracing",
	"volume-attach-limit": "volumeAttachLimit", "reserved-volume-attachments": "reservedVolumeAttachments", "metadata-sources": "metadataSources",
	"legacy-xfs": "legacyXFS", "csi-mount-point-prefix": "kubeletPath", "logging-format": "loggingFormat", "v": "logLevel",
}

func (r *run) compareArguments(subject string, w kube.Workload, at string, part chart.Values) {
	planned, known := r.planned[at]
	if !known {
		return
	}
	running, err := r.ReadFlags(w.Args)
	if err != nil {
		r.skip("all of the arguments of "+subject+" against the values", err.Error())
	}
	for _, name := range running.Given {
		was, will := running.valueOf(name), planned.valueOf(name)
		// An argument with a variable was left out, and may well give the same.
		hasVariable := !slices.Contains(planned.Given, name) &&
			slices.ContainsFunc(part.AdditionalArgs(), func(arg string) bool { return strings.HasPrefix(arg+"=", "--"+name+"=") })
		switch {
		case was == will, hasVariable, name == "endpoint":
			continue
		case name == "csi-mount-point-prefix" && w.KubeletPath != "", name == "k8s-tag-cluster-id" && r.release.HasTemplatedClusterID():
			continue
		}
		instead, value := "leave it out", "additionalArgs"
		if slices.Contains(planned.Given, name) {
			instead = "give --" + name + "=" + will
		}
		if own, ok := valueFor[name]; ok {
			value = own
		}
		r.differs(Argument, subject, "to keep it, set "+at+"."+value, "it runs with --%s=%s, and the values %s", name, was, instead)
	}
}

// valueOf spells a flag's value so that two which mean the same are equal.
func (f Flags) valueOf(name string) string {
	switch name {
	case "extra-tags":
		var pairs []string
		for _, key := range f.Tagging.Extra.Keys() {
			pairs = append(pairs, key+"="+f.Tagging.Extra[key])
		}
		return strings.Join(pairs, ",")
	case "http-endpoint":
		return strings.TrimPrefix(f.Values[name], "0.0.0.0")
	case "metadata-sources":
		return strings.Trim(f.Values[name], "[]")
	case "csi-mount-point-prefix":
		return path.Clean(f.Values[name])
	}
	return f.Values[name]
}
