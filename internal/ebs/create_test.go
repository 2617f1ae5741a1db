package ebs_test

import (
	"sync"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// Failure case 15.
func TestAVolumeThatVanishesIsAnErrorAndOneThatIsSlowToShowIsNot(t *testing.T) {
	slow := usual
	slow.Create, slow.ReadLag = 3*time.Second, 10*time.Second
	for _, settings := range []sim.Settings{usual, slow, flickering(1)} {
		play(t, settings, func(w *account) {
			v, err := w.client.Create(w.ctx, keyed("secret", "alias/denied"))
			testenv.Fails(w.T, err, problem.KeyUnusable, "alias/denied", "kms:GenerateDataKeyWithoutPlaintext")
			if v.ID != "" {
				w.T.Errorf("a failed create returned %s", v.ID)
			}
			w.hasVolumes(0)
			w.create(keyed("control", "alias/good"))
		})
	}
}

// Failure case 16.
func TestEveryRetryNamesTheKeyAndTheFirstAfterItsRepairSucceeds(t *testing.T) {
	playSeeds(t, func(w *account) {
		for try := range 5 {
			if try%2 == 1 {
				w.client = w.newClient()
			}
			_, err := w.client.Create(w.ctx, keyed("secret", "alias/denied"))
			testenv.Fails(w.T, err, problem.KeyUnusable, "alias/denied")
		}
		w.Must(w.SetKey(sim.Key{Alias: "alias/denied"}))
		w.client = w.newClient()
		w.create(keyed("secret", "alias/denied"))
		w.hasVolumes(1)
	})
}

func TestTheAccountsDefaultKeyIsNamedThoughTheRequestHadNone(t *testing.T) {
	settings := usual
	settings.EncryptByDefault, settings.DefaultKey = true, "alias/denied"
	play(t, settings, func(w *account) {
		_, err := w.client.Create(w.ctx, spec("plain"))
		testenv.Fails(w.T, err, problem.KeyUnusable, sim.Key{Alias: "alias/denied"}.ID())
	})
}

func TestAKeyThatIsDefinitelyBadIsRefusedBeforeAnythingIsMade(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Must(w.SetKey(sim.Key{Alias: "alias/rsa", Asymmetric: true}))
		for key, cause := range map[volume.Key]string{
			"alias/disabled": "is disabled", "alias/typo": "does not exist", "alias/rsa": "asymmetric",
			"arn:aws:kms:eu-west-1:123456789012:alias/good": "is in another region",
		} {
			_, err := w.client.Create(w.ctx, keyed("secret", key))
			testenv.Fails(w.T, err, problem.KeyUnusable, string(key), cause)
		}
		if n := w.CallCount("CreateVolume"); n != 0 {
			w.T.Errorf("CreateVolume was sent %d times", n)
		}
		w.Must(w.SetKey(sim.Key{Alias: "alias/only-through-ec2", Access: sim.KeyViaEC2}))
		w.create(keyed("secret", "alias/only-through-ec2"))
	})
}

func TestOnlyTheFirstVolumeUnderAKeyPaysToSettle(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Fault(sim.Fault{Kind: sim.Vanish, Count: 1, After: 3 * time.Second})
		_, err := w.client.Create(w.ctx, keyed("first", "alias/good"))
		testenv.Fails(w.T, err, problem.KeyUnusable, "alias/good")
		w.create(keyed("first", "alias/good"))
		began := time.Now()
		w.create(keyed("second", "alias/good"))
		if took := time.Since(began); took > usual.Create+time.Second {
			w.T.Errorf("the second volume took %s", took)
		}
	})
}

func TestAVolumeOfTheClusterShowsThatItsKeyWorks(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Must(w.SetKey(sim.Key{Alias: "alias/other"}))
		inCluster := func(name, cluster string, key volume.Key) volume.Spec {
			s := keyed(name, key)
			s.NameTag, s.Tags = volume.TagCSIVolumeName, volume.Tags{volume.TagCSIManaged: "true", volume.TagCSICluster: cluster, volume.TagClusterPrefix + cluster: "owned"}
			return s
		}
		settles := func(s volume.Spec) bool {
			w.restart()
			began := time.Now()
			w.create(s)
			return time.Since(began) > usual.Create+time.Second
		}
		first := w.create(inCluster("first", "a", "alias/good"))
		w.create(inCluster("spare", "a", "alias/other"))
		snapshot := testenv.Value(w.client.CreateSnapshot(w.ctx, ebs.SnapshotRequest{Volume: first, Name: "backup"}))
		time.Sleep(time.Hour)
		restore := func(name string, key volume.Key) volume.Spec {
			s := inCluster(name, "a", key)
			s.Source.Snapshot = snapshot.ID
			return s
		}
		for name, c := range map[string]struct{ got, want bool }{
			"the same cluster":     {settles(inCluster("second", "a", "alias/good")), false},
			"another cluster":      {settles(inCluster("third", "b", "alias/good")), true},
			"a restore":            {settles(restore("fourth", "alias/good")), false},
			"one that changes key": {settles(restore("fifth", "alias/other")), true},
		} {
			if c.got != c.want {
				t.Errorf("%s: it settles: %t", name, c.got)
			}
		}
		w.Fault(sim.Fault{Kind: sim.Vanish, Count: 1, After: 3 * time.Second})
		_, err := w.client.Create(w.ctx, restore("sixth", "alias/other")) // in the process that has just made the fifth
		testenv.Fails(w.T, err, problem.KeyUnusable)
		w.Must(w.SetKey(sim.Key{Alias: "alias/good", Access: sim.KeyDenied}))
		w.restart()
		_, err = w.client.Create(w.ctx, inCluster("doomed", "a", "alias/good"))
		testenv.Fails(w.T, err, problem.KeyUnusable, "alias/good")
	})
}

func TestTheRepeatOfASlowRestoreThatChangesKeyStillWaits(t *testing.T) {
	settings := usual
	settings.Create = time.Minute
	play(t, settings, func(w *account) {
		w.Must(w.SetKey(sim.Key{Alias: "alias/other"}))
		snapshot := testenv.Value(w.client.CreateSnapshot(w.ctx, ebs.SnapshotRequest{Volume: w.create(keyed("first", "alias/good")), Name: "backup"}))
		time.Sleep(time.Hour)
		spec := keyed("copy", "alias/other")
		spec.Source.Snapshot = snapshot.ID
		w.Fault(sim.Fault{Kind: sim.Vanish, Count: 1, After: 3 * time.Second})
		_, err := w.client.Create(testenv.Within(w.T, 5*time.Second), spec)
		testenv.Fails(w.T, err, problem.Unavailable)
		w.restart()
		id := w.create(spec) // which sees the first vanish, and makes another
		time.Sleep(time.Minute)
		testenv.Value(w.client.Volume(w.ctx, id))
	})
}

// Failure case 17.
func TestACreateThatTimesOutDeletesNothing(t *testing.T) {
	settings := usual
	settings.Create = time.Minute
	play(t, settings, func(w *account) {
		var first sync.WaitGroup
		first.Go(func() {
			if _, err := w.client.Create(testenv.Within(w.T, 30*time.Second), spec("data")); problem.KindOf(err) != problem.Unavailable {
				w.T.Errorf("the stalled create gave %v", err)
			}
		})
		time.Sleep(5 * time.Second)
		w.create(spec("data"))
		first.Wait()
		w.hasVolumes(1)
		if n := w.CallCount("DeleteVolume"); n != 0 {
			w.T.Errorf("DeleteVolume was sent %d times", n)
		}
	})
}

func TestOneNameYieldsOneVolume(t *testing.T) {
	bigger, elsewhere := spec("data"), spec("data")
	bigger.Size, elsewhere.Zone = 20, sim.OtherZone
	for name, story := range map[string]func(*account){
		"a lost reply": func(w *account) {
			w.Fault(sim.Fault{Kind: sim.LoseReply, Action: "CreateVolume", Count: 2})
			w.create(spec("data"))
		},
		"a restart midway": func(w *account) {
			_, _ = w.client.Create(testenv.Within(w.T, 500*time.Millisecond), spec("data"))
			w.client = w.newClient()
			w.create(spec("data"))
		},
		"an expired token": func(w *account) {
			w.create(spec("data"))
			time.Sleep(13 * time.Hour)
			w.client = w.newClient()
			w.create(spec("data"))
		},
		"changed parameters": func(w *account) {
			id := w.create(spec("data"))
			_, err := w.newClient().Create(w.ctx, bigger)
			testenv.Fails(w.T, err, problem.Conflict, string(id), "20 GiB")
		},
		"a delete just before": func(w *account) {
			w.Must(w.client.Delete(w.ctx, w.create(spec("data"))))
			w.create(spec("data"))
		},
		"hosts racing in one zone": func(w *account) { race(w, spec("data"), spec("data"), spec("data")) },
		"hosts racing in two":      func(w *account) { race(w, spec("data"), elsewhere) },
	} {
		t.Run(name, func(t *testing.T) {
			playSeeds(t, func(w *account) {
				story(w)
				w.hasVolumes(1)
			})
		})
	}
}

// race has a host for each spec create it at once. Whatever any is given must exist in the end.
func race(w *account, specs ...volume.Spec) {
	given := make([]volume.Volume, len(specs))
	var hosts sync.WaitGroup
	for i, s := range specs {
		client := w.newClient()
		hosts.Go(func() { given[i], _ = client.Create(w.ctx, s) })
		time.Sleep(5 * time.Millisecond)
	}
	hosts.Wait()
	for _, v := range given {
		if _, ok := w.Volume(string(v.ID)); v.ID != "" && !ok {
			w.T.Errorf("%s was handed out and then deleted", v.ID)
		}
	}
}

func TestEveryTypeCanBeCreated(t *testing.T) {
	play(t, usual, func(w *account) {
		for _, name := range volume.TypeNames() {
			s := spec(name)
			s.Type = volume.Type(name)
			limits, _ := s.Type.Limits()
			s.Size, s.IOPS, s.Throughput = limits.Size.Min, limits.IOPS.Min, limits.Throughput.Min
			if truth, _ := w.Volume(string(w.create(s))); truth.Type != name || truth.SizeGiB != int(s.Size) {
				w.T.Errorf("%s came out as %+v", name, truth.Shape)
			}
		}
	})
}

func TestNamesStayTextInFilters(t *testing.T) {
	play(t, sim.Settings{PageSize: 5}, func(w *account) {
		names := []string{"data", "dat*", "dat?", `dat\`, `dat\*`, "*", "a, b", "-rf", "データ", "d[a]ta"}
		ids := map[string]volume.ID{}
		for _, name := range names {
			ids[name] = w.create(spec(name))
		}
		w.hasVolumes(len(names))
		for name, id := range ids {
			if v, err := w.newClient().Resolve(w.ctx, volume.Ref{Name: name}); v.ID != id {
				w.T.Errorf("%q resolved to %q, %v", name, v.Name(), err)
			}
			for v, err := range w.client.Volumes(w.ctx, volume.Selector{Tags: volume.Tags{"Name": name}}) {
				if v.ID != id {
					w.T.Errorf("%q selected %q, %v", name, v.Name(), err)
				}
			}
		}
	})
}

func TestADeniedCallNamesItsAction(t *testing.T) {
	play(t, usual, func(w *account) {
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateVolume"})
		_, err := w.client.Create(w.ctx, spec("data"))
		testenv.Fails(w.T, err, problem.Denied, "allow ec2:CreateVolume")
	})
}
