package machine

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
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

// inGroup returns a mount with this instance's auto-scaling group.
func (m *Machine) inGroup(ctx context.Context, mount volume.LastMount) (volume.LastMount, error) {
	self, err := m.describeSelf(ctx)
	return mount.OnInstance(self), err
}

// isToStartAfresh reports whether a person has given up the name's data: by a flag, or by deleting its volume from this host.
func (m *Machine) isToStartAfresh(r MountRequest) bool {
	return m.host.RecordOf(r.Stage.Dir).Written.DeletedHere || r.Stage.Format == filesystem.AssumeNew
}

func (m *Machine) checkNotMistyped(ctx context.Context, r MountRequest, mount volume.LastMount) (err error) {
	last := m.host.RecordOf(mount.On).Written
	if last.Expected() == "" { // otherwise the host's own record tells
		if mount, err = m.inGroup(ctx, mount); err != nil {
			return err
		}
	}
	err = stale.CheckNewName(ctx, m.Cloud, stale.NewName{
		Site: stale.Site{Instance: m.Self.Instance, Name: r.Volume.Name}, Mount: mount, Zone: m.Self.Zone,
		IsNewHost: last.Volume == "",
	})
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "correct the name; if it is meant, make the volume with berth create and the same flags, and mount it with %s", filesystem.SettingAssumeNew)
}

// checkDirMayStartEmpty fails if this host expects other data on the directory than the blank volume, which has no ID if it is still to be created.
func (m *Machine) checkDirMayStartEmpty(r MountRequest, situation string, blank volume.ID) error {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	record := m.host.RecordOf(r.Stage.Dir)
	if record.Unreadable != nil {
		return record.Unreadable
	}
	for _, last := range record.Expected() {
		if last != blank {
			return problem.Refused.Errorf("%s, and an empty one would take the place of %s, which was last on %q", situation, last, record.Dir).
				Remedyf("mount %s or a restore of it; to start empty, run berth unmount %s first", last, spelling.ForShell(record.Dir))
		}
	}
	return cmp.Or(m.checkNoneUnmounted(r, situation), r.Claimed.checkMayStartEmpty(there.Path))
}

// checkNoneUnmounted is for a directory with no record, which may have had its data from a volume that Berth did not mount.
func (m *Machine) checkNoneUnmounted(r MountRequest, situation string) error {
	if m.host.RecordOf(r.Stage.Dir).Written.Volume != "" || r.Stage.Format == filesystem.AssumeNew {
		return nil
	} else if other := m.host.UnmountedLastOn(r.Stage.Dir, volume.Evidence{}); other != "" {
		return problem.Refused.Errorf("%s, and %s is attached, and its file system was last on %q", situation, other, r.Stage.Dir).
			Remedyf("mount that volume; to go on without it, detach it first")
	}
	return nil
}

// checkNameWasNotHere is for a directory that has been unmounted, as a script does at each shutdown. That frees it for another name, but not for a new start under the same.
func (m *Machine) checkNameWasNotHere(ctx context.Context, r MountRequest, situation string, blank volume.ID) error {
	last := m.host.RecordOf(r.Stage.Dir).Written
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

// CheckDirIsFree keeps a directory for its last volume, while that exists and no other instance has it.
func (m *Machine) CheckDirIsFree(ctx context.Context, dir string, wanted volume.Volume) error {
	record := m.host.RecordOf(dir)
	for _, last := range record.Expected() {
		if slices.Contains(lineOf(wanted), last) {
			return nil
		}
		v, err := m.Cloud.Latest(ctx, last)
		if _, here := m.attachmentHere(v); err == nil && (here || len(v.Attachments) == 0) {
			return problem.Refused.Errorf("%s, named %q, was last on %q and still exists", v.ID, v.Name(), record.Dir).
				Remedyf("mount that volume; to give the directory another, run berth unmount %s first", spelling.ForShell(record.Dir))
		} else if problem.NotFound.Ignore(err) != nil {
			return err
		}
	}
	return nil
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
