package machine

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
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

// A name can move to another volume between two runs of a boot script.

// checkConfirmed fails if a person has vouched for another volume than the one that is found.
func (r MountRequest) checkConfirmed(v volume.Volume) error {
	if r.Confirm == "" || r.Confirm == v.ID {
		return nil
	}
	return problem.Refused.Errorf("%q does not mean %s", r.Volume, r.Confirm).Remedyf("see berth ls; %s is for one run, so keep it out of scripts", problem.Setting("confirm"))
}

func howToConfirm(id volume.ID) string { return "run this once with --confirm " + string(id) }

// checkNotStale refuses a volume if there are signs that it is not the one with the current data.
func (m *Machine) checkNotStale(ctx context.Context, p MountPlan) error {
	r, v, last := p.request, p.Volume, m.host.LastOn(p.dir)
	isToBeFormatted := v.Source.IsBlank() && !v.HasBeenMounted() && r.Stage.Format == filesystem.AssumeNew
	if r.Confirm != "" || isToBeFormatted {
		return nil
	}
	if last.OnlyRead && r.Stage.IsWritable() || last.OnlyAwaited && last.Volume == v.ID { // neither a look nor a wait vouches for it
		last = host.LastVolume{}
	}
	match := stale.Match{
		Volume: v, Query: r.Volume.Query(), Instance: m.Self.Instance, Mount: p.mount(), OtherPath: filepath.Clean(r.Stage.Dir), DirUse: dirUse(p, last),
		IsReadOnly: !r.Stage.IsWritable(), IsMounted: !p.attach,
		Record: stale.Record{IsOwn: last.Volume == v.ID, IsUnchanged: last.Volume == v.ID},
		Words:  stale.Words{Subject: fmt.Sprintf("the name %q", r.Volume.Name), ToConfirm: howToConfirm(v.ID), ToStartEmpty: "mount a blank volume with --assume-new"},
	}
	if last.Unmounted && r.Create == nil { // a person is looking at one partition after another
		match.Mount.Partition = 0
	}
	if last.Volume == "" && p.here.State == "" && r.Volume.Name != "" {
		match.Record.Unmounted = m.host.UnmountedLastOn(p.dir)
	}
	// While the last volume exists, a person has moved its name on purpose, and has had to unmount the directory.
	isByNewID := r.Volume.Name == "" && r.Stage.IsWritable() && cmp.Or(string(last.Expected()), last.Name) != "" && last.Name == v.Name() // as Terraform passes one on
	if (last.Name != "" && last.Name == r.Volume.Name || isByNewID) && last.Volume != v.ID && !slices.Contains(v.Predecessors(), last.Volume) {
		if _, err := m.Cloud.Volume(ctx, last.Volume); problem.KindOf(err) == problem.NotFound {
			match.Record.Volume, match.Record.Created = last.Volume, time.UnixMilli(last.Created)
			if isByNewID {
				match.DirUse, match.Record.IsEdited = stale.Unsure, true
			}
		} else if err != nil {
			return err
		}
	}
	return stale.Check(ctx, m.Cloud, match)
}

// dirUse takes a directory for a service's only if a boot script names it, since people look at many volumes on one. A script may
// have several in turn too, so on a host that has a record of the directory, the volume must also come from another directory.
func dirUse(p MountPlan, last host.LastVolume) stale.DirUse {
	r, was := p.request, p.Volume.Tags.LastMount()
	isFromOtherDir := was.By != "" && was.On != p.dir && last.Volume != p.Volume.ID
	switch isScript, isNewHost := r.Create != nil, last.Volume == ""; {
	case r.Volume.Name == "" && !isNewHost, !isScript && !r.Stage.IsWritable():
		return stale.Shared
	case isScript && (isNewHost || isFromOtherDir):
		return stale.Dedicated
	case isScript || isNewHost || last.Name == r.Volume.Name:
		return stale.Unsure
	}
	return stale.Shared
}

// recordMount seals the directory, and tells this host's next boot and later hosts of the mount. Not every role may tag, so a denial is no failure.
func (m *Machine) recordMount(ctx context.Context, p MountPlan, mounted Mounted) error {
	r, v, before := p.request, mounted.Volume.AsSeenFrom(mounted.Dir), m.host.LastOn(mounted.Dir)
	query := volume.Ref{ID: v.ID, Name: cmp.Or(r.Volume.Name, v.Name())}.Query()
	mount, last := r.mountBy(query, mounted.Dir), host.LastVolumeOf(v, mounted.Dir)
	if last.OnlyRead = !r.Stage.IsWritable(); last.OnlyRead {
		m.host.SealUnder(ctx, last)
		return nil
	}
	// A script may create and mount in one command or in two. Any other mount may be only a look at the volume.
	isFirstEver := mounted.Did(host.Format) || v.MayBeUnused() && v.Tags.LastMount().By == ""
	isOfScript := (r.Create != nil || isFirstEver) && !v.Tags.LastMount().IsUnrelatedTo(mount)
	isConfirmed := r.Confirm != ""

	change := stale.Change{At: time.Now(), Confirmed: isConfirmed, Afresh: r.Stage.Format == filesystem.AssumeNew && mounted.Did(host.Format)}
	if before.MountKey != "" || last.MountKey != "" || slices.Contains(v.Ancestors(), before.Volume) {
		change.Left, change.LeftMount = before.Volume, before.MountKey
	}
	inGroup := mount
	if isNewToDir := v.HasBeenMounted() && v.Tags.LastMount().On != mounted.Dir; isNewToDir && before.Volume == "" { // it may take over from the group's volume
		inGroup = m.withGroup(ctx, mount)
	}
	if err := stale.RecordSwitchover(ctx, m.Cloud, stale.Mounted{
		Volume: v, Query: query, Mount: inGroup, Instance: m.Self.Instance, Change: change,
		IsService: r.Volume.Name != "" || before.Volume == "", MayBeInTurn: mounted.Did(host.Format) || v.HasBeenMounted() && last.MountKey != "",
	}); ebs.IgnoreIAMDenial(err) != nil {
		// The record keeps the volume that was left, so that a repeat tries again.
		m.host.SealUnder(ctx, host.LastVolume{Dir: mounted.Dir})
		return problem.KindOf(err).Errorf("%s is mounted on %q, but its tags do not tell later hosts of that: %w", v.ID, mounted.Dir, err).Remedyf("run this again")
	}
	if isOfScript || isConfirmed {
		last.MountKey = mount.Key()
	}
	m.host.SealUnder(ctx, last)
	var notBefore time.Time
	if isConfirmed || before.Volume != "" && before.Volume != v.ID {
		notBefore = time.Now()
	}
	if isOfScript || isConfirmed {
		if last.MountKey != before.MountKey && (!v.HasBeenMounted() || v.Tags.LastMount().Template == "") {
			mount = m.withGroup(ctx, mount)
		}
		m.tagMount(ctx, v, mount, notBefore)
	} else if isLeftToPlainMounts(v) {
		plain := m.withGroup(ctx, p.mount())
		plain.IsPlain = true
		if group := mounted.Volume.Tags.LastMount().Group; group == "" || plain.Group != "" { // a look from outside leaves a group's tags
			m.tagMount(ctx, v, plain, notBefore)
		}
	}
	return nil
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
