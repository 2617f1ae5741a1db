package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim that has had data never starts empty by itself. Its record is one evidence of data.
// A new host has no record, so the tags of volumes, snapshots and the other volume of a pair count too.

var errEmptyStart = errors.New("the claim does not start empty")

func (c Claim) refuseEmptyStart(situation, evidence string) error {
	remedy := "restore the volume"
	if c.Create != nil && !c.Create.From.restores() {
		remedy += ", or add from: snapshot to create"
	}
	return problem.Refused.Errorf("%s, and %w, because %s", situation, errEmptyStart, evidence).Remedyf("%s; or, to start empty, %s", remedy, c.howToForget())
}

func (r *Reconciler) hasHadData() bool { return r.record.DataVolume != "" && !r.claim.isScratch() }

// isFreeToStartEmpty reports whether the claim or a person has said that no earlier data matters.
func (r *Reconciler) isFreeToStartEmpty() bool { return r.claim.isScratch() || r.record.Forgotten }

// noteAwaited is for a claim that waits for a volume. Its permission to start empty lapses, and that volume may hold its data.
func (r *Reconciler) noteAwaited(ctx context.Context) error {
	r.examined = nil
	return r.save(ctx, func(saved *record) {
		saved.Forgotten = false
		if saved.Wanted != "" { // a standby now follows that volume as if it had had it
			saved.DataVolume, saved.Selector, saved.Wanted = saved.Wanted, r.view.selector.String(), ""
		}
		if matches := r.view.candidates(); len(matches) == 1 {
			saved.Awaited, saved.Suspected, saved.AwaitedAs = matches[0].ID, matches[0].ID, r.view.selector.String()
		} else if r.view.isPool() {
			saved.Awaited = ""
		}
	})
}

func (r *Reconciler) describeBlank(v volume.Volume) string {
	if v.ID == "" {
		return "no volume matches " + r.view.selector.String()
	}
	return string(v.ID) + " has no file system, or no files"
}

// checkMayStartEmpty is for a blank volume, which has no ID if it is still to be created. It is given a snapshot of the claim's, if that has any.
func (r *Reconciler) checkMayStartEmpty(ctx context.Context, blank volume.Volume, snapshot volume.Snapshot) (err error) {
	if r.isFreeToStartEmpty() {
		return r.checkScratchTakesNoPlaceOfData(ctx)
	}
	situation := r.describeBlank(blank)
	if snapshot.ID == "" && !r.hasHadData() && !r.claim.Kops && r.view.selector.ID == "" {
		if snapshot, err = r.nearlyMatchingSnapshot(ctx); ebs.IgnoreIAMDenial(err) != nil {
			return err
		}
	}
	if snapshot.ID == "" && !r.hasHadData() {
		if snapshot, err = r.snapshotOfMember(ctx, blank); ebs.IgnoreIAMDenial(err) != nil {
			return err
		}
	}
	switch older := r.olderPartner(blank); {
	case snapshot.ID != "":
		return r.claim.refuseEmptyStart(situation, "it has data in "+snapshot.Describe())
	case r.record.Wanted != "":
		return r.claim.refuseEmptyStart(situation, "it was told to take the data on "+string(r.record.Wanted))
	case r.hasHadData():
		return r.claim.refuseEmptyStart(situation, "it has had data on "+string(r.record.DataVolume))
	case r.record.WasRead != "" && r.record.WasRead != blank.ID:
		return r.claim.refuseEmptyStart(situation, "it has read data on "+string(r.record.WasRead))
	case r.record.Awaited != "" && !r.view.isMatch(r.record.Awaited): // a pool may have been given a volume for this host
		return r.claim.refuseEmptyStart(situation, "another instance has used its volume, "+string(r.record.Awaited))
	case r.claim.Create != nil && r.claim.Create.From == FromSnapshot:
		return r.claim.refuseEmptyStart(situation, "its create has from: "+string(FromSnapshot))
	case r.view.hasUsed(blank.Tags) && blank.TagsCopiedFrom() != "":
		return r.claim.refuseEmptyStart(situation, "its tags show that it has had data on "+string(blank.TagsCopiedFrom()))
	case older != "":
		return r.claim.refuseEmptyStart(situation, fmt.Sprintf("%s, the other volume of its pair, is not new", older))
	}
	if id := r.record.ScriptVolume; id != "" && id != blank.ID {
		if _, err := r.machine.Cloud.Volume(ctx, id); problem.KindOf(err) == problem.NotFound {
			return r.claim.refuseEmptyStart(situation, "a script has had data on its directory, on "+string(id))
		} else if err != nil {
			return err
		}
	}
	if kept := r.host.RecordOf(r.view.dir()).Unwritten.Expected(); kept != "" && kept != blank.ID && !r.view.isMatch(kept) {
		return r.claim.refuseEmptyStart(situation, string(kept)+" has been on its directory, or was waited for there")
	}
	if other := r.unmountedOnDir(blank); other != "" {
		return r.claim.refuseEmptyStart(situation, other+" is attached, and its file system was last on the claim's directory")
	}
	return nil
}

// checkNoneSeenRemains fails if a volume that the claim has waited for, or has seen and is free for it, would give way to another.
func (r *Reconciler) checkNoneSeenRemains(ctx context.Context, blank volume.ID) error {
	seen := cmp.Or(r.record.Awaited, r.record.Seen)
	if seen == "" || seen == blank || r.view.isMatch(seen) || r.view.taken[seen] || r.isFreeToStartEmpty() {
		return nil
	}
	v, err := r.machine.Cloud.Volume(ctx, seen)
	if err != nil || r.view.isElsewhere(v) && seen != r.record.Awaited {
		return problem.NotFound.Ignore(err)
	} else if r.view.selector.Matches(v) { // it has just been deleted, or the search was stale
		return problem.Unavailable.Errorf("EC2's reads disagree on whether %s exists", seen).Remedyf("try again")
	}
	return problem.Refused.Errorf("%s has matched this claim or been on its directory, and still exists, but does not match %s", seen, r.view.selector).
		Remedyf("give it, or a restore of it, the claim's tags; or, to go on without its data, %s", r.claim.howToForget())
}

// checkNoOtherVolumeHasData is for a claim whose volume EC2 shows to be deleted.
func (r *Reconciler) checkNoOtherVolumeHasData(ctx context.Context) error {
	w := r.view
	other, err := stale.FindOtherData(ctx, r.machine.Cloud, w.self, w.mount().On, w.otherMounts)
	if other == "" {
		return err
	}
	return r.claim.refuseEmptyStart("the volume that was created for "+w.selector.String()+" is gone", "another of this host's directories still has its data, on "+other)
}

// checkMayFormat is called only once a disk has turned out blank, so that other mounts pay nothing for its reads.
func (r *Reconciler) checkMayFormat(ctx context.Context, v volume.Volume) error {
	switch {
	case r.isFreeToStartEmpty(), r.created != nil && !r.hasHadData(): // a create has just looked
		return nil
	case r.shouldTryAnother(v):
		return errTryAnother
	}
	var snapshot volume.Snapshot
	var reads [4]error
	var running sync.WaitGroup
	running.Go(func() { reads[0] = r.checkNoneIsLeftBehind(ctx, v, r.view.candidates()) })
	running.Go(func() { reads[1] = r.checkNoneSeenRemains(ctx, v.ID) })
	running.Go(func() { snapshot, reads[3] = r.snapshotOfLostVolume(ctx, v) })
	running.Wait()
	reads[2] = r.checkNoEarlierVolume(ctx, v) // it writes the record, which the others read
	if err := cmp.Or(reads[:]...); err != nil {
		return err
	}
	return r.checkMayStartEmpty(ctx, v, snapshot)
}

// checkScratchTakesNoPlaceOfData is for a new host. A scratch claim tags no mount, so a volume with such tags was another claim's.
func (r *Reconciler) checkScratchTakesNoPlaceOfData(ctx context.Context) error {
	w := r.view
	mount := volume.MountBy(w.selector, w.on).OnInstance(w.self)
	if r.record.Forgotten || r.hasHadData() || w.claim.usesInstanceID() {
		return nil
	}
	onDir, err := r.machine.Cloud.Find(ctx, provision.LastMountedOn(mount))
	for _, v := range onDir {
		last := v.Tags.LastMount()
		mayHaveBeenOwn := last.IsOfSameGroup(mount) || !last.IsOfOtherGroup(mount) && w.looksLikeAnEdit(v.Tags, true)
		if !mayHaveBeenOwn || !v.MayHaveServed() || v.IsRetired() || w.selector.Matches(v) {
			continue
		}
		if isUnused, err := r.isUnused(ctx, v); err != nil || isUnused {
			return cmp.Or(err, w.refuseEarlier(v, "was last on "+mount.On+", and does not match"))
		}
	}
	return err
}

// mayBePrepared reports whether a file system with no files could be one that was made ready for a copy, which has not been made.
func (r *Reconciler) mayBePrepared(v volume.Volume) bool {
	return !r.isFreeToStartEmpty() && !r.hasHadData() && r.created == nil && r.record.Formatted != v.ID && !r.view.hasUsed(v.Tags) && !r.claim.ReadOnly
}

// wasFormattedElsewhere reports whether the volume began blank, and neither this claim nor its directory has had it. With no files, it is then as good as blank.
func (r *Reconciler) wasFormattedElsewhere(v volume.Volume) bool {
	last := v.Tags.LastMount()
	isOwn := v.ID == r.record.DataVolume || v.ID == r.record.Wanted || v.ID == r.record.Formatted || r.created != nil || v.HasBeenMounted() && r.view.isOwnDir(last.On)
	return v.Source.IsBlank() && !isOwn && !r.isFreeToStartEmpty() && !r.claim.ReadOnly && !r.claim.Kops
}

// checkNoEarlierVolume is for a new host. It fails if a blank volume has the claim's tags in place of one that the claim has had mounted.
func (r *Reconciler) checkNoEarlierVolume(ctx context.Context, blank volume.Volume) error {
	if r.hasHadData() || r.claim.Kops {
		return nil
	}
	return cmp.Or(r.checkTakesNoOthersPlace(ctx, blank), r.checkWasNotBesideOtherClaim(ctx, blank))
}

func (r *Reconciler) checkTakesNoOthersPlace(ctx context.Context, blank volume.Volume) error {
	if r.view.selector.ID != "" {
		err := stale.CheckBlankByID(ctx, r.machine.Cloud, blank, r.view.mount(), r.view.self.ID)
		if problem.KindOf(err) == problem.Refused {
			return problem.Refused.Errorf("%w: %w", errEmptyStart, err).Remedyf("if that has this claim's data, use it; or, to start empty, %s", r.claim.howToForget())
		}
		return err
	}
	earlier, err := r.findEarlierVolume(ctx)
	if err != nil || earlier.refusal == nil {
		return err
	}
	r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) { saved.suspect(earlier) }))
	return fmt.Errorf("%s has no data, and %w: %w", blank.ID, errEmptyStart, earlier.refusal)
}

// snapshotOfLostVolume returns a snapshot of the claim's whose data no match has. The format rule judges the matches' own.
// Where several members have names, [Reconciler.snapshotOfMember] looks instead.
func (r *Reconciler) snapshotOfLostVolume(ctx context.Context, blank volume.Volume) (volume.Snapshot, error) {
	w := *r.view
	if r.hasHadData() || r.claim.Kops || r.claim.MemberTag != "" && len(w.candidates()) > 1 || w.selector.ID != "" && blank.Name() == "" {
		return volume.Snapshot{}, nil
	}
	if w.selector.ID != "" { // a template may have the ID of a blank volume that replaced one with this name
		w.selector = volume.Query{Selector: volume.Named(blank.Name())}
	}
	present := w.ancestorsOfMatches()
	for _, v := range w.matches {
		present = append(present, v.ID)
	}
	found, err := r.findSnapshotsOf(ctx, w, r.record, present...)
	return found.evidence, r.ignoreDenial(ctx, err)
}

// ignoreDenial is for the look-up of snapshots, which a claim that restores nothing needs no permission for.
func (r *Reconciler) ignoreDenial(ctx context.Context, err error) error {
	if err == nil || ebs.IgnoreIAMDenial(err) != nil {
		return err
	}
	r.log.WarnContext(ctx, "cannot tell whether a snapshot has this claim's data", "reason", err)
	return nil
}
