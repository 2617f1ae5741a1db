package provision

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A restore and a move both replace a volume with a successor, by way of a snapshot. The steps are:
//
//  1. Copy ahead (a move), while the workload runs.
//  2. Fence the old volume, so that nothing mounts it again.
//  3. Stop the workload, and see the old volume detached.
//  4. Take the last snapshot (a move), and create the successor. A restore creates it before step 3.
//  5. Switch: retire the old volume, and let the successor be used.
//
// Each run is a new attempt. It voids any earlier one that has not switched, and finishes one that has.

// A Workload is whatever uses the volumes that are being replaced.
type Workload interface {
	// Check changes nothing. It fails if the workload could not be stopped.
	Check(context.Context, []Replacement) (Interruption, error)
	// Flush sends the workload's writes to the old volumes, so that a copy made ahead has them.
	Flush(context.Context, []Replacement) error
	// Try shows that the workload could attach a volume, if that is within its reach, and leaves it detached.
	Try(_ context.Context, old, successor volume.Volume) error
	// Release detaches a successor that a killed [Workload.Try] has left, if it can tell that nothing uses its disk.
	Release(context.Context, volume.Volume) error
	// Stop returns once nothing can write to the old volumes.
	Stop(context.Context, []Replacement) error
	// Start has what was stopped, by this run or a killed one, go on with [Replacement.InUse].
	Start(context.Context, []Replacement) error
	// IsStoppedFor reports whether something that was stopped on a volume has yet to be started on its successor.
	IsStoppedFor(old volume.ID) bool
}

// An Interruption says in words what a replacement does to its workload.
type Interruption struct{ Stop, Start, Warnings []string }

// A Replacement is one volume and its successor.
type Replacement struct {
	// Old is as its snapshots recorded it, if it is Deleted.
	Old     volume.Volume
	Deleted bool
	// Snapshot is what the successor starts from. A move has none until its workload has stopped.
	Snapshot volume.Snapshot
	// Spec describes the successor, which is New from the switch on.
	Spec volume.Spec
	New  volume.Volume

	name    string        // by which it was asked for, if any
	pending volume.Volume // the successor, before the switch
}

// InUse returns the volume that the workload is to have.
func (r Replacement) InUse() volume.Volume {
	if r.New.ID != "" {
		return r.New
	}
	return r.Old
}

// An attempt is one run of a restore, a move or an abort.
type attempt struct {
	*Service

	operation volume.Operation
	target    volume.Target
	members   []Replacement
	id        volume.AttemptID
	workload  Workload
	// fences are those that it may have written, and fenced is when it last did.
	fences map[volume.ID]volume.Fence
	fenced time.Time
	// mayHaveSwitched is set while an earlier attempt, or a write with no known outcome, may yet turn out to have made the switch.
	mayHaveSwitched bool
	// isLifted is set once it has lifted those fences again.
	isLifted bool
	// hasTried is set once a move has seen a trial volume last.
	hasTried bool
	// mayHaveCreated is set once it has asked for a volume, and taken are the snapshots that it has begun.
	mayHaveCreated bool
	taken          []volume.SnapshotID
}

func (s *Service) newAttempt(plan ReplacePlan, w Workload) *attempt {
	return &attempt{
		Service: s, operation: plan.Operation, target: plan.Target, members: slices.Clone(plan.Members),
		id: volume.AttemptID(strings.ToLower(rand.Text()[:12])), workload: w, fences: map[volume.ID]volume.Fence{},
	}
}

// Replace carries out a plan, and returns what it has replaced, also with a failure that comes after the switch. After one before, it puts everything back.
func (s *Service) Replace(ctx context.Context, plan ReplacePlan, w Workload) ([]Replacement, error) {
	if len(plan.Members) == 0 {
		return s.finish(ctx, plan.Switched, w)
	}
	// The workload may be unable to use the earlier successor, and starts on the next.
	if _, err := s.finish(ctx, plan.Switched, stayingStopped{w}); err != nil {
		return nil, err
	}
	a := s.newAttempt(plan, w)
	err := a.runToSwitch(ctx)
	if err == nil {
		return s.finish(ctx, a.members, w)
	}
	if !errors.Is(err, errSwitched) {
		// An interrupt must not leave the workload down.
		if err = a.rollBack(context.WithoutCancel(ctx), err); !errors.Is(err, errSwitched) {
			return nil, err
		}
	}
	return s.finishAnother(ctx, plan, w)
}

type stayingStopped struct{ Workload }

func (stayingStopped) Start(context.Context, []Replacement) error { return nil }

// finishAnother is for a switch that reads did not show when the plan was made.
func (s *Service) finishAnother(ctx context.Context, earlier ReplacePlan, w Workload) ([]Replacement, error) {
	plan, err := s.PlanReplace(ctx, earlier.ReplaceRequest, w)
	if err != nil {
		return nil, err
	}
	done, err := s.finish(ctx, plan.Switched, w)
	if err == nil && len(plan.Members) > 0 {
		err = problem.Conflict.Errorf("another restore or move has just replaced %s", earlier.Members[0].Old.ID).Remedyf("see berth ls, and run this again if it is still needed")
	}
	return done, err
}

func (a *attempt) runToSwitch(ctx context.Context) error {
	steps := []func(context.Context) error{a.fence, a.createSuccessors, a.trySuccessors, a.stopWorkload, a.makeSwitch}
	if a.operation == volume.Move {
		steps = []func(context.Context) error{a.copyAhead, a.fence, a.tryCreate, a.stopWorkload, a.takeLastSnapshots, a.createSuccessors, a.checkUntriedLast, a.makeSwitch}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stopWorkload goes by a read that shows every attachment that was made before the fence could be seen.
func (a *attempt) stopWorkload(ctx context.Context) error {
	if err := a.awaitFence(ctx); err != nil {
		return err
	}
	return a.workload.Stop(ctx, a.members)
}

// forEach does the same work for every member at once.
func forEach(members []Replacement, work func(*Replacement) error) error {
	var all errgroup.Group
	for i := range members {
		all.Go(func() error { return work(&members[i]) })
	}
	return all.Wait()
}

// existing returns the members whose old volume has not been deleted.
func existing(members []Replacement) []Replacement {
	return slices.DeleteFunc(slices.Clone(members), func(m Replacement) bool { return m.Deleted })
}

func idsOf(members []Replacement) string {
	var ids []string
	for _, m := range members {
		ids = append(ids, string(m.Old.ID))
	}
	return strings.Join(ids, " and ")
}
