package volume

import (
	"slices"
)

// A Query is how a claim or a command asks for its volume: by an ID, by tags, or by both.
type Query struct {
	Selector

	ID ID
}

// Query returns what picks the volume that the reference means.
func (r Ref) Query() Query {
	if r.Name == "" {
		return Query{ID: r.ID}
	}
	return Query{Selector: Named(r.Name)}
}

// String lists what the query asks for. A [Digest] of it is stored in tags, so it must not change.
func (q Query) String() string {
	if q.ID != "" && q.Size() > 0 {
		return string(q.ID) + ", " + q.Selector.String()
	}
	return string(q.ID) + q.Selector.String()
}

// Size counts the tags and keys that the query asks for.
func (q Query) Size() int { return len(q.Tags) + len(q.TagKeys) }

// Matches reports whether the query picks the volume.
func (q Query) Matches(v Volume) bool { return (q.ID == "" || q.ID == v.ID) && q.MatchesTags(v.Tags) }

// Implies reports whether q is at least as strict as another query. An ID is stricter than any tags.
func (q Query) Implies(other Query) bool {
	if q.ID != "" || other.ID != "" {
		return other.ID == "" || q.ID == other.ID
	}
	lacks := func(key string) bool { _, has := q.Tags[key]; return !has && !slices.Contains(q.TagKeys, key) }
	return Selector{Tags: other.Tags}.MatchesTags(q.Tags) && !slices.ContainsFunc(other.TagKeys, lacks)
}

// NameToCreate returns the tag and the name under which the query's volume is created.
func (q Query) NameToCreate() (key, name string) {
	if name, named := q.Tags[TagName]; named && q.Size() == 1 {
		return TagName, name // as berth create would, so that it and a claim cannot make one each
	}
	return TagClaim, Digest(q)
}

// CreatesAs reports whether the query's volume is created under the given name.
func (q Query) CreatesAs(name string) bool {
	_, own := q.NameToCreate()
	return name == own
}

// Backups returns the ways in which a snapshot's tags can show that it has the query's data.
func (q Query) Backups() []SnapshotSelector {
	selectors := []SnapshotSelector{{Tags: q.Tags, TagKeys: q.TagKeys}, {Tags: Tags{TagMountedBy: Digest(q)}}}
	if key, name := q.NameToCreate(); key == TagClaim { // as berth snapshot marks them
		selectors = append(selectors, SnapshotSelector{Tags: Tags{TagSnapshotOf: name}})
	}
	if name, named := q.Tags[TagName]; named { // a snapshot has a name of its own
		selectors = append(selectors, SnapshotsOfName(name, q.Selector)...)
	}
	return selectors
}

// WereMountedBy reports whether the tags are of a volume that the query last had mounted, or of its snapshot.
func (t Tags) WereMountedBy(q Query) bool { return t.LastMount().By == Digest(q) }

// WereClaimedBy is also true of a volume that a claim created for the query.
func (t Tags) WereClaimedBy(q Query) bool { return q.CreatesAs(t[TagClaim]) || t.WereMountedBy(q) }

// Contradict reports whether a snapshot or a restore has another value for one of the wanted tags. Its name is its own.
func (t Tags) Contradict(wanted Tags) bool {
	return slices.ContainsFunc(wanted.Keys(), func(key string) bool {
		value, has := t[key]
		return has && value != wanted[key] && key != TagName
	})
}

// IsMarkedFor reports whether Berth's tags show that the snapshot is of a volume that the query created, names or has had mounted.
func (s Snapshot) IsMarkedFor(q Query) bool {
	of := s.Tags[TagSnapshotOf]
	return s.Tags.WereClaimedBy(q) || of != "" && (q.CreatesAs(of) || s.VolumeName() == q.Tags[TagName])
}

// IsBackupOf is also true of a snapshot that only has the query's tags.
func (s Snapshot) IsBackupOf(q Query) bool { return s.IsMarkedFor(q) || q.MatchesTags(s.Tags) }
