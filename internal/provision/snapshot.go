package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// SnapshotRequest asks for a snapshot that people and the agent's claims can find.
type SnapshotRequest struct {
	// Name makes a prompt retry return the same snapshot. By default it is the volume's name and the time.
	Name string
	Tags volume.Tags
	// Revision tells a retry from a repeat after further writes.
	Revision volume.Revision
	// Keep marks the snapshot as one of a series that [Service.Prune] may thin out.
	Keep volume.Retention

	lastOf volume.AttemptID // the move whose last snapshot it is, if any
}

// nameAndTags returns the snapshot's name, and all the tags that the request gives it.
func (r SnapshotRequest) nameAndTags(volumes ...volume.Volume) (string, volume.Tags, error) {
	var names []string
	for _, v := range volumes {
		if v.IsRetired() && r.Keep.String() != "" { // a job that names it by its ID would back up nothing that is in use
			return "", nil, problem.WithRemedy(v.RefuseRetired(), "back up that volume; to snapshot this one, leave out %s and %s", problem.Setting("keep-last"), problem.Setting("keep-for"))
		}
		names = append(names, cmp.Or(v.Name(), string(v.ID)))
	}
	dated := fmt.Sprintf("%.200s-%s", strings.Join(names, "+"), time.Now().UTC().Format("20060102T150405.000Z"))
	name := cmp.Or(r.Name, r.Tags[volume.TagName], dated)
	tags := r.Tags.With(volume.TagName, name)
	if keep := r.Keep.String(); keep != "" {
		tags[volume.TagKeep] = keep
	}
	if r.lastOf != "" {
		tags[volume.TagAttempt] = string(r.lastOf)
	}
	return name, tags, cmp.Or(volume.ValidateName(name), r.Tags.CheckGivenToSnapshot())
}

// checkNameKind fails if the name of a new group is a single snapshot's, or the other way round.
func (s *Service) checkNameKind(ctx context.Context, r SnapshotRequest, forGroup bool) error {
	name := cmp.Or(r.Name, r.Tags[volume.TagName])
	if name == "" {
		return nil
	}
	key := volume.TagGroupName
	if forGroup {
		key = volume.TagName
	}
	named, err := s.currentSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{key: name}})
	for _, other := range named {
		if (other.Group() != "") != forGroup && other.Name() == name {
			return problem.Conflict.Errorf("the snapshot name %q is taken by %s", name, cmp.Or(string(other.Group()), string(other.ID))).Remedyf("choose another name")
		}
	}
	return err
}

// StartedSnapshot is the answer to a [SnapshotRequest].
type StartedSnapshot struct {
	volume.Snapshot
	// Joined says that an earlier request took it, so it may lack the writes since then.
	Joined bool
}

// planSnapshot returns a single snapshot's name and tags.
func (s *Service) planSnapshot(ctx context.Context, v volume.Volume, r SnapshotRequest) (string, volume.Tags, error) {
	name, given, err := r.nameAndTags(v)
	if err != nil {
		return "", nil, err
	}
	tags, left := v.SnapshotTags(given)
	if err := tags.CheckCount(); err != nil {
		return "", nil, problem.Invalid.Errorf("a snapshot needs the tags of %s, by which a claim finds it, and with its own, %w", v.ID, err).
			Remedyf("give it fewer, or take some off the volume with berth modify --untag")
	}
	if err := tags.Validate(); err != nil {
		return "", nil, err
	}
	if len(left) > 0 {
		progress.Notef(ctx, "the snapshot does not get the volume's tags %q, which are not printable text", left)
	}
	if _, noted := tags[volume.TagShapePrefix+string(v.ID)]; !noted {
		progress.Notef(ctx, "the snapshot has no room for a tag with the type and speed of %s, which a restore after a delete would need", v.ID)
	}
	return name, tags, s.checkNameKind(ctx, r, false)
}

// TakeSnapshot starts a snapshot. It does not wait for it to complete.
func (s *Service) TakeSnapshot(ctx context.Context, v volume.Volume, r SnapshotRequest) (started StartedSnapshot, err error) {
	name, tags, err := s.planSnapshot(ctx, v, r)
	if err != nil {
		return started, err
	}
	began := time.Now()
	started.Snapshot, started.Joined, err = s.ebs.CreateOrJoinSnapshot(ctx, ebs.SnapshotRequest{Volume: v.ID, Name: name, Description: "Taken by Berth of " + string(v.ID), Tags: tags})
	if err != nil {
		return started, err
	}
	return started, s.accept(started, began, r.Revision)
}

// accept checks a snapshot that was asked for at the given time, and remembers the revision that a new one holds.
func (s *Service) accept(started StartedSnapshot, asked time.Time, revision volume.Revision) error {
	if err := started.Err(); err != nil {
		return err
	} else if started.Joined {
		return checkIsRetry(started.Snapshot, asked, revision.IsPast(s.ebs.RevisionOf(started.ID)))
	}
	s.ebs.NoteRevision(started.ID, revision, 2*pendingRetryWindow)
	return nil
}

// A request joins a snapshot of the same name only if that is this young, or is still pending and this young.
const retryWindow, pendingRetryWindow = 5 * time.Minute, 30 * time.Minute

// checkIsRetry refuses to pass an old snapshot off as one that was asked for at the given time.
func checkIsRetry(s volume.Snapshot, asked time.Time, diskChanged bool) error {
	age, lacks := max(asked.Sub(s.Started), 0), ""
	if diskChanged {
		lacks = ", and the volume has since been written to or detached"
	} else if age < retryWindow || age < pendingRetryWindow && s.State == volume.SnapshotPending {
		return nil
	}
	return problem.Conflict.Errorf("the snapshot name %q is taken by %s, which is %s and %s old%s, so no snapshot was taken", s.Tags[volume.TagName], s.ID, s.State, spelling.Age(age), lacks).
		Remedyf("choose another name, or give none to get one with the time in it")
}

// FindSnapshots returns all that the selectors pick. One that several pick is there several times.
func (s *Service) FindSnapshots(ctx context.Context, selectors ...volume.SnapshotSelector) ([]volume.Snapshot, error) {
	var distinct []volume.SnapshotSelector // several rules may ask for the same
	for _, each := range selectors {
		if !slices.ContainsFunc(distinct, each.Equal) {
			distinct = append(distinct, each)
		}
	}
	return collect(ctx, distinct, s.Snapshots)
}

// NewestSnapshot returns the best snapshot to restore among all that the selectors pick. Its ID is empty if there is none.
func (s *Service) NewestSnapshot(ctx context.Context, selectors ...volume.SnapshotSelector) (volume.Snapshot, error) {
	all, err := s.FindSnapshots(ctx, selectors...)
	return volume.Newest(all), err
}

// LastSnapshotOf is [Service.NewestSnapshot] of one volume, on a read that must show any that this host has just taken.
func (s *Service) LastSnapshotOf(ctx context.Context, id volume.ID) (volume.Snapshot, error) {
	if err := s.ebs.AwaitNewSnapshots(ctx, id); err != nil {
		return volume.Snapshot{}, err
	}
	return s.NewestSnapshot(ctx, volume.SnapshotSelector{Volume: id})
}

// SnapshotWithData returns a snapshot of the volume that has data or, failing that, one that may have. A denial is no evidence.
func (s *Service) SnapshotWithData(ctx context.Context, id volume.ID) (unmeasured volume.Snapshot, _ error) {
	for each, err := range s.Snapshots(ctx, volume.SnapshotSelector{Volume: id}) {
		switch {
		case err != nil:
			return unmeasured, problem.Denied.Ignore(err)
		case each.Written == nil:
			unmeasured = each
		case *each.Written > 0:
			return each, nil
		}
	}
	return unmeasured, nil
}

// DeleteSnapshot deletes a snapshot.
func (s *Service) DeleteSnapshot(ctx context.Context, id volume.SnapshotID) error {
	return s.ebs.DeleteSnapshot(ctx, id)
}
