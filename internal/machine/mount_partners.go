package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// Each line of a script runs alone. The host's records tell which volumes its other lines, and its claims, have mounted.

// Partners returns the volumes that this host keeps for writing on other directories than the given one, but for those in except.
func (m *Machine) Partners(ctx context.Context, dir string, claimed ClaimedDirs, except ...volume.ID) ([]stale.Partner, error) {
	var partners []stale.Partner
	add := func(p stale.Partner) {
		isKnown := slices.ContainsFunc(partners, func(other stale.Partner) bool { return other.ID == p.ID || other.Dir == p.Dir })
		if p.ID != "" && !slices.Contains(except, p.ID) && p.Dir != dir && !isKnown {
			partners = append(partners, p)
		}
	}
	for _, each := range claimed {
		add(stale.Partner{Volume: volume.Volume{ID: each.Volume}, Dir: each.Dir})
	}
	for _, last := range m.host.Written() {
		add(stale.Partner{Volume: volume.Volume{ID: last.Volume}, Dir: last.Dir, IsPlain: last.MountKey == ""})
	}
	inventory, _ := m.inventory() // the mount reports a host that cannot be read
	// Something else, such as fstab, may have mounted further ones.
	for _, there := range inventory.Mounts {
		if !there.Dead && len(inventory.WritableMountsOf(volume.Evidence{Volume: there.Volume})) > 0 && !kubelet.Owns(there.Path) {
			add(stale.Partner{Volume: volume.Volume{ID: there.Volume}, Dir: there.Path, IsPlain: true})
		}
	}
	var reads errgroup.Group
	for i := range partners {
		partners[i].IsUnmounted = len(inventory.MountsOf(volume.Evidence{Volume: partners[i].ID})) == 0
		reads.Go(func() (err error) {
			p := &partners[i]
			p.Volume, err = m.Cloud.Volume(ctx, p.ID)
			p.Key, p.IsPlain = p.MountKeys()[0], p.IsPlain || p.Tags.LastMount().IsPlain
			return problem.NotFound.Ignore(err)
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(partners, func(p stale.Partner) bool {
		return p.ID == "" || p.IsRetired() || slices.ContainsFunc(p.Attachments, func(a volume.Attachment) bool { return a.Device.IsUsualRoot() })
	}), err
}

// checkFitsPartners is for a volume that is new to its directory, and has no ID if it is still to be restored. The caller adds the remedy.
func (m *Machine) checkFitsPartners(ctx context.Context, r MountRequest, v volume.Volume) error {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	partners, err := m.Partners(ctx, there.Path, r.Claimed, v.ID)
	if err != nil || len(partners) == 0 || !r.Stage.IsWritable() {
		return err
	}
	key := volume.KeyOfName(cmp.Or(r.Volume.Name, v.Name()))
	j := stale.Joining{Partner: stale.Partner{Volume: v, Dir: there.Path, Key: key, IsPlain: r.Create == nil}, Partners: partners}
	self, err := m.describeSelf(ctx)
	if j.Began, j.Last = self.Launched, m.host.LastOn(r.Stage.Dir).Volume; err != nil {
		return err
	}
	return stale.CheckFitsPartners(ctx, m.Cloud, j)
}

// checkMayJoinPartners is [Machine.checkFitsPartners] for a volume that exists.
func (m *Machine) checkMayJoinPartners(ctx context.Context, r MountRequest, v volume.Volume) error {
	err := m.checkFitsPartners(ctx, r, v)
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "restore both from one group, and run berth unmount on each directory before the first mount; to look at it, mount it read-only; or, to use these together, %s", howToConfirm(v.ID))
}

// checkPartnersAgain is for a mount that has written its record. Two may run at once, and at least one of them then sees the other.
func (m *Machine) checkPartnersAgain(ctx context.Context, r MountRequest, v volume.Volume, last host.LastVolume) error {
	err := m.checkMayJoinPartners(ctx, r, v)
	if err == nil {
		return nil
	}
	last.MayNotFit = true
	m.host.SealUnder(ctx, last)
	return fmt.Errorf("%s is mounted on %q, but start nothing on it: %w", v.ID, last.Dir, err)
}

// checkHasDataBesideOthers is for a volume that may be new. It has no ID if it is still to be created.
func (m *Machine) checkHasDataBesideOthers(ctx context.Context, r MountRequest, v volume.Volume) error {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	if m.isToStartAfresh(r) || !r.Stage.IsWritable() {
		return nil
	}
	why, err := stale.WhyDataIsMissing(ctx, m.Cloud, stale.Candidate{Volume: v, Query: r.Volume.Query(), Dir: there.Path, Instance: m.Self.Instance})
	if why == "" {
		return err
	}
	refusal := problem.Refused.Errorf("%q may have none of its data, because %s", r.Volume, why)
	if v.ID == "" {
		return refusal.Remedyf("restore its volume; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	return refusal.Remedyf("restore its volume; if %s has the data, %s; to start empty, add %s", v.ID, howToConfirm(v.ID), filesystem.SettingAssumeNew)
}

// recordPartners is given a volume with the tags of its mount.
func (m *Machine) recordPartners(ctx context.Context, r MountRequest, mounted stale.Partner) error {
	if slices.ContainsFunc(m.host.Written(), func(last host.LastVolume) bool { return last.MayNotFit }) {
		return nil
	}
	partners, err := m.Partners(ctx, mounted.Dir, r.Claimed, mounted.ID)
	if err != nil || len(partners) == 0 {
		return err
	}
	return stale.RecordPartners(ctx, m.Cloud, mounted, partners)
}
