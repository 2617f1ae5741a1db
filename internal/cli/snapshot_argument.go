package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// sourceFlag is --snapshot. It sets an ID at once, and keeps a name for [app.resolveSource].
type sourceFlag struct {
	target *volume.SnapshotID
	ref    volume.SnapshotRef
}

func (f *sourceFlag) String() string { return f.ref.String() }
func (*sourceFlag) Type() string     { return "snapshot" }

func (f *sourceFlag) Set(text string) (err error) {
	f.ref, err = volume.ParseSnapshotRef(text)
	*f.target = f.ref.ID
	return err
}

// resolveSource looks up a --snapshot that is not an ID, for the new volume with this name.
func (a *app) resolveSource(ctx context.Context, flags *pflag.FlagSet, name string) error {
	flag, ok := flags.Lookup("snapshot").Value.(*sourceFlag)
	if !ok || flag.ref == (volume.SnapshotRef{ID: *flag.target}) {
		return nil
	}
	m, err := a.anyMachine(ctx)
	if err == nil {
		*flag.target, err = m.Cloud.ResolveSource(ctx, flag.ref, name)
	}
	return err
}

// completeSnapshot offers each snapshot's name or, if that does not fit what was typed, its ID or its group's.
func (a *app) completeSnapshot(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.completeFromEC2(cmd, func(ctx context.Context, cloud *provision.Service) (offers []string) {
		all, _ := cloud.AllSnapshots(ctx) // a failure offers nothing
		offered := map[string]bool{}
		for _, s := range listed(all) {
			if word := firstToOffer(typed, s.Name, string(s.ID), string(s.Group)); word != "" && !offered[word] {
				offered[word], offers = true, append(offers, cobra.CompletionWithDesc(word, fmt.Sprintf("snapshot, %s, %s old", s.State, s.age())))
			}
		}
		return offers
	})
}

// completeSource offers snapshots for a command's --snapshot.
func (a *app) completeSource(cmd *cobra.Command) {
	_ = cmd.RegisterFlagCompletionFunc("snapshot", a.completeSnapshot) // fails only for a flag that does not exist
}
