package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// planDocument is a dry run in --json.
type planDocument struct {
	ID     string   `json:"id"`
	Plan   []string `json:"plan"`
	Stakes []string `json:"stakes"`
}

func addDryRunFlag(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "show the plan, and change nothing")
}

// reportDryRun prints what is at stake, and then the steps that a real run would take.
func reportDryRun[ID ~string](a *app, id ID, stakes []string, steps ...string) error {
	if a.json {
		return printJSON(a, planDocument{string(id), append([]string{}, steps...), append([]string{}, stakes...)})
	}
	if len(steps) == 0 {
		steps = []string{"nothing to do"}
	}
	return printLines(a.stdout, slices.Concat(stakes, steps)...)
}
