package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/selftest"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func selftestArgs(more ...string) []string {
	return append([]string{"selftest", "--yes", "--verbose", "--read-lag", "100ms", "--key-settle", "1ms"}, more...)
}

var accountDetail = regexp.MustCompile(sim.Account + `|arn:|alias/|(vol|snap|i)-?[0-9a-f]{17}|[0-9a-f]{8}-[0-9a-f]{4}-`)

// selftestFails checks which checks failed, and that nothing that was printed tells of the account.
func selftestFails(sh testenv.Shell, result testenv.Result, names ...string) selftest.Report {
	sh.T.Helper()
	report := testenv.JSON[selftest.Report](result.Expect(min(len(names), 1), strings.Join(names, ", ")))
	var failed []string
	for _, check := range report.Checks {
		if check.Status == selftest.Failed {
			failed = append(failed, check.Name)
		}
	}
	if !slices.Equal(failed, names) || report.Passed != (len(names) == 0) {
		sh.T.Fatalf("%q failed, want %q:\n%s", failed, names, result.Stdout)
	}
	if found := accountDetail.FindString(result.Stdout + result.Stderr); found != "" {
		sh.T.Fatalf("%q is in:\n%s%s", found, result.Stdout, result.Stderr)
	}
	return report
}

func selftestDirs(sh testenv.Shell) []string {
	return testenv.Value(filepath.Glob(filepath.Join(sh.On(sh.Self).StateDir, "selftest", "*")))
}

func holdsOnly(sh testenv.Shell, volumes, snapshots int) {
	sh.T.Helper()
	if len(sh.Volumes()) != volumes || len(sh.Snapshots()) != snapshots || len(selftestDirs(sh)) > 0 {
		sh.T.Fatalf("want %d volumes, %d snapshots and no directory: %+v %+v %q", volumes, snapshots, sh.Volumes(), sh.Snapshots(), selftestDirs(sh))
	}
}

// selftestAtGrow starts a run that goes no further than its grow, with its volume mounted, until the faults are cleared.
func selftestAtGrow(sh testenv.Shell) *testenv.Process {
	sh.Fault(sim.Fault{Kind: sim.Throttle, Action: "ModifyVolume"})
	p := sh.Start(selftestArgs("--json")...)
	p.AwaitLog("throttling")
	return p
}

func TestSelftestPassesUnderTheCLIsPolicyAndTouchesNothingElse(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		options := []string{"--kms-key", "alias/good", "--tag", "team=storage"}
		sh.MountNew("mine", options[2:]...)
		sh.JSON("snapshot", "mine")
		policy := sh.Berth(append([]string{"iam-policy", "cli", "--features", "create,delete,resize,restore,proof"}, options...)...).Expect(0).Stdout
		sh.Must(sh.SetPolicy(sh.Self, []byte(policy), nil))

		var ran []string
		for _, check := range selftestFails(sh, sh.Berth(selftestArgs(append(options, "--json")...)...)).Checks {
			if onXen := sh.Self == sh.On(sim.LocalXen).InstanceID; check.Status == selftest.Passed || onXen && check.Name == "nvme-serial" {
				ran = append(ran, check.Name)
			}
		}
		testenv.Mentions(t, strings.Join(ran, " "), "create permissions encrypt token-replay token-mismatch attach nvme-serial prove unwritten-snapshot "+
			"format write grow snapshot written-snapshot restore read-back read-lag token-deleted clean-up")
		holdsOnly(sh, 1, 1)
		sh.Shows("mine", "mine")
	})
}

func TestSelftestAsksFirstAndPassesLocally(t *testing.T) {
	sh := diskShell(t)
	sh.Environ = append(os.Environ(), "BERTH_SIM_DIR="+sh.Dir)
	sh.Berth("--local", "selftest").Expect(3, "3 encrypted gp3 volumes", "under $0.01", "--yes")
	sh.Berth(selftestArgs("--local", "--tag", "Name=x")...).Expect(2, "Name")
	sh.Berth(selftestArgs("--local", "--fs", "zfs")...).Expect(2, "zfs")
	if calls := sh.CallCount("CreateVolume"); calls > 0 {
		t.Fatalf("%d creates before a yes", calls)
	}
	sh.Berth(selftestArgs("--local")...).Expect(0, "on the simulator", "19 passed, 0 failed, 0 skipped")
	holdsOnly(sh, 0, 0)

	sh.Fault(sim.Fault{Kind: sim.WrongSerial})
	sh.Berth(selftestArgs("--local")...).Expect(1, "✗ nvme-serial", "Berth assumes that an NVMe disk's serial is its volume's ID", "needs nvme-serial")
	holdsOnly(sh, 0, 0)
}

func TestSelftestNamesWhatFailedAndCleansUp(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]sim.Fault{
		"written-snapshot": {Kind: sim.SnapshotEmpty},
		"grow":             {Kind: sim.FailedModify},
		"attach":           {Kind: sim.Deny, Action: "AttachVolume"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := diskShell(t)
			sh.Fault(fault)
			selftestFails(sh, sh.Berth(selftestArgs("--json")...), name)
			holdsOnly(sh, 0, 0)
		})
	}
	t.Run("read-lag", func(t *testing.T) {
		sh := diskShell(t)
		sh.Set(func(s *sim.Settings) { s.ReadLagFor = map[string]time.Duration{"DescribeInstances": time.Hour} })
		selftestFails(sh, sh.Berth(selftestArgs("--json")...).Expect(1, "--read-lag"), "read-lag")
		holdsOnly(sh, 0, 0)
	})
	t.Run("read-back", func(t *testing.T) {
		sh := diskShell(t)
		p := selftestAtGrow(sh)
		file := filepath.Join(selftestDirs(sh)[0], "data", "synced")
		data := testenv.Value(os.ReadFile(file))
		data[len(data)-1]++
		sh.Must(os.WriteFile(file, data, 0o600))
		sh.Must(sh.ClearFaults())
		selftestFails(sh, p.Wait(), "read-back")
		holdsOnly(sh, 0, 0)
	})
}

func TestSelftestCleansUpAfterASignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			sh := diskShell(t)
			testenv.NeedPrograms(t, "env")
			sh.Wrap = func(argv []string) []string { return append([]string{"env", "--default-signal"}, argv...) } // the tests may run under nohup
			p := selftestAtGrow(sh)
			p.Signal(signal)
			if report := testenv.JSON[selftest.Report](p.Wait().Expect(1, "was interrupted")); report.Passed || !report.Interrupted {
				t.Errorf("%+v", report)
			}
			holdsOnly(sh, 0, 0)
		})
	}
}

func TestSelftestRemovesWhatAKilledRunLeftButNotWhatALiveOneHas(t *testing.T) {
	sh := diskShell(t)
	other := sh.As(sim.LocalXen)
	live, killed := selftestAtGrow(other), selftestAtGrow(sh)
	sh.Berth(selftestArgs()...).Expect(1, "another selftest is running")
	killed.Kill()
	live.Signal(syscall.SIGSTOP)
	sh.Must(sh.ClearFaults())

	sh.Berth("selftest", "--read-lag", "100ms").Expect(3, "first deletes what earlier runs have left: 2 volumes and 1 snapshot", "leaves alone")
	testenv.HasMounts(t, filepath.Join(selftestDirs(sh)[0], "data"), 1)
	selftestFails(sh, sh.Berth(selftestArgs("--json")...))
	holdsOnly(sh, 2, 1)

	live.Signal(syscall.SIGCONT)
	selftestFails(other, live.Wait())
	holdsOnly(other, 0, 0)
}

func TestSelftestLeavesAVolumeThatSomeoneElseHasMountedAndSaysSo(t *testing.T) {
	sh := diskShell(t)
	selftestAtGrow(sh).Kill()
	sh.Must(sh.ClearFaults())
	name := "berth-selftest-" + filepath.Base(selftestDirs(sh)[0]) + "-data"
	sh.Berth("mount", name, sh.Path("mine"), "--read-lag", "100ms").Expect(0)
	testenv.Mark(t, sh.Path("mine"), "mine")

	selftestFails(sh, sh.Berth(selftestArgs("--json")...).Expect(1, "not the selftest's", "left behind: 1 volume"), "leftovers")
	sh.Shows("mine", "mine")

	sh.Berth("unmount", sh.Path("mine"), "--keep-attached").Expect(0)
	// A detach by hand leaves the killed run's mount dead.
	sh.Must(sh.Client(sh.Self).Detach(t.Context(), ebs.DetachRequest{Volume: volume.ID(sh.Volumes()[0].ID), Instance: volume.InstanceID(sh.Self)}))
	selftestFails(sh, sh.Berth(selftestArgs("--json")...))
	holdsOnly(sh, 0, 0)
}

func TestSelftestDoesNotCallAnAssumptionBrokenThatItCouldNotCheck(t *testing.T) {
	sh := diskShell(t)
	sh.Fault(sim.Fault{Kind: sim.FailedSnapshot})
	if out := sh.Berth(selftestArgs()...).Expect(1, "✗ unwritten-snapshot", "could not check that a snapshot of").Stdout; strings.Contains(out, "Berth assumes") {
		t.Errorf("it printed:\n%s", out)
	}
}
