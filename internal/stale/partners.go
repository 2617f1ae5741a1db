package stale

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database may span several volumes. So a restore is mounted beside a volume that its data was backed up or
// used with only if the two have been together since, or both are restores of one instant that start together.

// A Partner is a volume that the host writes to, or is about to.
type Partner struct {
	volume.Volume
	Dir string
	// Key stands for its claim or its name in the others' tags.
	Key volume.MountKey
	// IsPlain says that no claim or script is known to keep it there.
	IsPlain bool
	// IsUnmounted says that only a record has it there.
	IsUnmounted bool
	Relation    Relation
}

// A Relation is what an agent's file says of a partner and the joining volume.
type Relation int

// The relations.
const (
	// Unstated volumes belong together if they have been mounted or backed up together.
	Unstated Relation = iota
	// SameService volumes always do.
	SameService
	// OtherService volumes do only if they have been backed up together.
	OtherService
)

// A Joining is a volume that is about to be mounted beside others. It has no ID if it is still to be restored.
type Joining struct {
	Partner
	Partners []Partner
	// Began is when this recovery began, since it may mount one restore before it makes the next.
	Began time.Time
	// Last is the volume that the host has had on the directory.
	Last volume.ID
	// IsInPool says that it is one of several matches, of which any would do.
	IsInPool bool
}

// CheckFitsPartners fails if the volume and a partner have one database's data from different instants. The caller adds the remedy.
func CheckFitsPartners(ctx context.Context, cloud *provision.Service, j Joining) error {
	all := append(slices.Clip(j.Partners), j.Partner)
	readOwn := sync.OnceValues(func() (part, error) { return readPart(ctx, cloud, j.Partner) })
	for _, partner := range j.Partners {
		haveBeenTogether := j.Tags.WereMountedWith(idsOf(partner.Volume)...) && partner.Tags.WereMountedWith(idsOf(j.Volume)...)
		if j.Source.IsBlank() && partner.Source.IsBlank() || haveBeenTogether {
			continue
		}
		own, err := readOwn()
		if err != nil {
			return err
		}
		other, err := readPart(ctx, cloud, partner)
		if err != nil {
			return err
		} else if own.isOnlyLookedAt(all) || other.isOnlyLookedAt(all) {
			continue
		}
		if isTogether, err := j.startTogether(ctx, cloud, own, other); err != nil {
			return err
		} else if isTogether {
			continue
		}
		if err := cmp.Or(checkCopy(ctx, cloud, own, other, partner.Relation), checkCopy(ctx, cloud, other, own, partner.Relation)); err != nil {
			return err
		}
	}
	return nil
}

// startTogether reports whether two are restores of one instant, of which neither has been in use without the other.
func (j Joining) startTogether(ctx context.Context, cloud *provision.Service, a, b part) (bool, error) {
	if isOneAttempt := a.attempt != "" && a.attempt == b.attempt; isOneAttempt || a.isReplacement() || b.isReplacement() {
		return isOneAttempt, nil
	} else if !a.isCopy || !b.isCopy || !a.source.WasTakenWith(b.source) {
		return false, nil
	}
	restores, err := cloud.Find(ctx, volume.Selector{RestoresOf: []volume.SnapshotID{a.source.ID, b.source.ID}})
	isAheadOf := func(p, other part) bool {
		last := p.Tags.LastMountedWith(other.Key)
		hasHadNamesake := last != "" && !slices.ContainsFunc(other.lineage, func(id volume.ID) bool { return volume.KeyOfVolume(id) == last })
		hasHadTwin := slices.ContainsFunc(restores, func(twin volume.Volume) bool {
			return twin.Source.Snapshot == other.source.ID && !slices.Contains(other.ids, twin.ID) && p.Tags.WereMountedWith(twin.ID)
		})
		seen := p.AsSeenFrom(p.Dir)
		isOfEarlierRecovery := seen.WasInUseBefore(j.Began) || j.Last != "" && p.Tags.WereMountedWith(j.Last)
		return hasHadNamesake || hasHadTwin || seen.WasInUseBefore(other.created) && isOfEarlierRecovery
	}
	return !isAheadOf(a, b) && !isAheadOf(b, a), err
}

func checkCopy(ctx context.Context, cloud *provision.Service, restored, other part, relation Relation) error {
	if !restored.isCopy || restored.hasBeenWith(other) {
		return nil
	}
	source := restored.source
	searches := slices.Concat(restored.searches(source.Tags), other.searches(other.Tags))
	hasExpired := source.ID == "" && len(restored.lineage) <= 1
	if hasExpired { // it is taken for a restore of what the directory had
		searches = append(searches, volume.SnapshotSelector{Tags: provision.LastMountedOn(volume.LastMount{On: restored.Dir}).Tags})
	}
	snapshots, err := cloud.FindSnapshots(ctx, searches...)
	if ebs.IgnoreIAMDenial(err) != nil {
		return err
	}
	isOfLine := func(s volume.Snapshot) bool {
		return slices.Contains(restored.lineage, s.Volume) || hasExpired && s.WasOn(restored.Dir) || s.Tags.LastMount().By != "" && s.Tags.LastMount().Is(source.Tags.LastMount())
	}
	isOfOriginal := func(s volume.Snapshot) bool { return isOfLine(s) && !slices.Contains(restored.ids, s.Volume) }
	isAdded := other.Source.IsBlank() && other.Created.After(source.Started)
	mayBeOneService := relation != OtherService || err != nil // snapshots that cannot be read may be a group
	isRelated := relation == SameService && !isAdded || mayBeOneService && restored.wasUsedWith(other) ||
		slices.ContainsFunc(source.GroupVolumes(), func(id volume.ID) bool { return id != source.Volume && slices.Contains(other.lineage, id) }) ||
		wereTakenTogether(snapshots, isOfOriginal, func(s volume.Snapshot) bool { return !isOfLine(s) && other.mayHave(s) })
	if !isRelated || wereTakenTogether(snapshots, restored.showsInService, other.showsInService) { // IAM may deny the tags that say so
		return nil
	}
	return problem.Refused.Errorf("%s is of one of a group of volumes that are backed up or used together, and %s has data from another instant", restored.describe(), other.describe())
}

// wereTakenTogether reports whether a snapshot that passes the first test is of one instant with another that passes the second.
func wereTakenTogether(all []volume.Snapshot, first, second func(volume.Snapshot) bool) bool {
	others := slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool { return !second(s) })
	return slices.ContainsFunc(all, func(s volume.Snapshot) bool { return first(s) && slices.ContainsFunc(others, s.WasTakenWith) })
}
