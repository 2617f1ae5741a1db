package stale

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit to one of two lines gives a host one shard's data and another's WAL, an empty one or a seed. None need be a restore.

// CheckNotMixed fails if the volume or a partner has had other data on the other's directory. The caller adds the remedy.
func CheckNotMixed(ctx context.Context, cloud *provision.Service, j Joining) error {
	partners := slices.DeleteFunc(slices.Clone(j.Partners), func(p Partner) bool {
		haveBeenTogether := j.Tags.WereMountedWith(idsOf(p.Volume)...) || p.Tags.WereMountedWith(idsOf(j.Volume)...)
		return p.Relation == OtherService || haveBeenTogether || !j.MayHaveHadPartners() && !p.MayHaveHadPartners()
	})
	isNewCopy := !j.Source.IsBlank() && !j.HasBeenMounted() && j.Attempt() == ""
	if len(partners) == 0 && !isNewCopy {
		return nil
	}
	own, err := readPart(ctx, cloud, j.Partner)
	mayBeSwapped := isNewCopy && own.isFromOtherDir() && len(own.mountedWith()) > 0
	if err != nil || len(partners) == 0 && !mayBeSwapped {
		return err
	}
	e, err := readTagged(ctx, cloud, volume.TagMountedWith)
	if err != nil {
		return err
	}
	for _, old := range own.formerPartnersOn(own.Dir, e) {
		if mayBeSwapped && !old.Tags.LastMount().IsPlain && !own.hasDataOf(old) {
			return problem.Refused.Errorf("%s has the data of %q, and would take the place of %s on %q", own.describe(), own.sourceTags.LastMount().On, old.ID, own.Dir)
		}
	}
	for _, partner := range partners {
		other, err := readPart(ctx, cloud, partner)
		if err = cmp.Or(err, j.judgeMix(own, other, e)); err != nil {
			return err
		}
	}
	return nil
}

func (j Joining) judgeMix(own, other part, e evidence) error {
	ownHad, otherHad := own.formerPartnersOn(other.Dir, e), other.formerPartnersOn(own.Dir, e)
	switch {
	case slices.ContainsFunc(ownHad, other.hasDataOf), slices.ContainsFunc(otherHad, own.hasDataOf):
		return nil
	case len(ownHad) > 0 && len(otherHad) > 0:
		return problem.Refused.Errorf("%s and %s are of two services or shards: the first has had %s beside it on %q, and the second %s on %q",
			own.describe(), other.describe(), ownHad[0].ID, other.Dir, otherHad[0].ID, own.Dir)
	case j.Last != "": // on a directory that the host has used, a person may be putting volumes in turn
		return nil
	}
	return cmp.Or(j.checkTakesNoPlace(own, other, e), j.checkTakesNoPlace(other, own, e))
}

// checkTakesNoPlace fails if the used volume has had a partner on the newcomer's directory, and the newcomer is known to have none of its data.
func (j Joining) checkTakesNoPlace(newcomer, used part, e evidence) error {
	last := newcomer.Tags.LastMount()
	hasUnknownOrigin := newcomer.isCopy && (len(newcomer.lineage) == len(newcomer.ids) || newcomer.source.IsCopy())
	if isLook := newcomer.IsPlain && last.By != "" && !last.MayBeOn(newcomer.Dir); isLook || hasUnknownOrigin {
		return nil
	}
	for _, old := range used.formerPartnersOn(newcomer.Dir, e) {
		isLost := old.MountKeys()[0] == newcomer.Key && !slices.ContainsFunc(e.volumes, volume.HasID(old.ID)) // [WhyDataIsMissing] asks about that
		isGivenUp := old.IsRetired() || newcomer.Tags.Switchover().Left(old.Tags.LastMount())
		areLooks := old.Tags.LastMount().IsPlain && newcomer.isOnlyLookedAt(append(slices.Clip(j.Partners), j.Partner))
		if !isLost && !isGivenUp && !areLooks && !instanceID.MatchString(old.Name()) {
			return problem.Refused.Errorf("%s has had %s, named %q, beside it on %q, and that directory would have none of its data", used.describe(), old.ID, old.Name(), newcomer.Dir)
		}
	}
	had := used.Tags.LastMountedWith(newcomer.Key)
	if j.IsInPool && had != "" && !slices.ContainsFunc(newcomer.lineage, func(id volume.ID) bool { return volume.KeyOfVolume(id) == had }) {
		return problem.Refused.Errorf("%s has had another volume beside it on %q, and that directory would have none of its data", used.describe(), newcomer.Dir)
	}
	return nil
}

// isFromOtherDir reports whether a restore's data is known to have been on another directory.
func (p part) isFromOtherDir() bool {
	last := p.sourceTags.LastMount()
	return last.By != "" && !last.MayBeOn(p.Dir) && !p.source.WasOn(p.Dir)
}

// mountedWith returns the keys in the volume's own tags or, for a restore that has none, in its source's.
func (p part) mountedWith() []volume.MountKey {
	if keys := p.Tags.MountedWith(); len(keys) > 0 {
		return keys
	}
	return p.sourceTags.MountedWith()
}

// formerPartnersOn returns the volumes that were on a directory while this one's data was in use, and their successors. Snapshots show those that are deleted.
func (p part) formerPartnersOn(dir string, e evidence) []volume.Volume {
	known, keys := slices.Clone(e.volumes), p.mountedWith()
	for _, s := range e.snapshots {
		if !slices.ContainsFunc(e.volumes, volume.HasID(s.Volume)) {
			known = append(known, s.Original())
		}
	}
	return slices.DeleteFunc(known, func(v volume.Volume) bool {
		return !v.Tags.LastMount().MayBeOn(dir) || !slices.ContainsFunc(idsOf(v), func(id volume.ID) bool { return slices.Contains(keys, volume.KeyOfVolume(id)) })
	})
}
