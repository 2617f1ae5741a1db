//go:build systemd && linux

package systemd

import (
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// The claim "reports" has no volume, and does not list its service. The service "old" waits for the whole agent.
const addUnmetClaim = `
cat >>/etc/berth/agent.yaml <<END
  reports: {volume: reports, dir: /srv/reports}
END
cat >/etc/systemd/system/reports.service <<END
[Unit]
Wants=berth-claim@reports.service
After=berth-claim@reports.service
AssertPathIsMountPoint=/srv/reports
[Service]
ExecStart=/bin/sleep infinity
[Install]
WantedBy=multi-user.target
END
sed 's/berth-claim@reports/berth-agent/' /etc/systemd/system/reports.service >/etc/systemd/system/old.service
systemctl enable reports
`

func TestAnUnmetClaimHoldsUpNeitherTheDatabaseNorTheBoot(t *testing.T) {
	db := newEtcd()
	i := makeImage(testenv.Serve(t, sim.Settings{}), installEtcdExample+addUnmetClaim+shortenTheWait).launch(db.tags)
	i.run("systemctl start --no-block old")
	i.await("systemctl is-active multi-user.target")
	db.startWriter(i)
	db.works(i, "a boot with an unmet claim")
	i.isDown("reports")
	i.isDown("old")
	i.run("journalctl --unit berth-claim@reports", "no volume in the region matches")
	i.try("berth status").Expect(1, "not mounted as claimed: reports")
	i.try("systemctl start berth-claim@reprots").Expect(1)
	i.run("journalctl --unit berth-claim@reprots", `did you mean "reports"?`)

	// The agent stops and starts the database while its own start job is still running.
	run := i.property(db.unit, "InvocationID")
	detach(i.World, onlyVolume(i.World))
	i.await("journalctl --boot --unit berth-agent | grep 'msg=.starting units. '")
	db.works(i, "a detach")
	if i.property(db.unit, "InvocationID") == run {
		t.Fatalf("%s was not restarted", db.unit)
	}

	i.run("berth agent reload; berth create reports --size 1GiB")
	for _, unit := range []string{"reports", "old", "berth-agent"} {
		i.await("systemctl is-active " + unit)
	}
	i.run("berth status", "/srv/reports")

	i.reboot()
	db.startWriter(i)
	db.works(i, "a reboot")
	i.awaitBoot()
	i.run("systemctl is-active reports; test -z \"$(journalctl | grep 'ordering cycle')\"")
}
