package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// replaceState is what EC2 shows of the volumes that a request names, and of the region's unfinished attempts.
type replaceState struct {
	// named has a volume for each reference. It has no ID if there is none.
	named           []volume.Volume
	fenced, pending []volume.Volume
}

// readReplaceState makes sure of a volume that is missing, since it may just have been deleted, or brought back.
func (s *Service) readReplaceState(ctx context.Context, refs []volume.Ref, mustBeCurrent bool) (state replaceState, err error) {
	began := time.Now()
	if !mustBeCurrent {
		if state, err = s.readReplaceStateNow(ctx, refs); err != nil || !slices.ContainsFunc(state.named, func(v volume.Volume) bool { return v.ID == "" || v.IsPending() }) {
			return state, err
		}
	}
	end := progress.Beginf(ctx, progress.Wait, "until reads must show the latest volumes and snapshots")
	err = s.ebs.AwaitConsistency(ctx, began)
	if end(err); err != nil {
		return state, err
	}
	return s.readReplaceStateNow(ctx, refs)
}

func (s *Service) readReplaceStateNow(ctx context.Context, refs []volume.Ref) (state replaceState, _ error) {
	state.named = make([]volume.Volume, len(refs))
	var reads errgroup.Group
	reads.Go(func() (err error) {
		state.fenced, err = s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagFence}})
		return err
	})
	reads.Go(func() (err error) {
		state.pending, err = s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagPending}})
		return err
	})
	for i, ref := range refs {
		reads.Go(func() (err error) { state.named[i], err = s.Resolve(ctx, ref); return problem.NotFound.Ignore(err) })
	}
	err := reads.Wait()
	return state.withSwitches(), err
}

// withSwitches has a switch count if the read of a named volume shows it, though the search for fences is older.
func (state replaceState) withSwitches() replaceState {
	for _, v := range state.named {
		if i := slices.IndexFunc(state.fenced, volume.HasID(v.ID)); i >= 0 && v.IsRetired() && v.IsFenced() {
			state.fenced[i] = v
		}
	}
	return state
}

// attempts returns the unfinished attempts that involve a named volume.
func (state replaceState) attempts(refs []volume.Ref) (ids []volume.AttemptID) {
	for i, v := range state.named {
		id := cmp.Or(v.ID, refs[i].ID)
		for _, old := range state.fenced {
			if old.ID == id || old.ID == v.Replaces() {
				ids = append(ids, old.Fence().Attempt)
			}
		}
		for _, successor := range state.pending {
			if id != "" && successor.Replaces() == id || v.Attempt() != "" && successor.Attempt() == v.Attempt() {
				ids = append(ids, successor.Attempt())
			}
		}
	}
	return ids
}

// involved returns the old volumes and the successors of those attempts.
func (state replaceState) involved(refs []volume.Ref) (old, pending []volume.Volume) {
	ids := state.attempts(refs)
	old = slices.DeleteFunc(slices.Clone(state.fenced), func(v volume.Volume) bool { return !slices.Contains(ids, v.Fence().Attempt) })
	pending = slices.DeleteFunc(slices.Clone(state.pending), func(v volume.Volume) bool { return !slices.Contains(ids, v.Attempt()) })
	return old, pending
}

// findSwitched returns the members of an attempt that has made its switch and has not finished, if a named volume is in one.
func (s *Service) findSwitched(ctx context.Context, state replaceState, refs []volume.Ref) (members []Replacement, _ error) {
	old, pending := state.involved(refs)
	var inUse volume.Volume // a successor that shows the switch
	for _, v := range state.named {
		isOfIt := slices.ContainsFunc(old, volume.HasID(v.Replaces())) || slices.ContainsFunc(pending, func(p volume.Volume) bool { return p.Attempt() == v.Attempt() })
		if isOfIt && !v.IsPending() {
			inUse = v
		}
	}
	if i := slices.IndexFunc(old, volume.Volume.IsRetired); i >= 0 {
		var err error
		if inUse, err = s.ebs.AwaitVolume(ctx, old[i].Successor(), func(volume.Volume) bool { return true }); problem.KindOf(err) == problem.NotFound {
			return nil, successorIsGone(old[i])
		} else if err != nil {
			return nil, err
		}
	}
	if inUse.Attempt() == "" {
		return nil, nil
	}
	if err := s.ebs.AwaitConsistency(ctx, time.Now()); err != nil { // so that no member is missed
		return nil, err
	}
	successors, err := s.Find(ctx, volume.Selector{Tags: volume.Tags{volume.TagCreatedIn: string(inUse.Attempt())}})
	for _, v := range successors {
		if v.Attempt() == "" || isTrial(v) {
			continue
		}
		m := Replacement{New: v, Snapshot: volume.Snapshot{ID: v.Source.Snapshot}}
		if m.Old, err = s.Volume(ctx, v.Replaces()); problem.KindOf(err) == problem.NotFound {
			m.Old, m.Deleted, err = volume.Volume{ID: v.Replaces()}, true, nil
		} else if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, err
}

// findNotStarted returns the members of an attempt that another machine has finished, after a killed run had stopped the workload here.
func findNotStarted(state replaceState, w Workload) (members []Replacement) {
	for _, v := range state.named {
		if v.Attempt() != "" && v.CheckNotReplaced() == nil && w.IsStoppedFor(v.Replaces()) {
			old := volume.Volume{ID: v.Replaces(), Tags: volume.Tags{volume.TagReplacedBy: string(v.ID)}}
			members = append(members, Replacement{Old: old, New: v, Snapshot: volume.Snapshot{ID: v.Source.Snapshot}})
		}
	}
	return members
}
