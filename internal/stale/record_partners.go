package stale

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// mostPartners is as many as a tag has room for, with two keys each.
const mostPartners = volume.MaxMountedWith / 2

// RecordPartners has the tags of a volume that has been mounted, and those of its partners, name each other.
func RecordPartners(ctx context.Context, cloud *provision.Service, mounted Partner, partners []Partner) error {
	together, err := withoutLooks(ctx, cloud, append(slices.Clip(partners), mounted))
	if err != nil || !slices.ContainsFunc(together, func(p part) bool { return p.ID == mounted.ID }) {
		return err
	}
	var writes errgroup.Group
	for _, p := range together {
		isFull := len(together)-1 > mostPartners && len(p.Tags.MountedWith()) >= 2*mostPartners
		if isFull && p.ID != mounted.ID && mounted.Source.IsBlank() {
			continue
		}
		writes.Go(func() error { _, err := cloud.RecordMountedWith(ctx, p.Volume, keysBeside(p, together)); return err })
	}
	return writes.Wait()
}

// withoutLooks leaves out the volumes that have no tags of a mount, and the looks that would not have passed as more than that.
func withoutLooks(ctx context.Context, cloud *provision.Service, all []Partner) (kept []part, err error) {
	parts := make([]part, len(all))
	for i, each := range all {
		if parts[i], err = readPart(ctx, cloud, each); err != nil {
			return nil, err
		}
	}
	for _, p := range parts {
		isExcused := p.isOnlyLookedAt(all) && slices.ContainsFunc(parts, func(other part) bool {
			return other.ID != p.ID && (p.hasDataOf(other.Volume) || other.Tags.WereMountedWith(p.lineage...) && !p.hasBeenWith(other) || checkCopy(ctx, cloud, p, other, false) != nil)
		})
		if !isExcused && p.Tags.LastMount().By != "" {
			kept = append(kept, p)
		}
	}
	return kept, nil
}

// keysBeside puts restores last, since a tag keeps its last keys, and a restore needs its own there most.
func keysBeside(p part, together []part) []volume.MountKey {
	var originals, restores []volume.MountKey
	for _, other := range together {
		switch {
		case other.ID == p.ID:
		case other.isCopy:
			restores = append(restores, other.MountKeys()...)
		default:
			originals = append(originals, other.MountKeys()...)
		}
	}
	keys := slices.Concat(originals, restores)
	return keys[max(0, len(keys)-2*mostPartners):]
}
