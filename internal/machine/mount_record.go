package machine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// recordMount seals the directory, and tells this host's next boot and later hosts of the mount. Not every role may tag, so a denial is no failure.
func (m *Machine) recordMount(ctx context.Context, p MountPlan, mounted Mounted) error {
	r, v, before := p.request, mounted.Volume.AsSeenFrom(mounted.Dir), m.host.RecordOf(mounted.Dir).Written
	query := volume.Ref{ID: v.ID, Name: cmp.Or(r.Volume.Name, v.Name())}.Query()
	mount, last, was := r.mountBy(query, mounted.Dir), host.LastVolumeOf(v, mounted.Dir), v.Tags.LastMount()
	if last.OnlyRead = !r.Stage.IsWritable(); last.OnlyRead {
		m.host.SealUnder(ctx, last)
		return nil
	}
	isConfirmed := r.Confirm != ""
	mount, err := m.withGroupForTags(ctx, p, mount, v, before)
	// A script may create and mount in one command or in two. Any other mount may be only a look at the volume.
	isFirstEver := mounted.Did(host.Format) || v.MayBeUnused() && was.By == ""
	isAwayFromGroup := was.Group != "" && mount.Group == "" && was.On != mount.On
	isOfScript := (r.Create != nil || isFirstEver) && !was.IsUnrelatedTo(mount) && !isAwayFromGroup || m.followsScript(v, mount)
	mount.IsPlain = !isOfScript && !isConfirmed

	change := stale.Change{Left: before.Volume, LeftMount: before.MountKey, LeftSwitchover: before.Switchover}
	if before.Volume == "" {
		change = r.Claimed.on(mounted.Dir).GivenUp
	}
	change.At, change.Confirmed, change.Afresh = time.Now(), isConfirmed, r.Stage.Format == filesystem.AssumeNew && mounted.Did(host.Format)
	if err == nil {
		last.Switchover, err = stale.RecordSwitchover(ctx, m.Cloud, stale.Mounted{
			Volume: v, Query: query, Mount: mount, Instance: m.Self.Instance, Change: change, IsService: r.Volume.Name != "" || before.Volume == "",
			MayBeInTurn: mounted.Did(host.Format) || v.HasBeenMounted() && last.MountKey != "" && !slices.Contains(v.Ancestors(), change.Left),
		})
	}
	if ebs.IgnoreIAMDenial(err) != nil {
		// The record keeps the volume that was left, so that a repeat tries again.
		m.host.SealUnder(ctx, host.LastVolume{Dir: mounted.Dir})
		return problem.KindOf(err).Errorf("%s is mounted on %q, but its tags do not tell later hosts of that: %w", v.ID, mounted.Dir, err).Remedyf("run this again")
	}
	tagged := p.mountForTags(mounted, mount)
	if last.MountKey = cmp.Or(tagged.Key(), last.MountKey); last.Switchover != "" {
		last.MountKey = cmp.Or(last.MountKey, mount.Key())
	}
	last.PartnersAreTagged = before.PartnersAreTagged && before.Expected() == v.ID && !isConfirmed && was.Is(mount)
	m.host.SealUnder(ctx, last)
	var notBefore time.Time
	if isConfirmed || before.Volume != "" && before.Volume != v.ID {
		notBefore = time.Now()
	}
	m.tagMount(ctx, v, tagged, notBefore)
	if !last.PartnersAreTagged && m.tagPartners(ctx, r, v, mount) {
		last.PartnersAreTagged = true
		m.host.SealUnder(ctx, last)
	}
	return nil
}

// mountForTags returns the zero value if the mount may be only a look at a volume that has served elsewhere.
func (p MountPlan) mountForTags(mounted Mounted, mount volume.LastMount) volume.LastMount {
	isOutsideItsGroup := mounted.Volume.Tags.LastMount().Group != "" && mount.Group == ""
	if mount.IsPlain && (isOutsideItsGroup || !isLeftToPlainMounts(mounted.Volume.AsSeenFrom(mounted.Dir))) {
		return volume.LastMount{}
	} else if mount.IsPlain {
		mount.By = p.mount().By
	}
	return mount
}

// withGroupForTags adds the instance's auto-scaling group, unless the tags already tell of this very mount, and only a new host of a script could have another group.
func (m *Machine) withGroupForTags(ctx context.Context, p MountPlan, mount volume.LastMount, v volume.Volume, before host.LastVolume) (volume.LastMount, error) {
	was := v.Tags.LastMount()
	isRepeat := before.Volume == v.ID || p.request.Create == nil || was.Template != ""
	if isRepeat && was.Is(mount) && !was.IsPlain && v.HasBeenMounted() && p.request.Confirm == "" {
		return mount, nil
	}
	return m.inGroup(ctx, mount)
}

// followsScript is for a script that creates in a command of its own. It reports whether that has been edited to the
// volume's new name or, in its auto-scaling group and on a host that has not had the volume, to another directory.
func (m *Machine) followsScript(v volume.Volume, mount volume.LastMount) bool {
	was := v.Tags.LastMount()
	isRenamed := was.On == mount.On && was.By != mount.By && v.Name() != ""
	isOnNewDir := was.On != mount.On && was.By == mount.By && was.IsOfSameGroup(mount) && m.host.LastUnder(v.Name()).Volume == ""
	return was.By != "" && was.Template == "" && !was.IsPlain && (isRenamed || isOnNewDir)
}

func (m *Machine) tagMount(ctx context.Context, v volume.Volume, mount volume.LastMount, notBefore time.Time) {
	if err := m.Cloud.RecordMount(ctx, v, mount, notBefore); ebs.IgnoreIAMDenial(err) != nil {
		progress.Notef(ctx, "the tags of %s do not tell later hosts of this mount, so run this again: %v", v.ID, err)
	}
}

// isLeftToPlainMounts reports whether nothing else tells later hosts where the volume has been, and neither Kubernetes nor a person has a say in that.
func isLeftToPlainMounts(v volume.Volume) bool {
	last := v.Tags.LastMount()
	return (last.By == "" || last.IsPlain) && !v.IsRetiredByHand() && !v.IsProvisioned()
}
