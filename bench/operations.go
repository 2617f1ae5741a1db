//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/sim"
)

const operationRounds = 6

var (
	snapshotStep = step{"Snapshot", snapshotter, (*trial).snapshot, sim.Pending, sim.Completed}
	restoreStep  = step{"Restore", provisioner, (*trial).create, sim.Creating, sim.Available}
	cloneStep    = step{"Clone", provisioner, (*trial).create, sim.Creating, sim.Available}
	resizeStep   = step{"Resize", resizer, (*trial).resize, sim.Modifying, sim.Optimizing}
	modifyStep   = step{"Modify", resizer, (*trial).modify, sim.Modifying, sim.Optimizing}
)

// operations measures the calls that a volume's life may have beside create, attach and detach.
func operations(ctx context.Context, b bench) ([]table, error) {
	c, err := compete(b, func(d driver, seed uint64) (outcome, error) {
		return b.runController(ctx, d, realistic.settings(seed), operateOnEach, operationRounds)
	})
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, s := range []step{resizeStep, modifyStep, snapshotStep, restoreStep, cloneStep} {
		rows = append(rows, c.row(s.name+": median lag", seconds, ratio(1, 1), lagOf(s, 0.5)), c.row("… p99", seconds, ratio(1, 1), lagOf(s, 0.99)))
	}
	return []table{{"Other operations, realistic", peerAndBerth, rows}}, nil
}

func lagOf(s step, q float64) func(outcome) float64 {
	return func(o outcome) float64 { return quantile(each(o.timings[s.name], lag), q) }
}

func operateOnEach(ctx context.Context, t *trial, claims []*claim, o *outcome) (err error) {
	take := func(s step, c *claim) *claim {
		if err == nil {
			var took timing
			took, err = t.take(ctx, s, c)
			o.timings[s.name] = append(o.timings[s.name], took)
		}
		return c
	}
	for _, original := range claims {
		take(waitingSteps[0], original)
		ofOriginal := &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: original.id}}}
		snapshot := take(snapshotStep, &claim{name: "snapshot-of-" + original.name, source: ofOriginal})
		ofSnapshot := &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: snapshot.id}}}
		restored := take(restoreStep, &claim{name: original.name + "-restored", source: ofSnapshot})
		take(cloneStep, &claim{name: original.name + "-clone", source: ofOriginal})
		take(resizeStep, original)
		take(modifyStep, restored)
	}
	return err
}

// snapshot is repeated until it is ready, as by the snapshotter.
func (t *trial) snapshot(ctx context.Context, c *claim) error {
	reply, err := t.controller.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{Name: c.name, SourceVolumeId: c.source.GetVolume().GetVolumeId()})
	if c.id = reply.GetSnapshot().GetSnapshotId(); err == nil && !reply.GetSnapshot().GetReadyToUse() {
		return errors.New("the snapshot is not ready")
	}
	return err
}

func (t *trial) resize(ctx context.Context, c *claim) error {
	const size = 2 << 30
	reply, err := t.controller.ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{VolumeId: c.id, CapacityRange: &csi.CapacityRange{RequiredBytes: size}, VolumeCapability: ext4})
	if err == nil && reply.GetCapacityBytes() != size {
		return fmt.Errorf("the volume has %d bytes", reply.GetCapacityBytes())
	}
	return err
}

func (t *trial) modify(ctx context.Context, c *claim) error {
	_, err := t.controller.ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{VolumeId: c.id, MutableParameters: map[string]string{"throughput": "250"}})
	return err
}
