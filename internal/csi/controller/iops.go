package controller

import (
	"context"
	"math"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// iopsAllowedEverywhere is under every place's ceiling, so it needs no question to EC2.
const iopsAllowedEverywhere volume.IOPS = 16000

// assumedCeiling applies where EC2 will not name its own.
var assumedCeiling = map[volume.Type]volume.IOPS{volume.GP3: 16000, volume.IO1: 64000, volume.IO2: 256000}

// shape works out the IOPS of a volume of this size.
func (p performance) shape(size volume.GiB) volume.Shape {
	shape := volume.Shape{Type: p.Type, Size: size, IOPS: p.IOPS, Throughput: p.Throughput}
	if p.IOPS == 0 {
		shape.IOPS = times(p.IOPSPerGiB, size)
	}
	return shape
}

func times(perGiB volume.IOPS, size volume.GiB) volume.IOPS {
	return volume.IOPS(min(int64(perGiB)*min(int64(size), math.MaxInt32), math.MaxInt32))
}

// fitIOPS brings a shape's IOPS within what its type and size allow in a place.
// EC2 is asked with the volume's own tags, since the IAM policy may demand any of them.
func fitIOPS(ctx context.Context, cloud *ebs.Client, shape volume.Shape, at volume.Placement, tags volume.Tags, lift bool) (volume.IOPS, error) {
	ceiling, capped := assumedCeiling[shape.Type]
	if !capped || shape.IOPS == 0 {
		return shape.IOPS, nil
	}
	if clampIOPS(shape, math.MaxInt32, lift) > iopsAllowedEverywhere {
		switch most, err := cloud.MaxIOPS(ctx, shape.Type, at, tags); {
		case err != nil:
			return 0, err
		case most != 0:
			ceiling = most
		}
	}
	fitted := clampIOPS(shape, ceiling, lift)
	if fitted != shape.IOPS {
		progress.Notef(ctx, "%s of %s cannot have %d IOPS, so it gets %d", shape.Size, shape.Type, shape.IOPS, fitted)
	}
	return fitted, nil
}

// clampIOPS gives the AWS driver's results, since a token replays only the same request.
func clampIOPS(shape volume.Shape, ceiling volume.IOPS, lift bool) volume.IOPS {
	limits, _ := shape.Type.Limits()
	iops := shape.IOPS
	if lift {
		iops = max(iops, limits.IOPS.Min)
	}
	if bySize := times(limits.IOPSPerGiB, shape.Size); bySize >= limits.IOPS.Min {
		iops = min(iops, bySize)
	}
	return min(iops, ceiling)
}
