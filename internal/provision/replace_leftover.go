package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// An attempt that fails or is killed may leave a pending successor. To other tools that looks like a finished volume.

func isLeftOver(v volume.Volume, members []Replacement) bool {
	return v.IsPending() && slices.ContainsFunc(members, func(m Replacement) bool { return m.Old.ID == v.Replaces() && m.New.ID != v.ID })
}

// planLeftOvers names the volumes that the plan will delete, since EC2 keeps no sign of an attachment that has ended.
// It fails if one that must be kept has already brought a deleted volume back.
func (s *Service) planLeftOvers(ctx context.Context, plan *ReplacePlan, state replaceState) error {
	for _, v := range state.pending {
		if !isLeftOver(v, slices.Concat(plan.Members, plan.Switched)) || slices.ContainsFunc(plan.Switched, func(m Replacement) bool { return m.New.ID == v.ID }) {
			continue
		}
		switch whyKept := s.checkNeverUsed(ctx, v, true); {
		case whyKept == nil:
			plan.leftOver = append(plan.leftOver, v.ID)
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s will be deleted, with anything that another tool has written to it. A snapshot of it, as by berth snapshot %[1]s, keeps it from that.", v.ID))
		case undoesDeletion(v) && plan.Operation == volume.Restore && len(plan.Switched) == 0:
			return whyKept
		default:
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s stays: %s.", v.ID, problem.Explain(whyKept)))
		}
	}
	return nil
}

// deletePending deletes the members' successors that never came into use: those of one attempt, or of any.
func (s *Service) deletePending(ctx context.Context, members []Replacement, w Workload, of volume.AttemptID) error {
	all, err := s.Find(ctx, volume.Selector{TagKeys: []string{volume.TagPending}})
	for _, v := range all {
		if isLeftOver(v, members) && cmp.Or(of, v.Attempt()) == v.Attempt() {
			failure := s.checkNeverUsed(ctx, v, of == "")
			if failure == nil {
				failure = w.Release(ctx, v)
			}
			if failure == nil {
				failure = s.Delete(ctx, v.ID)
			}
			err = cmp.Or(err, failure)
		}
	}
	return err
}

// forgottenAfter is how long the successor of a killed attempt may lie about before something else may have written to it.
const forgottenAfter = time.Hour

// checkNeverUsed keeps a pending volume from deletion if it may have data that exists nowhere else.
func (s *Service) checkNeverUsed(ctx context.Context, v volume.Volume, mayBeOld bool) error {
	if err := checkNotTakenByOtherTool(v); err != nil || !mayBeOld {
		return err
	} else if time.Since(v.Created) > forgottenAfter {
		return keepPending(v, "is over an hour old, so another tool may have written to it")
	}
	if own, err := s.LastSnapshotOf(ctx, v.ID); err != nil {
		return err
	} else if own.ID != "" {
		return keepPending(v, "has the snapshot "+string(own.ID)+", so something has used it")
	}
	if _, err := s.Volume(ctx, v.Replaces()); problem.KindOf(err) != problem.NotFound {
		return err
	} else if _, err := s.Snapshot(ctx, v.Source.Snapshot); problem.KindOf(err) != problem.NotFound {
		return err
	}
	return keepPending(v, "is the last copy of its data, since its snapshot is gone")
}

func checkNotTakenByOtherTool(pending volume.Volume) error {
	for _, a := range pending.Attachments {
		if !ebs.IsHostName(a.Device) {
			return keepPending(pending, fmt.Sprintf("has been attached to %s by another tool, which may have written to it", a.Instance))
		}
	}
	return nil
}

func keepPending(v volume.Volume, why string) error {
	return problem.Refused.Errorf("%s, which an unfinished attempt made in place of %s, %s", v.ID, v.Replaces(), why).
		Remedyf("if it has no data that you need, detach and delete it; to use it, run berth modify %s --untag %s", v.ID, volume.TagPending)
}
