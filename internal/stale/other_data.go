package stale

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// FindOtherData is for a directory whose volume EC2 shows to be deleted. A service that is built anew has lost all of its volumes, so this
// returns the ID of any other that is older than the instance, or of its snapshot. Beside are the mounts of the host's other claims.
func FindOtherData(ctx context.Context, cloud *provision.Service, self volume.Instance, dir string, beside []volume.LastMount) (string, error) {
	mounted, err := cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedBy}})
	if err != nil {
		return "", err
	}
	for _, v := range mounted {
		last := v.Tags.LastMount()
		_, isHere := v.AttachmentTo(self.ID)
		isOfService := isHere && last.On != dir && !last.IsPlain || slices.ContainsFunc(beside, func(other volume.LastMount) bool { return other.By == last.By })
		if isOlder := v.HasBeenMounted() && v.Created.Before(self.Launched) || v.Replaces() != ""; isOfService && isOlder && !v.IsRetired() {
			return string(v.ID), nil
		}
	}
	for _, other := range beside {
		s, err := cloud.NewestSnapshot(ctx, volume.SnapshotSelector{Tags: provision.LastMountedBy(other).Tags})
		if s.ID != "" && s.Started.Before(self.Launched) {
			return string(s.ID), nil
		} else if err != nil {
			return "", ebs.IgnoreIAMDenial(err)
		}
	}
	return "", nil
}
