package csi_test

import (
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestSnapshotsGetTheAWSDriversTags(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		d.clusterID, d.tagging = "prod", parameter.Tagging{Extra: volume.Tags{"both": "flag", "raw": "{{ .PVName }}"}}
		d.restart()
		id := d.create(claim("data", 1, nil))
		_, err := d.snapshot("backup", id, pairs{"tagSpecification_1": "both={{ .VolumeSnapshotName }}", "csi.storage.k8s.io/volumesnapshot/name": "nightly"})
		d.Must(err)
		want := sim.Tags{
			"CSIVolumeSnapshotName": "backup", "ebs.csi.aws.com/cluster": "true", "ebs.csi.aws.com/cluster-name": "prod",
			"kubernetes.io/cluster/prod": "owned", "Name": "prod-dynamic-backup", "both": "nightly", "raw": "{{ .PVName }}",
		}
		if diff := cmp.Diff(want, d.Snapshots()[0].Tags); diff != "" {
			d.T.Error(diff)
		}
		testenv.Mentions(d.T, d.Snapshots()[0].Description, "Created by AWS EBS CSI driver for volume "+id)
	})
}

func TestASnapshotIsReadyOnceCompletedAndThenRestores(t *testing.T) {
	play(t, sim.Settings{Snapshot: time.Minute}, func(d *driver) {
		request := &csi.CreateSnapshotRequest{Name: "backup", SourceVolumeId: d.create(claim("data", 2, nil))}
		for _, ready := range []bool{false, true} {
			made, err := d.CreateSnapshot(d.ctx(), request)
			d.Must(err)
			if s := made.GetSnapshot(); s.GetReadyToUse() != ready || s.GetSizeBytes() != 2*gib {
				d.T.Errorf("snapshot = %v, want ready %t", s, ready)
			}
			time.Sleep(2 * time.Minute)
		}
		snapshot, class := d.Snapshots()[0].ID, pairs{"volumeInitializationRate": "200"}
		d.fails(d.try(from(snapshot, claim("restore", 1, class))), codes.OutOfRange, "at least 2 GiB")
		if v := d.truth(d.create(from(snapshot, claim("restore", 3, class)))); v.SnapshotID != snapshot || v.InitRate != 200 {
			d.T.Errorf("restore = %+v", v)
		}
		d.create(claim("blank, of the same class", 1, class))
	})
}

func TestAFailedSnapshotIsAnErrorAndNotForeverPending(t *testing.T) {
	play(t, sim.Settings{Snapshot: time.Minute}, func(d *driver) {
		d.Fault(sim.Fault{Kind: sim.FailedSnapshot})
		id := d.create(claim("data", 1, nil))
		snapshot, err := d.snapshot("backup", id, nil)
		d.Must(err)
		time.Sleep(2 * time.Minute)
		_, err = d.snapshot("backup", id, nil)
		d.fails(err, codes.Internal, snapshot, "failed")
	})
}

var extras = pairs{"fastSnapshotRestoreAvailabilityZones": sim.Zone + ", " + sim.OtherZone, "lockMode": "Governance", "lockDuration": "7"}

func TestARetryFinishesASnapshotsFastRestoreAndLock(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		id := d.create(claim("data", 1, nil))
		d.Fault(sim.Fault{Kind: sim.Fail, Action: "LockSnapshot"})
		_, err := d.snapshot("backup", id, extras)
		d.fails(err, codes.Unavailable, "lock")
		d.Must(d.ClearFaults())
		for range 2 {
			d.restart()
			_, err = d.snapshot("backup", id, extras)
			d.Must(err)
		}
		if all := d.Snapshots(); len(all) != 1 || all[0].Lock.Mode != "governance" || !slices.Equal(all[0].FastRestoreZones, []string{sim.Zone, sim.OtherZone}) {
			d.T.Errorf("snapshots = %+v", all)
		}
	})
}

func TestOnlyANewSnapshotIsDeletedWhenItsLockIsRefused(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		id := d.create(claim("data", 1, nil))
		earlier, err := d.snapshot("earlier", id, nil)
		d.Must(err)
		d.restart()
		d.Fault(sim.Fault{Kind: sim.Deny, Action: "LockSnapshot"})
		for _, name := range []string{"earlier", "new"} {
			_, err = d.snapshot(name, id, extras)
			d.fails(err, codes.PermissionDenied, "ec2:LockSnapshot")
		}
		if all := d.Snapshots(); len(all) != 1 || all[0].ID != earlier {
			d.T.Errorf("snapshots = %+v, want only %s", all, earlier)
		}
	})
}

func TestABadSnapshotClassIsRefusedBeforeAnythingIsTaken(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		id := d.create(claim("data", 1, nil))
		for word, class := range map[string]pairs{
			"eu-west-1a":        {"fastSnapshotRestoreAvailabilityZones": "eu-west-1a"},
			"outpostArn":        {"outpostArn": "op-1"},
			`"lockMode"`:        {"lockDuration": "7"},
			`"lockDuration"`:    {"lockDuraton": "7"},
			"exactly one":       {"lockMode": "compliance"},
			"is not a time":     {"lockMode": "compliance", "lockExpirationDate": "tomorrow"},
			"lockCoolOffPeriod": {"lockMode": "governance", "lockDuration": "7", "lockCoolOffPeriod": "1"},
		} {
			_, err := d.snapshot("backup", id, class)
			d.fails(err, codes.InvalidArgument, word)
		}
		if n := d.CallCount("CreateSnapshot"); n != 0 {
			d.T.Errorf("%d snapshots were asked for", n)
		}
	})
}
