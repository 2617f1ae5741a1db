package volume

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// A snapshot outlives its volume, so its tags say what the volume was. All are given at
// creation, which every IAM policy allows and no kill can interrupt.
const (
	// TagShapePrefix and a volume's ID make the key of the tag that holds what EC2 does not keep of that volume.
	TagShapePrefix = "berth:shape:"
	// TagVolumePrefix and a key make the key of a volume's tag that would mean something else on its snapshot.
	TagVolumePrefix = "berth:volume:"
	// TagAdded lists the keys that a snapshot was given, and that its volume did not have.
	TagAdded = "berth:added"
	// TagGroup holds a member's [GroupID], and TagGroupName the group's name.
	TagGroup     = "berth:group"
	TagGroupName = "berth:group-name"
	// TagClusterGroup marks the members of a Kubernetes VolumeGroupSnapshot.
	TagClusterGroup = "berth:volume-group-snapshot"
	// TagKeep holds the retention under which a snapshot was taken. No snapshot without it is ever pruned.
	TagKeep = "berth:keep"
)

// isSnapshotsOwn reports whether a key is one that Berth gives only to snapshots.
func isSnapshotsOwn(key string) bool {
	keys := []string{TagSnapshotOf, TagSnapshotOfName, TagAdded, TagGroup, TagGroupName, TagClusterGroup, TagKeep, TagProof, TagCopyAhead, TagAttempt}
	return slices.Contains(keys, key) || strings.HasPrefix(key, TagShapePrefix) || strings.HasPrefix(key, TagVolumePrefix)
}

// CheckGivenToSnapshot refuses a tag that Berth alone writes, since it decides what is restored together and what is pruned.
func (t Tags) CheckGivenToSnapshot() error {
	for _, key := range t.Keys() {
		if slices.Contains([]string{TagAdded, TagAttempt, TagCopyAhead, TagGroup, TagGroupName, TagKeep}, key) || strings.HasPrefix(key, TagShapePrefix) {
			return problem.Invalid.Errorf("the tag key %q is reserved for Berth", key).Remedyf("choose another key")
		}
	}
	return nil
}

// outlivesVolume reports whether a volume's tag still means something once the volume has gone.
func outlivesVolume(key string) bool {
	passing := []string{TagFence, TagPending, TagReplacedBy, TagCreatedBy, TagCreatedFor, TagCSISnapshotName}
	return !slices.Contains(passing, key) && !isSnapshotsOwn(key) && !strings.HasPrefix(key, "aws:")
}

// SnapshotTags returns the tags of a snapshot of the volume: the given ones, Berth's marks, and the volume's own, by which
// a claim finds the snapshot. Those that only serve [Snapshot.Original] are added while there is room.
// It also returns the keys of the volume's tags that Berth cannot write.
func (v Volume) SnapshotTags(given Tags) (tags Tags, left []string) {
	tags, optional, left := v.snapshotTags(given)
	for _, further := range optional {
		tags = tags.WithIfRoom(further)
	}
	return tags, left
}

// snapshotTags returns the tags that a snapshot must have, and those that it should, the most useful first.
func (v Volume) snapshotTags(given Tags) (required Tags, optional []Tags, left []string) {
	required = given.With(TagCreatedBy, "berth")
	if of := v.snapshotOf(); of != "" {
		required[TagSnapshotOf] = of
		if v.Name() != "" && v.Name() != of {
			required[TagSnapshotOfName] = v.Name()
		}
	}
	for _, key := range v.UserTags().Keys() {
		if _, set := required[key]; set {
			continue
		}
		if (Tags{key: v.Tags[key]}).Validate() == nil {
			required[key] = v.Tags[key]
		} else {
			left = append(left, key)
		}
	}
	if _, pruned := given[TagKeep]; pruned { // a retention counts only beside the shape
		maps.Copy(required, v.shapeTag())
	}
	optional = append(v.historyTags(), v.shapeTag(), addedTag(given, v))
	for _, key := range v.Tags.Keys() {
		value, has := required[key]
		isTold := has && value == v.Tags[key] || key == TagName && v.Name() != v.Tags[TagClaim] || slices.Contains(historyKeys, key)
		if aside := (Tags{TagVolumePrefix + key: v.Tags[key]}); !isTold && outlivesVolume(key) && aside.Validate() == nil {
			optional = append(optional, aside)
		}
	}
	return required, optional, left
}

// SuccessorsSnapshots picks at least those that Berth has taken of a volume that replaced this one, under the same claim or name.
func (v Volume) SuccessorsSnapshots() SnapshotSelector {
	selector := SnapshotSelector{TagKeys: []string{TagReplaces}}
	if of := v.snapshotOf(); of != "" {
		selector.Tags = Tags{TagSnapshotOf: of}
	}
	return selector
}

func (v Volume) snapshotOf() string { return cmp.Or(v.Tags[TagClaim], v.Name()) }

var historyKeys = []string{TagMountedBy, TagMountedOn, TagMountedAs, TagMountedPartition, TagMountedSince, TagMountedWith, TagSwitchover, TagRestoredFrom, TagReplaces}

// historyTags returns the volume's last mount and lineage, unless a backup tool has only copied them from another volume.
func (v Volume) historyTags() []Tags {
	if v.IsRetired() { // no claim or name may take its snapshot for its own
		return []Tags{{TagReplacedBy: string(v.Successor())}}
	} else if v.IsPending() {
		return []Tags{{TagPending: v.Tags[TagPending]}}
	}
	history := []Tags{v.Tags.LastMount().Tags(), v.Tags.Switchover().Tags()}
	if since := v.MountedSince(); !since.IsZero() {
		history = append(history, v.Tags.LastMount().TagsFor(v.ID, since))
	}
	if len(v.Ancestors()) > 0 {
		history = append(history, Tags{TagRestoredFrom: v.Tags[TagRestoredFrom]})
	}
	if len(v.Predecessors()) > 0 {
		history = append(history, Tags{TagReplaces: v.Tags[TagReplaces]})
	}
	if with := v.Tags[TagMountedWith]; with != "" {
		history = append(history, Tags{TagMountedWith: with})
	}
	return history
}

// In [TagAdded] a space parts the keys.
var (
	escapeKey   = strings.NewReplacer("%", "%25", " ", "%20")
	unescapeKey = strings.NewReplacer("%25", "%", "%20", " ")
)

// addedTag lists the given keys that the volume lacks, as far as one value holds them.
func addedTag(given Tags, v Volume) Tags {
	var tag Tags
	for _, key := range (Volume{Tags: given}).UserTags().Keys() {
		longer := Tags{TagAdded: strings.TrimPrefix(tag[TagAdded]+" "+escapeKey.Replace(key), " ")}
		if _, has := v.Tags[key]; !has && longer.Validate() == nil {
			tag = longer
		}
	}
	return tag
}

func (t Tags) addedKeys() (keys []string) {
	for key := range strings.SplitSeq(t[TagAdded], " ") {
		keys = append(keys, unescapeKey.Replace(key))
	}
	return keys
}

// shapeTag holds words of the form NAME=VALUE. A reader passes over those that it does not know.
func (v Volume) shapeTag() Tags {
	var words []string
	add := func(name, value string, isSet bool) {
		if isSet {
			words = append(words, name+"="+value)
		}
	}
	add("zone", string(v.Zone), v.Zone != "")
	add("type", string(v.Type), v.Type != "")
	add("iops", strconv.Itoa(int(v.IOPS)), v.IOPS != 0)
	add("throughput", strconv.Itoa(int(v.Throughput)), v.Throughput != 0)
	add("multi-attach", "true", v.MultiAttach)
	add("created", v.Created.UTC().Format(time.RFC3339Nano), !v.Created.IsZero())
	add("source", v.Source.String(), !v.Source.IsBlank())
	add("written-on", string(v.WrittenOn), v.WrittenOn != "")
	add("detached", "true", v.IsRetired() && v.IsFree())
	return Tags{TagShapePrefix + string(v.ID): strings.Join(words, " ")}
}

// withShape returns the volume with what the value of a shape tag tells.
func (v Volume) withShape(value string) Volume {
	number := func(text string) int32 {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return 0
		}
		return int32(max(n, 0))
	}
	for word := range strings.FieldsSeq(value) {
		switch name, text, _ := strings.Cut(word, "="); name {
		case "zone":
			v.Zone = Zone(text)
		case "type":
			v.Type = Type(text)
		case "iops":
			v.IOPS = IOPS(number(text))
		case "throughput":
			v.Throughput = MiBps(number(text))
		case "multi-attach":
			v.MultiAttach = text == "true"
		case "created":
			v.Created, _ = time.Parse(time.RFC3339Nano, text) // a time that cannot be read is none
		case "written-on":
			v.WrittenOn = DirKey(text)
		case "source":
			v.Source.Snapshot, _ = ParseSnapshotID(text) // it is one or the other
			v.Source.Volume, _ = ParseID(text)
		}
	}
	return v
}

// HasFinalData reports whether Berth took the snapshot of a retired volume that no instance could still be writing to.
func (s Snapshot) HasFinalData() bool {
	return slices.Contains(strings.Fields(s.Tags[TagShapePrefix+string(s.Volume)]), "detached=true")
}

// IsBerths reports whether Berth took the snapshot and noted its shape. A tag that
// a backup tool has passed on through a restore names another volume.
func (s Snapshot) IsBerths() bool {
	_, has := s.Tags[TagShapePrefix+string(s.Volume)]
	return has
}

// shapedVolumes returns the volumes whose shapes the tags hold.
func (t Tags) shapedVolumes() (ids []ID) {
	for _, key := range t.Keys() {
		if id, ok := strings.CutPrefix(key, TagShapePrefix); ok {
			ids = append(ids, ID(id))
		}
	}
	return ids
}

// CopiedVolumes returns, for a copy of a snapshot, those that its tags say the original was of.
func (s Snapshot) CopiedVolumes() []ID {
	if !s.IsCopy() {
		return nil
	}
	return s.Tags.shapedVolumes()
}

// Original returns the volume as it was when the snapshot was taken, as far as the tags
// tell. Its zone, type and speed are zero unless Berth noted them.
func (s Snapshot) Original() Volume {
	v := Volume{ID: s.Volume, Size: s.Size, Encrypted: s.Encrypted, Key: s.Key, Tags: s.originalTags()}
	switch shaped := s.Tags.shapedVolumes(); {
	case s.IsBerths():
		return v.withShape(s.Tags[TagShapePrefix+string(s.Volume)])
	case s.IsCopy() && len(shaped) == 1:
		return v.withShape(s.Tags[TagShapePrefix+string(shaped[0])])
	}
	v.Source.Snapshot, _ = parseLineage(cmp.Or(v.Tags[TagReplaces], v.Tags[TagRestoredFrom]))
	return v
}

func (s Snapshot) originalTags() Tags {
	tags := s.Tags.Changed(nil, s.Tags.addedKeys())
	maps.DeleteFunc(tags, func(key, _ string) bool { return !outlivesVolume(key) })
	of, name := s.Tags[TagSnapshotOf], s.Tags[TagSnapshotOfName]
	if s.HasOwnName() {
		delete(tags, TagName)
	}
	if name != "" {
		tags[TagName], tags[TagClaim] = name, of
	} else if of != "" && of != s.Tags[TagVolumePrefix+TagClaim] {
		tags[TagName] = of
	}
	for key, value := range s.Tags {
		if own, ok := strings.CutPrefix(key, TagVolumePrefix); ok {
			tags[own] = value
		}
	}
	return tags
}

// HasOwnName reports whether the snapshot's name is known not to be a copy of its volume's.
func (s Snapshot) HasOwnName() bool {
	return s.IsBerths() || s.VolumeName() != "" || s.Tags[TagCSISnapshotName] != "" || s.Volume != "" && strings.HasPrefix(s.Name(), string(s.Volume))
}

// IsOfVolumeNamed reports whether the tags say that the snapshot's volume had this name.
func (s Snapshot) IsOfVolumeNamed(name string) bool {
	return s.VolumeName() == name || !s.HasOwnName() && s.Name() == name
}
