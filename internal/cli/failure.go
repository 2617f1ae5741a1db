package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/berth-ebs/berth/internal/cli/terminal"
	"github.com/berth-ebs/berth/internal/volume"
)

// Exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

func exitStatus(err error) int {
	switch volume.KindOf(err) {
	case "":
		return exitDone
	case volume.Invalid:
		return exitUsage
	case volume.Refused:
		return exitRefused
	default:
		return exitFailed
	}
}

type errorDocument struct {
	Error struct {
		Kind   volume.Kind `json:"kind"`
		Cause  string      `json:"cause"`
		Remedy string      `json:"remedy,omitempty"`
	} `json:"error"`
}

// finish reports a command's failure, once, and returns its exit status.
func (a *app) finish(err error) int {
	if err == nil {
		return exitDone
	}
	for _, failure := range unjoin(err) {
		cause, remedy := splitRemedy(failure)
		for line := range strings.Lines("berth: " + strings.TrimSpace(cause)) {
			fmt.Fprintln(a.stderr, terminal.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
		}
		if remedy != "" {
			fmt.Fprintln(a.stderr, "  → "+terminal.Printable(remedy))
		}
	}
	if a.json && !a.printed {
		var document errorDocument
		document.Error.Kind = volume.KindOf(err)
		document.Error.Cause, document.Error.Remedy = splitRemedy(err)
		_ = printJSON(a, document) // the failure has been told on standard error
	}
	return exitStatus(err)
}

// unjoin returns the failures that [errors.Join] made one, as of several claims.
func unjoin(err error) (failures []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() { // two %w make one failure
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		failures = append(failures, unjoin(part)...)
	}
	return failures
}

// splitRemedy takes the remedy off the end of a message, however it was wrapped.
func splitRemedy(err error) (cause, remedy string) {
	for p, ok := errors.AsType[*volume.Problem](err); ok; p, ok = errors.AsType[*volume.Problem](p.Cause) {
		if cause, ok := strings.CutSuffix(err.Error(), "; "+p.Remedy); ok && p.Remedy != "" {
			return cause, p.Remedy
		}
	}
	return err.Error(), ""
}

// reworded keeps a failure's kind and cause, under a remedy that fits the command line better.
func reworded(err error, format string, args ...any) error {
	cause, _ := splitRemedy(err)
	return volume.KindOf(err).Errorf("%s", cause).Remedyf(format, args...)
}

// interrupted drops the remedy for a wait that ran out, since this one was cut short.
func interrupted(err error) error {
	cause, _ := splitRemedy(err)
	cause = strings.ReplaceAll("interrupted: "+cause, ": "+context.Canceled.Error(), "")
	return volume.KindOf(err).Errorf("%s", cause).Remedyf("what EC2 has begun goes on; it is safe to run the command again")
}
