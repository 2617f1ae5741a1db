package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/preflight"
	"github.com/berth-ebs/berth/internal/preflight/chart"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/userfile"
)

type preflightFlags struct {
	kubeconfig, context string
	values              []string
	clusterOnly         bool
}

func (a *app) preflightCommand() *cobra.Command {
	var f preflightFlags
	cmd := &cobra.Command{
		Use:     "preflight",
		GroupID: groupServices,
		Short:   "Say what a switch from the AWS driver would change in a cluster",
		Long: `Read a cluster that runs aws-ebs-csi-driver, and its Helm values if given. List each
class, volume, claim, node and value that Berth would treat differently, with the remedy.

It only reads, and exits 1 if anything would break. It says what it could not check.`,
		Example: `  berth preflight
  berth preflight --context prod --values values.yaml
  helm get values aws-ebs-csi-driver --namespace kube-system | berth preflight --values -`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.preflight(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.Var(parsedFlag(&f.kubeconfig, "file", nonEmpty[string]), "kubeconfig", "read this cluster (default: kubectl's)")
	flags.Var(parsedFlag(&f.context, "name", nonEmpty[string]), "context", "read the cluster of this kubeconfig context")
	flags.StringArrayVarP(&f.values, "values", "f", nil, "the `file` with the AWS chart's values, or - for standard input; repeat for more, as with helm")
	flags.BoolVar(&f.clusterOnly, "cluster-only", false, "ask nothing of AWS")
	return cmd
}

func (a *app) preflight(ctx context.Context, f preflightFlags) error {
	var checker preflight.Checker
	if !f.clusterOnly {
		s, err := a.locate()
		if err != nil {
			return err
		}
		checker = s.Preflight()
	}
	values, empty, err := a.readValues(f.values)
	if err != nil {
		return err
	}
	cluster, err := kube.NewAdminClient(f.kubeconfig, f.context)
	if err != nil {
		return err
	}
	checker.Cluster, checker.Values, checker.ReadFlags = cluster.Client, values, readDriverFlags
	report, err := checker.Check(ctx)
	if err != nil {
		return err
	}
	if report.Unchecked = append(report.Unchecked, empty...); a.json {
		return cmp.Or(printJSON(a, report), report.Err())
	}
	out := bufio.NewWriter(a.stdout)
	return cmp.Or(printLines(out, preflightLines(report)...), out.Flush(), report.Err())
}

// readValues merges the files. It also says which are empty.
func (a *app) readValues(files []string) (all chart.Values, empty []preflight.Unchecked, _ error) {
	for _, file := range files {
		data, err := userfile.Settings.ReadInput(file, a.stdin)
		if err != nil {
			return nil, nil, problem.Invalid.Errorf("read the values: %w", err).Remedyf("give --values the file that helm is given")
		}
		values, err := chart.Parse(data)
		if err != nil {
			return nil, nil, fmt.Errorf("--values %q: %w", file, err)
		}
		if err := chart.CheckForm(data); err != nil && file != "-" {
			fmt.Fprintf(a.stderr, "Helm will not take %q: %v; %s\n", file, err, problem.Remedy(err))
		}
		if all = values.Over(all); len(data) == 0 { // for a release with no values, helm prints null
			empty = append(empty, preflight.Unchecked{What: fmt.Sprintf("--values %q", file), Why: "it is empty, as it is after a helm get values that failed"})
		}
	}
	return all, empty, nil
}

// readDriverFlags reads a container's arguments as berth csi does.
func readDriverFlags(args []string) (preflight.Flags, error) {
	mode := csiMode{controller: true, node: true}
	if len(args) > 0 {
		mode = csiMode{controller: args[0] != "node", node: args[0] != "controller"}
	}
	var o csiOptions
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	new(globals).register(flags)
	if o.registerCommon(flags); mode.controller {
		o.registerController(flags)
	}
	if mode.node {
		o.registerNode(flags)
	}
	if err := flags.Parse(args); err != nil {
		return preflight.Flags{}, problem.Invalid.Wrap(err).Remedyf("remove it, or see berth csi --help")
	}
	if stray := slices.DeleteFunc(flags.Args(), func(word string) bool { return word == "all" || word == "controller" || word == "node" }); len(stray) > 0 {
		return preflight.Flags{}, problem.Invalid.Errorf("unexpected argument %.80q", stray[0]).Remedyf("write each flag as --NAME=VALUE")
	}
	err := o.validate(mode)
	read := preflight.Flags{
		Tagging: o.controller.Tagging, ClusterID: o.controller.ClusterID,
		FixesLimit:       mode.node && (o.node.AttachLimit >= 0 || o.node.ReservedAttachments >= 0),
		NodeLocalVolumes: o.controller.NodeLocalVolumes, Values: map[string]string{},
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			read.Values[f.Name] = f.Value.String()
		}
	})
	flags.Visit(func(f *pflag.Flag) {
		if !f.Hidden {
			read.Given = append(read.Given, f.Name)
		}
		if f.Hidden && f.Value.String() != f.DefValue && f.Name != "logtostderr" { // Berth logs there anyway
			read.Ignored = append(read.Ignored, "--"+f.Name+"="+f.Value.String())
		}
	})
	return read, err
}

func preflightLines(report preflight.Report) (lines []string) {
	for i, found := range report.Findings {
		mark := "! differs"
		if found.Breaks {
			mark = "✗ breaks "
		}
		lines = append(lines, mark+"  "+found.Subject+": "+found.Summary)
		if next := report.Findings[i+1:]; len(next) == 0 || next[0].Remedy != found.Remedy {
			lines = append(lines, "  → "+found.Remedy, "")
		}
	}
	for _, skipped := range report.Unchecked {
		lines = append(lines, "Not checked: "+skipped.What+": "+skipped.Why)
	}
	outcome, n := "No differences", report.Checked
	if len(report.Findings) > 0 {
		outcome = counted(len(report.Findings), "difference")
	}
	classes := "classes"
	if n.Classes == 1 {
		classes = "class"
	}
	outcome += fmt.Sprintf(" in %d %s, %s and %s", n.Classes, classes, counted(n.Volumes, "volume"), counted(n.Nodes, "node"))
	if len(report.Findings) > 0 && report.Err() == nil {
		outcome += "; nothing would break"
	}
	if len(report.Unchecked) > 0 {
		outcome += ", as far as could be checked"
	}
	return append(lines, outcome+".")
}
