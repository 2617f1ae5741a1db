package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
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
	if r.record.Forgotten || newest.IsCopy() {
		return newest, nil
	}
	chosen, err := r.alignWithOtherClaims(ctx, newest)
	if err != nil {
		return chosen, err
	}
	// A script may have the group's other volumes.
	if err = stale.CheckNotRestoredAlone(ctx, r.machine.Cloud, chosen, r.view.selector, r.view.mount().On, r.view.self.ID); problem.KindOf(err) == problem.Refused {
		err = problem.WithRemedy(err, "%s", r.howToRestoreAlone())
	}
	return chosen, err
}

func (r *Reconciler) alignWithOtherClaims(ctx context.Context, newest volume.Snapshot) (volume.Snapshot, error) {
	if len(r.view.others) == 0 {
		return newest, nil
	} else if newest.IsLastOfMove() {
		return newest, cmp.Or(r.checkNoneMovedWithItGoesOn(ctx, newest), r.checkNoneOfItsGroupGoesOn(ctx, newest))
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
		return newest, cmp.Or(r.checkNoneTakenWithItGoesOn(ctx, newest), r.checkFitsSameService(ctx, newest))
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
	return "restore all of the group's volumes with berth restore; or, to restore this one alone, " + r.claim.howToForget()
}

// checkNoneTakenWithItGoesOn is for a snapshot that is in none of Berth's groups.
func (r *Reconciler) checkNoneTakenWithItGoesOn(ctx context.Context, own volume.Snapshot) error {
	if goesOn, err := r.hasOtherClaimGoneOnFrom(ctx, own); err != nil || !goesOn {
		return err
	}
	return r.refuseAlone(own)
}

// hasOtherClaimGoneOnFrom is for another tool's group, whose members share only their start time.
func (r *Reconciler) hasOtherClaimGoneOnFrom(ctx context.Context, own volume.Snapshot) (bool, error) {
	if own.Tags[volume.TagCreatedBy] != "" && own.VolumeName() != "" {
		return false, nil
	}
	return r.anyOtherClaimHas(ctx, func(v volume.Volume) (bool, error) {
		snapshots, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Volume: v.ID})
		return slices.ContainsFunc(snapshots, func(s volume.Snapshot) bool { return s.Started.Equal(own.Started) }), err
	})
}

// anyOtherClaimHas reports whether a match of another claim, other than a scratch one, passes a test.
func (r *Reconciler) anyOtherClaimHas(ctx context.Context, test func(volume.Volume) (bool, error)) (bool, error) {
	for _, other := range r.view.others {
		if r.view.isScratchQuery[other.String()] {
			continue
		}
		matches, err := r.matchesOf(ctx, other)
		if err != nil {
			return false, err
		}
		for _, v := range matches {
			if passes, err := test(v); passes || err != nil {
				return passes, err
			}
		}
	}
	return false, nil
}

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

// checkNoneOfItsGroupGoesOn is for a snapshot that is in no group itself.
func (r *Reconciler) checkNoneOfItsGroupGoesOn(ctx context.Context, s volume.Snapshot) error {
	groups, err := r.groupSnapshotsOf(ctx, s)
	if err != nil || len(groups) == 0 {
		return err
	}
	if fit, err := r.fitOf(ctx, groups[0], r.lostAt()); err != nil || fit != leavesOneAhead {
		return err
	}
	return r.refuseAlone(s)
}

// checkNotRestoredAlone is for another tool's restore that the claim has not had. It fails if another claim of its group has data from another instant.
func (r *Reconciler) checkNotRestoredAlone(ctx context.Context, v volume.Volume) error {
	if w := r.view; v.Source.Snapshot == "" || len(w.others) == 0 || v.Attempt() != "" || w.isPrevious(v) || w.hasUsed(v.Tags) && v.TagsCopiedFrom() == "" || r.claim.ReadOnly {
		return nil
	}
	source, err := r.machine.Cloud.Snapshot(ctx, v.Source.Snapshot)
	if err != nil {
		return ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
	}
	if isAlone, err := r.isRestoredAlone(ctx, v, source); err != nil || !isAlone {
		return err
	}
	return problem.Refused.Errorf("%s is a restore of %s, whose volume is backed up as one of a group, and another claim of this host has data from another instant", v.ID, source.ID).
		Remedyf("restore all of the group's volumes, with berth restore --from and a group that berth snapshots shows; or, to use this one alone, %s", r.claim.howToTake(v.ID))
}

func (r *Reconciler) isRestoredAlone(ctx context.Context, v volume.Volume, source volume.Snapshot) (bool, error) {
	if source.Group() != "" {
		fit, err := r.fitOf(ctx, source, v.Created)
		return fit > fitsAll, err
	}
	groups, err := r.groupSnapshotsOf(ctx, source)
	if err != nil {
		return false, err
	} else if len(groups) == 0 {
		return r.hasOtherClaimGoneOnFrom(ctx, source)
	} else if fit, err := r.fitOf(ctx, groups[0], v.Created); err != nil || fit == hasNoOtherClaim {
		return false, err
	}
	isTogether, err := r.anyOtherClaimHas(ctx, func(other volume.Volume) (bool, error) {
		origin, err := stale.ReadOrigin(ctx, r.machine.Cloud, other)
		isOfSameInstant := origin.Snapshot.Started.Equal(source.Started) || source.IsOfSameInstant(origin.Snapshot)
		return isOfSameInstant && !wasInUseBefore(other, v.Created), err
	})
	return !isTogether, err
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
			Remedyf("choose with berth restore --from; or, to restore this one all the same, %s", r.claim.howToForget())
	}
	return err
}

// checkNoneMovedWithItGoesOn fails if another claim's volume was in the same move, and may have been written to since.
func (r *Reconciler) checkNoneMovedWithItGoesOn(ctx context.Context, own volume.Snapshot) error {
	together, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagAttempt: own.Tags[volume.TagAttempt]}})
	for _, s := range together {
		matches, _, err := r.volumesOfOtherClaim(ctx, own, s)
		if err != nil {
			return err
		} else if len(matches) > 0 && (matches[0].Source.Snapshot != s.ID || string(matches[0].Attempt()) == own.Tags[volume.TagAttempt] || wasInUseBefore(matches[0], r.lostAt())) {
			return problem.Refused.Errorf("%s is from a move together with another claim of this host, whose volume %s has later data", own.ID, matches[0].ID).
				Remedyf("restore both with berth restore; or, to restore this one alone, %s", r.claim.howToForget())
		}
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
				Remedyf("choose with berth restore --from; or, to have each claim restore its own newest, %s, and the same for the others", r.claim.howToForget())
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
			return v.ID == member.Volume || v.Source.Snapshot == member.ID && wasInUseBefore(v, lost)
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

func wasInUseBefore(v volume.Volume, t time.Time) bool {
	return v.HasBeenMounted() && v.MountedSince().Before(t)
}
