// Package host stages, publishes, grows and releases volumes on this machine. It
// keeps two of Berth's promises, never the wrong disk and never lose data, so that
// no front end needs a safety rule of its own.
//
// It takes what EC2 knows as a [volume.Evidence], fails with a [problem.Error],
// and reports its steps through package progress. Every call can be repeated, and
// is safe beside any other, in this process or another. Directories are the
// host's, also from a container.
package host

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Defaults for [Config].
const (
	DefaultStateDir = "/var/lib/berth"
	DefaultWait     = 30 * time.Second
	DefaultTimeout  = 5 * time.Minute
)

// Config says where the host is. The zero value is the machine that Berth runs on.
type Config struct {
	// Root is where the host's / is seen from a container. Berth then mounts in the
	// host's mount namespace and runs the host's programs.
	Root string
	// Sysfs, Devfs and StateDir are paths as this process sees them. They default
	// to /sys, /dev and [DefaultStateDir] under Root.
	Sysfs, Devfs, StateDir string
	// Wait is how long to wait for a disk to appear or grow, unless a request says.
	Wait time.Duration
	// Timeout is as in [filesystem.Tools].
	Timeout time.Duration
	Log     *slog.Logger
}

// SpareDir is where state goes, until a reboot, while the state directory takes no writes.
func (c Config) SpareDir() string {
	return filepath.Join("/", c.Root, "run/berth", strings.TrimPrefix(c.StateDir, c.Root))
}

// Host is one machine's disks and mounts.
type Host struct {
	config       Config
	log          *slog.Logger
	disks        *disk.Tree
	ns           mount.Namespace
	tools        filesystem.Tools
	mountRecords state.Records[mountRecord]
	proofs       state.Records[blankProof]
	intents      state.Records[MountIntent]
	history      state.Set
	lockFile     string
}

// New needs no root, and touches nothing.
func New(c Config) *Host {
	if c.Root = absolute(c.Root); c.Root == "/" {
		c.Root = ""
	}
	c.Sysfs = absolute(cmp.Or(c.Sysfs, c.Root+"/sys"))
	c.Devfs = absolute(cmp.Or(c.Devfs, c.Root+"/dev"))
	c.StateDir = absolute(cmp.Or(c.StateDir, c.Root+DefaultStateDir))
	c.Wait = cmp.Or(c.Wait, DefaultWait)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	ns := mount.Namespace{Root: c.Root}
	return &Host{
		config: c, log: c.Log, ns: ns, tools: filesystem.Tools{Namespace: ns, Timeout: c.Timeout},
		disks:        disk.NewTree(c.Sysfs, c.Devfs, filepath.Join(c.StateDir, "disks"), filepath.Join(c.SpareDir(), "disks"), c.Log),
		mountRecords: state.Records[mountRecord]{Dir: filepath.Join(c.StateDir, "mounts"), Spare: filepath.Join(c.SpareDir(), "mounts")},
		proofs:       state.Records[blankProof]{Dir: filepath.Join(c.StateDir, "proofs"), Spare: filepath.Join(c.SpareDir(), "proofs")},
		intents:      state.Records[MountIntent]{Dir: filepath.Join(c.StateDir, "intents"), Spare: filepath.Join(c.SpareDir(), "intents")},
		history:      state.Set{Dir: filepath.Join(c.StateDir, "history"), Spare: filepath.Join(c.SpareDir(), "history")},
		lockFile:     filepath.Join(c.StateDir, "lock"),
	}
}

// Config returns the configuration with its defaults filled in.
func (h *Host) Config() Config { return h.config }

// Namespace returns the host's mount namespace.
func (h *Host) Namespace() mount.Namespace { return h.ns }

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

func requireLinux() error {
	if !kernel.Supported {
		return problem.Failed.Errorf("disks and mounts need Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported).Remedyf("run this command on the instance")
	}
	return nil
}

// RequireRoot fails unless this process may work with disks. Every call that needs
// root checks for itself; use this to fail before asking anything of EC2.
func (h *Host) RequireRoot() error {
	if kernel.Supported && os.Geteuid() != 0 {
		return problem.Denied.Errorf("working with disks and mounts needs root").Remedyf("run it with sudo")
	}
	return requireLinux()
}

// step reports work as one step, and does not begin it once ctx has ended.
func step(ctx context.Context, kind progress.Step, detail string, work func() error) error {
	if err := ctx.Err(); err != nil {
		return problem.Unavailable.Errorf("stopped before the %s step: %w", kind, err).Remedyf("try again")
	}
	end := progress.Beginf(ctx, kind, "%s", detail)
	err := work()
	end(err)
	return err
}

// prove waits for a volume's disk and opens it.
func (h *Host) prove(ctx context.Context, ev volume.Evidence, partition int, wait time.Duration) (*disk.Disk, error) {
	end := progress.Beginf(ctx, progress.Prove, "the disk of %s", ev.Volume)
	d, err := h.disks.Prove(ctx, ev, partition, cmp.Or(wait, h.config.Wait))
	if end(err); err == nil && ev.Fresh {
		_ = h.disks.Remember(d) // without the record, the slot is confirmed again
	}
	return d, err
}
