// Package progress lets the core say what it is doing without knowing who
// listens. The CLI prints steps; the daemons log and count them.
package progress

import (
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/problem"
)

// Step is a kind of work. There are few, so a Step can label a metric.
type Step string

// Steps of ordinary work. Their values label metrics, so they do not change.
const (
	Create     Step = "create"
	CheckKey   Step = "settle" // wait for a new volume to survive its KMS key's check
	Wait       Step = "wait"
	Attach     Step = "attach"
	Prove      Step = "prove"
	ProveBlank Step = "blank" // prove that a volume was never written
	Format     Step = "format"
	Check      Step = "check"
	Mount      Step = "mount"
	Modify     Step = "modify"
	Grow       Step = "grow"
	Flush      Step = "flush"
	Snapshot   Step = "snapshot"
	Unmount    Step = "unmount"
	Detach     Step = "detach"
	Delete     Step = "delete"
	Fence      Step = "fence"
	Stop       Step = "stop" // a claim's units
	Switch     Step = "switch"
)

// Steps that put right something that went wrong.
const (
	CancelAttach Step = "withdraw"   // take back a stuck attach
	Reattach     Step = "reattach"   // attach again, because no disk appeared
	ClearDead    Step = "clear-dead" // remove a mount whose disk is gone
	Restage      Step = "restage"    // stage again before a publish
)

// IsRepair reports whether the step puts right something that went wrong.
func (s Step) IsRepair() bool {
	return s == CancelAttach || s == Reattach || s == ClearDead || s == Restage
}

// Reporter hears of work. It may be called from several goroutines.
type Reporter interface {
	// Begin announces a step, and returns the function that takes its outcome.
	Begin(step Step, detail string) (end func(error))
	// Note passes on something that the user should know, such as why a step is slow.
	Note(text string)
}

type reporterKey struct{}

// With returns a context whose work is reported to r.
func With(ctx context.Context, r Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, r)
}

// Beginf announces a step. Call the result once, with the step's outcome.
func Beginf(ctx context.Context, step Step, format string, args ...any) (end func(error)) {
	if r, ok := ctx.Value(reporterKey{}).(Reporter); ok {
		return r.Begin(step, fmt.Sprintf(format, args...))
	}
	return func(error) {}
}

// Notef tells the user something that is neither a step nor a failure. An error among the arguments comes with its remedy.
func Notef(ctx context.Context, format string, args ...any) {
	if r, ok := ctx.Value(reporterKey{}).(Reporter); ok {
		for i, arg := range args {
			if err, isError := arg.(error); isError {
				args[i] = problem.Explain(err)
			}
		}
		r.Note(fmt.Sprintf(format, args...))
	}
}
