package progress

import (
	"context"
	"fmt"
	"time"
)

// Display is a [Reporter] that may be able to redraw the line of a step.
type Display interface {
	// IsLive reports whether it can.
	IsLive() bool
	// BeginWithStatus is [Reporter.Begin] for a step whose line ends in a status that changes.
	BeginWithStatus(step Step, detail string) (setStatus func(string), end func(error))
}

// Where no line can be redrawn, notes come ever further apart, within these bounds.
const firstNoteAfter, longestBetweenNotes = 15 * time.Second, 5 * time.Minute

// A Meter reports how far one long step has got. It is for one goroutine.
type Meter struct {
	// End takes the step's outcome. Call it once.
	End func(error)

	show     func(status string)
	estimate estimate
}

// Measuref announces a step that reports a percentage.
func Measuref(ctx context.Context, step Step, format string, args ...any) *Meter {
	m, detail := &Meter{}, fmt.Sprintf(format, args...)
	if display, ok := ctx.Value(reporterKey{}).(Display); ok && display.IsLive() {
		m.show, m.End = display.BeginWithStatus(step, detail)
		return m
	}
	m.End = Beginf(ctx, step, "%s", detail)
	began, due := time.Now(), firstNoteAfter
	m.show = func(status string) {
		if age := time.Since(began); age >= due {
			due = age + min(age, longestBetweenNotes)
			Notef(ctx, "%s %s: %s", step, detail, status)
		}
	}
	return m
}

// Set reports the percentage that is done. One below an earlier one is a stale read, and changes nothing.
func (m *Meter) Set(percent int) {
	m.estimate.observe(percent, time.Now())
	m.show(m.estimate.status(time.Now()))
}

// estimate takes the work to go on at its average speed since it was first seen.
type estimate struct {
	first, percent int
	firstSeen      time.Time
	finish         time.Time // zero until the percentage has risen
}

func (e *estimate) observe(percent int, now time.Time) {
	switch {
	case e.firstSeen.IsZero():
		e.first, e.percent, e.firstSeen = percent, percent, now
	case percent > e.percent:
		e.percent = percent
		e.finish = now.Add(now.Sub(e.firstSeen) / time.Duration(percent-e.first) * time.Duration(100-percent))
	}
}

func (e *estimate) status(now time.Time) string {
	switch left := e.finish.Sub(now); {
	case left < time.Second: // not known yet, or overdue
		return fmt.Sprintf("%d%%", e.percent)
	case left < 90*time.Second:
		return fmt.Sprintf("%d%%, about %.0f s left", e.percent, left.Seconds())
	case left < 90*time.Minute:
		return fmt.Sprintf("%d%%, about %.0f min left", e.percent, left.Minutes())
	default:
		return fmt.Sprintf("%d%%, about %.1f h left", e.percent, left.Hours())
	}
}
