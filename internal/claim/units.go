package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
)

func (r *Reconciler) stopUnits(ctx context.Context) error {
	if len(r.claim.Units) == 0 {
		return nil
	}
	if err := r.save(ctx, func(saved *record) { saved.UnitsStopped = true }); err != nil {
		return err
	}
	r.log.InfoContext(ctx, "stopping units, since their volume is not mounted", "units", r.claim.Units)
	return r.host.Systemctl(ctx, host.Stop, r.claim.Units)
}

// startUnits starts each stopped unit once every claim that names it is mounted. Whichever of those is the last does that.
func (r *Reconciler) startUnits(ctx context.Context) error {
	var listed []host.Unit
	if !r.record.UnitsStopped {
		listed = r.claim.Units
	} else if !r.unitsChecked {
		r.registry.queueUnits(r.claim.Units)
	}
	if ready := r.registry.takeUnits(r.claim.Units, r.isMounted); len(ready) > 0 {
		r.log.InfoContext(ctx, "starting units", "units", ready)
		if err := r.host.Systemctl(ctx, host.Start, ready); err != nil {
			r.registry.queueUnits(ready)
			return err
		}
	}
	r.startRefusedUnits(ctx, listed)
	if waiting := r.registry.queuedUnits(r.claim.Units); len(waiting) > 0 {
		r.warn(ctx, &r.entry.unitWarning, problem.Unavailable.Errorf("%s will start once every claim that names it is mounted", waiting[0]))
		return nil
	}
	if r.warn(ctx, &r.entry.unitWarning, nil); !r.record.UnitsStopped {
		return nil
	}
	return r.save(ctx, func(saved *record) { saved.UnitsStopped = false })
}

func (r *Reconciler) isMounted(dir string) bool {
	there, _ := r.host.At(dir) // a claim that has no directory yet has no mount
	return dir != "" && there.Mounted && !there.Dead
}

// startRefusedUnits runs once after each mount. If the agent exits before it is ready, or the wait for a claim times out,
// systemd goes on to the units that waited, finds no mount, and never tries them again. A unit that nobody started stays down.
func (r *Reconciler) startRefusedUnits(ctx context.Context, listed []host.Unit) {
	if r.unitsChecked {
		return
	}
	r.unitsChecked = true
	waited := slices.DeleteFunc(r.waitingUnits(ctx), func(unit host.Unit) bool { return slices.Contains(r.claim.Units, unit) })
	refused := slices.DeleteFunc(slices.Concat(listed, waited), func(unit host.Unit) bool { return !r.host.FailedAssertion(ctx, unit) })
	if len(refused) == 0 {
		return
	}
	r.log.InfoContext(ctx, "starting units whose last start failed an assertion", "units", refused)
	if err := r.host.Systemctl(ctx, host.Start, refused); err != nil {
		r.log.WarnContext(ctx, "units not started", "reason", err)
	}
}

// waitingUnits returns those that wait for this claim by way of the template unit.
func (r *Reconciler) waitingUnits(ctx context.Context) []host.Unit {
	return r.host.WantedBy(ctx, host.Unit("berth-claim@"+r.claim.Name+".service"))
}
