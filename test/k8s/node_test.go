//go:build k8s

package k8s

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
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
`

// Every pod uses the host's network, but the node is not Ready without some CNI configuration.
const cniConfig = `{"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}`

// Anonymous access is safe only because nothing outside the sandbox can connect.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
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

// A node is a kubelet and its container runtime.
type node struct {
	name     string
	instance string
	dir      scratch
	kubelet  *exec.Cmd
}

func startNode(dir scratch, name, instance string) (*node, error) {
	n := &node{name: name, instance: instance, dir: dir}
	if err := errors.Join(
		writeFile(n.path("containerd.toml"), fmt.Sprintf(containerdConfig, n.path("containerd"), busyboxImage, n.path("cni"))),
		writeFile(n.path("cni/none.conflist"), cniConfig),
		writeFile(n.path("kubelet.yaml"), fmt.Sprintf(kubeletConfig, n.path("flex"), startupTaint)),
	); err != nil {
		return nil, err
	}
	if _, err := startDaemon("containerd", "--config="+n.path("containerd.toml")); err != nil {
		return nil, err
	}
	if err := n.importImages(); err != nil {
		return nil, err
	}
	if err := n.startKubelet(); err != nil {
		return nil, err
	}
	return n, awaitCommand("the node", "kubectl", "wait", "node/"+name, "--for=condition=Ready")
}

func (n *node) path(name string) string { return n.dir.path(n.name, name) }

func (n *node) importImages() error {
	if err := awaitCommand("containerd", "ctr", "version"); err != nil {
		return err
	}
	archives, err := filepath.Glob(n.dir.path("images", "*.tar"))
	for _, archive := range archives {
		err = errors.Join(err, n.ctr("images", "import", archive))
	}
	return err
}

func (n *node) ctr(args ...string) error {
	_, err := run("ctr", append([]string{"--namespace=k8s.io"}, args...)...)
	return err
}

func (n *node) startKubelet() (err error) {
	n.kubelet, err = startDaemon("kubelet",
		"--config="+n.path("kubelet.yaml"),
		"--kubeconfig="+n.dir.path("kubeconfig"),
		"--hostname-override="+n.name,
		"--node-ip="+nodeAddress,
		"--provider-id=aws:///"+n.instance,
	)
	return err
}

func (n *node) killKubelet() error {
	if err := n.kubelet.Process.Kill(); err != nil {
		return err
	}
	_, err := n.kubelet.Process.Wait()
	return err
}
