package agent

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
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

func TestAClaimIsNotReadyOnceALinkInItsDirectoryLeadsElsewhere(t *testing.T) {
	c := newCloud(t)
	c.volume("data")
	n := c.add(sim.InstanceSpec{})
	c.Must(errors.Join(os.MkdirAll(n.dir("first"), 0o755), os.Mkdir(n.dir("second"), 0o755), os.Symlink("first", n.dir("current"))))
	p := n.startAgent(n.configure("db: {volume: data, dir: DIR/current/db}")...)
	p.ready()
	c.Must(errors.Join(os.Remove(n.dir("current")), os.Symlink("second", n.dir("current"))))
	p.says("now leads to")
}
