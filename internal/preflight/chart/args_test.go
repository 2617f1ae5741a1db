package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// byFlag gives each flag's last value, less those that preflight has no use for.
func byFlag(args []string) string {
	flags := readFlags(args[1:])
	delete(flags, "endpoint")
	delete(flags, "batching")
	return args[0] + toJSON(flags)
}

func TestArgumentsAreThoseThatHelmWrites(t *testing.T) {
	testenv.NeedPrograms(t, "helm")
	for _, values := range []string{"{}", "{debugLogs: true, controller: {httpEndpoint: ':9'}, node: {reservedVolumeAttachments: 2}}", `
failover: {enabled: true}
restartOnDeadMount: {enabled: true}
kubelet: {insecureTLS: true}
tagsFromLabels: {claim: [a, b], namespace: [c]}
controller:
  {k8sTagClusterId: prod, extraVolumeTags: {a: 1}, userAgentExtra: x, sdkDebugLog: true, enableNodeLocalVolumes: true, enableMetrics: true, logLevel: 5,
   volumeModificationFeature: {enabled: true}, otelTracing: {otelServiceName: a, otelExporterEndpoint: "http://b"}, additionalArgs: ['"--a=b: c"', "--d=e: f", "--g=h #i"]}
node: {kubeletPath: /k/, volumeAttachLimit: 9, metadataSources: imds, legacyXFS: true, enableMetrics: true, loggingFormat: json}`,
	} {
		file := filepath.Join(t.TempDir(), "values.yaml")
		testenv.Must(t, os.WriteFile(file, []byte(values), 0o600))
		var written []string
		for document := range strings.SplitSeq(testenv.Run(t, exec.Command("helm", "template", chartDir, "--no-hooks", "--values="+file, "--set=image.repository=berth")).Expect(0).Stdout, "\n---\n") {
			if containers := testenv.Value(Parse([]byte(document))).Mappings("spec.template.spec.containers"); len(containers) > 0 {
				written = append(written, byFlag(containers[0].Texts("args")))
			}
		}
		r := NewRelease(testenv.Value(Parse([]byte(values))), Cluster{})
		slices.Sort(written)
		if got := []string{byFlag(r.ControllerArgs()), byFlag(r.NodeArgs(r.DaemonSets()[0]))}; !slices.Equal(got, written) {
			t.Errorf("got %s, and Helm writes %s", got, written)
		}
	}
}
