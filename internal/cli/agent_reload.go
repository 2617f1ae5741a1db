package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/problem"
)

const (
	// socketVariable makes an agent listen for reloads. The systemd unit sets it to serviceSocket.
	socketVariable = "BERTH_AGENT_SOCKET"
	serviceSocket  = "/run/berth-agent/socket"
)

func (a *app) agentReloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the running agent read its claims again, and fail if they are wrong",
		Long: `Ask the running agent to read its claims again. If they are wrong, it keeps the old
ones and this command fails. It does not wait for new claims to be mounted.

systemctl reload berth-agent runs this command. To reach an agent that runs some other
way, set ` + socketVariable + ` to the same path for both; the agent makes a socket there.`,
		Example: "  sudo berth agent reload",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.local && os.Getenv(socketVariable) == "" { // it must not reach this machine's real agent
				return problem.Invalid.Errorf("an agent on the simulator has no default socket").Remedyf("set %s to the same path for both commands", socketVariable)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), a.timing.Timeout)
			defer cancel()
			if err := agent.Reload(ctx, cmp.Or(os.Getenv(socketVariable), serviceSocket)); err != nil {
				return err
			}
			return report(a, map[string]bool{"reloaded": true}, "the agent has read its claims again")
		},
	}
}
