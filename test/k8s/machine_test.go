//go:build k8s

package k8s

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Where every machine finds its own things, so that one DaemonSet suits them all.
const (
	kubeletDir      = "/var/lib/kubelet"
	instanceDir     = "/run/instance" // the simulator's sys and dev trees
	metadataAddress = "127.0.0.1:4567"
)

// The kubelet insists on these machine-wide values, so it is shown plain files that hold them.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// A machine is one simulated instance's mount, process and network namespaces.
type machine struct {
	name      string
	instance  instance
	dir       scratch
	init      *exec.Cmd
	listeners []net.Listener
}

var machines sync.Map // those that run, as keys

func runningMachines() (all []*machine) {
	for m := range machines.Range {
		all = append(all, m.(*machine))
	}
	return all
}

func powerOffMachines() (err error) {
	for _, m := range runningMachines() {
		err = errors.Join(err, m.powerOff())
	}
	return err
}

// bootMachine launches an instance. An earlier machine may have had its name and address.
func bootMachine(sandbox scratch, name, address, zone string) (*machine, error) {
	launched, err := launchInstance(name, zone)
	if err != nil {
		return nil, err
	}
	m := &machine{name: name, instance: launched, dir: scratch(sandbox.path(launched.id))}
	m.init = exec.Command(os.Args[0], name, filepath.Dir(launched.env["BERTH_SYSFS"]))
	m.init.Env = append(os.Environ(), stageVariable+"="+stageNode, scratchVariable+"="+string(m.dir))
	m.init.Stderr = os.Stderr
	m.init.SysProcAttr = &syscall.SysProcAttr{
		Setpgid:    true, // Ctrl-C must leave it for powerOff
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	ready, err := m.init.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := m.init.Start(); err != nil {
		return nil, err
	}
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("set up %s: %w", name, m.init.Wait())
	}
	machines.Store(m, true)
	if err := shell(`ip link add $1 type veth peer name eth0 netns $2; ip link set $1 master $3 up; ip neighbour flush dev $3
		nsenter --target $2 --net sh -ec "ip link set lo up; ip address add $4/24 dev eth0; ip link set eth0 up; ip route add default via $5"`,
		name, m.pid(), bridge, address, controlAddress); err != nil {
		return nil, err
	}
	return m, errors.Join(m.forward(simulatorAddress, launched.env["AWS_ENDPOINT_URL"]), m.forward(metadataAddress, launched.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"]))
}

// setUpMachine gives new namespaces what a kubelet expects, and leaves a shell as their process 1 to reap orphans.
func setUpMachine(dir scratch, name, disks string) error {
	if os.Getpid() != 1 {
		return errors.New("not in a node's namespaces: unset " + stageVariable)
	}
	if err := errors.Join(
		unix.Sethostname([]byte(name)),
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, ""),
		unix.Mount("tmpfs", "/var/lib", "tmpfs", 0, ""),
		bindDirectory("/var/log/"+name, "/var/log"),
		bindDirectory(dir.path("kubelet"), kubeletDir),
		bindDirectory(disks, instanceDir),
		addBasicDevices(disks),
		shieldSysctls(dir),
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""),
	); err != nil {
		return err
	}
	return syscall.Exec("/bin/sh", []string{"sh", "-c", "echo ready; while :; do sleep 1d; done"}, os.Environ())
}

// addBasicDevices lets the instance's tree serve as the whole /dev of the AWS driver, which looks nowhere else.
func addBasicDevices(disks string) (err error) {
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "random": 8, "urandom": 9} {
		err = errors.Join(err, unix.Mknod(filepath.Join(disks, "dev", name), unix.S_IFCHR|0o666, int(unix.Mkdev(1, minor))))
	}
	return err
}

func shieldSysctls(dir scratch) error {
	err := errors.Join(
		unix.Mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, ""),
		unix.Mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
	)
	for name, value := range kubeletSysctls {
		file := dir.path("sysctls", name)
		err = errors.Join(err, writeFile(file, value+"\n"), unix.Mount(file, "/proc/sys/"+name, "", unix.MS_BIND, ""))
	}
	return err
}

func (m *machine) pid() string { return strconv.Itoa(m.init.Process.Pid) }

func (m *machine) proc(name string) string { return filepath.Join("/proc", m.pid(), name) }

// forward serves one of the simulator's endpoints on the machine's own loopback.
func (m *machine) forward(address, endpoint string) error {
	network, err := os.Open(m.proc("ns/net"))
	if err != nil {
		return err
	}
	defer network.Close()
	var listener net.Listener
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread() // for good, so that no other goroutine finds itself in that network
		if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = net.Listen("tcp", address)
		}
	})
	if thread.Wait(); err != nil {
		return err
	}
	m.listeners = append(m.listeners, listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return // the machine is off
			}
			go relay(client, strings.TrimPrefix(endpoint, "http://"))
		}
	}()
	return nil
}

// relay copies both ways until either end closes.
func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// inside gives the arguments with which nsenter runs a command on the machine.
func (m *machine) inside(command ...string) []string {
	return append([]string{"--target=" + m.pid(), "--mount", "--pid", "--net", "--uts", "--ipc"}, command...)
}

// startDaemon leaves the program's process ID in the machine's /run.
func (m *machine) startDaemon(program string, args ...string) error {
	cmd := exec.Command("nsenter", append(m.inside("sh", "-c", `echo $$ >/run/$0.pid; exec $0 "$@"`, program), args...)...)
	err := startLogged(cmd, m.name+"/"+program)
	go func() { _ = cmd.Wait() }() // its log tells how it ended
	return err
}

// cutOff takes the machine off the cluster's network. Its programs and disks carry on.
func (m *machine) cutOff() error { return shell("ip link set $1 down", m.name) }

// powerOff ends every process at once, so that none can report to Kubernetes.
func (m *machine) powerOff() error {
	if _, running := machines.LoadAndDelete(m); !running {
		return nil
	}
	// The kubelet's loop devices can be told from anyone else's only while its mounts exist.
	err := errors.Join(shell("ip link delete $1", m.name), freeLoopDevices(m.proc("root"), kubeletDir), m.init.Process.Kill())
	_ = m.init.Wait() // it was killed
	for _, listener := range m.listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}
