package cli

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestASlipGetsWhatWasMeant(t *testing.T) {
	sh := cloudShell(t)
	for line, advice := range map[string]string{
		"mout data /mnt/x --create":      "did you mean berth mount?",
		"--region us-east-1 resize data": "did you mean berth grow?",
		"rm data":                        "did you mean berth delete?",
		"completion bsh":                 "did you mean berth completion bash?",
		"ls --region us-east-1a":         "give its region, us-east-1",
		"frobnicate":                     "use one of agent,",
		"sim srve --listen :0":           "did you mean berth sim serve?",
		"mount data /mnt/x --craete":     "did you mean --create?",
		"mount data /mnt/x -create":      "did you mean --create?",
		"ls --regoin=us-east-1":          "did you mean --region?",
		"mount data /mnt/x --wait 10":    "as in 30s, 10m or 1h",
		"grow data":                      "--size is missing\n  → write it as in berth grow data --size 200GiB",
		"grow data 2G":                   "usage: berth grow VOLUME --size SIZE",
		"agent claims.yaml":              "usage: berth agent [--config FILE]",
		"agent --once --release-on-exit": "cannot be used together",
		"sim set --quick --realistic":    "cannot be used together",
		"ls --read-lag 0s":               "berth: --read-lag (or BERTH_READ_LAG) must be above zero",
		"ls data --here":                 "not both",
	} {
		sh.With("BERTH_SIM_DIR="+sh.Root).Berth(strings.Fields(line)...).Expect(2, advice)
	}
	sh.Berth("--version").Expect(0, "commit")
}

func TestNumbersAreDecimalAndATagIsNeverSplit(t *testing.T) {
	sh := cloudShell(t)
	sh.Berth("create", "data", "--size", "100", "--iops", "04000", "--throughput", "0250 MiB/s", "--tag", "a=b,c=d").
		Expect(0, "4000 IOPS, 250 MiB/s", "for several tags, repeat --tag")
	sh.JSON("create", "other", "--size", "1")
	if listed := testenv.JSON[[]testenv.Document](sh.Berth("ls", "data", "--json").Expect(0)); len(listed) != 1 || listed[0].Tags["a"] != "b,c=d" {
		t.Errorf("listed %+v", listed)
	}
}

func TestADirectoryInAVolumesPlaceCreatesNothing(t *testing.T) {
	sh := diskShell(t)
	swapped := sh.Command("mount", sh.Path("data"), "data", "--create", "--size", "1")
	swapped.Dir = sh.Root
	testenv.Run(t, swapped).Expect(2, "give the volume first")
	sh.Berth("mount", "data", sh.Path("data")).Expect(1, "add --create")
	if made := sh.Volumes(); len(made) > 0 {
		t.Fatalf("made %+v", made)
	}
	mounted := sh.MountNew("data")
	sh.Berth("mount", sh.Path("data"), sh.Path("other")).Expect(1, "give "+mounted.ID)
	sh.Berth("mount", "/dev/nvme1n1", sh.Path("other")).Expect(1, "not a path")
	sh.JSON("mount", "/named/like/a/path", sh.Path("other"), "--create", "--size", "1")
}

func TestAFlagThatChangedNothingIsPointedOut(t *testing.T) {
	sh := diskShell(t)
	sh.MountNew("data", "--tag", "team=db")
	sh.Berth("modify", "data", "--untag", "team=db").Expect(0, "takes a key alone")
	sh.Berth("delete", "absent", "--region", " US-East-1").Expect(0, "us-east-1 has no volume")
}

func TestAnInterruptSaysSoAndARepeatFinishes(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	sh.Fault(sim.Fault{Kind: sim.StuckDetach})
	unmount := sh.Start("unmount", "data")
	testenv.Eventually(t, "the detach", func() bool { return sh.CallCount("DetachVolume") > 0 })
	unmount.Signal(syscall.SIGINT)
	if said := unmount.Wait().Expect(1, "berth: interrupted: ", "run the command again").Stderr; strings.Contains(said, "context canceled") {
		t.Errorf("it said %s", said)
	}
	sh.Must(sh.ClearFaults())
	sh.Berth("unmount", "data").Expect(0)
	hasAttachments(sh, id, 0)
}

func TestEachFailedClaimHasItsOwnRemedy(t *testing.T) {
	sh := diskShell(t)
	claims := "claims: {a: {volume: one, dir: DIR/a}, b: {volume: two, dir: DIR/b}}"
	sh.Must(os.WriteFile(sh.Path("agent.yaml"), []byte(strings.ReplaceAll(claims, "DIR", sh.Root)), 0o644))
	sh.Berth("agent", "--dry-run", "--config", sh.Path("agent.yaml")).Expect(1, "berth: claim a:", `"one"`+"\n  → ", "berth: claim b:", `"two"`+"\n  → ")
}

func TestOffAWSTheSimulatorIsOffered(t *testing.T) {
	sh := cloudShell(t).With("AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_EC2_METADATA_DISABLED=true")
	sh.Berth("ls").Expect(1, "AWS_REGION", "add --local")
}

func TestWithoutSudoAnEmptyListSaysWhoseSimulatorItIs(t *testing.T) {
	program, err := os.Open(testenv.Berth(t))
	testenv.Must(t, err)
	defer program.Close()
	home, err := os.MkdirTemp("", "berth-home") // t.TempDir is closed to other users
	testenv.Must(t, err)
	defer os.RemoveAll(home)
	cmd := exec.Command(program.Name(), "--local", "ls")
	cmd.Env = []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true"}
	if os.Geteuid() == 0 {
		const nobody = 65534
		testenv.Must(t, os.Chown(home, nobody, nobody))
		cmd.Path, cmd.ExtraFiles = "/dev/fd/3", []*os.File{program} // its directory may be closed too
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	testenv.Run(t, cmd).Expect(0, "your own simulator, in "+home)
}
