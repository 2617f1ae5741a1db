package sim

import (
	"slices"
	"time"
)

// State is the state of a volume, attachment, modification, snapshot or
// instance, as EC2 spells it.
type State string

// The states.
const (
	Creating  State = "creating"
	Available State = "available"
	InUse     State = "in-use"
	Deleting  State = "deleting"
	Deleted   State = "deleted"

	Attaching State = "attaching"
	Attached  State = "attached"
	Detaching State = "detaching"
	Busy      State = "busy"
	Detached  State = "detached"

	Modifying  State = "modifying"
	Optimizing State = "optimizing"
	Completed  State = "completed"
	Failed     State = "failed"

	Pending State = "pending"
	Errored State = "error"

	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
)

// Shape is what ModifyVolume can change.
type Shape struct {
	Type        string
	SizeGiB     int
	IOPS        int  `json:",omitempty"`
	Throughput  int  `json:",omitempty"`
	MultiAttach bool `json:",omitempty"`
}

// Volume is the stored state of a volume.
type Volume struct {
	ID    string
	State State
	Zone  string
	// StandbyZone has the second replica of a Multi-AZ volume.
	StandbyZone string `json:",omitempty"`
	Shape
	Key          string `json:",omitempty"` // an ARN; empty if the volume is not encrypted
	SnapshotID   string `json:",omitempty"`
	SourceVolume string `json:",omitempty"`
	Outpost      string `json:",omitempty"`
	Tags         Tags   `json:",omitempty"`
	Created      time.Time
	Attachments  []Attachment `json:",omitempty"`

	Modification  Modification `json:",omitzero"`  // the latest
	ModifiedAt    []time.Time  `json:",omitempty"` // within a day of the latest
	DiskGiB       int          // the size that guests see, which trails SizeGiB
	InitializedAt time.Time    `json:",omitzero"`
	InitRate      int          `json:",omitempty"`
	FastRestored  bool         `json:",omitempty"`
}

// Attachment ties a volume to an instance.
type Attachment struct {
	Instance string // its ID
	Device   string
	State    State
	Since    time.Time
	Card     int    `json:",omitempty"`
	Serial   uint64 // tells it from earlier attachments

	DeleteOnTermination bool `json:",omitempty"`

	Disk        bool `json:",omitempty"` // the instance has the disk whenever it runs
	Stuck       bool `json:",omitempty"`
	NoDisk      bool `json:",omitempty"`
	StaleLink   bool `json:",omitempty"`
	WrongSerial bool `json:",omitempty"`
}

// Modification is a change of shape.
type Modification struct {
	State      State
	From, To   Shape
	Start, End time.Time
}

func (v Volume) clone() Volume {
	v.Tags, v.Attachments, v.ModifiedAt = v.Tags.clone(), slices.Clone(v.Attachments), slices.Clone(v.ModifiedAt)
	return v
}

func (v Volume) terms() []term {
	terms := append(tagTerms(v.Tags), term{"availability-zone", v.Zone}, term{"status", string(v.State)})
	for _, a := range v.Attachments {
		terms = append(terms, onInstance(a.Instance), term{"attachment.status", string(a.State)})
		if a.Stuck {
			terms = append(terms, hasStuckAttachment)
		}
	}
	if v.Modification.State != "" {
		terms = append(terms, onceModified, term{"modification-state", string(v.Modification.State)})
	}
	if v.SourceVolume != "" {
		terms = append(terms, copies)
	}
	if v.warnsWhileInitializing() {
		terms = append(terms, warnsWhileInitializing)
	}
	return terms
}

func (v Volume) warnsWhileInitializing() bool {
	return !v.InitializedAt.IsZero() && (v.Type == "io1" || v.Type == "io2")
}

// Terms that the simulator itself looks volumes up by.
var (
	copies                 = term{"is-copy", "true"}
	warnsWhileInitializing = term{"warns-while-initializing", "true"}
	hasStuckAttachment     = term{"is-stuck", "true"}
	onceModified           = term{"was-modified", "true"}
)

func onInstance(id string) term { return term{"attachment.instance-id", id} }

// attachment returns the volume's attachment to an instance, or nil.
func (v Volume) attachment(instance string) *Attachment {
	for i := range v.Attachments {
		if v.Attachments[i].Instance == instance {
			return &v.Attachments[i]
		}
	}
	return nil
}

func (c *Cloud) putVolume(v Volume) { write(c, c.volumes, v.ID, &v) }

func (c *Cloud) removeVolume(id string) {
	if _, ok := c.volumes.get(id); ok {
		write(c, c.volumes, id, nil)
	}
}

// FailOverVolume makes a volume a Multi-AZ one whose active replica has just moved to another zone.
func (c *Cloud) FailOverVolume(id, to string) error {
	return c.transact(func() error {
		v, err := c.volumes.find(id)
		if err == nil {
			v.Zone, v.StandbyZone = to, v.Zone
			c.putVolume(v)
		}
		return err
	})
}
