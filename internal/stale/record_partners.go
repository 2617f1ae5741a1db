package stale

import (
	"cmp"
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
	slices.SortFunc(together, func(a, b part) int { return cmp.Compare(a.Dir, b.Dir) })
	for i, p := range together {
		following := slices.Concat(together[i+1:], together[:i])
		writes.Go(func() error { _, err := cloud.RecordMountedWith(ctx, p.Volume, keysOf(following)); return err })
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

// keysOf returns as many keys as a tag has room for. The next volume's are always among them, so that each volume
// is named by some other. Restores come next, since a restore needs its own there most.
func keysOf(following []part) (keys []volume.MountKey) {
	var originals, restores []part
	for i, other := range following {
		if other.isCopy || i == 0 {
			restores = append(restores, other)
		} else {
			originals = append(originals, other)
		}
	}
	chosen := slices.Concat(restores, originals)
	for _, other := range slices.Backward(chosen[:min(len(chosen), mostPartners)]) { // a tag keeps its last keys longest
		keys = append(keys, other.MountKeys()...)
	}
	return keys
}
