package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func (sh doctorShell) writeClaims(claims string) (file string) {
	file = sh.Path("agent.yaml")
	sh.Must(os.WriteFile(file, []byte("claims: {"+strings.ReplaceAll(claims, "DIR", sh.Root)+"}\n"), 0o644))
	return file
}

func (sh doctorShell) startAgent(claims string) *testenv.Process {
	agent := sh.Start("agent", "--config", sh.writeClaims(claims))
	sh.T.Cleanup(func() { agent.Stop() })
	return agent
}

func TestAHeldClaimAFailingOneAndABrokenFileAreFound(t *testing.T) {
	sh := diskShell(t)
	id := sh.create("data")
	const claims = "db: {volume: data, dir: DIR/db}"
	agent := sh.startAgent(claims)
	sh.Berth("wait", "db").Expect(0)
	sh.healthy()

	sh.Berth("unmount", id).Expect(0)
	sh.follow(sh.finds("held-claim", id, "--here"))
	sh.healthy("--here")

	sh.writeClaims("db: {volume: data, dri: DIR/db}")
	testenv.Mentions(t, lines(sh.finds("broken-config", "", "--host-only").Evidence), "agent.yaml:1", "dri")
	sh.healthy(sh.Path("db"))
	sh.writeClaims(claims)

	agent.Stop()
	testenv.Output(t, "umount", sh.Path("db"))
	testenv.Mentions(t, lines(sh.finds("failing-claim", id).Commands), "systemctl start")

	sh.startAgent(claims + ", logs: {volume: logs, dir: DIR/logs}").AwaitLog("no volume in the region")
	sh.Berth("wait", "db").Expect(0)
	testenv.Mentions(t, lines(sh.finds("failing-claim", "").Evidence), "no volume in the region")
}

func TestAStandbyThatWaitsForItsVolumeIsHealthy(t *testing.T) {
	sh := diskShell(t)
	sh.attach(sh.create("data"), "local-xen", "/dev/sdf")
	sh.startAgent("db: {volume: data, dir: DIR/db}").AwaitLog("state=waiting")
	sh.healthy()
}
