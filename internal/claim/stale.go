package claim

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// checkNotStale comes before any match is attached or mounted, since matching tags do not prove that it has the current data.
func (r *Reconciler) checkNotStale(ctx context.Context, v volume.Volume) error {
	switch {
	case r.record.allowsInconsistent():
		return nil
	case r.created != nil: // another claim may have restored another instant meanwhile
		return r.checkMayJoinPartners(ctx, v)
	case r.record.Forgotten || v.ID == r.record.Wanted:
		m := r.asMatch(r.view, v)
		m.IsConfirmed, m.IsMounted = true, v.ID == r.view.mounted
		return cmp.Or(stale.Check(ctx, r.machine.Cloud, m), r.checkMayJoinPartners(ctx, v))
	case v.ID == r.view.mounted && !r.record.Unconfirmed:
		return r.checkMayAdopt(ctx, v)
	case r.claim.isScratch():
		return r.checkNotLeftByAnotherClaim(v)
	}
	m := r.asMatch(r.view, v)
	m.IsUnused = func(own volume.Volume) (bool, error) { return r.isUnusedBeside(ctx, own, v) }
	m.OtherPath = r.otherPathOf(v)
	m.Record.Unmounted = r.unmountedOnDir(v)
	ofDir := cmp.Or(r.checkDirNotMistyped(v), r.checkDirIsNoOtherClaims(v), r.checkDirIsFree(ctx, v))
	ofVolume := cmp.Or(r.checkNoUsedMatchIsLeftBehind(ctx, v), r.checkAndNoteStale(ctx, m), r.checkWasNotOnOtherClaimsDir(v),
		r.checkNotLeftByAnotherClaim(v), r.checkNotTwinOfAwaited(ctx, m), r.checkFitsOtherClaims(ctx, v))
	return problem.Join(ofDir, ofVolume) // a confirmation overrules both, so a person must see both
}

// checkDirIsFree keeps the directory for a volume that is not the claim's, and that something else has had there since.
func (r *Reconciler) checkDirIsFree(ctx context.Context, v volume.Volume) error {
	if len(r.host.RecordOf(r.view.dir()).Expected()) == 0 {
		return nil
	}
	here, err := r.machine.Here(ctx)
	if err != nil {
		return err
	}
	return here.CheckDirIsFree(ctx, r.view.dir(), v)
}

// checkMayAdopt is for a volume that something else has put on the claim's directory.
func (r *Reconciler) checkMayAdopt(ctx context.Context, v volume.Volume) error {
	m := r.asMatch(r.view, v)
	m.IsMounted = true
	m.OtherPath = r.otherPathOf(v)
	return cmp.Or(stale.Check(ctx, r.machine.Cloud, m), r.checkFitsOtherClaims(ctx, v))
}

// otherPathOf returns the claim's directory in the form that its tags do not have.
func (r *Reconciler) otherPathOf(v volume.Volume) string {
	if r.claim.Dir.IsFixed() {
		return r.claim.Dir.Base()
	}
	dir, _ := r.dirOf(v, r.view.self) // the mount reports a directory that cannot be used
	return dir
}

// checkFitsOtherClaims is for a database that spans the volumes of several claims.
func (r *Reconciler) checkFitsOtherClaims(ctx context.Context, v volume.Volume) error {
	return cmp.Or(r.checkMayJoinPartners(ctx, v), r.checkHasDataBesideOtherClaims(ctx, v))
}

// checkAndNoteStale remembers a refusal of the claim's own volume, so that an outage of EC2 does not let that be mounted.
func (r *Reconciler) checkAndNoteStale(ctx context.Context, m stale.Match) error {
	m.IsUrgent = m.Record.IsUnchanged && !r.record.Stale && r.view.disks[m.Volume.ID]
	if r.record.Unconfirmed { // a mount in an outage does not show that it was in service
		m.Record.MountedAt = r.record.ConfirmedUntil
	} else if r.record.Stale {
		m.Record.MountedAt = time.Time{}
	}
	err := stale.Check(ctx, r.machine.Cloud, m)
	if errors.Is(err, stale.ErrUnchecked) {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, (*record).setUnconfirmed))
		return nil
	}
	if m.Record.IsOwn && (err == nil || problem.KindOf(err) == problem.Refused) {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) {
			if saved.Stale = err != nil; !saved.Stale {
				saved.setConfirmed()
			}
		}))
	}
	return err
}

func (r *Reconciler) asMatch(w *view, v volume.Volume) stale.Match {
	saved, isOther := r.record, func(other volume.Volume) bool { return other.ID != v.ID }
	return stale.Match{
		Volume: v, Query: w.selector, Instance: w.self.ID, Mount: w.mount(), DirUse: stale.Dedicated, IsReadOnly: r.claim.ReadOnly,
		Record: stale.Record{
			Volume: saved.DataVolume, IsEdited: !saved.selects(w.selector), IsUnmatched: w.unmatched.ID != "",
			Source: volume.Source{Snapshot: saved.RestoredFrom}, Awaited: saved.Awaited,
			WasOnlySeen: saved.Volume == "" && saved.MountedAs == "" && saved.MountKey == "",
			Ancestors:   saved.Ancestors, Created: time.Unix(saved.CreatedAt, 0), MountedAt: saved.MountedAt, Twins: saved.Twins,
			HadPredecessor: slices.Contains(v.Predecessors(), saved.DataVolume),
			IsOwn:          w.isPrevious(v), IsUnchanged: w.isPrevious(v) && !saved.Edited && cmp.Or(saved.MountedAs, r.claim.Key()) == r.claim.Key(), ToldAt: saved.ToldAt,
		},
		Others: stale.Others{
			Matches: keep(w.matches, isOther), Rivals: len(keep(w.candidates(), isOther)), Twins: keep(w.twinsOf(v), isOther),
			Origins: slices.Collect(maps.Values(w.origins)), IsPool: w.isPool(), MemberTag: r.claim.MemberTag,
		},
		Words: stale.Words{Subject: "the claim", ToConfirm: r.claim.howToTake(v.ID), ToStartEmpty: r.claim.howToForget()},
	}
}

// isUnusedBeside reports whether nobody needs a volume of the claim's or of its directory, whose place a match would take.
func (r *Reconciler) isUnusedBeside(ctx context.Context, own, match volume.Volume) (bool, error) {
	w := r.view
	mayLeaveOwnForEmpty := own.ID == r.record.DataVolume && !wasMounted(match)
	last := match.Tags.LastMount()
	wasAnotherClaims := last.Template != "" && last.On != w.mount().On && !r.claim.ReadOnly
	switch {
	case w.selector.ID != "" && !w.isForOtherClaim(own) && !w.wasOnDirInGroup(own.Tags) && !mayLeaveOwnForEmpty && !wasAnotherClaims:
		return false, nil // an ID is meant, unless it is another service's, or two have been swapped
	case w.isMatch(own.ID) && last.Template != "" && last.IsUnrelatedTo(w.mount()):
		return true, nil // the claim's tags are so few that they fit another claim's volume too
	case w.holds(own):
		return w.mountedOn[own.ID] == "", nil
	}
	return r.isUnused(ctx, own)
}

// unmountedOnDir is for a claim that has had no volume. It names an attached one, other than the match, whose file system was last on the claim's directory.
func (r *Reconciler) unmountedOnDir(match volume.Volume) string {
	if r.record.DataVolume != "" || r.isFreeToStartEmpty() || !r.claim.Dir.IsFixed() {
		return ""
	}
	a, _ := match.AttachmentTo(r.view.self.ID)
	return r.host.UnmountedLastOn(r.claim.Dir.Base(), match.Evidence(a.Device))
}

// checkNotTwinOfAwaited is for a standby. It refuses a copy that it has seen beside the volume that another instance was using, once that is deleted.
func (r *Reconciler) checkNotTwinOfAwaited(ctx context.Context, m stale.Match) error {
	awaited, v := r.record.Awaited, m.Volume
	hasTakenOver := m.Record.IsOwn || v.Attempt() != "" || r.view.hasUsed(v.Tags) && v.TagsCopiedFrom() == ""
	if awaited == "" || !slices.Contains(r.record.Twins, v.ID) || hasTakenOver {
		return nil
	} else if _, err := r.machine.Cloud.Volume(ctx, awaited); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return m.RefuseOldCopy(awaited, "another instance was using that volume after the copy was made")
}
