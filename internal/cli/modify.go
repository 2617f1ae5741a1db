package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) modifyCommand() *cobra.Command {
	var (
		want  volume.Shape
		tags  volume.Tags
		untag []string
	)
	cmd := &cobra.Command{
		Use:     "modify VOLUME",
		GroupID: groupVolumes,
		Short:   "Change a volume's type, performance or tags",
		Example: `  berth modify data --type gp3 --iops 6000 --throughput 250
  berth modify data --tag team=payments --untag owner`,
		Args:              cobra.MatchAll(arguments("VOLUME"), someOf("type", "iops", "throughput", "tag", "untag")),
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if err := tags.Validate(); err != nil {
				return err
			}
			m, v, err := a.resolve(ctx, args[0], a.anyMachine)
			if err == nil && want != (volume.Shape{}) {
				v, err = m.Cloud.Modify(ctx, v.ID, want)
			}
			if err == nil {
				v, err = m.Cloud.Retag(ctx, v, tags, untag)
			}
			if err != nil {
				return err
			}
			return report(a, describe(m, v), "%s is %s", label(v), v.Shape())
		},
	}
	shapeFlags(cmd.Flags(), &want)
	cmd.Flags().Var(tagsFlag{&tags}, "tag", "add or change a tag; repeat for more")
	cmd.Flags().StringArrayVar(&untag, "untag", nil, "remove the tag with this `KEY`; repeat for more")
	completeWith(cmd, "type", volume.TypeNames()...)
	return cmd
}
