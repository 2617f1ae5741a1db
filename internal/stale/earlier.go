package stale

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// An earlier volume is one that the match may be taking the place of.
type earlier struct {
	volume.Volume
	// since is when it was in use, and last its newest snapshot if only snapshots show it.
	since time.Time
	last  volume.Snapshot
	// evidence follows its ID in a refusal.
	evidence string
}

// earlierVolumes returns the last volume that is known to have served, and those that may have served since.
// A backup job takes whatever has the name, so a snapshot that tells of no mount leaves that open.
func (f facts) earlierVolumes() []earlier {
	served, possible := f.earlierInSnapshots()
	for _, old := range f.volumes {
		if f.mayGiveWay(old) && !old.IsRetired() && !old.IsPending() && f.wasOfService(old) {
			served = append(served, earlier{Volume: old, since: old.MountedSince(), evidence: "was last on " + old.Tags.LastMount().On})
		}
	}
	// A volume that is made again with all its tags names the one that it stands in for.
	if id, source := f.Volume.TagsCopiedFrom(), f.origin.Snapshot; id != "" && f.hasUsed(f.Volume.Tags) && source.ID != "" && !source.IsCopy() && f.isOnlyMatch() {
		served = append(served, earlier{Volume: volume.Volume{ID: id}, since: volume.Snapshot{Volume: id, Tags: f.Volume.Tags}.MountedSince(), evidence: "has had its tags"})
	}
	isMatch := func(old earlier) bool { return f.isMatch(old.ID) }
	last := slices.MaxFunc(append(slices.DeleteFunc(append(served, f.recorded()...), isMatch), earlier{}), func(a, b earlier) int {
		return cmp.Or(a.since.Compare(b.since), a.last.Started.Compare(b.last.Started), cmp.Compare(a.ID, b.ID))
	})
	all := slices.DeleteFunc(possible, func(old earlier) bool {
		return isMatch(old) || old.ID == last.ID || !old.last.Started.After(last.since) || !old.last.Started.After(last.last.Started)
	})
	if last.ID != "" {
		all = append(all, last)
	}
	return slices.DeleteFunc(slices.Clone(all), func(old earlier) bool {
		return old.ID != last.ID && slices.ContainsFunc(all, old.wouldBeRefusedFor)
	})
}

// wouldBeRefusedFor reports whether the volume is known to have been made after another, with nothing of that one's data.
func (e earlier) wouldBeRefusedFor(other earlier) bool {
	wasThereBefore := !other.Created.IsZero() && other.Created.Before(e.Created) || other.since.Before(e.Created)
	return e.ID != other.ID && wasThereBefore && (e.Source.IsBlank() || e.Source == other.Source)
}

// earlierInSnapshots returns the volumes that only snapshots show, each once: those that have served, and those that only had the match's name.
func (f facts) earlierInSnapshots() (served, possible []earlier) {
	seen := map[volume.ID]bool{}
	all := volume.NewestFirst(f.snapshots)
	for _, last := range all {
		if last.ID == "" || seen[last.Volume] || last.IsCopy() || !last.Started.After(f.Record.ToldAt) || slices.ContainsFunc(f.volumes, volume.HasID(last.Volume)) {
			continue
		}
		seen[last.Volume] = true
		find := func(test func(volume.Snapshot) bool) (earlier, bool) {
			s := newest(all, func(s volume.Snapshot) bool { return s.Volume == last.Volume && test(s) })
			return earlier{Volume: s.Original(), since: cmp.Or(s.MountedSince(), s.Started), last: last, evidence: "has the snapshot " + last.Describe()}, s.ID != ""
		}
		if old, found := find(f.showsService); found {
			served = append(served, old)
		} else if old, found := find(f.isOfNamesake); found && f.isOnlyMatch() {
			possible = append(possible, old)
		}
	}
	return served, possible
}

func (f facts) showsService(s volume.Snapshot) bool {
	return f.wasOfService(s.Original()) || f.wasTakenOnDir(s) && f.isOnlyMatch() && f.isOfNamesake(s)
}

// wasTakenOnDir reports whether Berth had the snapshot's volume on the directory for writing. That needs no tag on the volume.
func (m Match) wasTakenOnDir(s volume.Snapshot) bool {
	on := s.Original().WrittenOn
	return on == volume.KeyOfDir(m.Mount.On) || on == volume.KeyOfDir(m.OtherPath)
}

// mayGiveWay reports whether the match could be taking the place of a volume that still exists. That may be attached, if a new instance has been given the match's ID.
func (f facts) mayGiveWay(old volume.Volume) bool {
	isOfSameMember := old.Tags.LastMount().IsOfSameGroup(f.Mount) && !isAnotherShard(old, f.Volume)
	return old.IsFree() || slices.Contains(f.givingWay, old.ID) || old.ID == f.Record.Volume || f.Query.ID != "" && (f.hasSameName(old) || isOfSameMember)
}

// recorded returns the volume that this host has had or has waited for, unless a person may have meant to leave that.
func (f facts) recorded() []earlier {
	r := f.Record
	old := earlier{Volume: volume.Volume{ID: r.Volume, Created: r.Created, Source: r.Source}, since: cmp.Or(r.MountedAt, r.Created), evidence: "this host has had on " + f.Mount.On}
	if r.Volume == "" {
		old = earlier{Volume: volume.Volume{ID: r.Awaited}, evidence: "this host has waited for"}
	}
	isFreshStart := f.Mount.Template == "" && f.Volume.Source.IsBlank() && f.Volume.Tags[volume.TagCreatedAs] != "" // by berth create
	if old.ID == "" || isFreshStart || !f.isOnlyMatch() || r.IsUnmatched && !f.predates(old.Volume) {
		return nil
	}
	return []earlier{old}
}

// wasOfService reports whether a volume's last mount was by this query, or on this directory by what the query was before an edit.
func (f facts) wasOfService(old volume.Volume) bool {
	v, last, member := f.Volume, old.Tags.LastMount(), f.Others.MemberTag
	hasSameSource := old.Source == v.Source && !last.IsOfOtherGroup(f.Mount) && !isAnotherShard(old, v)
	switch {
	case member != "" && old.Tags.Member(member) != v.Tags.Member(member), last.By == "":
		return false
	case f.hasUsed(old.Tags):
		return true
	case last.On != f.Mount.On:
		return f.Query.ID != "" && f.hasSameName(old)
	case f.Query.ID != "":
		return mayReplace(v, old, f.Mount) || f.Mount.Template != "" && hasSameSource && !v.Source.IsBlank()
	}
	wasWrittenOtherwise := f.Mount.Template != "" && last.Template != f.Mount.Template // shards share theirs
	isScriptsOwn := f.Mount.Template == "" && f.DirUse == Dedicated && f.isGroupsOwn(old) && !instanceID.MatchString(v.Name())
	return f.Query.Matches(old) || wasWrittenOtherwise && (last.IsOfSameGroup(f.Mount) || hasSameSource) || isScriptsOwn
}

func isAnotherShard(a, b volume.Volume) bool {
	areOfTwoInstances := instanceID.MatchString(a.Name()) && instanceID.MatchString(b.Name())
	return a.Name() != b.Name() && (areOfTwoInstances || volume.IsAnotherShard(a.Name(), b.Name()))
}

func (m Match) hasSameName(old volume.Volume) bool {
	return old.Name() != "" && old.Name() == m.Volume.Name() && !old.Tags.Contradict(m.Volume.UserTags())
}

// longInService is the age at which a volume that Berth has never mounted has evidently been serving by other means.
const longInService = 30 * 24 * time.Hour

// isOfNamesake reports whether a snapshot's volume had the match's name or, with none, the query's tags, and was there before it. Another tool's snapshot may tell no more.
func (f facts) isOfNamesake(s volume.Snapshot) bool {
	v, old := f.Volume, s.Original()
	isAlike := f.hasSameName(old) || v.Name()+old.Name() == "" && f.Query.ID == "" && f.Query.Matches(old)
	if s.VolumeName() != "" {
		return isAlike && v.Created.After(old.Created)
	}
	return isAlike && (s.Started.Before(v.Created) || s.Volume == f.origin.Volume) && time.Since(v.Created) < longInService
}

func (f *facts) gatherGivingWay(ctx context.Context, cloud *provision.Service) (err error) {
	f.givingWay, err = f.site().unusedAmong(ctx, cloud, f.volumes, func(old volume.Volume) bool {
		return f.mayBeSeed() && !f.isMatch(old.ID) && !f.mayGiveWay(old) && f.wasOfService(old)
	})
	return err
}

// gatherServingOthers finds the earlier volumes that only snapshots show, and that are some other service's by now.
func (f *facts) gatherServingOthers(ctx context.Context, cloud *provision.Service) error {
	if !f.mayBeSeed() {
		return nil
	}
	for _, old := range f.earlierVolumes() {
		if old.last.ID == "" {
			continue
		}
		if v, err := cloud.Volume(ctx, old.ID); problem.NotFound.Ignore(err) != nil {
			return err
		} else if err == nil && (!v.IsFree() || v.Tags.LastMount().By != "") {
			f.servingOthers = append(f.servingOthers, old.ID)
		}
	}
	return nil
}
