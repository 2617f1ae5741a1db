package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/preflight/chart"
)

// A note reports that the chart renders a value otherwise than the AWS chart does.
type note func(path, summary, remedy string)

// valueDifferences finds the rows under "With some values" in docs/migrating.md.
var valueDifferences = []func(chart.Release, note){compareMetrics, compareController, compareNodes, compareMoreDaemonSets, compareSidecars, compareDefaults}

func compareMetrics(r chart.Release, differs note) {
	for _, part := range []string{"controller", "node"} {
		if r.IsSet(part+".enableMetrics") && (r.Cluster.Monitors || r.IsSet(part+".serviceMonitor.forceEnable")) {
			differs(part+".enableMetrics", "its ServiceMonitor keeps the driver's label namespace, which is the claim's and not the pod's", "change any query that uses exported_namespace")
		}
	}
	if endpoint := r.Text("controller.httpEndpoint"); endpoint != "" && !strings.HasSuffix(endpoint, ":3301") && r.IsSet("controller.enableMetrics") {
		differs("controller.httpEndpoint", "Prometheus is sent to this port, not to 3301", nothingToDo)
	}
	switch {
	case !r.IsSet("node.enableMetrics"):
	case !r.IsSet("node.enableLinux"):
		differs("node.enableLinux", "there is no Service for the DaemonSet that is not made", nothingToDo)
	case r.IsSet("node.namespaceOverride"):
		differs("node.namespaceOverride", "the node's Service moves to this namespace, where its pods are", "let Prometheus look for targets there")
	}
}

func compareController(r chart.Release, differs note) {
	if r.IsSet(modificationFeature) {
		differs(modificationFeature, "the controller applies claims' annotations itself, so sidecars.volumemodifier has no effect", nothingToDo)
	}
	for _, variable := range r.Mappings("controller.env") {
		name := variable.Text("name")
		if r.IsSet("fips") && (name == "GODEBUG" || name == "AWS_USE_FIPS_ENDPOINT") || r.IsSet("controller.otelTracing") && (name == "OTEL_SERVICE_NAME" || name == "OTEL_EXPORTER_OTLP_ENDPOINT") {
			differs("controller.env", "your "+name+" wins over the one from fips or otelTracing", "remove it, unless that is meant")
		}
	}
	if r.IsSet("customLabels") {
		differs("customLabels", "they also go on Services, ServiceMonitors and classes", "check any selector that they would newly match")
	}
	for _, class := range r.Mappings("volumeSnapshotClasses") {
		if !class.IsSet("deletionPolicy") {
			differs("volumeSnapshotClasses["+class.Text("name")+"]", "with no deletionPolicy, it gets Delete", "to keep its snapshots, set Retain")
		}
	}
}

func compareNodes(r chart.Release, differs note) {
	for _, d := range r.DaemonSets() {
		if d.Path != "node" && r.IsSet("node.enableLinux") {
			d.Values = r.Mapping(d.Path) // what it has from node is reported there
		}
		if d.IsSet("envFrom") {
			differs(d.Path+".envFrom", "it takes effect, where the AWS chart ignores it", "check that those variables suit the node plugin, or remove it")
		}
		if d.IsSet("selinux") {
			differs(d.Path+".selinux", "the node plugin no longer mounts the host's SELinux files, which Berth does not need", nothingToDo)
		}
	}
}

func compareMoreDaemonSets(r chart.Release, differs note) {
	for _, d := range r.DaemonSets() {
		if d.Path == "node" {
			continue
		}
		if d.IsSet("enableMetrics") {
			differs(d.Path, "it gets a Service for its metrics", nothingToDo)
		}
		if account := d.Text("serviceAccount.name"); account != r.Text("node.serviceAccount.name") {
			differs(d.Path+".serviceAccount.name", account+" gets the node's role", nothingToDo)
		}
		if !r.IsSet("node.enableLinux") {
			differs(d.Path, "it is made although node.enableLinux is off", "if it is not wanted, set its own enableLinux to false")
		}
	}
	for _, name := range r.Mapping("additionalDaemonSets").Keys() {
		compareOverrides("additionalDaemonSets."+name, r.Mapping("additionalDaemonSets").Mapping(name), r.Mapping("node"), differs)
	}
}

// compareOverrides finds the false, zero and empty values that undo one under node.
func compareOverrides(path string, overrides, node chart.Values, differs note) {
	for _, key := range overrides.Keys() {
		switch inner := overrides.Mapping(key); {
		case inner != nil:
			compareOverrides(path+"."+key, inner, node.Mapping(key), differs)
		case !overrides.IsSet(key) && !overrides.IsNull(key) && node.IsSet(key) && key != "enableWindows":
			differs(path+"."+key, "this override takes effect, where the AWS chart keeps the value from node", "to keep things as they are, remove it")
		}
	}
}

func compareSidecars(r chart.Release, differs note) {
	for _, s := range r.Sidecars() {
		isBlank := func(key string) bool {
			_, given := r.Given.Lookup(s.Path + ".image." + key)
			return given && !s.IsSet("image."+key)
		}
		if s.ChoosesImage() || isBlank("repository") || isBlank("tag") {
			differs(s.Path+".image", "the chart takes "+s.Tag+" from a repository that has it", "if your nodes pull through a mirror, give both the repository and the tag")
		}
		// The AWS chart gives these whatever the version, but no other that an old sidecar lacks.
		lacks := slices.DeleteFunc(s.Lacks(), func(name string) bool {
			return !map[string]bool{
				"MutableCSINodeAllocatableCount": !r.Cluster.FixedLimits, "VolumeAttributesClass": true, "extra-modify-metadata": r.IsSet("controller.extraCreateMetadata"),
			}[name]
		})
		if len(lacks) > 0 {
			differs(s.Path+".image.tag", fmt.Sprintf("%s is not given %s, which it does not know", s.Tag, strings.Join(lacks, " or ")), "to get a current build, remove the tag")
		}
		if on, set := r.AttributesGate(s); set && !on {
			differs(s.Path+".image", s.Tag+" cannot use this cluster's API for VolumeAttributesClass, so that feature is off", "to get a build that can, remove the value")
		} else if set {
			differs(s.Path+".image", "VolumeAttributesClass is turned on for "+s.Tag, nothingToDo)
		}
	}
	const election = "sidecars.resizer.leaderElection"
	switch {
	case !r.HasController():
	case r.IsFalse(election+".enabled") && r.Number("controller.replicaCount") <= 1:
		differs(election+".enabled", "it takes effect, where the AWS chart ignores it", "to keep the election, remove it")
	case r.Given.IsNull(election), r.Given.IsNull(election + ".enabled"):
		differs(election, "the resizer still elects a leader", nothingToDo)
	}
}

func compareDefaults(r chart.Release, differs note) {
	const dropped = "the default that contradicts it is dropped"
	for _, part := range []string{"controller", "node"} {
		if strategy := r.Mapping(part + ".updateStrategy"); strategy.IsSet("type") && strategy.Text("type") != "RollingUpdate" && strategy.IsSet("rollingUpdate") {
			differs(part+".updateStrategy.type", dropped, nothingToDo)
		}
	}
	if source := r.Mapping("controller.socketDirVolume"); len(source) > 1 && source.Mapping("emptyDir") != nil {
		differs("controller.socketDirVolume", dropped, nothingToDo)
	}
	if probe := "sidecars.nodeDriverRegistrar.livenessProbe"; r.IsSet(probe+".exec") || r.IsSet(probe+".tcpSocket") || r.IsSet(probe+".grpc") {
		differs(probe, dropped, nothingToDo)
	}
	parts := []string{"controller", "node"}
	for _, s := range r.Sidecars() {
		parts = append(parts, s.Path)
	}
	for _, part := range parts {
		if r.Given.IsNull(part + ".logLevel") {
			differs(part+".logLevel", "the flag is left out, not left empty", nothingToDo)
		}
	}
}
