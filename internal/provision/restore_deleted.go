package provision

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// findDeleted returns a deleted volume as its newest snapshot recorded it.
func (s *Service) findDeleted(ctx context.Context, ref volume.Ref) (volume.Volume, error) {
	all, err := s.SnapshotsOf(ctx, ref)
	if problem.NotFound.Ignore(err) != nil {
		return volume.Volume{}, err
	} else if len(all) == 0 {
		return volume.Volume{}, problem.NotFound.Errorf("%s has no volume %q, and no snapshot of one", s.Region(), ref).Remedyf("see berth ls and berth snapshots")
	}
	old := volume.LastOfLine(volume.LastNamedFirst(all, ref.Name)).Original()
	if ref.ID != "" {
		if err := s.checkHasNoSuccessor(ctx, ref.ID); err != nil {
			return old, err
		}
	}
	if ref.Name != "" {
		old.Tags = old.Tags.With(volume.TagName, ref.Name)
	}
	// The snapshot may be of a volume that was renamed, or of a predecessor.
	for seen := []volume.ID{}; !slices.Contains(seen, old.ID); {
		v, err := s.Volume(ctx, old.ID)
		if problem.KindOf(err) == problem.NotFound {
			break
		}
		if err != nil {
			return old, err
		} else if !v.IsRetired() {
			return old, problem.Refused.Errorf("no volume is named %q, but %s, which had that name, is now named %q", ref, v.ID, v.Name()).Remedyf("use that name, or the ID")
		}
		seen, old = append(seen, old.ID), old.ReplacedBy(v.Successor())
	}
	return old, s.checkPlaceIsFree(ctx, old, volume.Volume.IsPending)
}

// checkHasNoSuccessor fails if a snapshot shows that a deleted volume was replaced, and so does not have the latest data.
func (s *Service) checkHasNoSuccessor(ctx context.Context, id volume.ID) error {
	all, err := s.FindSnapshots(ctx, append(ofVolumes(id), volume.SnapshotSelector{TagKeys: []string{volume.TagReplaces}})...)
	later := volume.LastOfSuccessors(all, id)
	if later.ID == "" {
		return err
	}
	return problem.Refused.Errorf("%s was replaced by %s, which has the later snapshot %s", id, later.Volume, later.ID).
		Remedyf("restore %s, with %s if you mean an earlier snapshot", later.Volume, problem.Setting("from"))
}

// checkPlaceIsFree fails if another volume has a deleted one's name, or was made for its claim or in its place.
func (s *Service) checkPlaceIsFree(ctx context.Context, deleted volume.Volume, ignore func(volume.Volume) bool) error {
	searches := []volume.Selector{{TagKeys: []string{volume.TagReplaces}}}
	keys := slices.DeleteFunc([]string{volume.TagName, volume.TagClaim}, func(key string) bool { return deleted.Tags[key] == "" })
	for _, key := range keys {
		searches = append(searches, volume.Selector{Tags: volume.Tags{key: deleted.Tags[key]}})
	}
	found, err := s.Find(ctx, searches...)
	for _, v := range found {
		sharesKey := slices.ContainsFunc(keys, func(key string) bool { return v.Tags[key] == deleted.Tags[key] })
		if (sharesKey || slices.Contains(v.Predecessors(), deleted.ID)) && !v.IsRetired() && !ignore(v) {
			return problem.Conflict.Errorf("%s is deleted, and %s, named %q, has taken its place", deleted.ID, v.ID, v.Name()).Remedyf("restore that volume, with %s if need be", problem.Setting("from"))
		}
	}
	return err
}
