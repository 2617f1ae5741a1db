package cli

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) resumeCommand() *cobra.Command {
	var (
		request claim.ResumeRequest
		id      string
	)
	cmd := &cobra.Command{
		Use:     "resume CLAIM",
		GroupID: groupServices,
		Short:   "End the hold of an agent's claim, or let it leave its volume",
		Long: `End the hold that berth unmount put on a claim, so that the agent mounts it with
the claim's own options. CLAIM is the claim's name or its directory.
If an agent is running, this succeeds once the claim is mounted.

A claim that has had data never takes another volume in place of its own, or starts
empty, by itself. --volume gives it another volume that matches, such as a restore.
--forget lets it take any match, or start empty. Neither deletes anything.`,
		Example: `  sudo berth resume postgres
  sudo berth resume postgres --volume vol-0123456789abcdef0
  sudo berth resume /var/lib/db --forget`,
		Args: arguments("CLAIM"),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Claim = args[0]
			if cmd.Flags().Changed("volume") {
				var err error
				if request.Volume, err = volume.ParseID(id); err != nil {
					return err
				}
			}
			s, err := a.locate()
			if err := cmp.Or(err, s.RequireRoot()); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), a.timing.Timeout)
			defer cancel()
			resumed, err := s.Claims(nil, slog.New(slog.DiscardHandler)).Resume(ctx, request)
			switch {
			case err != nil:
				return err
			case resumed.NoAgent:
				return report(a, resumed.Status, "%s is resumed, and will be mounted when its agent next runs", resumed.Claim)
			}
			return report(a, resumed.Status, "%s", resumed.Status)
		},
	}
	cmd.Flags().BoolVar(&request.Forget, "forget", false, "forget the claim's volume, and allow an empty start")
	cmd.Flags().StringVar(&id, "volume", "", "make the match with this `ID` the claim's volume")
	addAllowInconsistentFlag(cmd, &request.AllowInconsistent)
	return cmd
}
