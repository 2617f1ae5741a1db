package stale

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A NewName is one under which berth mount is about to give a directory a new or an empty volume.
type NewName struct {
	Site
	Mount volume.LastMount
	Zone  volume.Zone
	// IsNewHost says that the host has no record of the directory.
	IsNewHost bool
}

// CheckNewName fails if the name looks like a typing mistake for, or an edit of, one that has had data on the directory. The caller adds the remedy.
func CheckNewName(ctx context.Context, cloud *provision.Service, n NewName) error {
	var e evidence
	var reads errgroup.Group
	reads.Go(func() (err error) { // a claim's tag may have variables in its directory, so no filter would find it
		e.volumes, err = cloud.Find(ctx, volume.Selector{TagKeys: []string{volume.TagMountedBy}})
		return err
	})
	reads.Go(func() (err error) {
		e.snapshots, err = cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: provision.LastMountedOn(n.Mount).Tags}, volume.SnapshotSelector{TagKeys: []string{volume.TagSnapshotOf}})
		return ebs.IgnoreIAMDenial(err)
	})
	err := reads.Wait()
	if err == nil {
		e.unused, err = n.unusedAmong(ctx, cloud, e.volumes, func(v volume.Volume) bool { return n.tieTo(v, true) != n.tieTo(v, false) })
	}
	return cmp.Or(n.judge(e), err)
}

func (n NewName) judge(e evidence) error {
	for _, v := range e.volumes {
		if tie := n.tieTo(v, v.IsFree() || slices.Contains(e.unused, v.ID)); tie != "" {
			return problem.Refused.Errorf("%q would be new, but %s", n.Name, tie)
		}
	}
	for _, s := range e.snapshots {
		was := s.LikelyVolumeName()
		if s.WasOn(n.Mount.On) && (provision.IsMistyped(was, n.Name) || was != n.Name && n.isOfGroup(s.Tags) && !volume.IsAnotherShard(was, n.Name)) {
			which := fmt.Sprintf("was named %q", was)
			if was == s.Original().Tags[volume.TagClaim] {
				which = "had no name"
			}
			return problem.Refused.Errorf("%q would be new, but %s is a snapshot of a volume that %s and was on %q", n.Name, s.ID, which, n.Mount.On)
		}
	}
	return nil
}

// tieTo says why a volume from the directory may be the one that is meant. It is empty if nothing suggests that.
func (n NewName) tieTo(v volume.Volume, isUnused bool) string {
	isAnotherShard, isWithinReach := volume.IsAnotherShard(v.Name(), n.Name), isUnused && v.IsIn(n.Zone) && !v.IsRetired()
	here, _ := v.AttachmentTo(n.Instance)
	last := v.Tags.LastMount()
	switch {
	case v.Name() == n.Name:
	case v.IsFree() && provision.HasMistypedWord(v.Name(), n.Name):
		return fmt.Sprintf("%s is named %q and was last on %q", v.ID, v.Name(), last.On)
	case !last.MayBeOn(n.Mount.On):
	case provision.IsMistyped(v.Name(), n.Name):
		return fmt.Sprintf("%s is named %q and was last on %q", v.ID, v.Name(), n.Mount.On)
	case last.Template != "" && isUnused && !isAnotherShard:
		return fmt.Sprintf("an agent's claim has had %s on %q, and nothing is using that", v.ID, n.Mount.On)
	case n.IsNewHost && here.State == volume.Attached && last.On == n.Mount.On:
		return fmt.Sprintf("%s, named %q, is attached here and was last on %q", v.ID, v.Name(), n.Mount.On)
	case n.isOfGroup(v.Tags) && (!isAnotherShard || isWithinReach):
		return fmt.Sprintf("this auto-scaling group has had %s, named %q, on %q", v.ID, v.Name(), n.Mount.On)
	case n.Mount.Group != "" && !instanceID.MatchString(n.Name) && v.IsFree() && !v.IsRetired() && !last.IsPlain && !isAnotherShard: // the group may have been renamed
		return fmt.Sprintf("a script has had %s, named %q, on %q, and nothing is using that", v.ID, v.Name(), n.Mount.On)
	case v.Attempt() != "" && isWithinReach && isAnotherShard && strings.Contains(n.Name, string(n.Zone)):
		return fmt.Sprintf("%s, named %q, was last on %q and has been moved to this zone", v.ID, v.Name(), n.Mount.On)
	}
	return ""
}

var instanceID = regexp.MustCompile(`[0-9a-f]{17}`)

// isOfGroup is false for a name that has an instance's ID, since that asks for a volume for each instance.
func (n NewName) isOfGroup(tags volume.Tags) bool {
	return tags.LastMount().IsOfSameGroup(n.Mount) && !instanceID.MatchString(n.Name)
}
