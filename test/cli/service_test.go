package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// A service plays one story through each way of booting a host, so that none has a rule that another lacks.
type service struct {
	testenv.Shell
	frontEnd frontEnd
	// lines are what its host was last booted with.
	lines []line
}

type frontEnd string

const (
	byClaims       frontEnd = "claims"
	byMountCreate  frontEnd = "mount --create"
	byCreateAndUse frontEnd = "create, then mount"
)

// A line asks for a volume by name, on the path of a name.
type line struct{ name, dir string }

var (
	everyFrontEnd = []frontEnd{byClaims, byMountCreate, byCreateAndUse}
	// dedicated are those that take a directory to be one service's.
	dedicated = []frontEnd{byClaims, byMountCreate}

	data, wal = line{"postgres", "data"}, line{"journal", "wal"}
)

func playService(t *testing.T, frontEnds []frontEnd, story func(*service)) {
	for _, each := range frontEnds {
		t.Run(strings.NewReplacer(",", "", "-", "").Replace(string(each)), func(t *testing.T) { story(&service{Shell: quickShell(t), frontEnd: each}) })
	}
}

// boot ends the last host, and starts one in an auto-scaling group, or in none. It returns the first failure.
func (s *service) boot(group string, lines ...line) testenv.Result {
	s.T.Helper()
	s.shutDown()
	spec := sim.InstanceSpec{}
	if group != "" {
		spec.Tags = sim.Tags{volume.TagAutoScalingGroup: group}
	}
	s.Shell, s.lines = s.As(s.Add(spec)), lines
	return s.run()
}

func (s *service) run() (result testenv.Result) {
	s.T.Helper()
	var claims []string
	for _, l := range s.lines {
		switch s.frontEnd {
		case byClaims:
			claims = append(claims, s.claimFor(l))
			continue
		case byMountCreate:
			result = s.Berth(bootLine(s.Shell, l.name, l.dir)...)
		case byCreateAndUse:
			s.Berth("create", l.name, "--size", "1").Expect(0)
			result = s.Berth("mount", l.name, s.Path(l.dir))
		}
		if result.Status != 0 {
			return result
		}
	}
	if claims == nil {
		return result
	}
	return s.Berth("agent", "--once", "--wait", "2s", "--config", writeClaims(s.Shell, strings.Join(claims, ", ")))
}

// command runs one line in a process of its own.
func (s *service) command(l line) []string {
	if s.frontEnd != byClaims {
		return bootLine(s.Shell, l.name, l.dir)
	}
	return []string{"agent", "--once", "--wait", "2s", "--config", writeClaims(s.Shell, s.claimFor(l))}
}

func (s *service) claimFor(l line) string {
	return fmt.Sprintf("%s: {volume: %s, dir: %s, create: {size: 1}}", l.dir, l.name, s.Path(l.dir))
}

func writeClaims(sh testenv.Shell, claims string) (file string) {
	file = filepath.Join(sh.T.TempDir(), "agent.yaml")
	sh.Must(os.WriteFile(file, []byte("claims: {"+claims+"}"), 0o600))
	return file
}

// serve boots a host that must succeed, and writes to each of its volumes.
func (s *service) serve(group string, lines ...line) {
	s.T.Helper()
	s.boot(group, lines...).Expect(0)
	for _, l := range lines {
		write(s.Shell, l.dir, s.Self)
	}
}

// confirm has a person vouch for a line's volume, and finishes the boot.
func (s *service) confirm(l line, flags ...string) {
	s.T.Helper()
	if id := s.idOf(l.name); s.frontEnd == byClaims {
		s.Berth(append([]string{"resume", l.dir, "--volume", id}, flags...)...)
	} else {
		s.Berth(append([]string{"mount", l.name, s.Path(l.dir), "--confirm", id}, flags...)...).Expect(0)
	}
	s.run().Expect(0)
}

func (s *service) shutDown() {
	for _, v := range liveVolumes(s.Shell) {
		if len(v.Attachments) > 0 && v.Attachments[0].Instance == s.Self {
			s.Berth("unmount", v.ID).Expect(0)
		}
	}
}

func (s *service) idOf(name string) string {
	s.T.Helper()
	for _, v := range liveVolumes(s.Shell) {
		if v.Tags[volume.TagName] == name {
			return v.ID
		}
	}
	s.T.Fatalf("no volume is named %s", name)
	return ""
}

func (s *service) backUp(name string) string {
	return s.JSON("snapshot", name, "--name", fmt.Sprint("backup-", len(s.Snapshots()))).ID
}

func (s *service) backUpWithNoTags(name string) string {
	snapshot, err := s.Client(sim.Local).CreateSnapshot(s.T.Context(), ebs.SnapshotRequest{Volume: volume.ID(s.idOf(name)), NameTag: "job", Name: "nightly-" + name})
	s.Must(err)
	return string(snapshot.ID)
}

// backUpByTool takes a group that only its start time shows to be one. It returns the members by their volumes' names.
func (s *service) backUpByTool() map[string]string {
	request := ebs.GroupRequest{
		GroupPlan: volume.GroupPlan{Instance: s.InstanceID(s.Self)},
		Tags:      volume.Tags{volume.TagGroup: string(volume.NewGroupID()), volume.TagGroupName: fmt.Sprint("tool-", len(s.Snapshots()))},
	}
	for _, l := range s.lines {
		testenv.Output(s.T, "sync", "--file-system", s.Path(l.dir))
		request.Volumes = append(request.Volumes, volume.ID(s.idOf(l.name)))
	}
	members, _, err := s.Client(sim.Local).CreateOrJoinGroup(s.T.Context(), request)
	s.Must(err)
	ids := map[string]string{}
	for _, member := range members {
		ids[cmp.Or(member.Name(), string(member.Volume))] = string(member.ID)
	}
	return ids
}

// restoreByTool makes a volume with none of Berth's tags.
func (s *service) restoreByTool(name, snapshot string) (id string) {
	id = s.JSON("create", "by-tool", "--snapshot", snapshot).ID
	s.Must(s.Client(sim.Local).ChangeTags(s.T.Context(), volume.ID(id), volume.Tags{volume.TagName: name}, []string{volume.TagCreatedBy, volume.TagCreatedAs, volume.TagRestoredFrom}))
	return id
}

// lose deletes a volume from a host that has never had it.
func (s *service) lose(name string) {
	s.shutDown()
	s.As(sim.Local).Berth("delete", s.idOf(name), "--yes").Expect(0)
}

// restoreAlone has another tool back up all the volumes, and put a restore in the place of one. It returns the group.
func (s *service) restoreAlone(l line) map[string]string {
	group := s.backUpByTool()
	s.lose(l.name)
	s.restoreByTool(l.name, group[l.name])
	return group
}
