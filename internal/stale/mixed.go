package stale

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An edit to one of two lines gives a host one shard's data and another's WAL. Neither need be a restore.

// CheckNotMixed fails if the volume and a partner have each had another volume on the other's directory. The caller adds the remedy.
func CheckNotMixed(ctx context.Context, cloud *provision.Service, joining Partner, partners []Partner) error {
	partners = slices.DeleteFunc(slices.Clone(partners), func(p Partner) bool {
		return p.Relation == OtherService || !p.MayHaveHadPartners() || joining.Tags.WereMountedWith(idsOf(p.Volume)...) || p.Tags.WereMountedWith(idsOf(joining.Volume)...)
	})
	if len(partners) == 0 || !joining.MayHaveHadPartners() {
		return nil
	}
	own, err := readPart(ctx, cloud, joining)
	if err != nil || len(own.mountedWith()) == 0 {
		return err
	}
	known, err := readMountedWithOthers(ctx, cloud)
	if err != nil {
		return err
	}
	for _, partner := range partners {
		other, err := readPart(ctx, cloud, partner)
		if err != nil {
			return err
		}
		ownHad, otherHad := own.formerPartnersOn(other.Dir, known), other.formerPartnersOn(own.Dir, known)
		if len(ownHad) > 0 && len(otherHad) > 0 && !slices.ContainsFunc(ownHad, other.hasDataOf) && !slices.ContainsFunc(otherHad, own.hasDataOf) {
			return problem.Refused.Errorf("%s and %s are of two services or shards: the first has had %s beside it on %q, and the second %s on %q",
				own.describe(), other.describe(), ownHad[0].ID, other.Dir, otherHad[0].ID, own.Dir)
		}
	}
	return nil
}

// readMountedWithOthers returns the volumes that have had a partner, also as snapshots show them.
func readMountedWithOthers(ctx context.Context, cloud *provision.Service) ([]volume.Volume, error) {
	var e evidence
	keys := []string{volume.TagMountedWith}
	var reads errgroup.Group
	reads.Go(func() (err error) { e.volumes, err = cloud.Find(ctx, volume.Selector{TagKeys: keys}); return err })
	reads.Go(func() (err error) {
		e.snapshots, err = cloud.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: keys})
		return ebs.IgnoreIAMDenial(err)
	})
	err := reads.Wait()
	for _, s := range e.snapshots {
		e.volumes = append(e.volumes, s.Original())
	}
	return e.volumes, err
}

// mountedWith returns the keys in the volume's own tags or, for a restore that has none, in its snapshot's.
func (p part) mountedWith() []volume.MountKey {
	if keys := p.Tags.MountedWith(); len(keys) > 0 {
		return keys
	}
	return p.source.Tags.MountedWith()
}

// formerPartnersOn returns those of the known volumes that were on a directory while this one's data was in use.
func (p part) formerPartnersOn(dir string, known []volume.Volume) []volume.Volume {
	keys := p.mountedWith()
	return slices.DeleteFunc(slices.Clone(known), func(v volume.Volume) bool {
		return !v.Tags.LastMount().MayBeOn(dir) || !slices.Contains(keys, volume.KeyOfVolume(v.ID))
	})
}
