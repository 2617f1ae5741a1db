package volume

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// Shape is a volume's type, size and performance. A zero field is left to its
// default in a [Spec], and left as it is in a change.
type Shape struct {
	Type       Type
	Size       GiB
	IOPS       IOPS
	Throughput MiBps
}

// Shape returns the volume's type, size and performance.
func (v Volume) Shape() Shape {
	return Shape{Type: v.Type, Size: v.Size, IOPS: v.IOPS, Throughput: v.Throughput}
}

// Lacks returns the parts of want that s does not meet. A larger size meets a
// smaller one, because volumes only grow.
func (s Shape) Lacks(want Shape) Shape {
	var lack Shape
	if want.Type != s.Type {
		lack.Type = want.Type
	}
	if want.Size > s.Size {
		lack.Size = want.Size
	}
	if want.IOPS != s.IOPS {
		lack.IOPS = want.IOPS
	}
	if want.Throughput != s.Throughput {
		lack.Throughput = want.Throughput
	}
	return lack
}

// Meets reports whether s is all that want asks for.
func (s Shape) Meets(want Shape) bool { return s.Lacks(want) == Shape{} }

func (s Shape) String() string {
	var parts []string
	if s.Size != 0 {
		parts = append(parts, s.Size.String())
	}
	if s.Type != "" {
		parts = append(parts, string(s.Type))
	}
	if s.IOPS != 0 {
		parts = append(parts, fmt.Sprintf("%d IOPS", s.IOPS))
	}
	if s.Throughput != 0 {
		parts = append(parts, fmt.Sprintf("%d MiB/s", s.Throughput))
	}
	return strings.Join(parts, ", ")
}

// Validate checks the fields that are set against the type's limits.
// EC2 alone judges a type that is newer than Berth.
func (s Shape) Validate() error {
	l, known := s.Type.Limits()
	switch {
	case !known:
		return nil
	case s.Size != 0 && !l.Size.Has(s.Size):
		return problem.Invalid.Wrap(SizeError{fmt.Errorf("a size of %s is out of range for %s", s.Size, s.Type)}).
			Remedyf("ask for %d to %s", l.Size.Min, l.Size.Max)
	case s.IOPS != 0 && l.IOPS.Max == 0:
		return problem.Invalid.Errorf("IOPS cannot be set on %s", s.Type).Remedyf("leave IOPS out, or use gp3, io1 or io2")
	case s.IOPS != 0 && !l.IOPS.Has(s.IOPS):
		return problem.Invalid.Errorf("%d IOPS is out of range for %s", s.IOPS, s.Type).
			Remedyf("ask for %d to %d", l.IOPS.Min, l.IOPS.Max)
	case s.IOPS > l.IOPS.Min && s.Size != 0 && l.IOPSPerGiB != 0 && int64(s.IOPS) > int64(s.Size)*int64(l.IOPSPerGiB):
		return problem.Invalid.Errorf("%d IOPS is too much for %s of %s, which allows %d per GiB", s.IOPS, s.Size, s.Type, l.IOPSPerGiB).
			Remedyf("ask for fewer IOPS, or for at least %s", GiB((s.IOPS-1)/l.IOPSPerGiB+1))
	case s.Throughput != 0 && l.Throughput.Max == 0:
		return problem.Invalid.Errorf("throughput cannot be set on %s", s.Type).Remedyf("leave throughput out, or use gp3")
	case s.Throughput != 0 && !l.Throughput.Has(s.Throughput):
		return problem.Invalid.Errorf("a throughput of %d MiB/s is out of range for %s", s.Throughput, s.Type).
			Remedyf("ask for %d to %d", l.Throughput.Min, l.Throughput.Max)
	}
	return nil
}

// Spec describes a volume to create.
type Spec struct {
	Shape
	Placement

	// Name identifies the request: one name never yields two live volumes.
	Name string
	// NameTag is the tag that holds Name: [TagName] unless set.
	NameTag string
	// ForFilesystem says that the volume is made to hold a file system.
	ForFilesystem bool
	// ForRawUse overrides ForFilesystem, where the volume is made by a mount that never formats.
	ForRawUse bool
	// Filesystem is the type that its first mount is to make. It implies ForFilesystem.
	Filesystem string

	Encrypted          bool
	Key                Key // implies Encrypted
	MultiAttach        bool
	Source             Source
	InitializationRate MiBps // how fast a restore loads its blocks
	Tags               Tags

	// Mount is the mount that the volume is made for, if any.
	Mount LastMount
	// Ancestors are the [Snapshot.Lineage] of the source. A create fills them in.
	Ancestors []ID
	// Predecessors are the volumes whose place the new one takes, the latest first.
	Predecessors []ID
}

// NameKey returns the key of the tag that holds the name.
func (s Spec) NameKey() string { return cmp.Or(s.NameTag, TagName) }

// AllTags returns the tags that the volume is created with.
func (s Spec) AllTags() Tags {
	tags := s.Tags.With(s.NameKey(), s.Name)
	if s.NameKey() != TagCSIVolumeName {
		tags[TagCreatedBy] = "berth"
		if strings.Contains(string(s.Key), "alias/") {
			tags[TagKeyAlias] = string(s.Key)
		}
	}
	if s.Filesystem != "" {
		tags[TagFilesystem] = s.Filesystem
	}
	switch {
	case !s.Source.IsBlank():
	case s.ForRawUse:
		tags[TagCreatedFor] = string(PurposeBlock)
	case s.ForFilesystem || s.Filesystem != "":
		tags[TagCreatedFor] = string(PurposeFilesystem)
	}
	tags = tags.Changed(lineageTags(TagReplaces, s.Source.Snapshot, s.Predecessors), nil)
	if s.NameKey() == TagName {
		tags = tags.WithIfRoom(Tags{TagCreatedAs: s.Name})
	}
	return tags.WithIfRoom(s.Mount.Tags()).WithIfRoom(lineageTags(TagRestoredFrom, s.Source.Snapshot, s.Ancestors))
}

var initializationRates = Range[MiBps]{100, 300}

// Validate finds what EC2 would refuse, before anything is sent.
func (s Spec) Validate() error {
	shape := s.Shape
	shape.Type = cmp.Or(s.Type, DefaultType)
	if err := cmp.Or(ValidateName(s.Name), shape.Validate(), s.AllTags().Validate()); err != nil {
		return err
	}
	l, known := shape.Type.Limits()
	switch tagged, ok := s.Tags[s.NameKey()]; {
	case s.NameKey() == TagName && looksLikeID(s.Name):
		return problem.Invalid.Errorf("the name %q would be read as a volume ID", s.Name).Remedyf("choose a name that does not start with vol-")
	case ok && tagged != s.Name:
		return problem.Invalid.Errorf("the tag %s=%q differs from the name %q", s.NameKey(), tagged, s.Name).Remedyf("leave that tag out")
	case s.Size == 0 && s.Source.IsBlank():
		return problem.Invalid.Errorf("a blank volume needs a size").Remedyf("give one, such as 10GiB")
	case s.Filesystem != "" && !s.Source.IsBlank():
		return problem.Invalid.Errorf("a restore has its snapshot's file system").Remedyf("leave out %s", problem.Setting("fs"))
	case l.NeedsIOPS && s.IOPS == 0:
		return problem.Invalid.Errorf("%s has no default IOPS", shape.Type).Remedyf("ask for %d to %d IOPS", l.IOPS.Min, l.IOPS.Max)
	case s.MultiAttach && known && !l.MultiAttach:
		return problem.Invalid.Errorf("%s does not support Multi-Attach", shape.Type).Remedyf("use io2")
	case s.InitializationRate != 0 && !initializationRates.Has(s.InitializationRate):
		return problem.Invalid.Errorf("an initialization rate of %d MiB/s is out of range", s.InitializationRate).
			Remedyf("ask for %d to %d", initializationRates.Min, initializationRates.Max)
	}
	return nil
}
