package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// A snapshot sends only the blocks that have changed since the last. So a move takes
// snapshots while the workload runs, and the one that it stops for has little to send.

const (
	maxCopiesAhead = 5
	// A copy that is this quick leaves too few changes to be worth another.
	quickCopy = 15 * time.Second
)

func isInUse(m Replacement) bool { return len(m.Old.Attachments) > 0 }

// copyAhead goes on while each copy takes less than half as long as the one before. It makes
// at least two, and deletes all but the latest, which shows that the quota has room for the last snapshot.
func (a *attempt) copyAhead(ctx context.Context) error {
	if !slices.ContainsFunc(a.members, isInUse) {
		return nil
	}
	for pass, before := 1, time.Duration(0); ; pass++ {
		earlier := a.taken
		began := time.Now()
		if err := a.workload.Flush(ctx, a.members); err != nil {
			return err
		}
		if err := a.snapshotAll(ctx, func(old volume.Volume) (volume.Snapshot, error) {
			name := fmt.Sprintf("%s %s %d", a.id, old.ID, pass)
			return a.ebs.CreateSnapshot(ctx, ebs.SnapshotRequest{
				Volume: old.ID, NameTag: volume.TagCopyAhead, Name: name, Tags: copyAheadTags(old, name),
				Description: fmt.Sprintf("Berth copies %s ahead of a move, and deletes this afterwards", old.ID),
			})
		}); err != nil {
			return err
		}
		took := time.Since(began)
		for _, id := range earlier {
			a.deleteWorkingSnapshot(ctx, id)
		}
		if a.taken = a.taken[len(earlier):]; pass > 1 && (took < quickCopy || took > before/2) || pass == maxCopiesAhead {
			return nil
		}
		before = took
	}
}

// copyAheadTags are those of a backup, which the copy becomes if its volume is deleted, and those by which an IAM policy may limit the caller.
func copyAheadTags(old volume.Volume, name string) volume.Tags {
	tags, _ := old.SnapshotTags(proofTags(old).With(volume.TagCopyAhead, name).With(volume.TagName, fmt.Sprintf("%.200s-copied-ahead", cmp.Or(old.Name(), string(old.ID)))))
	return tags
}

// takeLastSnapshots takes ordinary snapshots, which stay as backups.
func (a *attempt) takeLastSnapshots(ctx context.Context) error {
	return a.snapshotAll(ctx, func(old volume.Volume) (volume.Snapshot, error) {
		name := fmt.Sprintf("%.200s-moved-%s", cmp.Or(old.Name(), string(old.ID)), a.id)
		started, err := a.TakeSnapshot(ctx, old, SnapshotRequest{Name: name, lastOf: a.id})
		return started.Snapshot, err
	})
}

// snapshotAll gives each member a new, completed snapshot.
func (a *attempt) snapshotAll(ctx context.Context, begin func(old volume.Volume) (volume.Snapshot, error)) error {
	for i, m := range a.members {
		s, err := begin(m.Old)
		if s.ID != "" {
			a.members[i].Snapshot, a.taken = s, append(a.taken, s.ID)
		}
		if err != nil {
			return err
		}
	}
	return forEach(a.members, func(m *Replacement) (err error) {
		if m.Snapshot, err = a.AwaitSnapshot(ctx, m.Snapshot.ID); m.Snapshot.Err() != nil {
			return problem.WithRemedy(err, "run the move again")
		}
		return err
	})
}

// deleteWorkingSnapshots deletes the copies that any attempt has made ahead, and the last snapshots of those that are void.
// It keeps those of a volume that is gone, since either kind may have its latest data.
func (s *Service) deleteWorkingSnapshots(ctx context.Context, members []Replacement) {
	for _, m := range existing(members) {
		found, err := s.FindSnapshots(ctx, volume.SnapshotSelector{Volume: m.Old.ID, TagKeys: []string{volume.TagCopyAhead}}, volume.SnapshotSelector{Volume: m.Old.ID, TagKeys: []string{volume.TagAttempt}})
		if err != nil {
			progress.Notef(ctx, "snapshots of %s that are not needed may be left over: %v", m.Old.ID, err)
		}
		for _, each := range found {
			if each.IsCopyAhead() || each.IsLastOfMove() && each.ID != m.New.Source.Snapshot {
				s.deleteWorkingSnapshot(ctx, each.ID)
			}
		}
	}
}
