package provision_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// attachedVolume makes a volume and attaches it to the instance sim.Local.
func attachedVolume(t *testing.T, w *testenv.World, cloud *provision.Service, name string) volume.Volume {
	v := testenv.Value(cloud.Create(t.Context(), testenv.Spec(name, 1)))
	testenv.Value(cloud.Attach(t.Context(), v.ID, w.InstanceID(sim.Local), false))
	return v // as it was before the attach, like a stale read
}

func hasIDs(t *testing.T, got []volume.Snapshot, want ...volume.SnapshotID) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(s volume.Snapshot, id volume.SnapshotID) bool { return s.ID == id }) {
		t.Fatalf("got %+v, want %v", got, want)
	}
}

func TestAGroupHasExactlyItsVolumesThoughReadsAreStaleAndAReplyIsLost(t *testing.T) {
	for _, losesReply := range []bool{false, true} {
		withStaleReads(t, func(t *testing.T, w *testenv.World, host func() *provision.Service, _ volume.Volume) {
			cloud := host()
			pair := []volume.Volume{attachedVolume(t, w, cloud, "db"), attachedVolume(t, w, cloud, "wal")}
			time.Sleep(time.Minute)
			attachedVolume(t, w, host(), "bystander") // which the instance's next read may not show
			if losesReply {
				w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "CreateSnapshots", Count: 1})
			}
			request := provision.SnapshotRequest{Name: "nightly"}
			first := testenv.Value(cloud.TakeGroup(t.Context(), pair, request, nil))
			again := testenv.Value(cloud.TakeGroup(t.Context(), pair, request, nil))
			if len(w.Snapshots()) != 2 || first[0].Joined || !again[0].Joined || first[1].Volume != pair[1].ID || again[1].ID != first[1].ID {
				t.Fatalf("took %+v, then %+v, leaving %+v", first, again, w.Snapshots())
			}
			hasIDs(t, testenv.Value(cloud.ResolveSnapshot(t.Context(), "nightly")), first[0].ID, first[1].ID)
			hasIDs(t, testenv.Value(cloud.ResolveSnapshot(t.Context(), string(first[0].Group()))), first[0].ID, first[1].ID)
		})
	}
}

func TestAGroupThatLacksAVolumeIsDeletedAgain(t *testing.T) {
	testenv.Play(t, sim.Settings{}, func(t *testing.T, w *testenv.World) {
		cloud := provision.New(w.Client(sim.Local))
		var pair []volume.Volume
		for _, name := range []string{"db", "wal"} {
			pair = append(pair, testenv.Value(cloud.Volume(t.Context(), attachedVolume(t, w, cloud, name).ID)))
		}
		w.Must(cloud.Detach(t.Context(), pair[1].ID, w.InstanceID(sim.Local)))
		_, err := cloud.TakeGroup(t.Context(), pair, provision.SnapshotRequest{}, nil)
		testenv.Fails(t, err, problem.Conflict, string(pair[1].ID), "not attached")
		if w.CallCount("CreateSnapshots") != 1 || len(w.Snapshots()) != 0 {
			t.Fatalf("%d calls left %+v", w.CallCount("CreateSnapshots"), w.Snapshots())
		}
	})
}

func TestTheSnapshotsOfAVolumeIncludeItsPredecessorsEvenAfterADelete(t *testing.T) {
	withStaleReads(t, func(t *testing.T, w *testenv.World, host func() *provision.Service, old volume.Volume) {
		ctx, cloud := t.Context(), host()
		take := func(v volume.Volume, tags volume.Tags) volume.SnapshotID {
			time.Sleep(time.Minute)
			return testenv.Value(cloud.TakeSnapshot(ctx, v, provision.SnapshotRequest{Tags: tags})).ID
		}
		restore := func(name string, from volume.SnapshotID, predecessors ...volume.ID) volume.Volume {
			time.Sleep(time.Minute)
			spec := testenv.Spec(name, 1)
			spec.Source.Snapshot, spec.Predecessors = from, predecessors
			return testenv.Value(cloud.Create(ctx, spec))
		}
		first := take(old, nil)
		w.Must(cloud.Delete(ctx, old.ID))
		current, drill := restore("db", first, old.ID), restore("drill", first)
		ahead := testenv.Value(w.Client(sim.Local).CreateSnapshot(ctx, ebs.SnapshotRequest{Volume: current.ID, NameTag: volume.TagCopyAhead, Name: "attempt"})).ID
		ofDrill := take(drill, volume.Tags{volume.TagName: "db"})
		anotherTools := testenv.Value(w.Client(sim.Local).CreateSnapshot(ctx, ebs.SnapshotRequest{Volume: current.ID, Name: "hourly"})).ID
		last := take(current, nil)
		hasIDs(t, testenv.Value(cloud.SnapshotsOf(ctx, volume.Ref{Name: "db"})), last, anotherTools, first)
		hasIDs(t, testenv.Value(cloud.SnapshotsOf(ctx, volume.Ref{ID: drill.ID})), ofDrill)
		w.Must(cloud.Delete(ctx, current.ID))
		time.Sleep(time.Minute)
		for _, ref := range []volume.Ref{{Name: "db"}, {ID: current.ID}} {
			hasIDs(t, testenv.Value(host().SnapshotsOf(ctx, ref)), last, anotherTools, ahead, first)
		}
	})
}

func TestALongWaitSeesACompletionAtOnceAndNoLaterReadUndoesIt(t *testing.T) {
	withStaleReads(t, func(t *testing.T, w *testenv.World, host func() *provision.Service, data volume.Volume) {
		w.Set(func(s *sim.Settings) { s.Snapshot = 5 * time.Minute })
		cloud := host()
		started := testenv.Value(cloud.TakeSnapshot(t.Context(), data, provision.SnapshotRequest{}))
		testenv.Value(cloud.AwaitSnapshot(t.Context(), started.ID))
		if late := time.Since(started.Started) - 5*time.Minute; late > 6*time.Second { // a poll, and the read lag
			t.Errorf("it was seen %v late", late)
		}
		for range 10 {
			if s := testenv.Value(cloud.SnapshotsOf(t.Context(), volume.Ref{ID: data.ID}))[0]; s.State != volume.SnapshotCompleted {
				t.Fatalf("it is %s again", s.State)
			}
		}
	})
}

func TestALastSnapshotDoesNotCountIfItsVolumeWentUnwatched(t *testing.T) {
	withStaleReads(t, func(t *testing.T, w *testenv.World, host func() *provision.Service, data volume.Volume) {
		w.Set(func(s *sim.Settings) { s.Snapshot = 2 * time.Minute })
		time.AfterFunc(30*time.Second, func() { w.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeVolumes", For: 30 * time.Second}) })
		_, err := host().SnapshotBeforeDelete(t.Context(), volume.Ref{ID: data.ID}, data.ID, time.Now())
		testenv.Fails(t, err, problem.Unavailable, "was not deleted", "could not see")
	})
}

func TestALastSnapshotDoesNotCountIfItsVolumeIsAttachedBeforeOrMeanwhile(t *testing.T) {
	for delay, snapshots := range map[time.Duration]int{0: 0, 30 * time.Second: 1} {
		withStaleReads(t, func(t *testing.T, w *testenv.World, host func() *provision.Service, data volume.Volume) {
			w.Set(func(s *sim.Settings) { s.Snapshot = time.Minute })
			var other sync.WaitGroup
			defer other.Wait()
			other.Go(func() {
				time.Sleep(delay)
				testenv.Value(host().Attach(t.Context(), data.ID, w.InstanceID(sim.Local), false))
			})
			_, err := host().SnapshotBeforeDelete(t.Context(), volume.Ref{ID: data.ID}, data.ID, time.Now())
			if testenv.Fails(t, err, problem.Refused, "is attached to"); len(w.Snapshots()) != snapshots {
				t.Errorf("there are %d snapshots", len(w.Snapshots()))
			}
		})
	}
}
