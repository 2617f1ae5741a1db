// Package doctor puts an examination by package health into words: the chain from
// each volume to its mounts, and for each finding a remedy with the commands to type.
package doctor

import (
	"context"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/problem"
)

// Doctor reports on an examination.
type Doctor struct {
	*health.Examiner
	Tools Tools
}

// Report examines, and says what is wrong.
func (d Doctor) Report(ctx context.Context) (Report, error) {
	e, err := d.Examine(ctx)
	if err != nil {
		return Report{}, err
	}
	return d.advisor(e.Facts).report(e), nil
}

// Fix makes the repairs of these findings, and reports how things stand afterwards.
func (d Doctor) Fix(ctx context.Context, findings []Finding) (Report, error) {
	faults, next := make([]health.Finding, len(findings)), map[health.Identity][]string{}
	for i, found := range findings {
		faults[i], next[found.Identity()] = found.Finding, found.afterFix
	}
	e, outcomes, err := d.Repair(ctx, faults)
	if err != nil {
		return Report{}, err
	}
	report := d.advisor(e.Facts).report(e)
	for _, o := range outcomes {
		done := Repair{Kind: o.Kind, Volume: o.Volume, Subject: o.Subject, Action: o.Fix, Error: problem.Explain(o.Err), Next: []string{}}
		if o.Err == nil {
			done.Next = append(done.Next, next[o.Identity()]...)
		}
		report.Repairs = append(report.Repairs, done)
	}
	return report, nil
}

func (d Doctor) advisor(f *health.Facts) *advisor {
	if f.Cluster != nil && f.CloudRead {
		d.Tools.Region = f.Region // it may have come from the nodes' labels
	}
	return &advisor{f, d.Tools}
}

// An advisor works out remedies from the facts of one examination.
type advisor struct {
	*health.Facts
	tools Tools
}

// advise gives a finding its remedy.
func (ad *advisor) advise(fault health.Finding) Finding {
	found := Finding{Finding: fault}
	switch found.Stage {
	case health.StageClaim, health.StageConfig:
		found.Remedy, found.Commands = ad.agentRemedy(fault)
	case health.StagePod:
		found.Remedy, found.Commands = ad.podRemedy(fault.Kind, fault.Blocked)
	case health.StageFstab:
		found.Remedy, found.Commands = fstabRemedy(fault)
	case health.StageMount:
		ad.adviseOnMount(&found)
	case health.StageDisk:
		found.Remedy, found.Commands = ad.reattach(found.Host, found.Volume)
	case health.StageLink:
		found.Remedy, found.Commands = ad.linkRemedy(fault)
	default:
		found.Remedy, found.Commands = ad.cloudRemedy(fault)
	}
	found.Commands = append([]string{}, found.Commands...)
	return found
}
