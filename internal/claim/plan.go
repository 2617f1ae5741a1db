package claim

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Plan is what the agent would do for one claim.
type Plan struct {
	Claim  string    `json:"claim"`
	Volume volume.ID `json:"volume,omitempty"`
	Member string    `json:"member,omitempty"`
	Dir    string    `json:"directory,omitempty"`
	// Steps is empty if the claim is mounted, or has a Problem.
	Steps   []string `json:"steps"`
	Problem string   `json:"problem,omitempty"`
}

// Plan takes a pass for each claim, and changes nothing. It returns a plan for
// every claim, and the failures that a real pass would meet.
func (m *Manager) Plan(ctx context.Context, claims []Claim) (plans []Plan, failures error) {
	reconcilers := m.Register(claims)
	slices.SortStableFunc(reconcilers, func(a, b *Reconciler) int { return cmp.Compare(a.claim.PairWith, b.claim.PairWith) }) // leaders first
	for _, r := range reconcilers {
		r.dryRun, r.plan = true, Plan{Claim: r.claim.Name, Steps: []string{}}
		last := step{action: actFail, err: r.loadRecord(ctx)}
		if last.err == nil {
			last.err = r.observeHost()
		}
		if last.err == nil {
			last = r.takeSteps(ctx)
		}
		if r.planEnd(last); last.err != nil {
			last.err = r.claim.Where.Spell(last.err)
			r.plan.Steps, r.plan.Problem = []string{}, problem.Explain(last.err)
			failures = problem.Join(failures, fmt.Errorf("claim %s: %w", r.claim.Name, last.err))
		}
		plans = append(plans, r.plan)
	}
	return plans, failures
}

// planned reports whether this is a dry run. If so, it has added the step to the plan, and the caller must not take it.
func (r *Reconciler) planned(format string, args ...any) bool {
	if r.dryRun {
		r.plan.Steps = append(r.plan.Steps, fmt.Sprintf(format, args...))
	}
	return r.dryRun
}

func (r *Reconciler) plannedMount(request host.StageRequest) bool {
	if !r.dryRun {
		return false
	}
	r.plan.Volume, r.plan.Member, r.plan.Dir = r.record.Volume, r.record.Member, request.Dir
	if mount, _ := r.inspect(r.record.Volume, request.Dir); mount.live {
		return true
	} else if request.MayFormat() && !r.hasHadData() {
		return r.planned("format it if it is blank, and mount it on %s", request.Dir)
	}
	return r.planned("mount it on %s", request.Dir)
}

func (r *Reconciler) planEnd(last step) {
	switch last.action {
	case actLeaveOnHold:
		r.planned("leave %s alone: it is on hold until %s", r.record.Volume, r.claim.resumeCommand())
	case actWaitForLeader:
		r.planned("wait for the claim %s", r.Leader())
	}
	for _, held := range last.held {
		r.planned("wait: %s", volume.HeldError{Attachment: held})
	}
}

// attachOrPlan reads the volume in a dry run, to tell what an attach would meet and return.
func (r *Reconciler) attachOrPlan(ctx context.Context, v volume.Volume, mayBeAttached bool) (_ volume.AttachedVolume, err error) {
	if !r.dryRun {
		return r.machine.AttachToMount(ctx, v, ebs.AttachRequest{Volume: v.ID, Instance: r.view.self.ID, MayBeAttached: mayBeAttached})
	} else if v.ID == "" { // the dry run has only planned to create it
		r.planned("attach it")
		return volume.AttachedVolume{Volume: v}, nil
	}
	if v, err = r.ebs.Volume(ctx, v.ID); err == nil && len(v.Attachments) > 0 && !r.view.holds(v) {
		err = volume.HeldError{Attachment: v.Attachments[0]}.Problem()
	} else if err == nil {
		r.planned("attach %s (%s)", v.ID, v.Shape())
	}
	return volume.AttachedVolume{Volume: v}, err
}
