package volume

import (
	"cmp"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// A restore or a move replaces a volume with a new one, its successor. These tags hold the
// whole state of that work, so that any machine can tell how far it has got.
const (
	// TagFence keeps a volume from being mounted while it is being replaced. It holds a [Fence].
	TagFence = "berth:fence"
	// TagPending keeps a successor from being mounted until the switch. It holds the attempt, and the volume to be replaced.
	TagPending = "berth:pending"
	// TagReplacedBy retires a volume for good, and holds its successor's ID.
	TagReplacedBy = "berth:replaced-by"
	// TagReplaces holds the snapshot that a successor was made from, and then its [Volume.Predecessors].
	TagReplaces = "berth:replaces"
	// TagAttempt holds the attempt that took a move's last snapshot.
	TagAttempt = "berth:attempt"
	// TagCopyAhead marks a snapshot that only makes a move's last one quicker. It is no backup. It holds the attempt.
	TagCopyAhead = "berth:copy-ahead"
)

// AttemptID tells one run of a restore or a move from every other.
type AttemptID string

// Operation is what an attempt does.
type Operation string

// The operations of an attempt.
const (
	Restore Operation = "restore"
	Move    Operation = "move"
	Abort   Operation = "abort"
)

// A Fence says which attempt is replacing a volume. The zero value is no fence.
type Fence struct {
	Attempt   AttemptID
	Operation Operation
	// Snapshot is what a restore goes back to.
	Snapshot SnapshotID
}

func (f Fence) String() string {
	return strings.TrimSpace(string(f.Attempt) + " " + string(f.Operation) + " " + string(f.Snapshot))
}

// Fence reads the volume's fence. Any value in that tag is one.
func (v Volume) Fence() Fence {
	value, fenced := v.Tags[TagFence]
	if !fenced {
		return Fence{}
	}
	words := append(strings.Fields(value), "", "", "")
	return Fence{Attempt: AttemptID(cmp.Or(words[0], "unknown")), Operation: Operation(words[1]), Snapshot: SnapshotID(words[2])}
}

// IsFenced reports whether a restore or a move of the volume has begun and not ended.
func (v Volume) IsFenced() bool { return v.Fence() != Fence{} }

// IsPending reports whether the volume was made to replace another, and has not yet done so.
func (v Volume) IsPending() bool { return v.Tags[TagPending] != "" }

// IsRetired reports whether another volume has taken this one's place.
func (v Volume) IsRetired() bool { return v.Tags[TagReplacedBy] != "" }

// Successor returns the volume that has taken this one's place, if any has.
func (v Volume) Successor() ID { return ID(v.Tags[TagReplacedBy]) }

// Predecessors returns the volumes whose place this one has taken, the latest first. Unlike [Volume.Ancestors], they
// leave out a volume that was only copied. There are none if a backup tool has copied the tag, which then names another snapshot.
func (v Volume) Predecessors() []ID {
	if snapshot, predecessors := parseLineage(v.Tags[TagReplaces]); snapshot == v.Source.Snapshot {
		return predecessors
	}
	return nil
}

// Predecessors is [Volume.Predecessors] of the snapshot's volume, if its tags tell.
func (s Snapshot) Predecessors() []ID {
	_, predecessors := parseLineage(s.Tags[TagReplaces])
	return predecessors
}

// CheckNotReplaced fails for a volume that nothing may begin to use, because of a restore or a move.
func (v Volume) CheckNotReplaced() error {
	switch fence := v.Fence(); {
	case v.IsRetired():
		return problem.Refused.Errorf("%s is retired: %s has taken its place", v.ID, v.Successor()).
			Remedyf("use that volume; to get at this one's data, run berth snapshot %s, and restore that", v.ID)
	case v.IsPending():
		return problem.InUse.Errorf("%s belongs to a restore or a move that has not finished", v.ID).Remedyf("wait for that command; if it has been killed, run it again")
	case fence.Operation == Abort:
		return problem.InUse.Errorf("a restore or a move of %s is being aborted", v.ID).Remedyf("wait for that command; if it has been killed, run berth move %s --abort", v.ID)
	case v.IsFenced():
		return problem.InUse.Errorf("%s is being replaced by berth %s", v.ID, fence.Operation).
			Remedyf("wait for that command; if it has been killed, run it again, or with --abort")
	}
	return nil
}
