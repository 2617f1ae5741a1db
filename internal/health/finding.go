package health

import (
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/host/survey"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Kind is a way for things to be wrong. The names are stable, and
// docs/troubleshooting.md explains each.
type Kind string

// The kinds of finding.
const (
	WrongDisk             Kind = "wrong-disk"
	DeadMount             Kind = "dead-mount"
	StackedMount          Kind = "stacked-mount"
	ReadOnly              Kind = "read-only"
	Frozen                Kind = "frozen"
	SmallFilesystem       Kind = "small-filesystem"
	StaleLink             Kind = "stale-link"
	NoDisk                Kind = "no-disk"
	StuckAttachment       Kind = "stuck-attachment"
	StoppedInstance       Kind = "stopped-instance"
	BadKey                Kind = "bad-key"
	MissingVolume         Kind = "missing-volume"
	SmallVolume           Kind = "small-volume"
	OrphanVolume          Kind = "orphan-volume"
	AttachmentMismatch    Kind = "attachment-mismatch"
	FailingClaim          Kind = "failing-claim"
	HeldClaim             Kind = "held-claim"
	BrokenConfig          Kind = "broken-config"
	TwinVolume            Kind = "twin-volume"
	UnfinishedReplacement Kind = "unfinished-replacement"
	RetiredInUse          Kind = "retired-in-use"
	DeletedWithInstance   Kind = "deleted-with-instance"
	NearlyFull            Kind = "nearly-full"
	FstabDevice           Kind = "fstab-device"
	FstabBlocksBoot       Kind = "fstab-blocks-boot"

	// These keep a pod from starting.
	MissingClaim     Kind = "missing-claim"
	PendingClaim     Kind = "pending-claim"
	LostClaim        Kind = "lost-claim"
	HeldVolume       Kind = "held-volume"
	NoNode           Kind = "no-node"
	UnschedulablePod Kind = "unschedulable-pod"
	FailedAttach     Kind = "failed-attach"
	FailedMount      Kind = "failed-mount"
	WaitingPod       Kind = "waiting-pod"
)

// Stage is a kind of link in the chain from a PersistentVolume to a mount.
type Stage string

// The stages of a chain.
const (
	StagePV               Stage = "pv"
	StageVolume           Stage = "volume"
	StageKey              Stage = "key"
	StageVolumeAttachment Stage = "volumeattachment"
	StageAttachment       Stage = "attachment"
	StageDisk             Stage = "disk"
	StageLink             Stage = "link"
	StageMount            Stage = "mount"
	StageSnapshot         Stage = "snapshot"
	// These are what asks for a mount.
	StageFstab  Stage = "fstab"
	StageClaim  Stage = "claim"
	StageConfig Stage = "config"
	StagePod    Stage = "pod"
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind Kind `json:"kind"`
	// Volume is empty if nothing names one, as for a broken file or a claim that has had none.
	Volume volume.ID `json:"volume"`
	// Stage and Subject name the link of the volume's chain that is broken.
	Stage    Stage    `json:"stage"`
	Subject  string   `json:"subject"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	// Fix says what [Examiner.Repair] would do. It is empty if that is nothing.
	Fix   string `json:"fix"`
	About `json:"-"`

	// gracePeriod is how long the finding must last before it counts.
	gracePeriod time.Duration
	// late is set if the first pass did not have it.
	late   bool
	repair repair
}

// About is what a finding concerns, for working out its remedy. Each kind sets its own fields.
type About struct {
	Host *HostFacts
	// ActualVolume is the volume that is where this one should be.
	ActualVolume volume.ID
	Mount        survey.Mount
	// Mounts are all those of Mount's file system.
	Mounts []survey.Mount
	// Cover is the directory whose top mount hides Mount.
	Cover            string
	Attachment       volume.Attachment
	PersistentVolume kube.PersistentVolume
	VolumeAttachment kube.Attachment
	AgentClaim       AgentClaim
	FstabLine        survey.FstabLine
	Replacement      Replacement
	Blocked          Blocked
}

// Identity is what stays the same from one pass to the next.
type Identity struct {
	kind    Kind
	volume  volume.ID
	subject string
	node    string
}

// Identity tells this finding from all others. Those that keep one pod from starting share
// theirs, so that a pod which goes from one cause to the next is not taken to be cured.
func (f Finding) Identity() Identity {
	if f.Stage == StagePod {
		return Identity{kind: WaitingPod, subject: f.Subject}
	}
	id := Identity{kind: f.Kind, volume: f.Volume, subject: f.Subject}
	if f.Host != nil {
		id.node = f.Host.Plugin.Node
	}
	return id
}

// Amount spells a size in GiB.
func Amount(size volume.Bytes) string { return fmt.Sprintf("%.1f GiB", float64(size)/(1<<30)) }
