package cli

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// parseVolume reads a VOLUME argument: an ID, a name, or a Kubernetes claim or a mounted directory, either of which gives an ID.
func (a *app) parseVolume(ctx context.Context, argument string) (volume.Ref, error) {
	if name, isClaim, err := pvc.ParseName(argument); err != nil {
		return volume.Ref{}, err
	} else if isClaim {
		return a.volumeOfClaim(ctx, name)
	}
	if isPath(argument) {
		m, err := a.anyMachine(ctx)
		if err != nil {
			return volume.Ref{}, err
		}
		if id, err := m.VolumeAt(ctx, argument); id != "" || err != nil {
			return volume.Ref{ID: id}, err
		}
	}
	return volume.ParseRef(argument)
}

// parseVolumeOrLastOn also takes a directory with no mount, for the volume that belongs there.
func (a *app) parseVolumeOrLastOn(ctx context.Context, m *machine.Machine, argument string) (volume.Ref, error) {
	ref, err := a.parseVolume(ctx, argument)
	if err == nil && isPath(ref.Name) {
		if id := m.VolumeExpectedOn(argument, a.site.Claims(nil, slog.New(slog.DiscardHandler)).ClaimedDirs()); id != "" {
			ref = volume.Ref{ID: id}
		}
	}
	return ref, err
}

// resolve reads a VOLUME argument, sets up a machine with open, and finds the volume.
func (a *app) resolve(ctx context.Context, argument string, open func(context.Context) (*machine.Machine, error)) (*machine.Machine, volume.Volume, error) {
	ref, err := a.parseVolume(ctx, argument)
	if err != nil {
		return nil, volume.Volume{}, err
	}
	return a.resolveRef(ctx, ref, open)
}

// resolveRef is [app.resolve] for a command that also needs what [app.parseVolume] gave.
func (a *app) resolveRef(ctx context.Context, ref volume.Ref, open func(context.Context) (*machine.Machine, error)) (*machine.Machine, volume.Volume, error) {
	m, err := open(ctx)
	if err != nil {
		return nil, volume.Volume{}, err
	}
	v, err := m.Cloud.Resolve(ctx, ref)
	if problem.KindOf(err) == problem.NotFound {
		a.noteOwnSimulator(ctx)
		if isPath(ref.Name) {
			err = problem.WithRemedy(err, "no volume is mounted on that path either; berth ls shows each volume's disk and directories")
		}
	}
	return m, v, err
}

// notAPath is for a directory or a device that was given where only an ID or a name will do.
func notAPath(m *machine.Machine, path string, notFound error) error {
	if there, err := m.At(path); err == nil && there.Mounted && there.Volume != "" {
		return problem.WithRemedy(notFound, "VOLUME is an ID or a Name tag; for what is mounted there, give %s", there.Volume)
	}
	return problem.WithRemedy(notFound, "VOLUME is an ID or a Name tag, not a path; berth ls shows the volume of each disk")
}

func isPath(argument string) bool {
	first, _, hasSlash := strings.Cut(argument, "/")
	return hasSlash && first == "" || first == "." || first == ".."
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// completionTimeout keeps a slow or unreachable EC2 from hanging the shell.
const completionTimeout = 2 * time.Second

// completeVolume offers names and IDs for a first argument, and directories for any after it.
func (a *app) completeVolume(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	takesDir := strings.Contains(cmd.Use, "DIR")
	switch {
	case takesDir && len(args) > 0, isPath(typed):
		return nil, cobra.ShellCompDirectiveFilterDirs
	case len(args) > 0:
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeFromEC2(cmd, func(ctx context.Context, cloud *provision.Service) (offers []string) {
		for v, err := range cloud.Volumes(ctx, volume.Selector{}) {
			if err != nil {
				break
			} else if word := firstToOffer(typed, v.Name(), string(v.ID)); word != "" {
				offers = append(offers, cobra.CompletionWithDesc(word, v.Size.String()+", "+string(v.State)))
			}
		}
		return offers
	})
}

// completeFromEC2 offers nothing if EC2 cannot be asked in time.
func (a *app) completeFromEC2(cmd *cobra.Command, find func(context.Context, *provision.Service) []string) ([]string, cobra.ShellCompDirective) {
	if a.applyEnvironment(cmd.Root().PersistentFlags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	m, err := a.anyMachine(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return find(ctx, m.Cloud), cobra.ShellCompDirectiveNoFileComp
}

// firstToOffer passes over a word that a shell might expand, since anyone in the account can name a volume or a snapshot.
func firstToOffer(typed string, words ...string) string {
	for _, word := range words {
		if word != "" && strings.HasPrefix(word, typed) && word == spelling.Printable(word) && !strings.ContainsAny(word, "$`\\\"'<>()") {
			return word
		}
	}
	return ""
}

// completeWith offers fixed words for a flag.
func completeWith(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // fails only for a flag that does not exist
}

var (
	filesystemNames = []string{string(filesystem.Ext4), string(filesystem.Ext3), string(filesystem.XFS)}
	formatPolicies  = []string{"if-blank", "never"}
)
