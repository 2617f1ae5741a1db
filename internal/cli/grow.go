package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) growCommand() *cobra.Command {
	var want volume.Shape
	cmd := &cobra.Command{
		Use:     "grow VOLUME --size SIZE",
		GroupID: groupVolumes,
		Short:   "Grow a volume and its file system",
		Long: `Grow a volume, and its file system if that is mounted here. Otherwise the
file system grows at its next mount.

EC2 allows four changes to a volume in 24 hours, so change the type and
performance in the same command.`,
		Example: `  berth grow data --size 200GiB
  berth grow db --size 2TiB --iops 16000`,
		Args:              cobra.MatchAll(arguments("VOLUME"), someOf("size")),
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			m, v, err := a.resolve(cmd.Context(), args[0], a.anyMachine)
			if err != nil {
				return err
			}
			grown, err := m.Grow(cmd.Context(), v, want)
			if err != nil {
				return err
			}
			rest := "its file system grows at its next mount"
			if len(grown.Dirs) > 0 {
				rest = "so is the file system on " + strings.Join(grown.Dirs, " and ")
			}
			return report(a, describe(m, grown.Volume), "%s is %s; %s", label(v), grown.Volume.Size, rest)
		},
	}
	sizeFlag(cmd.Flags(), &want.Size, "the new total size")
	shapeFlags(cmd.Flags(), &want)
	completeWith(cmd, "type", volume.TypeNames()...)
	return cmd
}
