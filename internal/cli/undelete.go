package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/volume"
)

type undeleteOptions struct {
	from   []string
	wait   time.Duration
	dryRun bool
}

func (a *app) undeleteCommand() *cobra.Command {
	var o undeleteOptions
	cmd := &cobra.Command{
		Use:     "undelete pvc/NAMESPACE/NAME...",
		GroupID: groupDestructive,
		Short:   "Bring a deleted Kubernetes claim back, with its data",
		Long: `Bring a deleted claim back on its volume, which berth/keep-after-delete or the reclaim
policy Retain has kept. A deleted namespace is made again.

If a newer claim has the name, as a StatefulSet makes one, its pods are evicted and it
is replaced. Its volume is kept until you delete it. Name all of a pod's claims together.
If this is killed, run it again.`,
		Example: `  berth undelete pvc/shop/data-db-0
  berth undelete pvc/shop/data-db-0 --from vol-0123456789abcdef0 --dry-run`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("CLAIM")(cmd, args[:min(len(args), 1)])
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.undelete(cmd.Context(), args, o) },
	}
	cmd.Flags().StringArrayVar(&o.from, "from", nil, "choose this `volume` among several that are kept, by its ID or its PersistentVolume's name; once for each claim")
	cmd.Flags().DurationVar(&o.wait, "wait", 0, "wait this long for a disruption budget to allow an eviction")
	addDryRunFlag(cmd, &o.dryRun)
	return cmd
}

// undeleteDocument is one claim of an undelete in --json.
type undeleteDocument struct {
	volumeDocument
	PersistentVolume string      `json:"persistentVolume"`
	Displaced        []volume.ID `json:"displaced"`
}

func (a *app) undelete(ctx context.Context, args []string, o undeleteOptions) error {
	names, err := parseClaims(args)
	switch {
	case err != nil:
		return err
	case len(names) == 0:
		return problem.Invalid.Errorf("%.80q names no Kubernetes claim", args[0]).Remedyf("write pvc/NAMESPACE/NAME; to bring any other volume back, use berth restore")
	case slices.Contains(o.from, ""):
		return problem.Invalid.Errorf("--from is empty").Remedyf("give a volume's ID, or leave it out")
	}
	m, claims, err := a.claimService(ctx)
	if err != nil {
		return err
	}
	claims.Wait = max(o.wait, 0)
	atRisk, err := claims.Rescue(ctx, names, o.dryRun)
	for _, v := range atRisk {
		if o.dryRun {
			progress.Notef(ctx, "the claim %s is being deleted, and %s goes as soon as its pod stops; before anything else, run this without --dry-run", v.Claim, v.Volume)
		} else {
			progress.Notef(ctx, "the claim %s is being deleted, so %s is now set to Retain; it stays until you undelete or delete it", v.Claim, v.Volume)
		}
	}
	if err != nil {
		return err
	}
	plan, err := claims.PlanUndelete(ctx, names, o.from)
	if err != nil {
		return err
	}
	var atStake, steps []string
	for _, u := range plan {
		atStake, steps = append(atStake, summary(u.Volume)), append(steps, u.Steps...)
		for _, v := range u.Displaced {
			atStake = append(atStake, fmt.Sprintf("What was written to the newer claim will be only on %s.", v.Volume))
		}
	}
	if o.dryRun {
		return reportDryRun(a, plan[0].Volume.ID, atStake, steps...)
	}
	for _, step := range steps {
		atStake = append(atStake, "  "+step)
	}
	if len(steps) > 0 {
		if err := a.confirm(ctx, "Undelete?", atStake...); err != nil {
			return err
		}
	}
	done, err := claims.Undelete(ctx, plan)
	if err != nil {
		for _, u := range done {
			for _, v := range u.Displaced {
				progress.Notef(ctx, "%s is displaced, and kept until you delete it", v.Volume)
			}
		}
		return err
	}
	return a.reportUndeleted(m, done)
}

func (a *app) reportUndeleted(m *machine.Machine, done []pvc.Undeletion) error {
	var document struct {
		Volumes []undeleteDocument `json:"volumes"`
	}
	var lines []string
	for _, u := range done {
		displaced := []volume.ID{}
		lines = append(lines, fmt.Sprintf("the claim %s has %s again", u.Name, u.Volume.ID))
		for _, v := range u.Displaced {
			displaced = append(displaced, v.Volume)
			lines = append(lines, "Displaced, with all data kept: "+string(v.Volume),
				fmt.Sprintf("  To go back:  berth undelete pvc/%s --from %s", u.Name, v.Volume),
				fmt.Sprintf("  To delete:   berth delete %s && kubectl delete pv %s", v.Volume, v.Name))
		}
		document.Volumes = append(document.Volumes, undeleteDocument{describe(m, u.Volume), u.Kept.Name, displaced})
	}
	if a.json {
		return printJSON(a, document)
	}
	return printLines(a.stdout, lines...)
}
