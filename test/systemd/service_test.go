//go:build systemd && linux

package systemd

import (
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestTheServerStartsThoughTheAgentIsInterruptedWhileItWaits(t *testing.T) {
	db := newEtcd()
	image := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample)
	old := image.launch(db.tags)
	db.startWriter(old)
	db.works(old, "the first boot")

	for _, interruption := range []string{
		"systemctl restart --no-block berth-agent",
		"systemctl kill --signal KILL berth-agent",
	} {
		i := image.launch(db.tags)
		i.awaitStatus(old.id)
		run := i.property("berth-agent", "InvocationID")
		i.run(interruption)
		patiently.Until(t, "the agent's next run", func() bool { return i.property("berth-agent", "InvocationID") != run })
		i.awaitStatus(old.id)
		i.isDown(db.unit)
		old.terminate()
		db.startWriter(i)
		db.works(i, interruption)
		old = i
	}
}

func TestTheServerStartsAfterAnOutageAtFirstBoot(t *testing.T) {
	db := newEtcd()
	image := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample)
	image.Fault(sim.Fault{Kind: sim.MetadataDown})
	i := image.launch(db.tags)
	i.awaitStatus("metadata")
	i.try("timeout 2 systemctl reload berth-agent").Expect(124) // systemd holds it back
	i.isDown(db.unit)
	i.Must(i.ClearFaults())
	db.startWriter(i)
	db.works(i, "an outage")
}

func TestReleaseOnExitStopsAServerThatIsPartOfTheAgent(t *testing.T) {
	db := newEtcd()
	i := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample+`
		echo BERTH_AGENT_FLAGS=--release-on-exit >/etc/default/berth-agent
		sed -i -e '/^Wants=/a PartOf=berth-agent.service' -e '/^Wants=/a After=berth-agent.service' /etc/systemd/system/etcd.service.d/berth.conf`).launch(db.tags)
	db.startWriter(i)
	db.works(i, "the first boot")

	i.run("systemctl stop berth-agent")
	i.isDown(db.unit)
	i.run("berth ls", "available")
	i.run("systemctl start etcd")
	db.works(i, "a release")
}

func TestThePackageNeitherStopsTheAgentNorRemovesItsFiles(t *testing.T) {
	db := newEtcd()
	i := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample).launch(db.tags)
	db.startWriter(i)
	db.works(i, "the first boot")

	run := i.property("berth-agent", "InvocationID")
	i.run("dpkg --install /root/berth.deb; systemctl is-active berth-agent")
	if i.property("berth-agent", "InvocationID") != run {
		t.Error("the upgrade restarted the agent")
	}
	i.run("systemctl restart berth-agent; systemctl disable --now berth-agent; dpkg --remove berth")
	i.run("test -s /etc/berth/agent.yaml; ls /var/lib/berth/agent/claims/*")
	db.works(i, "an upgrade and a removal")
}

func TestAMistakeInTheDefaultsFileIsNamed(t *testing.T) {
	i := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample+"\nsystemctl mask etcd").launch(newEtcd().tags)
	i.awaitBoot()
	for line, want := range map[string]string{
		`BERTH_AGENT_FLAGS="--log-format json" # for the collector`: "put the comment on a line of its own",
		"BERTH_AGENT_FLAG=--verbose":                                "did you mean BERTH_AGENT_FLAGS?",
		"export BERTH_AGENT_FLAGS=--verbose":                        "Ignoring invalid environment assignment",
	} {
		i.run("echo '" + line + "' >/etc/default/berth-agent; systemctl restart berth-agent || true")
		i.await("journalctl --unit berth-agent | grep --fixed-strings '" + want + "'")
	}
}

func TestTheKopsDropInKeepsFurtherFlags(t *testing.T) {
	i := makeImage(testenv.Serve(t, sim.Settings{}), withoutDatabases+`
		install -D -m 644 /usr/share/berth/examples/kops-before-kubelet.conf /etc/systemd/system/berth-agent.service.d/kops.conf
		echo BERTH_AGENT_FLAGS=--log-format=json >/etc/default/berth-agent
		systemctl enable berth-agent`).launch(sim.Tags{"KubernetesCluster": "ha.example.com", "k8s.io/role/control-plane": "1"})
	i.await("journalctl --unit berth-agent | grep -e berth: -e level")
	i.run("journalctl --unit berth-agent --output cat", `"level":`, "k8s.io/etcd/NAME")
}
