package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// ReplaceRequest asks for a restore, a move, or the abort of either.
type ReplaceRequest struct {
	Operation volume.Operation
	Volumes   []volume.Ref
	// From has the ID or name of a snapshot or a group to restore, or of a snapshot for each volume. By default it is the newest that is complete.
	From   []string
	Target volume.Target
	// AllowInconsistent lets a restore leave volumes that are backed up together with data from different instants.
	AllowInconsistent bool
	// AreOfTwoServices, if set, reports whether a host's claims say so of two volumes.
	AreOfTwoServices func(a, b volume.ID) bool
	// DefaultZone is asked only about a deleted volume whose snapshots do not tell its zone.
	DefaultZone func(context.Context) (volume.Zone, error)
}

// A ReplacePlan is what a request has to do. With no member of either kind, all is as asked already.
type ReplacePlan struct {
	ReplaceRequest
	// Switched are the members of an earlier attempt that is past its switch. That is finished first.
	Switched []Replacement
	Members  []Replacement
	// Unchanged are the volumes that a move finds as it is asked to leave them.
	Unchanged []volume.Volume
	// Warnings say what a person must know before agreeing.
	Warnings     []string
	interruption Interruption
	// leftOver are the unused successors of earlier attempts, which are deleted.
	leftOver []volume.ID
}

// PlanReplace finds what would make a replacement fail, as far as that can be told. It changes nothing.
func (s *Service) PlanReplace(ctx context.Context, r ReplaceRequest, w Workload) (plan ReplacePlan, err error) {
	plan.ReplaceRequest = r
	needsLatest := r.Operation == volume.Abort || r.Operation == volume.Restore && len(r.From) == 0
	state, err := s.readReplaceState(ctx, r.Volumes, needsLatest)
	if err != nil {
		return plan, err
	}
	if plan.Switched, err = s.findSwitched(ctx, state, r.Volumes); err != nil {
		return plan, err
	} else if r.Operation == volume.Abort {
		plan, err = s.planAbort(ctx, plan, state)
		err = cmp.Or(err, s.planLeftOvers(ctx, &plan, state))
		return plan, err
	} else if len(plan.Switched) == 0 {
		plan.Switched = findNotStarted(state, w)
	}
	if _, pending := state.involved(r.Volumes); len(plan.Switched) == 0 {
		for _, v := range pending {
			if err := checkNotTakenByOtherTool(v); err != nil {
				return plan, err
			}
		}
	}
	if plan.Members, err = s.findMembers(ctx, plan, state); err != nil {
		return plan, err
	}
	if r.Operation == volume.Restore {
		err = s.planRestore(ctx, &plan, state)
	} else {
		err = s.planMove(ctx, &plan)
	}
	if err = cmp.Or(err, s.planLeftOvers(ctx, &plan, state)); err != nil || len(plan.Members) == 0 {
		return plan, err
	}
	if err := cmp.Or(checkOneInstance(plan.Members), checkNoneLeftOut(plan, state), s.checkZone(ctx, r.Target.Zone)); err != nil {
		return plan, err
	}
	if err := forEach(plan.Members, func(m *Replacement) error { return s.checkMember(ctx, r, m) }); err != nil {
		return plan, err
	}
	plan.interruption, err = w.Check(ctx, plan.Members)
	plan.Warnings = slices.Concat(plan.Warnings, warningsFor(plan), plan.interruption.Warnings)
	return plan, err
}

// findMembers returns the volume that each reference stands for, once an earlier switch is finished.
func (s *Service) findMembers(ctx context.Context, plan ReplacePlan, state replaceState) (members []Replacement, err error) {
	for i, ref := range plan.Volumes {
		m := Replacement{Old: state.named[i], name: ref.Name}
		isOfIt := func(switched Replacement) bool {
			return slices.Contains([]volume.ID{switched.Old.ID, switched.New.ID}, cmp.Or(m.Old.ID, ref.ID))
		}
		switch j := slices.IndexFunc(plan.Switched, isOfIt); {
		case j >= 0:
			m.Old = plan.Switched[j].New
		case m.Old.IsRetired():
			if m.Old, err = s.movedAsAsked(ctx, plan, m.Old); err != nil {
				return nil, err
			}
		case m.Old.ID != "" && !m.Old.IsPending():
		case plan.Operation == volume.Move && m.Old.ID == "":
			_, err = s.Resolve(ctx, ref)
			return nil, cmp.Or(err, error(problem.Unavailable.Errorf("EC2's reads disagree on whether %s exists", ref).Remedyf("try again")))
		case plan.Operation == volume.Move, ref.ID == m.Old.ID && ref.ID != "":
			return nil, m.Old.CheckNotReplaced()
		default:
			m.Deleted = true
			if m.Old, err = s.findDeleted(ctx, ref); err != nil {
				return nil, err
			}
		}
		if slices.ContainsFunc(members, func(other Replacement) bool { return other.Old.ID == m.Old.ID }) {
			return nil, problem.Invalid.Errorf("%s is named twice", m.Old.ID).Remedyf("name each volume once")
		}
		members = append(members, m)
	}
	return members, nil
}

// planMove leaves out the volumes that are already as asked, unless an unfinished attempt has them.
func (s *Service) planMove(ctx context.Context, plan *ReplacePlan) error {
	t := plan.Target
	if t.IsZero() && len(plan.Switched) == 0 {
		return problem.Invalid.Errorf("nothing says where or how %s is to move", plan.Members[0].Old.ID).
			Remedyf("add %s, %s or %s; or, to end an unfinished move, %s", problem.Setting("zone"), problem.Setting("encrypted"), problem.Setting("kms-key"), problem.Setting("abort"))
	}
	var members []Replacement
	for _, m := range plan.Members {
		if _, err := t.SpecFor(m.Old, volume.Snapshot{}); err != nil {
			return err
		}
		switch {
		case !s.isAsAsked(ctx, t, m.Old):
			members = append(members, m)
		case m.Old.IsFenced():
			return problem.WithRemedy(m.Old.CheckNotFenced(), "it is as this command asks, so add %s; or repeat the flags of that command", problem.Setting("abort"))
		default:
			plan.Unchanged = append(plan.Unchanged, m.Old)
		}
	}
	plan.Members = members
	return nil
}

// movedAsAsked returns a retired volume's successor, if the plan only repeats the move that made that.
func (s *Service) movedAsAsked(ctx context.Context, plan ReplacePlan, retired volume.Volume) (volume.Volume, error) {
	if plan.Operation == volume.Move && !plan.Target.IsZero() && !s.isAsAsked(ctx, plan.Target, retired) {
		if v, err := s.Volume(ctx, retired.Successor()); err == nil && v.CheckNotReplaced() == nil && s.isAsAsked(ctx, plan.Target, v) {
			return v, nil
		}
	}
	return retired, retired.RefuseRetired()
}

func (s *Service) isAsAsked(ctx context.Context, t volume.Target, v volume.Volume) bool {
	asked := volume.Spec{Shape: t.Shape, Placement: volume.Placement{Zone: t.Zone}, Encrypted: t.Encrypted, Key: t.Key, Tags: t.Tags}
	return s.CheckExisting(ctx, asked, v) == nil && CheckHasTags(asked, v) == nil
}

func (s *Service) planAbort(ctx context.Context, plan ReplacePlan, state replaceState) (ReplacePlan, error) {
	if len(plan.Switched) > 0 {
		return plan, tooLateToAbort(plan.Switched)
	}
	old, pending := state.involved(plan.Volumes)
	for i, v := range state.named {
		switch {
		case v.IsRetired():
			return plan, v.RefuseRetired()
		case v.ID != "" && !v.IsPending():
			old = append(old, v) // it may have copies from before a fence
		case v.ID == "" && len(pending) == 0:
			_, err := s.Resolve(ctx, plan.Volumes[i])
			return plan, err
		}
	}
	add := func(m Replacement) {
		if !slices.ContainsFunc(plan.Members, func(other Replacement) bool { return other.Old.ID == m.Old.ID }) {
			plan.Members = append(plan.Members, m)
		}
	}
	for _, v := range old {
		add(Replacement{Old: v})
	}
	for _, v := range pending {
		add(Replacement{Old: volume.Volume{ID: v.Replaces()}, Deleted: true})
	}
	return plan, nil
}

func checkOneInstance(members []Replacement) error {
	used := slices.DeleteFunc(slices.Clone(members), func(m Replacement) bool { return !isInUse(m) })
	for _, m := range used {
		if first := used[0].Old; m.Old.Holders() != first.Holders() {
			return problem.Invalid.Errorf("%s is attached to %s, and %s to %s", first.ID, first.Holders(), m.Old.ID, m.Old.Holders()).
				Remedyf("name only volumes of one instance, which stop together")
		}
	}
	return nil
}

// checkNoneLeftOut keeps a request from voiding the attempt of a group, and leaving the rest of that fenced.
func checkNoneLeftOut(plan ReplacePlan, state replaceState) error {
	old, _ := state.involved(plan.Volumes)
	for _, v := range old {
		isIt := func(m Replacement) bool { return m.Old.ID == v.ID }
		if !slices.ContainsFunc(plan.Members, isIt) && !slices.ContainsFunc(plan.Switched, isIt) {
			return problem.Conflict.Errorf("an unfinished %s has %s together with %s", v.Fence().Operation, idsOf(plan.Members), v.ID).
				Remedyf("name all of its volumes, or end it with %s", problem.Setting("abort"))
		}
	}
	return nil
}

// checkZone takes a zone for good if the caller may not list them.
func (s *Service) checkZone(ctx context.Context, zone volume.Zone) error {
	if zone == "" {
		return nil
	}
	zones, err := s.Zones(ctx)
	if err != nil || slices.Contains(zones, zone) {
		return ebs.IgnoreIAMDenial(err)
	}
	return problem.Invalid.Errorf("%s has no zone %s", s.Region(), zone).Remedyf("use one of %s", strings.Trim(fmt.Sprint(zones), "[]"))
}

// checkMember describes the member's successor, and asks IAM and KMS about each change.
func (s *Service) checkMember(ctx context.Context, r ReplaceRequest, m *Replacement) (err error) {
	old := m.Old
	switch {
	case old.IsAttachedAsRoot():
		return problem.Refused.Errorf("%s is the root volume of %s", old.ID, old.Holders()).Remedyf("name a data volume")
	case len(old.StandbyZones) > 0:
		return problem.Refused.Errorf("%s has a replica in a second zone, which its successor would lack", old.ID).Remedyf("use EC2's own failover for it")
	case m.Deleted && old.Zone == "" && old.Name() == "" && len(old.UserTags()) == 0 && len(r.Target.Tags) == 0:
		return problem.Refused.Errorf("no snapshot tells the name or tags of %s, so no claim or script would find its restore", old.ID).
			Remedyf("give them with %[1]s, as in %[1]s Name=data", problem.Setting("tag"))
	case old.Zone == "" && r.Target.Zone == "":
		if m.Spec.Zone, err = r.DefaultZone(ctx); err != nil {
			return problem.WithRemedy(fmt.Errorf("no snapshot tells the zone of %s, and %w", old.ID, err), "add %s", problem.Setting("zone"))
		}
	}
	const anyAttempt = "plan"
	if m.Spec, err = pendingSpec(r.Target, *m, anyAttempt); err != nil {
		return err
	}
	if err := cmp.Or(m.Spec.Validate(), s.ebs.CheckMayCreate(ctx, m.Spec)); err != nil || m.Deleted {
		return err
	}
	marks := volume.Tags{volume.TagFence: anyAttempt, volume.TagReplacedBy: anyAttempt, volume.TagName: old.Name()}
	if err := s.checkTags(ctx, old.ID, TagChange{Add: marks}); err != nil {
		return fmt.Errorf("fence %s: %w", old.ID, err)
	}
	err = s.ebs.CheckMayChangeTags(ctx, old.ID, nil, []string{volume.TagFence, volume.TagPending})
	if r.Operation == volume.Move {
		err = cmp.Or(err, s.ebs.CheckMaySnapshot(ctx, old.ID, copyAheadTags(old, anyAttempt)))
	}
	return err
}
