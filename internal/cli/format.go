package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
)

func (a *app) formatCommand() *cobra.Command {
	var (
		request host.FormatRequest
		dryRun  bool
	)
	cmd := &cobra.Command{
		Use:     "format VOLUME",
		GroupID: groupDestructive,
		Short:   "Erase a volume and give it a new file system",
		Long: `Erase a volume and give it a new file system, whatever it holds.
A blank volume does not need this: berth mount formats it. Given a name, it first
waits out --read-lag, to be sure that the volume has not just been renamed.`,
		Example: `  berth format scratch
  berth format scratch --fs xfs --yes`,
		Args:              arguments("VOLUME"),
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.format(cmd.Context(), args[0], request, dryRun)
		},
	}
	addDryRunFlag(cmd, &dryRun)
	filesystemFlags(cmd, &request.FS, &request.Tuning, &request.Partition, "file system: ext4, ext3 or xfs (default ext4)")
	return cmd
}

func (a *app) format(ctx context.Context, argument string, request host.FormatRequest, dryRun bool) error {
	ref, err := a.parseVolume(ctx, argument)
	if err != nil {
		return err
	}
	m, v, err := a.resolveRef(ctx, ref, a.machine)
	if err != nil {
		return err
	}
	if dryRun {
		steps, holds, err := m.DescribeFormat(ctx, v, request)
		if err != nil {
			return err
		}
		return reportDryRun(a, v.ID, append(stakes(ctx, m.Cloud, v), holds), steps...)
	}
	fs := cmp.Or(request.FS, filesystem.Default)
	err = m.Format(ctx, ref, v, request, func(found host.Inspection) error {
		return a.confirm(ctx, fmt.Sprintf("Erase it and make a new %s file system?", fs), append(stakes(ctx, m.Cloud, v), found.String())...)
	})
	if err != nil {
		return err
	}
	return report(a, describe(m, v), "%s has a new %s file system", label(v), fs)
}
