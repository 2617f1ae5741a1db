package provision

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Steps puts the plan into words.
func (p ReplacePlan) Steps() []string {
	steps := []string{}
	add := func(format string, args ...any) { steps = append(steps, fmt.Sprintf(format, args...)) }
	for _, m := range p.Switched {
		add("finish: an earlier run has put %s in the place of %s", m.New.ID, m.Old.ID)
	}
	var deletes []string
	for _, id := range p.leftOver {
		deletes = append(deletes, fmt.Sprintf("delete: %s, which an unfinished attempt has made", id))
	}
	if len(p.Members) == 0 {
		return append(steps, deletes...)
	}
	if p.Operation == volume.Abort {
		return append(p.abortSteps(), deletes...)
	}
	old, copiesAhead := idsOf(existing(p.Members)), p.Operation == volume.Move && slices.ContainsFunc(p.Members, isInUse)
	if slices.ContainsFunc(p.Members, func(m Replacement) bool { return m.Old.IsFenced() }) {
		add("void: the earlier attempt, which has not finished")
	}
	if copiesAhead {
		add("copy ahead: snapshot %s, still in use", old)
	}
	if old != "" {
		add("fence: %s, so that nothing mounts it again", old)
	}
	steps = append(steps, deletes...)
	if copiesAhead {
		add("try: a new volume, which is deleted again, to be sure of the quota and the key")
	}
	if p.Operation == volume.Move {
		steps = append(steps, p.interruption.Stop...)
		add("snapshot: %s, for the last time", old)
	}
	for _, m := range p.Members {
		add("create: %s", describeSuccessor(m))
	}
	if p.Operation == volume.Restore {
		steps = append(steps, p.interruption.Stop...)
	}
	if old != "" {
		add("switch: retire %s, which is kept until you delete it", old)
	}
	return append(steps, p.interruption.Start...)
}

func (p ReplacePlan) abortSteps() (steps []string) {
	for _, m := range existing(p.Members) {
		if m.Old.IsFenced() {
			steps = append(steps, fmt.Sprintf("abort: lift the fence of %s, and start again what this host stopped", m.Old.ID))
		}
	}
	if old := idsOf(existing(p.Members)); old != "" {
		steps = append(steps, "delete: any snapshot that an unfinished move has taken of "+old)
	}
	return steps
}

func describeSuccessor(m Replacement) string {
	text := fmt.Sprintf("%s in %s", m.Spec.Shape, m.Spec.Zone)
	if m.Spec.Key != "" {
		text += ", encrypted under " + string(m.Spec.Key)
	} else if m.Spec.Encrypted {
		text += ", encrypted under the account's default key"
	}
	if m.Snapshot.ID != "" {
		text += fmt.Sprintf(", from %s (%s old)", m.Snapshot.ID, spelling.Age(max(time.Since(m.Snapshot.Started), 0)))
	}
	return text + ", with the name and tags of " + string(m.Old.ID)
}

// Downtime says what the workload will wait for. EC2 promises no duration for any of it.
func (p ReplacePlan) Downtime() string {
	switch {
	case p.Operation == volume.Abort || !slices.ContainsFunc(p.Members, isInUse):
		return "none, since nothing is using it"
	case p.Operation == volume.Restore:
		return "a detach and an attach, usually under a minute"
	}
	return "a detach, a snapshot of the last changes, a create and an attach, usually a few minutes"
}

func warningsFor(p ReplacePlan) (warnings []string) {
	for _, m := range p.Members {
		if p.Operation == volume.Restore && !m.Deleted {
			warnings = append(warnings, fmt.Sprintf("What was written to %s since %s UTC will be only on the retired volume.", m.Old.ID, m.Snapshot.Started.UTC().Format(time.DateTime)))
		}
		if m.Spec.Type != m.Old.Type && m.Old.Type != "" && p.Target.IOPS == 0 && m.Spec.IOPS < m.Old.IOPS {
			warnings = append(warnings, fmt.Sprintf("%s has %d IOPS, and %s of this size may be slower.", m.Old.ID, m.Old.IOPS, m.Spec.Type))
		}
		if stack := m.Old.Tags[volume.TagCloudFormationStack]; stack != "" {
			warnings = append(warnings, fmt.Sprintf("The CloudFormation stack %s goes on managing %s, and not the new volume.", stack, m.Old.ID))
		}
	}
	return warnings
}
