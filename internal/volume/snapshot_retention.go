package volume

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// Retention says which of a series of snapshots to keep. With both fields set, either one keeps. The zero value keeps all.
type Retention struct {
	Last int
	For  time.Duration
}

// String is the value of [TagKeep], by which later runs know the series. It must not change.
func (r Retention) String() string {
	var words []string
	if r.Last > 0 {
		words = append(words, fmt.Sprintf("last=%d", r.Last))
	}
	if r.For > 0 && r.For%day == 0 {
		words = append(words, fmt.Sprintf("for=%dd", r.For/day))
	} else if r.For > 0 {
		words = append(words, "for="+r.For.String())
	}
	return strings.Join(words, " ")
}

// A SnapshotSet is what one request took: a single snapshot, or those members of a group that still exist.
type SnapshotSet []Snapshot

// Sets gathers snapshots into sets, newest first.
func Sets(snapshots []Snapshot) (sets []SnapshotSet) {
	at := map[GroupID]int{}
	for _, s := range NewestFirst(snapshots) {
		if i, begun := at[s.Group()]; begun && s.Group() != "" {
			sets[i] = append(sets[i], s)
		} else {
			at[s.Group()], sets = len(sets), append(sets, SnapshotSet{s})
		}
	}
	return sets
}

// IsWhole reports whether no member is missing.
func (set SnapshotSet) IsWhole() bool { return len(set) > 0 && len(set) >= set[0].GroupSize() }

// IsComplete reports whether the whole set can be restored.
func (set SnapshotSet) IsComplete() bool {
	return set.IsWhole() && !slices.ContainsFunc(set, func(s Snapshot) bool { return s.State != SnapshotCompleted })
}

// isOf reports whether the set was taken of exactly these volumes, each of them or one of its predecessors.
func (set SnapshotSet) isOf(volumes []Volume) bool {
	taken := set[0].GroupVolumes()
	if taken == nil {
		taken = []ID{set[0].Volume}
	}
	return len(taken) == len(volumes) && !slices.ContainsFunc(volumes, func(v Volume) bool {
		return !slices.ContainsFunc(taken, func(id ID) bool { return id == v.ID || slices.Contains(v.Predecessors(), id) })
	})
}

// isNeeded reports whether EC2 is still taking a member, or a restore is going back to one.
func (set SnapshotSet) isNeeded(volumes []Volume) bool {
	return slices.ContainsFunc(set, func(s Snapshot) bool {
		isSettled := s.State == SnapshotCompleted || s.State == SnapshotError
		return !isSettled || slices.ContainsFunc(volumes, func(v Volume) bool { return v.Fence().Snapshot == s.ID })
	})
}

// Expired returns the sets to delete, oldest first. It considers only those that were taken with this retention,
// of these volumes or their predecessors. One expires once it is too old, and enough complete sets are newer: always at least one.
//
// A set that has failed or lost a member counts for nothing, but expires as any other. So a run finishes a delete that was cut short.
func (r Retention) Expired(volumes []Volume, snapshots []Snapshot, now time.Time) (expired []SnapshotSet) {
	if r.String() == "" {
		return nil
	}
	series := slices.DeleteFunc(slices.Clone(snapshots), func(s Snapshot) bool {
		// A predecessor may have been put back to use, with a job of its own.
		isAfterReplacement := slices.ContainsFunc(volumes, func(v Volume) bool {
			return slices.Contains(v.Predecessors(), s.Volume) && !v.Created.IsZero() && s.Started.After(v.Created)
		})
		return s.Tags[TagKeep] != r.String() || !s.IsBerths() || s.IsWorking() || s.IsOfRetired() || isAfterReplacement
	})
	newer := 0
	for _, set := range Sets(series) {
		if !set.isOf(volumes) {
			continue
		}
		if newer >= max(r.Last, 1) && (r.For == 0 || now.Sub(set[0].Started) > r.For) && !set.isNeeded(volumes) {
			expired = append(expired, set)
		}
		if set.IsComplete() {
			newer++
		}
	}
	slices.Reverse(expired)
	return expired
}

// ExpiredAfterOneMore is [Retention.Expired] as it will be once a further set has been taken, and is in the given state.
func (r Retention) ExpiredAfterOneMore(volumes []Volume, snapshots []Snapshot, state SnapshotState, now time.Time) []SnapshotSet {
	tags := Tags{TagKeep: r.String()}
	if len(volumes) > 1 {
		tags[TagGroup] = "planned"
	}
	for _, v := range volumes {
		maps.Copy(tags, v.shapeTag())
	}
	all, started := slices.Clone(snapshots), now
	if newest := NewestFirst(snapshots); len(newest) > 0 && !now.After(newest[0].Started) { // this clock is behind EC2's
		started = newest[0].Started.Add(time.Second)
	}
	for _, v := range volumes {
		all = append(all, Snapshot{ID: SnapshotID("planned " + v.ID), Volume: v.ID, State: state, Started: started, Tags: tags})
	}
	return r.Expired(volumes, all, started)
}

const day = 24 * time.Hour

var (
	periodPart  = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,9})?) *([a-z]+) *`)
	periodUnits = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParsePeriod reads how long to keep something, such as 7d, 2 weeks or 1h30m. It refuses 6m, which one who means months might write.
func ParsePeriod(text string) (time.Duration, error) {
	const longest = 36500 * day
	invalid := problem.Invalid.Errorf("%.40q is not a length of time", text).Remedyf("write a number above zero and a unit, as in 90min, 12h, 7d or 4w")
	var total float64
	var units []string
	for rest := strings.ToLower(strings.TrimSpace(text)); rest != ""; {
		part := periodPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, invalid
		}
		unit := periodUnits[part[2]]
		if singular, isPlural := strings.CutSuffix(part[2], "s"); isPlural && len(singular) > 1 {
			unit = periodUnits[singular]
		}
		if unit == 0 {
			return 0, invalid
		}
		number, _ := strconv.ParseFloat(part[1], 64) // the pattern has checked it
		total, units, rest = total+number*unit.Seconds(), append(units, part[2]), rest[len(part[0]):]
	}
	switch {
	case slices.Contains(units, "m") && !slices.Contains(units, "h") && !slices.Contains(units, "s"):
		return 0, problem.Invalid.Errorf("the m in %.40q could mean minutes or months", text).Remedyf("write min for minutes, and months as days, such as 90d")
	case total < 1 || total > longest.Seconds():
		return 0, invalid
	}
	return time.Duration(math.Round(total)) * time.Second, nil
}
