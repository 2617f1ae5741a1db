//go:build k8s

package k8s

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAPIServerAcceptsEveryFeatureOfTheChart(t *testing.T) {
	ns := newNamespace(t)
	for _, mode := range [][]string{{"--values=../chart/testdata/everything.yaml"}, {"--set=image.repository=berth,canary.enabled=true"},
		{"--set=image.repository=berth,mode=companion,companion.watchMounts=true,companion.enableMetrics=true"}} {
		manifests, err := run("helm", append([]string{"template", "trial", chart, "--namespace=" + ns.name}, mode...)...)
		testenv.Must(ns, err)
		_, err = feed(manifests, "kubectl", "apply", "--dry-run=server", "--validate=strict", "--filename=-")
		testenv.Must(ns, err)
	}
}

func TestNodePluginMayNotReadSecretsOrChangeVolumes(t *testing.T) {
	account := "--as=system:serviceaccount:" + driverNamespace + ":ebs-csi-node-sa"
	for request, want := range map[string]bool{"get csinodes": true, "get secrets": false, "patch volumeattachments": false, "delete persistentvolumes": false} {
		_, err := run("kubectl", append([]string{"auth", "can-i", account}, strings.Fields(request)...)...)
		if (err == nil) != want {
			t.Errorf("%s: allowed = %v, want %v", request, err == nil, want)
		}
	}
}

// The steps are those of docs/migrating.md, with Berth's own release in the AWS driver's place.
func TestCanaryTakesOverALabelledNode(t *testing.T) {
	ns := newNamespace(t)
	driver := namespace{t, driverNamespace}
	w := ns.startWriter(worker)

	// With ports of its own, so that only its anti-affinity keeps it off the node.
	testenv.Must(ns, installChart("berth-canary", "--set=canary.enabled=true,failover.enabled=false,restartOnDeadMount.enabled=false,node.healthPort=9818,sidecars.nodeDriverRegistrar.healthPort=9819"))
	t.Cleanup(func() {
		_, err := run("helm", "uninstall", "berth-canary", "--namespace="+driverNamespace)
		testenv.Must(ns, err)
		ns.kubectl("label", "node", worker.name, "berth-canary-")
		testenv.Must(ns, installChart(release))
	})
	ns.kubectl("label", "node", worker.name, "berth-canary=true")
	testenv.Must(ns, await("the canary to be held back", func() error {
		why := driver.kubectl("get", "pods", "--selector=app=berth-canary", "--output=jsonpath={.items[*].status.conditions[*].message}")
		if !strings.Contains(why, "anti-affinity") {
			return fmt.Errorf("its conditions say %q", why)
		}
		return nil
	}))

	testenv.Must(ns, installChart(release, "--values="+examples+"canary/aws-driver-values.yaml"))
	driver.awaitField("daemonset/berth-canary", ".status.numberReady", "1")
	w.checkUndisturbed()

	// The canary releases what the other staged, and stages it again.
	ns.stopPods()
	ns.apply("testdata/deployment.yaml", "ROUND", "1")
	ns.awaitOutput("deployment/app", "test -s /data/ticks", "")
}
