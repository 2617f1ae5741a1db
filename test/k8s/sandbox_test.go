//go:build k8s

package k8s

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// The control plane and the nodes share a bridge.
	bridge         = "cluster"
	controlAddress = "192.0.2.1"
	workerAddress  = "192.0.2.11"
	spareAddress   = "192.0.2.12"

	serviceRange   = "198.51.100.0/24"
	serviceAddress = "198.51.100.1" // where pods look for the API server
)

// enterSandbox replaces this process with one in new cgroups and namespaces.
func enterSandbox(dir scratch) error {
	if err := joinNewCgroups(dir); err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	// A shell is process 1, because someone must reap containerd's orphans.
	args := append([]string{
		unshare, "--mount", "--net", "--cgroup", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `trap : INT TERM; "$@"; exit`, "sh",
	}, os.Args...)
	if err := os.Setenv(stageVariable, stageInside); err != nil {
		return err
	}
	return syscall.Exec(unshare, args, os.Environ())
}

// setUpSandbox gives the new namespaces what the control plane needs.
func setUpSandbox(dir scratch) error {
	if os.Getppid() != 1 {
		return errors.New("not in a sandbox: unset " + stageVariable)
	}
	return errors.Join(
		remountCgroups(),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, ""),
		unix.Mount("tmpfs", "/var/lib", "tmpfs", 0, ""),
		bindDirectory(dir.path("logs"), "/var/log"),
		shell(`ip link set lo up; ip address add $1/32 dev lo
			ip link add $2 address 02:00:00:00:00:01 type bridge; ip address add $3/24 dev $2; ip link set $2 up`,
			serviceAddress, bridge, controlAddress),
	)
}

func bindDirectory(source, target string) error {
	return errors.Join(os.MkdirAll(source, 0o755), os.MkdirAll(target, 0o755), unix.Mount(source, target, "", unix.MS_BIND, ""))
}

// freeLoopDevices detaches the loop devices whose files are to be found under dir, as seen from a root.
func freeLoopDevices(root, dir string) error {
	names, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, name := range names {
		text, _ := os.ReadFile(name) // it is gone if its owner has just freed the device
		file := strings.TrimSuffix(strings.TrimSpace(string(text)), " (deleted)")
		if _, absent := os.Stat(filepath.Join(root, filepath.Dir(file))); absent == nil && strings.HasPrefix(file, dir+"/") {
			_, failure := run("losetup", "--detach", "/dev/"+strings.Split(name, "/")[3])
			err = errors.Join(err, failure)
		}
	}
	return err
}

func writeFile(name, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
}
