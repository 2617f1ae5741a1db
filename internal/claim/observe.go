package claim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// selfLifetime is how long one description of this instance serves every claim.
const selfLifetime = 10 * time.Second

// selfCache spares each pass of a waiting claim a second call.
type selfCache struct {
	instance volume.Instance
	read     time.Time
}

func (m *Manager) describeSelf(ctx context.Context) (volume.Instance, error) {
	if cached := m.self.Load(); cached != nil && time.Since(cached.read) < selfLifetime {
		return cached.instance, nil
	}
	here, err := m.machine.Here(ctx)
	if err != nil {
		return volume.Instance{}, err
	}
	instance, err := here.Cloud.Instance(ctx, here.Self.Instance)
	if err == nil {
		m.self.Store(&selfCache{instance, time.Now()})
	}
	return instance, err
}

// readView gathers what the claim's choice rests on. It changes nothing in EC2, and no mount.
func (r *Reconciler) readView(ctx context.Context) (w *view, err error) {
	cloud := r.machine.Cloud
	self, err := r.describeSelf(ctx)
	if err != nil {
		return nil, err
	}
	if r.record.Forgotten && r.record.ToldAt.Before(self.Launched) { // the record may have come with an image
		if err := r.save(ctx, func(saved *record) { saved.Forgotten, saved.Change = false, stale.Change{} }); err != nil {
			return nil, err
		}
	}
	if !r.claim.Dir.IsFixed() && !r.claim.Dir.dependsOnVolume() {
		if dir, err := r.dirOf(volume.Volume{}, self); err == nil { // a later step reports the failure
			if err := r.takeOverDir(ctx, dir); err != nil {
				return nil, err
			}
			if !r.dryRun && !r.mount.live {
				r.seal(ctx, dir)
			}
		}
	}
	if err := r.setAsideWritable(ctx); err != nil {
		return nil, err
	}
	w = &view{
		self: self, claim: r.claim, on: r.dirInTags(r.claim), previous: r.record.previous(), current: r.record.Volume, mountedOn: map[volume.ID]string{}, skipped: r.record.Skipped, hasHadData: r.hasHadData(), suspected: r.record.Suspected,
		disks: map[volume.ID]bool{}, isScratchQuery: map[string]bool{}, taken: r.registry.takenFrom(r.entry), leading: r.registry.memberOf(r.claim.PairWith),
	}
	leader := r.Leader()
	w.awaitsLeader = leader != "" && !r.HasMember(leader)
	if !r.claim.Dir.dependsOnVolume() { // a later step reports a directory that cannot be used
		expanded, _ := r.claim.Dir.Expand(Values{Instance: self})
		resolved, _ := r.dirOf(volume.Volume{}, self)
		w.paths = []string{expanded, resolved}
		w.resolve = func(dir string) string {
			path, _ := r.host.Locate(dir, dir) // one that cannot be resolved stays as it is
			return cmp.Or(path, dir)
		}
	}
	if w.selector, w.matches, err = find(ctx, cloud, r.claim, w.on, w.self); err != nil {
		return nil, err
	}
	w.wasPersistent = r.record.DataVolume != "" && r.record.MountKey != "" && !r.record.selects(w.selector)
	if err := w.findPrevious(ctx, cloud); err != nil {
		return nil, err
	}
	if err := r.followSuccessor(ctx, w); err != nil {
		return nil, err
	}
	if wanted := r.record.Wanted; wanted != "" {
		w.passedOver = keep(w.matches, func(v volume.Volume) bool { return v.ID != wanted })
		if w.matches = keep(w.matches, w.isPrevious); len(w.matches) == 0 {
			return nil, problem.NotFound.Errorf("the claim was told to take %s, which does not exist or does not match %s", wanted, w.selector).
				Remedyf("give it the claim's tags; or, to go back to the claim's last volume, run %s", r.claim.resumeCommand())
		}
	}
	for _, other := range r.registry.all() {
		// A claim whose variables have no value fails by itself.
		if selector, err := other.Resolve(Values{Instance: w.self}); err == nil && other.Key() != r.claim.Key() && !other.Kops {
			w.isScratchQuery[selector.String()], w.otherKeys = other.isScratch(), append(w.otherKeys, other.Key())
			w.others, w.otherMounts = append(w.others, selector), append(w.otherMounts, volume.MountBy(selector, r.dirInTags(other)).FromTemplate(other.asWritten(), w.self))
			switch r.claim.relationTo(other) {
			case stale.SameService:
				w.sameService = append(w.sameService, selector)
			case stale.OtherService:
				w.otherServices = append(w.otherServices, selector)
			case stale.Unstated:
			}
		}
	}
	if w.origins, err = r.findOrigins(ctx, w); err != nil {
		return nil, err
	}
	r.noteMatches(w)
	if err := r.save(ctx, func(saved *record) {
		saved.Unmatched = w.unmatched.ID != "" || slices.ContainsFunc(w.matches, func(v volume.Volume) bool {
			return w.isPrevious(v) && (r.asMatch(w, v).LaterTwin() != "" || v.IsFenced())
		})
		if matches := w.candidates(); len(matches) == 1 && !matches[0].IsIn(self.Zone) {
			if saved.Seen = matches[0].ID; wasMounted(matches[0]) {
				saved.Awaited, saved.AwaitedAs, saved.Forgotten = saved.Seen, w.selector.String(), false
			}
		}
		if saved.UnmatchedSince.IsZero() || r.unmatchedSince.IsZero() {
			saved.UnmatchedSince = r.unmatchedSince.UTC().Round(0)
		}
		if saved.AwaitedAs != w.selector.String() {
			saved.Awaited, saved.AwaitedAs = "", ""
		} else if twins := w.idsOfTwins(saved.Awaited); twins != nil {
			saved.Twins = twins
		}
	}); err != nil {
		return nil, err
	}
	for _, other := range r.registry.partnersOf(r.claim) {
		selector, matches, err := find(ctx, cloud, other, r.dirInTags(other), w.self)
		if err != nil {
			return nil, err
		}
		w.partners = append(w.partners, partner{other, selector, matches})
	}
	inventory, err := r.host.Inventory()
	if err != nil {
		return nil, err
	}
	for _, d := range inventory.Disks {
		w.disks[d.Volume] = d.Volume != ""
	}
	for _, v := range w.matches {
		if !w.holds(v) && len(v.Attachments) > 0 && !r.dryRun {
			r.machine.NoteExposed(v)
		}
		if dir, err := r.dirOf(v, w.self); err == nil && w.disks[v.ID] {
			// A read-only mount may be a look at a volume that the claim has refused.
			if mount, err := r.inspect(v.ID, dir); err == nil && mount.live && (mount.unwritable == nil || w.isPrevious(v)) {
				w.mounted = v.ID
			}
		}
		if mounts := inventory.MountsOf(volume.Evidence{Volume: v.ID}); len(mounts) > 0 && w.disks[v.ID] && w.mounted != v.ID {
			w.mountedOn[v.ID] = mounts[0].Path
		}
	}
	w.restOfService, err = r.findRestOfService(ctx, w)
	return w, err
}

// noteMatches updates what the reconciler remembers of earlier reads.
func (r *Reconciler) noteMatches(w *view) {
	if len(w.candidates()) > 0 {
		r.unmatchedSince = time.Time{}
	} else if r.unmatchedSince.IsZero() {
		r.unmatchedSince = time.Now()
	}
	for _, v := range w.matches {
		if w.isElsewhere(v) { // that instance may format it
			r.blank = slices.DeleteFunc(r.blank, func(id volume.ID) bool { return id == v.ID })
		}
	}
	w.blank = r.blank
}

// findPrevious reads the claim's last volume by its ID, since a search by tags can miss it.
func (w *view) findPrevious(ctx context.Context, cloud *provision.Service) error {
	if i := slices.IndexFunc(w.matches, w.isPrevious); i >= 0 && w.matches[i].IsRetired() {
		w.retired = w.matches[i]
	}
	if w.previous == "" || w.isMatch(w.previous) {
		return nil
	}
	switch v, err := cloud.Volume(ctx, w.previous); {
	case problem.KindOf(err) == problem.NotFound, v.State.Gone():
	case err != nil:
		return err
	case v.IsRetired():
		w.retired = v
	case w.selector.Matches(v):
		w.matches = volume.Current(append(w.matches, v))
	default:
		w.unmatched = v
	}
	return nil
}

// find returns what a claim matches in the whole region.
func find(ctx context.Context, cloud *provision.Service, claim Claim, dir string, self volume.Instance) (volume.Query, []volume.Volume, error) {
	selector, err := claim.Resolve(Values{Instance: self})
	if err != nil {
		return selector, nil, err
	}
	if selector.ID == "" {
		matches, err := cloud.Find(ctx, selector.Selector)
		for i, v := range matches {
			matches[i] = v.AsSeenFrom(dir)
		}
		return selector, currentMatches(matches), err
	}
	v, err := cloud.Volume(ctx, selector.ID)
	if v.IsRetired() {
		err = problem.WithRemedy(v.RefuseRetired(), "give the claim that ID, or the volume's name")
	} else if err == nil && !selector.Matches(v) {
		err = problem.NotFound.Errorf("%s lacks the claim's tags", v.ID).Remedyf("tag it, or correct the claim")
	}
	return selector, []volume.Volume{v.AsSeenFrom(dir)}, err
}

// dirOf returns where the claim would mount a volume, as the mount table would spell it.
func (r *Reconciler) dirOf(v volume.Volume, self volume.Instance) (string, error) {
	dir, err := r.claim.Dir.Expand(Values{Instance: self, Volume: v, Member: r.claim.Member(v)})
	if err != nil {
		return "", err
	}
	return r.host.Locate(dir, r.claim.Dir.Base())
}

// mountStatus is what a claim's directory shows of a volume.
type mountStatus struct {
	// With neither set, the directory has nothing on it, or something else.
	live, dead bool
	// top is the inode that a live mount shows on the directory.
	top uint64
	// diskSize is zero if the host has no disk of the volume.
	diskSize volume.Bytes
	// usage is a live mount's.
	usage volume.Usage
	// unwritable says why a live mount that should take writes does not.
	unwritable error
}

func (r *Reconciler) inspect(id volume.ID, dir string) (mountStatus, error) {
	there, err := r.host.At(dir)
	if err != nil {
		return mountStatus{}, err
	}
	if there.Mounted && !there.Dead && there.Volume == id && there.Partition == r.claim.Partition {
		status := mountStatus{live: true, top: there.Inode, diskSize: there.Disk.Size}
		if usage, err := r.host.Usage(id, dir); err == nil && usage.Bytes > 0 { // if it has just gone, the next pass will tell
			status.usage = usage.Amounts()
		}
		if there.ReadOnly && !r.claim.ReadOnly {
			status.unwritable = r.host.CheckWritable(id, there)
		}
		return status, nil
	}
	inventory, err := r.host.Inventory()
	disk, _ := inventory.DiskOf(volume.Evidence{Volume: id})
	return mountStatus{dead: there.Dead, diskSize: disk.Size}, err
}

// checkDirLeadsTo fails if a link in a claim's directory has been pointed elsewhere since its volume was mounted.
func (m *Manager) checkDirLeadsTo(dir Dir, id volume.ID, mounted string) error {
	if !dir.IsFixed() {
		return nil
	} else if there, _ := m.host.At(dir.Base()); there.Path != "" && there.Path != mounted { // an error gives no path
		return problem.Conflict.Errorf("%s is mounted on %q, but %q now leads to %q", id, mounted, dir, there.Path).Remedyf("point the link back, or restart the agent")
	}
	return nil
}

// observeHost begins a pass with what the host shows of the recorded volume.
func (r *Reconciler) observeHost() (err error) {
	if r.pass = (pass{}); r.record.Volume == "" {
		return nil
	}
	r.mount, err = r.inspect(r.record.Volume, r.record.Dir)
	if r.mount.live && r.mount.top != r.verifiedTop { // a bind mount of one of its own directories covers it
		r.verified = false
	}
	// A hold is written before its unmount, so it is read after the mount was found missing.
	if err != nil || r.mount.live {
		return err
	}
	if r.onHold, err = r.machine.Holds().OnHold(r.record.Volume, r.record.Dir); err != nil {
		return problem.WithRemedy(err, "it is a hold of %s, so the volume stays unmounted until %s", r.record.Volume, r.claim.resumeCommand())
	}
	return nil
}

// bootTimeout is how long EC2 has to confirm a saved claim whose disk is here.
const bootTimeout = 2 * time.Second

func (r *Reconciler) readCloud(ctx context.Context) (err error) {
	if !r.canRemount() {
		r.view, err = r.readView(ctx)
		return err
	}
	brief, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if r.view, err = r.readView(brief); err != nil {
		r.log.WarnContext(ctx, "using the saved claim without EC2", "volume", r.record.Volume, "reason", err)
		r.cloudSlow = true
	}
	return nil
}
