package machine

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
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
	r, v, record := p.request, p.Volume, m.host.RecordOf(p.dir)
	if r.AllowInconsistent || p.isToStartEmpty() {
		return nil
	}
	last := record.Written
	if read := record.Unwritten; read.OnlyRead && !r.Stage.IsWritable() { // it vouches only for another read-only mount
		last = read
	}
	match := stale.Match{
		Volume: v, Query: r.Volume.Query(), Instance: m.Self.Instance, Mount: p.mount(), OtherPath: filepath.Clean(r.Stage.Dir), DirUse: dirUse(p, last),
		IsReadOnly: !r.Stage.IsWritable(), IsMounted: !p.attach, IsConfirmed: r.Confirm != "",
		Record: stale.Record{IsOwn: last.Volume == v.ID, IsUnchanged: last.Volume == v.ID, HadPredecessor: slices.Contains(v.Predecessors(), last.Volume)},
		Words:  stale.Words{Subject: fmt.Sprintf("the name %q", r.Volume.Name), ToConfirm: howToConfirm(v.ID), ToStartEmpty: "mount a blank volume with --assume-new"},
	}
	if match.IsConfirmed {
		return stale.Check(ctx, m.Cloud, match)
	} else if last.Unmounted && r.Create == nil { // a person is looking at one partition after another
		match.Mount.Partition = 0
	}
	if last.Volume == "" && r.Volume.Name != "" {
		match.Record.Unmounted = m.host.UnmountedLastOn(p.dir, r.Stage.Evidence)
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
	if match.Record.IsOwn {
		return stale.Check(ctx, m.Cloud, match)
	}
	// A plain mount of a volume that has served does without its group, and so without a call.
	if match.DirUse == stale.Dedicated || match.DirUse == stale.Unsure && !v.HasBeenMounted() {
		var err error
		if match.Mount, err = m.inGroup(ctx, match.Mount); err != nil {
			return err
		}
	}
	hasData := inBackground(func() error { return m.checkHasDataBesideOthers(ctx, r, v) })
	return cmp.Or(stale.Check(ctx, m.Cloud, match), hasData())
}

// isToStartEmpty reports whether a person has said that the volume is new, and nothing says otherwise.
func (p MountPlan) isToStartEmpty() bool {
	return p.Volume.Source.IsBlank() && !p.Volume.HasBeenMounted() && p.request.Stage.Format == filesystem.AssumeNew
}

// dirUse takes a directory for a service's only if a boot script names it, since people look at many volumes on one. A script may
// have several in turn too, so on a host that has a record of the directory, the volume must also come from another directory.
// A plain mount is unsure unless a person has unmounted another name there.
func dirUse(p MountPlan, last host.LastVolume) stale.DirUse {
	r, was := p.request, p.Volume.Tags.LastMount()
	isFromOtherDir := was.By != "" && was.On != p.dir && last.Volume != p.Volume.ID
	switch isScript, isNewHost := r.Create != nil, last.Volume == ""; {
	case r.Volume.Name == "" && last.Unmounted && last.Volume != p.Volume.ID, !isScript && !r.Stage.IsWritable():
		return stale.Shared
	case isScript && (isNewHost || isFromOtherDir):
		return stale.Dedicated
	case isScript || isNewHost || last.Name == r.Volume.Name || !last.Unmounted || last.Volume == p.Volume.ID:
		return stale.Unsure
	}
	return stale.Shared
}
