package volume

import (
	"crypto/sha256"
	"encoding/hex"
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
	return MountKey(shortHash(m.By + " " + m.On))
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// A Switchover says that a service has gone on with a volume under another name or other tags.
// A launch template may still have the old ones, and a new host must not go back to what they pick.
type Switchover struct {
	At time.Time
	// From are the mounts that it has left, the latest first. There are none if a person has only confirmed the volume.
	From []MountKey

	dirHash string
}

// SwitchoverOn describes one that has put a volume on a directory.
func SwitchoverOn(dir string, at time.Time, from ...MountKey) Switchover {
	return Switchover{At: at, From: from, dirHash: shortHash(dir)}
}

// IsOn reports whether the switchover put its volume on this directory.
func (s Switchover) IsOn(dir string) bool { return s.dirHash == shortHash(dir) }

// maxSwitchedFrom is as many keys as fit in a tag's value after a time and a directory.
const maxSwitchedFrom = 12

// Switchover reads the tags of a volume, or of a snapshot of one. A copy of them is as true as the original.
func (t Tags) Switchover() (s Switchover) {
	words := strings.Fields(t[TagSwitchover])
	if len(words) < 2 {
		return s
	}
	at, err := time.Parse(time.RFC3339Nano, words[0])
	if err != nil {
		return s
	}
	for _, key := range words[2:] {
		s.From = append(s.From, MountKey(key))
	}
	s.At, s.dirHash = at, words[1]
	return s
}

// Tags returns the tag that records the switchover, unless that is the zero value.
func (s Switchover) Tags() Tags {
	if s.At.IsZero() {
		return nil
	}
	var keys []string
	for _, key := range s.From {
		if key != "" && len(keys) < maxSwitchedFrom && !slices.Contains(keys, string(key)) {
			keys = append(keys, string(key))
		}
	}
	return Tags{TagSwitchover: strings.Join(append([]string{s.At.UTC().Format(time.RFC3339Nano), s.dirHash}, keys...), " ")}
}

// A SwitchoverTag is the value of [TagSwitchover].
type SwitchoverTag string

// Tag is empty for the zero value.
func (s Switchover) Tag() SwitchoverTag { return SwitchoverTag(s.Tags()[TagSwitchover]) }

// LeftVolume reports whether the switchover was from this very volume, or from one that it has replaced. That is recorded where both match one name or pool.
func (s Switchover) LeftVolume(v Volume) bool {
	return slices.ContainsFunc(append(v.Predecessors(), v.ID), func(id ID) bool { return slices.Contains(s.From, KeyOfVolume(id)) })
}

// Left reports whether the switchover was from this mount.
func (s Switchover) Left(m LastMount) bool { return slices.Contains(s.From, m.Key()) }
