// Package cli is the berth command. It reads flags, calls the core or another
// front end, and prints. It holds no safety rule of its own.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/cli/terminal"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/version"
)

// Main runs a command line, the program's name included, and returns the exit status.
func Main(argv []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	defer a.close()
	root := a.rootCommand()
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		refuseUnknown(completion) // or its help page would be saved as a script
	}
	root.SetArgs(commandLine(argv))
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case !a.started && problem.KindOf(err) == problem.Failed:
		err = explainUsage(cmd, commandLine(argv), err)
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = interrupted(err)
	}
	return a.finish(err)
}

// outlastTerminal keeps a closed terminal or pipe from ending the process before it has cleaned up. A hangup becomes an interrupt.
func outlastTerminal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a broken connection raises it too, so it is no interrupt
	if signal.Ignored(syscall.SIGHUP) {                     // as under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// Commands returns the command tree, for writing its documentation.
func Commands() *cobra.Command { return new(app).rootCommand() }

// The groups of the help page.
const (
	groupVolumes     = "volumes"
	groupDestructive = "destructive"
	groupServices    = "services"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Create, attach, format and mount Amazon EBS volumes, safely",
		Long: `Berth creates, attaches, formats and mounts Amazon EBS volumes.

VOLUME is an ID, a Name tag or, but for mount, a mounted directory or pvc/NAMESPACE/NAME.
Any command can be repeated, or killed and run again.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 refused to protect data.`,
		Example: `  sudo berth mount data /mnt/data --create --size 10GiB
  sudo berth --local mount data /mnt/data --create --size 1GiB   # no AWS account needed
  berth ls`,
		Version:       versionText(version.Current()),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.applyEnvironment(cmd.Root().PersistentFlags()); err != nil {
				return err
			}
			a.started = true
			cmd.SetContext(progress.With(cmd.Context(), terminal.NewSteps(a.stderr, a.verbose)))
			warnOfJoinedTags(cmd)
			return nil
		},
	}
	a.register(root.PersistentFlags())
	root.Flags().Bool("version", false, "print the version and commit") // cobra's own would take -v too
	root.SetFlagErrorFunc(explainFlag)
	root.AddGroup(
		&cobra.Group{ID: groupVolumes, Title: "Volumes:"},
		&cobra.Group{ID: groupDestructive, Title: "Destructive commands, which ask first:"},
		&cobra.Group{ID: groupServices, Title: "Services and tools:"},
	)
	root.AddCommand(
		a.mountCommand(),
		a.unmountCommand(),
		a.createCommand(),
		a.growCommand(),
		a.modifyCommand(),
		a.lsCommand(),
		a.restoreCommand(),
		a.moveCommand(),
		a.deleteCommand(),
		a.formatCommand(),
		a.detachCommand(),
		a.csiCommand(),
		a.doctorCommand(),
		a.reportCommand(),
		a.preflightCommand(),
		a.selftestCommand(),
		a.iamPolicyCommand(),
		a.simCommand(),
		a.versionCommand(),
	)
	root.AddCommand(a.snapshotCommands()...)
	root.AddCommand(a.hostCommands()...)
	root.AddCommand(a.undeleteCommand(), a.companionCommand())
	a.addClusterFlags(root)
	return root
}
