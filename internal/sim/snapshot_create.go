package sim

import (
	"cmp"
	"slices"
	"time"
)

func (c *Cloud) createSnapshot(r *request) (document, error) {
	v, volumeErr := c.volumes.find(r.text("VolumeId"))
	tags, tagErr := r.tagsFor("snapshot")
	if err := cmp.Or(volumeErr, tagErr); err != nil {
		return nil, err
	}
	if err := c.authorize(r, append(r.creating(Snapshot{ID: "*", Tags: tags}.target()), v.target())...); err != nil {
		return nil, err
	}
	started, err := c.startSnapshots([]Volume{v}, func(Volume) Snapshot { return Snapshot{Description: r.text("Description"), Tags: tags} })
	if err != nil {
		return nil, err
	}
	return started[0].xml(c.now), nil
}

// startSnapshots takes all the volumes at one instant, or none. describe gives the fields that the request sets.
func (c *Cloud) startSnapshots(volumes []Volume, describe func(Volume) Snapshot) ([]Snapshot, error) {
	for _, v := range volumes {
		if err := cmp.Or(v.checkUsable(), c.checkSnapshotLimit(v), checkTags(describe(v).Tags)); err != nil {
			return nil, err
		}
	}
	if err := c.checkSnapshotQuota(len(volumes)); err != nil {
		return nil, err
	}
	snapshots := each(volumes, func(v Volume) Snapshot {
		s := describe(v)
		s.ID, s.Volume, s.State, s.SizeGiB, s.Key, s.Started = c.newID("snap"), v.ID, Pending, v.SizeGiB, v.Key, c.now
		return s
	})
	if err := c.copyAtOneInstant(each(snapshots, func(s Snapshot) dataCopy { return dataCopy{s.Volume, s.ID, s.SizeGiB} })...); err != nil {
		return nil, err
	}
	for i, v := range volumes {
		if err := c.measure(&snapshots[i], v); err != nil {
			return nil, err
		}
	}
	for _, s := range snapshots {
		c.putSnapshot(s)
		c.after(s.Due.Sub(c.now), event{Kind: snapshotted, ID: s.ID})
	}
	return snapshots, nil
}

// measure sets a new snapshot's full size, and when it is to finish.
func (c *Cloud) measure(s *Snapshot, of Volume) error {
	written, err := c.writtenBytes(s.ID, of)
	if err != nil {
		return err
	}
	switch {
	case c.triggered(NoSnapshotSize, s.scope()):
	case c.triggered(SnapshotFull, s.scope()):
		s.WrittenBytes = new(int64(of.SizeGiB) * gib)
	case c.triggered(SnapshotEmpty, s.scope()):
		s.WrittenBytes = new(int64)
	default:
		s.WrittenBytes = &written
	}
	s.Due = c.now.Add(c.delay(snapshotted, c.settings().Snapshot))
	rate := c.settings().SnapshotRate
	if rate == 0 {
		return nil
	}
	changed := written
	if base, ok := c.baseOf(of); ok {
		if changed, err = c.changedBytes(s.ID, base.ID); err != nil {
			return err
		}
		if base.Due.After(s.Due) { // it needs the blocks that the earlier one is still sending
			s.Due = base.Due
		}
	}
	s.Due = s.Due.Add(time.Duration(min(float64(changed)/mib/rate*float64(time.Second), longestDelay)))
	return nil
}

// baseOf returns the snapshot to which a volume's next is incremental: its last, or else the one that it was restored from under the same key.
func (c *Cloud) baseOf(v Volume) (Snapshot, bool) {
	earlier := slices.DeleteFunc(c.snapshots.having(term{"volume-id", v.ID}), func(s Snapshot) bool { return s.State == Errored })
	if len(earlier) > 0 {
		return slices.MaxFunc(earlier, func(a, b Snapshot) int { return a.Started.Compare(b.Started) }), true
	}
	source, ok := c.snapshots.get(v.SnapshotID)
	return source, ok && source.Key == v.Key
}

// scope is what a fault must match to apply to the snapshot.
func (s Snapshot) scope() Fault {
	if s.Set != "" {
		return Fault{Action: "CreateSnapshots", Volume: s.Volume}
	}
	return Fault{Action: "CreateSnapshot", Volume: s.Volume}
}

func (c *Cloud) checkSnapshotLimit(v Volume) error {
	if !c.settings().Rations {
		return nil
	}
	room := 5
	if v.Type == "st1" || v.Type == "sc1" {
		room = 1
	}
	for _, s := range c.snapshots.having(term{"volume-id", v.ID}) {
		if c.now.Sub(s.Started) < 15*time.Second {
			return refuse("SnapshotCreationPerVolumeRateExceeded", "The maximum per volume CreateSnapshot request rate has been exceeded. Use an increasing or variable sleep interval between requests.")
		}
		if s.State != Completed {
			room--
		}
	}
	if room <= 0 {
		return refuse("ConcurrentSnapshotLimitExceeded", "Maximum allowed in-progress snapshots for a single volume exceeded.")
	}
	return nil
}

// finishSnapshot completes a snapshot. If it fails, so does the rest of its set.
func (c *Cloud) finishSnapshot(id string) {
	s, ok := c.snapshots.get(id)
	if !ok || s.State != Pending {
		return
	}
	ended, state := []Snapshot{s}, Completed
	if c.triggered(FailedSnapshot, s.scope()) {
		if state = Errored; s.Set != "" {
			ended = c.snapshots.having(inSet(s.Set))
		}
	}
	for _, s := range ended {
		s.State, s.Finished = state, c.now
		c.putSnapshot(s)
	}
}
