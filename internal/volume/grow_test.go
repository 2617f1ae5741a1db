package volume

import (
	"testing"
	"time"
)

func TestNextSize(t *testing.T) {
	byShare := GrowPolicy{At: 85, By: 25, Max: 1024}
	for _, c := range []struct {
		policy GrowPolicy
		size   GiB
		used   Percent
		want   GiB
	}{
		{byShare, 100, 84.9, 0},
		{byShare, 100, 85, 125},
		{byShare, 1, 90, 2},
		{byShare, 1000, 90, 1024},
		{GrowPolicy{At: 50, BySize: 10, Max: 1024}, 100, 99, 200}, // one change, not ten
	} {
		if got, err := c.policy.NextSize(c.size, Fill{Used: c.used}, time.Minute); got != c.want || err != nil {
			t.Errorf("NextSize(%+v, %s, %g%%) = %s, %v; want %s", c.policy, c.size, c.used, got, err, c.want)
		}
	}
	if got, err := byShare.NextSize(1024, Fill{Used: 90}, time.Minute); got != 0 || err == nil {
		t.Errorf("at the max, NextSize() = %s, %v; want a warning", got, err)
	}
}

func TestAStepFollowsTheFillRate(t *testing.T) {
	policy := GrowPolicy{At: 85, By: 25, Max: 16384}
	for name, c := range map[string]struct {
		size GiB
		fill Fill
		want GiB
	}{
		"slow":                       {100, Fill{85, 1, 1}, 125},
		"six hours of room":          {100, Fill{85, 10, 10}, 197},
		"a large one optimizes long": {4096, Fill{85, 2, 2}, 8000},
		"a burst":                    {100, Fill{85, 900, 900}, 484},
		"full before it could grow":  {100, Fill{60, 5, 600}, 125},
		"a first load":               {100, Fill{30, 900, 900}, 0},
	} {
		if got, err := policy.NextSize(c.size, c.fill, 5*time.Minute); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

// Each change takes effect after five minutes, and blocks the next for six hours for each TiB, up to a day.
func TestASteadyWriterNeverFillsAVolumeWithinEC2sLimits(t *testing.T) {
	const delay = 5 * time.Minute
	for _, perHour := range []float64{0.1, 2, 20, 100} {
		for _, inInodes := range []bool{false, true} {
			policy, size, used := GrowPolicy{At: 85, By: 25, Max: 65536}, GiB(100), 20.0
			var meter FillMeter
			var changes []time.Time
			var next GiB
			var blockedUntil time.Time
			began := time.Unix(0, 0)
			for now := began; now.Sub(began) < 72*time.Hour; now = now.Add(time.Minute) {
				if next != 0 && now.Sub(changes[len(changes)-1]) >= delay {
					size, next = next, 0
				}
				if used += perHour / 60; used >= float64(size) {
					t.Fatalf("at %g GiB an hour, %s was full after %s and %d changes", perHour, size, now.Sub(began), len(changes))
				}
				u := Usage{Used: Bytes(used * (1 << 30)), Available: size.Bytes() - Bytes(used*(1<<30))}
				if inInodes {
					u = Usage{Available: size.Bytes(), Inodes: int64(size) * 1000, UsedInodes: int64(used * 1000)}
				}
				want, _ := policy.NextSize(size, meter.Observe(now, u), delay)
				isSpent := len(changes) >= ChangesPerDay && now.Sub(changes[len(changes)-ChangesPerDay]) < ChangeWindow
				if want != 0 && next == 0 && !isSpent && !now.Before(blockedUntil) {
					next, changes, blockedUntil = want, append(changes, now), now.Add(min(6*time.Hour/1024*time.Duration(want), 24*time.Hour))
				}
			}
			if float64(size) > max(100, 5*used) {
				t.Errorf("at %g GiB an hour, %g GiB got %s", perHour, used, size)
			}
		}
	}
}
