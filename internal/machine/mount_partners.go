package machine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// Each line of a script runs alone. The host's records tell which volumes its other lines have mounted.

// partnersOf returns the volumes that this host writes to on other directories than the given one.
func (m *Machine) partnersOf(ctx context.Context, r MountRequest, own volume.ID) ([]stale.Partner, error) {
	there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
	others := m.host.Written()
	for _, claimed := range r.Claimed {
		others = append(others, host.LastVolume{Dir: claimed.Dir, Volume: claimed.Volume})
	}
	others = slices.DeleteFunc(others, func(other host.LastVolume) bool {
		return other.Dir == there.Path || other.Volume == own || other.Volume == ""
	})
	partners := make([]stale.Partner, len(others))
	var reads errgroup.Group
	for i, other := range others {
		reads.Go(func() (err error) {
			partners[i].Volume, err = m.Cloud.Volume(ctx, other.Volume)
			return problem.NotFound.Ignore(err)
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(partners, func(p stale.Partner) bool { return p.ID == "" || p.IsRetired() }), err
}

// checkFitsPartners is for a volume that is new to its directory, and has no ID if it is still to be restored. The caller adds the remedy.
func (m *Machine) checkFitsPartners(ctx context.Context, r MountRequest, v volume.Volume) error {
	partners, err := m.partnersOf(ctx, r, v.ID)
	if err != nil || len(partners) == 0 || !r.Stage.IsWritable() {
		return err
	}
	j := stale.Joining{Volume: v, Partners: partners}
	// One line may restore its volume after another has mounted its own, unless this directory has had a volume since that was made.
	had := time.UnixMilli(m.host.LastOn(r.Stage.Dir).Created)
	if !slices.ContainsFunc(partners, func(p stale.Partner) bool { return !p.Source.IsBlank() && had.After(p.Created) }) {
		self, err := m.describeSelf(ctx)
		if j.Began = self.Launched; err != nil {
			return err
		}
	}
	return stale.CheckFitsPartners(ctx, m.Cloud, j)
}

// tagPartners has the tags of a volume and of its partners name each other. A name counts only if a script or a claim keeps it on its directory.
func (m *Machine) tagPartners(ctx context.Context, r MountRequest, v volume.Volume, isOfScript bool) error {
	partners, err := m.partnersOf(ctx, r, v.ID)
	all := []volume.Volume{v}
	for _, p := range partners {
		if p.Tags.LastMount().By != "" {
			all = append(all, p.Volume)
		}
	}
	if err != nil || len(all) == 1 {
		return err
	} else if all, err = stale.WithoutCopiesOfEachOther(ctx, m.Cloud, all); err != nil || !slices.ContainsFunc(all, volume.HasID(v.ID)) {
		return err
	}
	var writes errgroup.Group
	var others []volume.MountKey
	for _, other := range all[1:] {
		withName := isOfScript && !other.Tags.LastMount().IsPlain
		others = append(others, keysOf(other, withName)...)
		writes.Go(func() error { _, err := m.Cloud.RecordMountedWith(ctx, other, keysOf(v, withName)); return err })
	}
	writes.Go(func() error { _, err := m.Cloud.RecordMountedWith(ctx, v, others); return err })
	return writes.Wait()
}

func keysOf(v volume.Volume, withName bool) []volume.MountKey {
	if withName && v.Name() != "" {
		return []volume.MountKey{volume.KeyOfName(v.Name()), volume.KeyOfVolume(v.ID)}
	}
	return []volume.MountKey{volume.KeyOfVolume(v.ID)}
}
