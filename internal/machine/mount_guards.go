package machine

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// A boot script repeats its mount long after it was written. These checks keep it from
// giving a directory an empty volume, or older data, in place of what that had.

// inBackground starts a check that runs beside other work, so that it costs no time. The result waits for it.
func inBackground(check func() error) func() error {
	var running errgroup.Group
	running.Go(check)
	return running.Wait
}

// beginCreateCheck returns a check that fails if a new volume would stand where there was data.
func (m *Machine) beginCreateCheck(ctx context.Context, r MountRequest) (check func() error) {
	if r.Create == nil {
		return func() error { return nil }
	}
	name, source := r.Volume.Name, r.Create.Source
	notRenamed := inBackground(func() error { return m.Cloud.CheckNotRenamed(ctx, name, nil) })
	notMistyped := inBackground(func() error { return m.Cloud.CheckNotMistyped(ctx, name, r.Create.Mount) })
	if !source.IsBlank() {
		noLater := inBackground(func() error { return m.checkNoLaterSnapshot(ctx, r) })
		return func() error {
			return cmp.Or(m.checkDirIsFree(ctx, r.Stage.Dir, volume.Volume{}), notRenamed(), noLater(), notMistyped())
		}
	}
	noSnapshot := inBackground(func() error {
		newest, err := m.newestSnapshotOfName(ctx, name, "")
		if err != nil || newest.ID == "" {
			return err
		}
		const toStartEmpty = "to start empty, make the volume with berth create, and mount it with --assume-new"
		refusal := problem.Refused.Errorf("no volume is named %q, but %s is a snapshot of %s, which had the name %q", name, newest.ID, newest.Volume, cmp.Or(newest.VolumeName(), name))
		if !newest.IsSound() {
			return refusal.Remedyf("that snapshot is in state %s, so look for another backup; %s", newest.State, toStartEmpty)
		}
		return refusal.Remedyf("restore it with berth create %s --snapshot %s and any tags; %s", spelling.ForShell(name), newest.ID, toStartEmpty)
	})
	return func() error {
		if last := m.host.LastOn(r.Stage.Dir); last.Unreadable != nil {
			return last.Unreadable
		} else if last.Expected() != "" {
			return refuseEmpty("no volume is named "+strconv.Quote(name), last)
		}
		return cmp.Or(notRenamed(), noSnapshot(), notMistyped())
	}
}

func refuseEmpty(situation string, last host.LastVolume) error {
	return problem.Refused.Errorf("%s, and an empty one would take the place of %s, which was last on %q", situation, last.Volume, last.Dir).
		Remedyf("mount %s or a restore of it; to start empty, run berth unmount %s first", last.Volume, spelling.ForShell(last.Dir))
}

// checkDirIsFree keeps a directory for its last volume, while that exists and no other instance has it.
func (m *Machine) checkDirIsFree(ctx context.Context, dir string, wanted volume.Volume) error {
	record := m.host.LastOn(dir)
	last, dir := record.Expected(), record.Dir
	if last == "" || last == wanted.ID || slices.Contains(wanted.Predecessors(), last) {
		return nil
	}
	v, err := m.Cloud.Latest(ctx, last)
	if _, here := m.attachmentHere(v); err != nil || len(v.Attachments) > 0 && !here {
		return problem.NotFound.Ignore(err)
	}
	return problem.Refused.Errorf("%s, named %q, was last on %q and still exists", v.ID, v.Name(), dir).
		Remedyf("mount that volume; to give the directory another, run berth unmount %s first", spelling.ForShell(dir))
}

// checkDirNotMistyped keeps a service from starting empty in the directory that a boot script was meant to name.
func checkDirNotMistyped(r MountRequest, v volume.Volume) error {
	if r.Create == nil {
		return nil
	} else if err := provision.CheckDirNotMistyped(v, r.Create.Mount); err != nil {
		return problem.WithRemedy(err, "correct the directory; if it is meant, run berth modify %s --untag %s first", v.ID, volume.TagMountedBy)
	}
	return nil
}

// newestSnapshotOfName returns the best snapshot to restore of any volume but one that had this name, or nearly. One that has failed still shows that there was data.
// It finds none if IAM denies the look-up, since a mount needs no permission for snapshots.
func (m *Machine) newestSnapshotOfName(ctx context.Context, name string, except volume.ID) (volume.Snapshot, error) {
	// A backup tool copies the volume's name to the snapshot. Berth gives a snapshot a name of its own.
	mountedBy := provision.LastMountedBy(volume.MountBy(volume.Named(name), ""))
	all, err := m.Cloud.FindSnapshots(ctx,
		volume.SnapshotSelector{TagKeys: []string{volume.TagSnapshotOf}}, volume.SnapshotSelector{Tags: volume.Named(name).Tags}, volume.SnapshotSelector{Tags: mountedBy.Tags})
	return volume.Newest(slices.DeleteFunc(all, func(s volume.Snapshot) bool {
		hadAnotherName := s.VolumeName() != "" && !volume.Alike(s.VolumeName(), name) && !mountedBy.MatchesTags(s.Tags)
		return s.Volume == except || hadAnotherName
	})), ebs.IgnoreIAMDenial(err)
}

// checkNoLaterSnapshot keeps a restore from going back behind what the directory, or a later volume of the name, has had.
func (m *Machine) checkNoLaterSnapshot(ctx context.Context, r MountRequest) error {
	const remedy = "restore that one; to go back further, make the volume first with berth create"
	if last := m.host.LastOn(r.Stage.Dir).Expected(); last != "" {
		newest, err := m.Cloud.LastSnapshotOf(ctx, last)
		if ebs.IgnoreIAMDenial(err) != nil {
			return err
		} else if newest.IsSound() && newest.ID != r.Create.Source.Snapshot {
			return problem.Refused.Errorf("%s was last on %q, and its newest snapshot is %s, not %s", last, r.Stage.Dir, newest.ID, r.Create.Source).Remedyf(remedy)
		}
	}
	if r.Create.Source.Snapshot == "" {
		return nil
	}
	source, err := m.Cloud.Snapshot(ctx, r.Create.Source.Snapshot)
	if err != nil {
		return ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err)) // the create then tells
	}
	newest, err := m.newestSnapshotOfName(ctx, r.Volume.Name, "")
	// A seed has none of that volume's writes, however new it is.
	isSeed := cmp.Or(source.VolumeName(), r.Volume.Name) != r.Volume.Name && !slices.Contains(source.Lineage(), newest.Volume)
	if err != nil || !newest.IsSound() || !newest.Started.After(source.Started) && !isSeed {
		return err
	}
	return problem.Refused.Errorf("%s is of a volume that had the name %q, and may have later data than %s", newest.ID, r.Volume.Name, source.ID).Remedyf(remedy)
}

// checkNotAnOldCopy keeps a name from giving a restore, such as one left from a drill, if another volume with that name has had a snapshot since.
func (m *Machine) checkNotAnOldCopy(ctx context.Context, r MountRequest, v volume.Volume) error {
	name := r.Volume.Name
	if name == "" || v.Source.IsBlank() || m.host.LastOn(r.Stage.Dir).Volume == v.ID {
		return nil
	}
	newest, err := m.newestSnapshotOfName(ctx, name, v.ID)
	if err != nil || !newest.IsSound() || newest.LikelyVolumeName() != name || !newest.Started.After(v.Created) || newest.ID == v.Source.Snapshot || slices.Contains(v.Predecessors(), newest.Volume) {
		return err
	}
	// A backup job takes every volume that has the tags, so only berth snapshot shows that a person means this one.
	own, err := m.Cloud.NewestSnapshot(ctx, volume.SnapshotSelector{Volume: v.ID, TagKeys: []string{volume.TagSnapshotOf}})
	if err != nil || own.Started.After(newest.Started) {
		return err
	}
	return problem.Refused.Errorf("%s is a restore from before %s, a snapshot of %s, which had the name %q", v.ID, newest.ID, newest.Volume, name).
		Remedyf("restore that snapshot in its place; or, if %[1]s has the current data, run berth snapshot %[1]s first", v.ID)
}

// beginFormatCheck returns a check that fails if a new file system on an existing volume would stand where there was data.
// For a young volume, which is likely to need it, the check starts at once.
func (m *Machine) beginFormatCheck(ctx context.Context, p MountPlan) func() error {
	v, stage := p.Volume, p.request.Stage
	if p.Create || !stage.MayFormat() {
		return nil
	}
	check := func() error {
		if last := m.host.LastOn(stage.Dir); last.Unreadable != nil {
			return last.Unreadable
		} else if last.Expected() != "" && last.Volume != v.ID {
			return refuseEmpty(string(v.ID)+" has no file system", last)
		}
		if v.Name() == "" || stage.Format == filesystem.AssumeNew {
			return nil
		}
		notRenamed := inBackground(func() error {
			if first := v.Tags[volume.TagCreatedAs]; first != "" && first != v.Name() {
				return nil // a person has moved the name to this volume
			}
			return m.Cloud.CheckNotRenamed(ctx, v.Name(), nil)
		})
		newest, err := m.newestSnapshotOfName(ctx, v.Name(), v.ID)
		if err != nil || newest.ID == "" {
			return cmp.Or(err, notRenamed())
		}
		return problem.Refused.Errorf("%s has no file system, and %s is a snapshot of %s, which had its name", v.ID, newest.ID, newest.Volume).
			Remedyf("delete the blank volume and restore that snapshot; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	if p.attach && v.MayBeUnused() && time.Since(v.Created) < time.Minute {
		early := inBackground(check)
		return func() error {
			if early() == nil {
				return nil
			}
			return check() // its reads may have been stale, or have failed
		}
	}
	return check
}
