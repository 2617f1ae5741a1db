package stale

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// CheckNotRestoredAlone is for a restore that is to serve on a directory. It fails if the snapshot was taken of that
// directory in a group, and another volume of the group is still in service with later data. The caller adds the remedy.
func CheckNotRestoredAlone(ctx context.Context, cloud *provision.Service, source volume.Snapshot, q volume.Query, dir string, instance volume.InstanceID) error {
	if source.Group() == "" || source.Tags.LastMount().On != dir || q.ID == "" && !source.IsBackupOf(q) {
		return nil
	}
	members, err := cloud.SnapshotsInGroup(ctx, source.Group())
	for _, member := range members {
		if member.ID == source.ID {
			continue
		}
		other, err := inPlaceOf(ctx, cloud, member.Volume)
		if problem.NotFound.Ignore(err) != nil {
			return err
		} else if err != nil || !other.MayHaveServed() || other.Name() != member.Original().Name() {
			continue
		}
		if other.Source.Snapshot == member.ID { // it is restored along with this one, unless an earlier instance has had it
			if self, err := cloud.Instance(ctx, instance); err != nil {
				return err
			} else if !other.MountedSince().Before(self.Launched) {
				continue
			}
		}
		return problem.Refused.Errorf("%s is one of a group of snapshots, and the group's volume %s, which was last on %q, has later data", source.ID, other.ID, other.Tags.LastMount().On)
	}
	return ebs.IgnoreIAMDenial(err)
}

// inPlaceOf returns a volume or its latest successor, also if the retired ones have been deleted.
func inPlaceOf(ctx context.Context, cloud *provision.Service, id volume.ID) (volume.Volume, error) {
	v, missing := cloud.Latest(ctx, id)
	if problem.KindOf(missing) != problem.NotFound {
		return v, missing
	}
	successors, err := cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagReplaces}})
	for _, each := range successors {
		if slices.Contains(each.Predecessors(), id) && !each.IsRetired() && !each.IsPending() {
			return each, nil
		}
	}
	return v, cmp.Or(err, missing)
}

func checkConfirmedFitsGroup(ctx context.Context, cloud *provision.Service, m Match) (err error) {
	m.Record = Record{} // it has the volume as the host's own
	f := facts{Match: m}
	if f.isUnchosenCopy() {
		f.origin, err = ReadOrigin(ctx, cloud, f.Volume)
	}
	return cmp.Or(err, f.checkFitsGroup(ctx, cloud))
}

// checkFitsGroup is for a restore that nothing has mounted, and that berth restore has not made.
func (f facts) checkFitsGroup(ctx context.Context, cloud *provision.Service) error {
	source := f.origin.Snapshot
	if !f.isUnchosenCopy() || f.Volume.Attempt() != "" || f.IsReadOnly || f.IsMounted {
		return nil
	}
	err := CheckNotRestoredAlone(ctx, cloud, source, f.Query, f.Mount.On, f.Instance)
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	return problem.WithRemedy(err, "restore all of the group's volumes, with berth restore --from; or, to use this one alone, %s", AllowingInconsistent(f.Words.ToConfirm))
}

// AllowingInconsistent is given a remedy that ends in a command's flags.
func AllowingInconsistent(remedy string) string {
	return remedy + " --" + string(provision.SettingAllowInconsistent)
}
