package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// In a pool, only where its matches came from tells a further member from a copy.

// originOf reads each snapshot once.
func (r *Reconciler) originOf(ctx context.Context, v volume.Volume) (origin stale.Origin, err error) {
	origin, known := r.origins[v.Source]
	if !known {
		if origin, err = stale.ReadOrigin(ctx, r.machine.Cloud, v); err == nil {
			r.origins[v.Source] = origin
		}
	}
	return origin, err
}

// findOrigins is only for a pool whose members have no names, since nothing else tells which of its matches are twins.
func (r *Reconciler) findOrigins(ctx context.Context, w *view) (origins map[volume.ID]volume.ID, err error) {
	all := slices.Concat(w.candidates(), w.passedOver)
	if !w.isPool() || w.claim.MemberTag != "" || w.claim.Kops || len(all) < 2 {
		return nil, nil
	}
	origins = map[volume.ID]volume.ID{}
	for _, v := range all {
		origin, err := r.originOf(ctx, v)
		if err != nil {
			return nil, err
		}
		if origins[v.ID] = origin.Volume; origin.Snapshot.IsBackupOf(w.selector) {
			w.backups = append(w.backups, origin.Snapshot.ID)
		}
	}
	// With one older match and no other, that is the likely original.
	if len(all) == 2 {
		slices.SortFunc(all, func(a, b volume.Volume) int { return a.Created.Compare(b.Created) })
		if origins[all[1].ID] == stale.Unknown && all[0].Source != all[1].Source {
			origins[all[1].ID] = all[0].ID
		}
	}
	return origins, nil
}

// areCopies reports whether two volumes have one volume's data from different times.
// Restores of one snapshot are members that start as equals, unless it is a backup of the claim's.
func (w view) areCopies(a, b volume.Volume) bool {
	if a.Source == b.Source {
		return slices.Contains(w.backups, a.Source.Snapshot)
	}
	isBehind := func(v, other volume.Volume) bool {
		origin := w.origins[v.ID]
		return w.origins[other.ID] == v.ID || slices.Contains(other.Ancestors(), v.ID) ||
			slices.Contains(w.backups, v.Source.Snapshot) && slices.Contains(other.Ancestors(), origin)
	}
	from := w.origins[a.ID]
	return isBehind(a, b) || isBehind(b, a) || from == w.origins[b.ID] && from != "" && from != stale.Unknown
}

// ancestorsOfMatches returns the volumes whose data the matches carry on, as far as is known.
func (w view) ancestorsOfMatches() (ids []volume.ID) {
	for _, v := range w.matches {
		ids = append(slices.Concat(ids, v.Ancestors(), v.Predecessors()), w.origins[v.ID])
	}
	return ids
}
