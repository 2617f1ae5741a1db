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
	"github.com/berth-ebs/berth/internal/stale"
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
	name := r.Volume.Name
	situation := "no volume is named " + strconv.Quote(name)
	notRenamed := inBackground(func() error { return m.Cloud.CheckNotRenamed(ctx, name, nil) })
	notMistyped := inBackground(func() error {
		if err := spelling.CheckSlips(name); err != nil {
			return problem.WithRemedy(err, "correct the name; if it is meant, make the volume first with berth create")
		} else if m.restoresOwnBackup(ctx, r) {
			return nil
		}
		return m.checkNotMistyped(ctx, r, r.Create.Mount)
	})
	notLeft := inBackground(func() error { return m.checkNoSwitchover(ctx, r) })
	if !r.Create.Source.IsBlank() {
		noLater := inBackground(func() error { return m.checkNoLaterSnapshot(ctx, r) })
		return func() error {
			return cmp.Or(m.checkDirIsFree(ctx, r.Stage.Dir, volume.Volume{}), notRenamed(), noLater(), notMistyped(), m.checkNoneUnmounted(r, situation), notLeft(), m.checkNotInFstab(r, situation))
		}
	}
	noSnapshot := inBackground(func() error { return m.checkNameHasNoSnapshot(ctx, name) })
	noneRetired := inBackground(func() error { return m.Cloud.CheckNoneIsRetired(ctx, name) })
	return func() error {
		return cmp.Or(m.checkDirMayStartEmpty(r, situation, ""), notRenamed(), notLeft(), noSnapshot(), noneRetired(), notMistyped(), m.checkNameWasNotHere(ctx, r, situation, ""), m.checkNotInFstab(r, situation))
	}
}

// restoresOwnBackup reports whether the snapshot to create from shows the name on the directory, so that the name is not new there.
func (m *Machine) restoresOwnBackup(ctx context.Context, r MountRequest) bool {
	if r.Create.Source.Snapshot == "" {
		return false
	}
	source, _ := m.Cloud.Snapshot(ctx, r.Create.Source.Snapshot) // the create reports a failure
	return source.Tags.LastMount().Is(r.Create.Mount)
}

// recheckFor returns what to check again if the name turns out to have had a volume. That is nothing if this host has deleted that, or is told to start afresh.
func (m *Machine) recheckFor(ctx context.Context, r MountRequest) func() error {
	if last := m.host.LastOn(r.Stage.Dir); last.Unmounted && last.Name == "" || r.Stage.Format == filesystem.AssumeNew {
		return nil
	}
	return func() error { return cmp.Or(m.beginCreateCheck(ctx, r)(), m.checkNoOtherVolumeHasData(ctx, r)) }
}

// checkNoOtherVolumeHasData is for a name whose volume EC2 shows to be deleted. A service that is built anew has lost all of its volumes.
func (m *Machine) checkNoOtherVolumeHasData(ctx context.Context, r MountRequest) error {
	if !r.Create.Source.IsBlank() {
		return nil
	}
	self, err := m.Cloud.Instance(ctx, m.Self.Instance)
	if err != nil {
		return ebs.IgnoreIAMDenial(err)
	}
	mount := r.Create.Mount.OnInstance(self)
	mounted, err := m.Cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedBy}})
	for _, v := range mounted {
		last := v.Tags.LastMount()
		_, here := m.attachmentHere(v)
		if (here || last.IsOfSameGroup(mount)) && last.On != mount.On && !last.IsPlain && !v.IsRetired() && v.Created.Before(self.Launched) {
			return problem.Refused.Errorf("the volume that was named %q is gone, and %s, which was last on %q, still has its data", r.Volume.Name, v.ID, last.On).
				Remedyf("restore that volume; to start it empty, add %s", filesystem.SettingAssumeNew)
		}
	}
	return err
}

func (m *Machine) withGroup(ctx context.Context, mount volume.LastMount) volume.LastMount {
	self, _ := m.Cloud.Instance(ctx, m.Self.Instance) // an attach reports the failure
	return mount.OnInstance(self)
}

func (m *Machine) checkNotMistyped(ctx context.Context, r MountRequest, mount volume.LastMount) error {
	last := m.host.LastOn(mount.On)
	if last.Expected() == "" { // otherwise the host's own record tells
		self, err := m.Cloud.Instance(ctx, m.Self.Instance)
		if mount = mount.OnInstance(self); ebs.IgnoreIAMDenial(err) != nil {
			return err
		}
	}
	err := stale.CheckNewName(ctx, m.Cloud, stale.NewName{Site: stale.Site{Instance: m.Self.Instance, Name: r.Volume.Name}, Mount: mount, Zone: m.Self.Zone, IsNewHost: last.Volume == ""})
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "correct the name; if it is meant, make the volume with berth create, and mount it with %s", filesystem.SettingAssumeNew)
}

func (m *Machine) checkNameHasNoSnapshot(ctx context.Context, name string) error {
	newest, err := m.newestSnapshotOfName(ctx, name, "")
	if err != nil || newest.ID == "" {
		return err
	}
	const toStartEmpty = "to start empty, make the volume with berth create, and mount it with --assume-new"
	refusal := problem.Refused.Errorf("no volume is named %q, but %s is a snapshot of %s, which had the name %q", name, newest.ID, newest.Volume, cmp.Or(newest.VolumeName(), name))
	if !newest.IsSound() {
		return refusal.Remedyf("that snapshot is in state %s, so look for another backup; %s", newest.State, toStartEmpty)
	}
	return refusal.Remedyf("bring it back with berth restore %s; %s", spelling.ForShell(cmp.Or(newest.VolumeName(), name)), toStartEmpty)
}

// checkDirMayStartEmpty fails if this host expects other data on the directory than the blank volume, which has no ID if it is still to be created.
func (m *Machine) checkDirMayStartEmpty(r MountRequest, situation string, blank volume.ID) error {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	if last := m.host.LastOn(r.Stage.Dir); last.Unreadable != nil {
		return last.Unreadable
	} else if last.Expected() != "" && last.Volume != blank {
		return refuseEmpty(situation, last)
	}
	return cmp.Or(m.checkNoneUnmounted(r, situation), r.Claimed.checkMayStartEmpty(there.Path))
}

// checkNoneUnmounted is for a directory with no record, which may have had its data from a volume that Berth did not mount.
func (m *Machine) checkNoneUnmounted(r MountRequest, situation string) error {
	if m.host.LastOn(r.Stage.Dir).Volume != "" || r.Stage.Format == filesystem.AssumeNew {
		return nil
	} else if other := m.host.UnmountedLastOn(r.Stage.Dir); other != "" {
		return problem.Refused.Errorf("%s, and %s is attached, and its file system was last on %q", situation, other, r.Stage.Dir).
			Remedyf("mount that volume; to go on without it, detach it first")
	}
	return nil
}

// checkNotInFstab is for a new volume. One that fstab has may be detached, or have another name.
func (m *Machine) checkNotInFstab(r MountRequest, situation string) error {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	if r.Stage.Format == filesystem.AssumeNew || !m.host.IsInFstab(there.Path) {
		return nil
	}
	return problem.Refused.Errorf("%s, and /etc/fstab has a line for %q, or for a directory inside it", situation, there.Path).
		Remedyf("mount the volume of that line; to go on without it, remove the line")
}

// checkNoSwitchover keeps a boot script from making a volume under a name that its service has left.
func (m *Machine) checkNoSwitchover(ctx context.Context, r MountRequest) error {
	if r.Stage.Format == filesystem.AssumeNew {
		return nil
	}
	var source volume.Snapshot
	if id := r.Create.Source.Snapshot; id != "" {
		source, _ = m.Cloud.Snapshot(ctx, id) // the create reports a failure
	}
	switchovers, err := stale.ReadSwitchovers(ctx, m.Cloud)
	return cmp.Or(err, switchovers.CheckMayCreate(r.Volume.Query(), r.Create.Mount, source, "run this once with --assume-new"))
}

// checkNameWasNotHere is for a directory that has been unmounted, as a script does at each shutdown. That frees it for another name, but not for a new start under the same.
func (m *Machine) checkNameWasNotHere(ctx context.Context, r MountRequest, situation string, blank volume.ID) error {
	last := m.host.LastOn(r.Stage.Dir)
	if last.Name != r.Volume.Name { // the script's directory may have changed
		last = m.host.LastUnder(r.Volume.Name)
	}
	if last.Name == "" || last.Volume == blank || r.Stage.Format == filesystem.AssumeNew {
		return nil
	}
	v, err := m.Cloud.Volume(ctx, last.Volume)
	wasRetired := v.IsRetired() || v.IsRetiredByHand()
	if err == nil && !wasRetired && v.Name() != last.Name {
		return problem.Refused.Errorf("%s, and this host has had %s on %q under that name, which is now named %q", situation, v.ID, last.Dir, v.Name()).
			Remedyf("use that name, or give the old one back; to start afresh, add %s", filesystem.SettingAssumeNew)
	} else if problem.KindOf(err) != problem.NotFound {
		return err
	}
	return problem.Refused.Errorf("%s, and this host has had %s on %q under that name, which something else has deleted", situation, last.Volume, last.Dir).
		Remedyf("restore that volume; to start afresh, add %s", filesystem.SettingAssumeNew)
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
// A plain mount may be a look at the volume, as on /mnt, so there only a typing mistake counts.
func checkDirNotMistyped(p MountPlan, v volume.Volume) error {
	r, last := p.request, v.Tags.LastMount()
	if mayBeLook := r.Create == nil || last.IsPlain; r.Confirm != "" || mayBeLook && (r.Volume.Name == "" || !r.Stage.IsWritable() || !provision.IsMistyped(last.On, p.dir)) {
		return nil
	} else if err := provision.CheckDirNotMistyped(v, p.mount()); err != nil {
		return problem.WithRemedy(err, "correct the directory; if it is meant, %s", howToConfirm(v.ID))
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
	if last := m.host.LastOn(r.Stage.Dir); last.Expected() != "" || last.Name == r.Volume.Name && r.Stage.Format != filesystem.AssumeNew {
		switch newest, err := m.Cloud.LastSnapshotOf(ctx, last.Volume); {
		case err != nil:
			return ebs.IgnoreIAMDenial(err)
		case !newest.IsSound():
			return problem.Refused.Errorf("%s was last on %q, and %s has none of what was written to it", last.Volume, r.Stage.Dir, r.Create.Source).
				Remedyf("to start from that all the same, make the volume first with berth create")
		case newest.ID != r.Create.Source.Snapshot:
			return problem.Refused.Errorf("%s was last on %q, and its newest snapshot is %s, not %s", last.Volume, r.Stage.Dir, newest.ID, r.Create.Source).Remedyf(remedy)
		}
	}
	if r.Create.Source.Snapshot == "" {
		return nil
	}
	source, err := m.Cloud.Snapshot(ctx, r.Create.Source.Snapshot)
	if err != nil {
		return ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err)) // the create then tells
	}
	if err := stale.CheckNotRestoredAlone(ctx, m.Cloud, source, r.Volume.Query(), r.Create.Mount.On, m.Self.Instance); problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "restore all of the group's volumes with berth restore; for this one alone, name only it there")
	} else if err != nil {
		return err
	}
	newest, err := m.newestSnapshotOfName(ctx, r.Volume.Name, "")
	if err == nil && newest.ID != "" && !newest.IsCopy() { // another tool's later snapshot may have no tags
		newest, err = m.Cloud.LastSnapshotOf(ctx, newest.Volume)
	}
	// A seed has none of that volume's writes, however new it is.
	isSeed := cmp.Or(source.VolumeName(), r.Volume.Name) != r.Volume.Name && !slices.Contains(source.Lineage(), newest.Volume)
	if err != nil || !newest.IsSound() || !newest.Started.After(source.Started) && !isSeed {
		return err
	}
	return problem.Refused.Errorf("%s is of a volume that had the name %q, and may have later data than %s", newest.ID, r.Volume.Name, source.ID).Remedyf(remedy)
}

// beginFormatCheck returns a check that fails if a new file system on an existing volume would stand where there was data.
// For a young volume, which is likely to need it, the check starts at once.
func (m *Machine) beginFormatCheck(ctx context.Context, p MountPlan) func() error {
	v, stage := p.Volume, p.request.Stage
	if p.Create || !stage.MayFormat() {
		return nil
	}
	check := func() error {
		situation := string(v.ID) + " has no file system"
		if err := m.checkDirMayStartEmpty(p.request, situation, v.ID); err != nil || stage.Format == filesystem.AssumeNew {
			return err
		}
		notMistyped := inBackground(func() error {
			if p.request.Volume.Name == "" {
				return m.checkBlankByID(ctx, p)
			}
			return m.checkNotMistyped(ctx, p.request, p.mount())
		})
		if v.Name() == "" {
			return notMistyped()
		}
		notRenamed := inBackground(func() error {
			if first := v.Tags[volume.TagCreatedAs]; first != "" && first != v.Name() {
				return nil // a person has moved the name to this volume
			}
			return m.Cloud.CheckNotRenamed(ctx, v.Name(), nil)
		})
		noneRetired := inBackground(func() error { return m.Cloud.CheckNoneIsRetired(ctx, v.Name()) })
		newest, err := m.newestSnapshotOfName(ctx, v.Name(), v.ID)
		if err != nil || newest.ID == "" {
			byName := p.request
			byName.Volume = volume.Ref{Name: v.Name()}
			return cmp.Or(err, notRenamed(), noneRetired(), notMistyped(), m.checkNameWasNotHere(ctx, byName, situation, v.ID))
		}
		return problem.Refused.Errorf("%s has no file system, and %s is a snapshot of %s, which had its name", v.ID, newest.ID, newest.Volume).
			Remedyf("delete the blank volume and restore that snapshot; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	if p.attach && v.MayBeUnused() && !v.HasBeenMounted() && time.Since(v.Created) < time.Minute {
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

// emptyCheckFor is for a script that may have been edited to name a volume which was made ready for a copy, and has no files yet.
func (m *Machine) emptyCheckFor(ctx context.Context, p MountPlan) func() error {
	r := p.request
	if r.Create == nil || r.Confirm != "" || r.Stage.Format == filesystem.AssumeNew || p.Volume.Tags.LastMount().Is(p.mount()) {
		return nil
	}
	return func() error { return m.checkNotMistyped(ctx, r, p.mount()) }
}

func (m *Machine) checkBlankByID(ctx context.Context, p MountPlan) error {
	err := stale.CheckBlankByID(ctx, m.Cloud, p.Volume, p.mount(), m.Self.Instance)
	if problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "if that has this directory's data, use it; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	return err
}
