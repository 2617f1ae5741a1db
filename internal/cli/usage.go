package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
)

// arguments accepts exactly the named arguments, and names the one that is missing.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return problem.Invalid.Errorf("%s is missing", names[len(args)]).Remedyf("usage: %s", cmd.UseLine())
		case len(args) > len(names):
			return problem.Invalid.Errorf("unexpected argument %q", args[len(names)]).
				Remedyf("usage: %s; quote a value that has spaces", cmd.UseLine())
		}
		return nil
	}
}

// optionalArgument accepts one argument, or none.
func optionalArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return arguments("")(cmd, args)
}

// someOf accepts a command line that has at least one of the flags.
func someOf(flags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		if slices.ContainsFunc(flags, cmd.Flags().Changed) {
			return nil
		}
		example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
		return problem.Invalid.Errorf("--%s is missing", strings.Join(flags, " or --")).Remedyf("write it as in %s", example)
	}
}

// notBoth accepts a command line that has at most one of two flags.
func notBoth(one, other string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed(one) && cmd.Flags().Changed(other) {
			return problem.Invalid.Errorf("--%s and --%s cannot be used together", one, other).Remedyf("leave one out")
		}
		return nil
	}
}

func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.AddCommand(commands...)
	refuseUnknown(cmd)
	return cmd
}

// refuseUnknown makes a mistyped subcommand an error. cobra would print the help page, and succeed.
func refuseUnknown(group *cobra.Command) {
	group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	group.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		return nil
	}
}

// explainUsage gives a remedy to a mistake that cobra found.
func explainUsage(cmd *cobra.Command, line []string, err error) error {
	if !cmd.HasParent() { // no command was found, so nothing has been parsed
		cmd.FParseErrWhitelist.UnknownFlags = true
		if _ = cmd.ParseFlags(line); cmd.Flags().NArg() > 0 { // a bad flag after the word does not matter yet
			return unknownCommand(cmd, cmd.Flags().Arg(0))
		}
	}
	return problem.Invalid.Wrap(err).Remedyf("see %s --help", cmd.CommandPath())
}

// otherNames are what other tools call a command. They are only ever suggested.
var otherNames = map[string]string{
	"rm": "delete", "remove": "delete", "destroy": "delete", "resize": "grow", "expand": "grow", "extend": "grow",
	"mkfs": "format", "describe": "ls", "show": "ls", "tag": "modify", "check": "doctor",
}

func unknownCommand(parent *cobra.Command, word string) error {
	var names []string
	for _, child := range parent.Commands() {
		if child.IsAvailableCommand() {
			names = append(names, child.Name())
		}
	}
	unknown := problem.Invalid.Errorf("unknown command %.40q", word)
	meant, found := spelling.Match(otherNames[spelling.Fold(word)], names)
	if !found {
		meant, found = spelling.Nearest(word, names)
	}
	if !found {
		return unknown.Remedyf("use one of %s", strings.Join(names, ", "))
	}
	return unknown.Remedyf("did you mean %s %s?", parent.CommandPath(), meant)
}

// explainFlag rewords what pflag could not parse.
func explainFlag(cmd *cobra.Command, err error) error {
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 { // the flag may be right for the command that was meant
		if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
			return err
		}
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return badValue("--"+bad.GetFlag().Name, bad.GetFlag(), bad.GetValue(), bad.Unwrap())
	}
	invalid := problem.Invalid.Wrap(err)
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				names = append(names, f.Name)
			}
		})
		// A long flag with one dash is read as several short ones.
		typed, _, _ := strings.Cut(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), "=")
		if meant, found := spelling.Nearest(typed, names); found {
			return invalid.Remedyf("did you mean --%s?", meant)
		}
	}
	return invalid.Remedyf("see %s --help", cmd.CommandPath())
}

// badValue explains why a flag refused text, which came from the named flag or variable.
func badValue(source string, f *pflag.Flag, text string, err error) error {
	if problem.KindOf(err) == problem.Invalid {
		return fmt.Errorf("%s: %w", source, err)
	}
	switch kind := f.Value.Type(); {
	case kind == "duration":
		return problem.Invalid.Errorf("%s: %.40q is not a time", source, text).Remedyf("write a number and a unit, as in 30s, 10m or 1h")
	case kind == "bool":
		return problem.Invalid.Errorf("%s: %.40q is neither true nor false", source, text).Remedyf("write one of those")
	case errors.Is(err, strconv.ErrSyntax), errors.Is(err, strconv.ErrRange):
		return problem.Invalid.Errorf("%s: %.40q is not a number that it can take", source, text).Remedyf("write digits, with no comma or unit")
	}
	return problem.Invalid.Errorf("%s: %w", source, err).Remedyf("it takes: %s", strings.ReplaceAll(f.Usage, "`", ""))
}
