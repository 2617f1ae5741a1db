package progress

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type recorder struct {
	live  bool
	lines []string
}

func (*recorder) Begin(Step, string) func(error) { return func(error) {} }
func (r *recorder) Note(text string)             { r.lines = append(r.lines, text) }
func (r *recorder) IsLive() bool                 { return r.live }

func (r *recorder) BeginWithStatus(Step, string) (func(string), func(error)) {
	return r.Note, func(error) {}
}

func TestAMeterNotesNowAndThenWhereNoLineCanBeRedrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{}
		meter := Measuref(With(t.Context(), r), Wait, "for it")
		for second := range 200 {
			meter.Set(second / 2)
			time.Sleep(time.Second)
		}
		want := []string{"wait for it: 7%, about 3 min left", "wait for it: 15%, about 3 min left", "wait for it: 30%, about 2 min left", "wait for it: 60%, about 80 s left"}
		if !slices.Equal(r.lines, want) {
			t.Errorf("got %q", r.lines)
		}
	})
}

func TestALiveMeterNeverGoesBackOrCountsBelowZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{live: true}
		meter := Measuref(With(t.Context(), r), Wait, "for it")
		for _, percent := range []int{40, 60, 50, 60} {
			meter.Set(percent)
			time.Sleep(10 * time.Second)
		}
		if want := []string{"40%", "60%, about 20 s left", "60%, about 10 s left", "60%"}; !slices.Equal(r.lines, want) {
			t.Errorf("got %q", r.lines)
		}
	})
}
