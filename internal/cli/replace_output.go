package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// replaceDocument is a restore or a move in --json.
type replaceDocument struct {
	Volumes []replacedDocument `json:"volumes"`
}

// replacedDocument is the volume that is now in use. It has replaced another, unless nothing had to change.
type replacedDocument struct {
	volumeDocument
	Replaced volume.ID `json:"replaced,omitempty"`
}

func stakesOf(ctx context.Context, m *machine.Machine, member provision.Replacement) []string {
	if member.Deleted {
		return []string{label(member.Old) + " is deleted."}
	}
	return stakes(ctx, m.Cloud, member.Old)
}

func describeReplacePlan(ctx context.Context, m *machine.Machine, plan provision.ReplacePlan) (lines []string) {
	for _, member := range plan.Members {
		lines = append(lines, stakesOf(ctx, m, member)...)
	}
	for _, step := range plan.Steps() {
		lines = append(lines, "  "+step)
	}
	if len(plan.Members) == 0 {
		return lines
	}
	return append(append(lines, "Downtime: "+plan.Downtime()+"."), plan.Warnings...)
}

func (a *app) printReplacePlan(ctx context.Context, m *machine.Machine, plan provision.ReplacePlan) error {
	if !a.json {
		lines := describeReplacePlan(ctx, m, plan)
		if len(lines) == 0 {
			lines = []string{"nothing to do"}
		}
		return printLines(a.stdout, lines...)
	}
	type planned struct {
		ID       volume.ID         `json:"id"`
		Snapshot volume.SnapshotID `json:"snapshot,omitempty"`
		Stakes   []string          `json:"stakes"`
	}
	volumes := []planned{}
	for _, member := range plan.Members {
		volumes = append(volumes, planned{member.Old.ID, member.Snapshot.ID, stakesOf(ctx, m, member)})
	}
	return printJSON(a, struct {
		Volumes  []planned `json:"volumes"`
		Plan     []string  `json:"plan"`
		Downtime string    `json:"downtime"`
		Warnings []string  `json:"warnings"`
	}{volumes, plan.Steps(), plan.Downtime(), append([]string{}, plan.Warnings...)})
}

func (a *app) reportReplaced(m *machine.Machine, plan provision.ReplacePlan, done []provision.Replacement, o replaceOptions) error {
	var document replaceDocument
	var lines []string
	for _, r := range done {
		document.Volumes = append(document.Volumes, replacedDocument{describe(m, r.New), r.Old.ID})
		lines = append(lines, fmt.Sprintf("%s has replaced %s: %s in %s, from %s", label(r.New), r.Old.ID, r.New.Shape(), r.New.Zone, r.Snapshot.ID))
	}
	for _, v := range plan.Unchanged {
		if !slices.ContainsFunc(done, func(r provision.Replacement) bool { return r.New.ID == v.ID }) {
			document.Volumes = append(document.Volumes, replacedDocument{volumeDocument: describe(m, v)})
			lines = append(lines, label(v)+" is already as asked, so it was not moved")
		}
	}
	if a.json {
		return printJSON(a, document)
	}
	return printLines(a.stdout, append(lines, retiredLines(done, o, true)...)...)
}

// retiredLines says how to go back to the old volumes, all together, and how to delete them once their successors work.
func retiredLines(done []provision.Replacement, o replaceOptions, succeeded bool) []string {
	var retired, successors, snapshots, from, deletes []string
	for _, r := range done {
		if old := string(r.Old.ID); !r.Deleted {
			retired, successors = append(retired, old), append(successors, string(r.New.ID))
			snapshots, from = append(snapshots, fmt.Sprintf("berth snapshot %[1]s --name last-of-%[1]s", old)), append(from, "--from last-of-"+old)
			deletes = append(deletes, "berth delete "+old)
		}
	}
	if len(retired) == 0 {
		return nil
	}
	if len(o.claims) > 0 {
		successors = o.claims
	}
	if o.request.AllowInconsistent {
		from = append(from, "--allow-inconsistent")
	}
	restore := strings.Join(slices.Concat([]string{"berth restore"}, successors, from), " ")
	lines := []string{
		"Retired, with all data kept: " + strings.Join(retired, " "),
		"  To go back:  " + strings.Join(append(snapshots, restore), " && "),
	}
	if succeeded {
		lines = append(lines, "  To delete:   "+strings.Join(deletes, " && "))
	}
	return lines
}

func (a *app) reportAbort(m *machine.Machine, plan provision.ReplacePlan) error {
	document, lines := replaceDocument{Volumes: []replacedDocument{}}, []string{}
	for _, r := range plan.Members {
		switch {
		case r.Deleted:
			lines = append(lines, fmt.Sprintf("the restore of %s is aborted, and it stays deleted", r.Old.ID))
			continue
		case r.Old.IsFenced():
			lines = append(lines, fmt.Sprintf("the attempt is aborted, and %s can be used as before", label(r.Old)))
		default:
			lines = append(lines, label(r.Old)+" is not fenced, and can be used as before")
		}
		r.Old.Tags = r.Old.Tags.Changed(nil, []string{volume.TagFence})
		document.Volumes = append(document.Volumes, replacedDocument{volumeDocument: describe(m, r.Old)})
	}
	if a.json {
		return printJSON(a, document)
	}
	return printLines(a.stdout, lines...)
}
