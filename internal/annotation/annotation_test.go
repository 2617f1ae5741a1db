package annotation

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/problem"
)

var allOn = Controllers{true, true, true}

func TestAMistakeNamesItsKeyAndAValidValue(t *testing.T) {
	for given, want := range map[[2]string]string{
		{GrowMax, "lots"}: `berth/grow-max: "1Ti"`, {GrowMax, ""}: "1Ti", {GrowAt, "100"}: `berth/grow-at: "85%"`, {GrowBy, "25"}: "25%",
		{KeepAfterDelete, "6m"}: "7d", {KeepAfterDelete, "“7d”"}: "7d", {RestartOnDeadMount, "always"}: `"true"`,
		{"berth/grow_max", "1Ti"}: GrowMax, {"berth.io/grow-max", "1Ti"}: GrowMax, {"berth/colour", "red"}: KeepAfterDelete,
	} {
		s := Settings{Claim: Relevant(map[string]string{given[0]: given[1]}), Class: map[string]string{GrowMax: "2Ti"}}
		if got := problem.Explain(s.Check(allOn)); !strings.Contains(got, given[0]) || !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", given, got, want)
		}
	}
}

func TestASettingWhoseControllerIsOffIsToldOf(t *testing.T) {
	for _, key := range []string{GrowMax, KeepAfterDelete, RestartOnDeadMount} {
		s := Settings{Class: map[string]string{key: " " + examples[key] + "\n"}}
		if on, off := s.Check(allOn), s.Check(Controllers{}); on != nil || !strings.Contains(problem.Explain(off), ".enabled") {
			t.Errorf("%s gave %v, and then %v", key, on, off)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("1Ti", "85%", "10Gi", "7d")
	f.Fuzz(func(t *testing.T, most, at, by, keep string) {
		s := Settings{Claim: map[string]string{GrowMax: most, GrowAt: at, GrowBy: by, KeepAfterDelete: keep}}
		if policy, err := s.Grow(); policy != nil && (err != nil || policy.Max < 1 || policy.At < 1 || policy.At >= 100) {
			t.Errorf("%+v, %v", policy, err)
		}
		if _, keeps := s.Keep(); !keeps && !strings.EqualFold(strings.TrimSpace(keep), off) {
			t.Errorf("%q does not keep", keep)
		}
	})
}
