package chart

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/charts"
)

// Cluster is what Helm learns from the cluster during an upgrade.
type Cluster struct {
	// AttributesV1 and AttributesBeta say through which APIs it serves VolumeAttributesClass.
	AttributesV1, AttributesBeta bool
	// AttributesClass names one of the driver's, if there is any.
	AttributesClass string
	// Snapshots and Monitors are set if it serves VolumeSnapshot and ServiceMonitor.
	Snapshots, Monitors bool
	// FixedLimits is set before Kubernetes 1.33, where a node's attachment limit cannot change.
	FixedLimits bool
}

// A Release is a user's values on top of the chart's defaults.
type Release struct {
	Values
	// Given is the user's alone.
	Given   Values
	Cluster Cluster
}

// NewRelease leaves out the driver's image, since the upgrade names Berth's with --set.
func NewRelease(given Values, cluster Cluster) Release {
	given = Values{"image": map[string]any{"repository": "berth", "tag": ""}}.Over(given)
	return Release{merge(given, embedded[Values](charts.Defaults), true), given, cluster}
}

// HasController is false for a release of node plugins alone.
func (r Release) HasController() bool {
	return !r.IsSet("canary.enabled") && !r.IsSet("nodeComponentOnly")
}

// A DaemonSet is the values of one set of node plugins, with the path at which they were given.
type DaemonSet struct {
	Values
	Path string
}

// DaemonSets returns those that the chart makes.
func (r Release) DaemonSets() []DaemonSet {
	node, more := r.Mapping("node"), r.Mapping("additionalDaemonSets")
	all := []DaemonSet{{node, "node"}}
	for _, name := range more.Keys() {
		all = append(all, DaemonSet{more.Mapping(name).Over(Values{"enableLinux": true}.Over(node)), "additionalDaemonSets." + name})
	}
	return slices.DeleteFunc(all, func(d DaemonSet) bool { return !d.IsSet("enableLinux") })
}

// AsksForWindows returns the path of a value that asks for a Windows plugin, if any does.
func (r Release) AsksForWindows() string {
	paths := []string{"node.enableWindows"}
	for _, name := range r.Mapping("additionalDaemonSets").Keys() {
		paths = append(paths, "additionalDaemonSets."+name+".enableWindows")
	}
	if i := slices.IndexFunc(paths, r.IsSet); i >= 0 {
		return paths[i]
	}
	return ""
}

// A Refusal is a reason why Helm would not upgrade to the chart.
type Refusal struct{ Path, Cause, Remedy string }

// Refusals returns them all, where Helm stops at the first. It leaves Windows nodes to the caller.
func (r Release) Refusals() []Refusal {
	v := &validator{root: embedded[*schema](charts.Schema)}
	v.check(v.root, "", map[string]any(r.Values))
	r.checkFeatures(v)
	for _, d := range r.DaemonSets() {
		d.check(v)
	}
	for _, s := range r.Sidecars() {
		r.checkSidecar(v, s)
	}
	return v.refusals
}

func (r Release) checkFeatures(v *validator) {
	const budget = "controller.podDisruptionBudget"
	sidecars := r.Sidecars()
	snapshotter := slices.IndexFunc(sidecars, func(s Sidecar) bool { return s.Name == "snapshotter" })
	lacksMetadata := r.HasController() && !r.IsSet("controller.extraCreateMetadata")
	for _, rule := range []struct {
		path          string
		contradicted  bool
		cause, remedy string
	}{
		{"sidecars.metadataLabeler.enabled", true, "Berth has no metadata labeler", "remove this value; the node plugin counts its own disks"},
		{"additionalDaemonSets", r.IsSet("canary.enabled"), "a canary is one DaemonSet", "remove this value from the canary's release"},
		{"failover.enabled", !r.HasController(), "the controller does this, and this release has none", "remove this value"},
		{"mode", r.Text("mode") == "companion", "a companion in the driver's release would remove the driver", "install the companion under another name; that needs no preflight"},
		{"restartOnDeadMount.enabled", !r.HasController(), "the controller does this, and this release has none", "remove this value"},
		{"volumeGroupSnapshots.enabled", r.HasController() && snapshotter < 0, "the cluster lacks the snapshot CRDs", "install them, or set sidecars.snapshotter.forceEnable"},
		{"volumeGroupSnapshots.enabled", snapshotter >= 0 && slices.Contains(sidecars[snapshotter].Lacks(), "CSIVolumeGroupSnapshot"), "sidecars.snapshotter.image.tag is too old for it", "use a later one"},
		{"tagsFromLabels.claim", lacksMetadata, "without controller.extraCreateMetadata, a new volume's claim is not known", "turn that on"},
		{"tagsFromLabels.namespace", lacksMetadata, "without controller.extraCreateMetadata, a new volume's claim is not known", "turn that on"},
		{"alerts.enabled", !r.IsSet("controller.enableMetrics") && !r.IsSet("node.enableMetrics"), "no alert could fire without metrics", "set controller.enableMetrics and node.enableMetrics"},
		{budget + ".minAvailable", r.HasController() && r.IsSet(budget+".enabled") && r.IsSet(budget+".maxUnavailable"), "maxUnavailable is set too", "keep one"},
	} {
		if rule.contradicted && r.IsSet(rule.path) {
			v.refuse(rule.path, rule.remedy, "%s", rule.cause)
		}
	}
}

func (d DaemonSet) check(v *validator) {
	if d.Number("volumeAttachLimit") > 0 && d.Number("reservedVolumeAttachments") > 0 {
		v.refuse(d.Path+".reservedVolumeAttachments", "keep one", "volumeAttachLimit is set too")
	}
	d.checkSources(v)
}

func (d DaemonSet) checkSources(v *validator) {
	for source := range strings.SplitSeq(strings.ToLower(withoutSpaces(d.Text("metadataSources"))), ",") {
		cause := fmt.Sprintf("%.40q is not a source", source)
		switch source {
		case "", "imds", "kubernetes":
			continue
		case "metadata-labeler":
			cause = "Berth has no metadata labeler"
		}
		v.refuse(d.Path+".metadataSources", "use imds, kubernetes or both", "%s", cause)
	}
}

func withoutSpaces(text string) string { return strings.Join(strings.Fields(text), "") }
