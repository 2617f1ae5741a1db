package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/cli/terminal"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/selftest"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/version"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) selftestCommand() *cobra.Command {
	var o selftest.Options
	cmd := &cobra.Command{
		Use:     "selftest",
		GroupID: groupServices,
		Short:   "Try Berth in this account, on volumes that it makes and deletes",
		Long: `On an EC2 instance, create, encrypt, attach, prove, format, write, grow, snapshot,
restore and read back a small volume, and check what Berth assumes of AWS. It says
what it will make and cost, and asks. It exits 1 if a check fails.

It deletes what it made, also after a failure or an interrupt, and what a killed run
left. The report has no account details. It needs the policy of berth iam-policy cli.`,
		Example: `  sudo berth selftest
  sudo berth selftest --kms-key alias/db --yes --json
  sudo berth --local selftest --yes   # no AWS account needed`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.selftest(cmd.Context(), o) },
	}
	cmd.Flags().Var(parsedFlag(&o.Key, "key", nonEmpty[volume.Key]), "kms-key", "encrypt under this KMS key: an ID, ARN or alias (default: the account's)")
	cmd.Flags().Var(tagsFlag{&o.Tags}, "tag", "add a tag that a policy demands; repeat for more")
	cmd.Flags().Var(parsedFlag(&o.FS, "type", filesystem.ParseType), "fs", "file system: ext4, ext3 or xfs (default xfs)")
	completeWith(cmd, "fs", filesystemNames...)
	return cmd
}

func (a *app) selftest(ctx context.Context, o selftest.Options) error {
	s, err := a.locate()
	if err != nil {
		return err
	}
	ctx, stop := outlastTerminal(ctx)
	defer stop()
	outcome, err := s.Selftest().Run(ctx, selftest.Request{
		Options: o, Progress: terminal.NewSteps(a.stderr, a.verbose),
		Confirm: func(plan selftest.Plan) error { return a.confirm(ctx, "Run the selftest?", plan...) },
	})
	if err != nil {
		return a.suggestLocal(err)
	}
	document := selftestDocument{outcome, version.Current(), a.local || sim.InEnv(os.Getenv)}
	if a.json {
		err = printJSON(a, document)
	} else {
		err = printLines(a.stdout, document.lines()...)
	}
	return cmp.Or(outcome.Err(), err)
}

type selftestDocument struct {
	selftest.Report
	Build     version.Build `json:"build"`
	Simulator bool          `json:"simulator"`
}

var selftestMarks = map[selftest.Status]string{selftest.Passed: "✓", selftest.Failed: "✗", selftest.Skipped: "-", selftest.NotApplicable: "-"}

func (d selftestDocument) lines() []string {
	place := fmt.Sprintf("%s in %s, Linux %s, %s", d.InstanceType, d.Region, d.Kernel, d.FS)
	if d.Simulator {
		place += ", on the simulator"
	}
	lines := []string{"berth selftest " + versionText(d.Build), place, ""}
	counts := map[selftest.Status]int{}
	for _, check := range d.Checks {
		counts[check.Status]++
		lines = append(lines, selftestLines(check)...)
	}
	return append(lines, "", fmt.Sprintf("%d passed, %d failed, %d skipped.", counts[selftest.Passed], counts[selftest.Failed], counts[selftest.Skipped]+counts[selftest.NotApplicable]))
}

func selftestLines(check selftest.Result) []string {
	start := fmt.Sprintf("%s %-18s %6.1fs  ", selftestMarks[check.Status], check.Name, check.Seconds)
	switch {
	case check.Status != selftest.Failed:
		return []string{start + check.Detail}
	case check.Refuted:
		start += "Berth assumes that "
	case check.Assumption:
		start += "could not check that "
	default:
		start += "expected that "
	}
	lines := []string{start + check.Expects}
	for line := range strings.SplitSeq(check.Detail, "\n") {
		lines = append(lines, "    "+line)
	}
	if check.Remedy != "" {
		lines = append(lines, "  → "+check.Remedy)
	}
	return lines
}
