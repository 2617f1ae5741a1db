package stale

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Site is an instance that is about to give a directory a volume.
type Site struct {
	Instance volume.InstanceID
	// Name is that volume's, if it has one.
	Name string
}

// IsUnused reports whether no other service needs a volume that the directory has had. That is so if it is free, or attached here, as Terraform
// does for a new instance, or on an instance that is going down. A rolling replacement starts the new instance while the old one runs, so it is
// also so in this auto-scaling group, unless the volume is another shard's.
func (s Site) IsUnused(ctx context.Context, cloud *provision.Service, v volume.Volume) (bool, error) {
	if _, isHere := v.AttachmentTo(s.Instance); v.IsFree() || isHere {
		return true, nil
	}
	holder, err := cloud.HolderOf(ctx, v.Attachments[0])
	if isAnotherShards := v.Name() != s.Name && volume.IsAnotherShard(v.Name(), s.Name); err != nil || holder.IsGoingDown() || holder.AutoScalingGroup() == "" || isAnotherShards {
		return holder.IsGoingDown(), err
	}
	self, err := cloud.Instance(ctx, s.Instance)
	return self.AutoScalingGroup() == holder.AutoScalingGroup(), ebs.IgnoreIAMDenial(err)
}

// unusedAmong asks about all the volumes that pass a test at once, so that they share calls.
func (s Site) unusedAmong(ctx context.Context, cloud *provision.Service, volumes []volume.Volume, test func(volume.Volume) bool) ([]volume.ID, error) {
	var reads errgroup.Group
	unused := make([]volume.ID, len(volumes))
	for i, v := range volumes {
		if test(v) {
			reads.Go(func() error {
				isUnused, err := s.IsUnused(ctx, cloud, v)
				if isUnused {
					unused[i] = v.ID
				}
				return err
			})
		}
	}
	err := reads.Wait()
	return slices.DeleteFunc(unused, func(id volume.ID) bool { return id == "" }), err
}
