//go:build k8s && conformance

package k8s

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/berth-ebs/berth/internal/testenv"
)

const (
	// A mistake in the driver's definition makes specs skip, not fail. So they are counted, as docs/kubernetes.md does.
	expectedSpecs = 113
	leftOut       = `\[Disruptive\]|\[Serial\]|stress|performance`
	suiteImages   = "registry.k8s.io/e2e-test-images/"
)

var (
	specProcesses = flag.String("procs", "8", "how many specs run at once")
	specFocus     = flag.String("focus", "", "run only the specs that match this regular expression")
)

// The specs need no more of these images than a shell. Their tags are in Kubernetes' test/utils/image/manifest.go.
func init() {
	workloadImages = append(workloadImages, image{
		names:    []string{suiteImages + "busybox:1.37.0-1", suiteImages + "nginx:1.14-4"},
		cmd:      []string{"sh"},
		programs: map[string]string{"bin/busybox": "busybox"},
	}, image{
		// Direct I/O needs GNU's dd, and a shell that does not run busybox's instead.
		names:    []string{suiteImages + "jessie-dnsutils:1.7"},
		cmd:      []string{"sh"},
		programs: map[string]string{"bin/busybox": "busybox", "bin/sh": "sh", "bin/dd": "dd"},
	}, image{
		names:      []string{suiteImages + "agnhost:2.56"},
		entrypoint: []string{"/agnhost"},
		cmd:        []string{"pause"},
		programs:   map[string]string{"bin/busybox": "busybox", "agnhost": "agnhost"},
	})
}

func TestConformance(t *testing.T) {
	ns := newNamespace(t) // for its check that nothing is left behind
	testenv.Must(t, startSpare(t).awaitPlugin())
	suite, err := exec.LookPath("conformance.test")
	testenv.Must(t, err)
	definitions, err := filepath.Abs("../conformance/testdata")
	testenv.Must(t, err)

	const report = "/var/log/conformance.json"
	ginkgo := exec.Command("ginkgo", "--procs="+*specProcesses, "--timeout=80m", "--no-color", "--silence-skips", "--json-report="+report,
		"--focus=External.Storage.*"+*specFocus, "--skip="+leftOut, suite, "--",
		"-kubeconfig="+os.Getenv("KUBECONFIG"), "-provider=skeleton", "-repo-root="+definitions, "-storage.testdriver="+definitions+"/driver.yaml")
	ginkgo.Stdout, ginkgo.Stderr = os.Stdout, os.Stderr
	if err := ginkgo.Run(); err != nil {
		t.Errorf("the suite failed: %v", err)
	}

	passed, skips := tally(t, report)
	for _, reason := range slices.Sorted(maps.Keys(skips)) {
		t.Logf("%3d skipped: %s", skips[reason], reason)
	}
	if t.Logf("%3d passed", passed); passed == 0 || passed < expectedSpecs && *specFocus == "" {
		t.Errorf("want %d to pass", expectedSpecs)
	}
	ns.eventually("the suite's volumes to go", func() bool { return noVolumes() == nil })
}

// tally counts the specs that passed, and those that were skipped for each reason.
func tally(t *testing.T, file string) (passed int, skips map[string]int) {
	t.Helper()
	text, err := os.ReadFile(file)
	testenv.Must(t, err)
	var reports []types.Report
	testenv.Must(t, json.Unmarshal(text, &reports))
	skips = map[string]int{}
	for _, spec := range reports[0].SpecReports.WithLeafNodeType(types.NodeTypeIt) {
		switch {
		case spec.State == types.SpecStatePassed:
			passed++
		case spec.State == types.SpecStateSkipped && spec.Failure.Message == "":
			skips["not selected"]++
		case spec.State == types.SpecStateSkipped:
			skips[spec.Failure.Message]++
		}
	}
	return passed, skips
}
