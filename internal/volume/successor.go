package volume

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// A Target says how a successor differs from the volume that it replaces. A zero field carries the old value over.
type Target struct {
	Shape
	Zone      Zone
	Encrypted bool
	Key       Key
	Tags      Tags
}

// IsZero reports whether the target changes nothing.
func (t Target) IsZero() bool {
	return t.Shape == Shape{} && t.Zone == "" && !t.Encrypted && t.Key == "" && len(t.Tags) == 0
}

// SpecFor describes the successor of a volume, made from a snapshot. It has no name yet.
// Every setting is spelled out, since EC2's defaults are not the old volume's.
func (t Target) SpecFor(old Volume, source Snapshot) (Spec, error) {
	if least := max(old.Size, source.Size); t.Size != 0 && t.Size < least {
		return Spec{}, problem.Invalid.Errorf("%s has %s, and its successor cannot be smaller", old.ID, least).Remedyf("ask for at least that, or leave out %s", problem.Setting("size"))
	}
	if name, renames := t.Tags[TagName]; renames && name != old.Name() && old.Name() != "" {
		return Spec{}, problem.Invalid.Errorf("the successor of %s keeps its name", old.ID).Remedyf("rename it afterwards, with berth modify")
	}
	if was := source.Original(); source.IsOfRetired() && was.Zone != "" { // it goes back to that volume, as that was
		old.Placement, old.Encrypted, old.Key, old.Tags = was.Placement, was.Encrypted, was.Key, old.Tags.Changed(nil, []string{TagKeyAlias})
	}
	spec := Spec{
		Shape: t.shapeFor(old, max(t.Size, old.Size, source.Size)), Placement: Placement{Zone: cmp.Or(t.Zone, old.Zone)},
		Encrypted: t.Encrypted || old.Encrypted || source.Encrypted, Key: cmp.Or(t.Key, old.Key, source.Key), MultiAttach: old.MultiAttach,
		Source: Source{Snapshot: source.ID}, Predecessors: append([]ID{old.ID}, old.Predecessors()...), Tags: old.CarriedTags().Changed(t.Tags, nil),
	}
	if spec.Zone == old.Zone {
		spec.OutpostARN = old.OutpostARN
	}
	if t.Key != "" {
		delete(spec.Tags, TagKeyAlias)
	}
	return spec, nil
}

// shapeFor keeps the old volume's speed, as far as the new type allows.
func (t Target) shapeFor(old Volume, size GiB) Shape {
	shape := Shape{Type: cmp.Or(t.Type, old.Type), Size: size, IOPS: t.IOPS, Throughput: t.Throughput}
	limits, known := shape.Type.Limits()
	if shape.IOPS == 0 && (!known || limits.IOPS.Max != 0) {
		shape.IOPS = max(old.IOPS, Change{Size: size}.ShapeFor(old).IOPS)
		if known && shape.IOPS != 0 {
			shape.IOPS = shape.ClampIOPS(limits.IOPS.Max, true)
		}
	}
	if shape.Throughput == 0 && (!known || limits.Throughput.Max != 0) {
		shape.Throughput = old.throughput()
	}
	return shape
}

// throughput is what EC2 reports or, for gp2, what AWS documents.
func (v Volume) throughput() MiBps {
	switch {
	case v.Type != GP2:
		return v.Throughput
	case v.Size > 170:
		return 250
	}
	return 128
}

// CarriedTags returns the tags that pass from a volume to its successor: all but AWS's, and those that tell of its own history.
func (v Volume) CarriedTags() Tags {
	own := []string{TagFence, TagPending, TagReplacedBy, TagReplaces, TagCreatedIn, TagRestoredFrom, TagMountedSince, TagCreatedFor}
	tags := v.Tags.Changed(nil, own)
	maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
	return tags
}

// IdentifyingKeys returns the keys by which a claim or a backup job could pick the volume, other than its name.
// They leave out [TagMountedBy], which picks nothing, and shows a new host that the claim has had data.
func (v Volume) IdentifyingKeys() []string {
	return v.CarriedTags().Changed(nil, []string{TagName, TagCreatedBy, TagKeyAlias, TagMountedBy}).Keys()
}

// RetiredName returns the name that tells a person what a retired volume was.
func (v Volume) RetiredName() string {
	suffix := fmt.Sprintf("(replaced by %s)", v.Successor())
	return strings.TrimSpace(fmt.Sprintf("%.200s %s", strings.TrimSpace(strings.TrimSuffix(v.Name(), suffix)), suffix))
}
