package provision

import (
	"cmp"
	"context"
	"maps"
	"math"
	"strings"

	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// IOPSPolicy says what happens to IOPS that were asked for by number, and that the volume cannot have.
type IOPSPolicy int

// The policies. IOPS that follow from a ratio are always clamped.
const (
	RefuseIOPS IOPSPolicy = iota // and keep the volume's own through a change of type
	ClampIOPS                    // as the AWS driver does, which leaves those to EC2
)

// Modify changes a volume's size or performance, and returns once the change can be used.
// Every resize goes through here, so that IOPS follow the size alike for all.
func (s *Service) Modify(ctx context.Context, id volume.ID, change volume.Change, policy IOPSPolicy) (v volume.Volume, err error) {
	defer func() { err = s.explainDenial(ctx, id, err) }()
	if v, err = s.Volume(ctx, id); err != nil {
		return v, err
	}
	want := change.ShapeFor(v)
	if policy == RefuseIOPS && want.IOPS == 0 {
		want.IOPS = v.IOPSToKeepAs(want.Type)
	}
	if mayLower := change.MayLowerIOPS(v); (mayLower || want.IOPS > v.IOPS) && (change.IOPS == 0 || policy == ClampIOPS) {
		result := volume.Shape{Type: cmp.Or(want.Type, v.Type), Size: max(want.Size, v.Size), IOPS: want.IOPS}
		if want.IOPS, err = s.fitIOPS(ctx, result, v.Placement, v.Tags, true); err != nil {
			return v, err
		}
	}
	if want.IOPS <= v.IOPS && !change.MayLowerIOPS(v) {
		want.IOPS = 0
	}
	if want == (volume.Shape{}) {
		return v, nil
	}
	return s.ebs.Modify(ctx, id, want)
}

// iopsAllowedEverywhere is under every place's ceiling, so it needs no question to EC2.
const iopsAllowedEverywhere volume.IOPS = 16000

// assumedCeiling applies where EC2 will not name its own.
var assumedCeiling = map[volume.Type]volume.IOPS{volume.GP3: 16000, volume.GP3A: 80000, volume.IO1: 64000, volume.IO2: 256000, volume.IO2A: 256000}

// fitIOPS brings a shape's IOPS within what its type and size allow in a place.
// EC2 is asked with the volume's own tags, since the IAM policy may demand any of them.
func (s *Service) fitIOPS(ctx context.Context, shape volume.Shape, at volume.Placement, tags volume.Tags, lift bool) (volume.IOPS, error) {
	ceiling, capped := assumedCeiling[shape.Type]
	if !capped || shape.IOPS == 0 {
		return shape.IOPS, nil
	}
	if shape.ClampIOPS(math.MaxInt32, lift) > iopsAllowedEverywhere {
		tags = s.required.Changed(tags, nil)
		maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
		most, err := s.ebs.MaxIOPS(ctx, shape.Type, at, tags)
		if err != nil {
			return 0, err
		}
		ceiling = cmp.Or(most, ceiling)
	}
	fitted := shape.ClampIOPS(ceiling, lift)
	if fitted != shape.IOPS {
		progress.Notef(ctx, "%s of %s cannot have %d IOPS, so it gets %d", shape.Size, shape.Type, shape.IOPS, fitted)
	}
	return fitted, nil
}
