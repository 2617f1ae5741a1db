package claim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A view is all that one claim's choice rests on.
type view struct {
	claim          Claim
	selector       volume.Query
	self           volume.Instance
	matches        []volume.Volume // in the whole region
	others         []volume.Query  // of this host's other claims
	otherKeys      []string        // of those claims
	isScratchQuery map[string]bool // by the text of each of those
	sameService    []volume.Query  // of those that are paired with this one, or share a unit with it
	otherServices  []volume.Query  // of those whose units are all different
	on             string          // the claim's directory as tags have it
	paths          []string        // the claim's directory on this instance, before and after its links
	// resolve follows the symbolic links in a path. It is set if there are paths.
	resolve     func(dir string) string
	otherMounts []volume.LastMount // what those write into their volumes' tags

	previous  volume.ID            // what the claim had last
	current   volume.ID            // what it has attached and made its own, mounted or not
	mountedOn map[volume.ID]string // for the matches that this host has mounted on some other directory
	mounted   volume.ID            // what is on the claim's directory
	disks     map[volume.ID]bool   // what the kernel shows, which no stale read can hide
	taken     map[volume.ID]bool   // by this host's other claims

	skipped       []volume.ID // for their partition tables
	blank         []volume.ID // which come last
	hasHadData    bool        // so that no blank match will do
	wasPersistent bool        // it last had data under other tags, and not as a scratch volume
	suspected     volume.ID   // as the record has it

	// origins has, for the restores and clones in a pool, the volumes that they were copied from.
	origins map[volume.ID]volume.ID
	// backups are the snapshots behind those restores that have the claim's tags.
	backups []volume.SnapshotID
	// passedOver are left out of matches, because a person has told the claim to take another.
	passedOver []volume.Volume
	// unmatched is the previous volume, if it exists and is no longer a match.
	unmatched volume.Volume
	// retired is the previous volume, if a restore or a move has replaced it.
	retired volume.Volume

	// partners are the leader of a follower, or the followers of a leader.
	partners []partner
	// restOfService is another instance's attachment of the only match of a claim that shares a unit with this one, if there is one.
	restOfService volume.Attachment
	// awaitsLeader is set while the claim that goes first has no volume.
	awaitsLeader bool
	// leading is the member that a follower's leader holds, once it does.
	leading string
}

type partner struct {
	claim    Claim
	selector volume.Query
	matches  []volume.Volume
}

// A choice is what a claim can do next. With no field set, it waits for its leader.
type choice struct {
	try    []volume.Volume     // best first
	held   []volume.Attachment // of other instances, and in the way
	create bool
}

// choose picks the one volume that this host holds, or else ranks the free ones.
func (w view) choose() (choice, error) {
	if err := cmp.Or(w.checkNotBeingReplaced(), w.checkPrevious()); err != nil {
		return choice{}, err
	}
	candidates, twins := w.withoutTwins(w.candidates())
	if twins != nil && len(candidates) == 0 {
		return choice{}, twins
	}
	local, err := w.eligible(candidates)
	if err != nil {
		return choice{}, cmp.Or(twins, err)
	}
	slices.SortFunc(local, w.prefer)
	if len(local) > 0 && w.holds(local[0]) {
		return choice{try: local[:1]}, w.checkPaired(local[0])
	}
	if w.claim.PairWith != "" && w.leading == "" {
		return choice{}, nil
	}
	if len(local) == 0 {
		return choice{create: true}, w.mayCreate()
	}
	if local, err = w.ofRightMember(local); err != nil {
		return choice{}, cmp.Or(twins, err)
	}
	var c choice
	for _, v := range local {
		if holder, held := w.blockingAttachment(v); held {
			c.held = append(c.held, holder)
		} else {
			c.try = append(c.try, v)
		}
	}
	if len(c.try) == 0 && twins != nil { // the member that has no host may be theirs
		return choice{}, twins
	}
	return c, nil
}

// alternatives returns what the claim could choose if this host held none of its matches.
func (w view) alternatives() choice {
	w.matches = keep(w.matches, func(v volume.Volume) bool { return !w.holds(v) })
	c, _ := w.choose() // a failure leaves none to try
	return c
}

// eligible returns the matches that this host could ever take. If there are
// matches and none is eligible, it says why: they must not give way to a new volume.
func (w view) eligible(candidates []volume.Volume) (local []volume.Volume, _ error) {
	var reasons []error
	for _, v := range candidates {
		if reason := w.whyIneligible(v); reason != nil {
			reasons = append(reasons, reason)
		} else {
			local = append(local, v)
		}
	}
	if len(local) == 0 && len(reasons) > 0 {
		return nil, reasons[0]
	}
	return local, nil
}

// candidates leaves out root volumes, to which instances often pass their tags on, and what is meant for another claim or a selftest.
func (w view) candidates() []volume.Volume {
	return keep(w.matches, func(v volume.Volume) bool {
		return w.selector.ID != "" || !w.isRoot(v) && !v.Tags.AreOfSelftest() && (w.isPrevious(v) || v.ID == w.mounted || w.isOwnLastMount(v) && !w.isPool() || !w.isForStricterClaim(v) && !w.isForAnotherDirectory(v))
	})
}

// isForStricterClaim reports whether a volume matches another claim of this host that asks for more than this one.
func (w view) isForStricterClaim(v volume.Volume) bool {
	return slices.ContainsFunc(w.others, func(other volume.Query) bool {
		return other.Matches(v) && other.Implies(w.selector) && !w.selector.Implies(other)
	})
}

// whyIneligible says why this host cannot take a match, if it cannot.
func (w view) whyIneligible(v volume.Volume) error {
	switch {
	case w.isRoot(v):
		return problem.Refused.Errorf("%s is an instance's root volume", v.ID).Remedyf("claim a data volume")
	case v.ID != w.mounted && v.CheckNotReplaced() != nil:
		return v.CheckNotReplaced()
	case !v.IsIn(w.self.Zone):
		return volume.WrongZone(v, w.self.ID, w.self.Zone)
	case v.MultiAttach:
		return problem.Refused.Errorf("%s has Multi-Attach, so attaching it keeps no other host away", v.ID).
			Remedyf("turn Multi-Attach off, or claim another volume")
	case v.State == volume.StateError:
		return problem.Failed.Errorf("%s is in state error", v.ID).Remedyf("restore it from a snapshot, and delete it")
	case slices.Contains(w.skipped, v.ID):
		return problem.Refused.Errorf("%s holds a partition table, as a root volume does, and the claim names no partition", v.ID).
			Remedyf("take the claim's tags off it, add a volume, or set %s; to have it examined again, %s", problem.Setting("partition"), w.claim.howToForget())
	case w.hasHadData && slices.Contains(w.blank, v.ID):
		return w.claim.refuseEmptyStart(string(v.ID)+" has no file system", "it has had data on "+string(w.previous))
	case w.taken[v.ID], w.wasLastMountedByOtherClaim(v) && !w.isPrevious(v):
		return problem.Conflict.Errorf("%s serves another claim of this host", v.ID).
			Remedyf("give each claim tags of its own, or add a volume")
	case w.mountedOn[v.ID] != "" && w.isPool() && w.selector.ID == "" && !w.isPrevious(v) && !w.claim.Kops:
		return problem.Conflict.Errorf("%s is in use on %s", v.ID, w.mountedOn[v.ID]).Remedyf("unmount it there, or add a volume")
	}
	return w.claim.checkMember(string(v.ID), v.Tags)
}

// dir returns the claim's directory as the mount table would spell it. It is empty if that depends on the volume.
func (w view) dir() string {
	if len(w.paths) == 0 {
		return ""
	}
	return w.paths[len(w.paths)-1]
}

func (w view) isMatch(id volume.ID) bool { return slices.ContainsFunc(w.matches, volume.HasID(id)) }

func (w view) isPrevious(v volume.Volume) bool { return v.ID == w.previous }

// checkPrevious keeps the claim from leaving its data behind, on a volume that
// it can no longer take and that nobody else has.
func (w view) checkPrevious() error {
	v := w.unmatched
	if i := slices.IndexFunc(w.matches, w.isPrevious); i >= 0 {
		v = w.matches[i]
	}
	namesAnother := w.selector.ID != "" && w.selector.ID != v.ID // an ID leaves no doubt of what is meant
	if v.ID == "" || w.isElsewhere(v) || w.taken[v.ID] || w.mounted != "" || namesAnother {
		return nil
	}
	if v.ID == w.unmatched.ID && w.claim.isScratch() && !w.wasPersistent {
		return nil
	} else if v.ID == w.unmatched.ID {
		return w.refuseToLeave(w.unmatched)
	}
	if err := w.whyIneligible(v); problem.KindOf(err) == problem.Invalid {
		return err
	} else if problem.KindOf(err) == problem.WrongZone {
		return problem.WithRemedy(err, "%s; it was this claim's volume, so to go on without its data, take the claim's tags off it, and %s", problem.Remedy(err), w.claim.howToForget())
	} else if err != nil {
		return problem.WithRemedy(err, "%s; it was this claim's volume, so to go on without its data, %s", problem.Remedy(err), w.claim.howToForget())
	}
	return nil
}

func (w view) refuseToLeave(v volume.Volume) error {
	refusal := problem.Refused.Errorf("%s was this claim's volume and still exists, but no longer matches %s", v.ID, w.selector)
	if w.isElsewhere(v) {
		return refusal.Remedyf("%s is using it. If this host was made from an image of that one, %s; otherwise correct the claim, or the volume's tags", v.Attachments[0].Instance, w.claim.howToForget())
	}
	if others := w.candidates(); len(others) > 0 {
		return refusal.Remedyf("make it match again; or, to use %s in its place, %s; or, to allow any match or an empty start, %s",
			others[0].ID, w.claim.howToTake(others[0].ID), w.claim.howToForget())
	}
	return refusal.Remedyf("make it match again. No other volume matches; to go on without its data, %s", w.claim.howToForget())
}

func (w view) isElsewhere(v volume.Volume) bool {
	_, here := v.AttachmentTo(w.self.ID)
	return len(v.Attachments) > 0 && !here && !w.disks[v.ID]
}

func (w view) isRoot(v volume.Volume) bool {
	return slices.ContainsFunc(v.Attachments, func(a volume.Attachment) bool { return a.IsRoot(w.self) })
}

func (w view) holds(v volume.Volume) bool {
	a, attached := v.AttachmentTo(w.self.ID)
	return attached && !a.State.Leaving() || w.disks[v.ID]
}

// prefer orders volumes, best first. Among equals each host has an order of its
// own, so that hosts that start together seldom reach for the same volume.
func (w view) prefer(a, b volume.Volume) int {
	first := func(is func(volume.Volume) bool) int {
		switch {
		case is(a) == is(b):
			return 0
		case is(a):
			return -1
		}
		return 1
	}
	hash := func(v volume.Volume) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(string(w.self.ID)+string(v.ID))))
	}
	return cmp.Or(
		first(func(v volume.Volume) bool { return v.ID == w.mounted }),
		first(func(v volume.Volume) bool { return v.ID == w.current && w.holds(v) }),
		first(func(v volume.Volume) bool {
			return w.hasHadData && w.isPrevious(v) && !w.isElsewhere(v) && !w.claim.Kops
		}),
		first(w.holds),
		first(func(v volume.Volume) bool { return w.claim.Member(v) == w.member() }),
		first(w.isPrevious),
		first(func(v volume.Volume) bool { return !w.wasLeftForAnother(v) }),
		first(func(v volume.Volume) bool { return !slices.Contains(w.blank, v.ID) }),
		first(w.isOwnLastMount),
		first(wasMounted),
		first(func(v volume.Volume) bool { return v.Source.IsBlank() || w.origins[v.ID] != "" }),
		first(func(v volume.Volume) bool { return v.State.Usable() }),
		cmp.Compare(hash(a), hash(b)),
	)
}

// wasLeftForAnother reports whether a person has had the pool leave a volume for another of its matches.
func (w view) wasLeftForAnother(v volume.Volume) bool {
	return slices.ContainsFunc(w.matches, func(other volume.Volume) bool {
		s := other.Tags.Switchover()
		return s.LeftVolume(v) && s.At.After(v.Tags.Switchover().At)
	})
}

func (w view) mayCreate() error {
	if w.claim.Kops && w.hasHadData {
		return problem.NotFound.Errorf("no volume in the region matches %s, and this host has had %s", w.selector, w.previous).
			Remedyf("restore the volume; or, if the etcd cluster has been removed, %s", w.claim.howToForget())
	} else if w.claim.Create == nil {
		return problem.NotFound.Errorf("no volume in the region matches %s", w.selector).
			Remedyf("check the spelling and letter case with berth ls, or create the volume")
	}
	if w.unmatched.ID != "" && !w.claim.isScratch() { // wherever it is, a restore would be older than it
		return w.refuseToLeave(w.unmatched)
	}
	return nil
}
