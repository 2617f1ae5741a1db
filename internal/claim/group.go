package claim

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A database that spans volumes starts only from snapshots of one instant. So claims that restore together use one group.

// mostGroups bounds the search for a group that suits every claim.
const mostGroups = 20

// A groupFit says whether the host's other claims have, or will have, their data from a group.
type groupFit int

const (
	hasNoOtherClaim groupFit = iota
	fitsAll                  // each has lost its volume, or has been restored from this group
	fitsNot                  // one has been restored from another snapshot, or the group has failed
	leavesOneAhead           // one still has its volume, with later data
)

// alignWithGroup returns the snapshot to restore, given the newest of the claim's volume.
func (r *Reconciler) alignWithGroup(ctx context.Context, newest volume.Snapshot) (volume.Snapshot, error) {
	if r.record.allowsInconsistent() || newest.IsCopy() {
		return newest, nil
	}
	chosen, err := r.alignWithOtherClaims(ctx, newest)
	if err != nil {
		return chosen, err
	}
	restore := volume.Volume{Source: volume.Source{Snapshot: chosen.ID}, Created: time.Now(), Tags: chosen.Original().UserTags()}
	if err = r.checkFitsPartners(ctx, restore, r.lostAt()); err == nil { // a script may have the group's other volumes
		err = stale.CheckNotRestoredAlone(ctx, r.machine.Cloud, chosen, r.view.selector, r.view.mount().On, r.view.self.ID)
	}
	if problem.KindOf(err) == problem.Refused {
		err = problem.WithRemedy(err, "%s", r.howToRestoreAlone())
	}
	return chosen, err
}

func (r *Reconciler) alignWithOtherClaims(ctx context.Context, newest volume.Snapshot) (volume.Snapshot, error) {
	if len(r.view.others) == 0 || newest.IsLastOfMove() {
		return newest, nil
	}
	if newest.IsCopyAhead() {
		if err := r.checkWasMovedAlone(ctx, newest); err != nil {
			return newest, err
		}
	}
	own, err := r.groupSnapshotsOf(ctx, newest)
	if err != nil {
		return newest, err
	}
	if len(own) == 0 {
		return newest, r.checkServiceRestoresOneInstant(ctx, newest)
	}
	isAlone := false
	for _, s := range own[:min(len(own), mostGroups)] {
		fit, err := r.fitOf(ctx, s, r.lostAt())
		switch {
		case err != nil:
			return s, err
		case fit == fitsAll && s.Volume != newest.Volume: // the claim has gone on with a successor
			fit = leavesOneAhead
		case fit == fitsAll:
			return s, r.checkGroupIsLatest(ctx, s)
		}
		if isAlone = isAlone || fit == leavesOneAhead || fit != hasNoOtherClaim && s.ID == newest.ID; fit == leavesOneAhead {
			break
		}
	}
	if isAlone {
		return newest, r.refuseAlone(newest)
	}
	return newest, nil
}

func (r *Reconciler) refuseAlone(s volume.Snapshot) error {
	return problem.Refused.Errorf("%s is of a volume that is backed up as one of a group, and another claim of this host has data from another instant", s.ID).
		Remedyf("%s", r.howToRestoreAlone())
}

func (r *Reconciler) howToRestoreAlone() string {
	return "restore all of the group's volumes with berth restore; or, to restore this one alone, " + r.claim.howToRestoreAnyInstant()
}

func (c Claim) howToRestoreAnyInstant() string { return stale.AllowingInconsistent(c.howToForget()) }

func (r *Reconciler) matchesOf(ctx context.Context, other volume.Query) ([]volume.Volume, error) {
	if other.ID == "" {
		found, err := r.machine.Cloud.Find(ctx, other.Selector)
		return currentMatches(found), err
	}
	v, err := r.machine.Cloud.Volume(ctx, other.ID)
	if err != nil {
		return nil, problem.NotFound.Ignore(err)
	}
	return []volume.Volume{v}, nil
}

// groupSnapshotsOf returns the members of groups that are of a snapshot's volume or its predecessors, the newest first.
// A volume that another tool has restored names no predecessor, so the snapshot that it began as counts too.
func (r *Reconciler) groupSnapshotsOf(ctx context.Context, s volume.Snapshot) ([]volume.Snapshot, error) {
	var searches []volume.SnapshotSelector
	for _, id := range append(s.Predecessors(), s.Volume) {
		searches = append(searches, volume.SnapshotSelector{Volume: id, TagKeys: []string{volume.TagGroup}})
	}
	found, err := r.machine.Cloud.FindSnapshots(ctx, searches...)
	if began := s.Original().Source.Snapshot; err == nil && len(found) == 0 && began != "" {
		source, err := r.machine.Cloud.Snapshot(ctx, began)
		if err != nil || source.Group() == "" {
			return nil, problem.NotFound.Ignore(err)
		}
		found = append(found, source)
	}
	return volume.NewestFirst(found), err
}

func (r *Reconciler) checkWasMovedAlone(ctx context.Context, own volume.Snapshot) error {
	copies, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagCopyAhead}})
	if i := slices.IndexFunc(copies, own.IsCopiedWith); i >= 0 {
		return problem.Refused.Errorf("%s and %s are what an unfinished move copied of two volumes, at different instants", own.ID, copies[i].ID).
			Remedyf("choose with berth restore --from; or, to restore this one all the same, %s", r.claim.howToRestoreAnyInstant())
	}
	return err
}

// checkGroupIsLatest refuses a group if any of its volumes has a later snapshot. Only a person can choose between consistent data and recent data.
func (r *Reconciler) checkGroupIsLatest(ctx context.Context, member volume.Snapshot) error {
	for _, id := range member.GroupVolumes() {
		latest, err := r.machine.Cloud.LastSnapshotOf(ctx, id)
		isClaimed := id == member.Volume || slices.ContainsFunc(r.view.others, latest.IsBackupOf)
		if err != nil {
			return err
		} else if isClaimed && latest.Group() != member.Group() && latest.IsSound() && latest.Started.After(member.Started) {
			return problem.Refused.Errorf("the claims' newest group is %s, and there is a later snapshot of one volume alone, %s", member.Describe(), latest.Describe()).
				Remedyf("choose with berth restore --from; or, to have each claim restore its own newest, %s, and the same for the others", r.claim.howToRestoreAnyInstant())
		}
	}
	return nil
}

func (r *Reconciler) fitOf(ctx context.Context, own volume.Snapshot, lost time.Time) (fit groupFit, _ error) {
	members, err := r.machine.Cloud.SnapshotsInGroup(ctx, own.Group())
	if err != nil {
		return fit, err
	}
	for _, member := range members {
		switch matches, isClaimed, err := r.volumesOfOtherClaim(ctx, own, member); {
		case err != nil:
			return fit, err
		case !isClaimed:
		case slices.ContainsFunc(matches, func(v volume.Volume) bool {
			return v.ID == member.Volume || v.Source.Snapshot == member.ID && v.WasInUseBefore(lost)
		}):
			fit = leavesOneAhead
		case !member.IsSound() || !own.IsSound() || len(matches) > 0 && matches[0].Source.Snapshot != member.ID:
			fit = max(fit, fitsNot)
		default:
			fit = max(fit, fitsAll)
		}
	}
	return fit, nil
}

// volumesOfOtherClaim returns the matches of the claim, if there is one, that another snapshot than the claim's own is a backup of.
func (r *Reconciler) volumesOfOtherClaim(ctx context.Context, own, s volume.Snapshot) (_ []volume.Volume, isClaimed bool, _ error) {
	for _, other := range r.view.others {
		switch {
		case s.ID == own.ID, r.view.isScratchQuery[other.String()]:
		case other.ID != "":
			v, err := r.machine.Cloud.Volume(ctx, other.ID)
			origin, _ := stale.ReadOrigin(ctx, r.machine.Cloud, v) // that claim reports a failure
			if err == nil && (v.ID == s.Volume || origin.Volume == s.Volume || slices.Contains(v.Ancestors(), s.Volume)) || problem.NotFound.Ignore(err) != nil {
				return []volume.Volume{v}, true, err
			}
		case s.IsBackupOf(other):
			matches, err := r.matchesOf(ctx, other)
			return matches, true, err
		}
	}
	return nil, false, nil
}

// lostAt returns when the claim lost its volume. A follower looks for its own only once its leader has one.
func (r *Reconciler) lostAt() time.Time {
	if r.claim.PairWith != "" && r.record.RestoredFrom == "" {
		return r.view.self.Launched
	}
	return r.record.UnmatchedSince
}
