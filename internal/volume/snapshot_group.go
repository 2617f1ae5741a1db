package volume

import (
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// A group is snapshots of several volumes at one instant. EC2 gives its members one set of tags
// from the request, and copies each volume's own. So a member's stored tags differ from a
// single snapshot's. This file hides that difference from the rest of Berth.

// GroupID names a group, as in group-0123456789abcdef. EC2 has no such ID, so Berth makes it up.
type GroupID string

// NewGroupID returns an ID that no other group has.
func NewGroupID() GroupID {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return GroupID(fmt.Sprintf("group-%x", random))
}

var groupIDSyntax = regexp.MustCompile(`^group-[0-9a-f]{16}$`)

// ParseGroupID reads a group's ID, ignoring letter case and outer spaces.
func ParseGroupID(text string) (GroupID, bool) {
	id := strings.ToLower(strings.TrimSpace(text))
	if !groupIDSyntax.MatchString(id) {
		return "", false
	}
	return GroupID(id), true
}

// Group returns the group that the snapshot is a member of, or "" if it is of none.
func (s Snapshot) Group() GroupID {
	if !s.IsBerths() {
		return ""
	}
	return GroupID(s.Tags[TagGroup])
}

// ClusterGroup is [Snapshot.Group] if Kubernetes has taken the group.
func (s Snapshot) ClusterGroup() GroupID {
	if s.Tags[TagClusterGroup] == "" {
		return ""
	}
	return s.Group()
}

// GroupVolumes returns the volumes that the snapshot's group was taken of, even if some members have since been deleted.
func (s Snapshot) GroupVolumes() []ID {
	if s.Group() == "" {
		return nil
	}
	return s.Tags.shapedVolumes()
}

// GroupSize returns how many members the snapshot's group was taken with, and 0 if it is of none.
func (s Snapshot) GroupSize() int { return len(s.GroupVolumes()) }

// WithTagsOfASingle gives a member, as EC2 describes it, the tags that a single snapshot of its volume
// would have, with the group's name as its own. It returns any other snapshot as it is.
func (s Snapshot) WithTagsOfASingle() Snapshot {
	if s.Group() == "" {
		return s
	}
	v, given := Volume{ID: s.Volume, Tags: Tags{}}.withShape(s.Tags[TagShapePrefix+string(s.Volume)]), Tags{}
	added := s.Tags.addedKeys()
	for key, value := range s.Tags {
		if isSnapshotsOwn(key) || slices.Contains(added, key) {
			given[key] = value
		} else {
			v.Tags[key] = value
		}
	}
	tags, optional, _ := v.snapshotTags(given.With(TagName, s.Tags[TagGroupName]))
	for _, further := range optional {
		maps.Copy(tags, further)
	}
	s.Tags = tags
	return s
}

// ForMembers returns further searches of the stored tags. They find the members
// that the selector picks only after [Snapshot.WithTagsOfASingle], and perhaps others.
func (s SnapshotSelector) ForMembers() []SnapshotSelector {
	derived := []string{TagName, TagSnapshotOf, TagSnapshotOfName, TagCreatedBy}
	rest := SnapshotSelector{Volume: s.Volume, Tags: s.Tags.Changed(nil, derived)}
	rest.TagKeys = slices.DeleteFunc(slices.Clone(s.TagKeys), func(key string) bool { return slices.Contains(derived, key) })
	if len(rest.Tags) == len(s.Tags) && len(rest.TagKeys) == len(s.TagKeys) {
		return nil
	}
	rest.TagKeys = append(rest.TagKeys, TagGroup)
	with := func(key, value string) SnapshotSelector {
		return SnapshotSelector{Volume: rest.Volume, Tags: rest.Tags.With(key, value), TagKeys: rest.TagKeys}
	}
	if name, ok := s.Tags[TagName]; ok {
		return []SnapshotSelector{with(TagGroupName, name)}
	} else if name, ok := s.Tags[TagSnapshotOfName]; ok {
		return []SnapshotSelector{with(TagName, name)}
	} else if of, ok := s.Tags[TagSnapshotOf]; ok {
		return []SnapshotSelector{with(TagName, of), with(TagClaim, of)}
	}
	return []SnapshotSelector{rest}
}

// GroupTags returns the tags with which to ask for a group. None but a given one repeats a key
// of a volume's, because AWS does not say what becomes of such a tag.
func GroupTags(id GroupID, name string, volumes []Volume, given Tags) (Tags, error) {
	given = given.Changed(nil, []string{TagName})
	tags := given.Changed(Tags{TagGroup: string(id), TagGroupName: name}, nil)
	for _, v := range volumes {
		if err := v.checkTagsForGroup(given, volumes); err != nil {
			return nil, err
		}
		maps.Copy(tags, v.shapeTag())
	}
	maps.Copy(tags, addedTag(given, volumes[0]))
	for _, v := range volumes {
		all := v.Tags.Changed(tags, nil)
		maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") }) // these do not count
		if err := all.CheckCount(); err != nil {
			return nil, problem.Invalid.Errorf("a member of a group needs its volume's tags, the group's, and one for each member; for %s, %w", v.ID, err).
				Remedyf("give fewer tags or volumes, or take some tags off the volume with berth modify --untag")
		}
	}
	return tags, tags.Validate()
}

func (v Volume) checkTagsForGroup(given Tags, group []Volume) error {
	for _, key := range v.Tags.Keys() {
		if isSnapshotsOwn(key) {
			return problem.Invalid.Errorf("%s has the tag %q, which belongs on a snapshot, and EC2 would copy it to the group", v.ID, key).
				Remedyf("take it off with berth modify --untag")
		}
		value, isGiven := given[key]
		if isGiven && slices.ContainsFunc(group, func(other Volume) bool { return !(Selector{Tags: Tags{key: value}}).MatchesTags(other.Tags) }) {
			return problem.Invalid.Errorf("%s already has the tag %q, and a member of a group keeps its volume's tags", v.ID, key).Remedyf("give the snapshots a tag with another key")
		}
	}
	return nil
}
