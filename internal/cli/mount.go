package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

type mountOptions struct {
	request machine.MountRequest
	spec    volume.Spec
	owner   string

	create, assumeNew, dryRun bool
}

func (a *app) mountCommand() *cobra.Command {
	var o mountOptions
	creation := specFlags(&o.spec)
	cmd := &cobra.Command{
		Use:     "mount VOLUME DIR",
		GroupID: groupVolumes,
		Short:   "Attach a volume, prove its disk, format it if blank, and mount it",
		Long: `Attach a volume, prove which disk it is, format it if it is blank, and mount it.
If the volume is already mounted on DIR as asked, that mount stays.

The mount does not outlast a reboot: Berth never writes /etc/fstab. Until
berth unmount, the directory under it is sealed, so that nothing can write there.`,
		Example: `  berth mount data /mnt/data --create --size 100GiB --fs xfs
  berth mount vol-0123456789abcdef0 /var/lib/postgresql --owner postgres:postgres --mode 750
  berth mount data /mnt/data --wait 10m
  berth mount -- -odd-name /mnt/odd`,
		Args:              arguments("VOLUME", "DIR"),
		ValidArgsFunction: a.completeVolume,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.request.Stage.Dir = args[1]
			ref, err := volume.ParseRef(args[0])
			if err == nil && o.create && ref.Name != "" {
				err = a.resolveSource(cmd.Context(), creation, ref.Name)
			}
			if err := cmp.Or(err, o.validate(ref, creation)); err != nil {
				return err
			}
			return a.mount(cmd.Context(), ref, o)
		},
	}
	stage, flags := &o.request.Stage, cmd.Flags()
	filesystemFlags(cmd, &stage.FS, &stage.Tuning, &stage.Partition, "file system: ext4, ext3 or xfs (default: whichever is there, or ext4)")
	flags.StringArrayVarP(&stage.Options, "options", "o", nil, "mount `options`, separated by commas")
	flags.BoolVar(&stage.ReadOnly, "read-only", false, "mount read-only, and never format, repair or grow")
	flags.StringVar(&o.owner, "owner", "", "give the top directory to `USER[:GROUP]`")
	flags.Var(parsedFlag(&stage.Mode, "mode", host.ParseMode), "mode", "give the top directory this octal mode")
	flags.Var(parsedFlag(&stage.Format, "policy", config.ParseFormat), "format", "when to format: if-blank or never (default if-blank)")
	flags.BoolVar(&o.assumeNew, "assume-new", false, "vouch that the volume was never written, so that it is formatted without a proof if it looks blank")
	flags.Var(parsedFlag(&o.request.Confirm, "ID", volume.ParseID), "confirm", "vouch that this volume has the current data, after a refusal that says otherwise")
	addAllowInconsistentFlag(cmd, &o.request.AllowInconsistent)
	flags.BoolVar(&stage.AllowNonEmpty, "allow-non-empty", false, "mount even if that hides files in DIR")
	flags.DurationVar(&o.request.Wait, "wait", 0, "wait this long for another instance to release the volume, and take the volume if that one is proven down")
	flags.DurationVar(&stage.Wait, "disk-wait", host.DefaultWait, "wait this long for the disk before attaching again")
	addDryRunFlag(cmd, &o.dryRun)
	flags.BoolVar(&o.create, "create", false, "create the volume if none has this name")
	flags.AddFlagSet(creation)
	completeWith(cmd, "format", formatPolicies...)
	completeWith(cmd, "type", volume.TypeNames()...)
	a.completeSource(cmd)
	return cmd
}

func addAllowInconsistentFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-inconsistent", false, "go on although volumes that belong together would have data from different instants")
}

const legacyXFSUsage = "make XFS for kernels before 5.10: no dates after 2038, and no reflinks"

func filesystemFlags(cmd *cobra.Command, fs *filesystem.Type, tuning *filesystem.Tuning, partition *int, usage string) {
	cmd.Flags().Var(parsedFlag(fs, "type", filesystem.ParseType), "fs", usage)
	cmd.Flags().Var(parsedFlag(partition, "number", spelling.Count[int]), "partition", "use this partition, not the whole disk")
	cmd.Flags().BoolVar(&tuning.LegacyXFS, "legacy-xfs", false, legacyXFSUsage)
	completeWith(cmd, "fs", filesystemNames...)
}

// validate finds what is wrong with the command line as written.
func (o *mountOptions) validate(ref volume.Ref, creation *pflag.FlagSet) (err error) {
	if o.request.Stage.Format, err = o.request.Stage.Format.OrAssumeNew(o.assumeNew); err != nil {
		return err
	}
	o.spec.Name = ref.Name
	var creationFlag string
	creation.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			creationFlag = f.Name
		}
	})
	switch {
	case o.request.Stage.Dir == "":
		return problem.Invalid.Errorf("DIR is empty").Remedyf("name a directory, such as /mnt/data")
	case o.request.Wait < 0 || o.request.Stage.Wait <= 0:
		return problem.Invalid.Errorf("--wait cannot be negative, and --disk-wait must be above zero").Remedyf("give a time such as 10m")
	case creationFlag != "" && !o.create:
		return problem.Invalid.Errorf("--%s describes a new volume", creationFlag).Remedyf("add --create, or leave it out")
	case o.create && ref.ID != "":
		return problem.Invalid.Errorf("--create needs a name, because EC2 chooses a new volume's ID").Remedyf("give a name, or leave --create out")
	case o.create:
		return cmp.Or(o.spec.Validate(), o.request.Stage.Validate())
	}
	return o.request.Stage.Validate()
}

func (a *app) mount(ctx context.Context, ref volume.Ref, o mountOptions) error {
	m, err := a.machine(ctx)
	if err != nil {
		return err
	}
	if o.owner != "" {
		if o.request.Stage.Owner, err = m.ParseOwner(o.owner); err != nil {
			return err
		}
	}
	if o.request.Volume = ref; o.create {
		o.request.Create = &o.spec
	}
	claims := a.site.Claims(nil, slog.New(slog.DiscardHandler))
	o.request.Stage, o.request.Claimed = claims.WithHeldOptions(o.request.Stage), claims.ClaimedDirs()
	o.request.DryRun = o.dryRun
	plan, err := m.PlanMount(ctx, o.request)
	if err := explainArguments(m, o.request, plan.Create, err); err != nil {
		return err
	}
	if o.dryRun {
		return a.printMountPlan(ctx, m, plan, o.request)
	}
	mounted, err := m.Mount(ctx, plan)
	if err != nil {
		return suggestWait(err, o.request)
	}
	return a.reportMount(m, mounted)
}

// explainArguments recognises a VOLUME that names no volume because it is a path.
func explainArguments(m *machine.Machine, r machine.MountRequest, isNew bool, err error) error {
	switch name, missing := r.Volume.Name, problem.KindOf(err) == problem.NotFound; {
	case (missing || isNew) && isPath(name) && !isPath(r.Stage.Dir):
		return problem.Invalid.Errorf("no volume is named %q, which looks like the directory", name).
			Remedyf("give the volume first, then the directory; if the order is right, write the directory as ./%s", r.Stage.Dir)
	case missing && isPath(name):
		return notAPath(m, name, err)
	case missing && name != "":
		return problem.WithRemedy(err, "check the name's spelling and letter case with berth ls, or add --create and --size")
	}
	return err
}

func suggestWait(err error, r machine.MountRequest) error {
	held, ok := errors.AsType[volume.HeldError](err)
	switch {
	case !ok:
		return err
	case r.Wait > 0:
		return problem.InUse.Errorf("after %s, %w", r.Wait, held).Remedyf("unmount it there, or stop that instance, and try again")
	}
	return problem.InUse.Wrap(held).Remedyf("unmount it there, or add --wait 10m to wait for that")
}

func (a *app) reportMount(m *machine.Machine, mounted machine.Mounted) error {
	document := struct {
		volumeDocument
		FS      filesystem.Type `json:"fs"`
		Actions []host.Action   `json:"actions"`
		Warning string          `json:"warning,omitempty"`
	}{describe(m, mounted.Volume), mounted.FS, append([]host.Action{}, mounted.Actions...), problem.Explain(mounted.NotGrown)}
	state, fs := "already mounted", string(mounted.FS)
	if mounted.Did(host.Mount) {
		state = "mounted"
	}
	if mounted.Did(host.Format) {
		fs = "new " + fs
	}
	return report(a, document, "%s is %s on %s (%s, %s)", label(mounted.Volume), state, mounted.Dir, mounted.Volume.Size, fs)
}

func (a *app) printMountPlan(ctx context.Context, m *machine.Machine, plan machine.MountPlan, r machine.MountRequest) error {
	steps, err := m.Describe(ctx, plan)
	if err != nil {
		return suggestWait(err, r)
	}
	if a.json {
		return printJSON(a, struct {
			ID   volume.ID `json:"id"`
			Plan []string  `json:"plan"`
		}{plan.Volume.ID, steps})
	}
	if len(steps) == 0 {
		steps = []string{"nothing to do"}
	}
	return printLines(a.stdout, steps...)
}
