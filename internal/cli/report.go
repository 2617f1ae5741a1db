package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/doctor"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/problem"
	reporting "github.com/berth-ebs/berth/internal/report"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

type reportFlags struct {
	sources     doctorFlags
	by          reporting.Grouping
	prices      string
	snapshotAge time.Duration
	csv         bool
}

func (a *app) reportCommand() *cobra.Command {
	f := reportFlags{snapshotAge: 7 * 24 * time.Hour}
	cmd := &cobra.Command{
		Use:     "report",
		GroupID: groupServices,
		Short:   "Estimate what volumes cost, and list waste and risks",
		Long: `Estimate the monthly cost of the region's volumes or, with --kubeconfig or --context,
a cluster's. Then list waste and risks, each with the command that mends it. It only reads.

The built-in prices are list prices for us-east-1. --prices adds or replaces some, in US dollars a month:

  date: 2026-12-31
  regions:
    eu-west-1:
      gp2: {perGiB: 0.11}
      gp3:
        perGiB: 0.088
        perIOPS: [{over: 3000, price: 0.0055}]
        perMiBps: [{over: 125, price: 0.044}]`,
		Example: `  berth report
  berth report --context prod --by class
  berth report --by tag:team --prices prices.yaml --csv`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.csv && a.json && cmd.Flags().Changed("json") {
				return problem.Invalid.Errorf("--csv and --json both say what to print").Remedyf("give one of them")
			}
			return a.report(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	flags.Var(parsedFlag(&f.sources.kubeconfig, "file", nonEmpty[string]), "kubeconfig", "report on this cluster")
	flags.Var(parsedFlag(&f.sources.context, "name", nonEmpty[string]), "context", "report on the cluster of this kubeconfig context")
	flags.Var(parsedFlag(&f.sources.clusterID, "name", nonEmpty[string]), "cluster-id", "the cluster's name in its volumes' tags (default: worked out from tags)")
	flags.Var(parsedFlag(&f.by, "group", reporting.ParseGrouping), "by", "sum costs by namespace, class, type or tag:KEY (default: namespace for a cluster, or else type)")
	flags.Var(parsedFlag(&f.prices, "file", nonEmpty[string]), "prices", "a YAML or JSON file of prices, which go before the built-in ones")
	flags.Var(parsedFlag(&f.snapshotAge, "time", volume.ParsePeriod), "snapshot-age", "how old a volume's newest snapshot may be, such as 36h or 4w (default 7d)")
	flags.BoolVar(&f.csv, "csv", false, "print one CSV table")
	completeWith(cmd, "by", "namespace", "class", "type", "tag:")
	return cmd
}

func (a *app) report(ctx context.Context, f reportFlags) error {
	if _, err := f.sources.target(nil); err != nil {
		return err
	}
	prices, err := reporting.LoadPrices(f.prices)
	if err != nil {
		return err
	}
	d, err := a.newDoctor(ctx, f.sources, health.Target{})
	if err != nil {
		return err
	}
	r, err := reporting.Reporter{
		Sources: d.Examiner, Prices: prices, By: f.by, SnapshotAge: f.snapshotAge,
		Spell: func(c reporting.Command) string { return spellRemedy(d.Tools, c) },
	}.Report(ctx)
	switch {
	case err != nil:
		return a.suggestLocal(err)
	case f.csv:
		return writeReportCSV(a.stdout, r)
	case a.json:
		return printJSON(a, r)
	}
	return writeReportText(a.stdout, r)
}

// spellRemedy adds the flags that make a command act where the report looked.
func spellRemedy(tools doctor.Tools, c reporting.Command) string {
	words := slices.Concat(tools.Berth, c.Args)
	switch c.Tool {
	case reporting.Kubectl:
		return spelling.ForShell(slices.Concat([]string{"kubectl"}, tools.ClusterFlags, c.Args)...)
	case reporting.BerthInCluster:
		words = append(words, tools.ClusterFlags...)
	case reporting.BerthOnHost:
		words = slices.Concat([]string{"sudo"}, words, tools.HostFlags)
	}
	if tools.Region != "" || len(tools.ClusterFlags) > 0 { // a cluster's may have come from its nodes' labels
		words = append(words, "--region="+string(c.Region))
	}
	return spelling.ForShell(words...)
}
