package claim

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Reconciler keeps one claim. Each runs by itself, so none can hold up another.
type Reconciler struct {
	*Manager
	claim Claim
	log   *slog.Logger
	entry *entry
	claimState
	// verifiedTop is the inode that the directory showed when its mount was verified.
	verifiedTop uint64
	// seenMounted is when this process last saw the claim's volume mounted.
	seenMounted time.Time
	// stored is the record as it is on disk.
	stored record
	// blank are the matches that turned out to have no file system, and that no other instance has had since.
	// examined are all that did so since the claim last waited.
	blank, examined []volume.ID
	// cannotDetach is set once IAM has kept the claim from giving a blank match back.
	cannotDetach bool
	// unmatchedSince is when the claim began to find no volume.
	unmatchedSince time.Time
	// wasUnmet says that the last pass did not end with a working mount.
	wasUnmet bool
	// unitsChecked is set once the units that waited for this mount have been started.
	unitsChecked bool
	// confirmAt is when to ask EC2 again about an unconfirmed mount, and mismatch is set if it has contradicted that.
	confirmAt time.Time
	mismatch  error

	// endIntent is set while other processes are told of the mount that this pass is making.
	endIntent func()

	unrecorded *unrecordedMount
	// tagged is the mounted volume if its tags name the other claims, and retagAt when to try those again.
	tagged  volume.Volume
	retagAt time.Time

	// origins say where the matches were copied from.
	origins map[volume.Source]stale.Origin

	growth  growth
	holders map[volume.ID]holderCheck
	freed   time.Time // when it last took a volume from an instance that was down

	// In a dry run, steps are added to plan and not taken.
	dryRun bool
	plan   Plan
}

// Claim returns the claim that the reconciler keeps.
func (r *Reconciler) Claim() Claim { return r.claim }

// Leader names the claim that gets its volume before this one does, if there is one.
func (r *Reconciler) Leader() string { return r.registry.leaderOf(r.claim) }

// A Result is how a pass left its claim.
type Result struct {
	State State
	// Err says why the claim is not mounted.
	Err error
	// ForLeader is set if the claim waits only for its leader.
	ForLeader bool
}

func failing(err error) Result { return Result{State: Failing, Err: err} }

// Reconcile puts right what it can now, and publishes the claim's status. A working mount needs nothing of EC2.
func (r *Reconciler) Reconcile(ctx context.Context) Result {
	if r.wasUnmet {
		ctx = ebs.Polling(ctx)
	}
	result := r.reconcile(ctx)
	r.wasUnmet = result.Err != nil
	if result.Err = r.claim.Where.Spell(result.Err); result.Err == nil || ctx.Err() == nil {
		r.report(ctx, result)
	}
	return result
}

func (r *Reconciler) reconcile(ctx context.Context) Result {
	if r.verified && !r.IsResumed() {
		if err := r.observeHost(); err != nil {
			return failing(err)
		} else if r.phase() == phaseMounted {
			r.noteStillMounted(ctx)
			r.confirmMount(ctx)
			r.tagMount(ctx)
			r.TagOtherClaims(ctx)
			r.autoGrow(ctx)
			return r.finish(ctx, next(r.claimState))
		}
	}
	lock, err := r.store.lock(ctx, r.claim.Key())
	if err != nil {
		return failing(err)
	}
	defer lock.Close()
	if r.IsResumed() {
		r.describe(ctx, Result{State: Waiting})
	}
	result := r.repair(ctx)
	if ctx.Err() == nil {
		r.describe(ctx, result)
	}
	return result
}

// repair is the pass of a claim that is not known to be mounted.
func (r *Reconciler) repair(ctx context.Context) Result {
	err := r.loadRecord(ctx)
	if err == nil {
		err = cmp.Or(r.save(ctx, r.setMountedAt), r.observeHost())
	}
	if err != nil {
		r.sealBareDir(ctx)
		return failing(err)
	}
	r.sealBareDir(ctx)
	if r.verified && !r.mount.live && !r.onHold {
		r.report(ctx, Result{State: Waiting, Err: problem.Unavailable.Errorf("waiting to mount %s again", r.record.Volume)})
	}
	return r.finish(ctx, r.takeSteps(ctx))
}

// takeSteps returns the step that ends the pass.
func (r *Reconciler) takeSteps(ctx context.Context) step {
	defer r.dropIntent()
	r.unavailable = map[volume.ID]error{}
	for {
		var err error
		switch s := next(r.claimState); s.action {
		case actClearDead:
			err = r.clearDead(ctx)
		case actDetachRejected:
			id, why := cmp.Or(r.record.Detaching, r.record.Volume), "the claim cannot use"
			if slices.Contains(r.record.Skipped, id) {
				why = "holds a partition table"
			}
			err = r.giveBack(ctx, id, why)
		case actDetachFenced:
			err = r.giveBack(ctx, r.record.Volume, "is being replaced")
		case actRemount:
			r.remount(ctx)
		case actReadCloud:
			err = r.readCloud(ctx)
		case actCreate:
			err = r.create(ctx)
		case actAttach:
			err = r.beginAttach(ctx, s.volume.Volume)
		case actFinishAttach:
			err = r.attach(ctx, s.volume.Volume, true)
		case actMount:
			err = r.adoptAndMount(ctx, s.volume)
		default:
			return s
		}
		if held, mustWait := errors.AsType[volume.HeldError](err); mustWait {
			return step{action: actWaitForVolume, held: []volume.Attachment{held.Attachment}}
		} else if err != nil {
			return step{action: actFail, err: err}
		}
	}
}

// finish takes the step that ends a pass.
func (r *Reconciler) finish(ctx context.Context, last step) Result {
	switch id := r.record.Volume; last.action {
	case actKeep:
		if err := cmp.Or(r.mount.unwritable, r.mismatch, r.checkDirLeadsTo(r.claim.Dir, id, r.record.Dir)); err != nil {
			return failing(err)
		}
		if last.err = r.startUnits(ctx); last.err == nil {
			return Result{State: Mounted}
		}
	case actLeaveOnHold:
		r.verified = false
		return Result{State: OnHold, Err: problem.InUse.Errorf("%s is on hold since berth unmount", id).Remedyf("%s ends the hold", r.claim.resumeCommand())}
	case actWaitForLeader:
		return Result{State: Waiting, ForLeader: true, Err: problem.Unavailable.Errorf("waiting for the leading claim, %s, to get its volume", r.Leader())}
	case actWaitForSwitch:
		if r.record.DataVolume != "" && !r.record.UnitsStopped { // whoever has stopped them, they start again after the switch
			r.warn(ctx, &r.entry.recordWarning, r.stopUnits(ctx))
		}
		return Result{State: Waiting, Err: last.err}
	case actWaitForVolume:
		last.err = cmp.Or(last.err, r.noteAwaited(ctx))
		if why := r.waitForHolders(ctx, last.held); last.err == nil {
			return Result{State: Waiting, Err: why}
		}
	}
	return failing(last.err)
}

// Release unmounts and detaches what the claim has, or may have.
func (r *Reconciler) Release(ctx context.Context) error {
	ids := []volume.ID{r.record.Attaching, r.record.Volume}
	for _, id := range slices.Compact(ids) {
		if held, _ := r.machine.Holds().OnHold(id, r.record.Dir); id == "" || id == r.record.Volume && held {
			continue
		}
		here, err := r.machine.Here(ctx)
		if err != nil {
			return err
		}
		if err := here.Release(ctx, machine.UnmountRequest{Volume: id}); err != nil {
			return err
		}
	}
	err := r.save(ctx, func(saved *record) { saved.Attaching = "" })
	if err == nil {
		r.report(ctx, Result{State: Released, Err: errors.New("the agent has stopped")})
	}
	return err
}
