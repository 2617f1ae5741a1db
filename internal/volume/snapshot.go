package volume

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// SnapshotState is where a snapshot is in its life.
type SnapshotState string

// The states of a snapshot that Berth acts on.
const (
	SnapshotPending   SnapshotState = "pending"
	SnapshotCompleted SnapshotState = "completed"
	SnapshotError     SnapshotState = "error"
)

// Snapshot is EC2's view of a snapshot. Only a completed one can be restored.
type Snapshot struct {
	ID        SnapshotID
	Volume    ID
	State     SnapshotState
	Failure   string // EC2's reason, in state error
	Size      GiB
	Encrypted bool
	Key       Key
	Started   time.Time
	Tags      Tags
	// Progress is the percentage that EC2 says is done.
	Progress int
	// Written is how much of the volume had ever been written. It is nil unless the snapshot is completed and EC2 says.
	Written *Bytes
}

// IsProof reports whether the snapshot was taken only to measure its volume, and so is no backup.
func (s Snapshot) IsProof() bool { return s.Tags[TagProof] != "" }

// IsWorking reports whether the snapshot only serves some work of Berth's, as a proof or a copy ahead does. It is no backup.
func (s Snapshot) IsWorking() bool { return s.IsProof() || s.IsCopyAhead() }

// IsCopyAhead reports whether a move took the snapshot only to make its last one quicker.
func (s Snapshot) IsCopyAhead() bool { return s.Tags[TagCopyAhead] != "" }

// IsCopiedWith reports whether one move has copied both snapshots' volumes ahead. It does so at different instants.
func (s Snapshot) IsCopiedWith(other Snapshot) bool {
	attempt, _, _ := strings.Cut(s.Tags[TagCopyAhead], " ")
	return s.IsCopyAhead() && s.Volume != other.Volume && strings.HasPrefix(other.Tags[TagCopyAhead], attempt+" ")
}

// Matches reports whether the selector picks a snapshot. It picks a working snapshot only if it has the key of that kind's tag.
// One of a pending successor has the tags of a volume whose data it may never have had, so only its own name or its volume's ID picks it.
func (s SnapshotSelector) Matches(snapshot Snapshot) bool {
	isByTags := s.Volume == "" && len(s.Tags)+len(s.TagKeys) > 0 && (s.Tags[TagName] == "" || !snapshot.HasOwnName())
	if isByTags && snapshot.Tags[TagPending] != "" {
		return false
	}
	for _, key := range []string{TagProof, TagCopyAhead} {
		if _, asked := s.Tags[key]; snapshot.Tags[key] != "" && !asked && !slices.Contains(s.TagKeys, key) {
			return false
		}
	}
	return (s.Volume == "" || s.Volume == snapshot.Volume) && Selector{Tags: s.Tags, TagKeys: s.TagKeys}.MatchesTags(snapshot.Tags)
}

// Name returns the snapshot's own name or, for a member of a group, the group's.
func (s Snapshot) Name() string { return s.Tags[TagName] }

// NewestFirst returns the snapshots in that order, each once. The members of a group stay together.
func NewestFirst(snapshots []Snapshot) []Snapshot {
	seen := map[SnapshotID]bool{}
	var sorted []Snapshot
	for _, s := range snapshots {
		if !seen[s.ID] {
			seen[s.ID], sorted = true, append(sorted, s)
		}
	}
	slices.SortFunc(sorted, func(a, b Snapshot) int {
		return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.Group(), b.Group()), cmp.Compare(a.VolumeName(), b.VolumeName()), cmp.Compare(b.ID, a.ID))
	})
	return sorted
}

// Err returns the problem of a snapshot that has failed, and nil for any other.
func (s Snapshot) Err() error {
	if s.State != SnapshotError {
		return nil
	}
	return problem.Failed.Errorf("%s of %s failed: %s", s.ID, s.Volume, cmp.Or(s.Failure, "EC2 gave no reason")).Remedyf("take another snapshot, and delete %s", s.ID)
}

// SnapshotOptions are what a snapshot can be given only once it exists.
type SnapshotOptions struct {
	FastRestoreZones []Zone
	Lock             Lock
}

// Lock keeps a snapshot from being deleted. The zero value is no lock.
type Lock struct {
	Mode         LockMode
	Days         int32
	Expires      time.Time
	CoolOffHours int32
}

// LockMode says whether a lock can be lifted.
type LockMode string

// The modes of a lock.
const (
	Governance LockMode = "governance"
	Compliance LockMode = "compliance" // nobody can lift it after its cool-off
)

// EC2's limits on a lock.
const maxLockDays, maxCoolOffHours = 36500, 72

// Validate finds what EC2 would refuse only after the snapshot was taken.
func (l Lock) Validate() error {
	switch {
	case l == Lock{}:
	case l.Mode == "":
		return problem.Invalid.Errorf(`a lock needs the parameter "lockMode"`).Remedyf("set it to governance or compliance")
	case (l.Days == 0) == l.Expires.IsZero():
		return problem.Invalid.Errorf(`a lock needs exactly one of "lockDuration" and "lockExpirationDate"`).Remedyf("give the days or the date")
	case l.Days > maxLockDays:
		return problem.Invalid.Errorf(`a "lockDuration" of %d days is too long`, l.Days).Remedyf("use at most %d", maxLockDays)
	case l.CoolOffHours > maxCoolOffHours, l.CoolOffHours != 0 && l.Mode != Compliance:
		return problem.Invalid.Errorf(`a %s lock cannot have a "lockCoolOffPeriod" of %d hours`, l.Mode, l.CoolOffHours).
			Remedyf("only a compliance lock has one, of at most %d", maxCoolOffHours)
	}
	return nil
}

// Supersedes reports whether s is better to restore than best. It prefers a sound snapshot, and then the newer one.
func (s Snapshot) Supersedes(best Snapshot) bool {
	if s.IsSound() != best.IsSound() {
		return s.IsSound()
	}
	return s.Started.After(best.Started) || s.Started.Equal(best.Started) && s.ID > best.ID
}

// IsSound reports whether the snapshot can be restored, now or soon.
func (s Snapshot) IsSound() bool { return s.State == SnapshotCompleted || s.State == SnapshotPending }

// Newest returns the best of the snapshots to restore. Its ID is empty if there is none.
func Newest(snapshots []Snapshot) (newest Snapshot) {
	for _, s := range snapshots {
		if s.Supersedes(newest) {
			newest = s
		}
	}
	return newest
}

// IsCopy reports whether the snapshot is a copy of another. Its volume is then made up, in practice always as this one.
func (s Snapshot) IsCopy() bool { return s.Volume == "vol-ffffffff" }

// VolumeName returns what berth snapshot noted as the name of the snapshot's volume or, if that had none, as its claim.
func (s Snapshot) VolumeName() string {
	return cmp.Or(s.Tags[TagSnapshotOfName], s.Tags[TagSnapshotOf])
}

// LikelyVolumeName is [Snapshot.VolumeName] or, for another tool's snapshot, its own name, which a backup tool copies from the volume.
func (s Snapshot) LikelyVolumeName() string { return cmp.Or(s.VolumeName(), s.Tags[TagName]) }

// SnapshotsOfName selects what berth snapshot took of a volume with this name, and these other tags.
func SnapshotsOfName(name string, others Selector) []SnapshotSelector {
	tags := others.Tags.Changed(nil, []string{TagName})
	return []SnapshotSelector{{Tags: tags.With(TagSnapshotOf, name), TagKeys: others.TagKeys}, {Tags: tags.With(TagSnapshotOfName, name), TagKeys: others.TagKeys}}
}

// Describe returns the snapshot's ID and time, for a message.
func (s Snapshot) Describe() string {
	return fmt.Sprintf("%s, taken %s UTC", s.ID, s.Started.UTC().Format(time.DateTime))
}
