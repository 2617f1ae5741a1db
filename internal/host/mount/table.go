package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-ebs/berth/internal/host/kernel"
)

// Mount is a file system on a directory, or a device bound onto a file.
type Mount struct {
	Path string
	// Device is the disk behind the mount, also when Block.
	Device   kernel.Device
	Block    bool
	ReadOnly bool
	// Broken is set when the file system has shut down or the device file was removed.
	Broken bool

	// Only [Namespace.At] gives these. Inode is that of the mount's top directory.
	Attrs kernel.Attrs
	Inode uint64

	// Only [Namespace.Table] gives the rest.
	FS      string
	Source  string
	Subpath string // the part of the file system that is shown: "/" for all of it
	Hidden  bool   // a later mount on the same path covers it
	// WentReadOnly is set when a writable mount's file system has stopped taking writes.
	WentReadOnly bool
	params       string // the file system's options
	flags        string // the mount's own
}

// Options returns those with which a mount from [Namespace.Table] could be made again.
func (m Mount) Options() []string {
	_, params, _ := strings.Cut(m.params, ",") // the first is ro or rw, of which the mount's own counts
	return []string{m.flags, strings.Replace(params, "emergency_ro", "", 1)}
}

// At returns the top mount on a resolved path. It reads the table only before
// Linux 5.8, or when the mount no longer answers.
func (n Namespace) At(path string) (m Mount, found bool, err error) {
	var node kernel.Node
	var statErr error
	err = n.Do(func() error {
		if node, statErr = kernel.Stat(path); statErr == nil && (node.IsMount || !node.KnowsMounts) {
			m = describe(path, node)
		}
		return nil
	})
	switch {
	case err != nil, errors.Is(statErr, fs.ErrNotExist), errors.Is(statErr, syscall.ENOTDIR):
		return Mount{}, false, err
	case statErr == nil && node.KnowsMounts:
		return m, node.IsMount, nil
	}
	return n.lookUp(path, m, statErr)
}

// lookUp asks the table whether path, which stat saw as m or failed on, is a mount.
func (n Namespace) lookUp(path string, m Mount, statErr error) (Mount, bool, error) {
	listed, err := readTable(n.process())
	if err != nil {
		return Mount{}, false, err
	}
	i := slices.IndexFunc(listed, func(l Mount) bool { return l.Path == path && !l.Hidden })
	switch {
	case i < 0:
		return Mount{}, false, statErr
	case statErr != nil:
		m = listed[i]
		m.Broken = errors.Is(statErr, syscall.EIO)
	}
	return m, true, nil
}

func describe(path string, node kernel.Node) Mount {
	m := Mount{Path: path, Device: node.Device, Block: node.IsBlock, Inode: node.Inode}
	if m.Device.IsVirtual() {
		return m // NFS and FUSE could hang on any further question
	}
	space, _ := kernel.SpaceAt(path) // one that cannot answer is broken, which is found next
	m.Attrs, m.ReadOnly = space.Attrs, space.ReadOnly || !m.Block && kernel.ExtStoppedWrites(m.Device)
	m.Broken = m.Block && node.Unlinked || kernel.IsShutDown(path)
	return m
}

// Table lists the mounts that have a disk behind them, oldest first. Without the
// right to enter the namespace it leaves out bound devices and marks none broken.
func (n Namespace) Table() ([]Mount, error) {
	mounts, err := readTable(n.process())
	if err != nil {
		return nil, err
	}
	_ = n.Do(func() error {
		for i := range mounts {
			mounts[i].examine()
		}
		return nil
	})
	return slices.DeleteFunc(mounts, func(m Mount) bool { return m.Device.IsVirtual() }), nil
}

// SubpathAt returns the part of its file system that the top mount on a resolved path shows: "/" for all of it.
func (n Namespace) SubpathAt(path string) (string, error) {
	mounts, err := readTable(n.process())
	if i := slices.IndexFunc(mounts, func(m Mount) bool { return m.Path == path && !m.Hidden }); i >= 0 {
		return mounts[i].Subpath, nil
	}
	return "/", err
}

// Below returns the paths of the mounts of any kind that can be reached below a resolved directory.
func (n Namespace) Below(dir string) (paths []string, _ error) {
	mounts, err := readTable(n.process())
	for _, m := range mounts {
		if m.Path == dir || !Inside(m.Path, dir) || m.Hidden {
			continue
		}
		// A virtual file system may hang if it is asked.
		if m.Device.IsVirtual() {
			paths = append(paths, m.Path)
		} else if _, reached, err := n.At(m.Path); reached || err != nil {
			paths = append(paths, m.Path)
		}
	}
	return paths, err
}

// examine adds what the table does not say. It lists a bound device under the
// file system that holds the device's file.
func (m *Mount) examine() {
	mayBeDevice := m.Subpath != "/" && (m.FS == "devtmpfs" || m.FS == "tmpfs" || m.FS == "overlay")
	if m.Hidden || m.Device.IsVirtual() && !mayBeDevice {
		return
	}
	switch node, err := kernel.Stat(m.Path); {
	case err != nil:
		m.Broken = errors.Is(err, syscall.EIO)
	case node.IsBlock:
		m.Device, m.Block, m.FS, m.Broken = node.Device, true, "", node.Unlinked
	case node.Device == m.Device && !m.Device.IsVirtual():
		m.Broken = kernel.IsShutDown(m.Path)
	}
}

func fromInfos(infos []*mountinfo.Info) []Mount {
	type place struct {
		parent int
		path   string
	}
	covered := make(map[place]bool, len(infos))
	for _, info := range infos {
		covered[place{info.Parent, info.Mountpoint}] = info.Parent != info.ID
	}
	mounts := make([]Mount, len(infos))
	for i, info := range infos {
		readOnly := hasOption(info.Options, "ro")
		stopped := hasOption(info.VFSOptions, "ro") || hasOption(info.VFSOptions, "emergency_ro")
		mounts[i] = Mount{
			Path:     info.Mountpoint,
			Device:   kernel.Device{Major: uint32(info.Major), Minor: uint32(info.Minor)},
			ReadOnly: readOnly || stopped, WentReadOnly: stopped && !readOnly,
			FS: info.FSType, Source: info.Source, Subpath: info.Root, params: info.VFSOptions, flags: info.Options,
			Hidden: covered[place{info.ID, info.Mountpoint}],
		}
	}
	return mounts
}

func hasOption(options, option string) bool { return strings.Contains(","+options+",", ","+option+",") }

// readTable reads the mounts that the process with the given /proc directory sees.
func readTable(process string) ([]Mount, error) {
	table, err := os.Open(filepath.Join(process, "mountinfo"))
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	defer table.Close()
	infos, err := kernel.ParseMountinfo(table)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	return fromInfos(infos), nil
}
