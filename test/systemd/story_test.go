//go:build systemd && linux

package systemd

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// commandsIn returns the first block of shell commands under a heading of a page in docs.
func commandsIn(t *testing.T, page, heading string) string {
	t.Helper()
	return testenv.Commands(t, page, heading)[0]
}

// A database is a server under test, and the writes that it has acknowledged.
type database struct {
	unit, dir string
	tags      sim.Tags
	// write stores $key, and list prints every key.
	write, list string
	logs        []string // of each writer
}

// startWriter writes new keys until the very end of a shutdown, and logs each one that is acknowledged.
func (d *database) startWriter(i *instance) {
	const loop = `n=0; while :; do n=$((n+1)); key=key-%d-$n; if %s >/dev/null 2>&1; then echo $key; else sleep 0.1; fi; done`
	i.run(fmt.Sprintf("touch /root/acknowledged; cat >/run/writer <<'END'\n"+loop+"\nEND", len(d.logs), d.write))
	i.run("systemd-run --property DefaultDependencies=no --property StandardOutput=append:/root/acknowledged sh /run/writer")
	d.logs = append(d.logs, i.onRootDisk("/root/acknowledged"))
}

func (d *database) acknowledged() (keys []string) {
	for _, log := range slices.Compact(slices.Clone(d.logs)) {
		keys = append(keys, strings.Fields(string(testenv.Value(os.ReadFile(log))))...)
	}
	return keys
}

// works waits for more writes, and then checks that all which were ever acknowledged are there.
func (d *database) works(i *instance, after string) {
	i.T.Helper()
	i.await("systemctl is-active " + d.unit)
	before := len(d.acknowledged())
	patiently.Until(i.T, "writes after "+after, func() bool { return len(d.acknowledged()) >= before+20 })
	acknowledged := d.acknowledged()
	stored := strings.Fields(i.run(d.list))
	for _, key := range acknowledged {
		if !slices.Contains(stored, key) {
			i.T.Fatalf("after %s, the acknowledged %s is gone", after, key)
		}
	}
	if stray := i.filesUnderMount(d.dir); stray != "" {
		i.T.Fatalf("after %s, the root disk has this under %s: %s", after, d.dir, stray)
	}
	i.T.Logf("after %s, all %d acknowledged writes are there", after, len(acknowledged))
}

// survives takes a running database through a reboot, a detach and a replacement, and returns the replacement.
func (d *database) survives(first, image *instance) *instance {
	first.T.Helper()
	d.startWriter(first)
	d.works(first, "the first boot")
	volume := onlyVolume(first.World)

	first.reboot()
	d.startWriter(first)
	d.works(first, "a reboot")

	run := first.property(d.unit, "InvocationID")
	detach(first.World, volume)
	first.await("journalctl --boot --unit berth-agent | grep 'starting units'")
	d.works(first, "a detach")
	if first.property(d.unit, "InvocationID") == run {
		first.T.Fatalf("%s was not restarted", d.unit)
	}

	second := image.launch(d.tags)
	second.awaitStatus(first.id)
	second.isDown(d.unit)
	first.terminate()
	d.startWriter(second)
	d.works(second, "a replacement")
	if now := onlyVolume(first.World); now != volume {
		first.T.Fatalf("the volume was %s, and is %s", volume, now)
	}
	return second
}

const shortenTheWait = "echo CLAIM_TIMEOUT=10s >>/etc/default/berth-agent\n"

// survivesAWrongFile boots with a mistake in agent.yaml, and mends it.
func (d *database) survivesAWrongFile(i *instance) {
	i.T.Helper()
	i.run("sed -i s/dir:/dri:/ /etc/berth/agent.yaml; " + shortenTheWait)
	i.reboot()
	i.awaitBoot()
	i.try("systemctl status --full berth-agent").Expect(3, "dri: unknown key")
	i.isDown(d.unit)
	i.run("sed -i s/dri:/dir:/ /etc/berth/agent.yaml; systemctl start berth-agent")
	d.startWriter(i)
	d.works(i, "a boot with a wrong file")

	i.run("systemctl stop " + d.unit + "; systemctl restart berth-agent")
	i.run(`test -z "$(systemctl list-jobs --no-legend ` + d.unit + `.service)"`)
	i.isDown(d.unit) // it was stopped on purpose
	i.run("systemctl start " + d.unit)
	d.works(i, "a stop")
}

func liveVolumes(w *testenv.World) []sim.Volume {
	return slices.DeleteFunc(w.Volumes(), func(v sim.Volume) bool { return v.State == sim.Deleting || v.State == sim.Deleted })
}

func onlyVolume(w *testenv.World) string {
	w.T.Helper()
	volumes := liveVolumes(w)
	if len(volumes) != 1 {
		w.T.Fatalf("the account has the volumes %+v, want one", volumes)
	}
	return volumes[0].ID
}

func detach(w *testenv.World, volume string) {
	w.T.Helper()
	if !callEC2(w, "DetachVolume", volume) {
		w.T.Fatal("EC2 refused the detach")
	}
}

// callEC2 acts on a volume as somebody at the console does, and reports whether EC2 accepted.
func callEC2(w *testenv.World, action, volume string) bool {
	w.T.Helper()
	request := testenv.Value(http.NewRequest(http.MethodPost, w.On(sim.Local).Endpoint+"/?"+url.Values{"Action": {action}, "VolumeId": {volume}}.Encode(), nil))
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=console/")
	reply, err := w.HTTP.Do(request)
	w.Must(err)
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}
