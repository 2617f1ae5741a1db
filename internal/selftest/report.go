package selftest

import (
	"strings"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Report is the outcome of a run. It has no account's details.
type Report struct {
	Passed       bool                `json:"passed"`
	Interrupted  bool                `json:"interrupted"`
	Region       volume.Region       `json:"region"`
	InstanceType volume.InstanceType `json:"instanceType"`
	Kernel       string              `json:"kernel"`
	FS           filesystem.Type     `json:"fs"`
	Checks       []Result            `json:"checks"`
}

// Status is how a check ended.
type Status string

// The statuses of a check.
const (
	Passed        Status = "passed"
	Failed        Status = "failed"
	Skipped       Status = "skipped"        // it could not be run, and so shows nothing
	NotApplicable Status = "not-applicable" // Berth does not rely on it here
)

// Result is the outcome of one check.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Assumption is set if the check is of AWS, and not of Berth.
	Assumption bool `json:"assumption"`
	// Refuted is set if AWS did otherwise than is assumed. A check that fails without it could not be finished.
	Refuted bool `json:"refuted"`
	// Expects is what holds if the check passes.
	Expects string `json:"expects"`
	// Detail is what was found, or why the check failed or was skipped.
	Detail  string  `json:"detail"`
	Remedy  string  `json:"remedy,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Err names the checks that failed. It is nil if the run passed.
func (r Report) Err() error {
	var failed []string
	for _, check := range r.Checks {
		if check.Status == Failed {
			failed = append(failed, check.Name)
		}
	}
	switch {
	case len(failed) > 0:
		return problem.Failed.Errorf("the selftest failed: %s", strings.Join(failed, ", ")).
			Remedyf("follow the advice in the report, or paste it into a bug report; it has no account details")
	case r.Interrupted:
		return problem.Unavailable.Errorf("the selftest was interrupted, and has deleted all that it made").Remedyf("run it again")
	}
	return nil
}
