package provision

import (
	"context"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// A new host has no record of the volume that the old one had. That volume's tags stand in for the record.

// RecordMount writes a mount into its volume's tags, if they have room. The time stays if they have had the mount since the given one or later.
func (s *Service) RecordMount(ctx context.Context, v volume.Volume, mount volume.LastMount, notBefore time.Time) error {
	tags := mount.TagsFor(v.ID, time.Now())
	last := v.Tags.LastMount()
	if last.Is(mount) && last.IsPlain == mount.IsPlain && v.HasBeenMounted() && v.MountedSince().After(notBefore) {
		tags = mount.TagsFor(v.ID, v.MountedSince()) // after a move, they still name its predecessor
	}
	if mount.Tags() == nil || (volume.Selector{Tags: tags}).MatchesTags(v.Tags) {
		return nil
	} else if v.Tags.Changed(tags, nil).CheckCount() != nil {
		progress.Notef(ctx, "%s has no room for the tags by which a new host would recognise it", v.ID)
		return nil //nolint:nilerr // the mount does not depend on them
	}
	// The snapshot comes first, because once the volume has the tags, nothing tries again.
	if (!last.Is(mount) || last.IsPlain) && !mount.IsPlain {
		if err := ebs.IgnoreIAMDenial(s.tagNewestSnapshot(ctx, v, mount.Tags())); err != nil {
			return err
		}
	}
	return s.ebs.ChangeTags(ctx, v.ID, tags, nil)
}

// RecordSwitchover writes a switchover into its volume's tags.
func (s *Service) RecordSwitchover(ctx context.Context, v volume.Volume, switchover volume.Switchover) error {
	tags := switchover.Tags()
	if (volume.Selector{Tags: tags}).MatchesTags(v.Tags) {
		return nil
	} else if v.Tags.Changed(tags, nil).CheckCount() != nil {
		progress.Notef(ctx, "%s has no room for the tag that keeps a new host from the volume that it has taken over from", v.ID)
		return nil //nolint:nilerr // the mount does not depend on it
	}
	// The snapshot comes first, because once the volume has the tag, nothing tries again.
	if err := ebs.IgnoreIAMDenial(s.tagNewestSnapshot(ctx, v, tags)); err != nil {
		return err
	}
	return s.ebs.ChangeTags(ctx, v.ID, tags, nil)
}

// RecordMountedWith adds to a volume's tags, if they have room, the claims that are mounted beside it. It returns the tags that it then has.
func (s *Service) RecordMountedWith(ctx context.Context, v volume.Volume, others []volume.MountKey) (volume.Tags, error) {
	tag := v.Tags.AlsoMountedWith(others)
	all := v.Tags.Changed(tag, nil)
	if tag == nil || all.CheckCount() != nil {
		return all, nil //nolint:nilerr // the mount does not depend on it
	}
	return all, s.ebs.ChangeTags(ctx, v.ID, tag, nil)
}

// tagNewestSnapshot lets a new host see what the volume's tags say, even if that is deleted before its next snapshot.
// With none of its own, that is the one that it began as, if that is of a volume whose place it has taken.
func (s *Service) tagNewestSnapshot(ctx context.Context, v volume.Volume, tags volume.Tags) error {
	newest, err := s.NewestSnapshot(ctx, volume.SnapshotSelector{Volume: v.ID})
	if last := v.Tags.LastMount(); err == nil && newest.ID == "" && v.Source.Snapshot != "" && last.By != "" && tags[volume.TagMountedBy] != "" {
		source, err := s.Snapshot(ctx, v.Source.Snapshot)
		if err != nil || !source.Tags.LastMount().Is(last) {
			return problem.NotFound.Ignore(err)
		}
		newest = source
	}
	if newest.ID == "" || (volume.Selector{Tags: tags}).MatchesTags(newest.Tags) || newest.Tags.Changed(tags, nil).CheckCount() != nil {
		return err
	}
	return problem.NotFound.Ignore(s.ebs.TagSnapshot(ctx, newest.ID, tags))
}

// CheckDirNotMistyped fails if the same selector last had the volume on a directory that is one typing mistake away, or above or below. The caller adds the remedy.
func CheckDirNotMistyped(v volume.Volume, mount volume.LastMount) error {
	last := v.Tags.LastMount()
	isNested := strings.HasPrefix(last.On, mount.On+"/") || strings.HasPrefix(mount.On, last.On+"/")
	if last.By == mount.By && (isNested || IsMistyped(last.On, mount.On)) {
		return problem.Refused.Errorf("%s was last on %q, and is now asked for on %q", v.ID, last.On, mount.On)
	}
	return nil
}

// CheckSamePartition fails if a volume, or a snapshot of it, last had another of its partitions on the directory. The caller adds the remedy.
func CheckSamePartition(v volume.Volume, mount volume.LastMount) error {
	if last := v.Tags.LastMount(); last.HadOtherPartition(mount) {
		return problem.Refused.Errorf("%q has had its data in partition %d of %s, and partition %d is now asked for", mount.On, last.Partition, v.ID, mount.Partition)
	}
	return nil
}

// LastMountedBy picks the volumes that a selector has had mounted, whatever their other tags are now.
func LastMountedBy(mount volume.LastMount) volume.Selector {
	return volume.Selector{Tags: volume.Tags{volume.TagMountedBy: mount.By}}
}

// LastMountedOn picks the volumes that any host has had on a directory.
func LastMountedOn(mount volume.LastMount) volume.Selector {
	return volume.Selector{Tags: volume.Tags{volume.TagMountedOn: mount.On}, TagKeys: []string{volume.TagMountedBy}}
}

// HolderOf returns the zero value if a service has the attachment, or if nothing tells of its instance.
func (s *Service) HolderOf(ctx context.Context, held volume.Attachment) (volume.Instance, error) {
	if held.Instance == "" {
		return volume.Instance{}, nil
	}
	holder, err := s.Instance(ctx, held.Instance)
	return holder, ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
}

// CheckNotRenamed fails if a volume that was created or mounted under a name now has another, so that
// a new volume would stand in for it. It passes over those for which isAnothers, if given, is true.
func (s *Service) CheckNotRenamed(ctx context.Context, name string, isAnothers func(volume.Volume) bool) error {
	found, err := s.Find(ctx, volume.Selector{Tags: volume.Tags{volume.TagCreatedAs: name}}, LastMountedBy(volume.MountBy(volume.Named(name), "")))
	for _, v := range found {
		if v.Name() != name && !v.IsRetired() && (isAnothers == nil || !isAnothers(v)) {
			return problem.Refused.Errorf("%s has had the name %q and still exists, but is now named %q", v.ID, name, v.Name()).
				Remedyf("use that name, or give the old one back; if the name is no longer that volume's, run %s", v.HowToRetire())
		}
	}
	return err
}

// CheckNoneIsRetired is for a name that no volume has. It fails if a retired one shows that the name has had data since.
func (s *Service) CheckNoneIsRetired(ctx context.Context, name string) error {
	retired := LastMountedBy(volume.MountBy(volume.Named(name), ""))
	retired.TagKeys = []string{volume.TagReplacedBy}
	found, err := s.Find(ctx, retired)
	if len(found) == 0 {
		return err
	}
	return problem.Refused.Errorf("%s had the name %q, and was replaced by %s, which has been renamed or deleted", found[0].ID, name, found[0].Successor()).
		Remedyf("bring that back with berth restore; to start empty, run %s first", found[0].HowToRetire())
}
