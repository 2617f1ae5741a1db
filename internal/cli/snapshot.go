package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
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
	Group  volume.GroupID       `json:"group"`
	// Pruned is left out of a group's members, and where no retention was given.
	Pruned []listedSnapshot `json:"pruned,omitzero"`
}

type groupDocument struct {
	Group     volume.GroupID     `json:"group"`
	Name      string             `json:"name"`
	Snapshots []snapshotDocument `json:"snapshots"`
	Pruned    []listedSnapshot   `json:"pruned,omitzero"`
}

type snapshotOptions struct {
	provision.SnapshotRequest
	noWait, dryRun bool
}

func (a *app) snapshotCommands() []*cobra.Command {
	return []*cobra.Command{a.snapshotCommand(), a.snapshotsCommand()}
}

func (a *app) snapshotCommand() *cobra.Command {
	var o snapshotOptions
	cmd := &cobra.Command{
		Use:     "snapshot VOLUME...",
		GroupID: groupVolumes,
		Short:   "Snapshot a volume, or several at one instant, and wait until that can be restored",
		Long: `Snapshot a volume, and wait until the snapshot can be restored.
If the volume is mounted here, its file system is flushed first. Writes go on,
so the snapshot is crash-consistent. To hold them back, run it under fsfreeze.

Several volumes of one instance make a group, which shows them all at one instant.

--keep-last and --keep-for then delete older snapshots, without asking. They delete
only those taken with the same two flags, of the same volumes or of ones that these
replaced. With both flags, either one keeps. The newest complete one always stays.`,
		Example: `  berth snapshot data
  berth snapshot data --name data-before-upgrade --tag ticket=1234
  berth snapshot data wal --keep-last 3 --keep-for 7d`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("VOLUME")(cmd, args[:min(len(args), 1)])
		},
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.completeVolume(cmd, nil, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.snapshot(cmd.Context(), args, o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "name the snapshot or group, so that a prompt retry returns the same one (default: the volume and the time)")
	flags.Var(tagsFlag{&o.Tags}, "tag", "add a tag; repeat for more")
	flags.BoolVar(&o.noWait, "no-wait", false, "return as soon as the snapshot has begun")
	flags.Var(parsedFlag(&o.Keep.Last, "number", parseKeepLast), "keep-last", "prune, keeping this many complete snapshots or groups")
	flags.Var(parsedFlag(&o.Keep.For, "time", volume.ParsePeriod), "keep-for", "prune, keeping all that are at most this old, such as 12h, 7d or 4w")
	addDryRunFlag(cmd, &o.dryRun)
	return cmd
}

func parseKeepLast(text string) (int, error) {
	n, err := spelling.Count[int](text)
	if err == nil && n == 0 {
		return 0, problem.Invalid.Errorf("the newest snapshot is always kept, so the number cannot be 0").Remedyf("give 1 or more; to prune nothing, leave the flag out")
	}
	return n, err
}

func (a *app) snapshot(ctx context.Context, names []string, o snapshotOptions) error {
	m, err := a.anyMachine(ctx)
	if err != nil {
		return err
	}
	volumes := make([]volume.Volume, len(names))
	for i, name := range names {
		if _, volumes[i], err = a.resolve(ctx, name, func(context.Context) (*machine.Machine, error) { return m, nil }); err != nil {
			return err
		}
	}
	if o.dryRun {
		return a.printSnapshotPlan(ctx, m, volumes, o)
	}
	results, err := m.SnapshotTogether(ctx, volumes, o.SnapshotRequest)
	if err != nil {
		return err
	}
	taken := make([]volume.Snapshot, len(results))
	for i, result := range results {
		taken[i] = result.Snapshot
	}
	if !o.noWait {
		if taken, err = m.Cloud.AwaitSnapshots(ctx, taken); err != nil {
			return err
		}
	}
	for i := range results {
		results[i].Snapshot = taken[i]
	}
	var pruned []listedSnapshot
	var notPruned error
	if o.Keep != (volume.Retention{}) {
		deleted, err := m.Cloud.Prune(ctx, volumes, o.Keep, taken)
		pruned = listed(deleted)
		for _, failure := range problem.Split(err) {
			notPruned = problem.Join(notPruned, fmt.Errorf("the snapshot was taken, but pruning failed: %w", failure))
		}
	}
	return cmp.Or(a.reportSnapshots(volumes, results, pruned), notPruned)
}

func (a *app) reportSnapshots(volumes []volume.Volume, results []machine.SnapshotResult, pruned []listedSnapshot) error {
	group := groupDocument{Group: results[0].Group(), Name: results[0].Name(), Pruned: pruned}
	var lines []string
	for i, s := range results {
		age := max(time.Since(s.Started), 0)
		group.Snapshots = append(group.Snapshots, snapshotDocument{
			ID: s.ID, Name: s.Name(), Volume: s.Volume, State: s.State, Size: s.Size, Frozen: s.Frozen, New: !s.Joined, Age: int(age.Seconds()), Group: s.Group(),
		})
		line := fmt.Sprintf("%s of %s is %s", s.ID, label(volumes[i]), s.State)
		if s.Joined {
			line += fmt.Sprintf("; it is %s old, and no new snapshot was taken", spelling.Age(age))
		}
		lines = append(lines, line)
	}
	switch {
	case a.json && len(results) > 1:
		return printJSON(a, group)
	case a.json:
		group.Snapshots[0].Pruned = pruned
		return printJSON(a, group.Snapshots[0])
	case len(results) > 1:
		lines = append(lines, fmt.Sprintf("they make %s, named %s", group.Group, group.Name))
	}
	for _, s := range pruned {
		lines = append(lines, "pruned "+s.String())
	}
	return printLines(a.stdout, lines...)
}

func (a *app) printSnapshotPlan(ctx context.Context, m *machine.Machine, volumes []volume.Volume, o snapshotOptions) error {
	if err := m.CheckSnapshot(ctx, volumes, o.SnapshotRequest); err != nil {
		return err
	}
	state := volume.SnapshotCompleted
	if o.noWait {
		state = volume.SnapshotPending
	}
	expired, err := m.Cloud.PlanPrune(ctx, volumes, o.Keep, state)
	if err != nil {
		return err
	}
	var labels []string
	for _, v := range volumes {
		labels = append(labels, label(v))
	}
	steps, pruned := []string{"snapshot: " + strings.Join(labels, " and ")}, listed(expired)
	for _, s := range pruned {
		steps = append(steps, "prune: "+s.String())
	}
	if !a.json {
		return printLines(a.stdout, steps...)
	}
	return printJSON(a, struct {
		Plan   []string         `json:"plan"`
		Pruned []listedSnapshot `json:"pruned"`
	}{steps, pruned})
}
