package claim

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Monitor looks at a host's claims from outside their agents. It needs no root, and changes nothing.
type Monitor struct {
	*Manager
	// Load reads a file of claims. DefaultFile is the one that an agent reads unless told otherwise.
	Load        func(file string) ([]Claim, error)
	DefaultFile string
}

// AgentState says whether anything keeps a claim.
type AgentState string

// The states of a claim's agent.
const (
	AgentRunning  AgentState = "running"
	AgentFinished AgentState = "finished" // it ran with --once
	AgentStopped  AgentState = "stopped"  // it has exited since the host booted
	AgentAbsent   AgentState = "absent"   // none has had the claim since the host booted
)

// A Standing is a claim's [Status], corrected by what the host shows now.
type Standing struct {
	Status
	Agent AgentState `json:"agent"`

	dir  Dir
	sole *Selector
}

// SoleSelector returns what the claim selects on an instance, if it expects one match in the region.
func (s Standing) SoleSelector(self volume.Instance) (volume.Selector, bool) {
	if s.sole == nil {
		return volume.Selector{}, false
	}
	resolved, err := s.sole.Resolve(Values{Instance: self})
	return resolved.Selector, err == nil && resolved.ID == ""
}

// A ConfigProblem is a reason why an agent cannot read its claims.
type ConfigProblem struct {
	// File is empty if the claims come from elsewhere.
	File   string `json:"file,omitempty"`
	Detail string `json:"detail"`
}

// An Overview is how all of a host's claims stand.
type Overview struct {
	Claims   []Standing
	Problems []ConfigProblem
}

// Err says what keeps the host from being as its claims ask. A warning does not.
func (o Overview) Err() error {
	var unmounted, unkept []string
	for _, s := range o.Claims {
		if s.State != Mounted {
			unmounted = append(unmounted, s.Claim)
		}
		if s.Agent == AgentStopped || s.Agent == AgentAbsent {
			unkept = append(unkept, s.Claim)
		}
	}
	const start = "start it, as with systemctl start berth-agent"
	switch {
	case len(o.Problems) > 0:
		return problem.Failed.Errorf("the agent's claims cannot be read").Remedyf("correct them, and run berth agent reload, or start the agent if it has stopped")
	case len(o.Claims) == 0:
		return problem.NotFound.Errorf("no agent has run a claim on this host").Remedyf(start)
	case len(unkept) > 0:
		return problem.Failed.Errorf("no agent is running for %s", strings.Join(unkept, ", ")).Remedyf(start)
	case len(unmounted) > 0:
		return problem.Failed.Errorf("not mounted as claimed: %s", strings.Join(unmounted, ", "))
	}
	return nil
}

// Overview asks nothing of AWS.
func (m Monitor) Overview() Overview {
	runs := m.readRuns()
	return Overview{Claims: m.standings(runs), Problems: m.configProblems(runs)}
}

type seenRun struct {
	runRecord
	running bool
}

func (r seenRun) agent() AgentState {
	switch {
	case r.running:
		return AgentRunning
	case r.Once:
		return AgentFinished
	}
	return AgentStopped
}

// readRuns returns this boot's runs: first those that go on, and then the latest first.
func (m Monitor) readRuns() []seenRun {
	var running, ended []seenRun
	records := slices.DeleteFunc(m.runs().All(), func(r *runRecord) bool { return r == nil })
	slices.SortFunc(records, func(a, b *runRecord) int { return b.Written.Compare(a.Written) })
	for _, record := range records {
		if m.runs().IsHeld(record.key()) {
			running = append(running, seenRun{*record, true})
		} else {
			ended = append(ended, seenRun{*record, false})
		}
	}
	return append(running, ended...)
}

func (m Monitor) standings(runs []seenRun) (all []Standing) {
	for i, run := range runs {
		// The later run of a file has all of its claims.
		if slices.ContainsFunc(runs[:i], func(later seenRun) bool { return later.Source == run.Source && len(later.Claims) > 0 }) {
			continue
		}
		earlier := all
		for _, c := range run.Claims {
			s := Standing{Status: c.Status, Agent: run.agent(), dir: c.Dir, sole: c.Sole}
			if !slices.ContainsFunc(earlier, s.isOnDirOf) {
				all = append(all, s)
			}
		}
	}
	if len(all) == 0 {
		all = m.rememberedClaims()
	}
	for i, s := range all {
		there, _ := m.host.At(s.Dir)                                                                                                                   // a claim with no directory has no mount
		if s.Agent != AgentRunning && there.Mounted && slices.ContainsFunc(m.Of(there.Volume), func(c machine.Claim) bool { return c.Dir == s.Dir }) { // a restore or a move has mounted its successor
			s.Volume = there.Volume
		}
		held := false
		if s.Volume != "" {
			held, _ = m.machine.Holds().OnHold(s.Volume, s.Dir) // a hold that cannot be read holds
		}
		all[i].Status = s.correctedBy(there, held)
		if s.dir.IsFixed() {
			all[i].Dir = cmp.Or(s.Dir, s.dir.Base())
			if err := m.checkDirLeadsTo(s.dir, s.Volume, s.Dir); err != nil && all[i].State == Mounted {
				all[i].State, all[i].Detail = Failing, problem.Explain(err)
			}
		}
	}
	return all
}

func (s Standing) isOnDirOf(other Standing) bool {
	return s.Dir != "" && s.Dir == other.Dir || s.dir == other.dir && !s.dir.dependsOnVolume()
}

// rememberedClaims are those that agents had before the host booted, and those that the default file is waiting to give one.
func (m Monitor) rememberedClaims() (all []Standing) {
	stored, _ := m.store.list("descriptions") // a user who cannot read them sees none
	for _, c := range stored {
		d := c.description
		if claims, err := m.load(d.Origin); d.Name == "" || err == nil && claims != nil && !slices.ContainsFunc(claims, func(now Claim) bool { return now.Key() == c.key }) {
			continue // it has since been edited or removed
		}
		s := Standing{Status: Status{Claim: d.Name, State: d.Status.State, Volume: c.record.Volume, Member: c.record.Member, Dir: c.record.Dir, Detail: d.Status.Detail}, Agent: AgentAbsent, dir: d.Dir}
		if !slices.ContainsFunc(all, s.isOnDirOf) {
			all = append(all, s)
		}
	}
	configured, _ := m.load(m.DefaultFile) // a mistake is among the problems
	for _, c := range configured {
		if !slices.ContainsFunc(all, func(s Standing) bool { return s.Claim == c.Name }) {
			all = append(all, Standing{Status: Status{Claim: c.Name}, Agent: AgentAbsent, dir: c.Dir})
		}
	}
	slices.SortStableFunc(all, func(a, b Standing) int { return cmp.Compare(a.Claim, b.Claim) })
	return all
}

// correctedBy believes the mount table and the holds over an agent's word, which may be old.
func (s Standing) correctedBy(there host.MountPoint, held bool) Status {
	now := s.Status
	live := s.Volume != "" && there.Mounted && !there.Dead && there.Volume == s.Volume
	switch running := s.Agent == AgentRunning; {
	case live && there.WentReadOnly && s.State != Failing:
		now.State, now.Detail = Failing, "its file system has gone read-only"
	case live && (running || s.State == Failing):
	case live:
		now.State, now.Detail = Mounted, ""
	case held && s.State != OnHold:
		now.State, now.Detail = OnHold, "berth unmount has put it on hold; berth resume ends that"
	case held, s.State == Released:
	case s.State == Mounted && s.Agent != AgentAbsent:
		now.State, now.Detail = Unmounted, whyNotMounted(there)
	case running:
	case s.State == Failing:
		now.Detail = "when its agent last tried: " + s.Detail
	default:
		now.State, now.Detail = Unmounted, "no agent is running to mount it"
	}
	return now
}

func whyNotMounted(there host.MountPoint) string {
	switch {
	case there.Dead:
		return "its mount is dead, because the disk has gone or the file system has shut down"
	case there.Mounted:
		return "something else is mounted on its directory"
	}
	return "its mount is gone"
}

// load gives no claims and no error for what is not a file that this user can read. A pipe is never opened.
func (m Monitor) load(file string) ([]Claim, error) {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() || !strings.HasPrefix(file, "/") || strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/") {
		return nil, nil //nolint:nilerr // it may be in another process's container
	}
	claims, err := m.Load(file)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return claims, err
}

// configProblems has each file that would stop an agent at its next start, and each reload that has failed.
func (m Monitor) configProblems(runs []seenRun) (problems []ConfigProblem) {
	files := []string{m.DefaultFile}
	for _, run := range runs {
		if !run.Once && !slices.Contains(files, run.File) {
			files = append(files, run.File)
		}
	}
	for _, file := range files {
		claims, err := m.load(file)
		if err == nil {
			err = m.CheckHost(claims)
		}
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			problems = append(problems, ConfigProblem{file, problem.Explain(err)})
		}
	}
	for _, run := range runs {
		if !run.running || run.Problem == "" {
			continue
		}
		failure := ConfigProblem{run.File, run.Problem}
		if len(run.Claims) > 0 {
			failure.Detail = "the reload failed, so the old claims still apply: " + run.Problem
		}
		if i := slices.Index(problems, ConfigProblem{run.File, run.Problem}); i >= 0 {
			problems[i] = failure
		} else if !slices.ContainsFunc(problems, func(p ConfigProblem) bool { return p.File == run.File }) {
			problems = append(problems, failure)
		}
	}
	return problems
}
