package doctor

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/kube"
	reporting "github.com/berth-ebs/berth/internal/report"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
	"github.com/berth-ebs/berth/internal/wiring"
)

func reporterIn(w *testenv.World) reporting.Reporter {
	return reporting.Reporter{
		Sources: wiring.Site{Access: w.EBSAccess(sim.Local), Timing: awsconfig.DefaultTiming}.Examiner(false, true),
		Prices:  testenv.Value(reporting.LoadPrices("")), SnapshotAge: 7 * 24 * time.Hour,
		Spell: func(c reporting.Command) string { return fmt.Sprint(c.Args) },
	}
}

// Reads of instances are merged while a call is under way, so the calls take time, and that time is fake.
func TestAReportsCallsGrowByPages(t *testing.T) {
	testenv.Play(t, sim.Settings{Latency: 50 * time.Millisecond}, countAReportsCalls)
}

func countAReportsCalls(t *testing.T, w *testenv.World) {
	const count = 1200
	sh, api := doctorShell{testenv.Shell{World: w}.As(sim.Local)}, kubetest.New(t)
	for range count {
		sh.ec2("CreateVolume", "Size=1", "AvailabilityZone="+sim.Zone)
	}
	for i, v := range sh.Volumes() {
		if api.Put(kubetest.PersistentVolume(volume.ID(v.ID), "shop", v.ID)); i%10 == 0 {
			sh.attach(v.ID, sh.Add(sim.InstanceSpec{}), "/dev/sdf")
			sh.ec2("CreateSnapshot", "VolumeId="+v.ID)
		}
	}
	var requests atomic.Int32
	api.PageSize = 250
	for _, resource := range []string{"persistentvolumes", "persistentvolumeclaims", "volumeattachments", "nodes", "pods", "events"} {
		api.Before("GET "+resource, func() { requests.Add(1) })
	}
	reporter, before, calls := reporterIn(sh.World), sh.Calls(), 0
	reporter.Sources.Cluster = &kube.AdminClient{Client: api.Client()}
	r, err := reporter.Report(t.Context())
	sh.Must(err)
	for action, now := range sh.Calls() {
		calls += now.Total - before[action].Total
	}
	if r.Total.Volumes != count || calls > 7 || requests.Load() > 12 {
		t.Errorf("%d volumes took %d calls to EC2 and %d to Kubernetes", r.Total.Volumes, calls, requests.Load())
	}
}

func TestASnapshotIsRecentForAWeek(t *testing.T) {
	testenv.Play(t, sim.Settings{}, func(t *testing.T, w *testenv.World) {
		sh := doctorShell{testenv.Shell{World: w}.As(sim.Local)}
		sh.ec2("CreateSnapshot", "VolumeId="+sh.createWith("Size=1", "Encrypted=true"))
		time.Sleep(6 * 24 * time.Hour)
		if risks := testenv.Value(reporterIn(w).Report(t.Context())).Risk; len(risks) > 0 {
			t.Errorf("after six days: %+v", risks)
		}
		time.Sleep(2 * 24 * time.Hour)
		if risks := testenv.Value(reporterIn(w).Report(t.Context())).Risk; len(risks) != 1 || risks[0].Detail != "its newest snapshot is 8 days old" {
			t.Errorf("after eight days: %+v", risks)
		}
	})
}
