package stale

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// CheckBlankByID is for a blank volume that is asked for by its ID. Terraform passes such an ID on when it has
// replaced a volume. So this fails if the directory has had one that it may have replaced. The caller adds the remedy.
func CheckBlankByID(ctx context.Context, cloud *provision.Service, blank volume.Volume, mount volume.LastMount, instance volume.InstanceID) error {
	isClaim := mount.Template != ""
	isOfGroup := func(old volume.Volume) bool { return old.Tags.LastMount().IsOfSameGroup(mount) }
	onDir := provision.LastMountedOn(mount)
	volumes, err := cloud.Find(ctx, onDir)
	if err != nil {
		return err
	}
	unused, err := Site{instance, blank.Name()}.unusedAmong(ctx, cloud, volumes, func(v volume.Volume) bool { return isClaim || mayReplace(blank, v, mount) })
	if err != nil {
		return err
	}
	exists := map[volume.ID]bool{}
	for _, v := range volumes {
		for _, id := range append(v.Ancestors(), v.ID) {
			exists[id] = true
		}
		// A rolling replacement starts the new instance while the old one runs.
		if v.ID != blank.ID && (slices.Contains(unused, v.ID) || isOfGroup(v)) {
			return problem.Refused.Errorf("%s has no data, and would take the place of %s, which was last on %q", blank.ID, v.ID, mount.On)
		}
	}
	snapshots, err := cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: onDir.Tags})
	if lost := newest(snapshots, func(s volume.Snapshot) bool { return !exists[s.Volume] && mayReplace(blank, s.Original(), mount) }); lost.ID != "" {
		return problem.Refused.Errorf("%s has no data, and would take the place of %s, which was on %q and has the snapshot %s", blank.ID, lost.Volume, mount.On, lost.Describe())
	}
	return ebs.IgnoreIAMDenial(err)
}

// mayReplace reports whether a volume that is asked for by ID may have been made in place of another, which the directory has had.
func mayReplace(v, old volume.Volume, mount volume.LastMount) bool {
	isClaim := mount.Template != ""
	keepsItsTags := len(old.UserTags()) > 0 && volume.Selector{Tags: old.UserTags()}.MatchesTags(v.Tags)
	hasSameTags := old.Name() == v.Name() && (old.Name() != "" || len(old.UserTags()) == 0) || keepsItsTags && (isClaim || old.Name() == v.Name())
	return old.ID != v.ID && (old.Tags.LastMount().IsOfSameGroup(mount) || hasSameTags)
}
