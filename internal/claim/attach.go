package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// beginAttach leaves out a candidate that could not be mounted, unless it may have the claim's data.
func (r *Reconciler) beginAttach(ctx context.Context, v volume.Volume) error {
	if err := r.checkAgainstCreate(ctx, v); err != nil {
		return err
	}
	err := r.checkNotStale(ctx, v)
	if err == nil {
		_, err = r.reserveDir(v)
	}
	if err != nil {
		if r.view.holds(v) || r.view.isPrevious(v) {
			return err
		}
		r.unavailable[v.ID] = err
		return nil
	}
	// Written first, so that a crash cannot make the host forget an attach.
	if err := r.save(ctx, func(saved *record) {
		if saved.Attaching = v.ID; v.ID != saved.Volume && !r.view.holds(v) && r.view.selector.ID == "" {
			saved.NeverMounted = v.ID
		}
	}); err != nil {
		return err
	}
	return r.attach(ctx, v, r.view.disks[v.ID])
}

// attach forgets the intent only if the volume is known not to be attached here. Another may then be
// tried, but in place of the claim's own only if another instance has that: a spare would not have its data.
func (r *Reconciler) attach(ctx context.Context, v volume.Volume, mayBeAttached bool) error {
	attached, failure := r.attachOrPlan(ctx, v, mayBeAttached)
	if failure == nil {
		r.attached = &attached
		return nil
	} else if !r.isNotAttached(ctx, v.ID, failure) {
		return failure
	}
	if err := r.save(ctx, func(saved *record) { saved.Attaching = "" }); err != nil {
		return err
	}
	if _, held := errors.AsType[volume.HeldError](failure); r.view.isPrevious(v) && !held {
		return failure // if it has been deleted, the next pass will tell
	}
	r.registry.release(r.entry)
	r.unavailable[v.ID] = failure
	return nil
}

func (r *Reconciler) isNotAttached(ctx context.Context, id volume.ID, failure error) bool {
	switch problem.KindOf(failure) {
	case problem.InUse, problem.WrongZone:
		return true
	case problem.Unavailable:
		return false
	}
	// A refusal may have followed an attach that EC2 took, so only a read that cannot be stale will do.
	if r.ebs.AwaitConsistency(ctx, time.Now()) != nil {
		return false
	}
	v, err := r.ebs.Volume(ctx, id)
	_, here := v.AttachmentTo(r.view.self.ID)
	return problem.NotFound.Ignore(err) == nil && !here
}

// reserveDir reserves a volume and its directory, unless no mount could go there.
// A volume that is still to be created has no ID, and its directory may not be known yet.
func (r *Reconciler) reserveDir(v volume.Volume) (string, error) {
	if v.ID == "" && !r.claim.Dir.IsFixed() {
		return string(r.claim.Dir), nil
	}
	dir, err := r.dirOf(v, r.view.self)
	if err != nil {
		return "", err
	}
	a, _ := v.AttachmentTo(r.view.self.ID)
	request, err := r.stageRequest(v.Evidence(a.Device), dir)
	if err != nil {
		return "", err
	}
	if err := r.host.Preflight(request); err != nil {
		return "", err
	}
	return dir, r.registry.reserve(r.entry, v.ID, dir)
}

// giveBack detaches a volume that the claim has attached and cannot use. The pass then starts again.
func (r *Reconciler) giveBack(ctx context.Context, id volume.ID, why string) error {
	r.registry.bind(r.entry, "")
	// Written first, so that after a crash the claim does not mount a disk that is about to go.
	if err := r.save(ctx, func(saved *record) { saved.Detaching = id }); err != nil {
		return err
	}
	if !r.planned("detach %s, which %s", id, why) {
		if err := problem.NotFound.Ignore(r.detach(ctx, id)); err != nil {
			if ebs.IgnoreIAMDenial(err) == nil && !r.hasHadData() && !slices.Contains(r.record.Skipped, id) && r.record.Volume == id {
				r.log.WarnContext(ctx, "cannot look at the pool's other volumes", "reason", err)
				r.cannotDetach = true
				return r.save(ctx, func(saved *record) { saved.Detaching = "" })
			}
			return fmt.Errorf("detach %s, which %s: %w", id, why, err)
		}
	}
	r.registry.release(r.entry)
	r.pass = pass{unavailable: r.unavailable}
	return r.save(ctx, func(saved *record) {
		if saved.Attaching, saved.Detaching, saved.NeverMounted = "", "", ""; saved.Volume == id {
			saved.Volume, saved.Member = "", ""
		}
	})
}

// checkStillMatches judges by the read that shows an attachment, which is later than any change of tags that the search could have missed.
func (r *Reconciler) checkStillMatches(ctx context.Context, v volume.Volume) (err error) {
	selector := r.view.selector
	if fenced := v.CheckNotFenced(); fenced != nil && v.ID != r.view.mounted {
		return cmp.Or(r.giveBack(ctx, v.ID, "is being replaced"), error(problem.Unavailable.Wrap(fenced)))
	} else if selector.Matches(v) {
		return nil
	}
	if v.ID == r.record.Attaching && v.ID != r.record.DataVolume {
		err = r.giveBack(ctx, v.ID, "no longer matches")
	} else {
		err = r.save(ctx, func(saved *record) { saved.Attaching = "" })
	}
	return cmp.Or(err, error(problem.Unavailable.Errorf("%s has just stopped matching %s", v.ID, selector).Remedyf("try again")))
}

func (r *Reconciler) detach(ctx context.Context, id volume.ID) error {
	here, err := r.machine.Here(ctx)
	if err != nil {
		return err
	}
	v, err := r.ebs.Volume(ctx, id)
	if err != nil {
		return err
	}
	return here.Detach(ctx, v, here.Self.Instance, false)
}
