package cli

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// A killer runs a command and sends it SIGKILL at its nth point of some kind.
// It reports false if the command ended before it got there.
type killer func(sh testenv.Shell, n int, args []string) (killed bool)

// afterCall kills once EC2 has carried out the nth call, before the reply.
func afterCall(sh testenv.Shell, n int, args []string) bool {
	var calls atomic.Int32
	started := make(chan *os.Process, 1)
	ec2 := sh.Handler(sh.Self)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if int(calls.Add(1)) != n {
			ec2.ServeHTTP(w, r)
			return
		}
		ec2.ServeHTTP(httptest.NewRecorder(), r)
		_ = (<-started).Kill() // the exit status shows whether it worked
		<-r.Context().Done()
	}))
	defer proxy.Close()
	cmd := sh.With("AWS_ENDPOINT_URL_EC2=" + proxy.URL).Command(args...)
	sh.Must(cmd.Start())
	started <- cmd.Process
	return wasKilled(sh, cmd)
}

// afterStep kills as soon as the nth step is reported, and so in the midst of the next.
func afterStep(sh testenv.Shell, n int, args []string) bool {
	cmd := sh.Command(append([]string{"--verbose"}, args...)...)
	stderr, err := cmd.StderrPipe()
	sh.Must(err)
	sh.Must(cmd.Start())
	for lines := bufio.NewScanner(stderr); n > 0 && lines.Scan(); {
		n--
	}
	if n == 0 {
		_ = cmd.Process.Kill() // it may have finished just now
	}
	return wasKilled(sh, cmd) || n == 0
}

func wasKilled(sh testenv.Shell, cmd *exec.Cmd) bool {
	sh.T.Helper()
	err := cmd.Wait()
	if cmd.ProcessState.Exited() {
		sh.Must(err)
	}
	return !cmd.ProcessState.Exited()
}

// atEveryPoint prepares a command afresh for each point, kills it there, runs it again, and checks the result.
func atEveryPoint(t *testing.T, prepare func(sh testenv.Shell, name string) []string, check func(sh testenv.Shell, name string)) {
	t.Parallel()
	for kind, kill := range map[string]killer{"call": afterCall, "step": afterStep} {
		t.Run(kind, func(t *testing.T) {
			onBothHypervisors(t, func(sh testenv.Shell) {
				sh = sh.With("BERTH_READ_LAG=200ms")
				for n := 1; ; n++ {
					name := fmt.Sprint("v", n)
					args := prepare(sh, name)
					killed := kill(sh, n, args)
					sh.Berth(args...).Expect(0)
					if check(sh, name); len(sh.Volumes()) != n {
						sh.T.Fatalf("point %d left %d volumes", n, len(sh.Volumes()))
					}
					if !killed && n < 3 {
						sh.T.Fatalf("there were only %d points", n-1)
					} else if !killed {
						return
					}
				}
			})
		})
	}
}

func TestAFirstMountConvergesWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		return []string{"mount", name, sh.Path(name), "--create", "--size", "1"}
	}, func(sh testenv.Shell, name string) {
		testenv.HasMounts(sh.T, sh.Path(name), 1)
		takesWrites(sh, name)
		if name != "v1" { // the others are mounted beside that one, and an instance takes only so many
			sh.Berth("unmount", name).Expect(0)
		}
	})
}

func TestAMountThatGrowsKeepsTheDataWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		sh.MountNew(name, "--fs", "xfs")
		sh.Berth("unmount", name).Expect(0)
		sh.Berth("grow", name, "--size", "2").Expect(0)
		return []string{"mount", name, sh.Path(name)}
	}, func(sh testenv.Shell, name string) {
		testenv.HasMounts(sh.T, sh.Path(name), 1)
		sh.Shows(name, name)
		holdsGiB(sh, name, 2)
	})
}

func TestAnUnmountConvergesWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		sh.MountNew(name)
		sh.Must(os.WriteFile(sh.Path(name+"/marker"), []byte("unsynced"), 0o600))
		return []string{"unmount", sh.Path(name)}
	}, func(sh testenv.Shell, name string) {
		testenv.HasMounts(sh.T, sh.Path(name), 0)
		for _, v := range sh.Volumes() {
			if v.Tags["Name"] == name {
				hasAttachments(sh, v.ID, 0)
			}
		}
		sh.Berth("mount", name, sh.Path(name)).Expect(0)
		sh.Shows(name, "unsynced")
	})
}

func TestAGrowConvergesWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		sh.MountNew(name, "--fs", "xfs")
		return []string{"grow", name, "--size", "2"}
	}, func(sh testenv.Shell, name string) {
		sh.Shows(name, name)
		holdsGiB(sh, name, 2)
		if changes := sh.CallCount("ModifyVolume"); changes != len(sh.Volumes()) {
			sh.T.Fatalf("%d changes for %d volumes", changes, len(sh.Volumes()))
		}
	})
}

func TestAnOfflineGrowConvergesWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		sh.MountNew(name)
		sh.Berth("unmount", name, "--keep-attached").Expect(0)
		return []string{"grow", name, "--size", "2", "--offline"}
	}, func(sh testenv.Shell, name string) {
		sh.Berth("mount", name, sh.Path(name), "--read-only").Expect(0)
		sh.Shows(name, name)
		holdsGiB(sh, name, 2)
	})
}

func TestASnapshotConvergesWhereverItIsKilled(t *testing.T) {
	atEveryPoint(t, func(sh testenv.Shell, name string) []string {
		sh.MountNew(name)
		return []string{"snapshot", name, "--name", name}
	}, func(sh testenv.Shell, name string) {
		takesWrites(sh, name)
		sh.Shows(name, name)
		if got := len(sh.Snapshots()); got != len(sh.Volumes()) {
			sh.T.Fatalf("%d snapshots for %d volumes", got, len(sh.Volumes()))
		}
	})
}

func takesWrites(sh testenv.Shell, dir string) {
	sh.T.Helper()
	sh.Must(os.WriteFile(sh.Path(dir+"/probe"), []byte("x"), 0o600))
}

func TestAMountConvergesWhenItIsKilledTogetherWithAHalfDoneMkfs(t *testing.T) {
	for _, fs := range []string{"ext4", "xfs"} {
		t.Run(fs, func(t *testing.T) {
			sh := diskShell(t)
			// This mkfs leaves what a killed one does: all but the primary superblock, which is written last.
			halfDone := sh.WithMkfs(fs, `$REAL "$@"; for disk; do :; done; dd if=/dev/zero of=$disk bs=4096 count=1 conv=notrunc,fsync; kill -9 $PPID $$`)
			args := []string{"mount", "a", sh.Path("a"), "--create", "--size", "1", "--fs", fs}
			halfDone.Berth(args...).Expect(-1)
			sh.Berth(append(args, "--format", "never")...).Expect(3, "an unfinished format")
			sh.Berth(args...).Expect(0, "new "+fs)
			takesWrites(sh, "a")
		})
	}
}
