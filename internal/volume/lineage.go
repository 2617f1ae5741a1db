package volume

import (
	"slices"
	"strings"
)

// EC2 forgets which volume a restore came from once the snapshot is deleted, so Berth notes that in a tag.

// maxAncestors is as many IDs as fit in a tag's value after a snapshot's.
const maxAncestors = 10

// Ancestors returns the volumes whose data a restore carries on, the nearest first. There are none
// unless Berth made the restore.
func (v Volume) Ancestors() []ID { return v.ownLineage(TagRestoredFrom) }

// ownLineage reads a tag, unless another tool has copied that from another volume. It then names
// another snapshot or, if the volume has been made again from the same one, comes with that volume's mount.
func (v Volume) ownLineage(key string) []ID {
	snapshot, ids := parseLineage(v.Tags[key])
	mounted, _, _ := strings.Cut(v.Tags[TagMountedSince], " ")
	if isAnothers := mounted != "" && ID(mounted) != v.ID && !strings.Contains(v.Tags[TagReplaces], mounted); snapshot != v.Source.Snapshot || isAnothers {
		return nil
	}
	return ids
}

// CopiedFrom returns the nearest ancestor whose place the volume has not taken, if there is one.
func (v Volume) CopiedFrom() ID {
	for _, id := range v.Ancestors() {
		if !slices.Contains(v.Predecessors(), id) {
			return id
		}
	}
	return ""
}

// Lineage returns the ancestors that a restore of the snapshot has. A copy of a snapshot does not tell its volume.
func (s Snapshot) Lineage() []ID {
	if s.Volume == "" || s.IsCopy() {
		return nil
	}
	_, ancestors := parseLineage(s.Tags[TagRestoredFrom])
	return append([]ID{s.Volume}, ancestors[:min(len(ancestors), maxAncestors-1)]...)
}

// parseLineage reads a tag's value that has a snapshot, and then volumes.
func parseLineage(value string) (snapshot SnapshotID, ancestors []ID) {
	first, rest, _ := strings.Cut(value, " ")
	for word := range strings.FieldsSeq(rest) {
		if id, err := ParseID(word); err == nil {
			ancestors = append(ancestors, id)
		}
	}
	return SnapshotID(first), ancestors
}

func lineageTags(key string, source SnapshotID, ancestors []ID) Tags {
	if len(ancestors) == 0 {
		return nil
	}
	value := string(source)
	for _, id := range ancestors[:min(len(ancestors), maxAncestors)] {
		value += " " + string(id)
	}
	return Tags{key: value}
}
