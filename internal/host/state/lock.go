package state

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
)

// Lock takes the named lock, which every process that uses the file at path
// shares. Each name is one byte of that file, so no lock files pile up.
// Closing the result frees the lock, and so does the death of its holder.
func Lock(ctx context.Context, path, name string) (*os.File, error) {
	f, err := openLockFile(path)
	if err != nil {
		return nil, err
	}
	if err := LockIn(ctx, f, name); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// IsFree reports whether the named lock could be taken now.
func IsFree(path, name string) bool {
	f, err := openLockFile(path)
	if err != nil {
		return false
	}
	defer f.Close()
	won, _ := TryLockIn(f, name) // it is not won after a failure
	return won
}

// openLockFile falls back on the nearest directory if a full or read-only
// file system cannot make the file. Every other process then does the same.
func openLockFile(path string) (f *os.File, err error) {
	if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
		f, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	}
	if !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return f, err
	}
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return os.Open(path)
}

// LockIn takes the named lock in a file that is already open.
func LockIn(ctx context.Context, f *os.File, name string) error {
	const longestPause, noteAfter = 20 * time.Millisecond, time.Second
	slow := time.After(noteAfter)
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		if won, err := TryLockIn(f, name); err != nil || won {
			return err
		}
		select {
		case <-time.After(pause + rand.N(pause)): // with jitter, so that contenders do not retry together
		case <-slow:
			progress.Notef(ctx, "waiting for earlier work on %s to finish", name)
		case <-ctx.Done():
			return problem.Unavailable.Errorf("earlier work on %s is still running: %w", name, ctx.Err()).
				Remedyf("try again, which waits for it to finish")
		}
	}
}

// TryLockIn is [LockIn] without the wait.
func TryLockIn(f *os.File, name string) (won bool, err error) {
	sum := sha256.Sum256([]byte(name))
	if won, err = kernel.TryLock(f, int64(binary.BigEndian.Uint64(sum[:])>>2)); err != nil {
		return false, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return won, nil
}
