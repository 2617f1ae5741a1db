package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// listedSnapshot is a snapshot in --json, wherever it was not just taken. Programs rely on it: add fields, and never change one.
type listedSnapshot struct {
	ID         volume.SnapshotID    `json:"id"`
	Name       string               `json:"name"`
	Volume     volume.ID            `json:"volume"`
	VolumeName string               `json:"volumeName"`
	State      volume.SnapshotState `json:"state"`
	Progress   int                  `json:"progressPercent"`
	Size       volume.GiB           `json:"sizeGiB"`
	Encrypted  bool                 `json:"encrypted"`
	Created    time.Time            `json:"created"`
	Age        int                  `json:"ageSeconds"`
	Group      volume.GroupID       `json:"group"`
	Keep       string               `json:"keep,omitempty"`
}

func listed(snapshots []volume.Snapshot) []listedSnapshot {
	documents := []listedSnapshot{}
	for _, s := range snapshots {
		documents = append(documents, listedSnapshot{
			ID: s.ID, Name: s.Name(), Volume: s.Volume, VolumeName: s.Original().Name(), State: s.State, Progress: s.Progress, Size: s.Size,
			Encrypted: s.Encrypted, Created: s.Started, Age: int(max(time.Since(s.Started), 0).Seconds()), Group: s.Group(), Keep: s.Tags[volume.TagKeep],
		})
	}
	return documents
}

func (s listedSnapshot) volumeLabel() string {
	return label(volume.Volume{ID: s.Volume, Tags: volume.Tags{volume.TagName: s.VolumeName}})
}

func (s listedSnapshot) age() string { return spelling.Age(time.Duration(s.Age) * time.Second) }

func (s listedSnapshot) String() string {
	return fmt.Sprintf("%s of %s, %s old", s.ID, s.volumeLabel(), s.age())
}

func (a *app) snapshotsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "snapshots [VOLUME]",
		GroupID: groupVolumes,
		Short:   "List snapshots by volume, newest first, with their ages and groups",
		Long: `List the region's snapshots by volume, newest first. Given a volume, list its own
and those of the volumes that it replaced. The volume may have been deleted.`,
		Example: `  berth snapshots
  berth snapshots data --json`,
		Args:              optionalArgument,
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := a.findSnapshots(cmd.Context(), args)
			if err != nil {
				return err
			}
			documents := listed(found)
			shown := slices.Clone(documents)
			if len(args) == 0 {
				key := func(s listedSnapshot) string { return cmp.Or(s.VolumeName, string(s.Volume)) }
				slices.SortStableFunc(shown, func(a, b listedSnapshot) int { return cmp.Compare(key(a), key(b)) })
			}
			rows := [][]string{{"VOLUME", "ID", "SIZE", "STATE", "AGE", "GROUP", "NAME"}}
			for _, s := range shown {
				state := string(s.State)
				if s.State == volume.SnapshotPending {
					state += fmt.Sprintf(" (%d%%)", s.Progress)
				}
				rows = append(rows, []string{s.volumeLabel(), string(s.ID), s.Size.String(), state, s.age(), string(s.Group), s.Name})
			}
			return reportTable(a, documents, rows)
		},
	}
}

func (a *app) findSnapshots(ctx context.Context, args []string) ([]volume.Snapshot, error) {
	m, err := a.anyMachine(ctx)
	if err != nil {
		return nil, err
	} else if len(args) == 0 {
		return m.Cloud.AllSnapshots(ctx)
	}
	ref, err := a.parseVolumeOrLastOn(ctx, m, args[0])
	if err != nil {
		return nil, err
	}
	found, err := m.Cloud.SnapshotsOf(ctx, ref)
	if err == nil && len(found) == 0 { // a mistyped name must not pass for a volume with no snapshot
		if _, err = m.Cloud.Resolve(ctx, ref); problem.KindOf(err) == problem.NotFound {
			a.noteOwnSimulator(ctx)
			err = problem.NotFound.Errorf("%w, and no snapshot is of such a volume", err).Remedyf("berth snapshots with no argument lists them all")
		}
	}
	return found, err
}
