package volume

import (
	"cmp"
	"regexp"
	"strings"
)

// SnapshotRef is how a person points at a snapshot or a group. Exactly one field is set.
type SnapshotRef struct {
	ID    SnapshotID
	Group GroupID
	Name  string
}

// nearSnapshotID is an ID, one with a digit or its hyphen mistyped, or a volume's. A name such as snap-1 or snap-before-upgrade is not.
var nearSnapshotID = regexp.MustCompile(`(?i)^snap(?:-[0-9a-f]{7,}|-[0-9][0-9a-z]{15,17}|[\s_\p{Pd}]?[0-9a-f]{17})$|^vol-[0-9a-f]+$`)

// ParseSnapshotRef reads a snapshot's or a group's ID or name.
func ParseSnapshotRef(text string) (SnapshotRef, error) {
	if nearSnapshotID.MatchString(strings.TrimSpace(text)) {
		id, err := ParseSnapshotID(text)
		return SnapshotRef{ID: id}, err
	}
	if group, ok := ParseGroupID(text); ok {
		return SnapshotRef{Group: group}, nil
	}
	return SnapshotRef{Name: text}, ValidateName(text)
}

func (r SnapshotRef) String() string { return cmp.Or(string(r.ID), string(r.Group), r.Name) }
