package stale

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit to one of two lines gives a host one shard's data and another's WAL, or an empty one. Neither need be a restore.

// CheckNotMixed fails if the volume and a partner have each had another volume on the other's directory.
// On a host that is new to the directory, it also fails if only one has, and the other starts empty. The caller adds the remedy.
func CheckNotMixed(ctx context.Context, cloud *provision.Service, j Joining) error {
	partners := slices.DeleteFunc(slices.Clone(j.Partners), func(p Partner) bool {
		haveBeenTogether := j.Tags.WereMountedWith(idsOf(p.Volume)...) || p.Tags.WereMountedWith(idsOf(j.Volume)...)
		mayBeMixed := j.MayHaveHadPartners() && (p.MayHaveHadPartners() || j.startsEmpty(p)) || p.MayHaveHadPartners() && j.startsEmpty(j.Partner)
		return p.Relation == OtherService || haveBeenTogether || !mayBeMixed
	})
	if len(partners) == 0 {
		return nil
	}
	own, err := readPart(ctx, cloud, j.Partner)
	if err != nil {
		return err
	}
	e, err := readTagged(ctx, cloud, volume.TagMountedWith)
	if err != nil {
		return err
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
	if slices.ContainsFunc(ownHad, other.hasDataOf) || slices.ContainsFunc(otherHad, own.hasDataOf) {
		return nil
	} else if len(ownHad) > 0 && len(otherHad) > 0 {
		return problem.Refused.Errorf("%s and %s are of two services or shards: the first has had %s beside it on %q, and the second %s on %q",
			own.describe(), other.describe(), ownHad[0].ID, other.Dir, otherHad[0].ID, own.Dir)
	}
	return cmp.Or(j.checkEmptyTakesNoPlace(own, other, otherHad, e), j.checkEmptyTakesNoPlace(other, own, ownHad, e))
}

// checkEmptyTakesNoPlace is given the volumes that the used one has had on the other's directory. One that was asked for in the same way, and is deleted, is left to [WhyDataIsMissing].
func (j Joining) checkEmptyTakesNoPlace(empty, used part, had []volume.Volume, e evidence) error {
	for _, old := range had {
		isLost := old.MountKeys()[0] == empty.Key && !slices.ContainsFunc(e.volumes, volume.HasID(old.ID))
		if j.startsEmpty(empty.Partner) && !isLost && !old.IsRetired() && !instanceID.MatchString(old.Name()) {
			return problem.Refused.Errorf("%s has had %s, named %q, beside it on %q, and that directory would have a volume that began empty", used.describe(), old.ID, old.Name(), empty.Dir)
		}
	}
	return nil
}

// startsEmpty reports whether a volume began blank, and has had no partner. An earlier boot that failed may have formatted it.
// On a directory that the host has used, a person may be putting volumes in turn.
func (j Joining) startsEmpty(p Partner) bool {
	return j.Last == "" && p.Source.IsBlank() && !p.MayHaveHadPartners()
}

// mountedWith returns the keys in the volume's own tags or, for a restore that has none, in its source's.
func (p part) mountedWith() []volume.MountKey {
	if keys := p.Tags.MountedWith(); len(keys) > 0 {
		return keys
	}
	return p.sourceTags.MountedWith()
}

// formerPartnersOn returns the volumes that were on a directory while this one's data was in use. Snapshots show those that are deleted.
func (p part) formerPartnersOn(dir string, e evidence) []volume.Volume {
	known, keys := slices.Clone(e.volumes), p.mountedWith()
	for _, s := range e.snapshots {
		if !slices.ContainsFunc(e.volumes, volume.HasID(s.Volume)) {
			known = append(known, s.Original())
		}
	}
	return slices.DeleteFunc(known, func(v volume.Volume) bool {
		return !v.Tags.LastMount().MayBeOn(dir) || !slices.Contains(keys, volume.KeyOfVolume(v.ID))
	})
}
