package claim

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A claim's partners are the volumes of the agent's other claims, and those that the host keeps for scripts and for other agents.

// checkMayJoinPartners compares a match with the host's other volumes.
func (r *Reconciler) checkMayJoinPartners(ctx context.Context, v volume.Volume) error {
	w := r.view
	isOnlyNamed := r.record.Volume == "" && r.record.MountedAs == "" // by berth resume
	isUnchanged := w.isPrevious(v) && r.record.DataVolume != "" && !isOnlyNamed && !r.record.Edited && r.created == nil
	refuse := func(err error, remedy string) error {
		return problem.WithRemedy(err, "%s; or, to use this one all the same, %s", remedy, stale.AllowingInconsistent(r.claim.howToTake(v.ID)))
	}
	if r.record.allowsInconsistent() || r.claim.ReadOnly || r.claim.isScratch() || r.claim.Kops {
		return nil
	} else if isUnchanged { // another claim may have taken a volume while this one's was elsewhere
		brief, cancel := context.WithTimeout(ctx, bootTimeout)
		defer cancel()
		if err := r.checkNotMixed(brief, v); problem.KindOf(err) == problem.Refused {
			return refuse(err, "correct the claims")
		}
		return nil // an outage must not keep a host from its own volume
	}
	if err := r.declareMount(ctx, v); err != nil {
		return err
	}
	remedy := "give berth restore all of the volumes, if they have a group of snapshots"
	err := r.checkFitsPartners(ctx, v, w.self.Launched)
	if err == nil {
		if remedy, err = "correct the claims", r.checkNotMixed(ctx, v); w.hasChoice() {
			remedy = "give the pools memberTag and pairWith"
		}
	}
	if problem.KindOf(err) != problem.Refused {
		return err
	}
	if r.dropIntent(); v.Source.IsBlank() && !v.HasBeenMounted() && r.record.DataVolume == "" {
		remedy += "; or, to start empty, " + r.claim.howToForget()
	}
	return refuse(err, remedy)
}

func (w view) asPartner(v volume.Volume) stale.Partner {
	return stale.Partner{Volume: v, Dir: w.mount().On, Key: volume.KeyOfClaim(w.selector, w.mount().On)}
}

// withRelations adds what the agent's file says of each partner.
func (w view) withRelations(partners []stale.Partner) []stale.Partner {
	for i, p := range partners {
		switch picks := func(q volume.Query) bool { return q.Matches(p.Volume) }; {
		case slices.ContainsFunc(w.sameService, picks):
			partners[i].Relation = stale.SameService
		case slices.ContainsFunc(w.otherServices, picks):
			partners[i].Relation = stale.OtherService
		}
	}
	return partners
}

// declareMount tells scripts and other agents of the mount, until the pass ends.
func (r *Reconciler) declareMount(ctx context.Context, v volume.Volume) (err error) {
	if r.dropIntent(); r.dryRun {
		return nil
	}
	dir, _ := r.dirOf(v, r.view.self) // the mount reports a directory that cannot be used
	r.endIntent, err = r.host.DeclareMount(ctx, host.MountIntent{Volume: v.ID, Dir: dir, Claim: r.claim.Key()})
	return err
}

func (r *Reconciler) dropIntent() {
	if r.endIntent != nil {
		r.endIntent()
		r.endIntent = nil
	}
}

// checkFitsPartners is given a volume with no ID if that is still to be restored. The caller adds the remedy.
// One that is no restore looks only at what has been mounted here, since a restore checks for itself before that.
func (r *Reconciler) checkFitsPartners(ctx context.Context, v volume.Volume, began time.Time) error {
	w, isBlank := r.view, v.Source.IsBlank()
	intents := slices.DeleteFunc(r.host.MountIntents(), func(intent host.MountIntent) bool { return r.isOfThisAgent(intent.Claim) })
	var matches []stale.Partner
	var matched []string
	if !isBlank {
		var err error
		if matches, matched, err = r.matchesOfOtherClaims(ctx, v); err != nil {
			return err
		}
	}
	partners, err := r.recordedPartners(ctx, v, intents, func(other storedClaim) bool {
		mayReturnToOwn := !isBlank && !slices.Contains(matched, other.key) // and that needs no check
		return !r.isOfThisAgent(other.key) || mayReturnToOwn || isBlank && other.record.RestoredFrom != ""
	})
	if err != nil {
		return err
	}
	partners = w.withRelations(append(partners, matches...))
	return stale.CheckFitsPartners(ctx, r.machine.Cloud, stale.Joining{Partner: w.asPartner(v), Partners: partners, Began: began, Last: r.record.DataVolume})
}

func (r *Reconciler) isOfThisAgent(key string) bool {
	return slices.ContainsFunc(r.registry.all(), func(c Claim) bool { return c.Key() == key })
}

// matchesOfOtherClaims returns the volume of each that this host holds, or that is the only one that it could take with v. It also returns those claims' keys.
func (r *Reconciler) matchesOfOtherClaims(ctx context.Context, v volume.Volume) (_ []stale.Partner, keys []string, _ error) {
	w := r.view
	partners := make([][]stale.Partner, len(w.others))
	var reads errgroup.Group
	for i, other := range w.others {
		if w.isScratchQuery[other.String()] {
			continue
		}
		reads.Go(func() error {
			isOfSameService := slices.ContainsFunc(w.sameService, func(q volume.Query) bool { return q.String() == other.String() })
			matches, err := r.matchesOf(ctx, other)
			matches = keep(matches, func(each volume.Volume) bool {
				return each.ID != v.ID && (!isOfSameService || r.claim.isOfSameMember(each.Tags, v.Tags))
			})
			for _, each := range matches {
				if dir := w.otherMounts[i].On; len(matches) == 1 || w.holds(each) {
					partners[i] = append(partners[i], stale.Partner{Volume: each, Dir: dir, Key: volume.KeyOfClaim(other, dir)})
				}
			}
			return err
		})
	}
	err := reads.Wait()
	for i, key := range w.otherKeys {
		if len(partners[i]) > 0 {
			keys = append(keys, key)
		}
	}
	return slices.Concat(partners...), keys, err
}

// recordedPartners returns the volumes of the intents, of this host's scripts, and of those of its claims that pass a test.
func (r *Reconciler) recordedPartners(ctx context.Context, v volume.Volume, intents []host.MountIntent, test func(storedClaim) bool) ([]stale.Partner, error) {
	from := machine.PartnerSources{Intents: intents, Except: []volume.ID{v.ID}}
	all, _ := r.store.list("claims") // loadRecord has read them
	for _, other := range all {
		if written := other.record.asWritable(other.key); written.MountKey != "" && test(other) {
			from.Claimed = append(from.Claimed, machine.ClaimedDir{Dir: written.Dir, Volume: written.DataVolume})
		} else if !slices.ContainsFunc(intents, func(intent host.MountIntent) bool { return intent.Claim == other.key }) {
			from.Except = append(from.Except, other.record.Volume)
		}
	}
	dir, _ := r.dirOf(v, r.view.self) // the mount reports a directory that cannot be used
	partners, err := r.machine.Partners(ctx, dir, from)
	return slices.DeleteFunc(partners, func(p stale.Partner) bool {
		return r.view.isElsewhere(p.Volume) || r.view.isMatch(p.ID) && !r.view.taken[p.ID] || p.ID == r.record.DataVolume
	}), err
}

// tagOtherPartners is for the volumes that no claim of this agent tags, and for a look, which fits only some. isChosen says that a person has had the claim take its volume.
func (r *Reconciler) tagOtherPartners(ctx context.Context, v volume.Volume, isChosen bool) error {
	partners, err := r.recordedPartners(ctx, v, nil, func(other storedClaim) bool { return !r.isOfThisAgent(other.key) })
	if partners = slices.DeleteFunc(partners, func(p stale.Partner) bool { return !r.view.holds(p.Volume) }); err != nil || len(partners) == 0 && !r.record.WasBesideOriginal {
		return err
	}
	// One of those may be a look at this agent's own.
	if partners, err = r.recordedPartners(ctx, v, nil, func(storedClaim) bool { return true }); err != nil {
		return err
	}
	partners = slices.DeleteFunc(partners, func(p stale.Partner) bool { return !r.view.holds(p.Volume) })
	if v, err = r.machine.Cloud.Volume(ctx, v.ID); err != nil || !wasMounted(v) {
		return err
	}
	err = stale.RecordPartners(ctx, r.machine.Cloud, stale.Partner{Volume: v, Dir: r.record.Dir}, partners, isChosen)
	if again, unread := r.machine.Cloud.Volume(ctx, v.ID); unread == nil {
		r.tagged = again
	}
	return err
}
