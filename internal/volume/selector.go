package volume

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Selector picks volumes that meet all of its fields. The zero value picks every one.
type Selector struct {
	Tags     Tags     // these keys with exactly these values
	TagKeys  []string // these keys with any value
	Zone     Zone
	Instance InstanceID // attached to this instance
	// RestoresOf, unless it is empty, picks what was restored from any of these. EC2 takes up to [MaxRestoresOf].
	RestoresOf []SnapshotID
}

// MaxRestoresOf is EC2's limit on the filter values of one call.
const MaxRestoresOf = 200

// String lists the tags and keys. A [Digest] of it is stored in tags, so it must not change.
func (s Selector) String() string {
	var parts []string
	for _, key := range s.Tags.Keys() {
		parts = append(parts, fmt.Sprintf("%q=%q", key, s.Tags[key]))
	}
	for _, key := range slices.Sorted(slices.Values(s.TagKeys)) {
		parts = append(parts, fmt.Sprintf("%q", key))
	}
	return strings.Join(parts, ", ")
}

// MatchesTags reports whether the tags meet the selector's.
func (s Selector) MatchesTags(tags Tags) bool {
	for key, want := range s.Tags {
		if value, ok := tags[key]; !ok || value != want {
			return false
		}
	}
	for _, key := range s.TagKeys {
		if _, ok := tags[key]; !ok {
			return false
		}
	}
	return true
}

// SnapshotSelector picks this account's snapshots. The zero value picks every one.
type SnapshotSelector struct {
	Volume  ID
	Tags    Tags
	TagKeys []string
}

// Equal reports whether the two make the same search.
func (s SnapshotSelector) Equal(other SnapshotSelector) bool {
	return s.Volume == other.Volume && maps.Equal(s.Tags, other.Tags) && slices.Equal(s.TagKeys, other.TagKeys)
}

// Named returns the selector of the volumes with this Name tag.
func Named(name string) Selector { return Selector{Tags: Tags{TagName: name}} }
