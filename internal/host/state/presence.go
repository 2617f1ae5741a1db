package state

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Hold shows other processes that the writer of a record is alive, until the result is closed or the process
// ends. It never waits. The lock belongs to the process, which must therefore not call [Records.IsHeld].
func (r Records[T]) Hold(key string) (_ io.Closer, err error) {
	for _, path := range r.lockFiles(key) {
		var f *os.File
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			continue
		}
		if f, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644); err != nil {
			continue
		}
		if err = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK}); err == nil {
			return f, nil
		}
		f.Close()
	}
	return nil, err
}

// IsHeld reports whether another process has called [Records.Hold]. It takes no lock, and needs no root.
func (r Records[T]) IsHeld(key string) bool {
	for _, path := range r.lockFiles(key) {
		f, err := os.Open(path)
		if err != nil {
			continue
		}
		rival := syscall.Flock_t{Type: syscall.F_WRLCK}
		err = syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &rival)
		if f.Close(); err == nil && rival.Type != syscall.F_UNLCK {
			return true
		}
	}
	return false
}

func (r Records[T]) lockFiles(key string) []string {
	files := []string{r.path(key) + ".lock"}
	if r.Spare != "" {
		files = append(files, filepath.Join(r.Spare, fileOf(key)+".lock"))
	}
	return files
}
