package claim

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
)

const (
	waitPoll = 200 * time.Millisecond
	// unknownGrace is how long a running agent has to take up a claim that it has just been told of.
	unknownGrace = 2 * time.Second
)

// Await returns once the claim with this name or directory is mounted. It waits for an agent to start, and through
// the claim's failures, until the context ends. It gives up sooner only if a running agent has no such claim.
func (m Monitor) Await(ctx context.Context, nameOrDir string) (Status, error) {
	if strings.TrimSpace(nameOrDir) == "" {
		return Status{}, problem.Invalid.Errorf("the claim's name is empty").Remedyf("give a name or a directory, as berth status shows them")
	}
	told, lastUnsure := "", time.Now()
	for {
		runs := m.readRuns()
		s, why := m.pick(m.standings(runs), nameOrDir)
		switch {
		case problem.KindOf(why) == problem.Invalid:
			return Status{}, why
		case why == nil && s.State == Mounted:
			return s.Status, nil
		case why == nil:
			why, lastUnsure = problem.Unavailable.Errorf("%s", s.Status), time.Now()
		case !claimsAreKnown(runs):
			lastUnsure = time.Now()
		case time.Since(lastUnsure) > unknownGrace:
			return Status{}, m.withConfigProblems(why, runs)
		}
		if text := problem.Explain(why); text != told {
			told = text
			progress.Notef(ctx, "waiting, because %s", text)
		}
		if err := pause.For(ctx, waitPoll); err != nil {
			return s.Status, m.withConfigProblems(problem.Unavailable.Errorf("gave up waiting: %w", why), runs)
		}
	}
}

// claimsAreKnown reports whether a service has read its claims, and no agent is still reading its own.
func claimsAreKnown(runs []seenRun) bool {
	return slices.ContainsFunc(runs, func(r seenRun) bool { return r.running && !r.Once }) &&
		!slices.ContainsFunc(runs, func(r seenRun) bool { return r.running && len(r.Claims) == 0 })
}

func (m Monitor) withConfigProblems(err error, runs []seenRun) error {
	for _, p := range m.configProblems(runs) {
		err = problem.Join(err, problem.Failed.Errorf("%s", p.Detail))
	}
	return err
}

// pick finds a claim by its name or its directory. That may be one which the claim's variables could give.
func (m Monitor) pick(all []Standing, nameOrDir string) (Standing, error) {
	dirs := []string{path.Clean(nameOrDir)}
	if there, err := m.host.At(nameOrDir); err == nil && strings.Contains(nameOrDir, "/") {
		dirs = append(dirs, there.Path)
	}
	var exact, possible []Standing
	var names, places []string
	for _, s := range all {
		names = append(names, s.Claim)
		if strings.EqualFold(s.Claim, nameOrDir) || slices.Contains(dirs, s.Dir) || slices.Contains(dirs, string(s.dir)) {
			exact, places = append(exact, s), append(places, string(s.dir))
		} else if s.State != Mounted && slices.ContainsFunc(dirs, s.dir.couldBe) {
			possible = append(possible, s)
		}
	}
	switch found := slices.Concat(exact, possible); {
	case len(exact) > 1 && !strings.Contains(nameOrDir, "/"):
		return Standing{}, problem.Invalid.Errorf("%q stands for %d claims", nameOrDir, len(exact)).Remedyf("give the directory of one: %s", strings.Join(places, ", "))
	case len(found) > 0:
		return found[0], nil
	case len(all) == 0:
		return Standing{}, problem.NotFound.Errorf("no agent has run a claim on this host").Remedyf("start the agent")
	}
	slices.Sort(names)
	return Standing{}, problem.NotFound.Errorf("no claim of this host has the name or directory %q", nameOrDir).Remedyf("%s", spelling.Choices(nameOrDir, "claims", slices.Compact(names)))
}
