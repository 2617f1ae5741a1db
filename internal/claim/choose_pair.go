package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// member returns the member to which a pair has bound this host, if any. A
// follower that already holds a volume binds its leader too.
func (w view) member() string {
	if w.claim.PairWith != "" {
		return w.leading
	}
	for _, p := range w.partners {
		if i := slices.IndexFunc(p.matches, w.holds); i >= 0 {
			return p.claim.Member(p.matches[i])
		}
	}
	return ""
}

// checkPaired fails if the host holds the two volumes of a pair, and they are of different members.
func (w view) checkPaired(held volume.Volume) error {
	own, other, member := w.claim.Member(held), w.claim.PairWith, w.leading
	for _, p := range w.partners {
		halves := keep(p.matches, w.holds)
		if member == "" && len(halves) > 0 && !slices.ContainsFunc(halves, func(half volume.Volume) bool { return p.claim.Member(half) == own }) {
			other, member = p.claim.Name, p.claim.Member(halves[0])
		}
	}
	if member != "" && member != own && !w.claim.Kops {
		return problem.Conflict.Errorf("this host holds %s of member %q, but the claim %q has member %q", held.ID, own, other, member).
			Remedyf("correct the volumes' tags, or detach the one that does not belong here")
	}
	return nil
}

// ofRightMember narrows the volumes to those of the member that this host is bound to.
func (w view) ofRightMember(volumes []volume.Volume) ([]volume.Volume, error) {
	member := w.member()
	if member == "" {
		return volumes, nil
	}
	right := slices.DeleteFunc(slices.Clone(volumes), func(v volume.Volume) bool { return w.claim.Member(v) != member })
	switch {
	case w.claim.Kops && !slices.ContainsFunc(right, func(v volume.Volume) bool { return !w.isCrossed(v) }):
		return volumes, nil // etcd-manager pairs nothing, so what its hosts leave free may be another member's
	case len(right) == 0:
		return nil, problem.NotFound.Errorf("no volume in %s that matches %s is of member %q", w.self.Zone, w.selector, member).
			Remedyf("create one, with that member in its tag %q", w.claim.MemberTag)
	}
	return right, nil
}

// isCrossed reports whether the volume's holder has a partner volume too, which
// must be another member's, and so is not about to let this one go.
func (w view) isCrossed(v volume.Volume) bool {
	return len(v.Attachments) > 0 && slices.ContainsFunc(w.partners, func(p partner) bool {
		return anyHeldBy(p.matches, v.Attachments[0].Instance)
	})
}

// blockingAttachment returns another instance's attachment that keeps this host from the
// volume. A host that has only the other half of a pair, or of a service, has a right to this half:
// were it taken, each host would wait for the other without end.
func (w view) blockingAttachment(v volume.Volume) (volume.Attachment, bool) {
	if len(v.Attachments) > 0 && v.Attachments[0].Instance != w.self.ID {
		return v.Attachments[0], true
	}
	for _, p := range w.partners {
		for _, half := range p.matches {
			if p.claim.Member(half) != w.claim.Member(v) || len(half.Attachments) == 0 || w.holds(half) {
				continue
			}
			if a := half.Attachments[0]; !anyHeldBy(w.matches, a.Instance) {
				return a, true
			}
		}
	}
	return w.restOfService, w.restOfService.Volume != ""
}

func anyHeldBy(volumes []volume.Volume, instance volume.InstanceID) bool {
	return slices.ContainsFunc(volumes, func(v volume.Volume) bool {
		_, attached := v.AttachmentTo(instance)
		return attached
	})
}

// snapshotOfMember returns a snapshot that shows that a blank volume's member is not new: one of its own, or of the other half of its pair.
func (r *Reconciler) snapshotOfMember(ctx context.Context, blank volume.Volume) (volume.Snapshot, error) {
	w := r.view
	if r.claim.MemberTag == "" || r.claim.Kops || w.selector.ID != "" {
		return volume.Snapshot{}, nil
	}
	for _, half := range append([]partner{{r.claim, w.selector, w.matches}}, w.partners...) {
		if half.selector.ID != "" {
			continue
		}
		if snapshot, err := r.findMemberSnapshot(ctx, half, r.claim.Member(blank)); snapshot.ID != "" || err != nil {
			return snapshot, err
		}
	}
	used, err := r.machine.Cloud.FindSnapshots(ctx, volume.SnapshotSelector{Tags: volume.Tags{volume.TagMountedBy: w.mount().By}})
	return volume.Newest(keep(used, func(s volume.Snapshot) bool { // its name may be a near miss
		return s.Volume != blank.ID && volume.Alike(r.claim.Member(volume.Volume{Tags: s.Tags}), r.claim.Member(blank))
	})), err
}

// createdTogetherWithin is how far apart the volumes of a new pair or pool can be created.
const createdTogetherWithin = time.Hour

// olderPartner returns the other volume of the pair, if that shows that the member is not new.
func (r *Reconciler) olderPartner(blank volume.Volume) volume.ID {
	for _, p := range r.view.partners {
		for _, other := range p.matches {
			if !r.claim.Kops && !p.claim.isScratch() && p.claim.Member(other) == r.claim.Member(blank) && r.isOlderHalf(p.claim, other, blank) {
				return other.ID
			}
		}
	}
	return ""
}

// isOlderHalf reports whether the volume of a partner claim was in use before the blank one came.
func (r *Reconciler) isOlderHalf(partner Claim, other, blank volume.Volume) bool {
	created, isLeader := cmp.Or(blank.Created, time.Now()), r.claim.PairWith == ""
	switch {
	case created.Sub(other.Created) > createdTogetherWithin:
		return true
	case isLeader && other.Tags[volume.TagClaim] != "" && other.Created.Before(created):
		return true // a follower creates its volume only once its leader has one
	case !other.Source.IsBlank():
		return !partner.hasSnapshotTags() // which may pick a seed
	}
	// One host formats both halves of a new member.
	return wasMounted(other) && r.store.get(partner.Key()).record.Formatted != other.ID
}
