package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) lsCommand() *cobra.Command {
	var (
		selector volume.Selector
		here     bool
	)
	cmd := &cobra.Command{
		Use:     "ls [VOLUME]",
		Aliases: []string{"list"},
		GroupID: groupVolumes,
		Short:   "List the region's volumes, with their claims, attachments, disks and mounts",
		Example: `  berth ls
  berth ls data
  berth ls --here
  berth ls --tag team=payments --json`,
		Args:              optionalArgument,
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if slices.ContainsFunc([]string{"tag", "zone", "here"}, cmd.Flags().Changed) {
					return problem.Invalid.Errorf("%q picks one volume, so no flag can narrow the list", args[0]).Remedyf("give a volume or flags, not both")
				}
				return a.lsOne(cmd.Context(), args[0])
			}
			if here {
				self, err := a.self(cmd.Context())
				if err != nil {
					return a.suggestLocal(err)
				}
				selector.Instance = self.Instance
			}
			return a.ls(cmd.Context(), selector)
		},
	}
	cmd.Flags().Func("tag", "only volumes with this tag, as `KEY[=VALUE]`; repeat for more", func(text string) error {
		if key, value, hasValue := volume.CutTag(text); hasValue {
			selector.Tags = selector.Tags.With(key, value)
		} else {
			selector.TagKeys = append(selector.TagKeys, key)
		}
		return nil
	})
	cmd.Flags().Var(parsedFlag(&selector.Zone, "zone", parseZone), "zone", "only volumes in this zone")
	cmd.Flags().BoolVar(&here, "here", false, "only volumes attached to this instance")
	return cmd
}

func (a *app) lsOne(ctx context.Context, argument string) error {
	m, v, err := a.resolve(ctx, argument, a.anyMachine)
	if err != nil {
		return err
	}
	return a.reportVolumes(m, []volumeDocument{describe(m, v)})
}

func (a *app) ls(ctx context.Context, selector volume.Selector) error {
	m, err := a.anyMachine(ctx)
	if err != nil {
		return err
	}
	inventory, _ := m.Inventory() // empty where there are no disks to list
	documents := []volumeDocument{}
	for v, err := range m.Cloud.Volumes(ctx, selector) {
		if err != nil {
			return err
		}
		documents = append(documents, describeWith(inventory, m.Evidence(v), v))
	}
	if len(documents) == 0 {
		a.noteOwnSimulator(ctx)
	}
	slices.SortFunc(documents, func(a, b volumeDocument) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return a.reportVolumes(m, documents)
}

func (a *app) reportVolumes(m *machine.Machine, documents []volumeDocument) error {
	rows := [][]string{{"NAME", "ID", "SIZE", "TYPE", "ZONE", "STATE", "AGE", "ENCRYPTED", "CLAIM", "INSTANCE", "DISK", "MOUNTS"}}
	listing := make([]listedVolume, len(documents))
	for i, d := range documents {
		listing[i] = listedVolume{volumeDocument: d, Age: int64(max(0, time.Since(d.Created).Seconds()))}
		if name := d.Tags[volume.TagPVCName]; name != "" {
			listing[i].Claim = strings.TrimPrefix(d.Tags[volume.TagPVCNamespace]+"/"+name, "/")
		}
		rows = append(rows, listing[i].row(m.Config().Devfs))
	}
	return reportTable(a, listing, rows)
}

// listedVolume is a volume in the --json of ls.
type listedVolume struct {
	volumeDocument
	// Claim is the PersistentVolumeClaim that its tags say it was made for, as NAMESPACE/NAME.
	Claim string `json:"claim"`
	Age   int64  `json:"ageSeconds"`
}

func (d listedVolume) row(devfs string) []string {
	var instances []string
	for _, a := range d.Attachments {
		text := cmp.Or(string(a.Instance), "AWS")
		if a.State != volume.Attached {
			text += " (" + string(a.State) + ")"
		}
		instances = append(instances, text)
	}
	mounts := slices.Clone(d.Mounts)
	for _, dir := range d.DeadMounts {
		mounts = append(mounts, dir+" (dead)")
	}
	encrypted := "no"
	if d.Encrypted {
		encrypted = "yes"
	}
	return []string{
		d.Name, string(d.ID), d.Size.String(), string(d.Type), string(d.Zone), string(d.State),
		spelling.Age(time.Duration(d.Age) * time.Second), encrypted, d.Claim,
		strings.Join(instances, ", "), strings.TrimPrefix(d.Disk, devfs+"/"), strings.Join(mounts, ", "),
	}
}
