//go:build k8s

package k8s

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/testenv"
)

// A database is the StatefulSet of testdata/database.yaml.
type database struct {
	namespace
	// claim is as berth takes it.
	claim string
}

const databaseClaim = "data-db-0"

func (ns namespace) startDatabase(classAnnotations string, replacements ...string) database {
	ns.Helper()
	ns.apply("testdata/database.yaml", append(replacements, "CLASS_ANNOTATIONS", classAnnotations, "NAMESPACE", ns.name)...)
	db := database{ns, "pvc/" + ns.name + "/" + databaseClaim}
	db.awaitWriting()
	return db
}

func (db database) awaitWriting() {
	db.Helper()
	db.awaitOutput("db-0", `grep -q $POD-3 /data/rows`, "")
}

// acknowledged returns the lines that any pod has synced.
func (db database) acknowledged() (lines []string) {
	for _, m := range runningMachines() {
		text, _ := os.ReadFile(filepath.Join(m.proc("root"), "run/acknowledged", db.name)) // a node may have had no pod
		lines = append(lines, strings.Fields(string(text))...)
	}
	return lines
}

func (db database) checkHas(lines []string) {
	db.Helper()
	db.awaitWriting()
	rows := strings.Fields(db.exec("db-0", "cat /data/rows"))
	if lost := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(rows, line) }); len(lost) > 0 || len(lines) == 0 {
		db.Fatalf("of %d acknowledged writes, these are lost: %q", len(lines), lost)
	}
}

func (db database) persistentVolume() string {
	return "pv/" + db.get("pvc/"+databaseClaim, ".spec.volumeName")
}

// berth makes a command that runs as on a laptop: with credentials, but no instance metadata and no disks.
func (ns namespace) berth(args ...string) *exec.Cmd {
	cmd := exec.Command("berth", append(args, "--read-lag=1s", "--key-settle=1s")...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "BERTH_SYSFS="+ns.TempDir(), "BERTH_STATE_DIR="+ns.TempDir())
	for _, v := range cloud.variables(credentialVariables...) {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	return cmd
}

func (ns namespace) runBerth(args ...string) testenv.Result {
	ns.Helper()
	return testenv.Run(ns, ns.berth(args...))
}

func (ns namespace) awaitEvent(reason string) (messages string) {
	ns.Helper()
	ns.eventually("the event "+reason, func() bool {
		messages = ns.kubectl("get", "events", "--field-selector=reason="+reason, "--output=jsonpath={.items[*].message}")
		return messages != ""
	})
	return messages
}
