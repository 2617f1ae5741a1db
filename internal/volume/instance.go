package volume

import "time"

// InstanceState is where an instance is in its life.
type InstanceState string

// The states of an instance that Berth acts on.
const (
	InstanceRunning      InstanceState = "running"
	InstanceStopping     InstanceState = "stopping"
	InstanceShuttingDown InstanceState = "shutting-down"
	InstanceStopped      InstanceState = "stopped"
	InstanceTerminated   InstanceState = "terminated"
)

// InstanceType is an instance's model, as in m5.large.
type InstanceType string

// Instance is EC2's view of an instance at one moment, which may be some seconds ago.
type Instance struct {
	Placement

	ID          InstanceID
	Type        InstanceType
	State       InstanceState
	Hibernated  bool      // its memory, with unwritten data, may come back when it starts
	Launched    time.Time // or last started
	RootDevice  DeviceName
	Tags        Tags
	Attachments []Attachment
}

// LooksDown reports whether this one view shows an instance that cannot write
// to its volumes. A single view may be stale, so it is not yet proof.
func (i Instance) LooksDown() bool {
	return i.State == InstanceTerminated || i.State == InstanceStopped && !i.Hibernated
}

// IsGoingDown reports whether the instance looks down, or soon will.
func (i Instance) IsGoingDown() bool {
	return i.LooksDown() || i.State == InstanceShuttingDown || i.State == InstanceStopping && !i.Hibernated
}

// AttachmentOf returns the instance's attachment of a volume.
func (i Instance) AttachmentOf(id ID) (Attachment, bool) {
	for _, a := range i.Attachments {
		if a.Volume == id {
			return a, true
		}
	}
	return Attachment{}, false
}

// Identity says which instance a host is.
type Identity struct {
	Instance InstanceID
	Type     InstanceType
	Region   Region
	Zone     Zone
}

// Metadata is what an instance can find out about itself without credentials.
type Metadata struct {
	Identity

	OutpostARN string
	// Interfaces counts its network interfaces.
	Interfaces int
	// LaunchVolumes counts the volumes, besides the root, that it last started with.
	LaunchVolumes int
}
