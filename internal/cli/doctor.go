package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/csi"
	"github.com/berth-ebs/berth/internal/doctor"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

type doctorFlags struct {
	kubeconfig, context, clusterID string
	here, hostOnly, fix, all       bool
	// A doctor on another machine uses these two, through a node plugin's pod.
	hostView bool
	repair   string
}

func (a *app) doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:     "doctor [VOLUME | pod/NAMESPACE/NAME | pvc/NAMESPACE/NAME | node/NAME]",
		GroupID: groupServices,
		Short:   "Compare EC2, disks, mounts and Kubernetes, and say what is wrong",
		Long: `Compare EC2's attachments, this host's disks and mounts and, with --kubeconfig,
a cluster's objects. Each finding comes with its evidence and its remedy.

It only reads, and exits 1 on any finding. --fix makes the repairs that cannot
lose data. A pod, claim or node is examined through the node plugin's pod.`,
		Example: `  sudo berth doctor --here
  sudo berth doctor --fix
  berth doctor --kubeconfig ~/.kube/config
  berth doctor pod/shop/db-0`,
		Args:              optionalArgument,
		ValidArgsFunction: a.completeVolume,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.doctor(cmd.Context(), f, args) },
	}
	flags := cmd.Flags()
	flags.Var(parsedFlag(&f.kubeconfig, "file", nonEmpty[string]), "kubeconfig", "examine this cluster (for a pod, claim or node, the default is kubectl's)")
	flags.Var(parsedFlag(&f.context, "name", nonEmpty[string]), "context", "examine the cluster of this kubeconfig context")
	flags.Var(parsedFlag(&f.clusterID, "name", nonEmpty[string]), "cluster-id", "the cluster's name in its volumes' tags (default: worked out from tags)")
	flags.BoolVar(&f.here, "here", false, "examine only this instance's volumes")
	flags.BoolVar(&f.hostOnly, "host-only", false, "examine only this host's disks and mounts, and ask nothing of AWS")
	flags.BoolVar(&f.fix, "fix", false, "make the repairs that cannot lose data, after showing them")
	flags.BoolVar(&f.all, "all", false, "show every healthy volume's chain, however many there are")
	flags.BoolVar(&f.hostView, "host-view", false, "print this host's evidence")
	flags.StringVar(&f.repair, "repair", "", "repair one finding, given as KIND:SUBJECT")
	flags.Lookup("host-view").Hidden, flags.Lookup("repair").Hidden = true, true
	return cmd
}

func (a *app) doctor(ctx context.Context, f doctorFlags, args []string) error {
	f.hostOnly = f.hostOnly || f.hostView || f.repair != ""
	target, err := f.target(args)
	if err != nil {
		return err
	}
	if isPath(target.Volume.Name) {
		if target.Volume, err = a.doctorVolume(ctx, f, target.Volume.Name); err != nil {
			return err
		}
	}
	d, err := a.newDoctor(ctx, f, target)
	switch {
	case err != nil:
		return err
	case f.hostView:
		view, err := d.SurveyHost(ctx)
		if err != nil {
			return err
		}
		return printJSON(a, view)
	case f.repair != "":
		kind, subject, _ := strings.Cut(f.repair, ":")
		return d.RepairOne(ctx, health.Kind(kind), subject)
	}
	report, err := d.Report(ctx)
	if err != nil {
		return err
	}
	var declined error
	if fixable := report.Fixable(); f.fix && len(fixable) > 0 {
		if declined = a.confirm(ctx, "Make these repairs?", plannedRepairs(fixable)...); declined == nil {
			if report, err = d.Fix(ctx, fixable); err != nil {
				return err
			}
		}
	}
	if err := a.printReport(report, f.all); err != nil {
		return err
	}
	return cmp.Or(declined, verdict(report, f, target))
}

// doctorVolume reads a directory as [app.parseVolume] does, but with --host-only it asks nothing of AWS.
func (a *app) doctorVolume(ctx context.Context, f doctorFlags, dir string) (volume.Ref, error) {
	if !f.hostOnly {
		return a.parseVolume(ctx, dir)
	}
	s, err := a.locate()
	if err != nil {
		return volume.Ref{}, err
	}
	there, err := s.Offline().At(dir)
	if err == nil && (!there.Mounted || there.Volume == "") {
		err = problem.NotFound.Errorf("this host knows of no volume on %q", dir).Remedyf("with --host-only, give its ID, or no argument")
	}
	return volume.Ref{ID: there.Volume}, err
}

func (f doctorFlags) wantsCluster() bool { return f.kubeconfig != "" || f.context != "" }

func (f doctorFlags) target(args []string) (target health.Target, err error) {
	if len(args) > 0 {
		if target, err = doctor.ParseTarget(args[0]); err != nil {
			return target, err
		}
	}
	target.Here = f.here
	switch remote := target.Resource != ""; {
	case f.here && len(args) > 0:
		err = problem.Invalid.Errorf("--here and %q both say what to examine", args[0]).Remedyf("give one of them")
	case f.hostOnly && (remote || f.wantsCluster()):
		err = problem.Invalid.Errorf("--host-only leaves Kubernetes out").Remedyf("drop it to examine a cluster")
	case f.hostOnly && target.Volume.Name != "" && !isPath(target.Volume.Name):
		err = problem.Invalid.Errorf("only EC2 knows a volume's name").Remedyf("with --host-only, give its ID")
	case f.clusterID != "" && !f.wantsCluster():
		err = problem.Invalid.Errorf("--cluster-id needs a cluster").Remedyf("add --kubeconfig or --context")
	}
	return target, err
}

func (a *app) newDoctor(ctx context.Context, f doctorFlags, target health.Target) (d doctor.Doctor, _ error) {
	s, err := a.locate()
	if err != nil {
		return d, err
	}
	remote, inPlugin := target.Resource != "", f.repair != ""
	if endpoint, err := csi.ParseEndpoint(os.Getenv("CSI_ENDPOINT")); err == nil && !a.local && !remote {
		s.Host.StateDir, inPlugin = cmp.Or(s.Host.StateDir, endpoint.StateDir()), true
	}
	d = doctor.Doctor{Examiner: s.Examiner(!remote, !f.hostOnly), Tools: a.remedyTools(f)}
	d.Target, d.ClusterID, d.InPlugin = target, f.clusterID, inPlugin
	if f.wantsCluster() || remote {
		d.Cluster, err = kube.NewAdminClient(f.kubeconfig, f.context)
	}
	if err != nil || remote || f.hostOnly {
		return d, err
	}
	const metadataTimeout = 3 * time.Second // on a laptop nothing answers
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	if d.Self, err = s.Identify(ctx); f.here {
		return d, err
	}
	return d, nil
}

func (a *app) remedyTools(f doctorFlags) doctor.Tools {
	tools := doctor.Tools{
		Berth:        []string{"berth"},
		HostFlags:    givenFlags(map[string]string{"host-root": a.hostRoot, "sysfs": a.sysfs, "devfs": a.devfs, "state-dir": a.stateDir}),
		ClusterFlags: givenFlags(map[string]string{"kubeconfig": f.kubeconfig, "context": f.context}),
		Region:       volume.Region(a.region),
	}
	if a.local {
		tools.Berth = append([]string{"berth", "--local"}, givenFlags(map[string]string{"instance": a.instance})...)
	}
	return tools
}

func givenFlags(values map[string]string) (words []string) {
	for name, value := range values {
		if value != "" {
			words = append(words, "--"+name+"="+value)
		}
	}
	slices.Sort(words)
	return words
}

// verdict does not call a host healthy when EC2, half of the comparison, gave no answer.
func verdict(report doctor.Report, f doctorFlags, target health.Target) error {
	switch fixable := len(report.Fixable()); {
	case fixable > 0 && !f.fix:
		return problem.Failed.Errorf("%s", counted(len(report.Findings), "finding")).Remedyf("--fix can repair %d, with no risk to data", fixable)
	case len(report.Findings) > 0:
		return problem.Failed.Errorf("%s", counted(len(report.Findings), "finding"))
	case report.Unconfirmed > 0:
		return problem.Unavailable.Errorf("%s could not be confirmed or ruled out", counted(report.Unconfirmed, "finding")).Remedyf("try again")
	case !report.CloudRead && !f.hostOnly && target.Resource == "":
		return problem.Unavailable.Errorf("EC2 could not be read").Remedyf("put that right, or check the host alone with --host-only")
	}
	return nil
}
