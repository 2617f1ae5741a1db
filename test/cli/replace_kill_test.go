package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

var killStride = flag.Int("kill-stride", 7, "kill a restore and a move at one point in this many")

// A contest is a claim with an agent and a standby, under stale reads, while a client writes wherever it is mounted.
type contest struct {
	testenv.Shell
	hosts []testenv.Shell
	old   string
}

func newContest(t *testing.T) *contest {
	sh := testenv.NewShell(t, t.TempDir(), sim.Settings{ReadLag: 150 * time.Millisecond, Flicker: true}).Keeping("BERTH_READ_LAG=300ms", "BERTH_KEY_SETTLE=100ms")
	c := &contest{Shell: sh, hosts: []testenv.Shell{sh.As(sh.Add(sim.InstanceSpec{})), sh.As(sh.Add(sim.InstanceSpec{}))}}
	for i, host := range c.hosts {
		file := sh.Path(host.Self + ".yaml")
		sh.Must(os.WriteFile(file, []byte("claims: {db: {tags: {role: db}, dir: '"+sh.Path("${instance.id}")+"', create: {size: 1, from: snapshot-or-blank}}}"), 0o600))
		agent := host.Start("agent", "--config", file)
		t.Cleanup(func() { agent.Stop() })
		agent.AwaitLog([]string{"claim is mounted", "waiting for a volume"}[i])
	}
	c.old = sh.Volumes()[0].ID
	testenv.Mark(t, c.dirOf(c.hosts[0]), "good")
	return c
}

func (c *contest) dirOf(host testenv.Shell) string { return c.Path(host.Self) }

// writeRows appends a row to a file on whichever host has the mount, until it is stopped. It then returns the rows that were acknowledged.
func (c *contest) writeRows() (stop func() []string) {
	ctx, cancel := context.WithCancel(c.T.Context())
	var rows []string
	var writing sync.WaitGroup
	writing.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			file, err := os.OpenFile(c.dirOf(c.hosts[n%2])+"/rows", os.O_APPEND|os.O_CREATE|os.O_WRONLY|os.O_SYNC, 0o600)
			if row := fmt.Sprintln(n); err == nil {
				if _, err := file.WriteString(row); errors.Join(err, file.Close()) == nil {
					rows = append(rows, row)
				}
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	c.T.Cleanup(func() { cancel(); writing.Wait() })
	return func() []string { cancel(); writing.Wait(); return rows }
}

// rerun runs the command again: on the host that still has the old volume or, if none does, on a third machine.
func (c *contest) rerun(args []string) {
	c.T.Helper()
	from := c.Shell
	if v, _ := c.Volume(c.old); len(v.Attachments) > 0 {
		from = c.As(v.Attachments[0].Instance)
	}
	// The last call of the killed command may land only now, and a restore of a retired volume is then a new request.
	if result := from.Berth(args...); args[0] != "restore" || !c.isFinished() || !strings.Contains(result.Stderr, c.old+" is retired: ") {
		result.Expect(0)
	}
}

// mountedDir waits until a host has the successor mounted, and the other has nothing.
func (c *contest) mountedDir() (dir string) {
	c.T.Helper()
	testenv.Eventually(c.T, "a mount of the successor", func() bool {
		for _, v := range liveVolumes(c.Shell) {
			if v.ID != c.old && len(v.Attachments) > 0 {
				dir = c.Path(v.Attachments[0].Instance)
			}
		}
		old, _ := c.Volume(c.old)
		return dir != "" && testenv.Marker(dir) != "" && len(old.Attachments) == 0
	})
	isSettled(c.Shell, 2)
	return dir
}

// isFinished reports whether a killed command had made its last change, after which a repeat is a new request.
func (c *contest) isFinished() bool {
	old, _ := c.Volume(c.old)
	return old.Tags["berth:replaced-by"] != "" && old.Tags["berth:fence"] == ""
}

func atContestedPoints(t *testing.T, story func(c *contest, kill func(args []string) bool)) {
	atSomePoints(t, map[string]killer{"call": afterCall, "step": afterStep}, func(t *testing.T, kill func(testenv.Shell, []string) bool) {
		c := newContest(t)
		story(c, func(args []string) bool { return kill(c.hosts[0], args) })
	})
}

// atSomePoints plays a story for each point at which a command is to be killed. The stories mostly wait, so several run at once.
func atSomePoints(t *testing.T, killers map[string]killer, story func(_ *testing.T, kill func(testenv.Shell, []string) bool)) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "mkfs.ext4", "blkid")
	t.Parallel()
	stride := *killStride
	for kind, kill := range killers {
		var stories errgroup.Group
		var ended atomic.Bool
		stories.SetLimit(4)
		for n := 1 + stride/2; !ended.Load() && !t.Failed(); n += stride {
			stories.Go(func() error {
				ran := false
				t.Run(fmt.Sprint(kind, "-", n), func(t *testing.T) {
					ran = true
					story(t, func(sh testenv.Shell, args []string) bool {
						killed := kill(sh, n, args)
						if !killed {
							ended.Store(true)
						}
						return killed
					})
				})
				if !ran && n > 200 { // -run has picked another point
					ended.Store(true)
				}
				return nil
			})
		}
		_ = stories.Wait()
	}
}

func TestAMoveLosesNoWriteWhereverItIsKilled(t *testing.T) {
	atContestedPoints(t, func(c *contest, kill func([]string) bool) {
		stop, args := c.writeRows(), []string{"move", c.old, "--encrypted", "--yes", "--wait", "30s"}
		if kill(args) {
			c.rerun(args)
		}
		dir := c.mountedDir()
		acknowledged := stop()
		kept := slices.Collect(strings.Lines(string(testenv.Value(os.ReadFile(dir + "/rows")))))
		if lost := slices.DeleteFunc(slices.Clone(acknowledged), func(row string) bool { return slices.Contains(kept, row) }); len(lost) > 0 || len(acknowledged) == 0 {
			c.T.Fatalf("of %d acknowledged rows, these are lost: %q", len(acknowledged), lost)
		}
		testenv.HasMarker(c.T, dir, "good")
	})
}

func TestARestoreFinishesWhereverItIsKilled(t *testing.T) {
	atContestedPoints(t, func(c *contest, kill func([]string) bool) {
		c.hosts[0].Berth("snapshot", c.old).Expect(0)
		testenv.Mark(c.T, c.dirOf(c.hosts[0]), "damaged")
		if args := []string{"restore", c.old, "--yes", "--wait", "30s"}; kill(args) && !c.isFinished() {
			if old, _ := c.Volume(c.old); old.Tags["berth:fence"] != "" && old.Tags["berth:replaced-by"] == "" {
				time.Sleep(300 * time.Millisecond) // a timer's snapshot of the damage must not change what is restored
				c.Berth("snapshot", c.old).Expect(0)
			}
			c.rerun(args)
		}
		testenv.HasMarker(c.T, c.mountedDir(), "good")
	})
}

func TestARestoreOfAGroupFinishesWhereverItIsKilled(t *testing.T) {
	for name, deleted := range map[string][]string{"mounted": nil, "one deleted": {"wal"}, "both deleted": {"data", "wal"}} {
		t.Run(name, func(t *testing.T) {
			atSomePoints(t, map[string]killer{"call": afterCall}, func(t *testing.T, kill func(testenv.Shell, []string) bool) {
				sh := testenv.NewShell(t, t.TempDir(), sim.Settings{}).Keeping("BERTH_READ_LAG=100ms")
				names := []string{"data", "wal"}
				for _, name := range names {
					sh.MountNew(name)
				}
				sh.Berth("snapshot", "data", "wal").Expect(0)
				for _, name := range names {
					write(sh, name, "damaged")
				}
				for _, name := range deleted {
					sh.Berth("unmount", name).Expect(0)
					sh.Berth("delete", name, "--yes").Expect(0)
				}
				args, want := []string{"restore", "data", "wal", "--yes"}, 4-len(deleted)
				killed := kill(sh, args)
				isUnfinished := func(v sim.Volume) bool { return v.Tags["berth:fence"]+v.Tags["berth:pending"] != "" }
				if live := liveVolumes(sh); killed && (len(live) != want || slices.ContainsFunc(live, isUnfinished)) {
					sh.Berth(args...).Expect(0)
				}
				for _, name := range names {
					if slices.Contains(deleted, name) {
						sh.Berth("mount", name, sh.Path(name)).Expect(0)
					}
					sh.Shows(name, name)
				}
				isSettled(sh, want)
			})
		})
	}
}
