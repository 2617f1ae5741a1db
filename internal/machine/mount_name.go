package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A name can move to another volume between two runs of a boot script. An ID means one volume, so it gets none of these checks.

// checkNameMeansSameData refuses a volume that has the name, if there are signs that it is not the one with the name's data.
func (m *Machine) checkNameMeansSameData(ctx context.Context, p MountPlan) error {
	v, last := p.Volume, m.host.LastOn(p.dir)
	if p.request.Volume.Name == "" || last.Volume == v.ID || v.Replaces() != "" && v.Tags.LastMount().Is(p.mount()) {
		return nil
	}
	notOld := inBackground(func() error { return m.checkNotAnOldCopy(ctx, p) })
	notLeft := inBackground(func() error { return m.checkNotLeftForARestore(ctx, p) })
	return cmp.Or(m.checkNotAnothers(ctx, p, last), notOld(), notLeft(), m.checkMayReplaceDeleted(ctx, p, last))
}

// checkNotAnothers goes by the directory only for a boot script on a host that has no record of it, since people look at many volumes on one.
func (m *Machine) checkNotAnothers(ctx context.Context, p MountPlan, last host.LastVolume) error {
	mount := p.mount()
	if p.request.Create == nil || last.Volume != "" {
		mount.On = ""
	}
	err := m.Cloud.CheckNotAnothers(ctx, p.Volume, mount, func(own volume.Volume) (bool, error) {
		_, here := m.attachmentHere(own)
		return own.IsFree() || here, nil
	})
	if displaced, ok := errors.AsType[provision.DisplacedError](err); ok {
		return problem.WithRemedy(err, "correct the name; if %s is meant, run %s first", p.Volume.ID, displaced.Own.HowToRetire())
	}
	return err
}

// checkMayReplaceDeleted is for a name whose volume on this directory has been deleted.
// One that Berth has since created under the name is meant to follow it. Any other may be a copy that was lying about.
func (m *Machine) checkMayReplaceDeleted(ctx context.Context, p MountPlan, last host.LastVolume) error {
	v, name := p.Volume, p.request.Volume.Name
	isBlank := v.Source.IsBlank() && v.Tags.LastMount().By == "" // the checks before a format judge that
	wasMadeToFollow := v.Tags[volume.TagCreatedAs] == name && v.TagsCopiedFrom() == "" && v.Created.UnixMilli() > last.Created
	if last.Name != name || wasMadeToFollow || isBlank || slices.Contains(v.Predecessors(), last.Volume) {
		return nil
	} else if _, err := m.Cloud.Volume(ctx, last.Volume); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return problem.Refused.Errorf("this host has had %s on %q as %q, and that is deleted; %s now has the name, and may be older or other data", last.Volume, last.Dir, name, v.ID).
		Remedyf("if it is meant, mount it once by its ID")
}

// checkNotAnOldCopy refuses a restore, such as one left from a drill, if another volume with the name has
// had a snapshot since. A volume that something else has used is refused whatever that snapshot's age.
func (m *Machine) checkNotAnOldCopy(ctx context.Context, p MountPlan) error {
	v, name := p.Volume, p.request.Volume.Name
	isAnothers := v.Tags.LastMount().IsUnrelatedTo(p.mount()) && v.Tags[volume.TagCreatedAs] != name
	if v.Source.IsBlank() && !isAnothers {
		return nil
	}
	newest, err := m.newestSnapshotOfName(ctx, name, v.ID)
	if err != nil || !newest.IsSound() || newest.LikelyVolumeName() != name || slices.Contains(v.Predecessors(), newest.Volume) {
		return err
	} else if !newest.IsCopy() { // another tool's later snapshot may have no tags
		if newest, err = m.Cloud.LastSnapshotOf(ctx, newest.Volume); err != nil {
			return err
		}
	}
	if !isAnothers && (!newest.Started.After(v.Created) || newest.ID == v.Source.Snapshot) {
		return nil
	}
	// A backup job takes every volume that has the tags, so only berth snapshot shows that a person means this one.
	own, err := m.Cloud.NewestSnapshot(ctx, volume.SnapshotSelector{Volume: v.ID, TagKeys: []string{volume.TagSnapshotOf}})
	if err != nil || own.Started.After(newest.Started) && (!isAnothers || own.VolumeName() == name) {
		return err
	}
	return problem.Refused.Errorf("%s may lack the data of %s, a snapshot of %s, which had the name %q", v.ID, newest.ID, newest.Volume, name).
		Remedyf("restore that snapshot in its place; or, if %[1]s has the current data, run berth snapshot %[1]s first", v.ID)
}

// checkNotLeftForARestore refuses a volume that has got its name back, if the name's newest snapshot is of a restore that was used in its place.
func (m *Machine) checkNotLeftForARestore(ctx context.Context, p MountPlan) error {
	v := p.Volume
	tags, wasMounted := provision.LastMountedBy(p.mount()).Tags, v.Tags.LastMount().By == p.mount().By
	if !wasMounted && v.Tags[volume.TagCreatedBy] != "" {
		return nil
	} else if !wasMounted { // the tool that manages it may have taken the tags off a retired volume
		tags = volume.Tags{volume.TagSnapshotOf: p.request.Volume.Name}
	}
	newest, err := m.Cloud.NewestSnapshot(ctx, volume.SnapshotSelector{Tags: tags})
	wasUsedLater := wasMounted && slices.Contains(newest.Lineage(), v.ID) && newest.MountedSince().After(v.MountedSince()) || !wasMounted && slices.Contains(newest.Predecessors(), v.ID)
	if err != nil || newest.Volume == v.ID || !wasUsedLater {
		return ebs.IgnoreIAMDenial(err)
	}
	return problem.Refused.Errorf("%s may be out of date, because %q has since meant %s, which has the snapshot %s", v.ID, p.request.Volume.Name, newest.Volume, newest.ID).
		Remedyf("restore that snapshot in its place; or, if %[1]s has the current data, run berth snapshot %[1]s first", v.ID)
}
