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

// A part is a partner, and what it has of earlier volumes.
type part struct {
	Partner
	// ids are its own and those that Berth has replaced by it. lineage adds all whose data it began with.
	ids, lineage []volume.ID
	// isCopy says that the first of those was a restore or a clone, which was made at created, from source if that can be read.
	isCopy  bool
	created time.Time
	source  volume.Snapshot
	// sourceTags tell which volumes the source's had beside it.
	sourceTags volume.Tags
	// attempt is set if berth restore has made one of them, which then stands for the first.
	attempt volume.AttemptID
}

func idsOf(v volume.Volume) []volume.ID {
	if v.Attempt() == "" {
		return []volume.ID{v.ID}
	}
	return append(v.Predecessors(), v.ID)
}

func readPart(ctx context.Context, cloud *provision.Service, p Partner) (part, error) {
	l, err := readChain(ctx, cloud, p.Volume)
	if err != nil {
		return part{}, err
	}
	first := l.first
	origin, err := ReadOrigin(ctx, cloud, first)
	if err != nil {
		return part{}, err
	}
	earlier, err := lineageOf(ctx, cloud, origin)
	lineage := slices.DeleteFunc(slices.Concat(idsOf(p.Volume), p.Ancestors(), earlier), func(id volume.ID) bool { return id == "" || id == Unknown })
	read := part{
		Partner: p, ids: idsOf(p.Volume), lineage: lineage,
		isCopy: !first.Source.IsBlank() && (first.Attempt() == "" || first.CopiedFrom() != ""), created: first.Created, source: origin.Snapshot,
	}
	// berth restore has asked about the partners that it could see. The tags that showed those also name this one's predecessors, and so let it pass.
	successor, source := l.lastRestore, l.restoredFrom
	isOfUnusedCopy := read.isCopy && successor.ID != first.ID && !source.Original().HasBeenMounted() && source.Original().WrittenOn == ""
	if source.ID != "" && !isOfUnusedCopy {
		read.isCopy, read.created, read.source, read.attempt = true, successor.Created, source, successor.Attempt()
	}
	if err == nil {
		read.sourceTags, err = tagsWithPartners(ctx, cloud, read.source)
	}
	return read, err
}

// tagsWithPartners returns a snapshot's tags. If those name no partner, as when another tool has taken it, its volume's stand in, or another snapshot's of that.
func tagsWithPartners(ctx context.Context, cloud *provision.Service, s volume.Snapshot) (volume.Tags, error) {
	if s.ID == "" || s.IsCopy() || len(s.Tags.MountedWith()) > 0 {
		return s.Tags, nil
	}
	v, err := cloud.Volume(ctx, s.Volume)
	if problem.NotFound.Ignore(err) != nil || len(v.Tags.MountedWith()) > 0 {
		return v.Tags, err
	}
	other, err := cloud.NewestSnapshot(ctx, volume.SnapshotSelector{Volume: s.Volume, TagKeys: []string{volume.TagMountedWith}})
	return other.Tags, ebs.IgnoreIAMDenial(err)
}

// isReplacement reports whether berth restore has put the volume in the place of the one whose data it has.
func (p part) isReplacement() bool { return p.attempt != "" && slices.Contains(p.ids, p.source.Volume) }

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

func (p part) describe() string {
	switch {
	case p.ID == "":
		return p.Source.String()
	case p.isCopy && p.source.ID != "":
		return string(p.ID) + ", from " + string(p.source.ID) + ","
	}
	return string(p.ID)
}

// hasDataOf reports whether the lineage has another volume, or one that Berth has replaced by that.
func (p part) hasDataOf(other volume.Volume) bool {
	return slices.ContainsFunc(idsOf(other), func(id volume.ID) bool { return slices.Contains(p.lineage, id) })
}

// hasBeenWith goes by the other's tags, since a backup tool may have copied the restore's own.
func (p part) hasBeenWith(other part) bool {
	return other.Tags.WereMountedWith(p.ids...) && other.TagsCopiedFrom() == ""
}

// wasUsedWith reports whether the data that a restore began as has been mounted beside the other's. If that data is not known, its claim or its name stands for it.
func (p part) wasUsedWith(other part) bool {
	return other.Tags.WereMountedWith(p.lineage...) || p.sourceTags.WereMountedWith(other.lineage...) || (p.source.ID == "" || p.source.IsCopy()) && other.Tags.LastMountedWith(p.Key) != ""
}

// isOnlyLookedAt reports whether a restore is only there to be read from, as when a table is recovered.
func (p part) isOnlyLookedAt(all []Partner) bool {
	if !p.isCopy || p.isReplacement() && p.CopiedFrom() == "" || p.source.WasOn(p.Dir) {
		return false
	}
	originals := slices.DeleteFunc(slices.Clone(all), func(other Partner) bool { return other.ID == p.ID || other.IsUnmounted || !p.hasDataOf(other.Volume) })
	if len(originals) > 0 {
		return slices.ContainsFunc(originals, func(original Partner) bool { return original.isWhereItWas(p.source) })
	}
	name, tellsDir := p.source.LikelyVolumeName(), p.source.Tags.LastMount().On != "" || p.source.Original().WrittenOn != ""
	return p.IsPlain && tellsDir && name != "" && name != p.Name()
}

// isWhereItWas reports whether the volume is on the directory that its data had when a snapshot was taken.
// The tags of the volume's own snapshot do not show that, since they follow a later change of directory.
func (p Partner) isWhereItWas(s volume.Snapshot) bool {
	if on := s.Original().WrittenOn; on != "" {
		return on == volume.KeyOfDir(p.Dir)
	}
	return s.Volume != p.ID && s.WasOn(p.Dir) || p.Tags.LastMount().On == p.Dir && !p.MountedSince().After(s.Started)
}

// searches pick the snapshots of the lineage. Another tool's restores leave none, but its snapshots may have the given tags of a mount.
func (p part) searches(tags volume.Tags) (searches []volume.SnapshotSelector) {
	for _, id := range p.lineage {
		searches = append(searches, volume.SnapshotSelector{Volume: id})
	}
	if last := tags.LastMount(); last.By != "" {
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedBy(last).Tags})
	}
	return searches
}

// mayHave reports whether a snapshot is of the lineage, or of a volume that was asked for in the same way.
func (p part) mayHave(s volume.Snapshot) bool {
	by := p.Tags.LastMount().By
	return slices.Contains(p.lineage, s.Volume) || by != "" && by == s.Tags.LastMount().By
}

// showsInService reports whether Berth took the snapshot while it had this volume on its directory for writing.
func (p part) showsInService(s volume.Snapshot) bool {
	return slices.Contains(p.ids, s.Volume) && s.Original().WrittenOn == volume.KeyOfDir(p.Dir)
}
