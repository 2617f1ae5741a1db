package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) growCommand() *cobra.Command {
	var (
		request machine.GrowRequest
		dryRun  bool
	)
	cmd := &cobra.Command{
		Use:     "grow VOLUME --size SIZE",
		GroupID: groupVolumes,
		Short:   "Grow a volume and its file system",
		Long: `Grow a volume, and its file system if that is mounted here. Otherwise the
file system grows at its next mount.

Where the kernel will not grow a mounted file system, unmount it and add
--offline. That takes a snapshot, then resizes the file system on this instance.
With no --size, it fills the volume as it is.

EC2 allows four changes to a volume in 24 hours, so change the type and
performance in the same command. A volume can never shrink, so a size of over
ten times the present one needs confirming.`,
		Example: `  berth grow data --size 200GiB
  berth grow db --size 2TiB --iops 16000
  berth grow data --offline`,
		Args: cobra.MatchAll(arguments("VOLUME"), func(cmd *cobra.Command, args []string) error {
			switch {
			case request.Offline:
				return nil
			case cmd.Flags().Changed("partition"):
				return problem.Invalid.Errorf("--partition is for a file system that is not mounted").Remedyf("add --offline, or leave it out")
			}
			return someOf("size")(cmd, args)
		}),
		ValidArgsFunction: a.completeVolume,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.grow(cmd.Context(), args[0], request, dryRun) },
	}
	sizeFlag(cmd.Flags(), &request.Size, "the new total size")
	shapeFlags(cmd.Flags(), &request.Shape)
	cmd.Flags().BoolVar(&request.Offline, "offline", false, "take a snapshot, then resize the file system while it is not mounted")
	cmd.Flags().Var(parsedFlag(&request.Partition, "number", spelling.Count[int]), "partition", "with --offline, the partition that holds the file system")
	addDryRunFlag(cmd, &dryRun)
	completeWith(cmd, "type", volume.TypeNames()...)
	return cmd
}

func (a *app) grow(ctx context.Context, argument string, request machine.GrowRequest, dryRun bool) error {
	request.Confirm = func(doubt string) error { return a.confirm(ctx, "Grow it?", doubt+".") }
	if name, isClaim, err := pvc.ParseName(argument); isClaim && err == nil {
		return a.growClaim(ctx, name, request, dryRun)
	}
	open := a.anyMachine
	if request.Offline {
		open = a.machine
	}
	m, v, err := a.resolve(ctx, argument, open)
	if err != nil {
		return err
	}
	if dryRun {
		steps, doubt, err := m.DescribeGrow(ctx, v, request)
		if err != nil {
			return err
		}
		return reportDryRun(a, v.ID, needsConfirming(doubt), steps...)
	}
	grown, err := m.GrowAsAsked(ctx, v, request)
	if err != nil {
		return err
	} else if request.Offline {
		return a.reportOfflineGrowth(m, v, grown)
	}
	rest := "its file system grows at its next mount"
	if len(grown.Dirs) > 0 {
		rest = "so is the file system on " + strings.Join(grown.Dirs, " and ")
	}
	return report(a, describe(m, grown.Volume), "%s is %s; %s", label(v), grown.Volume.Size, rest)
}

// growClaim goes through Kubernetes, or the claim would not know its size.
func (a *app) growClaim(ctx context.Context, name kube.Claim, request machine.GrowRequest, dryRun bool) error {
	if request.Offline || request.Shape != (volume.Shape{Size: request.Size}) {
		return problem.Invalid.Errorf("a Kubernetes claim takes only --size").Remedyf("change its type and speed with berth modify, or with a VolumeAttributesClass")
	}
	m, claims, err := a.claimService(ctx)
	if err != nil {
		return err
	}
	_, v, err := a.resolve(ctx, "pvc/"+name.String(), func(context.Context) (*machine.Machine, error) { return m, nil })
	if err != nil {
		return err
	}
	_, doubt, err := m.DescribeGrow(ctx, v, request)
	switch {
	case err == nil && dryRun:
		return reportDryRun(a, v.ID, needsConfirming(doubt), fmt.Sprintf("request: %s for the claim %s, and wait for that", request.Size, name))
	case err == nil && doubt != "":
		err = request.Confirm(doubt)
	}
	if err == nil {
		err = claims.Grow(ctx, name, request.Size)
	}
	if err != nil {
		return err
	}
	v.Size = request.Size
	return report(a, describe(m, v), "the claim %s has %s", name, v.Size)
}

func (a *app) reportOfflineGrowth(m *machine.Machine, v volume.Volume, grown machine.Grown) error {
	document := struct {
		volumeDocument
		Backup volume.SnapshotID `json:"backup,omitempty"`
	}{describe(m, grown.Volume), grown.Snapshot}
	rest := "its file system already fills it"
	if grown.Snapshot != "" {
		rest = fmt.Sprintf("so is its file system, and %s is kept until you delete it", grown.Snapshot)
	}
	return report(a, document, "%s is %s; %s", label(v), grown.Volume.Size, rest)
}

func needsConfirming(doubt string) []string {
	if doubt == "" {
		return nil
	}
	return []string{doubt + ", so this needs confirming."}
}
