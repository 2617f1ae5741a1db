package explorer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// A script is the two lines that give a database its volumes on one instance.
type script struct{ tables, journal *operator }

func newScript(w *world, i *instance) script {
	line := func(name string) *operator {
		return &operator{actor: w.newActor(name + "@" + i.name), at: i, dirName: name}
	}
	return script{line("tables"), line("journal")}
}

// useTwoVolumes runs a database on one instance. It then loses, restores or misnames one volume, and boots the other instance.
func (w *world) useTwoVolumes() {
	d := w.dice("two volumes")
	first := d.IntN(2)
	before, after := newScript(w, w.instances[first]), newScript(w, w.instances[1-first])
	for !w.over() && !before.isTagged() {
		before.mount()
	}
	if d.oneIn(3) {
		w.total.add("faults: one of two lines names another shard")
		before.unmount()
		// Real hosts have the same paths. Here each instance has a directory of its own.
		asHere := volume.Tags{volume.TagMountedOn: after.journal.dir()}
		for ec2 := w.newOutsideClient(); !w.over() && ec2.ChangeTags(w.ctx, before.journal.volume.ID, asHere, nil) != nil; {
			w.sleep(time.Second)
		}
		w.sleep(w.lag)
		if after.bootAtOnce("tables", "journal-2") {
			w.breachf("empty start: %s is new, and is mounted beside %s", after.journal.id(), after.tables.id())
		}
		return
	} else if d.oneIn(2) {
		w.total.add("faults: one of two volumes is lost")
		before.unmount()
		before.journal.try(forever, before.journal.delete())
		w.sleep(w.lag)
		if after.journal.try(3, after.journal.boot("journal")) {
			w.breachf("empty start: %s is new, and %s has the rest of its database", after.journal.id(), before.tables.id())
		}
		return
	}
	w.total.add("faults: one of two volumes is restored")
	snapshot := before.snapshot()
	before.unmount()
	restorer := before.tables
	restorer.try(forever, restorer.command("create --snapshot", func(ctx context.Context, m *machine.Machine) error {
		return failure(m.Cloud.Create(ctx, volume.Spec{Name: "tables-next", Placement: volume.Placement{Zone: sim.Zone}, Source: volume.Source{Snapshot: snapshot}}))
	}, func(time.Time) {}))
	w.sleep(w.lag)
	if after.bootAtOnce("tables-next", "journal") {
		w.breachf("two instants: %s is a restore of %s, and is mounted beside %s", after.tables.id(), snapshot, after.journal.id())
	}
}

// bootAtOnce reports whether both directories then have a volume.
func (s script) bootAtOnce(tables, journal string) bool {
	var lines sync.WaitGroup
	lines.Go(func() { s.tables.try(3, s.tables.boot(tables)) })
	lines.Go(func() { s.journal.try(3, s.journal.boot(journal)) })
	lines.Wait()
	return s.tables.at.volumeAt(s.tables.dir()) != "" && s.tables.at.volumeAt(s.journal.dir()) != ""
}

func (s script) mount() {
	for _, line := range []*operator{s.tables, s.journal} {
		line.try(forever, line.boot(line.dirName))
	}
}

func (s script) unmount() {
	for _, line := range []*operator{s.tables, s.journal} {
		line.try(forever, line.unmount())
	}
}

// isTagged reports whether each volume's tags name the other.
func (s script) isTagged() bool {
	names := func(line, other *operator) bool {
		v, _ := line.cloud.Volume(line.id())
		return volume.Tags(v.Tags).WereMountedWith(other.volume.ID)
	}
	return names(s.tables, s.journal) && names(s.journal, s.tables)
}

// snapshot takes a group, and returns the member that has the tables.
func (s script) snapshot() (id volume.SnapshotID) {
	for n := 0; id == "" && !s.tables.over(); n++ {
		s.mount()
		s.tables.try(1, s.tables.command("snapshot", func(ctx context.Context, m *machine.Machine) error {
			var volumes []volume.Volume
			for _, line := range []*operator{s.tables, s.journal} {
				v, err := m.Cloud.Volume(ctx, line.volume.ID)
				if volumes = append(volumes, v); err != nil {
					return err
				}
			}
			group, err := m.SnapshotTogether(ctx, volumes, provision.SnapshotRequest{Name: fmt.Sprint("nightly-", n)})
			if err == nil {
				id = group[0].ID
			}
			return err
		}, func(time.Time) {}))
	}
	return id
}

// boot is berth mount --create.
func (o *operator) boot(name string) request {
	return o.command("mount --create", func(ctx context.Context, m *machine.Machine) error {
		plan, err := m.PlanMount(ctx, machine.MountRequest{
			Volume: volume.Ref{Name: name}, Create: &volume.Spec{Shape: volume.Shape{Size: 1}}, Stage: host.StageRequest{Dir: o.dir()},
		})
		if err != nil {
			return err
		}
		mounted, err := m.Mount(ctx, plan)
		if err == nil {
			o.volume = mounted.Volume
		}
		return err
	}, func(began time.Time) { o.at.checkMounted(o.dir(), o.id(), began) })
}
