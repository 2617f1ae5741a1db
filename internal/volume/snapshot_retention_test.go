package volume

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

const oldDataID ID = "vol-00000000000000009"

var (
	today = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	// dataVolume has replaced oldDataID.
	dataVolume = Volume{ID: dataID, Source: Source{Snapshot: "snap-1"}, Tags: Tags{TagReplaces: "snap-1 " + string(oldDataID)}}
	walVolume  = Volume{ID: walID}
)

// takenAgo makes a snapshot or a group whose members' IDs start with its age in days.
func takenAgo(days int, keep Retention, state SnapshotState, ids ...ID) (set []Snapshot) {
	tags := Tags{TagKeep: keep.String()}
	for _, id := range ids {
		maps.Copy(tags, Volume{ID: id}.shapeTag())
	}
	if len(ids) > 1 {
		tags[TagGroup] = fmt.Sprint("group ", days)
	}
	for _, id := range ids {
		set = append(set, Snapshot{ID: SnapshotID(fmt.Sprint(days, " ", id)), Volume: id, State: state, Started: today.AddDate(0, 0, -days), Tags: tags})
	}
	return set
}

func agesOf(sets []SnapshotSet) (ages []string) {
	for _, set := range sets {
		ages = append(ages, strings.Fields(string(set[0].ID))[0])
	}
	return ages
}

func TestWhatARetentionExpires(t *testing.T) {
	two, week, both := Retention{Last: 2}, Retention{For: 7 * day}, Retention{Last: 2, For: 7 * day}
	done := func(keep Retention, days ...int) (all []Snapshot) {
		for _, age := range days {
			all = append(all, takenAgo(age, keep, SnapshotCompleted, dataID)...)
		}
		return all
	}
	group := func(days int) []Snapshot { return takenAgo(days, two, SnapshotCompleted, dataID, walID) }
	alone, pair := []Volume{dataVolume}, []Volume{walVolume, dataVolume}
	restoring := dataVolume
	restoring.Tags = restoring.Tags.With(TagFence, "a restore snap-3")
	source, copyAhead, passedOn := done(two, 3), done(two, 3), done(two, 4)
	source[0].ID, copyAhead[0].Tags[TagCopyAhead] = "snap-3", "a"
	delete(passedOn[0].Tags, TagShapePrefix+string(dataID))
	for name, c := range map[string]struct {
		keep    Retention
		volumes []Volume
		all     [][]Snapshot
		want    string
	}{
		"the oldest first":         {two, alone, [][]Snapshot{done(two, 0, 3, 1, 2)}, "3 2"},
		"by age":                   {week, alone, [][]Snapshot{done(week, 0, 7, 8)}, "8"},
		"never the newest":         {week, alone, [][]Snapshot{done(week, 30, 40), takenAgo(0, week, SnapshotPending, dataID)}, "40"},
		"the number keeps":         {both, alone, [][]Snapshot{done(both, 0, 20, 30)}, "30"},
		"the age keeps":            {both, alone, [][]Snapshot{done(both, 0, 1, 2, 3, 8)}, "8"},
		"no retention":             {Retention{}, alone, [][]Snapshot{done(Retention{}, 0, 1, 2)}, ""},
		"other flags":              {two, alone, [][]Snapshot{done(two, 0, 1), done(both, 20), done(Retention{}, 21), done(Retention{Last: 1}, 22)}, ""},
		"failures do not count":    {two, alone, [][]Snapshot{done(two, 0, 2, 3), takenAgo(1, two, SnapshotError, dataID), takenAgo(4, two, SnapshotError, dataID)}, "4 3"},
		"a pending one stays":      {two, alone, [][]Snapshot{done(two, 0, 1), takenAgo(2, two, SnapshotPending, dataID)}, ""},
		"a predecessor's":          {two, alone, [][]Snapshot{done(two, 0, 1), takenAgo(2, two, SnapshotCompleted, oldDataID), takenAgo(3, two, SnapshotCompleted, walID)}, "2"},
		"a restore's source":       {two, []Volume{restoring}, [][]Snapshot{done(two, 0, 1, 2), source}, "2"},
		"not Berth's backups":      {two, alone, [][]Snapshot{done(two, 0, 1), copyAhead, passedOn}, ""},
		"a group is not a single":  {two, alone, [][]Snapshot{done(two, 0, 1), group(2), group(3)[:1]}, ""},
		"a single is not a group":  {two, pair, [][]Snapshot{group(0), group(1), done(two, 2), takenAgo(3, two, SnapshotCompleted, oldDataID, walID)}, "3"},
		"half a group is finished": {two, pair, [][]Snapshot{group(0), group(1)[:1], group(2), group(3)[1:]}, "3"},
	} {
		if got := strings.Join(agesOf(c.keep.Expired(c.volumes, slices.Concat(c.all...), today)), " "); got != c.want {
			t.Errorf("%s: expired %q, want %q", name, got, c.want)
		}
	}
}

func TestAPruneKeepsWhatItPromisesAndARerunFinishesIt(t *testing.T) {
	volumes := []Volume{dataVolume, walVolume}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		keep := Retention{Last: random.IntN(4), For: time.Duration(random.IntN(3)*3) * day}
		var all []Snapshot
		var complete []string
		for days := range 12 {
			state := []SnapshotState{SnapshotCompleted, SnapshotCompleted, SnapshotCompleted, SnapshotPending, SnapshotError}[random.IntN(5)]
			set := takenAgo(days, keep, state, []ID{dataID, oldDataID}[days/6], walID)[random.IntN(5)/4:]
			if all = append(all, set...); len(set) == 2 && state == SnapshotCompleted {
				complete = append(complete, fmt.Sprint(days))
			}
		}
		expired := keep.Expired(volumes, all, today)
		for _, set := range expired {
			if slices.Contains(complete[:min(max(keep.Last, 1), len(complete))], agesOf([]SnapshotSet{set})[0]) || today.Sub(set[0].Started) <= keep.For {
				t.Fatalf("seed %d: %v expired %s", seed, keep, set[0].ID)
			}
		}
		doomed := slices.Concat(expired...)
		cut := random.IntN(len(doomed) + 1)
		left := slices.DeleteFunc(all, func(s Snapshot) bool {
			return slices.ContainsFunc(doomed[:cut], func(d Snapshot) bool { return d.ID == s.ID })
		})
		if rest := slices.Concat(keep.Expired(volumes, left, today)...); !slices.EqualFunc(rest, doomed[cut:], func(a, b Snapshot) bool { return a.ID == b.ID }) {
			t.Fatalf("seed %d: after %d deletes, a rerun expires %v, want %v", seed, cut, rest, doomed[cut:])
		}
	}
}

func TestParsePeriod(t *testing.T) {
	for text, want := range map[string]string{
		"7d": "for=7d", " 1 Week ": "for=7d", "168h": "for=7d", "2 days": "for=2d", "1.5d": "for=36h0m0s", "1h30m": "for=1h30m0s", "90min": "for=1h30m0s", "2s": "for=2s",
		"": "", "7": "", "0d": "", "-1d": "", "6m": "", "6M": "", "1mo": "", "5ms": "", "1y": "", "d": "", "999999999w": "", "1,5d": "",
	} {
		period, err := ParsePeriod(text)
		if got := (Retention{For: period}).String(); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParsePeriod(f *testing.F) {
	for _, seed := range []string{"7d", "1h30m", "2 weeks", "6m", "0.000000001s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		period, err := ParsePeriod(text)
		if err != nil {
			return
		}
		if again, err := ParsePeriod(strings.TrimPrefix(Retention{For: period}.String(), "for=")); period < time.Second || again != period {
			t.Errorf("%q gave %v, and then %v, %v", text, period, again, err)
		}
	})
}
