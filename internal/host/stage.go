package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/progress"
)

// Stage puts a volume's file system on a directory: it waits for the disk, proves
// it, formats it if the format table allows, and checks and mounts it. The
// directory shows nothing until all of that has succeeded. It then grows the file
// system to fill its disk. A failure of that leaves the mount, and is in [Staged.NotGrown].
//
// The right disk already there is success, and a dead mount is cleared. Another
// live mount there is Refused; the right one in another mode, or without an option, is a Conflict.
func (h *Host) Stage(ctx context.Context, r StageRequest) (Staged, error) {
	s, err := h.accept(r)
	if err != nil {
		return Staged{}, err
	}
	return locked(ctx, h, s.Evidence.Volume, []string{s.Dir}, func(ctx context.Context) (Staged, error) {
		d, err := h.prove(ctx, s.Evidence, s.Partition, s.Wait)
		if err != nil {
			return Staged{}, err
		}
		defer d.Close()
		return h.stage(ctx, s, d)
	})
}

func (h *Host) stage(ctx context.Context, s staging, d *disk.Disk) (Staged, error) {
	there, cleared, err := h.clearDead(ctx, s.Dir)
	if err != nil {
		return Staged{}, err
	}
	p, err := h.plan(s, d, there)
	if err != nil {
		return Staged{}, err
	}
	if there.Mounted {
		h.recordExisting(ctx, d, mountRecord{Path: s.Dir, ReadOnly: s.ReadOnly})
		err = h.adjustMounted(s, d, &p)
	} else {
		err = h.applyPlan(ctx, s, d, &p)
	}
	if err == nil && p.Did(Grow) {
		h.growStaged(ctx, s, d, &p)
	}
	if cleared {
		p.Actions = slices.Insert(p.Actions, 0, ClearDead)
	}
	return p.Staged, err
}

func (h *Host) adjustMounted(s staging, d *disk.Disk, p *plan) error {
	if !p.Did(SetOwner) && !p.Did(SetMode) {
		return nil
	}
	top, _, err := h.openMounted(d, s.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	_, err = h.setPermissions(s, top)
	return err
}

// applyPlan follows a plan for a directory with nothing on it.
func (h *Host) applyPlan(ctx context.Context, s staging, d *disk.Disk, p *plan) error {
	if err := h.makeDir(s.Dir); err != nil {
		return err
	}
	for i, action := range p.Actions {
		var err error
		switch action {
		case ProveBlank:
			err = h.proveBlank(ctx, s, d, p.contents)
		case Format:
			err = h.format(ctx, d, p.FS, s.Tuning, p.contents.Kind == filesystem.Unfinished)
		case Check:
			err = h.check(ctx, d, p)
		case Mount:
			if i > 0 { // a service may have started during a long format or check
				if err := h.checkDir(s); err != nil {
					return err
				}
			}
			err = step(ctx, progress.Mount, fmt.Sprintf("%s on %q", d, s.Dir), func() error { return h.mount(ctx, s, d, p) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// check goes on without a check that could not run. The kernel replays the journal, and refuses what it cannot mount.
func (h *Host) check(ctx context.Context, d *disk.Disk, p *plan) error {
	err := step(ctx, progress.Check, d.String(), func() error { return h.tools.Check(d, p.contents) })
	if !errors.Is(err, filesystem.ErrUnchecked) {
		return err
	}
	progress.Notef(ctx, "%s is mounted unchecked, because %v", d.Volume, err)
	p.Actions = slices.DeleteFunc(slices.Clone(p.Actions), func(a Action) bool { return a == Check })
	return nil
}

// mountDetached mounts the file system on no directory, and hands it to use.
func (h *Host) mountDetached(s staging, d *disk.Disk, fs filesystem.Type, use func(*mount.Pending, *os.File) error) error {
	options := s.options
	if fs == filesystem.XFS {
		options = options.With("nouuid") // a restore or a clone shares its source's
	}
	pending, err := h.ns.New(d, string(fs.MountedAs(s.FS)), options)
	if err != nil {
		return err
	}
	defer pending.Close()
	top, err := pending.OpenRoot()
	if err != nil {
		return fmt.Errorf("open the file system on %s: %w", d, err)
	}
	defer top.Close()
	return use(pending, top)
}

func (h *Host) mount(ctx context.Context, s staging, d *disk.Disk, p *plan) error {
	return h.mountDetached(s, d, p.FS, func(pending *mount.Pending, top *os.File) error {
		if s.BeforeEmpty != nil && !slices.Contains(p.Actions, Format) && hasNoFiles(top) {
			if err := s.BeforeEmpty(); err != nil {
				return err
			}
		}
		changes, err := h.setPermissions(s, top)
		if err != nil {
			return err
		}
		p.Actions = slices.Insert(slices.Clone(p.Actions), slices.Index(p.Actions, Mount), changes...)
		return h.attach(ctx, s, d, pending)
	})
}

// growStaged only reports a failure, since data at its old size is better than none.
func (h *Host) growStaged(ctx context.Context, s staging, d *disk.Disk, p *plan) {
	there, err := h.mountPoint(s.Dir)
	changed := false
	if err == nil {
		changed, err = h.growMounted(ctx, d, there, s.Evidence.Encrypted, false)
	}
	if !changed {
		p.Actions = slices.DeleteFunc(p.Actions, func(a Action) bool { return a == Grow })
	}
	if p.NotGrown = err; err != nil {
		progress.Notef(ctx, "%s is mounted at its old size: %v", d.Volume, err)
	}
}

// hasNoFiles reports whether a file system has nothing but a few directories.
func hasNoFiles(top *os.File) bool {
	const mostDirs = 100
	dirs := 0
	return fs.WalkDir(os.DirFS(kernel.PathOf(top)), ".", func(_ string, entry fs.DirEntry, err error) error {
		if dirs++; err == nil && (!entry.IsDir() || dirs > mostDirs) {
			return fs.ErrExist
		}
		return err
	}) == nil
}
