package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
)

func (r *Reconciler) stopUnits(ctx context.Context) error {
	if len(r.claim.Units) == 0 {
		return nil
	}
	if err := r.save(ctx, func(saved *record) { saved.UnitsStopped = true }); err != nil {
		return err
	}
	r.log.InfoContext(ctx, "stopping units, since their disk is lost", "units", r.claim.Units)
	return r.host.Systemctl(ctx, host.Stop, r.claim.Units)
}

func (r *Reconciler) startUnits(ctx context.Context) error {
	if !r.record.UnitsStopped {
		r.startRefusedUnits(ctx, r.claim.Units)
		return nil
	}
	if r.sharesUnitWithUnmounted() { // a later pass starts them
		return nil
	}
	if len(r.claim.Units) > 0 {
		r.log.InfoContext(ctx, "starting units", "units", r.claim.Units)
		if err := r.host.Systemctl(ctx, host.Start, r.claim.Units); err != nil {
			return err
		}
	}
	r.startRefusedUnits(ctx, nil)
	return r.save(ctx, func(saved *record) { saved.UnitsStopped = false })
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

// sharesUnitWithUnmounted reports whether one of the claim's units also needs another claim, which is not mounted.
func (r *Reconciler) sharesUnitWithUnmounted() bool {
	return slices.ContainsFunc(r.registry.dirsOfClaimsWith(r.claim.Units), func(dir string) bool {
		there, _ := r.host.At(dir) // a claim that has no directory yet has no mount
		return dir == "" || !there.Mounted || there.Dead
	})
}
