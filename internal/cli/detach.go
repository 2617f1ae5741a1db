package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) detachCommand() *cobra.Command {
	var (
		from  volume.InstanceID
		force bool
	)
	cmd := &cobra.Command{
		Use:     "detach VOLUME",
		GroupID: groupDestructive,
		Short:   "Take a volume from the instance that holds it",
		Long: `Take a volume from the instance that holds it, whether or not it is mounted there.
A disk that is in use on this host is refused, even with --force: use berth unmount.
Given a name, it first waits out --read-lag, to be sure that the volume has not just been renamed.`,
		Example: `  berth detach data
  berth detach data --force --yes`,
		Args:              arguments("VOLUME"),
		ValidArgsFunction: a.completeVolume,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.detach(cmd.Context(), args[0], from, force) },
	}
	cmd.Flags().BoolVar(&force, "force", false, "do not let the instance flush its writes; for a detach that is stuck")
	cmd.Flags().Var(parsedFlag(&from, "ID", volume.ParseInstanceID), "from", "detach only from this instance")
	return cmd
}

func (a *app) detach(ctx context.Context, argument string, from volume.InstanceID, force bool) error {
	began := time.Now()
	ref, err := a.parseVolume(ctx, argument)
	if err != nil {
		return err
	}
	m, v, err := a.resolveRef(ctx, ref, a.anyMachine)
	if err != nil {
		return err
	}
	if from == "" {
		if v, from, err = m.Cloud.SoleHolder(ctx, v); err != nil {
			return err
		} else if from == "" {
			return report(a, describe(m, v), "%s is not attached", label(v))
		}
	}
	if err := m.CheckDetach(ctx, v, from); err != nil {
		return err
	}
	question := "Detach it?"
	if force {
		question = "Force it off, losing any writes that are not flushed?"
	}
	if err := a.confirm(ctx, question, summary(v), holderState(ctx, m.Cloud, from)); err != nil {
		return err
	}
	if err := m.Cloud.ConfirmName(ctx, ref, v.ID, began); err != nil {
		return err
	}
	if err := m.Detach(ctx, v, from, force); err != nil {
		return err
	}
	return report(a, describe(m, v.DetachedFrom(from)), "%s is detached from %s", label(v), from)
}

func holderState(ctx context.Context, cloud *provision.Service, id volume.InstanceID) string {
	holder, err := cloud.Instance(ctx, id)
	state := string(holder.State)
	switch {
	case holder.LooksDown():
		return fmt.Sprintf("It is attached to %s, which is %s.", id, state)
	case err != nil:
		state = "in an unknown state"
	case holder.Hibernated:
		state = "hibernated"
	}
	return fmt.Sprintf("It is attached to %s, which is %s. If it is mounted there, unwritten data will be lost.", id, state)
}
