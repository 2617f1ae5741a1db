package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A MountPlan is what a mount has to do. [Machine.Mount] carries it out, and [Machine.Describe] is its dry run.
type MountPlan struct {
	// Volume has only its placement and source if it is still to be created.
	Volume volume.Volume
	Create bool

	request MountRequest
	dir     string // without symbolic links
	here    volume.Attachment
	// attach is unset only if the kernel and EC2 agree that the volume is already on its directory.
	attach bool
	// confirmName is set if no attach will bring a later read, which would show a rename. It
	// stays unset for what a boot repeats: a create, or a mount on the volume's own directory.
	confirmName bool
}

// PlanMount finds the volume, and what would make its mount fail whatever the disk holds. It changes no volume and no mount.
// Given time to wait, it waits for a restore or a move of the volume to finish.
func (m *Machine) PlanMount(ctx context.Context, r MountRequest) (MountPlan, error) {
	if r.AllowInconsistent && r.Confirm == "" {
		return MountPlan{}, problem.Invalid.Errorf("%s is for one volume and one run", provision.SettingAllowInconsistent).Remedyf("add %s with the volume's ID, and keep both out of scripts", problem.Setting("confirm"))
	}
	for deadline, told := time.Now().Add(r.Wait), false; ; told = true {
		p, err := m.planMount(ctx, r)
		if !errors.Is(err, volume.ErrBeingReplaced) || !time.Now().Before(deadline) {
			return p, err
		} else if !told {
			progress.Notef(ctx, "waiting, because %s", err.Error())
		}
		if pause.For(ctx, time.Second) != nil {
			return p, err
		}
	}
}

func (m *Machine) planMount(ctx context.Context, r MountRequest) (MountPlan, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.Create != nil {
		there, _ := m.At(r.Stage.Dir) // the plan reports a directory that cannot be resolved
		r.Create = new(*r.Create)
		r.Create.Name, r.Create.ForFilesystem, r.Create.ForRawUse = r.Volume.Name, true, !r.Stage.MayFormat()
		r.Create.Mount = r.mountBy(r.Volume.Query(), there.Path)
	}
	// The check runs beside the search, unless this host has had the volume, and so will most likely find it.
	mayCreate := func() error { return m.beginCreateCheck(ctx, r)() }
	if m.host.RecordOf(r.Stage.Dir).Written.Name != r.Volume.Name {
		mayCreate = m.beginCreateCheck(ctx, r)
	}
	v, err := m.Cloud.Resolve(ctx, r.Volume)
	if problem.NotFound.Ignore(err) == nil {
		err = cmp.Or(r.checkConfirmed(v), err)
	}
	// A volume that is still being created may yet vanish, which only a create can explain.
	if r.Create == nil || problem.KindOf(err) != problem.NotFound && (v.State != volume.StateCreating || v.IsPending()) {
		if err != nil {
			return MountPlan{}, err
		}
		return m.planForExisting(ctx, v, r)
	}
	if r.Create.Zone, err = m.ZoneFor(ctx, *r.Create); err != nil {
		return MountPlan{}, err
	}
	p, err := m.planFor(volume.Volume{Placement: r.Create.Placement, Source: r.Create.Source}, r)
	if err == nil && v.ID == "" {
		err = mayCreate()
	} else if problem.KindOf(err) == problem.Refused && v.ID == "" { // its remedy alone would lead to an empty start
		err = problem.WithRemedy(fmt.Errorf("no volume is named %q, so a new one would be made, and %w", r.Volume.Name, err),
			"check the name with berth ls; if a new volume is meant, %s", problem.Remedy(err))
	}
	if problem.KindOf(err) == problem.Refused {
		// What is in the way may be this very volume, mounted by a racing process.
		if made, err := m.Cloud.Resolve(ctx, r.Volume); err == nil {
			return m.planForExisting(ctx, made, r)
		}
		if !r.DryRun {
			m.host.NoteOccupant(ctx, r.Stage.Dir) // or the next boot would start empty in its place
		}
	}
	return p, err
}

func (m *Machine) planForExisting(ctx context.Context, v volume.Volume, r MountRequest) (MountPlan, error) {
	p, err := m.planFor(v, r)
	if problem.KindOf(err) == problem.Refused && r.Create != nil && !r.DryRun {
		m.host.NoteOccupant(ctx, r.Stage.Dir) // or the next boot would go back behind it
	}
	if refusal := v.CheckNotReplaced(); refusal != nil && (p.attach || v.IsRetired()) {
		return p, refusal
	}
	if problem.KindOf(err) == problem.WrongZone && r.Create != nil && !r.DryRun && v.Tags.LastMount().Is(p.mount()) {
		m.keepDirFor(ctx, p)
	}
	if err == nil && p.attach {
		err = cmp.Or(m.CheckDirIsFree(ctx, r.Stage.Dir, v), problem.Join(checkDirNotMistyped(p, v), m.checkNotStale(ctx, p)))
	} else if err == nil {
		err = m.checkNotStale(ctx, p)
	}
	if err == nil && r.Create != nil {
		asked := *r.Create
		if v.Replaces() != "" && v.Tags.LastMount().Is(asked.Mount) { // the flags of its boot script tell only how its predecessor began
			if !asked.Source.IsBlank() && asked.Source != v.Source {
				progress.Notef(ctx, "%s has replaced an earlier volume of this name, so it keeps its data, and %s is not used", v.ID, asked.Source)
			}
			asked.Shape, asked.Placement, asked.Source, asked.Key, asked.Encrypted = volume.Shape{Size: asked.Size}, volume.Placement{}, volume.Source{}, "", asked.Encrypted || asked.Key != ""
		}
		if err = m.Cloud.CheckExisting(ctx, asked, v); errors.Is(err, ebs.ErrDiffers) {
			return p, problem.WithRemedy(err, "ask for the volume as it is, or leave out %s", problem.Setting("create"))
		}
		err = cmp.Or(err, provision.CheckHasTags(*r.Create, v))
	}
	return p, err
}

func (m *Machine) planFor(v volume.Volume, r MountRequest) (MountPlan, error) {
	r.Stage.Evidence = m.Evidence(v)
	p := MountPlan{Volume: v, Create: v.ID == "", request: r}
	p.here, _ = m.attachmentHere(v)
	there, err := m.At(r.Stage.Dir)
	p.dir, p.Volume = there.Path, v.AsSeenFrom(there.Path)
	p.attach = err != nil || !there.Mounted || there.Dead || there.Volume != v.ID || p.here.State != volume.Attached || !there.Disk.Matches(r.Stage.Evidence)
	p.confirmName = p.attach && p.here.State != "" && r.Create == nil && !slices.Contains(m.host.RecordOf(p.dir).Expected(), v.ID)
	return p, cmp.Or(m.checkZone(v), r.Claimed.check(v, p.dir), m.host.Preflight(r.Stage))
}

// mount returns what the volume's tags would say of this mount.
func (p MountPlan) mount() volume.LastMount {
	return p.request.mountBy(p.request.Volume.Query(), p.dir)
}

func (r MountRequest) mountBy(q volume.Query, dir string) volume.LastMount {
	mount := volume.MountBy(q, dir)
	mount.Partition = r.Stage.Partition
	return mount
}

// checkNotFenced passes a volume that is already on its directory, since a fence stops only new mounts.
func (p MountPlan) checkNotFenced(v volume.Volume) error {
	if !p.attach {
		return nil
	}
	return v.CheckNotFenced()
}

// predictAttachAndStage has only reads to go by, where a real attach has EC2's answer and the disk.
func (m *Machine) predictAttachAndStage(ctx context.Context, p MountPlan) (steps []string, _ error) {
	r := p.request
	if m.isJoining(p) {
		if err := m.checkMayJoinPartners(ctx, r, p.Volume); err != nil {
			return nil, err
		}
	}
	if p.here.State == volume.Attached {
		// With the disk here, an attach only confirms, and the host knows exactly what it would do.
		if staged, err := m.host.Plan(ctx, r.Stage); problem.KindOf(err) != problem.NoDisk {
			for _, action := range staged.Actions {
				steps = append(steps, fmt.Sprintf("%s: %s (%s) for %s", action, staged.Disk, staged.FS, staged.Dir))
			}
			return steps, err
		}
	}
	for _, a := range p.Volume.Attachments {
		switch {
		case a.Instance == m.Self.Instance:
		case r.Wait == 0:
			return nil, volume.HeldError{Attachment: a}.Problem()
		default:
			steps = append(steps, fmt.Sprintf("wait: up to %s for %s to release it", r.Wait, a.Instance))
		}
	}
	steps = append(steps, fmt.Sprintf("attach: to %s, and prove which disk it is", m.Self.Instance))
	if r.Stage.MayFormat() {
		steps = append(steps, fmt.Sprintf("format: as %s, only if it is blank", r.Stage.NewType()))
	}
	return append(steps, "mount: on "+r.Stage.Dir), nil
}
