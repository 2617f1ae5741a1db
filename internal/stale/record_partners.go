package stale

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// mostPartners is as many as a tag has room for, with two keys each.
const mostPartners = volume.MaxMountedWith / 2

// RecordPartners has the tags of a volume that has been mounted, and those of its partners, name each other.
// With isAllowed, a person has said that it belongs with them, whatever instant its data is from.
func RecordPartners(ctx context.Context, cloud *provision.Service, mounted Partner, partners []Partner, isAllowed bool) error {
	all := append(slices.Clip(partners), mounted)
	var parts []part
	for _, each := range all {
		p, err := readPart(ctx, cloud, each)
		if err != nil {
			return err
		} else if each.Tags.LastMount().By != "" {
			parts = append(parts, p)
		}
	}
	if !slices.ContainsFunc(parts, func(p part) bool { return p.ID == mounted.ID }) {
		return nil
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.Dir, b.Dir) })
	apart := map[[2]volume.ID]bool{}
	for _, p := range parts {
		misfits, err := p.keptApartFrom(ctx, cloud, parts, all, isAllowed)
		if err != nil {
			return err
		}
		for _, id := range misfits {
			apart[[2]volume.ID{p.ID, id}], apart[[2]volume.ID{id, p.ID}] = true, true
		}
	}
	var writes errgroup.Group
	for i, p := range parts {
		writes.Go(func() error {
			following := slices.DeleteFunc(slices.Concat(parts[i+1:], parts[:i]), func(other part) bool { return apart[[2]volume.ID{p.ID, other.ID}] })
			_, err := cloud.RecordMountedWith(ctx, p.Volume, keysOf(following))
			return err
		})
	}
	return writes.Wait()
}

// keptApartFrom is for a restore that may have been let in as a look. It returns the volumes that it does not fit, even once
// its original is gone. A plain one beside its original is kept apart from all.
func (p part) keptApartFrom(ctx context.Context, cloud *provision.Service, parts []part, all []Partner, isAllowed bool) (ids []volume.ID, _ error) {
	isLook := p.isOnlyLookedAt(all)
	if mayHaveBeenLook := !isAllowed && !p.isReplacement() && !p.source.WasOn(p.Dir); !isLook && !mayHaveBeenLook {
		return nil, nil
	}
	others := slices.DeleteFunc(slices.Clone(parts), func(other part) bool { return other.ID == p.ID })
	isBesideOriginal := slices.ContainsFunc(others, func(other part) bool { return p.hasDataOf(other.Volume) })
	for _, other := range others {
		if isLook && p.IsPlain && isBesideOriginal {
			ids = append(ids, other.ID)
		} else if p.source.WasTakenWith(other.source) {
			continue
		} else if err := checkCopy(ctx, cloud, p, other, Unstated); problem.KindOf(err) == problem.Refused {
			ids = append(ids, other.ID)
		} else if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// keysOf returns as many keys as a tag has room for. The next volume's are always among them, so that each volume
// is named by some other. Restores come next, since a restore needs its own there most.
func keysOf(following []part) (keys []volume.MountKey) {
	var first, rest []part
	for i, other := range following {
		if other.isCopy || i == 0 {
			first = append(first, other)
		} else {
			rest = append(rest, other)
		}
	}
	chosen := slices.Concat(first, rest)
	for _, other := range slices.Backward(chosen[:min(len(chosen), mostPartners)]) { // a tag keeps its last keys longest
		keys = append(keys, other.MountKeys()...)
	}
	return keys
}
