package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

func (r *Reconciler) stageRequest(ev volume.Evidence, dir string) (request host.StageRequest, err error) {
	how := r.claim.MountOptions
	request = host.StageRequest{
		Evidence: ev, Dir: dir, Partition: how.Partition, FS: how.FS, Options: how.Options, ReadOnly: how.ReadOnly,
		Format: how.Format, Mode: how.Mode, AllowNonEmpty: how.AllowNonEmpty, Tuning: filesystem.Tuning{LegacyXFS: how.LegacyXFS},
	}
	if how.Owner != "" {
		request.Owner, err = r.host.ParseOwner(how.Owner)
	}
	return request, err
}

// adoptAndMount makes an attached volume the claim's own, and mounts it.
func (r *Reconciler) adoptAndMount(ctx context.Context, attached volume.AttachedVolume) error {
	v := attached.Volume.AsSeenFrom(r.view.on)
	if err := r.checkStillMatches(ctx, v); err != nil {
		return err
	}
	if r.attached == nil { // otherwise this was checked before the attach
		if err := cmp.Or(r.checkAgainstCreate(ctx, v), r.checkNotStale(ctx, v)); err != nil {
			return err
		}
	} else if r.endIntent == nil { // an earlier pass has begun the attach
		if err := r.checkMayJoinPartners(ctx, v); err != nil {
			return err
		}
	}
	r.confirmAt, r.mismatch = time.Time{}, nil
	r.warn(ctx, &r.entry.twinWarning, r.view.twinsProblem(v))
	if !r.claim.isScratch() {
		r.warn(ctx, &r.entry.deletionWarning, attached.Attachment.CheckOutlivesInstance())
	}
	dir, err := r.reserveDir(v)
	if err != nil {
		return err
	}
	if v.ID != r.record.Volume && !r.dryRun {
		if err := r.machine.Holds().Resume(v.ID, dir); err != nil { // a hold from before this claim had the volume
			return err
		}
	}
	if err := r.save(ctx, func(saved *record) {
		saved.Volume, saved.Member, saved.Dir, saved.Attaching = v.ID, r.claim.Member(v), dir, ""
		saved.RestoredFrom, saved.Ancestors, saved.CreatedAt = v.Source.Snapshot, v.Ancestors(), v.Created.Unix()
	}); err != nil {
		return err
	}
	if r.record.DataVolume == v.ID || r.claim.Kops { // any other may yet be refused, or given back
		r.registry.bind(r.entry, r.record.Member)
	}
	err = r.mountWith(ctx, attached.Evidence(), func(request host.StageRequest) error {
		here, err := r.machine.Here(ctx)
		if err != nil {
			return err
		}
		request.BeforeFormat = func() error {
			if err := r.checkMayFormat(ctx, v); err != nil {
				return err
			}
			return r.save(ctx, func(saved *record) { saved.Formatted = v.ID })
		}
		if r.wasFormattedElsewhere(v) {
			request.BeforeEmpty = func() error { return r.checkMayFormat(ctx, v.WithoutLastMount()) }
		} else if r.mayBePrepared(v) {
			request.BeforeEmpty = func() error { return r.checkNoEarlierVolume(ctx, v) }
		}
		_, err = here.MountAttached(ctx, attached, request)
		return err
	})
	if !r.dryRun {
		r.machine.NoteNotMounted(ctx, v, err)
	}
	found, partitioned := errors.AsType[filesystem.PartitionedError](err)
	switch {
	case err == nil:
		r.recordMount(ctx, v)
	case errors.Is(err, machine.ErrReattach):
		return errors.Join(err, r.save(ctx, func(saved *record) { saved.Attaching = v.ID }))
	case errors.Is(err, errTryAnother), errors.Is(err, errEmptyStart) && r.record.NeverMounted == v.ID && r.record.DataVolume != "":
		r.blank, r.examined = append(r.blank, v.ID), append(r.examined, v.ID)
		return r.giveBack(ctx, v.ID, "is blank")
	case errors.Is(err, errEmptyStart):
		return problem.Join(err, r.save(ctx, func(saved *record) { saved.Blank = v.ID }))
	case partitioned && r.record.NeverMounted == v.ID:
		// Once detached, a root volume with inherited tags shows what it is only by its contents.
		r.log.WarnContext(ctx, "skipping a match", "volume", v.ID, "reason", found)
		return r.save(ctx, func(saved *record) { saved.Skipped = append(saved.Skipped, v.ID) })
	case partitioned: // nobody must be advised to erase what may be a root volume
		return problem.Refused.Wrap(found).Remedyf("set %s, or claim another volume", problem.Setting("partition"))
	}
	return err
}

// remount mounts a disk that proves itself. If that fails, the pass goes on with EC2.
func (r *Reconciler) remount(ctx context.Context) {
	if r.remountFailed = r.isSeenRetired(ctx); r.remountFailed {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, func(saved *record) { saved.Unmatched = true }))
		return
	} else if r.cloudSlow {
		r.warn(ctx, &r.entry.recordWarning, r.save(ctx, (*record).setUnconfirmed))
	}
	err := r.mountWith(ctx, volume.Evidence{Volume: r.record.Volume}, func(request host.StageRequest) error {
		_, err := r.host.Stage(ctx, request)
		return err
	})
	if r.remountFailed = err != nil; r.remountFailed {
		r.log.WarnContext(ctx, "the saved claim is not enough", "volume", r.record.Volume, "reason", err)
	}
}

// isSeenRetired asks briefly about the recorded volume alone. While a zone is impaired, EC2 may answer that and nothing else.
func (r *Reconciler) isSeenRetired(ctx context.Context) bool {
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	v, _ := r.machine.Cloud.Volume(brief, r.record.Volume) // an outage must not keep a host from its own volume
	return v.IsRetired()
}

// A mount that was made without EC2 is confirmed at this interval, in tries that are short enough for the watchdog.
const confirmRetry, confirmTimeout = 30 * time.Second, 5 * time.Second

// confirmMount asks EC2, once it answers again, whether a volume that was mounted without it still matches.
func (r *Reconciler) confirmMount(ctx context.Context) {
	if !r.record.Unconfirmed || time.Now().Before(r.confirmAt) {
		return
	}
	r.confirmAt = time.Now().Add(confirmRetry)
	brief, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	v, err := r.machine.Cloud.Volume(brief, r.record.Volume)
	if err != nil {
		return
	} else if v.IsRetired() {
		r.mismatch = r.refuseMounted("has been replaced by " + string(v.Successor()))
		return
	}
	self, err := r.describeSelf(brief)
	if err != nil {
		return
	}
	selector, err := r.claim.Resolve(Values{Instance: self})
	if err != nil {
		return
	}
	m := r.asMatch(&view{claim: r.claim, on: r.dirInTags(r.claim), self: self, selector: selector, previous: v.ID}, v)
	m.Record.MountedAt, m.IsUnused = r.record.ConfirmedUntil, func(volume.Volume) (bool, error) { return false, nil }
	if !selector.Matches(v) {
		r.mismatch = r.refuseMounted("no longer matches " + selector.String())
	} else if err := stale.Check(brief, r.machine.Cloud, m); err == nil {
		r.mismatch = nil
		r.saveIfUnchanged(ctx, (*record).setConfirmed)
	} else if problem.KindOf(err) == problem.Refused {
		r.mismatch = fmt.Errorf("it was mounted while EC2 did not answer, and %w", err)
		r.noteStale(ctx)
	}
}

func (r *Reconciler) refuseMounted(how string) error {
	return problem.Refused.Errorf("%s was mounted while EC2 did not answer, and %s", r.record.Volume, how).
		Remedyf("if it has the current data, make it match again; or stop what uses it, run berth unmount %s, and %s", spelling.ForShell(r.record.Dir), r.claim.howToTake("ID"))
}

// mountWith puts the recorded volume on its directory, by the given means.
func (r *Reconciler) mountWith(ctx context.Context, ev volume.Evidence, stage func(host.StageRequest) error) error {
	r.verified, r.unitsChecked = false, false
	request, err := r.stageRequest(ev, r.record.Dir)
	if err != nil {
		return err
	}
	if had := r.record.Partition; had != 0 && had != request.Partition && ev.Volume == r.record.DataVolume && r.record.Wanted == "" && !r.record.Forgotten {
		return problem.Refused.Errorf("the claim has had its data in partition %d of %s, and now asks for another", had, ev.Volume).
			Remedyf("correct %s; if that is meant, %s", problem.Setting("partition"), r.claim.howToTake(ev.Volume))
	}
	if !ev.Fresh {
		request.Format = filesystem.Never // only EC2 knows whether a volume was made blank
		if request.Dir, err = r.host.Locate(r.record.Dir, r.claim.Dir.Base()); err != nil {
			return err
		}
		if err := r.registry.reserve(r.entry, ev.Volume, request.Dir); err != nil {
			return err
		}
	}
	if !r.plannedMount(request) {
		// A member that is only examined must leave no directory.
		mayGiveBack := r.claim.Dir.dependsOnVolume() && r.record.NeverMounted == ev.Volume
		if !mayGiveBack {
			r.seal(ctx, request.Dir)
		}
		err := stage(request)
		if mayGiveBack && !errors.Is(err, errTryAnother) {
			r.seal(ctx, request.Dir)
		}
		if err != nil {
			return err
		}
	}
	there, _ := r.host.At(request.Dir) // if that fails, the next pass checks the mount again
	r.verified, r.verifiedTop, r.mount, r.unmatchedSince = true, there.Inode, mountStatus{live: true}, time.Time{}
	r.registry.bind(r.entry, r.record.Member)
	if !r.claim.ReadOnly {
		r.forgetOn(ctx, request.Dir, r.host.RecordOf(request.Dir).Expected()...)
	}
	return r.save(ctx, func(saved *record) {
		if r.view != nil {
			saved.noteChange(r.view.mount())
		}
		if saved.DataVolume != saved.Volume || saved.Wanted != "" || saved.Forgotten {
			saved.setConfirmed()
		}
		if saved.DataVolume != saved.Volume || saved.Edited || saved.MayBeInconsistent {
			saved.WasBesideOriginal = false
		}
		saved.Partition, saved.ScriptVolume, saved.WasRead, saved.MayBeInconsistent = r.claim.Partition, "", "", false
		saved.DataVolume, saved.MountedAs, saved.MountedAt = saved.Volume, r.claim.Key(), time.Now().UTC().Round(0)
		saved.NeverMounted, saved.Wanted, saved.Awaited, saved.Seen, saved.Blank, saved.Forgotten, saved.Edited = "", "", "", "", "", false, false
		saved.Suspected, saved.GivenUp, saved.GivenUpAs, saved.Stale, saved.UnmatchedSince = "", "", "", false, time.Time{}
		if r.view != nil {
			saved.Selector, saved.Twins = r.view.selector.String(), r.view.idsOfTwins(saved.Volume)
		}
	})
}

func (r *Reconciler) clearDead(ctx context.Context) error {
	r.verified, r.mount.dead = false, false
	r.registry.bind(r.entry, "")
	if r.planned("clear the dead mount on %s", r.record.Dir) {
		return nil
	}
	if err := r.stopUnits(ctx); err != nil {
		return err
	}
	_, err := r.host.ClearDead(ctx, r.record.Dir)
	r.forgetOn(ctx, r.record.Dir, r.record.Volume) // that noted the volume, which the claim's record has
	return err
}

// sealBareDir seals the claim's directory while its volume is not there, if the directory is known.
func (r *Reconciler) sealBareDir(ctx context.Context) {
	if r.record.Volume != "" && !r.mount.live {
		r.seal(ctx, r.record.Dir)
	}
	if base := r.claim.Dir.Base(); (r.record.Volume == "" || r.record.Edited) && r.claim.Dir.IsFixed() {
		if dir, err := r.host.Locate(base, base); err == nil {
			r.seal(ctx, dir)
		}
	}
}

// seal keeps writes out of a bare directory. Its failure is no reason to keep a database from its volume.
func (r *Reconciler) seal(ctx context.Context, dir string) {
	r.warn(ctx, &r.entry.sealWarning, r.host.Seal(ctx, dir))
}
