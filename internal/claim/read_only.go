package claim

import "context"

// A read-only claim skips some checks, and may be only a look. So its record is set aside, and comes back once the claim is writable.

// setAsideWritable comes before a read-only claim chooses a volume.
func (r *Reconciler) setAsideWritable(ctx context.Context) error {
	if !r.claim.ReadOnly || r.record.Writable != nil {
		return nil
	}
	return r.save(ctx, func(saved *record) { saved.Writable = new(*saved) })
}

// asWritable returns the record as if the claim with this key had never been read-only. An attach must still be finished, and stopped units be started.
func (r record) asWritable(key string) record {
	if r.Writable == nil {
		return r
	}
	before := *r.Writable
	before.Attaching, before.Detaching, before.UnitsStopped = r.Attaching, r.Detaching, r.UnitsStopped
	before.Forgotten, before.WasRead = before.Forgotten && r.Forgotten, r.DataVolume // a read-only mount uses that up too
	before.Edited = before.Edited || before.MountedAs != "" && before.MountedAs != key
	return before
}
