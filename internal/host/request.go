package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// StageRequest asks for a volume's file system on a directory.
type StageRequest struct {
	Evidence volume.Evidence
	// Dir is created if it is missing.
	Dir string
	// Partition is 0 for the whole disk.
	Partition int
	// FS left empty accepts any supported file system, and makes ext4.
	FS filesystem.Type
	// Options are mount options as users write them. Each may hold several.
	Options []string
	// ReadOnly, like the option ro, never formats, repairs or grows.
	ReadOnly bool
	Format   filesystem.Policy
	Tuning   filesystem.Tuning
	// BeforeFormat, if set, is called once the disk has turned out blank, and can refuse the format. Other mounts do not depend on it.
	BeforeFormat func() error `json:"-"`
	// BeforeEmpty, if set, can refuse a file system that was already there, and has no files.
	BeforeEmpty func() error `json:"-"`
	// Measure, if set, lets a snapshot prove that the volume was never written.
	Measure Measure `json:"-"`
	// FindSnapshot, if set, returns a snapshot of the volume that may have data, or none. It is called only before a format.
	FindSnapshot func() (volume.Snapshot, error) `json:"-"`
	// Owner and Mode are given to the file system's top directory, unless nil.
	Owner *Owner
	Mode  *Mode
	// AllowNonEmpty lets the mount hide files that are in Dir, unless a process is using one.
	AllowNonEmpty bool
	// Wait is how long the disk may take to appear. Zero means [Config.Wait].
	Wait time.Duration
}

// staging is a request that has been checked, with Dir resolved and Options parsed.
type staging struct {
	StageRequest
	options mount.Options
}

// Validate finds what is wrong with a request as written, leaving aside Evidence
// and Dir. It needs no root and looks at nothing.
func (r StageRequest) Validate() error {
	_, err := r.parse()
	return err
}

// IsWritable reports whether the request is for a mount that takes writes.
func (r StageRequest) IsWritable() bool {
	options, _ := mount.ParseOptions(r.Options) // Validate reports a mistake
	return !r.ReadOnly && !options.ReadOnly()
}

func (r StageRequest) parse() (staging, error) {
	options, badOptions := mount.ParseOptions(r.Options)
	fs, badType := filesystem.ParseType(string(r.FS))
	policy, badPolicy := filesystem.ParsePolicy(string(r.Format))
	if err := cmp.Or(badOptions, badType, badPolicy, r.Tuning.Validate(cmp.Or(fs, filesystem.Default))); err != nil {
		return staging{}, err
	}
	if r.Partition < 0 {
		return staging{}, problem.Invalid.Errorf("%d is not a partition", r.Partition).Remedyf("count from 1, or use 0 for the whole disk")
	}
	if r.ReadOnly {
		options.Attrs |= kernel.ReadOnly
	}
	r.FS, r.Format, r.ReadOnly = fs, policy, options.ReadOnly()
	return staging{r, options}, nil
}

func (h *Host) accept(r StageRequest) (staging, error) {
	s, err := r.parse()
	if err == nil {
		s.options = s.options.ForThisKernel()
		s.Dir, err = h.resolve(r.Dir)
	}
	if err == nil && r.Evidence.MultiAttach {
		err = refuseMultiAttach(r.Evidence.Volume)
	}
	return s, err
}

// resolve is the first step of every call that changes what is on a path.
func (h *Host) resolve(path string) (string, error) {
	if err := h.RequireRoot(); err != nil {
		return "", err
	}
	resolved, err := h.ns.Resolve(path)
	if resolved == "/" {
		return "", problem.Refused.Errorf("%q is the root directory", path).Remedyf("name a directory below it, such as /mnt/data")
	}
	return resolved, err
}

func refuseMultiAttach(id volume.ID) error {
	return problem.Refused.Errorf("%s is a Multi-Attach volume, and two instances that mount one file system destroy it", id).
		Remedyf("use it as a raw block device, or turn Multi-Attach off")
}

// Action is one thing that staging does.
type Action string

// The actions, in the order in which they happen.
const (
	ClearDead  Action = "clear-dead-mount"
	ProveBlank Action = "prove-blank"
	Format     Action = "format"
	Check      Action = "check"
	SetOwner   Action = "set-owner"
	SetMode    Action = "set-mode"
	Mount      Action = "mount"
	Grow       Action = "grow"
)

// Staged is what [Host.Stage] did, or what [Host.Plan] would do.
type Staged struct {
	// Disk is a device path that can be opened from this process.
	Disk string
	// Dir is the directory as the host's mount table spells it.
	Dir      string
	FS       filesystem.Type
	ReadOnly bool
	// Actions is empty when all was already as asked.
	Actions []Action
	// NotGrown says why the file system is still smaller than its disk.
	NotGrown error
}

// Changed reports whether there was anything to do.
func (s Staged) Changed() bool { return len(s.Actions) > 0 }

// Did reports whether the action is among those taken.
func (s Staged) Did(action Action) bool { return slices.Contains(s.Actions, action) }
