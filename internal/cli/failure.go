package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
)

// Exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

func exitStatus(err error) int {
	switch problem.KindOf(err) {
	case "":
		return exitDone
	case problem.Invalid:
		return exitUsage
	case problem.Refused:
		return exitRefused
	default:
		return exitFailed
	}
}

type errorDocument struct {
	Error struct {
		Kind   problem.Kind `json:"kind"`
		Cause  string       `json:"cause"`
		Remedy string       `json:"remedy,omitempty"`
	} `json:"error"`
}

// finish reports a command's failure, once, and returns its exit status.
func (a *app) finish(err error) int {
	if err == nil {
		return exitDone
	}
	for _, failure := range problem.Split(err) {
		cause, remedy := failure.Error(), remedyOf(failure)
		for line := range strings.Lines("berth: " + strings.TrimSpace(cause)) {
			fmt.Fprintln(a.stderr, spelling.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
		}
		if remedy != "" {
			fmt.Fprintln(a.stderr, "  → "+spelling.Printable(remedy))
		}
	}
	if a.json && !a.printed {
		var document errorDocument
		document.Error.Kind = problem.KindOf(err)
		document.Error.Cause, document.Error.Remedy = err.Error(), remedyOf(err)
		_ = printJSON(a, document) // the failure has been told on standard error
	}
	return exitStatus(err)
}

// interrupted drops the remedy for a wait that ran out, since this one was cut short.
func interrupted(err error) error {
	cause := strings.ReplaceAll(err.Error(), ": "+context.Canceled.Error(), "") // which would only repeat it
	return problem.KindOf(err).Errorf("interrupted: %s", cause).Remedyf("what EC2 has begun goes on; it is safe to run the command again")
}

// remedyOf names settings as flags.
func remedyOf(err error) string {
	return problem.Remedy(problem.Spell(err, func(s problem.Setting) string { return "--" + string(s) }))
}
