//go:build k8s

package k8s

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const snapshotModule = "github.com/kubernetes-csi/external-snapshotter/client/v8"

var clusterPrograms = []string{
	"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "helm",
	"containerd", "containerd-shim-runc-v2", "ctr", "runc", "busybox", "cni-bridge", "host-local", "loopback", "snapshot-controller",
	"go", "ip", "ldd", "losetup", "make", "mount", "nsenter", "unshare",
}

// scratch is the directory of one run.
type scratch string

func (s scratch) path(names ...string) string {
	return filepath.Join(string(s), filepath.Join(names...))
}

func launch() error {
	if programs := os.Getenv("BERTH_K8S_PROGRAMS"); programs != "" {
		if err := os.Setenv("PATH", programs+":"+os.Getenv("PATH")); err != nil {
			return err
		}
	}
	if err := checkMachine(); err != nil {
		return err
	}
	temp, err := os.MkdirTemp("", "berth-k8s-")
	if err != nil {
		return err
	}
	dir := scratch(temp)
	defer os.RemoveAll(temp)

	logs := cmp.Or(os.Getenv("BERTH_K8S_LOGS"), temp+"-logs")
	if err := prepare(dir, logs); err != nil {
		return err
	}
	err = runSandbox(dir)
	if err = errors.Join(err, removeCgroups(dir), freeLoopDevices("/", temp)); err != nil {
		return fmt.Errorf("%w\nthe logs are in %s", err, logs)
	}
	return os.RemoveAll(temp + "-logs")
}

func checkMachine() error {
	missing := slices.DeleteFunc(slices.Concat(clusterPrograms, controllerSidecars, nodeSidecars), func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if len(missing) > 0 {
		return fmt.Errorf("these programs are missing, which `make test-k8s` installs: %s", strings.Join(missing, ", "))
	}
	if os.Geteuid() != 0 {
		return errors.New("a kubelet and loop devices need root")
	}
	return nil
}

// prepare does all that may need the network, which the sandbox lacks.
func prepare(dir scratch, logs string) error {
	log.Print("building Berth and the images")
	if _, err := run("go", "build", "-tags=k8s", "-ldflags=-s -w", "-o", dir.path("bin")+"/", "../../cmd/berth", "./standin"); err != nil {
		return err
	}
	crds, err := findSnapshotCRDs()
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(logs, 0o755), link(logs, dir.path("logs")), link(crds, dir.path("crds")), linkNetworkPlugins(dir), writeImages(dir))
}

func linkNetworkPlugins(dir scratch) error {
	err := os.Mkdir(dir.path("cni"), 0o755)
	for _, name := range []string{"cni-bridge", "host-local", "loopback"} {
		program, missing := exec.LookPath(name)
		err = errors.Join(err, missing, link(program, dir.path("cni", strings.TrimPrefix(name, "cni-"))))
	}
	return err
}

func link(target, name string) error {
	target, err := filepath.Abs(target)
	if err != nil {
		return err
	}
	return os.Symlink(target, name)
}

func findSnapshotCRDs() (string, error) {
	if dir := os.Getenv("BERTH_SNAPSHOT_CRDS"); dir != "" {
		return dir, nil
	}
	out, err := run("go", "-C", "sidecars", "mod", "download", "-json", snapshotModule)
	if err != nil {
		return "", fmt.Errorf("%w\nset BERTH_SNAPSHOT_CRDS to a directory that holds the snapshot CRDs", err)
	}
	var module struct{ Dir string }
	err = json.Unmarshal([]byte(out), &module)
	return filepath.Join(module.Dir, "config", "crd"), err
}

func runSandbox(dir scratch) error {
	gate := exec.Command(os.Args[0], os.Args[1:]...)
	gate.Stdout, gate.Stderr = os.Stdout, os.Stderr
	gate.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// Nothing else is passed on, so no credentials, proxy or kubeconfig can leak in.
	gate.Env = []string{
		stageVariable + "=" + stageGate,
		scratchVariable + "=" + string(dir),
		"PATH=" + dir.path("bin") + ":" + os.Getenv("PATH"),
		"HOME=" + string(dir),
		"KUBECONFIG=" + dir.path("kubeconfig"),
	}
	// Ctrl-C reaches the tests too. Outlive them, to tidy up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	return gate.Run()
}
