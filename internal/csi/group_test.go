package csi_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/iam"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAGroupSnapshotIsOfOneInstantAndGoesAsAWhole(t *testing.T) {
	play(t, sim.Settings{Snapshot: time.Minute, ReadLag: time.Second}, func(d *driver) {
		policy := testenv.Value(iam.For(iam.Request{Role: iam.Controller, ClusterID: "prod", Features: []iam.Feature{iam.GroupSnapshot, iam.Restore}}))
		d.Must(d.SetPolicy(sim.Local, testenv.Value(json.Marshal(policy)), nil))
		d.clusterID = "prod"
		d.restart()
		groups := csi.NewGroupControllerClient(d.conn)
		data, wal, other := d.create(claim("data", 1, nil)), d.create(claim("wal", 1, nil)), d.create(claim("other", 1, nil))
		take := func(ids ...string) (*csi.VolumeGroupSnapshot, error) {
			parameters := pairs{"tagSpecification_1": "backup={{ .VolumeGroupSnapshotName }}", "csi.storage.k8s.io/volumegroupsnapshot/name": "nightly"}
			made, err := groups.CreateVolumeGroupSnapshot(d.ctx(), &csi.CreateVolumeGroupSnapshotRequest{Name: "group", SourceVolumeIds: ids, Parameters: parameters})
			return made.GetGroupSnapshot(), err
		}
		d.Must(errors.Join(d.publish(data, d.node), d.publish(other, d.node)))
		_, err := take(data, wal)
		d.fails(err, codes.FailedPrecondition, wal, "one instance")
		d.Must(d.publish(wal, d.node))
		first := testenv.Value(take(data, wal))
		_, err = take(data, other)
		d.fails(err, codes.AlreadyExists, wal)

		d.Must(d.unpublish(wal, d.node))
		time.Sleep(10 * time.Minute)
		d.restart()
		groups = csi.NewGroupControllerClient(d.conn)
		again := testenv.Value(take(wal, data))
		if first.GetReadyToUse() || !again.GetReadyToUse() || again.GetGroupSnapshotId() != first.GetGroupSnapshotId() || len(d.Snapshots()) != 2 || d.Snapshots()[0].Tags["backup"] != "nightly" {
			t.Fatalf("got %v, then %v, and EC2 has %+v", first, again, d.Snapshots())
		}
		id, members := first.GetGroupSnapshotId(), []string{first.GetSnapshots()[0].GetSnapshotId(), first.GetSnapshots()[1].GetSnapshotId()}
		d.create(from(members[0], claim("restore", 1, nil)))
		if listed := testenv.Value(d.ListSnapshots(d.ctx(), &csi.ListSnapshotsRequest{})).GetEntries(); listed[0].GetSnapshot().GetGroupSnapshotId() != id {
			t.Errorf("listed %v", listed)
		}

		_, err = d.DeleteSnapshot(d.ctx(), &csi.DeleteSnapshotRequest{SnapshotId: members[0]})
		d.fails(err, codes.InvalidArgument, id)
		_, err = groups.DeleteVolumeGroupSnapshot(d.ctx(), &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: members[:1]})
		d.fails(err, codes.InvalidArgument, members[1])
		testenv.Value(groups.GetVolumeGroupSnapshot(d.ctx(), &csi.GetVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: members}))
		for range 2 {
			testenv.Value(groups.DeleteVolumeGroupSnapshot(d.ctx(), &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: members}))
		}
		_, err = groups.GetVolumeGroupSnapshot(d.ctx(), &csi.GetVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: members})
		d.fails(err, codes.NotFound, id)
	})
}
