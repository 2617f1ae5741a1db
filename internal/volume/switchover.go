package volume

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A MountKey stands for one way to ask for a volume, on one directory.
type MountKey string

// Key returns what a [Switchover] calls the mount. It is empty for the zero value.
func (m LastMount) Key() MountKey {
	if m.By == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(m.By + " " + m.On))
	return MountKey(fmt.Sprintf("%x", sum[:8]))
}

// A Switchover says that a service has gone on with a volume under another name or other tags.
// A launch template may still have the old ones, and a new host must not go back to what they pick.
type Switchover struct {
	At time.Time
	// From are the mounts that it has left, the latest first. There are none if a person has only confirmed the volume.
	From []MountKey
}

// maxSwitchedFrom is as many keys as fit in a tag's value after a time.
const maxSwitchedFrom = 12

// Switchover reads the tags of a volume, or of a snapshot of one. A copy of them is as true as the original.
func (t Tags) Switchover() (s Switchover) {
	first, rest, _ := strings.Cut(t[TagSwitchover], " ")
	at, err := time.Parse(time.RFC3339Nano, first)
	if err != nil {
		return s
	}
	for key := range strings.FieldsSeq(rest) {
		s.From = append(s.From, MountKey(key))
	}
	s.At = at
	return s
}

// Tags returns the tag that records the switchover, unless that is the zero value.
func (s Switchover) Tags() Tags {
	if s.At.IsZero() {
		return nil
	}
	words := []string{s.At.UTC().Format(time.RFC3339Nano)}
	for _, key := range s.From {
		if key != "" && len(words) <= maxSwitchedFrom && !slices.Contains(words, string(key)) {
			words = append(words, string(key))
		}
	}
	return Tags{TagSwitchover: strings.Join(words, " ")}
}

// Left reports whether the switchover was from this mount.
func (s Switchover) Left(m LastMount) bool { return slices.Contains(s.From, m.Key()) }
