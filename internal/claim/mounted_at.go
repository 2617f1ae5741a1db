package claim

import (
	"context"
	"reflect"
	"time"
)

// A copy that was made while the claim had its volume mounted lacks the later writes. So the record says until when that was.

const mountedAtInterval = time.Minute

// noteStillMounted keeps the record's MountedAt near to the truth, in case the host goes down without warning.
func (r *Reconciler) noteStillMounted(ctx context.Context) {
	if r.seenMounted = time.Now(); time.Since(r.record.MountedAt) >= mountedAtInterval {
		r.recordSeenMounted(ctx)
	}
}

// End is for a reconciler that takes no further pass. It returns once any growth that is under way has ended.
func (r *Reconciler) End(ctx context.Context) {
	r.growth.working.Wait()
	r.finishTagging(ctx)
	if r.seenMounted.After(r.record.MountedAt) {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		r.recordSeenMounted(brief)
	}
}

func (r *Reconciler) recordSeenMounted(ctx context.Context) {
	r.saveIfUnchanged(ctx, r.setMountedAt)
}

func (r *Reconciler) noteStale(ctx context.Context) {
	r.saveIfUnchanged(ctx, func(saved *record) { saved.Stale = true })
}

// saveIfUnchanged is for a pass that does not hold the claim's lock.
func (r *Reconciler) saveIfUnchanged(ctx context.Context, change func(*record)) {
	lock, err := r.store.lock(ctx, r.claim.Key())
	if err != nil {
		return
	}
	defer lock.Close()
	if reflect.DeepEqual(r.store.get(r.claim.Key()).record, r.stored) { // otherwise another process has changed it
		_ = r.save(ctx, change) // the claim's status has any failure
	}
}

func (r *Reconciler) setMountedAt(saved *record) {
	if saved.DataVolume != "" && r.seenMounted.After(saved.MountedAt) {
		saved.MountedAt = r.seenMounted.UTC().Round(0)
	}
}

func (r *record) setUnconfirmed() {
	if !r.Unconfirmed {
		r.Unconfirmed, r.ConfirmedUntil = true, r.MountedAt
	}
}

func (r *record) setConfirmed() { r.Unconfirmed, r.ConfirmedUntil = false, time.Time{} }
