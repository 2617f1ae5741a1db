package stale

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database may span several volumes. So a restore is mounted beside a volume that its data was backed up
// with only if the two have been together since, or both are restores of one instant that start together.

// A Partner is a volume that the host writes to, or is about to, on another directory.
type Partner struct {
	volume.Volume
	// IsOfSameService says that one service is known to write to both. Otherwise only snapshots of one instant tell.
	IsOfSameService bool
}

// A Joining is a volume that is new to a host. It has no ID if it is still to be restored.
type Joining struct {
	Volume   volume.Volume
	Partners []Partner
	// Began is when this recovery began, if it may have mounted one restore before it made the next.
	Began time.Time
	// OnlyIfCopy leaves it to a partner that is a restore to check for itself.
	OnlyIfCopy bool
}

// A part is a volume, and what it has of earlier ones.
type part struct {
	volume.Volume
	// ids are its own and those that Berth has replaced by it. lineage adds all whose data it began with.
	ids, lineage []volume.ID
	// isCopy says that the first of those was a restore or a clone, which was made at created, from source if that can be read.
	isCopy  bool
	created time.Time
	source  volume.Snapshot
	// isOfUnknownData says that the snapshot has been deleted, and no tag tells whose it was.
	isOfUnknownData bool
}

func idsOf(v volume.Volume) []volume.ID {
	if v.Attempt() == "" {
		return []volume.ID{v.ID}
	}
	return append(v.Predecessors(), v.ID)
}

func readPart(ctx context.Context, cloud provision.Reader, v volume.Volume) (part, error) {
	first, err := firstOfLine(ctx, cloud, v)
	if err != nil {
		return part{}, err
	}
	origin, err := ReadOrigin(ctx, cloud, first)
	if err != nil {
		return part{}, err
	}
	earlier, err := lineageOf(ctx, cloud, origin)
	lineage := slices.Concat(idsOf(v), v.Ancestors(), earlier)
	return part{
		Volume: v, ids: idsOf(v), lineage: slices.DeleteFunc(lineage, func(id volume.ID) bool { return id == "" || id == Unknown }),
		isCopy: !first.Source.IsBlank() && first.Attempt() == "", created: first.Created, source: origin.Snapshot,
		isOfUnknownData: origin.Volume == Unknown && origin.Snapshot.ID == "",
	}, err
}

// lineageOf follows each snapshot to the one that its volume was restored from, as far as they tell.
func lineageOf(ctx context.Context, cloud provision.Reader, origin Origin) (ids []volume.ID, err error) {
	for err == nil && origin.Volume != "" && !slices.Contains(ids, origin.Volume) {
		ids = slices.Concat(ids, []volume.ID{origin.Volume}, origin.Snapshot.CopiedVolumes())
		ancestors := origin.Snapshot.Lineage()
		if origin, err = ReadOrigin(ctx, cloud, origin.Snapshot.Original()); origin.Snapshot.ID == "" {
			ids = append(ids, ancestors...)
		}
	}
	return ids, err
}

// CheckFitsPartners fails if the volume and a partner have one database's data from different instants. The caller adds the remedy.
func CheckFitsPartners(ctx context.Context, cloud *provision.Service, j Joining) error {
	v := j.Volume
	for _, partner := range j.Partners {
		mayBeCopy := !v.Source.IsBlank() || !partner.Source.IsBlank() && !j.OnlyIfCopy
		if !mayBeCopy || v.Tags.WereMountedWith(idsOf(partner.Volume)...) && partner.Tags.WereMountedWith(idsOf(v)...) {
			continue
		}
		own, err := readPart(ctx, cloud, v)
		if err != nil {
			return err
		}
		other, err := readPart(ctx, cloud, partner.Volume)
		if err == nil {
			err = j.checkCopy(ctx, cloud, own, other, partner.IsOfSameService)
		}
		if err == nil && !j.OnlyIfCopy {
			err = j.checkCopy(ctx, cloud, other, own, partner.IsOfSameService)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j Joining) checkCopy(ctx context.Context, cloud *provision.Service, restored, other part, isOfSameService bool) error {
	if !restored.isCopy || restored.hasBeenWith(other) || j.startsWith(restored, other) || restored.isBesideItsOriginal(j.volumes()) {
		return nil
	}
	var searches []volume.SnapshotSelector
	for _, id := range slices.Concat(restored.lineage, other.lineage) {
		searches = append(searches, volume.SnapshotSelector{Volume: id})
	}
	// Another tool's restores leave no lineage. Its snapshots may have the tags of the service's mounts.
	source := restored.source
	if last := source.Tags.LastMount(); last.By != "" {
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedBy(last).Tags})
	}
	if last := other.Tags.LastMount(); last.By != "" {
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedOn(last).Tags})
	}
	snapshots, err := cloud.FindSnapshots(ctx, searches...)
	if ebs.IgnoreIAMDenial(err) != nil {
		return err
	}
	isOfLine := func(s volume.Snapshot) bool {
		return slices.Contains(restored.lineage, s.Volume) || s.Tags.LastMount().By != "" && s.Tags.LastMount().Is(source.Tags.LastMount())
	}
	isAdded := other.Source.IsBlank() && other.Created.After(source.Started)
	hadItsName := slices.Contains(other.Tags.MountedWith(), volume.KeyOfName(restored.Name()))
	isRelated := restored.isOfUnknownData && hadItsName || isOfSameService && !isAdded && (other.HasBeenMounted() || source.Tags.LastMount().By != "") ||
		slices.ContainsFunc(source.GroupVolumes(), func(id volume.ID) bool { return id != source.Volume && slices.Contains(other.lineage, id) }) ||
		wereTakenTogether(snapshots, isOfLine, func(s volume.Snapshot) bool { return !isOfLine(s) })
	wasInOriginalsPlace := func(s volume.Snapshot) bool {
		return restored.hasSnapshot(s) && !slices.ContainsFunc(snapshots, func(o volume.Snapshot) bool { return isOfLine(o) && !restored.hasSnapshot(o) && s.WasTakenWith(o) })
	}
	if !isRelated || wereTakenTogether(snapshots, wasInOriginalsPlace, other.hasSnapshot) {
		return nil
	}
	return problem.Refused.Errorf("%s is of one of a group of volumes that are backed up or used together, and %s has data from another instant", restored.describe(), other.describe())
}

func (p part) describe() string {
	switch {
	case p.ID == "":
		return p.Source.String()
	case p.isCopy && p.source.ID != "":
		return string(p.ID) + ", from " + string(p.source.ID) + ","
	}
	return string(p.ID)
}

// hasBeenWith goes by the other's tags, since a backup tool may have copied the restore's own. Those name only so many volumes.
func (p part) hasBeenWith(other part) bool {
	isFull := len(other.Tags.MountedWith()) >= volume.MaxMountedWith-1
	return other.Tags.WereMountedWith(p.ids...) && other.TagsCopiedFrom() == "" || isFull && p.HasBeenMounted() && other.HasBeenMounted()
}

// startsWith reports whether two are restores of one instant, of which neither was in use before the other was made.
func (j Joining) startsWith(a, b part) bool {
	isAheadOf := func(p, other part) bool {
		return p.WasInUseBefore(other.created) && (j.Began.IsZero() || p.WasInUseBefore(j.Began))
	}
	return b.isCopy && a.source.WasTakenWith(b.source) && !isAheadOf(a, b) && !isAheadOf(b, a)
}

// isBesideItsOriginal reports whether a restore is only there to be read from, as when a table is recovered.
func (p part) isBesideItsOriginal(all []volume.Volume) bool {
	return slices.ContainsFunc(all, func(other volume.Volume) bool {
		return other.ID != p.ID && slices.ContainsFunc(idsOf(other), func(id volume.ID) bool { return slices.Contains(p.lineage, id) })
	})
}

// WithoutCopiesOfEachOther leaves out each restore whose original is there too. That it is mounted beside the others does not show that it fits them.
func WithoutCopiesOfEachOther(ctx context.Context, cloud provision.Reader, all []volume.Volume) (kept []volume.Volume, _ error) {
	for _, v := range all {
		p, err := readPart(ctx, cloud, v)
		if err != nil {
			return nil, err
		} else if !p.isBesideItsOriginal(all) {
			kept = append(kept, v)
		}
	}
	return kept, nil
}

func (j Joining) volumes() []volume.Volume {
	all := []volume.Volume{j.Volume}
	for _, partner := range j.Partners {
		all = append(all, partner.Volume)
	}
	return all
}

func (p part) hasSnapshot(s volume.Snapshot) bool { return slices.Contains(p.ids, s.Volume) }

// wereTakenTogether reports whether a snapshot that passes the first test is of one instant with another that passes the second.
func wereTakenTogether(all []volume.Snapshot, first, second func(volume.Snapshot) bool) bool {
	others := slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool { return !second(s) })
	return slices.ContainsFunc(all, func(s volume.Snapshot) bool { return first(s) && slices.ContainsFunc(others, s.WasTakenWith) })
}
