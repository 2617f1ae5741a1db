package provision

import (
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// MeasureWritten finds how much of a volume has ever been written, from a snapshot that it
// then deletes. The size is nil if EC2 does not give it.
//
// The key stands for the volume's present contents. A snapshot that an interrupted
// call left under the same key is used, and one under any other key is deleted.
func (s *Service) MeasureWritten(ctx context.Context, v volume.Volume, key string) (*volume.Bytes, error) {
	if err := s.DeleteProofs(ctx, v.ID, key); err != nil {
		return nil, fmt.Errorf("look for an earlier proof of %s: %w", v.ID, err)
	}
	taken, err := s.ebs.CreateSnapshot(ctx, ebs.SnapshotRequest{
		Volume: v.ID, Name: key, NameTag: volume.TagProof, Tags: proofTags(v).Changed(s.required, nil),
		Description: fmt.Sprintf("Not a backup. Berth checks whether %s is blank, and this can be deleted", v.ID),
	})
	if err != nil {
		return nil, err
	}
	completed, err := s.AwaitSnapshot(ctx, taken.ID)
	if problem.KindOf(err) == problem.Unavailable {
		return nil, problem.WithRemedy(err, "try again, which goes on waiting for it")
	}
	s.deleteWorkingSnapshot(ctx, taken.ID)
	if err != nil {
		return nil, problem.Unavailable.Wrap(err).Remedyf("try again")
	}
	return completed.Written, nil
}

// DeleteProofs deletes the snapshots that interrupted proofs of a volume have left,
// but for the one with the given key. It fails only if it cannot look for them.
func (s *Service) DeleteProofs(ctx context.Context, id volume.ID, keep string) error {
	for old, err := range s.Snapshots(ctx, volume.SnapshotSelector{Volume: id, TagKeys: []string{volume.TagProof}}) {
		if err != nil {
			return err
		} else if old.Tags[volume.TagProof] != keep {
			s.deleteWorkingSnapshot(ctx, old.ID)
		}
	}
	return nil
}

// proofTags has none of the tags by which a claim or a backup tool would pick a snapshot,
// but only those without which AWS's managed policies allow none.
func proofTags(v volume.Volume) volume.Tags {
	tags := volume.Tags{}
	for _, key := range []string{volume.TagCSIManaged, volume.TagCSICluster} {
		if value, has := v.Tags[key]; has {
			tags[key] = value
		}
	}
	return tags
}

// deleteWorkingSnapshot only notes a failure, since one that is left over does no harm.
func (s *Service) deleteWorkingSnapshot(ctx context.Context, id volume.SnapshotID) {
	if err := s.ebs.DeleteSnapshot(ctx, id); err != nil {
		progress.Notef(ctx, "%s is no backup and is not needed, but is left over: %v", id, err)
	}
}
