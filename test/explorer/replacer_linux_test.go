package explorer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	claims "github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// A replacer restores or moves one volume. Its runs are killed, aborted and raced, until one succeeds.
type replacer struct {
	actor
	request provision.ReplaceRequest
	shells  map[*instance]*program[*process]
}

func (w *world) newReplacer(name, volumeName string, operation volume.Operation) *replacer {
	r := &replacer{actor: w.newActor(name), shells: map[*instance]*program[*process]{}}
	r.request = provision.ReplaceRequest{Operation: operation, Volumes: []volume.Ref{{Name: volumeName}}, AllowInconsistent: true} // the other actors' volumes are independent
	if operation == volume.Move {
		r.request.Target = volume.Target{Tags: volume.Tags{"moved": "yes"}, Key: pick(r.dice, "", volume.Key(keyAlias))}
	}
	for _, i := range w.instances {
		r.shells[i] = &program[*process]{w: w, name: name + "@" + i.name, instance: i.name, boot: func(p *process) *process { return p.keepStateIn(i.config.StateDir) }}
	}
	return r
}

// where returns the instance that has the volume or, if none has, any.
func (r *replacer) where() *instance {
	for _, v := range r.cloud.Volumes() {
		for _, i := range r.instances {
			if nameOf(v.Tags) == r.request.Volumes[0].Name && r.attachment(v.ID, i).State == sim.Attached {
				return i
			}
		}
	}
	return pick(r.dice, r.instances...)
}

// run is one command, which is killed if it takes longer than its lifetime.
func (r *replacer) run(i *instance, operation volume.Operation, lifetime time.Duration) bool {
	shell, request := r.shells[i], r.request
	request.Operation = operation
	shell.start()
	killer := time.AfterFunc(lifetime, func() {
		r.total.add("faults: a killed " + string(operation))
		shell.kill()
	})
	defer func() {
		if killer.Stop() {
			shell.kill()
		}
	}()
	return r.send(ask(shell, "berth "+string(operation), "on "+i.name, func(ctx context.Context, p *process) error {
		client, h := i.dial(p)
		m := testenv.Value(machine.New(client, h, i.identify).Here(ctx))
		workload := m.Workload(claims.NewManager(client, h, i.identify, slog.New(slog.DiscardHandler)))
		workload.Wait = 30 * time.Second
		plan, err := m.Cloud.PlanReplace(ctx, request, workload)
		if err != nil {
			return err
		} else if operation == volume.Abort {
			return m.Cloud.Abort(ctx, plan, workload)
		}
		return failure(m.Cloud.Replace(ctx, plan, workload))
	}, func(time.Time) {}), time.Hour)
}

func (r *replacer) replace() {
	const longest = 5 * time.Minute
	operation := r.request.Operation
	for range r.IntN(3) {
		var rival sync.WaitGroup
		here := r.where()
		if other, what, delay := r.instances[1-slices.Index(r.instances, here)], pick(r.dice, operation, volume.Abort), r.upTo(pick(r.dice, 10*time.Second, 80*time.Second)); r.oneIn(2) {
			rival.Go(func() {
				r.sleep(delay)
				r.run(other, what, longest)
			})
		}
		r.run(here, operation, pick(r.dice, r.upTo(100*time.Second), longest))
		if rival.Wait(); r.oneIn(4) {
			r.run(r.where(), volume.Abort, pick(r.dice, r.upTo(60*time.Second), longest))
		}
	}
	r.sleep(r.lag) // a move trusts a read that shows its volume as asked
	for !r.run(r.where(), operation, longest) && r.sleep(5*time.Second) {
		continue
	}
	r.checkReplaced()
}

// checkReplaced follows a success that no other run has raced.
func (r *replacer) checkReplaced() {
	name := r.request.Volumes[0].Name
	named := slices.DeleteFunc(r.cloud.Volumes(), func(v sim.Volume) bool { return !isLive(v) || nameOf(v.Tags) != name })
	if !r.over() && (len(named) != 1 || named[0].Tags[volume.TagCreatedIn] == "" || named[0].Tags[volume.TagFence]+named[0].Tags[volume.TagPending] != "") {
		r.breachf("false success: %q was reported replaced, and its volumes are %+v", name, named)
	}
}

// replaceIdleVolume needs no disks.
func (w *world) replaceIdleVolume() {
	const name = "idle"
	o := newOperator(w, w.instances[0])
	o.actor = w.newActor("owner")
	o.try(forever, o.createNamed(name))
	o.try(forever, o.command("snapshot", func(ctx context.Context, m *machine.Machine) error {
		started, err := m.Cloud.TakeSnapshot(ctx, o.volume, provision.SnapshotRequest{})
		if err != nil {
			return err
		}
		return failure(m.Cloud.AwaitSnapshot(ctx, started.ID))
	}, func(time.Time) {}))
	w.newReplacer("replacer", name, pick(o.dice, volume.Restore, volume.Move)).replace()
}

func (a *admin) replaceVolume() {
	operation := pick(a.dice, volume.Restore, volume.Move)
	a.admin.moved.Store(operation == volume.Move)
	a.newReplacer("replacer", agentsVolume, operation).replace()
}

// checkSuccession follows every sight of an agent's mount.
func (i *instance) checkSuccession(id string) {
	v, _ := i.w.cloud.Volume(id)
	if v.Tags[volume.TagReplacedBy]+v.Tags[volume.TagPending] != "" && i.volumeAt(i.agentsDir()) == id {
		i.w.breachf("wrong volume: the claim on %s has %s, which is retired or pending", i.name, id)
	}
	if lineage := strings.Fields(v.Tags[volume.TagReplaces]); i.w.admin.moved.Load() && len(lineage) > 1 {
		last := fmt.Sprint(lineage[1], ".", i.w.data.count(lineage[1]))
		if _, err := os.Stat(filepath.Join(i.agentsDir(), last)); errors.Is(err, fs.ErrNotExist) && i.w.data.has(lineage[1]) && i.volumeAt(i.agentsDir()) == id {
			i.w.breachf("data lost: %s was moved to %s without the write %s", lineage[1], id, last)
		}
	}
}
