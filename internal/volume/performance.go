package volume

import (
	"cmp"
	"math"
	"strconv"
)

// Performance is a volume's type and speed, as they are asked for. A zero field says nothing.
type Performance struct {
	Type       Type
	IOPS       IOPS
	IOPSPerGiB IOPS
	Throughput MiBps
	// KeepRatio has the IOPS follow IOPSPerGiB when the volume grows.
	KeepRatio Toggle
}

// A Toggle is a boolean that may not have been given.
type Toggle string

// The values of a toggle that was given.
const (
	On  Toggle = "true"
	Off Toggle = "false"
)

// Over returns p, with base's values where p is silent.
func (p Performance) Over(base Performance) Performance {
	if p.IOPS == 0 && p.IOPSPerGiB == 0 {
		p.IOPS, p.IOPSPerGiB = base.IOPS, base.IOPSPerGiB
	}
	p.Type = cmp.Or(p.Type, base.Type)
	p.Throughput = cmp.Or(p.Throughput, base.Throughput)
	p.KeepRatio = cmp.Or(p.KeepRatio, base.KeepRatio)
	return p
}

// Shape returns the shape of a new volume of this size.
func (p Performance) Shape(size GiB) Shape {
	return Shape{Type: p.Type, Size: size, IOPS: cmp.Or(p.IOPS, p.IOPSPerGiB.times(size)), Throughput: p.Throughput}
}

// RatioTags keep on the volume what a later resize must know.
func (p Performance) RatioTags() Tags {
	tags := Tags{}
	if p.KeepRatio != "" {
		tags[TagKeepRatio] = string(p.KeepRatio)
	}
	if p.IOPSPerGiB != 0 {
		tags[TagIOPSPerGiB] = strconv.Itoa(int(p.IOPSPerGiB))
	}
	return tags
}

func (perGiB IOPS) times(size GiB) IOPS {
	return IOPS(min(int64(perGiB)*min(int64(size), math.MaxInt32), math.MaxInt32))
}

// A Change asks for a larger size, another performance, or both.
type Change struct {
	Size GiB
	Performance
}

// Change returns the change that asks for the fields of s that are set.
func (s Shape) Change() Change {
	return Change{s.Size, Performance{Type: s.Type, IOPS: s.IOPS, Throughput: s.Throughput}}
}

// ShapeFor returns the fields of v to change. Unless IOPS are named, they follow the
// ratio of the change or of the volume's tags, if one of the two says to keep it.
func (c Change) ShapeFor(v Volume) Shape {
	want := Shape{Type: c.Type, Size: c.Size, IOPS: c.IOPS, Throughput: c.Throughput}
	tagged, _ := strconv.ParseInt(v.Tags[TagIOPSPerGiB], 10, 32) // no number, no ratio
	limits, _ := cmp.Or(c.Type, v.Type).Limits()
	if c.IOPS == 0 && limits.IOPS.Max != 0 && cmp.Or(c.KeepRatio, Toggle(v.Tags[TagKeepRatio])) == On {
		want.IOPS = cmp.Or(c.IOPSPerGiB, IOPS(max(tagged, 0))).times(max(c.Size, v.Size))
	}
	return want
}

// defaultIOPS is what EC2 gives a volume that changes to a type with settable IOPS, unless it is told.
const defaultIOPS IOPS = 3000

// IOPSToKeepAs returns the IOPS to ask for, so that a change of type neither slows the volume
// nor buys it IOPS that it did not have. It is zero where EC2's default does that.
func (v Volume) IOPSToKeepAs(t Type) IOPS {
	if limits, _ := t.Limits(); t == v.Type || limits.IOPS.Max == 0 || v.IOPS <= defaultIOPS && !limits.NeedsIOPS {
		return 0
	}
	return v.IOPS
}

// MayLowerIOPS reports whether the change says anything of the volume's IOPS. A ratio
// that is only in its tags never takes away IOPS that were added since.
func (c Change) MayLowerIOPS(v Volume) bool {
	return c.IOPS != 0 || c.IOPSPerGiB != 0 || cmp.Or(c.Type, v.Type) != v.Type
}

// ClampIOPS returns the IOPS nearest to the shape's that its size and the ceiling allow. Too few are raised to
// the type's least if that costs nothing, or with lift.
func (s Shape) ClampIOPS(ceiling IOPS, lift bool) IOPS {
	limits, _ := s.Type.Limits()
	if lift || !limits.NeedsIOPS {
		s.IOPS = max(s.IOPS, limits.IOPS.Min)
	}
	if limits.IOPSPerGiB != 0 {
		s.IOPS = min(s.IOPS, max(limits.IOPSPerGiB.times(s.Size), limits.IOPS.Min))
	}
	return min(s.IOPS, ceiling)
}
