package machine

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// These checks come before berth mount creates a volume.

// beginCreateCheck returns a check that fails if a new volume would stand where there was data.
func (m *Machine) beginCreateCheck(ctx context.Context, r MountRequest) (check func() error) {
	if r.Create == nil {
		return func() error { return nil }
	}
	name := r.Volume.Name
	situation := "no volume is named " + strconv.Quote(name)
	readSource := sync.OnceValues(func() (volume.Snapshot, error) { return m.readSource(ctx, r) })
	withSource := func(check func(source volume.Snapshot) error) func() error {
		return inBackground(func() error {
			source, err := readSource()
			if err != nil {
				return err
			}
			return check(source)
		})
	}
	notRenamed := inBackground(func() error { return m.Cloud.CheckNotRenamed(ctx, name, nil) })
	notMistyped := withSource(func(source volume.Snapshot) error {
		if err := spelling.CheckSlips(name); err != nil {
			return problem.WithRemedy(err, "correct the name; if it is meant, make the volume first with berth create")
		} else if source.Tags.LastMount().Is(r.Create.Mount) { // so the name is not new on the directory
			return nil
		}
		return m.checkNotMistyped(ctx, r, r.Create.Mount)
	})
	notLeft := withSource(func(source volume.Snapshot) error { return m.checkNoSwitchover(ctx, r, source) })
	noSurvivor := inBackground(func() error { return m.checkHasDataBesideOthers(ctx, r, volume.Volume{Source: r.Create.Source}) })
	if !r.Create.Source.IsBlank() {
		noLater := withSource(func(source volume.Snapshot) error { return m.checkNoLaterSnapshot(ctx, r, source) })
		return func() error {
			return cmp.Or(m.CheckDirIsFree(ctx, r.Stage.Dir, volume.Volume{}), notRenamed(), noLater(), notMistyped(), m.checkNoneUnmounted(r, situation), notLeft(), noSurvivor(), m.checkNotInFstab(r, situation))
		}
	}
	noSnapshot := inBackground(func() error { return m.checkNameHasNoSnapshot(ctx, name) })
	noPartner := inBackground(func() error { return m.checkMayStartEmptyBesidePartners(ctx, r, volume.Volume{}) })
	noneRetired := inBackground(func() error { return m.Cloud.CheckNoneIsRetired(ctx, name) })
	return func() error {
		return cmp.Or(m.checkDirMayStartEmpty(r, situation, ""), notRenamed(), notLeft(), noSnapshot(), noneRetired(), notMistyped(), m.checkNameWasNotHere(ctx, r, situation, ""), noSurvivor(), noPartner(), m.checkNotInFstab(r, situation))
	}
}

// readSource returns the zero value if the volume would not be a restore. So it does if the snapshot is missing or may not be read: the create then tells.
func (m *Machine) readSource(ctx context.Context, r MountRequest) (volume.Snapshot, error) {
	if r.Create.Source.Snapshot == "" {
		return volume.Snapshot{}, nil
	}
	source, err := m.Cloud.Snapshot(ctx, r.Create.Source.Snapshot)
	return source, ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
}

// recheckFor returns what to check again if the name turns out to have had a volume. That is nothing if this host has deleted that, or is told to start afresh.
func (m *Machine) recheckFor(ctx context.Context, r MountRequest) func() error {
	if m.isToStartAfresh(r) {
		return nil
	}
	return func() error { return cmp.Or(m.beginCreateCheck(ctx, r)(), m.checkNoOtherVolumeHasData(ctx, r)) }
}

// checkNoOtherVolumeHasData is for a name whose volume EC2 shows to be deleted.
func (m *Machine) checkNoOtherVolumeHasData(ctx context.Context, r MountRequest) error {
	if !r.Create.Source.IsBlank() {
		return nil
	}
	self, err := m.describeSelf(ctx)
	if err != nil {
		return err
	}
	other, err := stale.FindOtherData(ctx, m.Cloud, self, r.Create.Mount.On, nil)
	if other == "" {
		return err
	}
	return problem.Refused.Errorf("the volume that was named %q is gone, and another of this host's directories still has its data, on %s", r.Volume.Name, other).
		Remedyf("restore that volume; to start it empty, add %s", filesystem.SettingAssumeNew)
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
	return refusal.Remedyf("bring it back with berth restore %s, and name any other volumes of its database there too; %s", spelling.ForShell(cmp.Or(newest.VolumeName(), name)), toStartEmpty)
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
func (m *Machine) checkNoSwitchover(ctx context.Context, r MountRequest, source volume.Snapshot) error {
	if r.Stage.Format == filesystem.AssumeNew {
		return nil
	}
	switchovers, err := stale.ReadSwitchovers(ctx, m.Cloud)
	return cmp.Or(err, switchovers.CheckMayCreate(r.Volume.Query(), r.Create.Mount, source, "run this once with --assume-new"))
}

// checkNoLaterSnapshot keeps a restore from going back behind what the directory, or a later volume of the name, has had.
func (m *Machine) checkNoLaterSnapshot(ctx context.Context, r MountRequest, source volume.Snapshot) error {
	const remedy = "restore that one; to go back further, make the volume first with berth create"
	record := m.host.RecordOf(r.Stage.Dir)
	last := cmp.Or(record.Expected()...)
	if record.Written.Name == r.Volume.Name && r.Stage.Format != filesystem.AssumeNew {
		last = record.Written.Volume
	}
	if last != "" {
		switch newest, err := m.Cloud.LastSnapshotOf(ctx, last); {
		case err != nil:
			return ebs.IgnoreIAMDenial(err)
		case !newest.IsSound():
			return problem.Refused.Errorf("%s was last on %q, and %s has none of what was written to it", last, r.Stage.Dir, r.Create.Source).
				Remedyf("to start from that all the same, make the volume first with berth create")
		case newest.ID != r.Create.Source.Snapshot:
			return problem.Refused.Errorf("%s was last on %q, and its newest snapshot is %s, not %s", last, r.Stage.Dir, newest.ID, r.Create.Source).Remedyf(remedy)
		}
	}
	if source.ID == "" {
		return nil
	}
	if err := provision.CheckSamePartition(source.Original(), r.Create.Mount); err != nil {
		return problem.WithRemedy(err, "correct %s; if that is meant, make the volume first with berth create", problem.Setting("partition"))
	}
	restore := volume.Volume{Source: r.Create.Source, Created: time.Now()}
	if err := cmp.Or(stale.CheckNotRestoredAlone(ctx, m.Cloud, source, r.Volume.Query(), r.Create.Mount.On, m.Self.Instance), m.checkFitsPartners(ctx, r, restore)); problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "check that the snapshot is the right one, or restore all of its group with berth restore; for this one alone, name only it there, and add %s", provision.SettingAllowInconsistent)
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
