package filesystem

import (
	"fmt"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// PartitionedError is the cause of a refusal to use the whole of a disk that has a partition table.
type PartitionedError struct {
	Volume volume.ID
	Found  string
}

func (p PartitionedError) Error() string { return fmt.Sprintf("%s holds %s", p.Volume, p.Found) }

// BlankError is the cause of a refusal to format, under [Never], a disk whose contents would allow it.
// It may yet have data where it was not sampled.
type BlankError struct {
	Volume volume.ID
	Found  string
}

func (b BlankError) Error() string {
	return fmt.Sprintf("%s holds %s, and formatting is turned off", b.Volume, b.Found)
}

// FormatOptions is the part of a request that bears on formatting.
type FormatOptions struct {
	// Partition is 0 for the whole disk.
	Partition int
	Type      Type
	Policy    Policy
	ReadOnly  bool
}

// History is what this host remembers of a volume.
type History struct {
	HeldFilesystem bool
	// UsedRaw is set if its disk was there for others to write to, with no file system.
	UsedRaw bool
}

// Verdict is what must happen to a disk before it is mounted.
type Verdict string

// The verdicts.
const (
	Keep           Verdict = "keep"
	FormatNow      Verdict = "format"
	FormatIfProven Verdict = "format once it is proven never written"
)

// Decide is the format rule: history permits a format, and contents can only forbid it.
// The first case that fits decides. The caller checks that nothing is using the disk.
func Decide(c Contents, ev volume.Evidence, history History, options FormatOptions) (Verdict, error) {
	if c.Kind == Formatted && options.Type.Accepts(c.Type) {
		return Keep, nil
	}
	if err := forbid(c, ev, history, options); err != nil {
		return "", err
	}
	switch isNew := ev.Purpose == volume.PurposeFilesystem || ev.JustCreated; {
	case options.Policy == Never:
		return "", problem.Refused.Wrap(BlankError{ev.Volume, c.String()}).Remedyf("if it should get a file system, set %s to if-blank", SettingFormat)
	case options.ReadOnly:
		return "", problem.Refused.Errorf("%s holds %s, and a read-only mount never formats", ev.Volume, c).Remedyf("mount it writable once")
	case c.Kind == Unfinished, options.Policy == AssumeNew, isNew && !history.UsedRaw && options.Partition == 0: // whoever partitioned it has used it
		return FormatNow, nil
	}
	return FormatIfProven, nil
}

// forbid refuses a disk that is not as a new volume's would be. Where it can see
// a file system, or something that may hold one, it does not mention erasing.
func forbid(c Contents, ev volume.Evidence, history History, options FormatOptions) error {
	part := Part{ev.Volume, options.Partition}
	refuse := func(why, remedy string, args ...any) error {
		return problem.Refused.Errorf("%s holds %s%s", part, c, why).Remedyf(remedy, args...)
	}
	switch {
	case c.Kind == Formatted:
		return refuse(", not "+string(options.Type), "set %s to %s, or check that it is the right volume", SettingType, c.Type.MountedAs(""))
	case c.partitioned:
		return problem.Refused.Errorf("%w", PartitionedError{ev.Volume, c.Found}).Remedyf("set %s to the number of the one to mount", disk.SettingPartition)
	case c.Kind == Foreign:
		return refuse("", "%s", c.Advice)
	case c.Kind == Damaged:
		return refuse("", "take a snapshot, then %s", c.Advice)
	case ev.Origin == volume.OriginCopy && c.Kind != Unfinished:
		return refuse(", though it is a restore or a clone and should hold a file system", "check that its source is the right one; %s", part.HowToErase())
	case history.HeldFilesystem:
		return refuse(", though it held a file system when this host last mounted it", "restore it from a snapshot; %s", part.HowToErase())
	case ev.Encrypted == volume.Off && (c.Kind == Random || c.hasNoise):
		return RefuseData(part, "bytes that look random, though it is not an encrypted volume, so they may be encrypted or compressed data")
	case c.Kind != Zeros && c.Kind != Random && c.Kind != Unfinished:
		return RefuseData(part, c.String())
	}
	return nil
}

// Part is a volume, or one partition of it.
type Part struct {
	Volume    volume.ID
	Partition int
}

// PartOf returns the part that an open disk is.
func PartOf(d *disk.Disk) Part { return Part{d.Volume, d.Part.Number} }

func (p Part) String() string {
	if p.Partition == 0 {
		return string(p.Volume)
	}
	return fmt.Sprintf("partition %d of %s", p.Partition, p.Volume)
}

// RefuseData refuses to format a part that holds data with no signature, as described.
func RefuseData(p Part, found string) error {
	return problem.Refused.Errorf("%s holds %s", p, found).Remedyf("check that it is the right volume; %s", p.HowToErase())
}

// HowToErase returns the remedy for whoever wants none of what the part holds.
func (p Part) HowToErase() string {
	if p.Partition == 0 {
		return fmt.Sprintf("to erase it and start afresh, run `berth format %s`", p.Volume)
	}
	return fmt.Sprintf("to erase that partition and start afresh, run `berth format %s --partition %d`", p.Volume, p.Partition)
}
