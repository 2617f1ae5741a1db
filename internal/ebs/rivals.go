package ebs

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

// A client token may hold only within a zone, so hosts in different zones that create
// one name at the same moment can get a volume each. The first made keeps the name.

// raceWindow is far longer than a create can stay hidden from a racing host.
const raceWindow = 5 * time.Minute

// elder returns the volume that has the best right to a name.
func elder(volumes []volume.Volume) volume.Volume {
	return slices.MinFunc(volumes, func(a, b volume.Volume) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
}

// IsSurplus reports whether Berth made v in such a race, and it lost its name to one of the
// others. Its maker deletes it once the read lag has passed, unless somebody has attached it by then.
func IsSurplus(v volume.Volume, others []volume.Volume) bool {
	name := func(v volume.Volume) string { return cmp.Or(v.Tags[volume.TagClaim], v.Name()) }
	if v.Tags[volume.TagCreatedBy] == "" || name(v) == "" {
		return false
	}
	racers := []volume.Volume{v}
	for _, other := range others {
		if other.Zone != v.Zone && name(other) == name(v) && v.Created.Sub(other.Created) < raceWindow {
			racers = append(racers, other)
		}
	}
	return elder(racers).ID != v.ID
}
