package machine

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Start implements [provision.Workload]. It returns once each mount that this host gave up is back.
func (w *Workload) Start(ctx context.Context, members []provision.Replacement) error {
	members = w.outerFirst(members)
	stopped := make([][]stoppedMount, len(members))
	for i, member := range members {
		if stopped[i] = w.stoppedOn(member.Old); len(stopped[i]) > 0 {
			if err := w.identify(ctx); err != nil {
				return err
			}
		}
		if err := w.claims.Wake(ctx, member.Old.ID, member.InUse().ID); err != nil && len(stopped[i]) > 0 { // any other claim finds out by itself
			return err
		}
	}
	mounting := w.workers(members)
	unattended := make([][]string, len(members))
	for i, member := range members {
		mounting.Go(func() (err error) { unattended[i], err = w.mountAgain(ctx, member, stopped[i]); return err })
	}
	if err := mounting.Wait(); err != nil {
		return err
	}
	// Units start only now, since one service may use several volumes.
	for i, member := range members {
		for _, key := range unattended[i] {
			if err := w.claims.Adopt(ctx, key, member.InUse()); err != nil {
				return err
			}
		}
		for _, id := range lineOf(member.Old) {
			_ = os.Remove(w.stoppedFile(id)) // one that stays names only mounts that are back
		}
	}
	return nil
}

// mountAgain returns the keys of the claims that it has mounted itself, for want of an agent.
func (w *Workload) mountAgain(ctx context.Context, member provision.Replacement, mounts []stoppedMount) (unattended []string, _ error) {
	v := member.InUse()
	for _, mount := range mounts {
		// An edit since the stop has given the claim another key, and its agent may follow the successor at any moment.
		claim := w.claimOn(mount.Dir, append(lineOf(v), lineOf(member.Old)...)...)
		there, _ := w.m.At(mount.Dir) // a mount reports the failure
		held, _ := w.m.Holds().OnHold(member.Old.ID, mount.Dir)
		isExpected := slices.ContainsFunc(w.m.host.RecordOf(mount.Dir).Expected(), func(id volume.ID) bool { return slices.Contains(lineOf(v), id) })
		switch {
		case mount.isRaw():
			return nil, w.attachAgain(ctx, v)
		case held, mount.Claim == "" && !isExpected: // a person has since unmounted it
			continue
		case mount.Claim != "" && claim.Key == "": // the claim has since been given other data
			continue
		case !v.IsIn(w.m.Self.Zone):
			progress.Notef(ctx, "%s stays unmounted, because %s is in %s", mount.Dir, v.ID, v.Zone)
			continue
		case claim.ByID && v.ID != member.Old.ID && there.Volume != v.ID:
			return nil, problem.Failed.Errorf("the claim %s names %s by its ID", claim.Name, member.Old.ID).Remedyf("give it the ID %s, or the volume's name, and reload the agent", v.ID)
		case mount.Claim != "":
			if hasAgent, err := w.awaitAgent(ctx, claim.Key, v.ID); err != nil {
				return nil, err
			} else if hasAgent {
				continue
			} else if mount.NeedsAgent {
				progress.Notef(ctx, "%s stays unmounted until its agent has checked %s, because the claim %s did not have its volume mounted", mount.Dir, v.ID, claim.Name)
				continue
			}
			unattended = append(unattended, claim.Key)
		}
		if err := w.mount(ctx, v, mount); err != nil {
			return nil, err
		}
	}
	return unattended, nil
}

func (w *Workload) attachAgain(ctx context.Context, v volume.Volume) error {
	if !v.IsIn(w.m.Self.Zone) {
		return nil
	}
	attached, err := w.m.ebs.Attach(ctx, ebs.AttachRequest{Volume: v.ID, Instance: w.m.Self.Instance})
	if err != nil {
		return err
	}
	proven, err := w.m.proveDisk(ctx, attached)
	if err == nil {
		progress.Notef(ctx, "%s is attached as %s", v.ID, proven.Disk)
	}
	return err
}

// standbyCheckEvery is how often the wait for an agent looks whether another host's has won the volume.
const standbyCheckEvery = 3 * time.Second

func (w *Workload) awaitAgent(ctx context.Context, key string, id volume.ID) (hasAgent bool, err error) {
	end := progress.Beginf(ctx, progress.Wait, "for the agent to mount %s", id)
	defer func() { end(err) }()
	for deadline := time.Now().Add(w.m.ebs.Timeout()); ; {
		brief, cancel := context.WithTimeout(ctx, standbyCheckEvery)
		hasAgent, err = w.claims.AwaitMount(brief, key, id)
		if cancel(); problem.KindOf(err) != problem.Unavailable || ctx.Err() != nil || time.Now().After(deadline) {
			return hasAgent, err
		}
		if v, _ := w.m.Cloud.Volume(ctx, id); len(w.heldElsewhere(v)) > 0 { // after a failed read, the wait goes on
			progress.Notef(ctx, "%s has taken %s, so the claim on this host waits", v.Holders(), id)
			return true, nil
		}
	}
}

func (w *Workload) mount(ctx context.Context, v volume.Volume, mount stoppedMount) error {
	ctx, unlock, err := w.m.host.Lock(ctx, v.ID)
	if err != nil {
		return err
	}
	defer unlock()
	attached, err := w.m.AttachToMount(ctx, v, ebs.AttachRequest{Volume: v.ID, Instance: w.m.Self.Instance})
	if err != nil {
		return err
	}
	// The directory has had a mount, so any files in it were hidden before.
	request := host.StageRequest{Dir: mount.Dir, Partition: mount.Partition, Options: mount.Options, Format: filesystem.Never, AllowNonEmpty: true}
	if _, err := w.m.MountAttached(ctx, attached, request); err != nil {
		return err
	}
	if last := v.Tags.LastMount(); last.On == mount.Dir && !mount.isReadOnly() {
		w.m.tagMount(ctx, v, last, time.Time{})
	}
	if mount.Claim == "" {
		last := host.LastVolumeOf(v, mount.Dir)
		last.OnlyRead = mount.isReadOnly() && w.m.host.RecordOf(mount.Dir).Unwritten.Expected() != ""
		w.m.host.SealUnder(ctx, last)
	}
	return nil
}
