package claim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// specFor describes the volume that a claim would create, but for its source.
func specFor(w view) (volume.Spec, error) {
	create := w.claim.Create
	tags, err := ExpandTags(create.Tags, Values{Instance: w.self})
	if err != nil {
		return volume.Spec{}, err
	}
	maps.Copy(tags, w.selector.Tags)
	for _, key := range w.selector.TagKeys {
		if _, given := tags[key]; !given {
			tags[key] = ""
		}
	}
	spec := volume.Spec{Shape: create.Shape, Encrypted: create.Encrypted, Key: create.Key, Tags: tags, ForFilesystem: true}
	spec.Zone, spec.Mount = w.self.Zone, w.mount()
	spec.NameTag, spec.Name = w.selector.NameToCreate()
	if err := w.claim.checkMember("a new volume", tags); err != nil {
		return spec, err
	}
	if w.leading != "" && w.claim.Member(volume.Volume{Tags: tags}) != w.leading {
		return spec, problem.Invalid.Errorf("a new volume would not be of member %q", w.leading).
			Remedyf("set the tag %q in the claim's tags", w.claim.MemberTag)
	}
	return spec, nil
}

// planCreate describes the volume that a claim would create now, and the snapshot that it would restore, if any.
func (r *Reconciler) planCreate(ctx context.Context) (spec volume.Spec, source volume.Snapshot, err error) {
	if spec, err = specFor(*r.view); err != nil {
		return spec, source, err
	}
	var reads errgroup.Group
	reads.Go(func() error { return r.machine.Cloud.CheckNoNearMiss(ctx, r.view.selector.Selector) })
	var earlier earlierVolume
	reads.Go(func() (err error) { earlier, err = r.findEarlierVolume(ctx); return err })
	reads.Go(func() error { return r.checkNoneSeenRemains(ctx, "") })
	reads.Go(func() error { return r.checkNotRenamed(ctx) })
	var wasBeside error
	reads.Go(func() error {
		wasBeside = r.checkWasNotBesideOtherClaim(ctx, volume.Volume{Tags: spec.Tags})
		return nil
	})
	var switchovers stale.Switchovers
	if !r.isFreeToStartEmpty() {
		reads.Go(func() (err error) { switchovers, err = stale.ReadSwitchovers(ctx, r.machine.Cloud); return err })
	}
	checkNotLeft := func(source volume.Snapshot) error {
		return switchovers.CheckMayCreate(r.view.selector, spec.Mount, source, r.claim.howToForget())
	}
	found, err := r.findSnapshots(ctx)
	from := r.claim.Create.From
	if !from.restores() {
		err = r.ignoreDenial(ctx, err)
	}
	switch err = cmp.Or(reads.Wait(), err); {
	case err != nil:
		return spec, source, err
	case earlier.refusal != nil && (!earlier.mayBeAnothers || !found.isBackup || !from.restores() || slices.Contains(earlier.ancestors, found.restore.Volume)):
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) { saved.suspect(earlier) }))
		return spec, source, earlier.refusal
	case found.evidence.ID == "" && from == FromSnapshot:
		return spec, source, problem.NotFound.Errorf("no volume matches %s, and no snapshot of this account is the claim's", r.view.selector).
			Remedyf("tag a snapshot, or allow an empty start with from: %s", FromSnapshotOrBlank)
	case found.restore.ID == "" && from == FromSnapshot:
		return spec, source, problem.NotFound.Errorf("no volume matches %s, and %s is not known to have this claim's data", r.view.selector, found.evidence.ID).
			Remedyf("give the right snapshot the claim's tags")
	case found.restore.ID == "" || !from.restores():
		blank := volume.Volume{Tags: spec.Tags}
		return spec, source, cmp.Or(checkNotLeft(volume.Snapshot{}), r.checkMayStartEmpty(ctx, blank, found.evidence), wasBeside, r.checkMayCreateBesidePartners(ctx, blank))
	case found.rival.ID != "" && (!r.record.Forgotten || !r.claim.hasSnapshotTags()):
		return spec, source, r.refuseRivals(found.restore, found.rival)
	}
	newest, err := r.latestOfItsVolume(ctx, found.restore)
	if err == nil {
		err = r.checkNotGoneBackFrom(ctx, newest)
	}
	if err == nil {
		err = r.checkNotAnothersSnapshot(ctx, newest)
	}
	if err == nil {
		err = cmp.Or(r.checkNoneUnmounted(newest), checkNotLeft(newest))
	}
	if err == nil && found.isBackup {
		if err = r.checkNotRestoredAlready(ctx, newest); err == nil {
			newest, err = r.alignWithGroup(ctx, newest)
		}
	} else if err == nil {
		err = r.checkMayStartFromSeed(ctx, newest)
	}
	switch {
	case err != nil:
		return spec, source, err
	case newest.State == volume.SnapshotPending:
		return spec, source, problem.Unavailable.Errorf("the newest snapshot, %s, is still pending", newest.ID).Remedyf("wait for it: an older one would lose data")
	case newest.State != volume.SnapshotCompleted:
		return spec, source, problem.Refused.Errorf("%s matches, but is in state %s, and no other snapshot can be restored", newest.ID, newest.State).
			Remedyf("recover it, or delete it to start empty")
	}
	spec.Source.Snapshot, spec.Size = newest.ID, max(spec.Size, newest.Size)
	if found.isBackup {
		spec, err = r.asSuccessor(ctx, spec, newest)
	}
	return spec, newest, err
}

func (r *Reconciler) create(ctx context.Context) error {
	if _, err := r.reserveDir(volume.Volume{}); err != nil {
		return err
	}
	// A volume's last snapshot is often taken just before its deletion.
	if r.claim.Create.From.restores() && !r.dryRun && !r.ebs.IsConsistentWith(r.unmatchedSince) {
		end := progress.Beginf(ctx, progress.Wait, "until reads must show every snapshot of the claim %s", r.claim.Name)
		r.view = nil
		err := r.ebs.AwaitConsistency(ctx, r.unmatchedSince)
		end(err)
		return err
	}
	spec, source, err := r.planCreate(ctx)
	if err != nil {
		return err
	}
	from := "nothing"
	if source.ID != "" {
		from = fmt.Sprintf("%s (%s ago)", source.Describe(), spelling.Age(time.Since(source.Started)))
	}
	if r.planned("create a volume (%s) in %s from %s", spec.Shape, spec.Zone, from) {
		r.created = &volume.Volume{Tags: spec.Tags}
		return nil
	}
	if err := state.Save(r.store.recordFile(r.claim.Key()), r.record); err != nil { // no volume is made that could not be recorded
		return r.saveError(err)
	}
	r.stored = r.record
	r.log.InfoContext(ctx, "creating a volume", "from", from)
	var recheck func() error
	if !r.isFreeToStartEmpty() && source.ID == "" {
		recheck = func() error {
			_, _, err := r.planCreate(ctx)
			return cmp.Or(err, r.checkNoOtherVolumeHasData(ctx))
		}
	}
	v, err := r.machine.Cloud.CreateChecked(ctx, spec, recheck)
	if r.created = &v; problem.KindOf(err) == problem.Conflict {
		named, _ := r.machine.Cloud.Find(ctx, volume.Selector{Tags: volume.Tags{spec.NameKey(): spec.Name}}) // it can only improve the error
		if len(named) == 0 || r.view.selector.Matches(named[0]) {
			// Another host created it first, perhaps with other settings. The next pass treats it as any match.
			return problem.Unavailable.Wrap(err)
		}
		v, err = named[0], nil
	}
	if err != nil || r.view.selector.Matches(v) {
		return err
	}
	refusal := problem.Conflict.Errorf("%s was created for this claim, but no longer has its tags", v.ID)
	if r.view.servesAnother(v) {
		return refusal.Remedyf("it now serves another claim, so run berth modify %s --untag %s", v.ID, spec.NameKey())
	}
	return refusal.Remedyf("give it the tags %s again; or, if it is retired, run %s", r.view.selector, v.HowToRetire())
}

// checkAgainstCreate compares an existing volume with the one that the claim would create. That describes only
// how the claim's volume began, so on that volume or a restore, any difference but missing encryption is a warning.
func (r *Reconciler) checkAgainstCreate(ctx context.Context, v volume.Volume) error {
	if r.claim.Create == nil || r.created != nil {
		return nil
	}
	spec, err := specFor(*r.view)
	if err != nil {
		return nil //nolint:nilerr // what only a new volume needs must not keep this one unmounted
	}
	if (spec.Encrypted || spec.Key != "") && !v.Encrypted {
		return problem.Refused.Errorf("%s is not encrypted, and the claim's create asks for encryption", v.ID).
			Remedyf("run berth move %s --encrypted, or take encrypted and kmsKey out of create", v.ID)
	}
	isOwn := !v.Source.IsBlank() || v.Tags[volume.TagClaim] != "" || r.view.hasUsed(v.Tags) || v.Tags[volume.TagCreatedBy] != "" && v.Tags[spec.NameKey()] == spec.Name
	spec.Name = r.claim.Name
	if err = r.machine.Cloud.CheckExisting(ctx, spec, v); err != nil {
		err = problem.WithRemedy(err, "change the volume, or the claim's create")
	}
	if !isOwn && err != nil { // type and speed are changed in a volume's ordinary life
		spec.Shape = volume.Shape{Size: spec.Size}
		isOwn = r.machine.Cloud.CheckExisting(ctx, spec, v) == nil
	}
	if !isOwn && !r.view.isPrevious(v) {
		return err
	} else if !isOwn && err != nil {
		err = problem.WithRemedy(err, "%s, or a new host will refuse it", problem.Remedy(err))
	}
	r.warn(ctx, &r.entry.createWarning, err)
	return nil
}
