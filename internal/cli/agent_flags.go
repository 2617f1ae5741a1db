package cli

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/wiring"
)

type agentFlags struct {
	config     string
	claim      claim.Claim
	claimFlags *pflag.FlagSet
	hasClaim   bool

	kops, containerized           bool
	once, dryRun, releaseOnExit   bool
	wait, diskWait                time.Duration
	statusFile, listen, logFormat string
}

func (f *agentFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", config.DefaultFile, "the YAML `file` of claims")
	flags.BoolVar(&f.kops, "kops", false, "claim this kops node's etcd volumes, where etcd-manager expects them")
	flags.BoolVar(&f.containerized, "containerized", false, "the same as --host-root "+containerRoot)
	flags.BoolVar(&f.once, "once", false, "mount the claims, then exit")
	flags.DurationVar(&f.wait, "wait", 5*time.Minute, "with --once, how long to go on trying for a volume that is not free")
	flags.DurationVar(&f.diskWait, "disk-wait", host.DefaultWait, "wait this long for a disk before attaching again")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the plan, and change nothing")
	flags.BoolVar(&f.releaseOnExit, "release-on-exit", false, "unmount and detach when the agent is stopped")
	flags.StringVar(&f.statusFile, "status-file", "", "the JSON `file` to report in (default agent/status.json in the state directory)")
	flags.StringVar(&f.listen, "listen", "", "serve /healthz, /readyz and /metrics on this `address`, such as 127.0.0.1:9810")
	flags.StringVar(&f.logFormat, "log-format", "text", "the logs' `format`: text or json")
	f.claimFlags = claimFlags(&f.claim)
	flags.AddFlagSet(f.claimFlags)
	refuseRepeats(flags, "config", "volume", "mount-dir")
	completeWith(cmd, "fs", filesystemNames...)
	completeWith(cmd, "format", formatPolicies...)
	completeWith(cmd, "log-format", "text", "json")
}

// claimFlags returns the flags that describe a single claim.
func claimFlags(c *claim.Claim) *pflag.FlagSet {
	flags := pflag.NewFlagSet("claim", pflag.ContinueOnError)
	flags.Var(parsedFlag(&c.Volume, "VOLUME", claim.ParseVolume), "volume", "claim the volume with this ID or Name tag")
	flags.Func("volume-tag", "claim a volume that has this tag, as `KEY[=VALUE]`; repeat for more", c.AddTag)
	flags.Var(parsedFlag(&c.MemberTag, "KEY", claim.ParseTagKey), "volume-name-tag", "the tag that names a volume's member")
	flags.Var(parsedFlag(&c.Dir, "directory", claim.ParseDir), "mount-dir", "where to mount; it may use ${volume.id} and ${volume.tags.KEY}")
	flags.Var(parsedFlag(&c.FS, "type", filesystem.ParseType), "fs", "file system (default: the one that is there, or ext4)")
	flags.Var(parsedFlag(&c.Partition, "number", config.ParsePartition), "partition", "mount this partition, not the whole disk")
	flags.Func("options", "mount `options`, with commas between", func(text string) error {
		options, err := config.ParseOptions(text)
		c.Options = append(c.Options, options)
		return err
	})
	flags.BoolVar(&c.ReadOnly, "read-only", false, "mount read-only, and never format, repair or grow")
	flags.Var(parsedFlag(&c.Owner, "USER[:GROUP]", config.ParseOwner), "owner", "owner of the file system's top directory")
	flags.Var(parsedFlag(&c.Mode, "mode", host.ParseMode), "mode", "mode of the file system's top directory, such as 0750")
	flags.Var(parsedFlag(&c.Format, "policy", config.ParseFormat), "format", "when to format: if-blank or never")
	flags.BoolVar(&c.AssumeNew, "assume-new", false, "vouch that the volume was never written, so that it is formatted without a proof if it looks blank")
	flags.BoolVar(&c.AllowNonEmpty, "allow-non-empty", false, "let the mount hide files that are in the directory")
	flags.BoolVar(&c.LegacyXFS, "legacy-xfs", false, legacyXFSUsage)
	return flags
}

func (f *agentFlags) check(cmd *cobra.Command) error {
	f.claimFlags.VisitAll(func(flag *pflag.Flag) { f.hasClaim = f.hasClaim || flag.Changed })
	f.claim.Name = "default"
	picks := f.claim.Volume != "" || len(f.claim.Tags)+len(f.claim.TagKeys) > 0
	switch {
	case cmd.Flags().Changed("config") && (f.kops || f.hasClaim):
		return problem.Invalid.Errorf("claims come from --config or from flags, not from both").Remedyf("put this claim in the file")
	case cmd.Flags().Changed("wait") && !f.once, f.wait < 0:
		return problem.Invalid.Errorf("--wait takes a time of zero or more, and goes with --once").Remedyf("leave it out to wait without end")
	case f.diskWait <= 0:
		return problem.Invalid.Errorf("--disk-wait must be above zero").Remedyf("give a time such as 30s")
	case f.kops:
		return f.claim.MountOptions.Check()
	case !f.hasClaim:
		return nil
	case !picks:
		return problem.Invalid.Errorf("the claim would match every volume").Remedyf("add --volume-tag KEY=VALUE or --volume")
	case f.claim.Dir == "":
		return problem.Invalid.Errorf("the claim has no directory").Remedyf("add --mount-dir DIR, or --kops to mount where etcd-manager expects")
	}
	return f.claim.Check()
}

// checkFile tells of a mistake in the file before it asks for root, so that anyone can check one.
func (f *agentFlags) checkFile(s wiring.Site) error {
	err := s.RequireRoot()
	if err != nil && !f.kops && !f.hasClaim {
		if _, mistake := config.Load(f.config); mistake != nil {
			return mistake
		}
	}
	return err
}

func (f *agentFlags) source(a *agent.Agent) agent.Source {
	switch {
	case f.kops:
		return a.Kops(f.claim)
	case f.hasClaim:
		return agent.Fixed(f.claim)
	}
	return agent.File(f.config)
}
