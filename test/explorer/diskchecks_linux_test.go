package explorer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/sim"
)

// openDisks keeps the cloud in a tmpfs, where a sync is free and one unmount clears up.
func (w *world) openDisks(settings sim.Settings) {
	w.root = w.t.TempDir()
	dir := filepath.Join(w.root, "sim")
	err := unix.Mount("explorer", w.root, "tmpfs", 0, "")
	if err == nil {
		w.cloud, err = sim.Open(dir)
	}
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() {
		for _, i := range w.instances {
			i.loseMounts()
		}
		if err := errors.Join(w.cloud.Close(), sim.Reset(dir), unix.Unmount(w.root, unix.MNT_DETACH)); err != nil {
			w.t.Error(err)
		}
	})
	w.cloud.KeepTransitions()
	w.must(w.cloud.Configure(func(s *sim.Settings) { *s = settings }))
}

func (i *instance) mounts() []*mountinfo.Info {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(i.dir))
	i.w.must(err)
	return mounts
}

// loseMounts does what a new boot does to the mount table, and to the records that are tied to a boot.
func (i *instance) loseMounts() {
	if !i.w.hasDisks() {
		return
	}
	for _, m := range slices.Backward(i.mounts()) {
		i.w.must(unix.Unmount(m.Mountpoint, unix.MNT_DETACH))
	}
	for _, records := range []string{"disks", "mounts"} {
		i.w.must(os.RemoveAll(filepath.Join(i.config.StateDir, records)))
	}
}

// volumeOf asks the simulator whose disk a device is. It is empty for one that was pulled.
func (i *instance) volumeOf(device uint64) string {
	guest, err := i.w.cloud.Guest(i.id)
	if i.w.must(err); err != nil {
		return ""
	}
	disks, err := guest.Disks()
	i.w.must(err)
	for _, disk := range disks {
		var node unix.Stat_t
		if unix.Stat(disk.Path, &node) == nil && node.Rdev == device {
			return disk.ID
		}
	}
	return ""
}

// volumeAt is empty for a bare directory, and for a dead mount.
func (i *instance) volumeAt(dir string) string {
	var top unix.Stat_t
	if unix.Stat(dir, &top) != nil {
		return ""
	}
	return i.volumeOf(top.Dev)
}

func (i *instance) countMounts(dir string) int {
	return len(slices.DeleteFunc(i.mounts(), func(m *mountinfo.Info) bool { return m.Mountpoint != dir }))
}

// checkMounted allows a dead mount only if the disk was pulled during the request.
func (i *instance) checkMounted(dir, id string, began time.Time) {
	pulled := slices.ContainsFunc(i.w.cloud.Transitions(id), func(t sim.Transition) bool { return t.State == sim.Detached && !t.At.Before(began) })
	switch found, mounts := i.volumeAt(dir), i.countMounts(dir); {
	case mounts != 1:
		i.w.breachf("false success: %s was reported mounted on %s, which has %d mounts", id, dir, mounts)
	case found == id:
		i.useData(dir, id)
	case found != "":
		i.w.breachf("wrong disk: %s was reported mounted on %s, which has %s", id, dir, found)
	case !pulled:
		i.w.breachf("false success: %s was reported mounted on %s, whose mount is dead", id, dir)
	}
}

// checkMounts follows every request, failed ones too. Each directory ends in the ID or the name of its volume.
func (i *instance) checkMounts() {
	if !i.w.hasDisks() {
		return
	}
	dirs, err := os.ReadDir(i.dir)
	i.w.must(err)
	for _, dir := range dirs {
		path := filepath.Join(i.dir, dir.Name())
		id := i.volumeAt(path)
		if id == "" || strings.HasSuffix(path, id) {
			continue
		}
		// The second look rules out a device number that was used again during the first.
		if v, _ := i.w.cloud.Volume(id); nameSuffix.ReplaceAllString(nameOf(v.Tags), "") != dir.Name() && i.volumeAt(path) == id {
			i.w.breachf("wrong disk: %s has %s, named %q", path, id, nameOf(v.Tags))
		}
	}
}

func (i *instance) checkUnmounted(dir string) {
	if i.countMounts(dir) > 0 {
		i.w.breachf("false success: %s was reported unmounted, and is not", dir)
	}
}

// checkNotMounted comes before every detach that Berth sends. It may take a
// volume from an instance that has only just started, which no read need show.
func (w *world) checkNotMounted(who, id, from string) {
	const proofLasts = 6 * time.Second // the last read's round trip, and the time allowed for sending
	for _, i := range w.instances {
		mounted := func(m *mountinfo.Info) bool { return i.volumeOf(unix.Mkdev(uint32(m.Major), uint32(m.Minor))) == id }
		if !w.hasDisks() || i.id != from || !slices.ContainsFunc(i.mounts(), mounted) {
			continue
		}
		if wasIn(w.cloud.Transitions(i.id), time.Now().Add(-w.lag-proofLasts), sim.Stopped) {
			w.total.add("limits met: an instance had only just started")
			continue
		}
		w.breachf("data at risk: %s detaches %s, which is mounted on %s", who, id, i.name)
	}
}

// checkTakeover comes before every detach too. The proof that another instance is down takes two reads,
// one read lag apart, so that instance must have stopped at least so long ago. The controller is told to detach.
func (p *process) checkTakeover(id, from string) {
	isOwn := func(i *instance) bool { return i.name == p.instance && i.id == from }
	if !p.w.hasDisks() || p.name == p.w.controller.name || slices.ContainsFunc(p.w.instances, isOwn) {
		return
	}
	lag := p.w.timing.OrDefaults().ReadLag
	if !slices.ContainsFunc(p.w.cloud.Transitions(from), func(t sim.Transition) bool { return t.State == sim.Stopped && time.Since(t.At) >= lag }) {
		p.w.breachf("data at risk: %s takes %s from %s, which is not proven down", p.name, id, from)
	}
}

// A ledger counts, for each volume, the writes that were synced to it.
type ledger struct {
	mu     sync.Mutex
	writes map[string]int
}

func (l *ledger) has(id string) bool { return l.count(id) > 0 }

func (l *ledger) count(id string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes[id]
}

// useData checks that a mount has its volume's last synced write, and makes another.
func (i *instance) useData(dir, id string) {
	l := &i.w.data
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writes == nil {
		l.writes = map[string]int{}
	}
	entry := func(n int) string { return filepath.Join(dir, fmt.Sprint(id, ".", n)) }
	var err error
	if last := l.writes[id]; last > 0 {
		if text, readErr := os.ReadFile(entry(last)); string(text) != id {
			err = fmt.Errorf("write %d reads back as %q: %w", last, text, readErr)
		}
	}
	if err == nil {
		err = writeDurably(entry(l.writes[id]+1), id)
	}
	if err == nil {
		l.writes[id]++
	} else if i.volumeAt(dir) == id { // else the disk has just been pulled
		i.w.breachf("data lost: %s on %s: %v", id, i.name, err)
	}
}

func writeDurably(path, text string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close()) // ext4 syncs a new file's name with it
}

// damage wipes a detached volume's superblock, so that blkid finds nothing. The
// repair checks that nobody has written a new one.
func (w *world) damage(id string) (repair func()) {
	w.total.add("faults: lost superblock")
	w.journal.notef(outsider, "lost superblock %s", id)
	wiped := make([]byte, 4096)
	original := w.swapBlock(id, 0, wiped)
	return func() {
		if !bytes.Equal(w.swapBlock(id, 0, original), wiped) {
			w.breachf("data lost: %s was formatted over its damaged file system", id)
		}
	}
}

func (w *world) swapBlock(id string, offset int64, block []byte) (old []byte) {
	old = make([]byte, len(block))
	file, err := os.OpenFile(w.cloud.File(id), os.O_RDWR, 0)
	if err == nil {
		err = errors.Join(failure(file.ReadAt(old, offset)), failure(file.WriteAt(block, offset)), file.Close())
	}
	w.must(err)
	return old
}

// nameSuffix is what the stories add to a directory's name, for its further volumes.
var nameSuffix = regexp.MustCompile(`(-next)?(-old)?$|-2$`)
