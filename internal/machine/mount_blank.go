package machine

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// These checks are for an existing volume that turns out to have no file system, or no files.

// beginFormatCheck returns a check that fails if a new file system on an existing volume would stand where there was data.
// For a young volume, which is likely to need it, the check starts at once.
func (m *Machine) beginFormatCheck(ctx context.Context, p MountPlan) func() error {
	v := p.Volume
	if p.Create || !p.request.Stage.MayFormat() {
		return nil
	}
	check := func() error { return m.checkMayStartEmpty(ctx, p, string(v.ID)+" has no file system") }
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

// emptyCheckFor returns the check of a file system that has no files. Unless the directory has had it, one that began
// blank is as good as blank: a look may have formatted it, or it was made ready for a copy that has not been made.
func (m *Machine) emptyCheckFor(ctx context.Context, p MountPlan) func() error {
	r, v, last := p.request, p.Volume, m.host.RecordOf(p.dir).Written
	wasOnDir := v.HasBeenMounted() && v.Tags.LastMount().On == p.dir || last.Volume == v.ID
	switch {
	case r.Confirm != "" || r.Stage.Format == filesystem.AssumeNew || !r.Stage.IsWritable():
		return nil
	case v.Source.IsBlank() && !wasOnDir:
		p.Volume = v.WithoutLastMount()
		return func() error {
			return cmp.Or(m.checkMayStartEmpty(ctx, p, string(v.ID)+" has no files"), m.checkHasDataBesideOthers(ctx, r, p.Volume))
		}
	case r.Create != nil && !v.Tags.LastMount().Is(p.mount()):
		return func() error { return m.checkNotMistyped(ctx, r, p.mount()) }
	}
	return nil
}

// checkMayStartEmpty fails if the volume would stand where there was data. The situation says what it lacks.
func (m *Machine) checkMayStartEmpty(ctx context.Context, p MountPlan, situation string) error {
	v := p.Volume
	if err := m.checkDirMayStartEmpty(p.request, situation, v.ID); err != nil || p.request.Stage.Format == filesystem.AssumeNew {
		return err
	}
	noPartner := inBackground(func() error { return m.checkMayStartEmptyBesidePartners(ctx, p.request, v) })
	notMistyped := inBackground(func() error {
		if p.request.Volume.Name == "" {
			return m.checkBlankByID(ctx, p)
		}
		return m.checkNotMistyped(ctx, p.request, p.mount())
	})
	if v.Name() == "" {
		return cmp.Or(notMistyped(), m.checkUnnamedWasNotLost(ctx, p, situation), noPartner())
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
		return cmp.Or(err, notRenamed(), noneRetired(), notMistyped(), m.checkNameWasNotHere(ctx, byName, situation, v.ID), noPartner())
	}
	return problem.Refused.Errorf("%s, and %s is a snapshot of %s, which had its name", situation, newest.ID, newest.Volume).
		Remedyf("delete the blank volume and restore that snapshot; to start empty, add %s", filesystem.SettingAssumeNew)
}

func (m *Machine) checkBlankByID(ctx context.Context, p MountPlan) error {
	mount, err := m.inGroup(ctx, p.mount())
	if err == nil {
		err = stale.CheckBlankByID(ctx, m.Cloud, p.Volume, mount, m.Self.Instance)
	}
	if problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "if that has this directory's data, use it; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	return err
}

// checkUnnamedWasNotLost is [Machine.checkNameWasNotHere] for volumes that have no name.
func (m *Machine) checkUnnamedWasNotLost(ctx context.Context, p MountPlan, situation string) error {
	last := m.host.RecordOf(p.dir).Written
	if last.Volume == "" || last.Volume == p.Volume.ID || last.Name != "" || last.DeletedHere {
		return nil
	} else if _, err := m.Cloud.Volume(ctx, last.Volume); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return problem.Refused.Errorf("%s, and this host has had %s on %q, which something else has deleted", situation, last.Volume, last.Dir).
		Remedyf("restore that volume; to start afresh, add %s", filesystem.SettingAssumeNew)
}
