package agent

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAClaimIsNotReadyWhileABindMountCoversItsDirectory(t *testing.T) {
	p, _, dir := startOnMarkedVolume(t, nitro, "")
	inner := filepath.Join(dir, "inner")
	p.Must(os.Mkdir(inner, 0o755))
	p.Must(syscall.Mount(inner, dir, "", syscall.MS_BIND, ""))
	p.says("shows only the directory")
	p.unmount(dir)
	p.ready()
	p.comesToShow(dir, "rows")
}
