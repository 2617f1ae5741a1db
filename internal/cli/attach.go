package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) attachCommand() *cobra.Command {
	var (
		wait   time.Duration
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:     "attach VOLUME",
		GroupID: groupVolumes,
		Short:   "Attach a volume, prove its disk, and print that disk's path",
		Long: `Attach a volume, prove which disk it is, and print that disk's path, for LVM, RAID
or any other user of a raw device. Nothing is formatted or mounted.

The volume is marked as used raw, so that no later mount formats it without a proof.
The path can change at a reboot or another attach, so ask again each time.
berth unmount detaches the volume once nothing uses its disk.`,
		Example: `  sudo pvcreate "$(sudo berth attach data)"
  sudo berth attach data --wait 10m --json`,
		Args:              arguments("VOLUME"),
		ValidArgsFunction: a.completeVolume,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.attach(cmd.Context(), args[0], wait, dryRun) },
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "wait this long for another instance to release the volume, and take the volume if that one is proven down")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan, and change nothing")
	return cmd
}

func (a *app) attach(ctx context.Context, argument string, wait time.Duration, dryRun bool) error {
	if wait < 0 {
		return problem.Invalid.Errorf("--wait cannot be negative").Remedyf("give a time such as 10m")
	}
	ref, err := a.parseVolume(ctx, argument)
	if err != nil {
		return err
	}
	m, v, err := a.resolveRef(ctx, ref, a.machine)
	if err != nil {
		return err
	}
	request := machine.AttachRequest{Ref: ref, Volume: v, Wait: wait}
	if dryRun {
		return a.printAttachPlan(m, request)
	}
	attached, err := m.Attach(ctx, request)
	if err != nil {
		return suggestWait(err, machine.MountRequest{Wait: wait})
	}
	document := describe(m, attached.Volume)
	document.Disk = attached.Disk
	return report(a, document, "%s", attached.Disk)
}

func (a *app) printAttachPlan(m *machine.Machine, r machine.AttachRequest) error {
	steps, err := m.DescribeAttach(r)
	if err != nil {
		return suggestWait(err, machine.MountRequest{Wait: r.Wait})
	}
	if a.json {
		return printJSON(a, struct {
			ID   volume.ID `json:"id"`
			Plan []string  `json:"plan"`
		}{r.Volume.ID, steps})
	}
	return printLines(a.stdout, steps...)
}
