package volume

import (
	"cmp"
	"slices"
	"time"
)

// HistoryOf returns those of the snapshots that are of a volume or its predecessors, the latest data first.
// That is not always the latest snapshot, since a retired volume can still be snapshotted, and a restore leaves data behind.
func HistoryOf(v Volume, all []Snapshot) []Snapshot {
	line := append([]ID{v.ID}, v.Predecessors()...)
	history := slices.DeleteFunc(slices.Clone(all), func(s Snapshot) bool {
		isAfterReplacement := s.IsOfRetired() || s.Volume != v.ID && !v.Created.IsZero() && s.Started.After(v.Created)
		return !slices.Contains(line, s.Volume) || isAfterReplacement && s.ID != v.Source.Snapshot
	})
	slices.SortStableFunc(history, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(slices.Index(line, a.Volume), slices.Index(line, b.Volume)), b.Started.Compare(a.Started))
	})
	var kept, left []Snapshot
	for _, s := range history {
		if v.HasLeftBehind(s, all) {
			left = append(left, s)
		} else {
			kept = append(kept, s)
		}
	}
	return append(kept, left...)
}

// HasLeftBehind reports whether a predecessor's snapshot has data that the volume did not begin with, as far as all the snapshots tell.
func (v Volume) HasLeftBehind(s Snapshot, all []Snapshot) bool {
	i := slices.IndexFunc(all, func(each Snapshot) bool { return each.ID == v.Source.Snapshot })
	isAfterSource := i >= 0 && s.Volume == all[i].Volume && s.Started.After(all[i].Started)
	return slices.Contains(v.Predecessors(), s.Volume) && (isAfterSource || len(v.Ancestors()) > 0 && !slices.Contains(v.Ancestors(), s.Volume))
}

// LastNamedFirst reorders snapshots that are sorted newest first, so that those of the volume which had a name last come first.
// A volume that has given the name up may have the latest snapshot.
func LastNamedFirst(all []Snapshot, name string) []Snapshot {
	hadName := map[ID]time.Time{}
	for _, s := range slices.Backward(all) {
		if name != "" && s.IsOfVolumeNamed(name) {
			hadName[s.Volume] = s.Started
		}
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b Snapshot) int { return hadName[b.Volume].Compare(hadName[a.Volume]) })
}

// LastOfLine returns the first snapshot whose volume is not known to have been replaced. If all have, it is the first from before that.
func LastOfLine(all []Snapshot) Snapshot {
	wasReplaced := func(s Snapshot) bool {
		return LastOfSuccessors(all, s.Volume).ID != "" || slices.ContainsFunc(all, func(other Snapshot) bool { return other.Volume == s.Volume && other.IsOfRetired() })
	}
	for _, isOut := range []func(Snapshot) bool{wasReplaced, Snapshot.IsOfRetired} {
		if rest := slices.DeleteFunc(slices.Clone(all), isOut); len(rest) > 0 {
			return rest[0]
		}
	}
	return all[0]
}

// LastOfSuccessors returns the newest snapshot of a volume that has taken another's place, or the zero value.
// If Berth has found that other still in service afterwards, the successor was only the remains of an unfinished attempt.
func LastOfSuccessors(all []Snapshot, of ID) Snapshot {
	last := Newest(slices.DeleteFunc(slices.Clone(all), func(s Snapshot) bool { return !slices.Contains(s.Predecessors(), of) }))
	if slices.ContainsFunc(all, func(s Snapshot) bool {
		return s.Volume == of && s.IsBerths() && !s.IsOfRetired() && s.Started.After(last.Started)
	}) {
		return Snapshot{}
	}
	return last
}

// NewestComplete returns a completed snapshot from each history, or nil. Those of several volumes are of one instant.
func NewestComplete(histories [][]Snapshot) []Snapshot {
	for _, candidate := range histories[0] {
		var chosen []Snapshot
		for _, history := range histories {
			i := slices.IndexFunc(history, candidate.WasTakenWith)
			if i >= 0 && history[i].State == SnapshotCompleted {
				chosen = append(chosen, history[i])
			}
		}
		if len(chosen) == len(histories) {
			return chosen
		}
	}
	return nil
}

// ReplacedBy returns what is known of a deleted successor: it was as its predecessor v, under another ID.
func (v Volume) ReplacedBy(successor ID) Volume {
	const anySnapshot = "snap-unknown"
	v.Tags = v.Tags.Changed(lineageTags(TagReplaces, anySnapshot, append([]ID{v.ID}, v.Predecessors()...)), nil)
	v.ID, v.Source, v.Created = successor, Source{Snapshot: anySnapshot}, time.Time{}
	return v
}
