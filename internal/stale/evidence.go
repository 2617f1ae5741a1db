package stale

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// evidence is what EC2 shows. It has no snapshots if IAM denies the look-up, since a mount needs no permission for those.
type evidence struct {
	// volumes and snapshots are all that the searches have found. Each rule picks those that concern it.
	volumes   []volume.Volume
	snapshots []volume.Snapshot
	origin    Origin
	// unused are the volumes that the match would displace, and that nobody needs.
	unused []volume.ID
	// unusedOriginal is what [facts.gatherOriginal] has found.
	unusedOriginal volume.Volume
	// seed exists under other tags, and only gave the query's data its first contents.
	seed volume.ID
	// givingWay are the service's earlier volumes that are attached, and yet unused.
	givingWay []volume.ID
	// servingOthers are those of [facts.earlierVolumes] that are no longer this service's.
	servingOthers []volume.ID
}

// An Origin is where a restore or a clone came from.
type Origin struct {
	// Volume is empty if there is none, or IAM denies the look-up.
	Volume volume.ID
	// Snapshot is zero unless it could be read.
	Snapshot volume.Snapshot
}

// Unknown stands for the volume of a snapshot that has been deleted, or is a copy of another.
const Unknown volume.ID = "unknown"

// ReadOrigin reads the snapshot that a volume was restored from.
func ReadOrigin(ctx context.Context, cloud provision.Reader, v volume.Volume) (Origin, error) {
	if v.Source.Snapshot == "" {
		return Origin{Volume: v.Source.Volume}, nil
	}
	switch source, err := cloud.Snapshot(ctx, v.Source.Snapshot); {
	case err != nil && len(v.Ancestors()) > 0:
		return Origin{Volume: v.Ancestors()[0]}, nil
	case problem.KindOf(err) == problem.NotFound, source.IsCopy():
		return Origin{Unknown, source}, nil
	default:
		return Origin{source.Volume, source}, ebs.IgnoreIAMDenial(err)
	}
}

// readTagged finds the volumes and the snapshots that have a tag, with any value.
func readTagged(ctx context.Context, cloud *provision.Service, key string) (e evidence, _ error) {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		e.volumes, err = cloud.Find(ctx, volume.Selector{TagKeys: []string{key}})
		return err
	})
	reads.Go(func() (err error) {
		e.snapshots, err = cloud.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{key}})
		return ebs.IgnoreIAMDenial(err)
	})
	err := reads.Wait()
	return e, err
}

// gather makes one round of searches. Only what those show of other volumes leads to further reads.
func (f *facts) gather(ctx context.Context, cloud *provision.Service) error {
	var reads errgroup.Group
	reads.Go(func() (err error) { f.volumes, err = cloud.Find(ctx, f.volumeSearches()...); return err })
	reads.Go(func() (err error) {
		f.snapshots, err = cloud.FindSnapshots(ctx, f.snapshotSearches()...)
		return ebs.IgnoreIAMDenial(err)
	})
	if f.mayBeSeed() || f.mayBeOldDrill() || !f.Record.IsOwn && (f.isUnchosenCopy() && (f.Query.ID == "" || f.heedsSwitchover()) || f.hasHistory() && f.isNew() || f.replacesRecorded()) {
		reads.Go(func() (err error) { f.origin, err = ReadOrigin(ctx, cloud, f.Volume); return err })
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	f.volumes = slices.DeleteFunc(f.volumes, func(v volume.Volume) bool { return slices.Contains(f.successors, v.ID) })
	f.snapshots = slices.DeleteFunc(f.snapshots, func(s volume.Snapshot) bool { return slices.Contains(f.successors, s.Volume) })
	return cmp.Or(f.gatherOriginal(ctx, cloud), f.gatherUntagged(ctx, cloud), f.gatherUnused(ctx, cloud), f.gatherSeed(ctx, cloud), f.gatherGivingWay(ctx, cloud), f.gatherServingOthers(ctx, cloud))
}

func (m Match) volumeSearches() (searches []volume.Selector) {
	if m.heedsSwitchover() {
		searches = append(searches, volume.Selector{TagKeys: []string{volume.TagSwitchover}})
	}
	if m.hasHistory() {
		searches = append(searches, provision.LastMountedBy(m.Mount))
	}
	if m.Query.ID != "" {
		searches = append(searches, volume.Selector{TagKeys: []string{volume.TagReplaces}})
	}
	if m.mayDisplace() && m.isOutOfPlace() || m.mayBeSeed() || m.mayBeOldDrill() {
		searches = append(searches, provision.LastMountedOn(m.Mount))
	}
	return searches
}

func (m Match) snapshotSearches() (searches []volume.SnapshotSelector) {
	if m.heedsSwitchover() {
		searches = append(searches, volume.SnapshotSelector{TagKeys: []string{volume.TagSwitchover}})
	}
	if m.mayBeOldCopy() || m.mayBeSeed() && m.Query.ID == "" || m.hasHistory() && m.isNew() && m.isFromElsewhere() {
		searches = append(searches, m.Query.Backups()...)
	} else if m.hasHistory() {
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedBy(m.Mount).Tags})
		if _, name := m.Query.NameToCreate(); m.isNew() && m.Volume.Tags[volume.TagCreatedBy] == "" {
			searches = append(searches, volume.SnapshotSelector{Tags: volume.Tags{volume.TagSnapshotOf: name}}, volume.SnapshotSelector{Tags: volume.Named(cmp.Or(m.Volume.Name(), name)).Tags})
		}
	}
	if m.Query.ID != "" {
		searches = append(searches, m.Volume.SuccessorsSnapshots())
	}
	if name := m.Volume.Name(); m.mayBeSeed() && name != "" {
		searches = append(searches, volume.SnapshotsOfName(name, volume.Named(name))...)
		searches = append(searches, volume.SnapshotSelector{Tags: volume.Named(name).Tags})
	} else if m.mayBeSeed() && m.Query.ID != "" {
		searches = append(searches, volume.SnapshotSelector{Volume: m.Volume.ID})
	}
	if m.mayPredateAnEdit() || m.mayBeSeed() || m.mayBeOldDrill() || m.mayDisplaceLost() {
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedOn(m.Mount).Tags})
	}
	return searches
}

// gatherUntagged adds the newest snapshots of the volumes that matter, since another tool's may have no tags.
func (f *facts) gatherUntagged(ctx context.Context, cloud *provision.Service) error {
	ids := []volume.ID{f.unusedOriginal.ID}
	if f.replacesRecorded() {
		ids = append(ids, f.Record.Volume)
	}
	if other := newest(f.snapshots, func(s volume.Snapshot) bool { return s.Volume != f.Volume.ID && s.IsBackupOf(f.Query) }); other.ID != "" && f.Query.ID == "" && (f.isNew() || f.mayBeOldCopy()) {
		ids = append(ids, f.Volume.ID, other.Volume, f.origin.Volume)
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if id == "" || id == Unknown || (volume.Snapshot{Volume: id}).IsCopy() {
			continue
		}
		latest, err := cloud.LastSnapshotOf(ctx, id)
		if err != nil {
			return ebs.IgnoreIAMDenial(err)
		}
		f.snapshots = append(f.snapshots, latest)
	}
	return nil
}

func (f *facts) gatherUnused(ctx context.Context, cloud *provision.Service) (err error) {
	if f.IsMounted {
		return nil
	} else if f.IsUnused == nil {
		f.unused, err = f.site().unusedAmong(ctx, cloud, f.displaced(), func(volume.Volume) bool { return true })
		return err
	}
	for _, own := range f.displaced() {
		if unused, err := f.IsUnused(own); err != nil {
			return err
		} else if unused {
			f.unused = append(f.unused, own.ID)
			break // one is enough for a refusal
		}
	}
	return nil
}

func (f *facts) gatherSeed(ctx context.Context, cloud *provision.Service) error {
	later := f.laterSnapshotOfSameData()
	if later.ID == "" {
		return nil
	}
	// A read that shows it as a match is older than the search, which has missed it.
	other, err := cloud.Volume(ctx, later.Volume)
	if err == nil && !f.Query.Matches(other) && !f.hasUsed(other.Tags) {
		f.seed = other.ID
	}
	return problem.NotFound.Ignore(err)
}
