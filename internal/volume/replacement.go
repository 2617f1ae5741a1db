package volume

import (
	"cmp"
	"errors"
	"slices"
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
	// TagCreatedIn holds the attempt that made a successor.
	TagCreatedIn = "berth:created-in"
	// TagAttempt holds the attempt that took a move's last snapshot.
	TagAttempt = "berth:attempt"
	// TagCopyAhead marks a snapshot that only makes a move's last one quicker. It is a backup only once its volume is deleted. It holds the attempt.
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
// leave out a volume that was only copied.
func (v Volume) Predecessors() []ID { return v.ownLineage(TagReplaces) }

// Predecessors is [Volume.Predecessors] of the snapshot's volume, if its tags tell.
func (s Snapshot) Predecessors() []ID {
	_, predecessors := parseLineage(s.Tags[TagReplaces])
	return predecessors
}

// IsLastOfMove reports whether a move took the snapshot of its detached volume. Another tool's may only have a copy of that tag.
func (s Snapshot) IsLastOfMove() bool { return s.Tags[TagAttempt] != "" && s.IsBerths() }

// IsOfSameInstant reports whether two snapshots are of one group, or are the last ones of one move.
func (s Snapshot) IsOfSameInstant(other Snapshot) bool {
	return s.ID == other.ID || s.Group() != "" && s.Group() == other.Group() || s.IsLastOfMove() && s.Tags[TagAttempt] == other.Tags[TagAttempt]
}

// WasTakenWith is also true of two members of another tool's group, which share only their start time.
func (s Snapshot) WasTakenWith(other Snapshot) bool {
	return s.ID != "" && (s.IsOfSameInstant(other) || !s.IsBerths() && !other.IsBerths() && s.Started.Equal(other.Started))
}

// IsOfRetired reports whether the snapshot was taken after its volume had been replaced. However new it is, its data is not.
func (s Snapshot) IsOfRetired() bool { return s.Tags[TagReplacedBy] != "" }

// Replaces returns the volume that this one was made to replace, if any.
func (v Volume) Replaces() ID { return append(v.Predecessors(), "")[0] }

// Attempt returns the attempt that made a successor.
func (v Volume) Attempt() AttemptID {
	if v.Replaces() == "" {
		return ""
	}
	return AttemptID(v.Tags[TagCreatedIn])
}

// Current leaves, of a volume and its successor, the one that stands for their data.
// Both have the same name and tags for a while, and a read may show either of them late.
func Current(all []Volume) []Volume {
	return slices.DeleteFunc(slices.Clone(all), func(v Volume) bool {
		return slices.ContainsFunc(all, func(other Volume) bool {
			switch {
			case v.Replaces() == other.ID:
				return v.IsPending() && other.Successor() != v.ID
			case v.IsPending() && slices.Contains(other.Predecessors(), v.Replaces()):
				return !other.IsPending()
			case other.Replaces() == v.ID:
				return v.Successor() == other.ID || v.IsFenced() && !other.IsPending()
			}
			return v.IsRetired() && !v.IsFenced() && !other.IsRetired()
		})
	})
}

// ErrBeingReplaced marks a refusal that lasts only until a restore or a move has finished.
var ErrBeingReplaced = errors.New("a restore or a move has not finished")

// CheckNotReplaced fails for a volume that nothing may begin to use, because of a restore or a move.
func (v Volume) CheckNotReplaced() error {
	if v.IsPending() {
		return problem.InUse.Errorf("%s is not in use yet, because %w", v.ID, ErrBeingReplaced).
			Remedyf("wait for that command; if it has been killed, run it again; if it has ended, see berth doctor %s", v.ID)
	}
	return v.CheckNotFenced()
}

// CheckNotFenced is [Volume.CheckNotReplaced] for a later read of a volume that has passed that. Only a stale read can show it pending again.
func (v Volume) CheckNotFenced() error {
	switch fence := v.Fence(); {
	case v.IsRetired() && v.IsFenced():
		return problem.InUse.Errorf("%s has been replaced by %s, and %w", v.ID, v.Successor(), ErrBeingReplaced).Remedyf("wait for that command; if it has been killed, run it again")
	case v.IsRetired():
		return v.RefuseRetired()
	case fence.Operation == Abort:
		return problem.InUse.Errorf("%s is fenced, because the abort of %w", v.ID, ErrBeingReplaced).Remedyf("wait for that command; if it has been killed, run berth move %s --abort", v.ID)
	case v.IsFenced():
		return problem.InUse.Errorf("%s is fenced for berth %s: %w", v.ID, fence.Operation, ErrBeingReplaced).
			Remedyf("wait for that command; if it has been killed, run it again, or with --abort")
	}
	return nil
}

// RefuseRetired is the problem of a request that names a retired volume.
func (v Volume) RefuseRetired() error {
	return problem.Refused.Errorf("%s is retired: %s has taken its place", v.ID, v.Successor()).
		Remedyf("use that volume; to get at this one's data, run berth snapshot %s, and restore that", v.ID)
}
