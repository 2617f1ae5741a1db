package sim_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// The writer puts each number in four places in turn: at both ends of a large file, on each of two volumes.
func TestASetShowsOneInstantWhileItsDisksAreWrittenTo(t *testing.T) {
	testenv.NeedRoot(t)
	const far = 24 << 20
	mounts := t.TempDir()
	w := testenv.Serve(t, sim.Settings{})
	c := on(t, w, sim.Local)
	testenv.NeedPrograms(t, "mkfs.ext4")
	ids := c.attachedVolumes(2)
	var files []*os.File
	for _, id := range ids {
		dir, disk := filepath.Join(mounts, id), w.Disk(sim.Local, id).Path
		w.Must(exec.Command("mkfs.ext4", "-q", disk).Run())
		w.Must(os.Mkdir(dir, 0o755))
		w.Must(unix.Mount(disk, dir, "ext4", 0, ""))
		file := testenv.Value(os.OpenFile(filepath.Join(dir, "counter"), os.O_CREATE|os.O_WRONLY|os.O_SYNC, 0o600))
		defer file.Close()
		testenv.Value(file.Write(bytes.Repeat([]byte{0}, far+8)))
		files = append(files, file)
	}
	var writer errgroup.Group
	writing, stop := context.WithCancel(t.Context())
	defer stop()
	writer.Go(func() error {
		for n := uint64(1); writing.Err() == nil; n++ {
			for place := range 4 {
				if _, err := files[place/2].WriteAt(binary.BigEndian.AppendUint64(nil, n), int64(place%2*far)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	var sets []*ec2.CreateSnapshotsOutput
	for range 3 {
		sets = append(sets, testenv.Value(c.CreateSnapshots(c.ctx, c.set())))
	}
	stop()
	w.Must(writer.Wait())

	var last uint64
	for round, set := range sets {
		var seen [4]uint64
		for i, s := range set.Snapshots {
			restored, first := c.create(ec2.CreateVolumeInput{SnapshotId: s.SnapshotId}), 0
			want(t, "attach", c.attach(restored, fmt.Sprintf("/dev/xvdc%c", 'a'+2*round+i)), "ok")
			w.Must(unix.Mount(w.Disk(sim.Local, restored).Path, filepath.Join(mounts, ids[0]), "ext4", 0, ""))
			if *s.VolumeId == ids[1] {
				first = 2
			}
			for end := range 2 {
				seen[first+end] = binary.BigEndian.Uint64(readAt(t, filepath.Join(mounts, ids[0], "counter"), int64(end*far), 8))
			}
		}
		if last = seen[3]; seen[0] < seen[1] || seen[1] < seen[2] || seen[2] < seen[3] || seen[0] > seen[3]+1 {
			t.Errorf("set %d has %v, which the disks never held at one time", round, seen)
		}
	}
	want(t, "the writer ran", last > 0, true)
}

func TestAFreezeThatAKilledSnapshotLeftIsEnded(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "fsfreeze")
	w := testenv.Serve(t, sim.Settings{})
	disk := w.Disk(sim.Local, on(t, w, sim.Local).attachedVolumes(1)[0])
	dir := mountNew(t, disk.Path)
	defer func() { w.Must(unix.Unmount(dir, 0)) }()
	w.Must(exec.Command("fsfreeze", "--freeze", dir).Run())
	number := strings.TrimSpace(string(testenv.Value(os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", disk.Loop)))))
	record := filepath.Join(w.Dir, "frozen.json")
	w.Must(os.WriteFile(record+".new", fmt.Appendf(nil, `[{"Number":%q,"File":%q}]`, number, testenv.Value(filepath.EvalSymlinks(disk.File))), 0o600))
	w.Must(os.Rename(record+".new", record))
	w.Volumes()
	want(t, "still frozen", exec.Command("fsfreeze", "--unfreeze", dir).Run() == nil, false)
}
