package claim

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// relationTo says whether one service writes to both claims' volumes, as far as the file tells.
func (c Claim) relationTo(other Claim) stale.Relation {
	sharesUnit := func(key func(host.Unit) string) bool {
		return slices.ContainsFunc(c.Units, func(own host.Unit) bool {
			return slices.ContainsFunc(other.Units, func(theirs host.Unit) bool { return key(own) == key(theirs) })
		})
	}
	isPair := c.PairWith == other.Name || other.PairWith == c.Name || c.PairWith != "" && c.PairWith == other.PairWith
	switch {
	case other.isScratch() || other.ReadOnly || c.ReadOnly:
		return stale.OtherService
	case isPair || sharesUnit(host.Unit.FullName):
		return stale.SameService
	case len(c.Units) > 0 && len(other.Units) > 0 && !sharesUnit(host.Unit.Prefix):
		return stale.OtherService
	}
	return stale.Unstated
}

// AreOfTwoServices reports whether two claims of one file have the volumes, and their units are all different.
func (m *Manager) AreOfTwoServices(a, b volume.ID) bool {
	all, _ := m.store.list("descriptions") // without them, nothing says so
	describe := func(id volume.ID) (c Claim, origin string) {
		if i := slices.IndexFunc(all, func(each storedClaim) bool { return each.record.DataVolume == id }); i >= 0 {
			d := all[i].description
			return Claim{Name: d.Name, PairWith: d.PairWith, Units: d.Units}, d.Origin
		}
		return c, ""
	}
	first, file := describe(a)
	second, otherFile := describe(b)
	return file == otherFile && first.relationTo(second) == stale.OtherService
}

// findRestOfService is for a leader that is about to take its only match.
func (r *Reconciler) findRestOfService(ctx context.Context, w *view) (volume.Attachment, error) {
	if own := w.candidates(); len(own) != 1 || !own[0].IsFree() || w.holds(own[0]) || r.Leader() != "" || len(w.partners) > 0 {
		return volume.Attachment{}, nil
	}
	for _, other := range w.sameService {
		if matches, err := r.matchesOf(ctx, other); err != nil {
			return volume.Attachment{}, err
		} else if len(matches) == 1 && w.isElsewhere(matches[0]) {
			return matches[0].Attachments[0], nil
		}
	}
	return volume.Attachment{}, nil
}

// isOfSameMember is true if the claim's members have no names.
func (c Claim) isOfSameMember(a, b volume.Tags) bool {
	return c.MemberTag == "" || a.Member(c.MemberTag) == b.Member(c.MemberTag)
}

// checkServiceRestoresOneInstant is for a snapshot that is in no group. It fails if another claim of the service has lost its volume too, and would restore another instant.
func (r *Reconciler) checkServiceRestoresOneInstant(ctx context.Context, own volume.Snapshot) error {
	isOfMember := func(tags volume.Tags) bool { return r.claim.isOfSameMember(tags, own.Original().Tags) }
	for _, other := range r.view.sameService {
		matches, err := r.matchesOf(ctx, other)
		if err != nil {
			return err
		} else if other.ID != "" || slices.ContainsFunc(matches, func(v volume.Volume) bool { return isOfMember(v.Tags) }) {
			continue
		}
		backups, err := r.machine.Cloud.FindSnapshots(ctx, other.Backups()...)
		newest := volume.Newest(keep(backups, func(s volume.Snapshot) bool { return s.IsBackupOf(other) && isOfMember(s.Original().Tags) }))
		if err != nil {
			return err
		} else if newest.ID != "" && !newest.Started.Equal(own.Started) {
			return problem.Refused.Errorf("%s is of one volume alone, and a claim that is paired with this one, or shares a unit with it, has data from another instant, on %s", own.ID, newest.ID).
				Remedyf("if the service can start on that, %s; from now on, give all its volumes to one berth snapshot", r.claim.howToRestoreAnyInstant())
		}
	}
	return nil
}
