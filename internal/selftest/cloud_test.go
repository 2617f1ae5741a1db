package selftest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// These tests run in fake time, with AWS's usual delays and Berth's default timing. Those with disks are in test/cli.

func TestMain(m *testing.M) { testenv.Main(m) }

func identity(w *testenv.World, instance string) volume.Identity {
	return volume.Identity{Instance: w.InstanceID(instance), Zone: sim.Zone}
}

func checkCloud(ctx context.Context, w *testenv.World) Report {
	return CheckCloud(ctx, w.Client(sim.Local), awsconfig.Timing{}, identity(w, sim.Local))
}

func failed(report Report) (names []string) {
	for _, check := range report.Checks {
		if check.Status == Failed {
			names = append(names, check.Name)
		}
	}
	return names
}

func leavesNothing(t *testing.T, w *testenv.World) {
	t.Helper()
	time.Sleep(time.Minute)
	if len(w.Volumes())+len(w.Snapshots()) > 0 {
		t.Fatalf("left behind: %+v %+v", w.Volumes(), w.Snapshots())
	}
}

func TestItPassesWhereReadsAreAsStaleAsAssumed(t *testing.T) {
	for seed := range testenv.Seeds(5) {
		settings := sim.Realistic()
		settings.Seed, settings.ReadLag, settings.Flicker = seed, 11*time.Second, seed%2 == 0
		testenv.Play(t, settings, func(t *testing.T, w *testenv.World) {
			if report := checkCloud(t.Context(), w); !report.Passed || slices.ContainsFunc(report.Checks, func(c Result) bool { return c.Status != Passed }) {
				t.Fatalf("seed %d: %+v", seed, report)
			}
			leavesNothing(t, w)
		})
	}
}

func TestItNamesWhatIsBrokenAndCleansUp(t *testing.T) {
	for _, c := range []struct {
		fault      sim.Fault
		name, says string
	}{
		{sim.Fault{Kind: sim.IgnoreToken}, "token-replay", "made another volume"},
		{sim.Fault{Kind: sim.IgnoreMismatch}, "token-mismatch", "answered with the token's volume"},
		{sim.Fault{Kind: sim.PlainMismatch}, "token-deleted", "as a mismatch"},
		{sim.Fault{Kind: sim.NoSnapshotSize}, "unwritten-snapshot", "gave no FullSnapshotSizeInBytes"},
		{sim.Fault{Kind: sim.SnapshotFull}, "unwritten-snapshot", "is 1073741824"},
		{sim.Fault{Kind: sim.FailedSnapshot}, "unwritten-snapshot", "<snapshot> of <volume> failed"},
		{sim.Fault{Kind: sim.Unencrypted}, "encrypt", "does not show the volume as encrypted"},
		{sim.Fault{Kind: sim.Vanish}, "create", "and then deleted it"},
		{sim.Fault{Kind: sim.StuckAttach}, "attach", "<instance>"},
		{sim.Fault{Kind: sim.Deny, Action: "DetachVolume"}, "permissions", "ec2:DetachVolume"},
		// Only a search by tag finds what these made.
		{sim.Fault{Kind: sim.LoseReply, Action: "CreateVolume"}, "create", "outcome is unknown"},
	} {
		t.Run(string(c.fault.Kind), func(t *testing.T) {
			testenv.Play(t, sim.Realistic(), func(t *testing.T, w *testenv.World) {
				w.Fault(c.fault)
				report := checkCloud(t.Context(), w)
				if report.Passed || !slices.Equal(failed(report), []string{c.name}) {
					t.Fatalf("%+v", report)
				}
				testenv.Fails(t, report.Err(), problem.Failed, c.name)
				result := report.Checks[slices.IndexFunc(report.Checks, func(r Result) bool { return r.Name == c.name })]
				if testenv.Mentions(t, result.Detail, c.says); result.Refuted != (result.Assumption && c.fault.Kind != sim.FailedSnapshot) {
					t.Errorf("%+v", result)
				}
				leavesNothing(t, w)
			})
		})
	}
}

func TestItFindsAReadLagAboveTheAssumedOne(t *testing.T) {
	for _, set := range []string{
		"read-lag=14s", "read-lag=40s", "read-lag=10m", "read-lag=30s flicker=true",
		"read-lag.DescribeVolumes=14s", "read-lag.DescribeInstances=14s", "read-lag.DescribeSnapshots=14s",
	} {
		t.Run(set, func(t *testing.T) {
			settings := sim.Realistic()
			settings.Flicker = false
			for assignment := range strings.FieldsSeq(set) {
				testenv.Must(t, settings.Set(assignment))
			}
			testenv.Play(t, settings, func(t *testing.T, w *testenv.World) {
				if report := checkCloud(t.Context(), w); !slices.Contains(failed(report), "read-lag") ||
					slices.ContainsFunc(report.Checks, func(r Result) bool { return r.Refuted != (r.Name == "read-lag") }) {
					t.Fatalf("%+v", report)
				}
				leavesNothing(t, w)
			})
		})
	}
}

func TestAnInterruptAtAnyMomentLeavesNothing(t *testing.T) {
	settings := sim.Realistic()
	settings.ReadLag, settings.Latency = 10*time.Second, time.Second
	for after, done := time.Duration(0), false; !done; after += 5 * time.Second / time.Duration(testenv.Seeds(5)) {
		testenv.Play(t, settings, func(t *testing.T, w *testenv.World) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer time.AfterFunc(after+time.Millisecond, interrupt).Stop()
			report := checkCloud(ctx, w)
			if done = !report.Interrupted; !done {
				testenv.Fails(t, report.Err(), problem.Unavailable, "interrupted")
			}
			if report.Passed != done {
				t.Fatalf("after %s: %+v", after, report)
			}
			leavesNothing(t, w)
		})
		done = done || t.Failed()
	}
}

func TestASnapshotThatNeverCompletesEndsTheRun(t *testing.T) {
	testenv.Play(t, sim.Settings{Snapshot: 100 * time.Hour}, func(t *testing.T, w *testenv.World) {
		began := time.Now()
		testenv.Fails(t, checkCloud(t.Context(), w).Err(), problem.Failed, "unwritten-snapshot")
		if took := time.Since(began); took > expiry/2 {
			t.Errorf("it took %s, so another host could take it for dead", took)
		}
		leavesNothing(t, w)
	})
}
