//go:build interop

package interop

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

var control = flag.Bool("control", false, "also count how many separate snapshots of PostgreSQL's two volumes restore")

const (
	backups = 20
	clients = 2
)

func TestEveryGroupSnapshotOfABusyPostgreSQLRestores(t *testing.T) {
	pg := newPostgreSQL(t)
	for _, b := range pg.backUpUnderLoad(func(name string, _ int) { pg.JSON("snapshot", "data", "wal", "--name", name) }) {
		pg.restore("data", "wal", "--from", b.name)
		if err := pg.check(b); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}

// This shows that the check can fail. How often it does depends on timing, so it runs only with -control.
func TestSeparateSnapshotsOfABusyPostgreSQLDoNotAllRestore(t *testing.T) {
	if !*control {
		t.Skip("needs -control")
	}
	pg := newPostgreSQL(t)
	orders, failed := [][]string{{"data", "wal"}, {"wal", "data"}}, [2]int{}
	for i, b := range pg.backUpUnderLoad(func(name string, i int) {
		for _, volume := range orders[i%2] {
			pg.JSON("snapshot", volume, "--name", name+"-"+volume, "--no-wait")
		}
	}) {
		for _, volume := range orders[0] {
			pg.restore(volume, "--from", b.name+"-"+volume)
		}
		if err := pg.check(b); err != nil {
			failed[i%2]++
			t.Logf("%s: %v", b.name, err)
		}
	}
	t.Logf("%d of %d failed with the data first, and %d of %[2]d with the WAL first", failed[0], backups/2, failed[1])
	if failed == [2]int{} {
		t.Error("the check cannot tell separate snapshots from a group")
	}
}

// A postgreSQL has its data and its WAL on two volumes. It runs as nobody, on a Unix socket only.
type postgreSQL struct {
	testenv.Shell
	programs string
}

const nobody = 65534

func newPostgreSQL(t *testing.T) postgreSQL {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "mkfs.ext4", "blkid")
	root := testenv.Value(os.MkdirTemp("", "berth-pg")) // t.TempDir is closed to other users, and too long for a socket
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(root)) })
	pg := postgreSQL{testenv.NewShell(t, root, sim.Settings{}).Keeping("BERTH_READ_LAG=100ms", "BERTH_KEY_SETTLE=100ms"), findPostgreSQL(t)}
	for _, name := range []string{"data", "wal"} {
		pg.MountNew(name)
		pg.Must(os.Chown(pg.Path(name), nobody, nobody))
	}
	pg.Must(os.Chown(root, nobody, nobody))
	pg.run("initdb", "--waldir", pg.Path("wal/pg"), "--data-checksums", "--no-locale", "--auth", "peer").Expect(0)
	t.Cleanup(func() { pg.stop() })
	pg.start().Expect(0)
	pg.run("pgbench", "--initialize", "--scale", "1").Expect(0)
	return pg
}

// findPostgreSQL also looks where Debian keeps the server's programs, which is not on PATH.
func findPostgreSQL(t *testing.T) (dir string) {
	if found := testenv.Value(filepath.Glob("/usr/lib/postgresql/*/bin/initdb")); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	testenv.NeedPrograms(t, "initdb")
	return filepath.Dir(testenv.Value(filepath.EvalSymlinks(testenv.Value(exec.LookPath("initdb")))))
}

func (pg postgreSQL) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(pg.programs, program), args...)
	cmd.Dir, cmd.Env = pg.Root, []string{"PGDATA=" + pg.Path("data/pg"), "PGHOST=" + pg.Root, "PGDATABASE=postgres"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

func (pg postgreSQL) run(program string, args ...string) testenv.Result {
	pg.T.Helper()
	return testenv.Run(pg.T, pg.command(program, args...))
}

func (pg postgreSQL) start() testenv.Result {
	pg.Must(os.RemoveAll(pg.Path("log")))
	return pg.run("pg_ctl", "start", "--timeout", "300", "--log", pg.Path("log"), "--options", "-c listen_addresses= -c shared_buffers=16MB -k "+pg.Root)
}

// stop waits for the server's exit. pg_ctl returns a moment before that, while a restore would still be refused because the volume is busy.
// Until the process has been reaped, a restored server would also take it for the holder of its lock file.
func (pg postgreSQL) stop() testenv.Result {
	lock, _ := os.ReadFile(pg.Path("data/pg/postmaster.pid")) // there is none if it has stopped
	pid, _, _ := strings.Cut(string(lock), "\n")
	result := pg.run("pg_ctl", "stop", "--mode", "immediate")
	testenv.Eventually(pg.T, "the server's exit", func() bool { _, err := os.Stat("/proc/" + pid); return result.Status != 0 || err != nil })
	return result
}

func (pg postgreSQL) query(sql string, columns ...any) error {
	result := pg.run("psql", "--no-align", "--tuples-only", "--field-separator", " ", "--command", sql)
	if _, err := fmt.Sscan(result.Stdout, columns...); err != nil {
		return fmt.Errorf("%w: %s", err, result.Stderr)
	}
	return nil
}

func (pg postgreSQL) committed() (transactions int) {
	pg.Must(pg.query("SELECT count(*) FROM pgbench_history", &transactions))
	return transactions
}

// A backup has at least the transactions that had committed before it, and none that began after it.
type backup struct {
	name        string
	least, most int
}

// backUpUnderLoad takes the backups while pgbench runs and checkpoints are forced, and then stops the server.
func (pg postgreSQL) backUpUnderLoad(take func(name string, i int)) (taken []backup) {
	pg.Must(os.WriteFile(pg.Path("checkpoint.sql"), []byte("CHECKPOINT;\n\\sleep 50 ms\n"), 0o644))
	pgbench := func(args ...string) *testenv.Process {
		return testenv.Start(pg.T, pg.command("pgbench", append(args, "--no-vacuum", "--time", "3600")...))
	}
	load, checkpoints := pgbench("--client", fmt.Sprint(clients)), pgbench("--file", pg.Path("checkpoint.sql"))
	checkpointed := func() int { return strings.Count(pg.log(), "checkpoint complete") }
	var last backup
	for i := range backups {
		before := checkpointed()
		checkpoints.Await("a checkpoint", func() bool { return checkpointed() > before })
		load.Await("more transactions", func() bool { last.least = pg.committed(); return last.least > last.most })
		last.name = fmt.Sprint("backup-", i+1)
		take(last.name, i)
		last.most = pg.committed() + clients // a commit is on disk before it is visible
		taken = append(taken, last)
	}
	load.Kill()
	checkpoints.Kill()
	pg.stop().Expect(0)
	pg.T.Logf("%d backups were taken during %d transactions and %d checkpoints", len(taken), last.least, checkpointed())
	return taken
}

func (pg postgreSQL) log() string { return string(testenv.Value(os.ReadFile(pg.Path("log")))) }

// restore also deletes the volumes that it retires.
func (pg postgreSQL) restore(args ...string) {
	pg.T.Helper()
	type document struct{ Volumes []struct{ Replaced string } }
	for _, v := range testenv.JSON[document](pg.Berth(slices.Concat([]string{"restore", "--yes", "--json"}, args)...).Expect(0)).Volumes {
		pg.Berth("delete", v.Replaced, "--yes").Expect(0)
	}
}

// check starts the restored database. Each of pgbench's transactions adds one amount to all four tables.
func (pg postgreSQL) check(b backup) error {
	if pg.start().Status != 0 {
		return fmt.Errorf("the server did not start:\n%s", pg.log())
	}
	defer pg.stop()
	var accounts, tellers, branches, history, transactions int
	err := pg.query(`SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
		(SELECT sum(bbalance) FROM pgbench_branches), sum(delta), count(*) FROM pgbench_history`, &accounts, &tellers, &branches, &history, &transactions)
	switch {
	case err != nil:
		return err
	case accounts != history || tellers != history || branches != history:
		return fmt.Errorf("the accounts add up to %d, the tellers to %d, the branches to %d and the history to %d", accounts, tellers, branches, history)
	case transactions < b.least || transactions > b.most:
		return fmt.Errorf("it has %d transactions, want %d to %d", transactions, b.least, b.most)
	}
	return nil
}
