package volume

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// LastMount is what a volume's tags say of the claim, or the berth mount, that last had it.
// It does for a new host what the old one's records did. The zero value says nothing.
type LastMount struct {
	// By is the [Digest] of what selected the volume.
	By string
	// On is the directory, with any variables as they were written.
	On string
	// Template is the [Digest] of a claim's selector as it was written, and Group its instance's auto-scaling group.
	// Shards share the first and not the second, and an edit changes the first and not the second.
	Template, Group string
	// Partition is zero for a whole disk.
	Partition int
	// IsPlain is set for a berth mount that neither created nor formatted the volume. It may have been a service's, or only a look.
	IsPlain bool
}

// Is reports whether two mounts have the same selector and directory.
func (m LastMount) Is(other LastMount) bool { return m.By == other.By && m.On == other.On }

// MountBy describes a mount of the volume that a selector picks.
func MountBy(selector fmt.Stringer, dir string) LastMount {
	return LastMount{By: Digest(selector), On: fmt.Sprintf("%.*s", MaxTagValueLength, dir)}
}

// FromTemplate returns the mount as that of a claim, on the given instance.
func (m LastMount) FromTemplate(template fmt.Stringer, self Instance) LastMount {
	m.Template = Digest(template)
	return m.OnInstance(self)
}

// OnInstance returns the mount with the instance's auto-scaling group.
func (m LastMount) OnInstance(self Instance) LastMount {
	if m.Group = fmt.Sprintf("%.200s", self.AutoScalingGroup()); !IsText(m.Group) {
		m.Group = ""
	}
	return m
}

// AutoScalingGroup names the instance's, if it is in one. CloudFormation gives a group a new name
// whenever it replaces it, so such a group goes by its stack and its name in the template.
func (i Instance) AutoScalingGroup() string {
	name, stack, resource := i.Tags[TagAutoScalingGroup], i.Tags["aws:cloudformation:stack-name"], i.Tags["aws:cloudformation:logical-id"]
	if name != "" && stack != "" && resource != "" {
		return stack + "/" + resource
	}
	return name
}

// Digest is a short name for a selector, which is the same on every host.
func Digest(selector fmt.Stringer) string {
	sum := sha256.Sum256([]byte(selector.String()))
	return hex.EncodeToString(sum[:12])
}

// A DirKey stands for a directory in a tag.
type DirKey string

// KeyOfDir returns a hash of the path.
func KeyOfDir(path string) DirKey { return DirKey(shortHash(path)) }

// noTemplate stands before the group of a script's mount.
const noTemplate = "-"

// plainSuffix ends [TagMountedSince] for a plain mount.
const plainSuffix = " plain"

// LastMount reads the tags of a volume, or of a snapshot of one.
func (t Tags) LastMount() LastMount {
	if t[TagMountedBy] == "" {
		return LastMount{}
	}
	template, group, _ := strings.Cut(t[TagMountedAs], " ")
	partition, _ := strconv.Atoi(t[TagMountedPartition]) // one that cannot be read is none
	return LastMount{
		By: t[TagMountedBy], On: t[TagMountedOn], Template: strings.TrimPrefix(template, noTemplate), Group: group, Partition: max(partition, 0),
		IsPlain: strings.HasSuffix(t[TagMountedSince], plainSuffix),
	}
}

// AsSeenFrom returns the volume without the tags of a plain mount on another directory. A look must neither vouch for a volume nor count against it.
func (v Volume) AsSeenFrom(dir string) Volume {
	if last := v.Tags.LastMount(); last.IsPlain && last.On != dir {
		return v.WithoutLastMount()
	}
	return v
}

// WithoutLastMount returns the volume as if nothing had mounted it.
func (v Volume) WithoutLastMount() Volume {
	v.Tags = v.Tags.Changed(nil, []string{TagMountedBy, TagMountedOn, TagMountedAs, TagMountedPartition, TagMountedSince})
	return v
}

// IsRetiredByHand reports whether a person has run the command of [Volume.HowToRetire] on a volume that had been mounted.
func (v Volume) IsRetiredByHand() bool {
	return v.Tags[TagMountedOn] != "" && v.Tags[TagMountedBy] == ""
}

// Tags returns the tags that record the mount. There are none if a tag cannot hold its directory.
func (m LastMount) Tags() Tags {
	if m.By == "" || !IsText(m.On) {
		return nil
	}
	tags := Tags{TagMountedBy: m.By, TagMountedOn: m.On}
	if m.Template+m.Group != "" {
		tags[TagMountedAs] = strings.TrimSpace(cmp.Or(m.Template, noTemplate) + " " + m.Group)
	}
	if m.Partition != 0 {
		tags[TagMountedPartition] = strconv.Itoa(m.Partition)
	}
	return tags
}

// TagsFor returns the tags that record the mount of an existing volume, as of a time.
func (m LastMount) TagsFor(id ID, since time.Time) Tags {
	value := fmt.Sprint(id, " ", since.UTC().Format(time.RFC3339Nano))
	if m.IsPlain {
		value += plainSuffix
	}
	return m.Tags().With(TagMountedSince, value)
}

// MountedSince returns when the volume's last mount first took it, or was last told to. It
// is zero if nothing tells, as when a backup tool has only copied the tags from another volume.
func (v Volume) MountedSince() time.Time {
	since := v.Tags.mountedSince(v.ID)
	if wasCreatedForIt := v.Source.IsBlank() || len(v.Ancestors()) > 0; since.IsZero() && wasCreatedForIt && v.Tags.LastMount().By != "" {
		return v.Created
	}
	return since
}

// HasBeenMounted reports whether the tags tell of a mount that has succeeded, and not only of the one that the volume was created for.
// That may be its predecessor's, if a move has passed the tag on.
func (v Volume) HasBeenMounted() bool {
	return slices.ContainsFunc(append(v.Predecessors(), v.ID), v.Tags.WereMountedAs)
}

// MayHaveServed is also true of a successor of one that had a mount, since a restore puts that on its directory without tagging it.
func (v Volume) MayHaveServed() bool {
	return v.HasBeenMounted() || v.Attempt() != "" && v.Tags.LastMount().By != ""
}

// WasInUseBefore reports whether the tags tell of a mount that began before a time.
func (v Volume) WasInUseBefore(t time.Time) bool {
	return v.HasBeenMounted() && v.MountedSince().Before(t)
}

// TagsCopiedFrom returns the volume whose mount the tags tell of, if another tool has copied them from that.
func (v Volume) TagsCopiedFrom() ID {
	if id, _, _ := strings.Cut(v.Tags[TagMountedSince], " "); ID(id) != v.ID && len(v.Ancestors()) == 0 {
		return ID(id)
	}
	return ""
}

// MountedSince is [Volume.MountedSince] of the snapshot's volume, if its tags tell.
func (s Snapshot) MountedSince() time.Time { return s.Tags.mountedSince(s.Volume) }

// WereMountedAs reports whether the tags tell of a mount of this very volume.
func (t Tags) WereMountedAs(id ID) bool { return !t.mountedSince(id).IsZero() }

func (t Tags) mountedSince(own ID) time.Time {
	id, text, _ := strings.Cut(t[TagMountedSince], " ")
	text, _, _ = strings.Cut(text, " ")
	since, err := time.Parse(time.RFC3339Nano, text)
	if err != nil || ID(id) != own || t.LastMount().By == "" {
		return time.Time{}
	}
	return since
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// HasVariables reports whether the directory may have been another for each volume or instance.
func (m LastMount) HasVariables() bool { return variable.MatchString(m.On) }

// MayBeOn reports whether the mount was on a directory, or could have been for some values of its variables.
func (m LastMount) MayBeOn(dir string) bool {
	literals := variable.Split(m.On, -1)
	if len(literals) == 1 {
		return m.On == dir
	}
	for i := range literals {
		literals[i] = regexp.QuoteMeta(literals[i])
	}
	matches, _ := regexp.MatchString("^"+strings.Join(literals, "[^/]+")+"$", dir) // a tag that is no text matches nothing
	return matches
}

// HadOtherPartition reports whether the mount had another partition on the same directory than is asked for now.
func (m LastMount) HadOtherPartition(asked LastMount) bool {
	return m.On == asked.On && m.Partition != 0 && asked.Partition != 0 && m.Partition != asked.Partition
}

// WasOn reports whether the snapshot's volume was last on a directory. Berth notes that on a snapshot that it takes there, even if the volume has no tags.
func (s Snapshot) WasOn(dir string) bool {
	return s.Tags.LastMount().On == dir || s.Original().WrittenOn == KeyOfDir(dir)
}

// IsOfSameGroup reports whether two mounts are known to be of one auto-scaling group.
func (m LastMount) IsOfSameGroup(other LastMount) bool {
	return m.Group != "" && m.Group == other.Group
}

// IsOfOtherGroup reports whether two mounts are known to be of different auto-scaling groups.
func (m LastMount) IsOfOtherGroup(other LastMount) bool {
	return m.Group != "" && other.Group != "" && m.Group != other.Group
}

// IsOutsideGroupOf reports whether the other mount is in an auto-scaling group, and this one is known not to have been in that.
func (m LastMount) IsOutsideGroupOf(other LastMount) bool {
	return m.By != "" && other.Group != "" && m.Group != other.Group
}

// IsOfGroupBeforeAnEdit reports whether the mount is of another's auto-scaling group, and was written neither as that nor as any beside it is.
func (m LastMount) IsOfGroupBeforeAnEdit(other LastMount, beside []LastMount) bool {
	isWrittenAlike := func(each LastMount) bool { return each.Template == m.Template }
	return m.IsOfSameGroup(other) && !isWrittenAlike(other) && !slices.ContainsFunc(beside, isWrittenAlike)
}

// IsUnrelatedTo reports whether two mounts share neither their selector nor their directory.
func (m LastMount) IsUnrelatedTo(other LastMount) bool {
	return m.By != "" && m.By != other.By && m.On != other.On
}

// HowToRetire returns the command after which no claim or name expects the volume.
func (v Volume) HowToRetire() string {
	command := "berth modify " + string(v.ID)
	for _, key := range []string{TagClaim, TagCreatedAs, TagMountedBy} {
		if v.Tags[key] != "" {
			command += " --untag " + key
		}
	}
	return command
}
