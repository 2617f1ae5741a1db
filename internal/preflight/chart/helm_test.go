package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

const chartDir = "../../../charts/berth"

func TestMain(m *testing.M) { testenv.Main(m) }

// clusters are by their version of Kubernetes.
var clusters = map[string]Cluster{"1.34": {AttributesV1: true, Snapshots: true}, "1.33": {AttributesBeta: true}, "1.30": {}}

// helmRefuses returns Helm's message, or "" if it renders the chart as the guide's upgrade would.
func helmRefuses(t *testing.T, version, values string) string {
	file := filepath.Join(t.TempDir(), "values.yaml")
	testenv.Must(t, os.WriteFile(file, []byte(values), 0o600))
	args := []string{"template", chartDir, "--kube-version=" + version, "--values=" + file, "--set=image.repository=berth,image.tag=v1"}
	if clusters[version].AttributesBeta {
		args = append(args, "--api-versions=storage.k8s.io/v1beta1/VolumeAttributesClass")
	}
	if clusters[version].Snapshots {
		args = append(args, "--api-versions=snapshot.storage.k8s.io/v1")
	}
	if result := testenv.Run(t, exec.Command("helm", args...)); result.Status != 0 {
		return result.Stderr
	}
	return ""
}

// trials come in groups: values that are refused at a path, and then near ones that are not.
var trials = []struct{ version, values, refused string }{
	{"1.34", "sidecars: {metadataLabeler: {enabled: true}}", "sidecars.metadataLabeler.enabled"},
	{"1.34", "sidecars: {metadataLabeler: {enabled: no}}", ""},
	{"1.34", "node: {metadataSources: 'imds,Metadata-Labeler'}", "node.metadataSources"},
	{"1.34", "additionalDaemonSets: {big: {metadataSources: ec2}}", "additionalDaemonSets.big.metadataSources"},
	{"1.34", "{node: {enableLinux: false, metadataSources: ec2}, additionalDaemonSets: {big: {metadataSources: ' IMDS, kubernetes,'}}}", ""},
	{"1.34", "{node: {volumeAttachLimit: 9}, additionalDaemonSets: {big: {reservedVolumeAttachments: 2}}}", "additionalDaemonSets.big.reservedVolumeAttachments"},
	{"1.34", "{node: {volumeAttachLimit: 9}, additionalDaemonSets: {big: {volumeAttachLimit: 0, reservedVolumeAttachments: 2}}}", ""},
	{"1.34", "{node: {volumeAttachLimit: 9}, additionalDaemonSets: {big: {volumeAttachLimit: null, reservedVolumeAttachments: 2}}}", ""},
	{"1.34", "{canary: {enabled: true}, additionalDaemonSets: {big: {}}}", "additionalDaemonSets"},
	{"1.34", "{nodeComponentOnly: true, failover: {enabled: true}}", "failover.enabled"},
	{"1.34", "{nodeComponentOnly: true, restartOnDeadMount: {enabled: true}}", "restartOnDeadMount.enabled"},
	{"1.30", "volumeGroupSnapshots: {enabled: true}", "volumeGroupSnapshots.enabled"},
	{"1.34", "{volumeGroupSnapshots: {enabled: true}, sidecars: {snapshotter: {image: {tag: v8.1.0}}}}", "volumeGroupSnapshots.enabled"},
	{"1.34", "{tagsFromLabels: {claim: [a]}, controller: {extraCreateMetadata: false}}", "tagsFromLabels.claim"},
	{"1.34", "{tagsFromLabels: {claim: [a]}, volumeGroupSnapshots: {enabled: true}, restartOnDeadMount: {enabled: true}}", ""},
	{"1.34", "alerts: {enabled: true}", "alerts.enabled"},
	{"1.34", "{alerts: {enabled: true}, failover: {enabled: true}, node: {enableMetrics: true}}", ""},
	{"1.34", "controller: {podDisruptionBudget: {maxUnavailable: 1, minAvailable: 50%}}", "controller.podDisruptionBudget.minAvailable"},
	{"1.34", "controller: {podDisruptionBudget: {enabled: false, maxUnavailable: 1, minAvailable: 1}}", ""},

	{"1.34", "sidecars: {snapshotter: {leaderElection: {enabled: false}}}", "sidecars.snapshotter.leaderElection.enabled"},
	{"1.30", "sidecars: {snapshotter: {leaderElection: {enabled: false}}, resizer: {leaderElection: {enabled: false}}}", ""},
	{"1.34", "{controller: {replicaCount: 1}, sidecars: {attacher: {leaderElection: {enabled: false}}}}", ""},
	{"1.34", "sidecars: {attacher: {image: {tag: v3.2.10-eks-1-18-3}}}", "sidecars.attacher.image.tag"},
	{"1.34", "sidecars: {attacher: {image: {tag: v3.3.0}}, provisioner: {image: {tag: 'sha256:0a'}}, resizer: {image: {tag: v1.10.0}}}", ""},
	{"1.34", "{nodeComponentOnly: true, sidecars: {attacher: {image: {tag: v1.0.0}}}}", ""},
	{"1.34", "sidecars: {resizer: {image: {repository: registry.k8s.io/sig-storage/csi-resizer, tag: v2.2.1-eksbuild.3}}}", "sidecars.resizer.image"},
	{"1.34", "sidecars: {attacher: {image: {tag: v4.9.0}, additionalArgs: [--feature-gates, A=true]}}", "sidecars.attacher.image.tag"},
	{"1.34", "sidecars: {attacher: {image: {tag: v4.10.0}, additionalArgs: [--feature-gates=A=true]}}", ""},
	{"1.34", "{controller: {enableMetrics: true}, sidecars: {attacher: {additionalArgs: ['--metrics-address=:1']}}}", "sidecars.attacher.additionalArgs"},
	{"1.34", "{controller: {enableMetrics: true}, sidecars: {livenessProbe: {additionalArgs: ['--http-endpoint=:1']}}}", "sidecars.livenessProbe.additionalArgs"},
	{"1.34", "sidecars: {nodeDriverRegistrar: {additionalArgs: [--health-port=1]}}", "sidecars.nodeDriverRegistrar.additionalArgs"},
	{"1.34", "{node: {healthPort: 1}, sidecars: {attacher: {additionalArgs: ['--metrics-address=:1']}, livenessProbe: {additionalArgs: ['--http-endpoint=:1']}}}", ""},
	{"1.33", "sidecars: {resizer: {additionalArgs: ['--feature-gates=A=false, VolumeAttributesClass=True']}}", "sidecars.resizer.additionalArgs"},
	{"1.33", "sidecars: {resizer: {image: {tag: v1.14.0}, additionalArgs: [--feature-gates=VolumeAttributesClass=true]}}", ""},
	{"1.34", "sidecars: {resizer: {additionalArgs: [--feature-gates=VolumeAttributesClass=true]}}", ""},

	{"1.34", "node: {kubeletPath: null}", "node.kubeletPath"},
	{"1.34", "{fips: null, controller: {logLevel: null, tolerations: null, region: null, podDisruptionBudget: null}}", ""},
	{"1.34", "unknown: null", "unknown"},
	{"1.34", "controller: {unknown: null}", "controller.unknown"},
	{"1.34", "controller: {extraVolumeTags: {team: null}}", "controller.extraVolumeTags.team"},
	{"1.34", "controller: {region: a}\n---\ncontroller: {region: eu-west-1}", ""},
	{"1.34", "controller: {replicaCount: '2'}", "controller.replicaCount"},
	{"1.34", "controller: 5", "controller"},
}

func TestRefusalsAreThoseOfHelm(t *testing.T) {
	testenv.NeedPrograms(t, "helm")
	var (
		mu       sync.Mutex
		messages []string
	)
	t.Run("trial", func(t *testing.T) {
		for i, trial := range trials {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				message := helmRefuses(t, trial.version, trial.values)
				refusals := NewRelease(testenv.Value(Parse([]byte(trial.values))), clusters[trial.version]).Refusals()
				atPath := slices.ContainsFunc(refusals, func(r Refusal) bool { return r.Path == trial.refused })
				if want := trial.refused != ""; (message != "") != want || (len(refusals) > 0) != want || atPath != want {
					t.Errorf("%s: want a refusal of %q\nHelm: %s\nBerth: %+v", trial.values, trial.refused, message, refusals)
				}
				mu.Lock()
				defer mu.Unlock()
				messages = append(messages, message)
			})
		}
	})
	if len(messages) < len(trials) {
		return // -run chose some
	}
	for _, format := range refusalsInTemplates(t) {
		pattern := regexp.MustCompile(regexp.MustCompile(`%[sqv]`).ReplaceAllString(regexp.QuoteMeta(format), ".*"))
		if !slices.ContainsFunc(messages, pattern.MatchString) {
			t.Errorf("no trial meets the chart's refusal %q, so preflight may not know of it", format)
		}
	}
}

// refusalsInTemplates leaves out those of the image, which the upgrade sets, and the two that look the cluster up. Package preflight's tests have those.
// It also leaves out a companion's, since preflight refuses that mode.
func refusalsInTemplates(t *testing.T) (formats []string) {
	elsewhere := regexp.MustCompile(`^image\.repository |does not support Windows|the class %q would have no effect|companion`)
	for _, file := range testenv.Value(filepath.Glob(chartDir + "/templates/*")) {
		for _, call := range regexp.MustCompile(`\{\{-? fail [^"]*("(?:[^"\\]|\\.)*")?`).FindAllSubmatch(testenv.Value(os.ReadFile(file)), -1) {
			var format string
			if err := json.Unmarshal(call[1], &format); err != nil || strings.TrimSpace(format) == "" {
				t.Fatalf("%s: cannot read the message of %s", file, call[0])
			}
			if !elsewhere.MatchString(format) {
				formats = append(formats, format)
			}
		}
	}
	if len(formats) == 0 {
		t.Fatal("the templates refuse nothing")
	}
	return formats
}
