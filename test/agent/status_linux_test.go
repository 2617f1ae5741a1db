package agent

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// The JSON is spelled out here, so that a change to it fails a test.
type status struct {
	OK     bool `json:"ok"`
	Claims []struct {
		Claim    string `json:"claim"`
		State    string `json:"state"`
		Volume   string `json:"volume"`
		Dir      string `json:"directory"`
		Agent    string `json:"agent"`
		Fullness struct {
			Used    int64   `json:"usedBytes"`
			Percent float64 `json:"usedPercent"`
		} `json:"fullness"`
		LastSnapshot struct {
			ID string `json:"id"`
		} `json:"lastSnapshot"`
	} `json:"claims"`
}

func (n *node) status(exit int) status {
	n.T.Helper()
	return testenv.JSON[status](n.Berth("status", "--json").Expect(exit))
}

// asNobody runs berth as a user who is not root, and whom the simulator does not answer.
func (n *node) asNobody(args ...string) testenv.Result {
	const nobody = 65534
	for _, dir := range []string{n.Root, n.On(n.Self).StateDir} {
		for ; len(dir) > len(os.TempDir()); dir = filepath.Dir(dir) {
			n.Must(os.Chmod(dir, 0o755))
		}
	}
	cmd := n.Command(args...)
	binary := testenv.Value(os.Open(cmd.Path)) // its directory may be closed to others
	defer binary.Close()
	cmd.Path, cmd.Dir, cmd.ExtraFiles = "/dev/fd/3", "/", []*os.File{binary}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return testenv.Run(n.T, cmd)
}

// forgetBoot makes what the agents have said look as it does after a reboot.
func (n *node) forgetBoot() {
	boot := strings.TrimSpace(string(testenv.Value(os.ReadFile("/proc/sys/kernel/random/boot_id"))))
	for _, file := range testenv.Value(filepath.Glob(n.On(n.Self).StateDir + "/agent/runs/*.json")) {
		n.Must(os.WriteFile(file, []byte(strings.ReplaceAll(string(testenv.Value(os.ReadFile(file))), boot, "earlier")), 0o644))
	}
}

func fill(t testing.TB, dir string, size int64) {
	file := testenv.Value(os.Create(filepath.Join(dir, "large")))
	defer file.Close()
	testenv.Must(t, syscall.Fallocate(int(file.Fd()), 0, 0, size))
}

func TestStatusShowsVolumeFullnessAndLastSnapshot(t *testing.T) {
	c := newCloud(t)
	id, n := c.volume("data"), c.add(sim.InstanceSpec{})
	dir := n.dir("db")
	p := n.startAgent(append(n.configure("db: {volume: data, dir: DIR/db}"), "--status-file", n.Path("elsewhere.json"))...)
	p.Berth("wait", "db").Expect(0)
	p.Berth("status").Expect(0, "db", "mounted", id, dir, "1% of", "none")

	fill(t, dir, 450<<20)
	p.admin("snapshot", id)
	newest := testenv.JSON[testenv.Document](p.admin("snapshot", id, "--json")).ID
	s := p.status(0)
	if c := s.Claims[0]; !s.OK || c.Volume != id || c.Dir != dir || c.Agent != "running" || c.LastSnapshot.ID != newest || c.Fullness.Used < 450<<20 {
		t.Fatalf("got %+v, want %s with %s", s, id, newest)
	}
	byDF := strings.Fields(testenv.Output(t, "df", "--output=pcent", dir))[1]
	p.Berth("status").Expect(0, byDF+" of", "s ago")
	p.asNobody("status", "--host-only").Expect(0, "mounted", byDF+" of", "unknown")
	p.asNobody("wait", "db").Expect(0, id)

	p.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots"})
	p.Berth("status").Expect(0, "mounted", "unknown", "ec2:DescribeSnapshots")
	p.Must(p.ClearFaults())
	p.outage()
	p.Berth("status").Expect(0, "mounted", byDF+" of", "could not be looked up")
}

func TestStatusIsTrueNowWhateverTheAgentLastSaid(t *testing.T) {
	p, id, dir := startOnMarkedVolume(t, nitro, "")
	p.configure("db: {tags: {role: db}, dri: DIR/db}")
	p.Berth("status").Expect(1, "mounted", "claims.db.dri")
	p.Signal(syscall.SIGHUP)
	p.says("claims.db.dri")
	args := p.configure("db: {tags: {role: db}, dir: DIR/db}")
	p.Berth("status").Expect(1, "the old claims still apply")

	p.Kill()
	p.Berth("status").Expect(1, " mounted", "no agent is running for db")
	p.unmount(dir)
	if c := p.status(1).Claims[0]; c.State != "unmounted" || c.Agent != "stopped" || c.Volume != id || c.Fullness.Used != 0 || !p.report().Ready {
		t.Fatalf("got %+v while the status file says %+v", c, p.report())
	}
	p.Berth("wait", "db", "--timeout", "300ms").Expect(1, "its mount is gone")
	testenv.Output(t, "mount", "-t", "tmpfs", "tmpfs", dir)
	p.Berth("wait", dir, "--timeout", "300ms").Expect(1, "something else is mounted")
	p.unmount(dir)

	p.forgetBoot()
	p.Berth("status").Expect(1, "unmounted", id, "no agent is running")
	p.Berth(append(args, "--once")...).Expect(0)
	p.Berth("status").Expect(0, " mounted", "--once")
	p.Berth("unmount", dir).Expect(0)
	p.Berth("status").Expect(1, "on-hold", "berth resume")
}

func TestWaitIsForOneClaimAloneAndMayBeginBeforeTheAgent(t *testing.T) {
	c := newCloud(t)
	id := c.volume("data")
	n := c.add(sim.InstanceSpec{})
	n.Berth("status").Expect(1, "no agent has run")
	byName, byDir, late := n.Start("wait", "DB"), n.Start("wait", n.dir("db")+"/", "--json"), n.Start("wait", n.dir("logs-"+n.Self))
	byName.AwaitLog("no agent has run")

	n.startAgent(n.configure("db: {volume: data, dir: DIR/db}\n  logs: {volume: logs, dir: 'DIR/logs-${instance.id}'}")...)
	byName.Wait().Expect(0, id+" is mounted")
	testenv.HasMounts(t, n.dir("db"), 1)
	byDir.Wait().Expect(0, `"volume": "`+id)
	n.Berth("wait", "log").Expect(1, `did you mean "logs"?`)
	n.Berth("wait", "").Expect(2)
	late.AwaitLog("logs is failing")
	n.Berth("wait", "logs", "--timeout", "300ms").Expect(1, "gave up", "no volume in the region matches")
	n.Berth("status").Expect(1, "logs: no volume", "not mounted as claimed: logs")

	logs := c.volume("logs")
	n.Berth("resume", "logs") // which only cuts the agent's pause short
	late.Wait().Expect(0, logs+" is mounted")
}

func TestAUnitThatWaitedForAClaimIsStartedThoughTheClaimDoesNotListIt(t *testing.T) {
	c := newCloud(t)
	c.volume("data")
	n := c.add(sim.InstanceSpec{})
	n.standIn("systemctl", `case "$*" in
		show*berth-claim@db.service) echo WantedBy=refused.service stopped.service ;;
		show*refused.service) printf 'AssertResult=no\nAssertTimestampMonotonic=5\n' ;;
		show*stopped.service) printf 'AssertResult=yes\nAssertTimestampMonotonic=5\n' ;;
		esac`)
	n.startAgent(n.configure("db: {volume: data, dir: DIR/db}")...).ready()
	if got := strings.Join(n.unitChanges(), ""); got != "start --no-block -- refused.service\n" {
		t.Fatalf("systemctl ran %q", got)
	}
}

func TestEachChangeIsLoggedWithItsClaim(t *testing.T) {
	c := newCloud(t)
	c.volume("old")
	n := c.add(sim.InstanceSpec{})
	p := n.startAgent(append(n.configure("db: {volume: data, dir: DIR/db, fs: xfs, create: {size: 1}, grow: {at: 50%, by: 1GiB, max: 2}}\n  old: {volume: old, dir: DIR/old}"), "--release-on-exit")...)
	p.ready()
	fill(t, n.dir("db"), 600<<20)
	p.AwaitLog("step=grow")
	log := p.Stop().Expect(0).Stderr
	for _, step := range []string{"create", "attach", "format", "mount", "modify", "grow", "unmount", "detach"} {
		testenv.Mentions(t, log, `level=INFO msg="step ended" claim=db step=`+step+" ")
	}
	testenv.Mentions(t, log, `level=INFO msg="tags written" claim=old`)
	if strings.Contains(log, "step=prove") || strings.Contains(log, "step=wait") {
		t.Errorf("what changes nothing is logged too:\n%s", log)
	}
}

func TestMetricsHaveFullnessAndSnapshotAgeForFewCalls(t *testing.T) {
	for name, denied := range map[string]bool{"allowed": false, "denied": true} {
		t.Run(name, func(t *testing.T) {
			address := testenv.FreeAddress(t)
			p, id, dir := startOnMarkedVolume(t, nitro, "", "--listen", address)
			fill(t, dir, 450<<20)
			if p.admin("snapshot", id); denied {
				p.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots"})
			}
			before := p.CallCount("DescribeSnapshots")
			percent := strings.TrimSuffix(strings.Fields(testenv.Output(t, "df", "--output=pcent", dir))[1], "%")
			for range 3 {
				p.serves(address+"/metrics", http.StatusOK, fmt.Sprintf(`berth_agent_claim_used_ratio{claim="db"} 0.%s`, strings.TrimSuffix(percent, "0")))
			}
			reply, err := p.HTTP.Get("http://" + address + "/metrics")
			p.Must(err)
			defer reply.Body.Close()
			if metrics := string(testenv.Value(io.ReadAll(reply.Body))); strings.Contains(metrics, `berth_agent_claim_snapshot_age_seconds{claim="db"}`) == denied {
				t.Errorf("the metrics are:\n%s", metrics)
			}
			if calls := p.CallCount("DescribeSnapshots") - before; calls != 1 {
				t.Errorf("four scrapes took %d calls, want one", calls)
			}
			if log := p.Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
				t.Errorf("the agent logged:\n%s", log)
			}
		})
	}
}
