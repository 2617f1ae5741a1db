package explorer

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

const sharedName = "shared"

// An operator runs commands on one instance, and contends with the other for one volume by its name.
type operator struct {
	actor

	at      *instance
	volume  volume.Volume
	dirName string
}

func newOperator(w *world, i *instance) *operator {
	return &operator{actor: w.newActor("operator@" + i.name), at: i, dirName: sharedName}
}

// work ends once the operator has had the volume in the calm, and let it go.
func (o *operator) work() {
	for done := false; !done && !o.over(); o.sleep(o.upTo(15 * time.Second)) {
		calm := o.calm.Load()
		o.try(forever, o.create())
		take, release := o.attach(), o.detach()
		if o.hasDisks() {
			take, release = o.mount(), o.unmount()
		}
		if o.try(2, take) {
			done = calm
			o.sleep(o.upTo(5 * time.Second))
		}
		o.try(forever, release)
		if !calm && o.oneIn(4) {
			o.try(1, o.delete())
		}
	}
}

// command runs with nothing in memory, as each command is a new process.
func (o *operator) command(verb string, run func(context.Context, *machine.Machine) error, check func(time.Time)) request {
	return ask(o.at.shell, "berth "+verb, string(o.volume.ID), func(ctx context.Context, p *process) error {
		return run(ctx, o.at.join(p))
	}, check)
}

func (o *operator) id() string  { return string(o.volume.ID) }
func (o *operator) dir() string { return filepath.Join(o.at.dir, o.dirName) }

func (o *operator) create() request { return o.createNamed(sharedName) }

func (o *operator) createNamed(name string) request {
	spec := volume.Spec{Name: name, Shape: volume.Shape{Size: 1}, Placement: volume.Placement{Zone: sim.Zone}}
	return o.command("create", func(ctx context.Context, m *machine.Machine) (err error) {
		o.volume, err = m.Cloud.Create(ctx, spec)
		return err
	}, func(began time.Time) { o.checkCreated(o.at.shell.name, o.id(), began) })
}

func (o *operator) delete() request {
	return o.command("delete", func(ctx context.Context, m *machine.Machine) error {
		return m.Cloud.Delete(ctx, o.volume.ID)
	}, func(time.Time) { o.checkDeleted(o.id()) })
}

func (o *operator) attach() request {
	var attached volume.AttachedVolume
	return o.command("attach", func(ctx context.Context, m *machine.Machine) (err error) {
		attached, err = m.Cloud.Attach(ctx, o.volume.ID, m.Self.Instance, false)
		return err
	}, func(began time.Time) {
		o.checkAttached(o.at.shell.name, o.id(), o.at, string(attached.Attachment.Device), began)
	})
}

func (o *operator) detach() request {
	return o.command("detach", func(ctx context.Context, m *machine.Machine) error {
		return m.Cloud.Detach(ctx, o.volume.ID, m.Self.Instance)
	}, func(time.Time) { o.checkDetached(o.id(), o.at) })
}

func (o *operator) mount() request {
	return o.command("mount", func(ctx context.Context, m *machine.Machine) error {
		request := machine.MountRequest{Volume: volume.Ref{ID: o.volume.ID}, Stage: host.StageRequest{Dir: o.dir()}}
		mount := func() error {
			plan, err := m.PlanMount(ctx, request)
			if err != nil {
				return err
			}
			return failure(m.Mount(ctx, plan))
		}
		// Operators delete the volume on purpose, and it is independent of the host's others. So this one does as those refusals say.
		switch err := mount(); {
		case err == nil:
			return nil
		case strings.Contains(err.Error(), "which something else has deleted"), strings.Contains(err.Error(), "still has its data"):
			request.Stage.Format = filesystem.AssumeNew
		case strings.Contains(err.Error(), "data from another instant"):
			request.Confirm, request.AllowInconsistent = o.volume.ID, true
		default:
			return err
		}
		return mount()
	}, func(began time.Time) { o.at.checkMounted(o.dir(), o.id(), began) })
}

func (o *operator) unmount() request {
	return o.command("unmount", func(ctx context.Context, m *machine.Machine) error {
		err := m.Release(ctx, machine.UnmountRequest{Volume: o.volume.ID})
		if problem.NotFound.Ignore(err) == nil { // which frees the directory for the operator's next volume
			err = cmp.Or(err, problem.NotFound.Ignore(failure(m.UnmountDir(ctx, machine.UnmountRequest{Dir: o.dir(), KeepAttached: true}))))
		}
		return err
	}, func(time.Time) {
		o.at.checkUnmounted(o.dir())
		o.checkDetached(o.id(), o.at)
	})
}
