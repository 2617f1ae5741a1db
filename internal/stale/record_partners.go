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
// With isAllowed, a person has said that it belongs with them, whatever instant its data is from.
func RecordPartners(ctx context.Context, cloud *provision.Service, mounted Partner, partners []Partner, isAllowed bool) error {
	together, err := thoseThatFit(ctx, cloud, append(slices.Clip(partners), mounted), isAllowed)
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

// thoseThatFit leaves out the volumes that have no tags of a mount, and the restores that would not pass as more than a look.
func thoseThatFit(ctx context.Context, cloud *provision.Service, all []Partner, isAllowed bool) (kept []part, err error) {
	parts := make([]part, len(all))
	for i, each := range all {
		if parts[i], err = readPart(ctx, cloud, each); err != nil {
			return nil, err
		}
	}
	for _, p := range parts {
		isLook := p.isOnlyLookedAt(all)
		doesNotFit := func(other part) bool {
			if other.ID == p.ID {
				return false
			} else if isLook {
				return p.hasDataOf(other.Volume) || checkCopy(ctx, cloud, p, other, Unstated) != nil
			}
			// It may have begun as a look, beside an original that has since gone.
			mayBeLook := !isAllowed && p.attempt == "" && !p.source.WasOn(p.Dir) && !p.source.WasTakenWith(other.source)
			return mayBeLook && checkCopy(ctx, cloud, p, other, Unstated) != nil
		}
		if p.Tags.LastMount().By != "" && !slices.ContainsFunc(parts, doesNotFit) {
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
