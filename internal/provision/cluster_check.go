package provision

import (
	"context"

	"github.com/berth-ebs/berth/internal/volume"
)

// CheckClass finds what [Cluster.CreateVolume] would refuse in a request, whatever its size and its place. It sends nothing.
func (c *Cluster) CheckClass(r ClusterVolumeRequest) error {
	limits, _ := r.Type.Limits()
	r.Name, r.Size = "pvc", limits.Size.Max // so that a ratio is refused only if no size would do
	spec := c.specFor(r)
	if spec.IOPS == 0 && limits.NeedsIOPS {
		spec.IOPS = limits.IOPS.Min // a claim's VolumeAttributesClass may give them
	}
	if _, fitted := assumedCeiling[spec.Type]; fitted && spec.IOPS != 0 {
		spec.IOPS = spec.ClampIOPS(limits.IOPS.Max, r.LiftIOPS)
	}
	return spec.Validate()
}

// CheckClone finds what [Cluster.CreateVolume] would refuse in making a clone of a volume, at its size. It only reads.
func (c *Cluster) CheckClone(ctx context.Context, r ClusterVolumeRequest, source volume.Volume) error {
	r.Source, r.Size = volume.Source{Volume: source.ID}, source.Size
	_, err := c.placeClone(ctx, r)
	return err
}
