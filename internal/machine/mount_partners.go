package machine

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// Each line of a script runs alone. The host's records tell which volumes its other lines, and its claims, have mounted.

// PartnerSources tell of the volumes that the host's own records of directories may not have.
type PartnerSources struct {
	Intents []host.MountIntent
	Claimed ClaimedDirs
	// Except are no partners, whatever else says so.
	Except []volume.ID
}

// Partners returns the volumes that this host keeps for writing on other directories than the given one.
func (m *Machine) Partners(ctx context.Context, dir string, from PartnerSources) ([]stale.Partner, error) {
	var partners []stale.Partner
	add := func(id volume.ID, on string, isPlain bool) {
		isKnown := slices.ContainsFunc(partners, func(other stale.Partner) bool { return other.ID == id || other.Dir == on })
		if id != "" && !slices.Contains(from.Except, id) && on != dir && !isKnown {
			partners = append(partners, stale.Partner{Volume: volume.Volume{ID: id}, Dir: on, IsPlain: isPlain})
		}
	}
	for _, intent := range from.Intents {
		add(intent.Volume, intent.Dir, intent.IsPlain)
	}
	written := m.host.Written()
	inventory, _ := m.inventory() // the mount reports a host that cannot be read
	// Something else, such as fstab, may have mounted some.
	for _, there := range inventory.Mounts {
		if there.Dead || kubelet.Owns(there.Path) || len(inventory.WritableMountsOf(volume.Evidence{Volume: there.Volume})) == 0 {
			continue
		}
		isScripts := func(last host.LastVolume) bool {
			return last.Dir == there.Path && last.Volume == there.Volume && last.MountKey != ""
		}
		isKept := slices.Contains(from.Claimed, ClaimedDir{Dir: there.Path, Volume: there.Volume}) || slices.ContainsFunc(written, isScripts)
		add(there.Volume, there.Path, !isKept)
	}
	for _, each := range from.Claimed {
		add(each.Volume, each.Dir, false)
	}
	for _, last := range written {
		add(last.Volume, last.Dir, last.MountKey == "")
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
		return p.ID == "" || p.IsRetired() || p.IsAttachedAsRoot()
	}), err
}

// joining describes a volume that is new to its directory, and has no ID if it is still to be created. A read-only mount has no partners.
func (m *Machine) joining(ctx context.Context, r MountRequest, v volume.Volume) (j stale.Joining, err error) {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	if !r.Stage.IsWritable() {
		return j, nil
	}
	j.Partner = stale.Partner{Volume: v, Dir: there.Path, Key: volume.KeyOfName(cmp.Or(r.Volume.Name, v.Name())), IsPlain: r.Create == nil}
	j.Partners, err = m.Partners(ctx, there.Path, PartnerSources{Intents: m.host.MountIntents(), Claimed: r.Claimed, Except: []volume.ID{v.ID}})
	if err != nil || len(j.Partners) == 0 {
		return j, err
	}
	self, err := m.describeSelf(ctx)
	j.Began, j.Last = self.Launched, m.host.RecordOf(r.Stage.Dir).Written.Volume
	return j, err
}

// checkFitsPartners is given a volume with no ID if that is still to be restored. The caller adds the remedy.
func (m *Machine) checkFitsPartners(ctx context.Context, r MountRequest, v volume.Volume) error {
	j, err := m.joining(ctx, r, v)
	if err != nil {
		return err
	}
	return cmp.Or(stale.CheckFitsPartners(ctx, m.Cloud, j), stale.CheckNotMixed(ctx, m.Cloud, j))
}

// checkMayStartEmptyBesidePartners is for a blank volume, which has no ID if it is still to be created.
func (m *Machine) checkMayStartEmptyBesidePartners(ctx context.Context, r MountRequest, blank volume.Volume) error {
	if m.isToStartAfresh(r) || m.host.RecordOf(r.Stage.Dir).Written.Volume != "" {
		return nil
	}
	j, err := m.joining(ctx, r, blank)
	if err == nil {
		err = stale.CheckNotMixed(ctx, m.Cloud, j)
	}
	if problem.KindOf(err) == problem.Refused {
		return problem.WithRemedy(err, "correct the names; to start empty, add %s", filesystem.SettingAssumeNew)
	}
	return err
}

// checkMayJoinPartners is [Machine.checkFitsPartners] for a volume that exists.
func (m *Machine) checkMayJoinPartners(ctx context.Context, r MountRequest, v volume.Volume) error {
	err := m.checkFitsPartners(ctx, r, v)
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "correct the names, or restore both from one group, and run berth unmount on each directory before the first mount; to look at it, mount it read-only; or, to use these together, %s", stale.AllowingInconsistent(howToConfirm(v.ID)))
}

// isJoining reports whether the host does not yet keep the volume on the directory for writing, and no person has excused it from a check.
func (m *Machine) isJoining(p MountPlan) bool {
	r, isKept := p.request, m.host.RecordOf(p.dir).Written.Expected() == p.Volume.ID
	return !p.Create && !isKept && !p.isToStartEmpty() && r.Stage.IsWritable() && !r.AllowInconsistent
}

// joinPartners comes before the attach. The caller ends the intent once the mount has its record.
func (m *Machine) joinPartners(ctx context.Context, p MountPlan) (endIntent func(), _ error) {
	if !m.isJoining(p) {
		return func() {}, nil
	}
	v, check := p.Volume, m.checkMayJoinPartners
	if v.Source.IsBlank() && !v.HasBeenMounted() && m.ebs.HasJustCreated(v.ID) {
		check = m.checkMayStartEmptyBesidePartners
	}
	endIntent, err := m.host.DeclareMount(ctx, host.MountIntent{Volume: v.ID, Dir: p.dir, IsPlain: p.request.Create == nil})
	if err != nil {
		return nil, err
	}
	if err := check(ctx, p.request, v); err != nil {
		endIntent()
		return nil, err
	}
	return endIntent, nil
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

// tagPartners reports whether the host has other volumes, and the tags now tell of that. The volume is as it was before the mount.
func (m *Machine) tagPartners(ctx context.Context, r MountRequest, v volume.Volume, mount volume.LastMount) bool {
	was := v.Tags.LastMount()
	if mayBeLook := mount.IsPlain && was.On != mount.On && !isLeftToPlainMounts(v); mayBeLook {
		return false
	} else if !mount.IsPlain || was.By == "" {
		v.Tags = v.Tags.Changed(mount.Tags(), nil)
	}
	partners, err := m.Partners(ctx, mount.On, PartnerSources{Claimed: r.Claimed, Except: []volume.ID{v.ID}})
	if err == nil && len(partners) > 0 {
		err = stale.RecordPartners(ctx, m.Cloud, stale.Partner{Volume: v, Dir: mount.On, IsPlain: r.Create == nil}, partners, r.AllowInconsistent)
	}
	if ebs.IgnoreIAMDenial(err) != nil {
		progress.Notef(ctx, "the tags of %s do not tell later hosts which volumes it is mounted beside, so run this again: %v", v.ID, err)
	}
	return err == nil && len(partners) > 0
}
