//go:build systemd && linux

package systemd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// confined runs a command without the capabilities for the clock, modules, reboots, raw I/O and making devices, among others.
var confined = []string{
	"setpriv", "--inh-caps=-all", "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap," +
		"+linux_immutable,+net_bind_service,+ipc_owner,+sys_chroot,+sys_ptrace,+sys_admin,+audit_write",
}

const guestPath = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

var patiently = testenv.Polling{Limit: 3 * time.Minute, MaxPause: 500 * time.Millisecond}

// An instance is a simulated instance with a root disk, which systemd boots from.
type instance struct {
	*testenv.World
	id, dir string
	// variables point Berth at the simulator. They leave its state directory on the root disk.
	variables []string
	systemd   *testenv.Process
}

// newInstance has the clean image, and is not booted.
func newInstance(w *testenv.World, tags sim.Tags) *instance {
	i := &instance{World: w, id: w.Add(sim.InstanceSpec{Tags: tags}), dir: w.T.TempDir()}
	i.variables = slices.DeleteFunc(w.On(i.id).Env(), func(entry string) bool { return strings.HasPrefix(entry, "BERTH_STATE_DIR=") })
	return i
}

// makeImage boots the clean image, installs the .deb, runs a script and shuts down.
func makeImage(w *testenv.World, script string) *instance {
	builder := newInstance(w, nil)
	builder.put("/root/berth.deb", testenv.Value(os.ReadFile(os.Getenv(debVariable))))
	builder.boot()
	builder.awaitBoot()
	builder.run("dpkg --install /root/berth.deb")
	builder.try("systemctl is-enabled berth-agent").Expect(1, "disabled")
	builder.isDown("berth-agent")
	builder.run(script)
	builder.powerOff()
	return builder
}

// launch boots a new instance from a copy of this one's root disk.
func (i *instance) launch(tags sim.Tags) *instance {
	launched := newInstance(i.World, tags)
	testenv.Output(i.T, "cp", "--archive", i.onRootDisk("/"), launched.dir)
	launched.boot()
	return launched
}

// onRootDisk returns where this machine has a file that the instance wrote.
func (i *instance) onRootDisk(path string) string { return filepath.Join(i.dir, "upper", path) }

// put writes a file on the root disk of an instance that is off.
func (i *instance) put(path string, contents []byte) {
	path = i.onRootDisk(path)
	i.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	i.Must(os.WriteFile(path, contents, 0o644))
}

// boot returns once systemd answers, which may be before its units have started.
func (i *instance) boot() {
	i.T.Helper()
	for _, unit := range []string{"berth-agent", "berth-claim@", "berth-snapshot@"} {
		i.put("/etc/systemd/system/"+unit+".service.d/simulator.conf", []byte("[Service]\nEnvironment="+strings.Join(i.variables, " ")+"\n"))
	}
	i.put("/etc/hostname", []byte(i.id+"\n"))
	i.put("/etc/hosts", []byte("127.0.0.1 localhost "+i.id+"\n"))
	cgroup := testenv.Value(os.Open(testenv.Value(os.MkdirTemp(os.Getenv(cgroupVariable), "boot-"))))
	defer cgroup.Close()
	cmd := exec.Command("./boot.sh", slices.Concat([]string{os.Getenv(imageVariable), i.dir, i.Dir}, confined, []string{"/lib/systemd/systemd"})...)
	cmd.Env = []string{guestPath, "container=other"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UseCgroupFD: true, CgroupFD: int(cgroup.Fd()), Setsid: true,
	}
	systemd := testenv.Start(i.T, cmd)
	i.systemd = systemd
	i.T.Cleanup(func() {
		if i.T.Failed() && i.systemd == systemd {
			i.T.Logf("the journal of %s:\n%s", i.id, i.try("systemctl list-jobs; journalctl --no-pager --no-hostname --lines 60 --identifier berth --identifier systemd").Stdout)
		}
	})
	// Until the exec, the process still has this machine's root, so no command may enter it.
	systemd.Await("systemd to start", func() bool {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", cmd.Process.Pid)) // Await reports an exit
		return string(name) == "systemd\n"
	})
	i.await("test -S /run/dbus/system_bus_socket && systemctl is-active basic.target")
}

func (i *instance) powerOff() {
	i.T.Helper()
	const startPoweroffTarget = syscall.Signal(38) // SIGRTMIN+4
	i.systemd.Signal(startPoweroffTarget)
	i.systemd.Wait().Expect(0)
	i.systemd = nil
}

func (i *instance) reboot() {
	i.T.Helper()
	i.powerOff()
	i.boot()
}

// terminate pulls the disks first, so that nothing more is flushed to them.
func (i *instance) terminate() {
	i.T.Helper()
	i.Must(i.TerminateInstance(i.id))
	i.systemd.Kill()
	i.systemd = nil
}

func (i *instance) command(script string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(i.systemd.Cmd.Process.Pid), "--mount", "--pid", "--uts", "--ipc", "--cgroup"}
	cmd := exec.Command("nsenter", slices.Concat(enter, confined, []string{"sh", "-ec", script})...)
	cmd.Env = append([]string{guestPath, "HOME=/root"}, i.variables...)
	return cmd
}

// try runs a script in a root shell on the instance.
func (i *instance) try(script string) testenv.Result {
	i.T.Helper()
	return testenv.Run(i.T, i.command(script))
}

// run is try for a script that must succeed, and print each of the texts.
func (i *instance) run(script string, mentions ...string) string {
	i.T.Helper()
	return strings.TrimSpace(i.try(script).Expect(0, mentions...).Stdout)
}

// await repeats a script until it succeeds.
func (i *instance) await(script string) {
	i.T.Helper()
	patiently.Until(i.T, "`"+script+"`", func() bool { return i.try(script).Status == 0 })
}

// property returns what systemd knows of a unit, such as its ActiveState.
func (i *instance) property(unit, name string) string {
	i.T.Helper()
	return i.run("systemctl show --value --property " + name + " " + unit)
}

// awaitStatus waits until the line that systemctl status shows for the agent has a text.
func (i *instance) awaitStatus(text string) {
	i.T.Helper()
	patiently.Until(i.T, "the agent to say "+strconv.Quote(text), func() bool { return strings.Contains(i.property("berth-agent", "StatusText"), text) })
}

// awaitBoot waits until every unit has started or failed.
func (i *instance) awaitBoot() {
	i.T.Helper()
	i.await("systemctl is-system-running | grep -E 'running|degraded'")
}

// filesUnderMount lists what the root disk has in a directory, even while a mount hides it.
func (i *instance) filesUnderMount(dir string) string {
	i.T.Helper()
	return i.run("unshare --mount sh -ec 'mount --bind / /media; ls -A /media" + dir + "'") // a bind has none of the mounts below it
}

func (i *instance) isDown(unit string) {
	i.T.Helper()
	if state, pid := i.property(unit, "ActiveState"), i.property(unit, "MainPID"); state == "active" || pid != "0" {
		i.T.Fatalf("%s is %s, with the process %s", unit, state, pid)
	}
}
