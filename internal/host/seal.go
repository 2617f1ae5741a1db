package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/host/kubelet"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// A seal records that Berth made a directory immutable, so that not even root can write into it
// while its volume is not mounted. A mount can still go on it. Berth lifts no seal that it has no record of.
type seal struct {
	Dir string `json:"directory"`
	// Claimed is set on the directory of an agent's claim, which stays sealed.
	Claimed bool `json:"claimed,omitempty"`
	// Before is set where the file system has no immutable flag. The directory is then root's with mode 0, which stops all but root.
	Before access `json:"before,omitzero"`
}

// access is a directory's owner and mode, as stat gives them.
type access struct {
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
	Mode uint32 `json:"mode"`
}

func (a access) apply(dir *os.File) error {
	return errors.Join(dir.Chown(int(a.UID), int(a.GID)), syscall.Fchmod(int(dir.Fd()), a.Mode&0o7777))
}

func (h *Host) sealFile(path string) string {
	return filepath.Join(h.config.StateDir, "seals", fileNameFor(path))
}

func (h *Host) isSealed(path string) bool {
	_, recorded := state.Load[seal](h.sealFile(path))
	return recorded
}

func fileNameFor(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%x.json", sum[:16])
}

// Seal creates a claim's directory and seals it, whether or not a mount covers it. It does nothing to
// one that has files. Where the file system has no such flag it stops all but root, and fails with [errors.ErrUnsupported].
func (h *Host) Seal(ctx context.Context, dir string) error {
	return h.withPath(ctx, dir, func(ctx context.Context, path string) error { return h.seal(ctx, seal{Dir: path, Claimed: true}) })
}

// SealUnder seals the directory that a volume's mount covers, until [Host.Unseal].
// It only reports a failure, which is no reason to keep a database from its volume.
func (h *Host) SealUnder(ctx context.Context, last LastVolume) {
	dir := last.Dir
	err := h.withPath(ctx, dir, func(ctx context.Context, path string) error {
		if !kubelet.Owns(path) {
			last.Dir = path
			h.changeRecord(ctx, path, func(r DirRecord) DirRecord { return r.with(last) })
		}
		return h.seal(ctx, seal{Dir: path})
	})
	if err != nil {
		progress.Notef(ctx, "%q will take writes from root whenever its volume is not mounted: %v", dir, err)
	}
}

func (h *Host) seal(ctx context.Context, want seal) error {
	if kubelet.Owns(want.Dir) {
		return nil // the kubelet must be able to remove it
	}
	dir, err := h.openBare(want.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if names, _ := dir.Readdirnames(1); len(names) > 0 {
		return nil // the user must be able to move them away
	}
	sealed, err := kernel.IsImmutable(dir)
	if err == nil {
		err = h.setFlag(ctx, dir, want, sealed)
	}
	if err = flagError(want.Dir, err); errors.Is(err, errors.ErrUnsupported) {
		return errors.Join(err, h.sealByMode(dir, want))
	}
	return err
}

// sealByMode changes nothing that it could not record, since nothing else tells how to undo it.
func (h *Host) sealByMode(dir *os.File, want seal) error {
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(dir.Fd()), &stat); err != nil {
		return err
	}
	old, _ := state.Load[seal](h.sealFile(want.Dir))
	want.Before = cmp.Or(old.Before, access{stat.Uid, stat.Gid, uint32(stat.Mode)}) //nolint:unconvert // it is 16 bits on macOS
	if old != want && (want.Claimed || !old.Claimed) {
		if err := state.Save(h.sealFile(want.Dir), want); err != nil {
			return err
		}
	}
	return access{}.apply(dir)
}

func (h *Host) setFlag(ctx context.Context, dir *os.File, want seal, sealed bool) error {
	old, recorded := state.Load[seal](h.sealFile(want.Dir))
	want.Before = old.Before
	if isAnothers := sealed && !want.Claimed && (!recorded || old.Claimed); old != want && !isAnothers {
		if err := state.Save(h.sealFile(want.Dir), want); err != nil {
			h.log.WarnContext(ctx, "seal not recorded", "path", want.Dir, "error", err)
		}
	}
	err := kernel.SetImmutable(dir, true)
	if err == nil && !sealed {
		h.log.InfoContext(ctx, "sealed the directory", "path", want.Dir)
	}
	return err
}

// openBare opens the directory itself, and not a mount on it. It creates one that is missing.
func (h *Host) openBare(path string) (*os.File, error) {
	_, mounted, err := h.ns.At(path)
	if err != nil {
		return nil, err
	}
	if !mounted {
		if err := h.makeDir(path); err != nil {
			return nil, err
		}
		return mount.In(h.ns, func() (*os.File, error) { return openDir(path) })
	}
	// A copy of the parent's mount has none of the mounts below it.
	parent, err := mount.In(h.ns, func() (*os.File, error) { return kernel.CloneMount(filepath.Dir(path)) })
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return openDir(filepath.Join(kernel.PathOf(parent), filepath.Base(path)))
}

func flagError(path string, err error) error {
	if errors.Is(err, syscall.ENOTTY) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		return fmt.Errorf("change the immutable flag of %q: %w", path, err)
	}
	return nil
}

// Unseal undoes [Host.SealUnder] on a directory or, with none given, on all of the volume's.
// It leaves those that have a mount or expect another volume, and only reports a failure.
func (h *Host) Unseal(ctx context.Context, id volume.ID, dir string) {
	dirs := []string{dir}
	if dir == "" {
		dirs = h.dirsKeptBy(id)
	}
	for _, dir := range dirs {
		if err := h.withPath(ctx, dir, func(ctx context.Context, path string) error { return h.unseal(ctx, id, path) }); err != nil {
			progress.Notef(ctx, "%q may still be sealed, which `chattr -i` undoes: %v", dir, err)
		}
	}
}

func (h *Host) unseal(ctx context.Context, id volume.ID, path string) error {
	if _, mounted, err := h.ns.At(path); err != nil || mounted {
		return err
	}
	var isKept bool
	h.changeRecord(ctx, path, func(r DirRecord) DirRecord {
		r = r.without(id)
		isKept = len(r.Expected()) > 0
		return r
	})
	record, ok := state.Load[seal](h.sealFile(path))
	if !ok || record.Claimed || isKept {
		return nil
	}
	dir, err := mount.In(h.ns, func() (*os.File, error) { return openDir(path) })
	if err == nil {
		defer dir.Close()
		if record.Before != (access{}) {
			err = record.Before.apply(dir)
		} else {
			err = flagError(path, kernel.SetImmutable(dir, false))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Remove(h.sealFile(path)); err != nil {
		h.log.WarnContext(ctx, "record left in place", "path", path, "error", err)
	}
	return nil
}
