//go:build k8s

package k8s

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestKillingTheNodePluginLeavesPodsAlone(t *testing.T) {
	ns := newNamespace(t)
	w := ns.startWriter(worker)

	killed := ns.container("ebs-csi-node", "ebs-plugin")
	testenv.Must(ns, worker.ctr("tasks", "kill", "--signal=KILL", killed))
	w.checkWriting()
	testenv.Must(ns, await("a new node plugin", func() error {
		if now := ns.container("ebs-csi-node", "ebs-plugin"); now == killed || now == "" {
			return fmt.Errorf("its container is %q", now)
		}
		return nil
	}))

	w.checkUndisturbed()
}

func TestKillingTheKubeletLeavesPodsAlone(t *testing.T) {
	ns := newNamespace(t)
	w := ns.startWriter(worker)

	testenv.Must(ns, worker.killKubelet())
	w.checkWriting()
	testenv.Must(ns, worker.startKubelet())
	// A second pod on the claim shows that the kubelet has rebuilt its view of the volume.
	ns.apply("testdata/deployment.yaml", "ROUND", "1")
	ns.awaitOutput("deployment/app", "test -s /data/ticks; cat /data/rounds", "1")

	w.checkUndisturbed()
}

// container gives the ID of one of the chart's containers.
func (ns namespace) container(app, name string) string {
	ns.Helper()
	id := ns.kubectl("--namespace="+driverNamespace, "get", "pods", "--selector=app="+app,
		`--output=jsonpath={.items[0].status.containerStatuses[?(@.name=="`+name+`")].containerID}`)
	return strings.TrimPrefix(id, "containerd://")
}

// A writer is the pod of testdata/writer.yaml.
type writer struct {
	namespace
	ticks string // its file as the node sees it, which needs no kubelet
}

func (ns namespace) startWriter(n *node) writer {
	ns.Helper()
	ns.apply("testdata/claim.yaml")
	ns.apply("testdata/writer.yaml")
	ns.awaitOutput("writer", "test -s /data/ticks", "")
	uid, volume := ns.get("pod/writer", ".metadata.uid"), ns.get("pvc/data", ".spec.volumeName")
	return writer{ns, filepath.Join(n.proc("root"), kubeletDir, "pods", uid, "volumes/kubernetes.io~csi", volume, "mount/ticks")}
}

func (w writer) checkWriting() {
	w.Helper()
	count := func() int64 {
		info, err := os.Stat(w.ticks)
		testenv.Must(w, err)
		return info.Size()
	}
	want := count() + 10
	testenv.Must(w, await("ten more writes", func() error {
		if got := count(); got < want {
			return fmt.Errorf("the pod has written %d times, want %d", got, want)
		}
		return nil
	}))
}

// checkUndisturbed relies on the pod's never being restarted.
func (w writer) checkUndisturbed() {
	w.Helper()
	w.checkWriting()
	if phase := w.get("pod/writer", ".status.phase"); phase != "Running" {
		w.Errorf("the pod is %s", phase)
	}
}
