package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
)

// Kind is a way in which Berth differs from the AWS driver. The names are stable. docs/preflight.md
// explains each, and a test ties each to a row of docs/migrating.md.
type Kind string

// The kinds of finding.
const (
	Windows         Kind = "windows"
	HyperPod        Kind = "hyperpod"
	Labeler         Kind = "metadata-labeler"
	RefusedClass    Kind = "refused-class"
	Boolean         Kind = "boolean"
	AcceptedKey     Kind = "accepted-key"
	Tag             Kind = "tag"
	Initialization  Kind = "initialization"
	SnapshotOptions Kind = "snapshot-options"
	Clone           Kind = "clone"
	Annotations     Kind = "annotations"
	RefusedVolume   Kind = "refused-volume"
	Formatting      Kind = "formatting"
	MultiAttach     Kind = "multi-attach"
	NodeLocal       Kind = "node-local"
	IOPSRatio       Kind = "iops-ratio"
	Expansion       Kind = "expansion"
	ReadOnly        Kind = "read-only"
	MountOptions    Kind = "mount-options"
	Reattach        Kind = "reattach"
	AttachmentLimit Kind = "attachment-limit"
	StartupTaint    Kind = "startup-taint"
	RefusedFlag     Kind = "refused-flag"
	IgnoredFlag     Kind = "ignored-flag"
	Argument        Kind = "argument"
	KubeletPath     Kind = "kubelet-path"
	Image           Kind = "image"
	RoleBinding     Kind = "role-binding"
	CSIDriver       Kind = "csidriver"
	RefusedValue    Kind = "refused-value"
	Value           Kind = "value"
)

// Finding is one thing that Berth would treat differently.
type Finding struct {
	Kind Kind `json:"kind"`
	// Breaks is set if Berth or its chart would refuse it, or it would stop working.
	Breaks bool `json:"breaks"`
	// Subject is an object, as RESOURCE/NAME or RESOURCE/NAMESPACE/NAME, or a Helm value, as value/PATH.
	Subject string `json:"subject"`
	Summary string `json:"summary"`
	Remedy  string `json:"remedy"`
}

// Unchecked is a check that could not be made.
type Unchecked struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Counts says how many of the cluster's objects were judged.
type Counts struct {
	Classes int `json:"classes"`
	Volumes int `json:"volumes"`
	Nodes   int `json:"nodes"`
}

// Report has first what would break.
type Report struct {
	Findings  []Finding   `json:"findings"`
	Unchecked []Unchecked `json:"unchecked"`
	Checked   Counts      `json:"checked"`
}

// Err is nil unless something would break.
func (r Report) Err() error {
	broken := slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return !f.Breaks })
	if len(broken) == 0 {
		return nil
	}
	return problem.Failed.Errorf("%d would break under Berth", len(broken)).Remedyf("follow each remedy, and run this again before you switch")
}

const nothingToDo = "nothing needs doing"

func (r *Report) differs(kind Kind, subject, remedy, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{kind, false, subject, fmt.Sprintf(format, args...), remedy})
}

func (r *Report) breaks(kind Kind, subject, remedy, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{kind, true, subject, fmt.Sprintf(format, args...), remedy})
}

// refuses reports an error from one of the driver's own rules. then says how to act on its remedy.
func (r *Report) refuses(kind Kind, subject string, err error, then string) {
	remedy := cmp.Or(problem.Remedy(problem.Spell(err, spellAsKey)), "correct it")
	if then != "" {
		remedy += "; " + then
	}
	r.breaks(kind, subject, remedy, "Berth refuses it: %v", err)
}

func (r *Report) skip(what, why string) { r.Unchecked = append(r.Unchecked, Unchecked{what, why}) }

// sort puts together the findings that share a remedy.
func (r *Report) sort() {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(rank[a.Breaks]-rank[b.Breaks], cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Remedy, b.Remedy), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Summary, b.Summary))
	})
	r.Findings = slices.Compact(r.Findings)
}
