package stale

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database may span several volumes. So a restore is mounted beside a volume that its data was backed up
// with only if the two have been together since, or both are restores of one instant that start together.

// A Partner is a volume that the host writes to, or is about to.
type Partner struct {
	volume.Volume
	Dir string
	// Key stands for its claim or its name in the others' tags.
	Key volume.MountKey
	// IsPlain says that no claim or script is known to keep it there.
	IsPlain bool
	// IsOfSameService says that one service is known to write to it and to the joining volume. Otherwise only snapshots of one instant tell.
	IsOfSameService bool
}

// A Joining is a volume that is about to be mounted beside others. It has no ID if it is still to be restored.
type Joining struct {
	Partner
	Partners []Partner
	// Began is when this recovery began, if it may have mounted one restore before it made the next.
	Began time.Time
}

// CheckFitsPartners fails if the volume and a partner have one database's data from different instants. The caller adds the remedy.
func CheckFitsPartners(ctx context.Context, cloud *provision.Service, j Joining) error {
	for _, partner := range j.Partners {
		haveBeenTogether := j.Tags.WereMountedWith(idsOf(partner.Volume)...) && partner.Tags.WereMountedWith(idsOf(j.Volume)...)
		if j.Source.IsBlank() && partner.Source.IsBlank() || haveBeenTogether {
			continue
		}
		own, err := readPart(ctx, cloud, j.Partner)
		if err != nil {
			return err
		}
		other, err := readPart(ctx, cloud, partner)
		if all := append(slices.Clip(j.Partners), j.Partner); err != nil {
			return err
		} else if own.isOnlyLookedAt(all) || other.isOnlyLookedAt(all) || j.startTogether(own, other) {
			continue
		}
		if err := cmp.Or(checkCopy(ctx, cloud, own, other, partner.IsOfSameService), checkCopy(ctx, cloud, other, own, partner.IsOfSameService)); err != nil {
			return err
		}
	}
	return nil
}

// startTogether reports whether two are restores of one instant, of which neither was in use before the other was made.
func (j Joining) startTogether(a, b part) bool {
	isAheadOf := func(p, other part) bool {
		last := p.Tags.LastMountedWith(other.Key)
		hasHadAnother := last != "" && !slices.ContainsFunc(other.lineage, func(id volume.ID) bool { return volume.KeyOfVolume(id) == last })
		return hasHadAnother || p.WasInUseBefore(other.created) && (j.Began.IsZero() || p.WasInUseBefore(j.Began))
	}
	return a.isCopy && b.isCopy && a.source.WasTakenWith(b.source) && !isAheadOf(a, b) && !isAheadOf(b, a)
}

func checkCopy(ctx context.Context, cloud *provision.Service, restored, other part, isOfSameService bool) error {
	if !restored.isCopy || restored.hasBeenWith(other) {
		return nil
	}
	snapshots, err := cloud.FindSnapshots(ctx, slices.Concat(restored.searches(restored.source.Tags), other.searches(other.Tags))...)
	if ebs.IgnoreIAMDenial(err) != nil {
		return err
	}
	source := restored.source
	isOfLine := func(s volume.Snapshot) bool {
		return slices.Contains(restored.lineage, s.Volume) || s.Tags.LastMount().By != "" && s.Tags.LastMount().Is(source.Tags.LastMount())
	}
	isOfOriginal := func(s volume.Snapshot) bool { return isOfLine(s) && !slices.Contains(restored.ids, s.Volume) }
	isAdded := other.Source.IsBlank() && other.Created.After(source.Started)
	isRelated := isOfSameService && !isAdded && (other.HasBeenMounted() || source.Tags.LastMount().By != "") ||
		slices.ContainsFunc(source.GroupVolumes(), func(id volume.ID) bool { return id != source.Volume && slices.Contains(other.lineage, id) }) ||
		wereTakenTogether(snapshots, isOfOriginal, func(s volume.Snapshot) bool { return !isOfLine(s) })
	if !isRelated || wereTakenTogether(snapshots, restored.showsInService, other.showsInService) { // IAM may deny the tags that say so
		return nil
	}
	return problem.Refused.Errorf("%s is of one of a group of volumes that are backed up or used together, and %s has data from another instant", restored.describe(), other.describe())
}

// wereTakenTogether reports whether a snapshot that passes the first test is of one instant with another that passes the second.
func wereTakenTogether(all []volume.Snapshot, first, second func(volume.Snapshot) bool) bool {
	others := slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool { return !second(s) })
	return slices.ContainsFunc(all, func(s volume.Snapshot) bool { return first(s) && slices.ContainsFunc(others, s.WasTakenWith) })
}

// RecordPartners has the tags of a volume that has been mounted, and those of its partners, name each other.
func RecordPartners(ctx context.Context, cloud *provision.Service, mounted Partner, partners []Partner) error {
	all := append(slices.Clip(partners), mounted)
	var others []Partner
	for _, each := range all {
		p, err := readPart(ctx, cloud, each)
		switch isLook := p.isOnlyLookedAt(all); {
		case err != nil, isLook && each.ID == mounted.ID:
			return err
		case !isLook && each.ID != mounted.ID && each.Tags.LastMount().By != "":
			others = append(others, each)
		}
	}
	var writes errgroup.Group
	var keys []volume.MountKey
	for _, other := range others[:min(len(others), volume.MaxMountedWith/2)] { // a tag has room for no more
		keys = append(keys, other.MountKeys()...)
		writes.Go(func() error { _, err := cloud.RecordMountedWith(ctx, other.Volume, mounted.MountKeys()); return err })
	}
	writes.Go(func() error { _, err := cloud.RecordMountedWith(ctx, mounted.Volume, keys); return err })
	return writes.Wait()
}
