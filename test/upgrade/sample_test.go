package upgrade

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// How long ago a sample seems to have been written. EC2 remembers a client token
// for 12 hours, and Berth avoids a device name for a week.
const (
	hoursOld = 6 * time.Hour
	daysOld  = 3 * 24 * time.Hour
)

// A sample is an unpacked archive from testdata, on a host that has rebooted since it was written.
type sample struct {
	*testing.T
	dir   string
	shift time.Duration // added to every time in it
}

// withSample runs a check on the named sample of each format version.
// Checks cannot run in parallel, since each has /mnt to itself.
func withSample(t *testing.T, name string, age time.Duration, check func(s sample)) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "tar", "mount", "blockdev", "blkid", "mkfs.ext4", "mkfs.xfs")
	archives, _ := filepath.Glob("testdata/*/" + name + ".tar.gz")
	if len(archives) == 0 {
		t.Fatalf("there is no sample %q", name)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(filepath.Dir(archive)), func(t *testing.T) {
			s := sample{T: t, dir: t.TempDir()}
			s.run("tar", "--extract", "--gzip", "--warning=no-timestamp", "--file", archive, "--directory", s.dir)
			s.setAge(age)
			for _, record := range s.bootRecords() {
				s.write(record, strings.ReplaceAll(s.read(record), s.bootID(), "an earlier boot"))
			}
			// A claim's directory is part of its record's name, so it must be the sample's own,
			// under /mnt. The binary may be there too, and so is bound elsewhere first.
			s.write(s.path("berth"), "")
			s.mount("--bind", testenv.Berth(t), s.path("berth"))
			s.mount("--types=tmpfs", "tmpfs", "/mnt")
			t.Cleanup(func() { s.berth("sim", "reset").Expect(0) })
			check(s)
		})
	}
}

// setAge moves the simulator's times and the hints' expiry, which is their modification time.
func (s *sample) setAge(age time.Duration) {
	journal := s.path("sim/sim-state.jsonl")
	s.shift = time.Since(s.modified(journal).Add(age)).Truncate(time.Second)
	s.write(journal, s.shifted(s.read(journal)))
	for _, hint := range s.stateFiles("hints/*") {
		testenv.Must(s, os.Chtimes(hint, time.Time{}, s.modified(hint).Add(s.shift)))
	}
}

var timestamp = regexp.MustCompile(`2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d`)

func (s sample) shifted(text string) string {
	const layout = "2006-01-02T15:04:05"
	return timestamp.ReplaceAllStringFunc(text, func(old string) string {
		at, err := time.Parse(layout, old)
		testenv.Must(s, err)
		return at.Add(s.shift).Format(layout)
	})
}

func (s sample) path(name string) string { return filepath.Join(s.dir, name) }

// stateFiles looks in the state directory of every instance.
func (s sample) stateFiles(pattern string) []string {
	files, err := filepath.Glob(s.path("sim/sim-guests/*/state/" + pattern))
	testenv.Must(s, err)
	return files
}

// bootRecords returns the files that are valid for one boot.
func (s sample) bootRecords() []string {
	return append(s.stateFiles("disks/*"), s.stateFiles("mounts/*")...)
}

func (s sample) bootID() string { return strings.TrimSpace(s.read("/proc/sys/kernel/random/boot_id")) }

func (s sample) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.path("berth"), append([]string{"--json"}, args...)...)
	cmd.Env = append(os.Environ(), "BERTH_LOCAL=true", "BERTH_READ_LAG=100ms", "BERTH_SIM_DIR="+s.path("sim"), "PATH="+s.dir+":"+os.Getenv("PATH"))
	return cmd
}

func (s sample) berth(args ...string) testenv.Result {
	s.Helper()
	return testenv.Run(s, s.command(args...))
}

// agent tries each of the sample's claims once.
func (s sample) agent(flags ...string) testenv.Result {
	s.Helper()
	return s.berth(append([]string{"agent", "--once", "--wait=1ms", "--config", s.path("agent.yaml")}, flags...)...)
}

type volume struct {
	ID, State, Disk             string
	IOPS                        int
	Mounts, DeadMounts, Actions []string
	Tags                        map[string]string
	Attachments                 []struct{ Device string }
}

// json runs a command that must succeed, and print one volume or snapshot.
func (s sample) json(args ...string) volume {
	s.Helper()
	return testenv.JSON[volume](s.berth(args...).Expect(0))
}

// ls returns the one volume that the arguments select.
func (s sample) ls(args ...string) volume {
	s.Helper()
	volumes := testenv.JSON[[]volume](s.berth(append([]string{"ls"}, args...)...).Expect(0))
	if len(volumes) != 1 {
		s.Fatalf("ls %v: want one volume, got %+v", args, volumes)
	}
	return volumes[0]
}

// hasData checks the file that write.sh left on a volume.
func (s sample) hasData(dir, want string) {
	s.Helper()
	equal(s, "the data in "+dir, s.read(dir+"/data"), want)
}

// stillSays checks that a JSON document has all that the old release said in a file of the sample.
func (s sample) stillSays(file, document string) {
	s.Helper()
	var old, now any
	text := s.shifted(s.read(s.path(file)))
	testenv.Must(s, json.Unmarshal([]byte(text), &old))
	testenv.Must(s, json.Unmarshal([]byte(document), &now))
	if !contains(now, old) {
		s.Fatalf("%s has\n%s\nbut the answer is now\n%s", file, text, document)
	}
}

// retiredField was true of a Block claim's volume too, so it is neither written nor believed.
const retiredField = "berth/made-for-filesystem"

// contains allows a later release to add fields and elements, and to change their order.
func contains(now, old any) bool {
	switch old := old.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range old {
			if name != retiredField && !contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		elements, _ := now.([]any)
		for _, value := range old {
			if !slices.ContainsFunc(elements, func(element any) bool { return contains(element, value) }) {
				return false
			}
		}
		return true
	}
	return now == old
}

func (s sample) run(program string, args ...string) string {
	s.Helper()
	return strings.TrimSpace(testenv.Output(s, program, args...))
}

// mount lasts until the end of the check.
func (s sample) mount(option, source, target string) {
	s.run("mount", option, source, target)
	s.Cleanup(func() { s.run("umount", "--lazy", target) })
}

func (s sample) read(path string) string {
	s.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(s, err)
	return string(data)
}

func (s sample) write(path, text string) { testenv.Must(s, os.WriteFile(path, []byte(text), 0o755)) }

func (s sample) modified(path string) time.Time {
	info, err := os.Stat(path)
	testenv.Must(s, err)
	return info.ModTime()
}

func equal[T comparable](s sample, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
