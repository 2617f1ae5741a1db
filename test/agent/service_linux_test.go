package agent

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestServiceIsReadyOnlyOnceMounted(t *testing.T) {
	c := newCloud(t)
	n := c.add(sim.InstanceSpec{})
	socket := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(c.Root, "notify")}
	systemd, err := net.ListenUnixgram("unixgram", socket)
	c.Must(err)
	defer systemd.Close()
	// hears reads messages up to one that has the text, and returns them all.
	hears := func(text string) (all string) {
		c.Must(systemd.SetReadDeadline(time.Now().Add(time.Minute)))
		for message := make([]byte, 4096); !strings.Contains(all, text); {
			size, err := systemd.Read(message)
			if err != nil {
				t.Fatalf("waiting for %s: %v", text, err)
			}
			all += string(message[:size]) + "\n"
		}
		return all
	}
	address := testenv.FreeAddress(t)
	n.Environ = append(n.Environ, "NOTIFY_SOCKET="+socket.Name, "WATCHDOG_USEC=300000")
	p := n.startAgent(claimOn(n.dir("db"), "--listen", address)...)

	if early := hears("no volume in the region matches") + hears("WATCHDOG=1") + hears("WATCHDOG=1"); strings.Contains(early, "READY=1") {
		t.Fatalf("ready with nothing mounted:\n%s", early)
	}
	c.serves(address+"/healthz", http.StatusOK, "ok")
	c.serves(address+"/readyz", http.StatusServiceUnavailable, "no volume")

	c.volume("data", "role=db")
	if hears("READY=1"); len(testenv.Mounts(t, n.dir("db"))) != 1 {
		t.Fatal("ready before the mount")
	}
	c.serves(address+"/readyz", http.StatusOK, "mounted")
	c.serves(address+"/metrics", http.StatusOK, `berth_agent_claim_state{claim="default",state="mounted"} 1`)
	go p.Stop()
	hears("STOPPING=1")
}

func (n *node) serves(address string, status int, text string) {
	n.T.Helper()
	reply, err := n.HTTP.Get("http://" + address)
	n.Must(err)
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); reply.StatusCode != status || !strings.Contains(string(body), text) {
		n.T.Fatalf("%s gave %d %s; want %d with %s", address, reply.StatusCode, body, status, text)
	}
}

func TestReloadKeepsTheOldClaimsIfTheNewAreBad(t *testing.T) {
	p, _, dir := startOnMarkedVolume(t, nitro, "")
	p.configure("db: {tags: {role: db}, dri: DIR/db}")
	p.Signal(syscall.SIGHUP)
	p.says("claims.db.dri")
	p.unmount(dir)
	p.comesToShow(dir, "rows")

	p.configure("log: {volume: log, dir: DIR/log, create: {size: 1}}")
	p.Signal(syscall.SIGHUP)
	p.says(`Ready:true, Claims:[]claim.Status{claim.Status{Claim:"log"`)
	p.comesToShow(dir, "rows") // a claim that has gone stays mounted
	p.Stop().Expect(0, "keeping the old claims")
}

func TestUnitPassesSystemdsCheck(t *testing.T) {
	t.Parallel()
	testenv.NeedPrograms(t, "systemd-analyze")
	dir, args := t.TempDir(), []string{"verify", "--man=no"}
	for _, name := range []string{"berth-agent.service", "berth-claim@.service"} {
		unit, file := testenv.Value(os.ReadFile("../../packaging/"+name)), filepath.Join(dir, name)
		testenv.Must(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(unit), "/usr/bin/berth", testenv.Berth(t))), 0o644))
		args = append(args, file)
	}
	if result := testenv.Run(t, exec.Command("systemd-analyze", args...)).Expect(0); strings.Contains(result.Stderr, "berth-") {
		t.Fatal(result.Stderr)
	}
}
