package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim waits while a restore or a move has its volume, and then follows the link to the successor.

// currentMatches leaves out the volumes that only have the claim's tags because of a replacement.
// A retired one counts until its fence is gone, which is only once every read shows its successor.
func currentMatches(found []volume.Volume) []volume.Volume {
	return keep(volume.Current(found), func(v volume.Volume) bool { return !v.IsRetired() || v.IsFenced() })
}

// followSuccessor has the record name the volume that has taken the place of the claim's last.
func (r *Reconciler) followSuccessor(ctx context.Context, w *view) error {
	if w.previous == "" || w.selector.ID != "" {
		return nil
	}
	var successor volume.ID
	if i := slices.IndexFunc(w.matches, func(v volume.Volume) bool { return !v.IsPending() && slices.Contains(v.Predecessors(), w.previous) }); i >= 0 && !w.isMatch(w.previous) && w.unmatched.ID == "" {
		successor = w.matches[i].ID
	} else if w.retired.ID != "" {
		latest, err := r.machine.Cloud.Latest(ctx, w.retired.Successor())
		if problem.NotFound.Ignore(err) != nil {
			return err
		}
		successor = latest.ID
	}
	if successor == "" {
		return nil
	}
	r.log.InfoContext(ctx, "following the volume's successor", "volume", w.previous, "successor", successor)
	if err := r.save(ctx, func(saved *record) { saved.follow(w.previous, successor) }); err != nil {
		return err
	}
	r.registry.restore(r.entry, r.record)
	w.previous, w.current, w.retired = r.record.previous(), r.record.Volume, volume.Volume{}
	return w.findPrevious(ctx, r.machine.Cloud)
}

// follow puts a successor in a volume's place.
func (r *record) follow(old, successor volume.ID) {
	r.UnitsStopped = r.UnitsStopped || r.DataVolume == old // whoever has stopped them, even if no pass saw the fence
	for _, id := range []*volume.ID{&r.DataVolume, &r.Wanted, &r.Awaited, &r.Suspected, &r.Seen} {
		if *id == old {
			*id = successor
		}
	}
	if r.Volume == old {
		r.Volume, r.Member, r.RestoredFrom = "", "", ""
	}
}

// checkNotBeingReplaced has the claim wait for a restore or a move of its volume, unless it has that mounted. A pool goes on without other members.
func (w view) checkNotBeingReplaced() error {
	for _, v := range w.candidates() {
		isOwn := !w.isPool() || w.isPrevious(v) || slices.Contains(v.Predecessors(), w.previous) || len(w.candidates()) == 1
		if err := v.CheckNotReplaced(); err != nil && isOwn && (w.mounted == "" || v.IsRetired() && v.ID == w.mounted) {
			return err
		}
	}
	return nil
}

// fencedHere returns the claim's volume if that is fenced, and attached here with no mount, as after a reboot. The replacement waits for its detach.
func (s claimState) fencedHere() volume.ID {
	for _, v := range s.view.matches {
		if v.ID == s.record.Volume && v.IsFenced() && v.Fence().Operation != volume.Abort && s.view.holds(v) && s.view.mounted == "" && s.view.mountedOn[v.ID] == "" {
			return v.ID
		}
	}
	return ""
}
