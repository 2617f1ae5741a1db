package stale

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// If one of a database's volumes is lost and has no snapshot, the others' tags show that it had data.

// A Candidate is a volume that nothing has mounted, as a query asks for it. It has no ID if it is still to be created.
type Candidate struct {
	Volume   volume.Volume
	Query    volume.Query
	Dir      string
	Instance volume.InstanceID
	// IsEmpty says that the volume is known to have no files, so that it cannot be the one that had the data.
	IsEmpty bool
	// Beside are the mounts of the host's other claims.
	Beside []volume.LastMount
}

// WhyDataIsMissing is empty unless a volume or a snapshot survives that an earlier host had beside the query, with other data than the candidate has.
func WhyDataIsMissing(ctx context.Context, cloud *provision.Service, c Candidate) (string, error) {
	if c.Volume.HasBeenMounted() {
		return "", nil
	}
	l, err := readChain(ctx, cloud, c.Volume)
	v := l.first
	if err != nil || v.HasBeenMounted() || v.Attempt() != "" || v.Tags.WereMountedBy(c.Query) && v.TagsCopiedFrom() == "" {
		return "", err
	}
	var e evidence
	var origin Origin
	var reads errgroup.Group
	reads.Go(func() (err error) { e, err = readTagged(ctx, cloud, volume.TagMountedWith); return err })
	reads.Go(func() (err error) { origin, err = ReadOrigin(ctx, cloud, v); return err })
	if err := reads.Wait(); err != nil {
		return "", err
	}
	e.origin = origin
	return c.judge(v, e), nil
}

// judge is given the first volume of the candidate's line.
func (c Candidate) judge(v volume.Volume, e evidence) string {
	source := e.origin.Snapshot
	if isUntold := !v.Source.IsBlank() && e.origin.Volume == "" || source.IsCopy() && source.IsBackupOf(c.Query); isUntold {
		return ""
	}
	lineage := slices.Concat(idsOf(c.Volume), []volume.ID{e.origin.Volume}, v.Ancestors(), source.Lineage(), source.CopiedVolumes())
	if c.IsEmpty {
		lineage = nil
	}
	why := "it was on an earlier host"
	if i := slices.IndexFunc(e.volumes, func(own volume.Volume) bool {
		return own.Tags.WereMountedBy(c.Query) && own.HasBeenMounted() && !own.IsRetired()
	}); i >= 0 {
		why = fmt.Sprintf("it had %s on an earlier host", e.volumes[i].ID)
	}
	why += ", and a directory beside it still has its data, on "
	survivors := slices.DeleteFunc(slices.Clone(e.volumes), func(other volume.Volume) bool { return !c.wasBeside(other) })
	if slices.ContainsFunc(survivors, func(other volume.Volume) bool { return other.Tags.WereMountedWith(lineage...) }) {
		return ""
	} else if len(survivors) > 0 {
		return why + string(survivors[0].ID)
	}
	if s := newest(e.snapshots, func(s volume.Snapshot) bool { return c.wasBeside(s.Original()) }); s.ID != "" && !s.Tags.WereMountedWith(lineage...) {
		return why + string(s.ID)
	}
	return ""
}

// wasBeside reports whether another volume's tags name the query. Every member of a cluster may have an ID on
// one directory, and even one name. So for an ID, that volume must not be another instance's.
func (c Candidate) wasBeside(other volume.Volume) bool {
	last, keys := other.Tags.LastMount(), other.Tags.MountedWith()
	namesQuery := slices.Contains(keys, volume.KeyOfClaim(c.Query, c.Dir))
	if c.Query.ID != "" {
		_, isHere := other.AttachmentTo(c.Instance)
		isOfHost := isHere || slices.ContainsFunc(c.Beside, func(mount volume.LastMount) bool {
			return mount.By == last.By || mount.By == volume.Digest(volume.Query{ID: other.ID})
		})
		namesQuery = (isHere || len(other.Attachments) == 0) && (namesQuery && isOfHost || slices.Contains(keys, volume.KeyOfName(c.Volume.Name())))
	}
	return namesQuery && last.By != "" && other.ID != c.Volume.ID && !other.IsRetired()
}
