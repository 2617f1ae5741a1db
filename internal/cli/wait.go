package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "wait CLAIM",
		GroupID: groupServices,
		Short:   "Wait until one of the agent's claims is mounted",
		Long: `Wait until a claim's volume is mounted on its directory, for at most --timeout.
CLAIM is the claim's name or its directory. The agent need not have started yet.

It needs neither root nor AWS. berth-claim@CLAIM.service runs it for systemd.`,
		Example: `  berth wait postgres
  berth wait /var/lib/db --timeout 30s`,
		Args: arguments("CLAIM"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.locate()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), a.timing.Timeout)
			defer cancel()
			status, err := s.Monitor().Await(ctx, args[0])
			if err != nil {
				return err
			}
			return report(a, status, "%s", status)
		},
	}
}
