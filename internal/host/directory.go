package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/fstab"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
)

const dirMode, fileMode = 0o750, 0o640

func openDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// checkDir checks that a mount could go on a directory that has none.
func (h *Host) checkDir(s staging) error {
	names, err := mount.In(h.ns, func() ([]string, error) { return firstName(s.Dir) })
	if err != nil {
		return h.explainSealedParent(s.Dir, err)
	}
	if len(names) > 0 {
		if below, err := h.ns.Below(s.Dir); err != nil {
			return err
		} else if len(below) > 0 {
			return problem.Refused.Errorf("a mount on %q would hide the mount on %q", s.Dir, below[0]).
				Remedyf("unmount that first, and mount it again afterwards")
		}
	}
	// A program that ran on from here would have some of its files on each disk.
	if users := h.ns.UsersOf(s.Dir, len(names) == 0); len(users) > 0 {
		return problem.Refused.Errorf("%q is in use by %s, which would not follow a mount there", s.Dir, mount.Some(users)).
			Remedyf("stop that or have it leave the directory, and start it only after the mount")
	}
	if len(names) > 0 && !s.AllowNonEmpty {
		if h.isSealed(filepath.Join(s.Dir, names[0])) {
			return problem.Refused.Errorf("%q holds %q, which is sealed since a volume was mounted there", s.Dir, names[0]).
				Remedyf("if none goes there any more, lift its seal with chattr -i, and remove it")
		}
		return problem.Refused.Errorf("%q is not empty, and a mount would hide its files, such as %q", s.Dir, names[0]).
			Remedyf("move them away, or choose another directory; if they belong on the volume, mount it elsewhere and copy them there first")
	}
	return nil
}

// explainSealedParent names Berth's own seal, if that is why a directory cannot be created.
func (h *Host) explainSealedParent(dir string, err error) error {
	for parent := filepath.Dir(dir); errors.Is(err, syscall.EPERM) && parent != "/"; parent = filepath.Dir(parent) {
		if h.isSealed(parent) {
			return problem.Refused.Errorf("%q lies in %q, which is sealed while %s is not mounted there", dir, parent, cmp.Or(cmp.Or(h.RecordOf(parent).Expected()...), "its volume")).
				Remedyf("mount that volume first; if none goes there any more, lift its seal with chattr -i")
		} else if h.IsDir(parent) {
			break
		}
	}
	return err
}

// IsEmpty reports whether a directory is known to have no files.
func (h *Host) IsEmpty(dir string) bool {
	names, err := mount.In(h.ns, func() ([]string, error) { return firstName(dir) })
	return err == nil && len(names) == 0
}

// firstName returns one of a directory's names, or none if it is empty or can be created.
func firstName(path string) ([]string, error) {
	dir, err := openDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, checkCreatable(path)
	} else if err != nil {
		return nil, unusable(path, errors.Unwrap(err))
	}
	defer dir.Close()
	names, err := dir.Readdirnames(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, unusable(path, err)
	}
	return names, nil
}

func checkCreatable(path string) error {
	const writable = 2
	for parent := filepath.Dir(path); ; parent = filepath.Dir(parent) {
		if err := syscall.Access(parent, writable); err == nil {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) || parent == "/" {
			return unusable(path, err)
		}
	}
}

func unusable(path string, cause error) error {
	return problem.Invalid.Errorf("cannot mount on %q: %w", path, cause).Remedyf("choose another path")
}

// makeDir leaves the parents open to all, so that the volume's owner can reach it.
func (h *Host) makeDir(path string) error {
	return h.ns.Do(func() error {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.MkdirAll(path, dirMode)); err != nil {
			return unusable(path, err)
		}
		return nil
	})
}

// makeFile makes the empty file onto which a device is bound.
func (h *Host) makeFile(path string) error {
	if err := h.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return h.ns.Do(func() error {
		f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|syscall.O_NONBLOCK, fileMode)
		if err != nil {
			return unusable(path, errors.Unwrap(err))
		}
		return f.Close()
	})
}

// removeIfEmpty removes an empty directory or an empty file, and leaves anything else.
func (h *Host) removeIfEmpty(ctx context.Context, path string) error {
	return h.ns.Do(func() error {
		info, err := os.Lstat(path)
		if err == nil && (info.IsDir() || info.Mode().IsRegular() && info.Size() == 0) {
			err = os.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			h.log.WarnContext(ctx, "mount point left in place", "path", path, "error", err)
		}
		return nil
	})
}

// openMounted opens a directory that must be on the disk. The caller closes it.
func (h *Host) openMounted(d *disk.Disk, path string) (*os.File, filesystem.Mounted, error) {
	dir, err := h.ns.Open(path)
	if err != nil {
		return nil, filesystem.Mounted{}, err
	}
	mounted, err := filesystem.Open(d, dir)
	if err != nil {
		dir.Close()
	}
	return dir, mounted, err
}

// withPath runs work on a path that is resolved and locked.
func (h *Host) withPath(ctx context.Context, path string, work func(context.Context, string) error) error {
	path, err := h.resolve(path)
	if err != nil {
		return err
	}
	ctx, unlock, err := h.lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx, path)
}

// IsDir reports whether the host has this directory.
func (h *Host) IsDir(path string) bool {
	info, err := mount.In(h.ns, func() (os.FileInfo, error) { return os.Stat(path) })
	return err == nil && info.IsDir()
}

// Locate returns dir as the mount table would spell it. It refuses one that a link
// leads out of base, and one on which or inside which fstab mounts something.
func (h *Host) Locate(dir, base string) (string, error) {
	resolved, err := h.ns.Resolve(dir)
	if err != nil {
		return "", err
	}
	if dir != base {
		if base, err = h.ns.Resolve(base); err != nil {
			return "", err
		} else if !mount.Inside(resolved, base) {
			return "", problem.Refused.Errorf("a link leads %q to %q, outside %s", dir, resolved, base).Remedyf("remove the link")
		}
	}
	entries, err := fstab.Read(h.ns)
	if err != nil {
		return "", fmt.Errorf("look for conflicts: %w", err)
	}
	return resolved, cmp.Or(fstab.CheckFree(entries, dir), fstab.CheckFree(entries, resolved))
}

// IsInFstab reports whether fstab mounts something on a resolved directory, or inside it.
func (h *Host) IsInFstab(dir string) bool {
	entries, _ := fstab.Read(h.ns) // one that cannot be read mounts nothing
	return fstab.CheckFree(entries, dir) != nil
}
