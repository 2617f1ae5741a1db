//go:build k8s

package k8s

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// Only Berth's node plugin lifts this taint, so nothing runs unless it does.
const startupTaint = "ebs.csi.aws.com/agent-not-ready"

const containerdConfig = `version = 2
root = %q
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni.conf_dir = %q
  cni.bin_dir = %q
`

// A pod gets an address and no route, which needs no sysctl and no iptables.
const cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}}]}`

// The API server comes as an anonymous user, which is safe only because nothing outside the sandbox can connect. A pod's token is checked.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: true}}
authorization: {mode: Webhook}
volumeStatsAggPeriod: 3s
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
protectKernelDefaults: true
resolvConf: ""
makeIPTablesUtilChains: false
evictionHard: {memory.available: 0%%, nodefs.available: 0%%, nodefs.inodesFree: 0%%, imagefs.available: 0%%}
imageGCHighThresholdPercent: 100
syncFrequency: 5s
volumePluginDir: %q
registerWithTaints: [{key: %q, effect: NoSchedule}]
`

// A node is a machine with a kubelet and its container runtime.
type node struct {
	*machine
	sandbox scratch
	address string
}

// startNode loads the images that every node has, and any further sets.
func startNode(sandbox scratch, name, address, zone string, imageSets ...string) (*node, error) {
	m, err := bootMachine(sandbox, name, address, zone)
	if err != nil {
		return nil, err
	}
	n := &node{m, sandbox, address}
	if err := errors.Join(
		writeFile(n.dir.path("containerd.toml"), fmt.Sprintf(containerdConfig, n.dir.path("containerd"), pauseImage, n.dir.path("cni"), sandbox.path("cni"))),
		writeFile(n.dir.path("cni/pods.conflist"), cniConfig),
		writeFile(n.dir.path("kubelet.yaml"), fmt.Sprintf(kubeletConfig, n.dir.path("flex"), startupTaint)),
		n.startDaemon("containerd", "--config="+n.dir.path("containerd.toml")),
	); err != nil {
		return nil, err
	}
	if err := await("containerd", func() error { return n.ctr("version") }); err != nil {
		return nil, err
	}
	for _, set := range append(imageSets, nodeImages) {
		archives, _ := filepath.Glob(sandbox.path(set, "*.tar")) // the pattern is valid
		for _, archive := range archives {
			err = errors.Join(err, n.ctr("images", "import", archive))
		}
	}
	return n, errors.Join(err, n.startKubelet())
}

func (n *node) awaitReady() error {
	return awaitCommand("the node", "kubectl", "wait", "node/"+n.name, "--for=condition=Ready")
}

// startSpare adds a second node for the length of a test. It lacks the controller's images.
func startSpare(t testing.TB) *node {
	t.Helper()
	return startSpareIn(t, firstZone)
}

func startSpareIn(t testing.TB, zone string) *node {
	t.Helper()
	n, err := startNode(worker.sandbox, "spare", spareAddress, zone)
	testenv.Must(t, err)
	t.Cleanup(func() {
		testenv.Must(t, n.powerOff())
		testenv.Must(t, n.instance.change("terminate"))
		testenv.Must(t, shell(`kubectl delete --ignore-not-found node/$1 csinode/$1
			kubectl delete pods --all-namespaces --field-selector=spec.nodeName=$1 --force`, n.name))
	})
	return n
}

// awaitPlugin waits until Berth's node plugin has lifted the startup taint.
func (n *node) awaitPlugin() error {
	if err := n.awaitReady(); err != nil {
		return err
	}
	return await("the node plugin", func() error {
		taints, err := run("kubectl", "get", "node/"+n.name, "--output=jsonpath={.spec.taints}")
		if taints != "" {
			return fmt.Errorf("the node has the taints %s", taints)
		}
		return err
	})
}

func (n *node) ctr(args ...string) error {
	_, err := run("nsenter", append(n.inside("ctr", "--namespace=k8s.io"), args...)...)
	return err
}

func (n *node) startKubelet() error {
	return n.startDaemon("kubelet",
		"--config="+n.dir.path("kubelet.yaml"),
		"--kubeconfig="+n.sandbox.path("kubeconfig"),
		"--node-ip="+n.address,
		// The cloud controller would set these. An in-tree volume selects nodes by region.
		"--provider-id=aws:///"+n.instance.id,
		"--node-labels=topology.kubernetes.io/region="+n.instance.env["AWS_REGION"],
	)
}

func (n *node) killKubelet() error {
	_, err := run("nsenter", n.inside("sh", "-ec", `read pid </run/kubelet.pid; kill -KILL $pid; while [ -e /proc/$pid ]; do sleep 0.1; done`)...)
	return err
}
