package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

type snapshotDocument struct {
	ID     volume.SnapshotID    `json:"id"`
	Name   string               `json:"name"`
	Volume volume.ID            `json:"volume"`
	State  volume.SnapshotState `json:"state"`
	Size   volume.GiB           `json:"sizeGiB"`
	Frozen bool                 `json:"frozen"`
	New    bool                 `json:"new"`
	Age    int                  `json:"ageSeconds"`
}

func (a *app) snapshotCommand() *cobra.Command {
	var (
		request provision.SnapshotRequest
		noWait  bool
	)
	cmd := &cobra.Command{
		Use:     "snapshot VOLUME",
		GroupID: groupVolumes,
		Short:   "Snapshot a volume, and wait until it can be restored",
		Long: `Snapshot a volume, and wait until the snapshot can be restored.
If the volume is mounted here, its file system is flushed first. Writes go on,
so the snapshot is crash-consistent. To hold them back, run it under fsfreeze.`,
		Example: `  berth snapshot data
  berth snapshot data --name data-before-upgrade --tag keep=30d`,
		Args:              arguments("VOLUME"),
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.snapshot(cmd.Context(), args[0], request, !noWait)
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "name the snapshot, so that a prompt retry returns the same one (default: the volume and the time)")
	cmd.Flags().Var(tagsFlag{&request.Tags}, "tag", "add a tag; repeat for more")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as the snapshot has begun")
	return cmd
}

func (a *app) snapshot(ctx context.Context, argument string, request provision.SnapshotRequest, wait bool) error {
	m, v, err := a.resolve(ctx, argument, a.anyMachine)
	if err != nil {
		return err
	}
	result, err := m.Snapshot(ctx, v, request)
	s := result.Snapshot
	if err == nil && wait {
		s, err = m.Cloud.AwaitSnapshot(ctx, s.ID)
	}
	if err != nil {
		return err
	}
	age := max(time.Since(s.Started), 0)
	document := snapshotDocument{s.ID, s.Tags[volume.TagName], v.ID, s.State, s.Size, result.Frozen, !result.Joined, int(age.Seconds())}
	if result.Joined {
		return report(a, document, "%s of %s is %s; it is %s old, and no new snapshot was taken", s.ID, label(v), s.State, spelling.Age(age))
	}
	return report(a, document, "%s of %s is %s", s.ID, label(v), s.State)
}

func (a *app) snapshotCommands() []*cobra.Command { return []*cobra.Command{a.snapshotCommand()} }
