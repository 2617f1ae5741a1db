package sim_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

// set asks for the instance's data volumes, less the given ones.
func (c client) set(excluded ...string) *ec2.CreateSnapshotsInput {
	return &ec2.CreateSnapshotsInput{InstanceSpecification: &types.InstanceSpecification{
		InstanceId: &c.instance, ExcludeBootVolume: new(true), ExcludeDataVolumeIds: excluded,
	}}
}

func (c client) attachedVolumes(n int) (ids []string) {
	for i := range n {
		ids = append(ids, c.blank())
		want(c.t, "attach", c.attach(ids[i], fmt.Sprintf("/dev/xvdb%c", 'a'+i)), "ok")
	}
	return ids
}

func TestASetIsOfAttachedVolumesAndFailsAsAWhole(t *testing.T) {
	story(t, sim.Settings{Snapshot: time.Minute, Sigma: 0.4}, func(t *testing.T, w *testenv.World, c client) {
		ids, detached := c.attachedVolumes(3), c.blank()
		want(t, "41 exclusions", outcome(c.CreateSnapshots(c.ctx, c.set(slices.Repeat(ids[:1], 41)...))), "InvalidParameterValue")
		want(t, "all excluded", outcome(c.CreateSnapshots(c.ctx, c.set(ids...))), "InvalidParameterValue")
		w.Fault(sim.Fault{Kind: sim.FailedSnapshot, Volume: ids[1], Count: 1})
		want(t, "members", len(testenv.Value(c.CreateSnapshots(c.ctx, c.set(ids[2], detached))).Snapshots), 2)
		time.Sleep(time.Hour)
		for _, s := range w.Snapshots() {
			want(t, s.Volume, s.State, sim.Errored)
		}
		withRoot := c.set()
		withRoot.InstanceSpecification.ExcludeBootVolume = nil
		want(t, "with the root", len(testenv.Value(c.CreateSnapshots(c.ctx, withRoot)).Snapshots), 4)
		w.Set(func(s *sim.Settings) { s.StrictExclusions = true })
		want(t, "strict", outcome(c.CreateSnapshots(c.ctx, c.set(detached))), "InvalidParameterValue")
	})
}

func TestASetThatMeetsALimitTakesNothing(t *testing.T) {
	story(t, sim.Settings{Rations: true, SnapshotQuota: 2}, func(t *testing.T, w *testenv.World, c client) {
		c.snapshot(c.attachedVolumes(2)[1])
		want(t, "too soon", outcome(c.CreateSnapshots(c.ctx, c.set())), "SnapshotCreationPerVolumeRateExceeded")
		time.Sleep(time.Minute)
		want(t, "quota", outcome(c.CreateSnapshots(c.ctx, c.set())), "SnapshotLimitExceeded")
		want(t, "snapshots", len(w.Snapshots()), 1)
	})
}

func TestASetNeedsPermissionOnTheInstanceTheVolumesAndTheSnapshots(t *testing.T) {
	story(t, sim.Settings{}, func(t *testing.T, w *testenv.World, c client) {
		c.attachedVolumes(2)
		all := []string{`"arn:aws:ec2:*:*:instance/*"`, `"arn:aws:ec2:*:*:volume/*"`, `"arn:aws:ec2:*:*:snapshot/*"`}
		for i, expected := range []string{"UnauthorizedOperation", "UnauthorizedOperation", "UnauthorizedOperation", "DryRunOperation"} {
			resources := strings.Join(slices.Delete(slices.Clone(all), i, min(i+1, len(all))), ",")
			w.Must(w.SetPolicy(sim.Local, []byte(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"ec2:CreateSnapshots","Resource":[`+resources+`]}]}`), nil))
			in := c.set()
			in.DryRun = new(true)
			want(t, resources, outcome(c.CreateSnapshots(c.ctx, in)), expected)
		}
	})
}

func TestTheStorageQuotaIsForEachType(t *testing.T) {
	story(t, sim.Settings{StorageQuota: 2}, func(t *testing.T, _ *testenv.World, c client) {
		id := c.blank()
		want(t, "grow past it", c.grow(id, 3), "VolumeLimitExceeded")
		want(t, "grow up to it", c.grow(id, 2), "ok")
		want(t, "create", c.tryCreate(ec2.CreateVolumeInput{}), "VolumeLimitExceeded")
		want(t, "another type", c.tryCreate(ec2.CreateVolumeInput{VolumeType: types.VolumeTypeGp3}), "ok")
	})
}

func TestAPendingSnapshotShowsItsProgress(t *testing.T) {
	story(t, sim.Settings{Snapshot: 100 * time.Second}, func(t *testing.T, _ *testenv.World, c client) {
		c.snapshot(c.blank())
		for _, expected := range []string{"0%", "40%", "80%", "100%"} {
			want(t, "progress", *testenv.Value(c.DescribeSnapshots(c.ctx, &ec2.DescribeSnapshotsInput{})).Snapshots[0].Progress, expected)
			time.Sleep(40 * time.Second)
		}
	})
}

func TestASnapshotsTimeFollowsTheBytesChangedSinceTheLast(t *testing.T) {
	w := testenv.Serve(t, sim.Settings{Snapshot: 10 * time.Millisecond, SnapshotRate: 1000})
	c := on(t, w, sim.Local)
	id := c.blank()
	file := testenv.Value(os.OpenFile(w.File(id), os.O_WRONLY, 0))
	defer file.Close()
	for round, mebibytes := range []int{20, 0, 3} {
		testenv.Value(file.WriteAt(bytes.Repeat([]byte{byte(round + 1)}, mebibytes<<20), 1<<20))
		var s sim.Snapshot
		taken := c.snapshot(id)
		testenv.Eventually(t, "the snapshot to complete", func() bool {
			all := w.Snapshots()
			s = all[slices.IndexFunc(all, func(s sim.Snapshot) bool { return s.ID == taken })]
			return s.State == sim.Completed
		})
		want(t, "time", s.Finished.Sub(s.Started).Round(time.Millisecond), time.Duration(10+mebibytes)*time.Millisecond)
	}
}
