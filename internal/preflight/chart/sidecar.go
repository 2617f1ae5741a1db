package chart

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/charts"
)

// A version is three numbers, as in 6.3.0.
type version string

func (v version) before(other version) bool {
	numbers := func(v version) (all []int) {
		for part := range strings.SplitSeq(string(v), ".") {
			n, _ := strconv.Atoi(part) // one that is too large comes out as the largest
			all = append(all, n)
		}
		return all
	}
	return slices.Compare(numbers(v), numbers(other)) < 0
}

// sidecarFacts is an entry of files/sidecars.yaml, which explains each field.
type sidecarFacts struct {
	Version, Oldest version
	Build           string
	Since           map[string]version
	Attributes      *struct{ V1beta1, V1 version }
}

// A Sidecar is one that a release runs, with its values.
type Sidecar struct {
	Values
	Name, Path string
	// Tag is that of its image, whether given or chosen.
	Tag string

	facts   sidecarFacts
	version version
	// upstream is set if its repository is Kubernetes' own, and plain if its build is.
	upstream, plain bool
	// flags has the flags and feature gates in its additionalArgs.
	flags map[string]string
}

var (
	upstreamRepository = regexp.MustCompile(`^(registry\.k8s\.io|k8s\.gcr\.io)/`)
	versionInTag       = regexp.MustCompile(`^v?([0-9]+\.[0-9]+\.[0-9]+)(@|$)?`)
	featureGate        = regexp.MustCompile(`([A-Za-z0-9]+)=([A-Za-z01]+)`)
)

// Sidecars returns those that run.
func (r Release) Sidecars() (sidecars []Sidecar) {
	controller, nodes := r.HasController(), len(r.DaemonSets()) > 0
	runs := map[string]bool{
		"provisioner": controller, "attacher": controller, "resizer": controller, "livenessProbe": controller || nodes, "nodeDriverRegistrar": nodes,
		"snapshotter": controller && (r.Cluster.Snapshots || r.IsSet("sidecars.snapshotter.forceEnable")),
	}
	facts := embedded[map[string]sidecarFacts](charts.Sidecars)
	for _, name := range slices.Sorted(maps.Keys(facts)) {
		if runs[name] {
			sidecars = append(sidecars, newSidecar(name, r.Mapping("sidecars."+name), facts[name]))
		}
	}
	return sidecars
}

func newSidecar(name string, values Values, facts sidecarFacts) Sidecar {
	s := Sidecar{Values: values, Name: name, Path: "sidecars." + name, facts: facts, version: facts.Version, flags: readFlags(values.AdditionalArgs())}
	s.upstream = upstreamRepository.MatchString(s.Text("image.repository"))
	s.plain, s.Tag = s.upstream, "v"+string(facts.Version)
	if !s.upstream {
		s.Tag += "-" + facts.Build
	}
	s.Tag = cmp.Or(s.Text("image.tag"), s.Tag)
	if shown := versionInTag.FindStringSubmatch(s.Tag); shown != nil {
		s.version, s.plain = version(shown[1]), s.plain || shown[2] == "@" || shown[0] == s.Tag
	}
	return s
}

func readFlags(args []string) map[string]string {
	flags, name := map[string]string{}, ""
	for _, value := range args {
		if strings.HasPrefix(value, "-") {
			name, value, _ = strings.Cut(value, "=")
			name, value = strings.Trim(name, "-"), cmp.Or(value, "true")
		}
		if flags[name] = value; name == "feature-gates" {
			for _, gate := range featureGate.FindAllStringSubmatch(withoutSpaces(value), -1) {
				flags[gate[1]] = strings.ToLower(gate[2])
			}
		}
	}
	return flags
}

func (s Sidecar) hasFlag(name string) bool {
	_, given := s.flags[name]
	return given
}

// ChoosesImage reports whether the chart fills in a repository or a tag other than that of AWS's build, to suit the one that is given.
func (s Sidecar) ChoosesImage() bool {
	if s.IsSet("image.repository") {
		return s.upstream && !s.IsSet("image.tag")
	}
	return s.plain || strings.Contains(s.Tag, "-eks-")
}

// Lacks returns the flags and feature gates that are newer than its version.
func (s Sidecar) Lacks() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.facts.Since)), func(name string) bool { return !s.version.before(s.facts.Since[name]) })
}

// AttributesGate says whether the chart sets a sidecar's gate VolumeAttributesClass in a cluster that has the API, and if so to what.
func (r Release) AttributesGate(s Sidecar) (on, set bool) {
	switch since, c := s.facts.Attributes, r.Cluster; {
	case since == nil, !c.AttributesV1 && !c.AttributesBeta:
		return false, false
	case s.version.before(since.V1):
		return c.AttributesBeta && !s.version.before(since.V1beta1), true
	default:
		return false, !c.AttributesV1 && s.plain // AWS's builds fall back to the beta API
	}
}

func (r Release) checkSidecar(v *validator, s Sidecar) {
	switch on, set := r.AttributesGate(s); {
	case s.upstream && strings.Contains(s.Tag, "-eks"):
		v.refuse(s.Path+".image", "remove the repository or the tag", "%s is a build of AWS's, which %s does not have", s.Tag, s.Text("image.repository"))
	case s.version.before(s.facts.Oldest):
		v.refuse(s.Path+".image.tag", "use v"+string(s.facts.Oldest)+" or later, or remove the tag", "%s is too old for the flags that the chart gives it", s.Tag)
	case set && !on && r.Cluster.AttributesClass != "":
		v.refuse(s.Path+".image", "remove the value, to get a build that can", "%s cannot use this cluster's API for VolumeAttributesClass, so the class %s would have no effect", s.Tag, r.Cluster.AttributesClass)
	}
	if s.Name != "resizer" && s.Name != "livenessProbe" && s.Name != "nodeDriverRegistrar" && s.IsFalse("leaderElection.enabled") && r.Number("controller.replicaCount") > 1 {
		v.refuse(s.Path+".leaderElection.enabled", "remove it, or set controller.replicaCount to 1", "several replicas would work with no leader")
	}
	r.checkFlags(v, s)
}

func (r Release) checkFlags(v *validator, s Sidecar) {
	at := s.Path + ".additionalArgs"
	for _, name := range s.Lacks() {
		if s.hasFlag(name) {
			v.refuse(s.Path+".image.tag", "use v"+string(s.facts.Since[name])+" or later", "%s is too old for %s in its additionalArgs", s.Tag, name)
		}
	}
	// With metrics on, the chart gives the liveness probe --metrics-address, and the controller's other sidecars --http-endpoint.
	metrics, isProbe := r.HasController() && r.IsSet("controller.enableMetrics"), s.Name == "livenessProbe"
	endpoint := s.hasFlag("http-endpoint") || s.Name == "nodeDriverRegistrar" || metrics && !isProbe
	for _, name := range []string{"metrics-address", "health-port"} {
		switch {
		case endpoint && s.hasFlag(name):
			v.refuse(at, "remove --"+name, "the sidecar cannot start with both --%s and --http-endpoint", name)
		case endpoint && metrics && isProbe && name == "metrics-address":
			v.refuse(at, "remove --http-endpoint", "the sidecar cannot start with both --%s and --http-endpoint", name)
		}
	}
	if since := s.facts.Attributes; since != nil && s.flags["VolumeAttributesClass"] == "true" && !r.Cluster.AttributesV1 && !s.version.before(since.V1) {
		v.refuse(at, "remove it; the chart uses the beta API where the cluster has it", "VolumeAttributesClass=true makes %s use an API that came in Kubernetes 1.34", s.Tag)
	}
}
