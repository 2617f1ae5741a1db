package terminal

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
)

// Steps shows work as it goes: a line with its time for each finished step and,
// on a terminal, a live line for the one under way.
type Steps struct {
	out     io.Writer
	width   func() int // nil unless there is a live line
	showAll bool

	mu      sync.Mutex
	running []*step
	ticker  *time.Timer
}

type step struct {
	text   string
	status string // shown only on the live line
	began  time.Time
}

const (
	tick      = 100 * time.Millisecond
	clearLine = "\r\x1b[K"
)

// NewSteps reports to out. Off a terminal it shows only notes and repairs, unless verbose.
func NewSteps(out *os.File, verbose bool) *Steps {
	s := &Steps{out: out, showAll: verbose || Is(out)}
	if Is(out) && os.Getenv("TERM") != "dumb" {
		s.width = func() int {
			if width, _, err := term.GetSize(int(out.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return s
}

// Begin implements [progress.Reporter].
func (s *Steps) Begin(kind progress.Step, detail string) func(error) {
	_, end := s.BeginWithStatus(kind, detail)
	return end
}

// IsLive implements [progress.Display].
func (s *Steps) IsLive() bool { return s.width != nil }

// BeginWithStatus implements [progress.Display].
func (s *Steps) BeginWithStatus(kind progress.Step, detail string) (setStatus func(string), end func(error)) {
	current := &step{text: fmt.Sprintf("%-8s %s", kind, spelling.Printable(detail)), began: time.Now()}
	s.change(func() { s.running = append(s.running, current) })
	setStatus = func(status string) { s.change(func() { current.status = ": " + spelling.Printable(status) }) }
	return setStatus, func(err error) {
		s.change(func() {
			s.running = slices.DeleteFunc(s.running, func(other *step) bool { return other == current })
			mark := "✓"
			if err != nil {
				mark = "✗"
			}
			if s.showAll || kind.IsRepair() {
				fmt.Fprintln(s.out, current.line(mark))
			}
		})
	}
}

// Note implements [progress.Reporter].
func (s *Steps) Note(text string) {
	s.change(func() { fmt.Fprintln(s.out, "note:", spelling.Printable(text)) })
}

// change lifts the live line, lets do print, and puts the line back.
func (s *Steps) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ticker != nil {
		s.ticker.Stop()
		s.ticker = nil
		fmt.Fprint(s.out, clearLine)
	}
	do()
	if s.width != nil && len(s.running) > 0 {
		latest := s.running[len(s.running)-1]
		room := s.width() - 1
		fmt.Fprint(s.out, clip(clip(latest.line("…"), room-uniseg.StringWidth(latest.status))+latest.status, room))
		s.ticker = time.AfterFunc(tick, func() { s.change(func() {}) })
	}
}

func (s *step) line(mark string) string {
	return fmt.Sprintf("%s %6.2fs  %s", mark, time.Since(s.began).Seconds(), s.text)
}

// clip keeps the live line from wrapping, after which it could not be cleared.
func clip(text string, width int) string {
	var out strings.Builder
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		if width -= characters.Width(); width < 0 {
			break
		}
		out.WriteString(characters.Str())
	}
	return out.String()
}
