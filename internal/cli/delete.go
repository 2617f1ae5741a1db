package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/volume"
)

type deleteOptions struct{ snapshotFirst, dryRun bool }

func (a *app) deleteCommand() *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:     "delete VOLUME|SNAPSHOT",
		GroupID: groupDestructive,
		Short:   "Delete a volume and all its data, or a snapshot",
		Long: `Delete a volume and all its data. An attached volume is refused.
A volume that is already gone is a success. Given a name, it first waits out
--read-lag, to be sure that the volume has not just been renamed.

Given a snapshot's ID or name, delete that snapshot. Given a group's, delete all its members.`,
		Example: `  berth delete scratch
  berth delete data --snapshot-first
  berth delete snap-0123456789abcdef0 --yes`,
		Args: arguments("VOLUME"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			offers, directive := a.completeVolume(cmd, args, typed)
			if len(offers) == 0 && len(args) == 0 && !isPath(typed) {
				return a.completeSnapshot(cmd, args, typed)
			}
			return offers, directive
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.delete(cmd.Context(), args[0], o) },
	}
	cmd.Flags().BoolVar(&o.snapshotFirst, "snapshot-first", false, "delete the volume only once a last snapshot of it is complete")
	addDryRunFlag(cmd, &o.dryRun)
	return cmd
}

func (a *app) delete(ctx context.Context, argument string, o deleteOptions) error {
	if name, isClaim, err := pvc.ParseName(argument); isClaim && err == nil {
		return problem.Refused.Errorf("the claim %s would be left with no volume, and nothing would keep that for an undelete", name).
			Remedyf("if you may want its data, run berth snapshot pvc/%s; then kubectl delete pvc --namespace %s %s", name, name.Namespace, name.Name)
	}
	began := time.Now()
	ref, err := a.parseVolume(ctx, argument)
	if err != nil {
		return err
	}
	m, err := a.anyMachine(ctx)
	if err != nil {
		return err
	}
	target, err := m.Cloud.FindDeleteTarget(ctx, ref)
	switch {
	case err != nil:
		return err
	case target.Volume.ID != "":
		return a.deleteVolume(ctx, m, ref, target.Volume, began, o)
	case len(target.Snapshots) > 0 && o.snapshotFirst:
		return problem.Invalid.Errorf("%q is a snapshot, and --snapshot-first is for a volume", ref).Remedyf("give a volume, or leave the flag out")
	case len(target.Snapshots) > 0:
		return a.deleteSnapshots(ctx, m.Cloud, target.Snapshots, o.dryRun)
	}
	a.noteOwnSimulator(ctx)
	switch {
	case o.dryRun:
		return reportDryRun(a, cmp.Or(string(ref.ID), target.Gone.String()), nil)
	case target.Gone.String() != "":
		document := deletedSnapshots{target.Gone.String(), volume.StateDeleted, listed(nil)}
		return report(a, document, "%s has no snapshot %s, so there is nothing to delete", m.Cloud.Region(), target.Gone)
	}
	gone := volume.Volume{ID: ref.ID, State: volume.StateDeleted, Tags: volume.Tags{volume.TagName: ref.Name}}
	return report(a, describe(m, gone), "%s has no volume %q, so there is nothing to delete", m.Cloud.Region(), ref)
}

func (a *app) deleteVolume(ctx context.Context, m *machine.Machine, ref volume.Ref, v volume.Volume, found time.Time, o deleteOptions) (err error) {
	question, steps := "Delete it and all its data?", []string{"delete: " + label(v)}
	if o.snapshotFirst {
		question, steps = "Take a last snapshot, and then delete it?", slices.Insert(steps, 0, "snapshot: "+label(v)+", and wait until that is complete")
	}
	if o.dryRun {
		if err := provision.CheckDetached(v); err != nil {
			return err
		}
		return reportDryRun(a, v.ID, stakes(ctx, m.Cloud, v), steps...)
	}
	if err := a.confirm(ctx, question, stakes(ctx, m.Cloud, v)...); err != nil {
		return err
	}
	var last volume.Snapshot
	if o.snapshotFirst {
		if last, err = m.Cloud.SnapshotBeforeDelete(ctx, ref, v.ID, found); err != nil {
			return err
		}
	}
	if err := m.Cloud.DeleteFound(ctx, ref, v.ID, found); problem.KindOf(err) == problem.InUse {
		return problem.Refused.Errorf("%s is attached to %s", label(v), v.Holders()).Remedyf("unmount it there first")
	} else if err != nil {
		return err
	}
	m.NoteDeleted(ctx, v.ID)
	v.State, v.Attachments = volume.StateDeleted, nil
	document := struct {
		volumeDocument
		Backup volume.SnapshotID `json:"backup,omitempty"`
	}{describe(m, v), last.ID}
	if last.ID != "" && v.IsRetired() {
		return report(a, document, "%s is deleted; %s has its data, which berth create --snapshot can restore", label(v), last.ID)
	} else if last.ID != "" {
		return report(a, document, "%s is deleted; %s has its data, and berth restore %s brings it back", label(v), last.ID, v.ID)
	}
	return report(a, document, "%s is deleted", label(v))
}

// deletedSnapshots is the --json of a delete of a snapshot or a group.
type deletedSnapshots struct {
	ID    string       `json:"id"`
	State volume.State `json:"state"`
	// Snapshots are as they were before the delete.
	Snapshots []listedSnapshot `json:"snapshots"`
}

func (a *app) deleteSnapshots(ctx context.Context, cloud *provision.Service, set volume.SnapshotSet, dryRun bool) error {
	id, question := string(set[0].ID), "Delete this snapshot?"
	if len(set) > 1 {
		id, question = string(set[0].Group()), fmt.Sprintf("Delete all %d snapshots of this group?", len(set))
	}
	var atStake, steps []string
	for i, s := range listed(set) {
		atStake = append(atStake, fmt.Sprintf("%s: %s, %s.", s, s.Size, s.State))
		if claim := kubernetesClaim(set[i].Original().Tags); claim != "" {
			atStake = append(atStake, "Its tags say that its volume belongs to "+claim+".")
		}
		if name := set[i].Tags[volume.TagCSISnapshotName]; name != "" {
			atStake = append(atStake, "Kubernetes took it as "+name+", and a VolumeSnapshot may still refer to it.")
		}
		steps = append(steps, "delete: "+string(s.ID))
	}
	atStake = append(atStake, cloud.LossesOf(ctx, set)...)
	if dryRun {
		return reportDryRun(a, id, atStake, steps...)
	}
	if err := a.confirm(ctx, question, atStake...); err != nil {
		return err
	}
	if _, err := cloud.DeleteSets(ctx, []volume.SnapshotSet{set}); err != nil {
		return err
	}
	return report(a, deletedSnapshots{id, volume.StateDeleted, listed(set)}, "%s is deleted", id)
}
