package machine

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A stoppedMount is one that a replacement has taken away. It is recorded first, so that a rerun can bring it back.
type stoppedMount struct {
	// Dir is empty for a disk that was only attached.
	Dir       string   `json:"dir"`
	Partition int      `json:"partition,omitempty"`
	Options   []string `json:"options,omitempty"`
	// Claim is the key of the claim that keeps it, if any.
	Claim string `json:"claim,omitempty"`
	// NeedsAgent is set if that claim did not have it mounted, and may have refused it.
	NeedsAgent bool `json:"needsAgent,omitempty"`
}

func (m stoppedMount) isRaw() bool { return m.Dir == "" }

func (m stoppedMount) isReadOnly() bool { return !host.StageRequest{Options: m.Options}.IsWritable() }

func (w *Workload) stoppedDir() string { return filepath.Join(w.m.Config().StateDir, "stopped") }

func (w *Workload) stoppedFile(id volume.ID) string {
	return filepath.Join(w.stoppedDir(), string(id)+".json")
}

// lineOf returns a volume and its predecessors, under any of which a mount may have been recorded.
func lineOf(v volume.Volume) []volume.ID { return append([]volume.ID{v.ID}, v.Predecessors()...) }

// stoppedOn returns the mounts that have been taken from a volume or its predecessors, and have not been made again.
func (w *Workload) stoppedOn(v volume.Volume) (mounts []stoppedMount) {
	for _, id := range lineOf(v) {
		recorded, _ := state.Load[[]stoppedMount](w.stoppedFile(id))
		mounts = withFurther(mounts, recorded)
	}
	return mounts
}

func withFurther(mounts, further []stoppedMount) []stoppedMount {
	for _, mount := range further {
		if !slices.ContainsFunc(mounts, func(other stoppedMount) bool { return other.Dir == mount.Dir || mount.isRaw() }) {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

// IsStoppedFor implements [provision.Workload].
func (w *Workload) IsStoppedFor(old volume.ID) bool {
	return slices.ContainsFunc(w.stoppedOn(volume.Volume{ID: old}), func(mount stoppedMount) bool {
		return !mount.isRaw() && (slices.Contains(w.m.host.RecordOf(mount.Dir).Expected(), old) || w.claimOn(mount.Dir, old).Key != "")
	})
}

// mountsOf describes a volume's mounts well enough to make them again.
func (w *Workload) mountsOf(v volume.Volume) (mounts []stoppedMount, _ error) {
	inventory, err := w.m.inventory()
	for _, m := range inventory.MountsOf(w.m.Evidence(v)) {
		claim := w.claimOn(m.Path, v.ID)
		switch {
		case m.Dead && claim.Key == "":
		case !m.Dead && (m.Block || m.Subpath != "/"):
			return nil, problem.Refused.Errorf("%q is a bind mount of %s, which Berth could not make again", m.Path, v.ID).Remedyf("remove it with umount first")
		default:
			mounts = append(mounts, stoppedMount{Dir: m.Path, Partition: m.Partition, Options: m.Options(), Claim: claim.Key})
		}
	}
	// A claim keeps a volume that it cannot mount attached, as when that is damaged.
	for _, claim := range w.claims.Of(v.ID) {
		if held, _ := w.m.Holds().OnHold(v.ID, claim.Dir); !held { // one that cannot be read holds
			wasStopped := slices.ContainsFunc(w.stoppedOn(v), func(m stoppedMount) bool { return m.Dir == claim.Dir && !m.NeedsAgent }) // after a stop, every claim needs a check
			mounts = withFurther(mounts, []stoppedMount{{Dir: claim.Dir, Partition: claim.Partition, Options: claim.Options, Claim: claim.Key, NeedsAgent: claim.NeedsCheck && !wasStopped}})
		}
	}
	return mounts, err
}

// dirOf returns a directory that a volume is mounted on here, or has been taken off.
func (w *Workload) dirOf(v volume.Volume) string {
	mounts, _ := w.mountsOf(v) // the caller meets that failure too
	return append(withFurther(mounts, w.stoppedOn(v)), stoppedMount{})[0].Dir
}

// outerFirst sorts the members so that each comes after any that its directory lies in.
func (w *Workload) outerFirst(members []provision.Replacement) []provision.Replacement {
	return slices.SortedStableFunc(slices.Values(members), func(a, b provision.Replacement) int { return len(w.dirOf(a.Old)) - len(w.dirOf(b.Old)) })
}

func (w *Workload) areNested(members []provision.Replacement) bool {
	return slices.ContainsFunc(members, func(outer provision.Replacement) bool {
		dir := w.dirOf(outer.Old)
		return dir != "" && slices.ContainsFunc(members, func(inner provision.Replacement) bool { return strings.HasPrefix(w.dirOf(inner.Old), dir+"/") })
	})
}

// workers returns a group that works on the members at once, or in turn if their mounts are nested.
func (w *Workload) workers(members []provision.Replacement) *errgroup.Group {
	var group errgroup.Group
	if w.areNested(members) {
		group.SetLimit(1)
	}
	return &group
}

// Stop implements [provision.Workload].
func (w *Workload) Stop(ctx context.Context, members []provision.Replacement) error {
	deadline := time.Now().Add(w.Wait)
	var local []volume.Volume
	for _, member := range slices.Backward(w.outerFirst(members)) {
		if member.Deleted {
			continue
		}
		here, err := w.isHere(member.Old)
		if err == nil && (here || slices.Contains(w.wereHere, member.Old.ID)) {
			local, err = append(local, member.Old), w.identify(ctx)
		}
		if err == nil && !w.LeaveAttached {
			err = w.awaitRelease(ctx, member.Old, deadline)
		}
		if err != nil {
			return err
		}
	}
	// Every unit stops before any volume goes, since one service may use several.
	for _, v := range local {
		mounts, err := w.record(ctx, v)
		if err != nil {
			return err
		}
		for _, mount := range slices.DeleteFunc(mounts, func(m stoppedMount) bool { return m.Claim == "" }) {
			unlock, err := w.claims.Pause(ctx, mount.Claim)
			if err != nil {
				return err
			}
			defer unlock()
		}
	}
	releases := w.workers(members)
	for _, v := range local {
		releases.Go(func() error { return w.release(ctx, v.ID, deadline) })
	}
	return releases.Wait()
}

// record adds a volume's mounts to those that a killed run has taken away, and returns them all.
func (w *Workload) record(ctx context.Context, v volume.Volume) ([]stoppedMount, error) {
	mounts, err := w.mountsOf(v)
	if err != nil {
		return nil, err
	}
	for _, mount := range mounts {
		if mount.Claim == "" { // a service that starts meanwhile must not use the root disk
			last := host.LastVolumeOf(v, mount.Dir)
			last.OnlyRead = mount.isReadOnly()
			w.m.host.SealUnder(ctx, last)
		}
	}
	if mounts = withFurther(mounts, w.stoppedOn(v)); len(mounts) == 0 {
		mounts = []stoppedMount{{}}
	}
	if err := state.Save(w.stoppedFile(v.ID), mounts); err != nil {
		return nil, problem.Failed.Errorf("record the mounts of %s: %w", v.ID, err).Remedyf("make %s writable", w.stoppedDir())
	}
	return mounts, nil
}

func (w *Workload) release(ctx context.Context, id volume.ID, deadline time.Time) error {
	for told := false; ; told = true {
		err := w.m.Release(ctx, UnmountRequest{Volume: id})
		if kind := problem.KindOf(err); kind != problem.InUse && kind != problem.Refused || !time.Now().Before(deadline) {
			return err
		} else if !told {
			progress.Notef(ctx, "now stop what uses %s; waiting, because %s", id, err.Error())
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return err
		}
	}
}

// awaitRelease returns once a read shows that no other instance has the volume. Under its fence, none mounts it again.
func (w *Workload) awaitRelease(ctx context.Context, v volume.Volume, deadline time.Time) (err error) {
	if w.Wait == 0 {
		return w.checkNotHeld(ctx, v)
	}
	for _, a := range w.heldElsewhere(v) {
		progress.Notef(ctx, "now, on %s, stop what uses %s, and run: sudo berth unmount %s", a.Instance, v.ID, v.ID)
		if err := w.m.awaitDetach(ctx, a, deadline); problem.KindOf(err) == problem.InUse {
			return problem.InUse.Errorf("after %s, %w", w.Wait, err).Remedyf("release it there, or stop that instance, and try again")
		} else if err != nil {
			return err
		}
	}
	return nil
}
