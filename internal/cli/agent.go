package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/telemetry"
)

func (a *app) agentCommand() *cobra.Command {
	var flags agentFlags
	cmd := &cobra.Command{
		Use:     "agent [--config FILE]",
		GroupID: groupServices,
		Short:   "Find this machine's volumes, mount them and keep them mounted",
		Long: `The agent takes exactly one volume for each claim, mounts it, and keeps it so.

Claims come from a YAML file, from flags for a single one, or from a kops cluster's tags.
berth agent reload, or SIGHUP, reads the file again. Stopping the agent leaves the mounts alone.`,
		Example: `  sudo berth agent --config /etc/berth/agent.yaml
  sudo berth agent --once --volume-tag role=db --mount-dir /var/lib/db
  sudo berth agent --kops`,
		Args: cobra.MatchAll(noCommentInFlags, arguments(), notBoth("once", "release-on-exit"), notBoth("kops", "volume")),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			return a.runAgent(cmd, flags)
		},
	}
	flags.register(cmd)
	cmd.AddCommand(a.agentReloadCommand())
	return cmd
}

// containerRoot is where kops binds the host's /.
const containerRoot = "/rootfs"

func (a *app) runAgent(cmd *cobra.Command, flags agentFlags) error {
	ctx := cmd.Context()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP) // first, because until then the signal would end the process
	defer signal.Stop(reload)

	level := slog.LevelInfo
	if a.verbose {
		level = slog.LevelDebug
	}
	log, err := telemetry.NewLogger(a.stderr, flags.logFormat, level)
	if err != nil {
		return err
	}
	warnOfMistypedVariables(ctx, log, cmd)
	if flags.containerized {
		a.hostRoot = cmp.Or(a.hostRoot, containerRoot)
	}
	s, err := a.locate()
	if err != nil {
		return err
	}
	if err := flags.checkFile(s); err != nil {
		return err
	}
	if s.Host.Wait = flags.diskWait; flags.dryRun {
		flags.listen = ""
	}
	config := daemon.AgentConfig{Site: s, Log: log, StatusFile: flags.statusFile, Listen: flags.listen}
	return daemon.WithAgent(ctx, config, func(ctx context.Context, running *agent.Agent) error {
		switch source := flags.source(running); {
		case flags.dryRun:
			return a.printPlans(running.Plan(ctx, source))
		case flags.once:
			err := running.Once(ctx, source, flags.wait)
			return a.printAgentReport(running.Report(), err)
		default:
			return running.Run(ctx, source, agent.Service{Reload: reload, Socket: os.Getenv(socketVariable), ReleaseOnExit: flags.releaseOnExit})
		}
	})
}

func (a *app) printAgentReport(r agent.Report, failure error) error {
	if len(r.Claims) == 0 {
		return failure
	}
	if a.json {
		return cmp.Or(printJSON(a, r), failure)
	}
	for _, s := range r.Claims {
		if s.State == claim.Mounted {
			fmt.Fprintln(a.stdout, spelling.Printable(s.String()))
		}
	}
	return failure
}

func (a *app) printPlans(plans []claim.Plan, failure error) error {
	if a.json && len(plans) > 0 {
		return cmp.Or(printJSON(a, plans), failure)
	}
	for _, p := range plans {
		line := "would " + strings.Join(p.Steps, ", then ")
		if p.Problem != "" {
			line = "would fail"
		} else if len(p.Steps) == 0 {
			line = fmt.Sprintf("nothing to do, since %s is mounted on %s", p.Volume, p.Dir)
		}
		fmt.Fprintln(a.stdout, spelling.Printable(p.Claim+": "+line))
	}
	return failure
}

func (a *app) hostCommands() []*cobra.Command {
	return []*cobra.Command{a.attachCommand(), a.agentCommand(), a.statusCommand(), a.waitCommand(), a.resumeCommand()}
}
