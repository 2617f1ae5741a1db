package volume

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// State is where a volume is in its life.
type State string

// The states of a volume.
const (
	StateCreating  State = "creating"
	StateAvailable State = "available"
	StateInUse     State = "in-use"
	StateDeleting  State = "deleting"
	StateDeleted   State = "deleted"
	StateError     State = "error"
)

// Usable reports whether a volume in this state has been made and can hold data.
func (s State) Usable() bool { return s == StateAvailable || s == StateInUse }

// Gone reports whether a volume in this state is deleted or about to be.
func (s State) Gone() bool { return s == StateDeleting || s == StateDeleted }

// Placement is where a volume or an instance is.
type Placement struct {
	Zone       Zone
	ZoneID     ZoneID
	OutpostARN string
}

// Volume is EC2's view of a volume at one moment, which may be some seconds ago.
type Volume struct {
	Placement

	// StandbyZones have a replica of a Multi-AZ volume. A failover swaps one with Zone.
	StandbyZones []Zone

	ID          ID
	State       State
	Size        GiB
	Type        Type
	IOPS        IOPS
	Throughput  MiBps
	Encrypted   bool
	Key         Key
	MultiAttach bool
	Source      Source
	Created     time.Time
	Tags        Tags
	Attachments []Attachment // finished detaches are left out
	// WrittenOn is not EC2's. It is set for a snapshot of a volume that Berth has mounted for writing on the host that takes it.
	WrittenOn DirKey
}

// Source is what a volume was copied from. The zero value is a blank volume.
type Source struct {
	Snapshot SnapshotID
	Volume   ID
}

// IsBlank reports whether the volume started with no data.
func (s Source) IsBlank() bool { return s == Source{} }

func (s Source) String() string { return string(s.Snapshot) + string(s.Volume) }

// IsIn reports whether the volume has a replica in a zone, so that instances there can use it.
func (v Volume) IsIn(zone Zone) bool { return v.Zone == zone || slices.Contains(v.StandbyZones, zone) }

// Name returns the Name tag.
func (v Volume) Name() string { return v.Tags[TagName] }

// AttachmentTo returns the volume's attachment to an instance.
func (v Volume) AttachmentTo(instance InstanceID) (Attachment, bool) {
	for _, a := range v.Attachments {
		if a.Instance == instance {
			return a, true
		}
	}
	return Attachment{}, false
}

// IsFree reports whether nothing has the volume, or all that have it are letting it go.
func (v Volume) IsFree() bool {
	return !slices.ContainsFunc(v.Attachments, func(a Attachment) bool { return !a.State.Leaving() })
}

// Holders names the instances that the volume is attached to.
func (v Volume) Holders() string {
	var names []string
	for _, a := range v.Attachments {
		names = append(names, cmp.Or(string(a.Instance), "a resource that AWS manages"))
	}
	return cmp.Or(strings.Join(names, " and "), "an instance")
}

// DetachedFrom returns the volume as it is after a detach, which a read may not show yet.
func (v Volume) DetachedFrom(instance InstanceID) Volume {
	v.Attachments = slices.DeleteFunc(slices.Clone(v.Attachments), func(a Attachment) bool { return a.Instance == instance })
	if len(v.Attachments) == 0 && v.State == StateInUse {
		v.State = StateAvailable
	}
	return v
}

// AttachmentState is where an attachment is in its life.
type AttachmentState string

// The states of an attachment.
const (
	Attaching AttachmentState = "attaching"
	Attached  AttachmentState = "attached"
	Detaching AttachmentState = "detaching"
	Busy      AttachmentState = "busy" // asked to detach, but the guest holds on
)

// Leaving reports whether a detach has been asked for and has not finished.
func (s AttachmentState) Leaving() bool { return s == Detaching || s == Busy }

// Attachment ties a volume to an instance.
type Attachment struct {
	Volume   ID
	Instance InstanceID // empty when an AWS-managed resource holds the volume
	Device   DeviceName
	State    AttachmentState
	Since    time.Time // when the attach was asked for, by EC2's clock
	Card     int32
	// DeleteOnTermination says that EC2 deletes the volume with the instance, as a launch template or an image may ask.
	DeleteOnTermination bool
}

// CheckOutlivesInstance fails if EC2 would delete the volume with its instance.
func (a Attachment) CheckOutlivesInstance() error {
	if !a.DeleteOnTermination {
		return nil
	}
	return problem.Failed.Errorf("EC2 will delete %s when %s is terminated", a.Volume, a.Instance).
		Remedyf("to keep its data, turn DeleteOnTermination off for %s; berth doctor prints the command", a.Device)
}

// SameAs tells an attachment from an earlier or later one of the same volume,
// whatever their states. EC2 rounds the time differently from call to call.
func (a Attachment) SameAs(b Attachment) bool {
	return a.Volume == b.Volume && a.Instance == b.Instance && a.Device == b.Device &&
		a.Since.Sub(b.Since).Abs() <= time.Second
}

// IsRoot reports whether this is an instance's root volume: by the device name
// that images usually give it, or by the holder's own word, if that is known.
func (a Attachment) IsRoot(holder Instance) bool {
	return a.Device.IsUsualRoot() || a.Instance == holder.ID && a.Device == holder.RootDevice && a.Device != ""
}

// IsUsualRoot reports whether images attach their root volume under this name.
func (d DeviceName) IsUsualRoot() bool {
	return slices.Contains([]string{"sda1", "sda", "xvda"}, strings.TrimPrefix(string(d), "/dev/"))
}

// Status is the outcome of EC2's status checks on a volume that does not pass them.
type Status struct {
	// Impaired is set when I/O is stopped or stalled. Otherwise it is only slow.
	Impaired bool
	// Checks reads as in "io-enabled: failed".
	Checks string
}

// KeyStatus says whether EBS can use a KMS key. Each value completes the sentence "the key …".
type KeyStatus string

// The statuses of a key.
const (
	KeyUsable          KeyStatus = "" // as far as is known
	KeyDisabled        KeyStatus = "is disabled"
	KeyPendingDeletion KeyStatus = "is pending deletion"
	KeyPendingImport   KeyStatus = "has no key material (pending import)"
	KeyUnavailable     KeyStatus = "is unavailable, because its key store is disconnected"
	KeyAsymmetric      KeyStatus = "is asymmetric, and EBS needs a symmetric key"
	KeyMissing         KeyStatus = "does not exist in this region"
	KeyInOtherRegion   KeyStatus = "is in another region, and a volume needs a key of its own region"
)

// HasID returns a test for the volume with an ID.
func HasID(id ID) func(Volume) bool {
	return func(v Volume) bool { return v.ID == id }
}

// IsAttachedAsRoot reports whether an instance has the volume under a device name that root volumes usually have.
func (v Volume) IsAttachedAsRoot() bool {
	return slices.ContainsFunc(v.Attachments, func(a Attachment) bool { return a.Device.IsUsualRoot() })
}
