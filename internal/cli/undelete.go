package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/volume"
)

type undeleteOptions struct {
	from   string
	wait   time.Duration
	dryRun bool
}

func (a *app) undeleteCommand() *cobra.Command {
	var o undeleteOptions
	cmd := &cobra.Command{
		Use:     "undelete pvc/NAMESPACE/NAME",
		GroupID: groupDestructive,
		Short:   "Bring a deleted Kubernetes claim back, with its data",
		Long: `Bring a deleted claim back on its volume, which berth/keep-after-delete or the reclaim
policy Retain has kept. A deleted namespace is made again.

If a newer claim has the name, as a StatefulSet makes one, its pods are evicted and it
is replaced. Its volume is kept until you delete it. If this is killed, run it again.`,
		Example: `  berth undelete pvc/shop/data-db-0
  berth undelete pvc/shop/data-db-0 --from vol-0123456789abcdef0 --dry-run`,
		Args: arguments("CLAIM"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.undelete(cmd.Context(), args[0], o) },
	}
	cmd.Flags().Var(parsedFlag(&o.from, "volume", nonEmpty[string]), "from", "choose among several kept volumes, by an ID or a PersistentVolume's name")
	cmd.Flags().DurationVar(&o.wait, "wait", 0, "wait this long for a disruption budget to allow an eviction")
	addDryRunFlag(cmd, &o.dryRun)
	return cmd
}

// undeleteDocument is an undelete in --json.
type undeleteDocument struct {
	volumeDocument
	PersistentVolume string      `json:"persistentVolume"`
	Displaced        []volume.ID `json:"displaced"`
}

func (a *app) undelete(ctx context.Context, argument string, o undeleteOptions) error {
	name, isClaim, err := pvc.ParseName(argument)
	if !isClaim {
		return problem.Invalid.Errorf("%.80q names no Kubernetes claim", argument).Remedyf("write pvc/NAMESPACE/NAME; to bring any other volume back, use berth restore")
	} else if err != nil {
		return err
	}
	m, claims, err := a.claimService(ctx)
	if err != nil {
		return err
	}
	claims.Wait = max(o.wait, 0)
	plan, err := claims.PlanUndelete(ctx, name, o.from)
	if err != nil {
		return err
	}
	atStake := []string{summary(plan.Volume)}
	if id := plan.Displaced.Volume; id != "" {
		atStake = append(atStake, fmt.Sprintf("What was written to the newer claim will be only on %s.", id))
	}
	if o.dryRun {
		return reportDryRun(a, plan.Volume.ID, atStake, plan.Steps...)
	}
	for _, step := range plan.Steps {
		atStake = append(atStake, "  "+step)
	}
	if len(plan.Steps) > 0 {
		if err := a.confirm(ctx, "Undelete?", atStake...); err != nil {
			return err
		}
	}
	displaced, err := claims.Undelete(ctx, plan)
	if err != nil {
		return err
	}
	if id := plan.Displaced.Volume; id != "" && len(displaced) == 0 { // an earlier run has deleted its claim
		displaced = append(displaced, plan.Displaced)
	}
	document := undeleteDocument{describe(m, plan.Volume), plan.Kept.Name, []volume.ID{}}
	lines := []string{fmt.Sprintf("the claim %s has %s again", name, plan.Volume.ID)}
	for _, v := range displaced {
		document.Displaced = append(document.Displaced, v.Volume)
		lines = append(lines, "Displaced, with all data kept: "+string(v.Volume),
			fmt.Sprintf("  To go back:  berth undelete pvc/%s --from %s", name, v.Volume),
			fmt.Sprintf("  To delete:   berth delete %s && kubectl delete pv %s", v.Volume, v.Name))
	}
	if a.json {
		return printJSON(a, document)
	}
	return printLines(a.stdout, lines...)
}
