package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) createCommand() *cobra.Command {
	var (
		spec volume.Spec
		fs   filesystem.Type
	)
	cmd := &cobra.Command{
		Use:     "create NAME",
		GroupID: groupVolumes,
		Short:   "Create a volume, and wait until it is available",
		Long: `Create a volume, and wait until it is available.
Repeating the command returns the same volume.

With --fs, the first mount formats it at once, however much later that is. Without, a mount
more than an hour later first proves that nothing has been written to it.

Every size unit is binary (10G, 10GB and 10GiB are the same), and sizes round up to whole GiB.`,
		Example: `  berth create data --size 100GiB --fs xfs
  berth create db --size 1TiB --type io2 --iops 20000 --kms-key alias/db --tag team=payments
  berth create restored --snapshot snap-0123456789abcdef0 --zone us-east-1b`,
		Args:              cobra.MatchAll(arguments("NAME"), someOf("size", "snapshot")),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			spec.Name, spec.Filesystem = args[0], string(fs)
			if err := a.resolveSource(cmd.Context(), cmd.Flags(), spec.Name); err != nil {
				return err
			}
			return a.create(cmd.Context(), spec)
		},
	}
	cmd.Flags().AddFlagSet(specFlags(&spec))
	cmd.Flags().Var(parsedFlag(&fs, "type", filesystem.ParseType), "fs", "the file system that its first mount is to make: ext4, ext3 or xfs")
	completeWith(cmd, "fs", filesystemNames...)
	completeWith(cmd, "type", volume.TypeNames()...)
	a.completeSource(cmd)
	return cmd
}

func (a *app) create(ctx context.Context, spec volume.Spec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	m, err := a.anyMachine(ctx)
	if err != nil {
		return err
	}
	if spec.Zone, err = m.ZoneFor(ctx, spec); err != nil {
		return a.suggestLocal(fmt.Errorf("no --zone was given, and %w", err))
	}
	v, err := m.Cloud.CreateDetached(ctx, spec)
	if err != nil {
		return err
	}
	return report(a, describe(m, v), "%s is %s in %s (%s)", label(v), v.State, v.Zone, v.Shape())
}
