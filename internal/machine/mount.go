package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// MountRequest asks for a volume's file system on a directory.
type MountRequest struct {
	Volume volume.Ref
	// Create, if set, describes the volume to make if none has the name. Its zone defaults to this instance's.
	Create *volume.Spec
	// Confirm, if set, is the volume that the name must mean. A person vouches that it has the current data.
	Confirm volume.ID
	// AllowInconsistent lets that volume be mounted beside others that belong with it and have data from another instant.
	AllowInconsistent bool
	// Stage says where and how. Its Evidence is filled in from EC2.
	Stage host.StageRequest
	// Wait is how long another instance may go on holding the volume.
	// While it waits, Berth takes the volume from an instance that is proven down.
	Wait time.Duration
	// Claimed are the directories that the host's agents keep.
	Claimed ClaimedDirs
	// DryRun keeps a plan from recording what it has seen on the directory.
	DryRun bool
}

// A mountStep can be taken, or be put into words for a dry run.
type mountStep struct {
	take     func() error
	describe func() ([]string, error)
}

// steps lists what a plan does. Taking them fills in mounted.
func (m *Machine) steps(ctx context.Context, p MountPlan, mounted *Mounted) (steps []mountStep) {
	if spec := p.request.Create; p.Create {
		steps = append(steps, mountStep{
			func() (err error) {
				p.Volume, err = m.Cloud.CreateChecked(ctx, *spec, m.recheckFor(ctx, p.request))
				return err
			},
			func() ([]string, error) {
				return []string{fmt.Sprintf("create: %s in %s", spec.Name, spec.Zone)}, m.Cloud.CheckNoNearMiss(ctx, volume.Named(spec.Name))
			},
		})
	}
	if p.confirmName {
		steps = append(steps, mountStep{
			func() error { return m.Cloud.ConfirmName(ctx, p.request.Volume, p.Volume.ID, time.Now()) },
			func() ([]string, error) { return nil, nil },
		})
	}
	steps = append(steps, mountStep{
		func() (err error) { *mounted, err = m.attachWhenFree(ctx, p); return err },
		func() ([]string, error) { return m.predictAttachAndStage(ctx, p) },
	})
	if !p.request.Claimed.endsHold(p.Volume.ID, p.dir) {
		return steps
	}
	return append(steps, mountStep{
		func() error { return m.Holds().Resume(p.Volume.ID, mounted.Dir) },
		func() (words []string, _ error) {
			if held, _ := m.Holds().OnHold(p.Volume.ID, p.request.Stage.Dir); held {
				words = append(words, "resume: end the hold of berth unmount")
			}
			return words, nil
		},
	})
}

// Mount carries out a plan: it creates the volume, attaches it, proves its disk, formats it if it is
// blank, mounts it, and ends its hold there. A volume that is refused stays attached, so that it can be examined.
func (m *Machine) Mount(ctx context.Context, p MountPlan) (mounted Mounted, _ error) {
	deadline := time.Now().Add(p.request.Wait)
	for _, step := range m.steps(ctx, p, &mounted) {
		// The instance that it waited for may have released the volume for a restore or a move.
		if err := step.take(); errors.Is(err, volume.ErrBeingReplaced) && time.Now().Before(deadline) {
			p.request.Wait = time.Until(deadline)
			if p, err = m.PlanMount(ctx, p.request); err != nil {
				return mounted, err
			}
			return m.Mount(ctx, p)
		} else if err != nil {
			return mounted, err
		}
	}
	return mounted, nil
}

// Describe puts a plan's steps into words, or says how one would fail. It changes nothing.
func (m *Machine) Describe(ctx context.Context, p MountPlan) ([]string, error) {
	lines := []string{}
	for _, step := range m.steps(ctx, p, nil) {
		words, err := step.describe()
		if err != nil {
			return nil, err
		}
		lines = append(lines, words...)
	}
	return lines, nil
}

func (m *Machine) attachWhenFree(ctx context.Context, p MountPlan) (Mounted, error) {
	for deadline := time.Now().Add(p.request.Wait); ; {
		mounted, err := m.attachAndStage(ctx, p)
		held, isHeld := errors.AsType[volume.HeldError](err)
		if isHeld {
			m.NoteExposed(p.Volume)
			m.keepDirFor(ctx, p)
		} else if mounted.Volume.ID != "" {
			m.NoteNotMounted(ctx, mounted.Volume, err)
		}
		if !isHeld || !time.Now().Before(deadline) {
			return mounted, err
		}
		if err := m.waitForRelease(ctx, held, deadline); err != nil {
			return mounted, err
		}
		// Meanwhile its service may have gone on with another volume, or have let the directory's own go.
		v, err := m.Cloud.Volume(ctx, p.Volume.ID)
		if err == nil {
			p, err = m.planForExisting(ctx, v, p.request)
		}
		if err != nil {
			return mounted, err
		}
	}
}

func (m *Machine) attachAndStage(ctx context.Context, p MountPlan) (mounted Mounted, _ error) {
	ctx, unlock, err := m.host.Lock(ctx, p.Volume.ID)
	if err != nil {
		return mounted, err
	}
	defer unlock()
	mayFormat := m.beginFormatCheck(ctx, p)
	// Another process may have changed the host before this one got the lock.
	if p, err = m.planFor(p.Volume, p.request); err != nil {
		return mounted, err
	}
	endIntent, err := m.joinPartners(ctx, p)
	if err != nil {
		return mounted, err
	}
	defer endIntent()
	attached := volume.AttachedVolume{Volume: p.Volume, Attachment: p.here}
	if p.attach {
		if attached, err = m.AttachToMount(ctx, p.Volume, ebs.AttachRequest{Volume: p.Volume.ID, Instance: m.Self.Instance}); err != nil {
			return mounted, err
		}
	}
	// The read that shows a new attachment is later than any rename or fence that the first read could have missed.
	if changed := cmp.Or(provision.CheckStillNamed(p.request.Volume, attached.Volume), p.checkNotFenced(attached.Volume)); changed != nil {
		if p.here.State == "" {
			err = m.detachIdle(ctx, attached.Evidence(), ebs.DetachRequest{Volume: p.Volume.ID, Instance: m.Self.Instance})
		}
		return mounted, problem.Join(changed, err)
	}
	p.request.Stage.BeforeFormat, p.request.Stage.BeforeEmpty = mayFormat, m.emptyCheckFor(ctx, p)
	if mounted, err = m.MountAttached(ctx, attached, p.request.Stage); err != nil {
		return mounted, err
	}
	if risk := attached.Attachment.CheckOutlivesInstance(); risk != nil {
		progress.Notef(ctx, "%s", problem.Explain(risk))
	}
	return mounted, m.recordMount(ctx, p, mounted)
}

// keepDirFor is for a volume that another instance has, or that is in another zone. A service that starts all the same must not
// use the root disk, and a boot script that has waited for a volume must not make an empty one once that is gone.
func (m *Machine) keepDirFor(ctx context.Context, p MountPlan) {
	var awaited volume.ID
	if record := m.host.RecordOf(p.dir); (p.request.Create != nil || p.request.Wait > 0) && len(record.Expected()) == 0 && record.Unreadable == nil {
		awaited = p.Volume.ID
	}
	m.host.SealUnder(ctx, host.LastVolume{Dir: p.request.Stage.Dir, Volume: awaited, OnlyAwaited: awaited != ""})
}
