//go:build systemd && linux

package systemd

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestTheBackupGuide(t *testing.T) {
	const answers = "export BERTH_YES=true BERTH_READ_LAG=500ms BERTH_KEY_SETTLE=100ms\n" // these reads are never stale
	commands := func(heading string) []string { return testenv.Commands(t, "backup-postgresql.md", heading) }
	db := newPostgreSQL()
	i := makeImage(testenv.Serve(t, sim.Settings{}), withoutEtcd+oldData+guide(t, "Prepare the image")).launch(db.tags)
	// follow gives each block a shell of its own, whose status is that of a list with &&.
	follow := func(heading string) (output string) {
		for _, block := range commands(heading) {
			output += i.run(answers + block)
		}
		return output
	}
	i.run(guide(t, "Put the database on the volume"))
	follow("Put the WAL on its own volume")
	i.try(commands("Put the WAL on its own volume")[1]).Expect(1)
	i.run("findmnt --target /var/lib/postgresql/15/main/pg_wal/", "/var/lib/postgresql-wal")
	db.startWriter(i)
	db.works(i, "the move of the WAL")

	backedUp := db.acknowledged()
	follow("Back up")
	i.run(psql + `"CREATE TABLE nightly ()"`)
	testenv.Mentions(t, follow("Back up every night"), "before-upgrade")
	i.run("systemctl is-active berth-snapshot@postgres.timer")
	i.run(psql + `"CREATE TABLE unsaved ()"`)

	server := i.property(db.unit, "InvocationID")
	if found := follow("Run a drill"); !strings.Contains(found, `"nightly"`) || strings.Contains(found, `"unsaved"`) {
		t.Errorf("the drill is not of the newest backup:\n%s", found)
	}
	db.works(i, "a drill")
	if i.property(db.unit, "InvocationID") != server || len(liveVolumes(i.World)) != 2 {
		t.Errorf("the drill restarted the server, or left some of %+v", liveVolumes(i.World))
	}

	i.run(psql + `"DROP TABLE keys"`)
	follow("Restore")
	i.await(db.list)
	testenv.Mentions(t, i.run(db.list)+"\n", strings.Join(backedUp, "\n")+"\n")
	i.try(psql+`"TABLE nightly"`).Expect(1, "does not exist")
	i.run("systemctl start berth-snapshot@postgres.service; berth status")
}
