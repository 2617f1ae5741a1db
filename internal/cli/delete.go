package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete VOLUME",
		GroupID: groupDestructive,
		Short:   "Delete a volume and all its data",
		Long: `Delete a volume and all its data. An attached volume is refused.
A volume that is already gone is a success. Given a name, it first waits out
--read-lag, to be sure that the volume has not just been renamed.`,
		Example: `  berth delete scratch
  berth delete vol-0123456789abcdef0 --yes`,
		Args:              arguments("VOLUME"),
		ValidArgsFunction: a.completeVolume,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.delete(cmd.Context(), args[0]) },
	}
}

func (a *app) delete(ctx context.Context, argument string) error {
	began := time.Now()
	ref, _ := volume.ParseRef(argument) // resolve reports a mistake
	m, v, err := a.resolve(ctx, argument, a.anyMachine)
	if m != nil && problem.KindOf(err) == problem.NotFound {
		if err := m.Cloud.CheckGone(ctx, ref); err != nil {
			return err
		}
		gone := volume.Volume{ID: ref.ID, State: volume.StateDeleted, Tags: volume.Tags{volume.TagName: ref.Name}}
		return report(a, describe(m, gone), "%s has no volume %q, so there is nothing to delete", m.Cloud.Region(), ref)
	} else if err != nil {
		return err
	}
	if err := a.confirm(ctx, "Delete it and all its data?", stakes(ctx, m.Cloud, v)...); err != nil {
		return err
	}
	if err := m.Cloud.DeleteFound(ctx, ref, v.ID, began); problem.KindOf(err) == problem.InUse {
		return problem.Refused.Errorf("%s is attached to %s", label(v), v.Holders()).Remedyf("unmount it there first")
	} else if err != nil {
		return err
	}
	v.State, v.Attachments = volume.StateDeleted, nil
	return report(a, describe(m, v), "%s is deleted", label(v))
}
