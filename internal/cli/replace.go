package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/volume"
)

type replaceOptions struct {
	request provision.ReplaceRequest
	wait    time.Duration
	// claims are the arguments, if those name Kubernetes claims.
	claims []string

	dryRun, abort, leaveAttached bool
}

func (a *app) restoreCommand() *cobra.Command {
	o := replaceOptions{request: provision.ReplaceRequest{Operation: volume.Restore}}
	cmd := a.replaceCommand(&o, cobra.Command{
		Use:   "restore VOLUME...",
		Short: "Replace volumes with an earlier snapshot of them",
		Long: `Replace a volume with one made from its snapshot. The name, tags, type, size and speed
carry over, and claims follow with no edit. Several volumes use one group of snapshots.
A deleted volume comes back. The old volume is retired, and never deleted.

On the host that has the volume, this stops its claim's units, and starts them again.
Given pvc/NAMESPACE/NAME, it evicts the pods, and the claim keeps its name and UID.
If it is killed, run it again from any machine, or add --abort.`,
		Example: `  sudo berth restore data wal
  sudo berth restore data --from data-before-upgrade --dry-run
  berth restore data --zone us-east-1b --wait 30m
  berth restore pvc/shop/data-db-0 --from volumesnapshot/nightly`,
	})
	cmd.Flags().StringArrayVar(&o.request.From, "from", nil, "the ID or name of the `snapshot` or group; or repeat it, for each volume (default: the newest that is complete)")
	addAllowInconsistentFlag(cmd, &o.request.AllowInconsistent)
	cmd.Flags().BoolVar(&o.leaveAttached, "leave-attached", false, "switch although another instance still has the old volume, as when its zone is lost")
	return cmd
}

func (a *app) moveCommand() *cobra.Command {
	o := replaceOptions{request: provision.ReplaceRequest{Operation: volume.Move}}
	return a.replaceCommand(&o, cobra.Command{
		Use:   "move VOLUME...",
		Short: "Move volumes to another zone or key, or encrypt them",
		Long: `Replace a volume with a copy in another zone, under another key, or encrypted. The name, tags,
type, size and speed carry over, and claims follow with no edit. The data is copied ahead
while the volume is in use. The old volume is retired, and never deleted.

On the host that has the volume, this stops its claim's units, and starts them again.
Given pvc/NAMESPACE/NAME, it evicts the pods, and the claim keeps its name and UID.
If it is killed, run it again from any machine, or add --abort.`,
		Example: `  sudo berth move data --encrypted
  sudo berth move data wal --kms-key alias/db --dry-run
  berth move data --zone us-east-1b --wait 30m
  berth move pvc/shop/data-db-0 --zone us-east-1b`,
	})
}

// replaceCommand adds what restore and move share.
func (a *app) replaceCommand(o *replaceOptions, cmd cobra.Command) *cobra.Command {
	cmd.GroupID = groupDestructive
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return arguments("VOLUME")(cmd, args[:min(len(args), 1)])
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeVolume(cmd, nil, typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.replace(cmd.Context(), args, *o) }
	target, flags := &o.request.Target, cmd.Flags()
	flags.Var(parsedFlag(&target.Zone, "zone", parseZone), "zone", "put the new volume in this availability zone")
	flags.BoolVar(&target.Encrypted, "encrypted", false, "encrypt, under the account's default key unless --kms-key names one")
	flags.Var(parsedFlag(&target.Key, "key", nonEmpty[volume.Key]), "kms-key", "encrypt under this KMS key: an ID, ARN or alias")
	sizeFlag(flags, &target.Size, "a larger size")
	shapeFlags(flags, &target.Shape)
	flags.Var(tagsFlag{&target.Tags}, "tag", "add a tag; repeat for more")
	flags.DurationVar(&o.wait, "wait", 0, "wait this long for another instance, a process or a disruption budget to release the volume, and take it from an instance that is proven down")
	flags.BoolVar(&o.dryRun, "dry-run", false, "show the plan, and change nothing")
	flags.BoolVar(&o.abort, "abort", false, "void an unfinished restore or move, and put everything back")
	completeWith(&cmd, "type", volume.TypeNames()...)
	return &cmd
}

func (a *app) replace(ctx context.Context, args []string, o replaceOptions) error {
	if o.wait < 0 {
		return problem.Invalid.Errorf("--wait cannot be negative").Remedyf("give a time such as 30m")
	} else if o.abort {
		o.request.Operation = volume.Abort
	}
	ctx, stop := outlastTerminal(ctx)
	defer stop()
	m, err := a.anyMachine(ctx)
	if err != nil {
		return err
	}
	o.request.DefaultZone = func(ctx context.Context) (volume.Zone, error) { return m.ZoneFor(ctx, volume.Spec{}) }
	workload, finish, err := a.workloadOf(ctx, m, args, &o)
	if err != nil {
		return err
	}
	plan, err := m.Cloud.PlanReplace(ctx, o.request, workload)
	if err != nil {
		return err
	} else if o.dryRun {
		return a.printReplacePlan(ctx, m, plan)
	}
	if len(plan.Members) > 0 {
		question := map[volume.Operation]string{volume.Restore: "Restore?", volume.Move: "Move?", volume.Abort: "Abort?"}[plan.Operation]
		if err := a.confirm(ctx, question, describeReplacePlan(ctx, m, plan)...); err != nil {
			return err
		}
	}
	if o.abort {
		if err := m.Cloud.Abort(ctx, plan, workload); err != nil {
			return err
		} else if err := finish(ctx); err != nil {
			return err
		}
		return a.reportAbort(m, plan)
	}
	done, err := m.Cloud.Replace(ctx, plan, workload)
	if err == nil {
		err = finish(ctx)
	}
	if err != nil {
		_ = printLines(a.stderr, retiredLines(done, o, false)...) // the failure matters more
		return err
	}
	return a.reportReplaced(m, plan, done, o)
}

// workloadOf fills in the request's volumes. It returns what uses them, and the step that follows a success.
func (a *app) workloadOf(ctx context.Context, m *machine.Machine, args []string, o *replaceOptions) (provision.Workload, func(context.Context) error, error) {
	names, err := parseClaims(args)
	if err != nil {
		return nil, nil, err
	} else if len(names) > 0 {
		o.claims = args
		w, err := a.podsOf(ctx, m, names, o)
		return w, w.EndHolds, err
	}
	for _, argument := range args {
		ref, err := a.parseVolumeOrLastOn(ctx, m, argument)
		if err != nil {
			return nil, nil, err
		}
		o.request.Volumes = append(o.request.Volumes, ref)
	}
	claims := a.site.Claims(nil, slog.New(slog.DiscardHandler))
	w := m.Workload(claims)
	o.request.AreOfTwoServices = claims.AreOfTwoServices
	w.Wait, w.LeaveAttached = o.wait, o.leaveAttached
	return w, func(context.Context) error { return nil }, nil
}

func (a *app) podsOf(ctx context.Context, m *machine.Machine, names []kube.Claim, o *replaceOptions) (w *pvc.Workload, _ error) {
	if o.leaveAttached {
		return nil, problem.Invalid.Errorf("--leave-attached is not for a Kubernetes claim").Remedyf("taint its node with node.kubernetes.io/out-of-service, so that Kubernetes detaches the volume")
	}
	cluster, err := a.connect()
	if err != nil {
		return nil, err
	}
	if w, o.request.Volumes, err = (pvc.Service{Cluster: cluster, Cloud: m.Cloud, Wait: o.wait}).Workload(ctx, names); err == nil {
		o.request.From, err = w.ResolveSnapshots(ctx, o.request.From)
	}
	return w, err
}
