package volumehealth

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

const key = "alias/data"

// A cluster has a controller that checks once a minute.
type cluster struct {
	*testenv.World

	api     *kubetest.Server
	ec2     *ebs.Client // another user's, so the controller learns nothing from it
	metrics Metrics
}

func play(t *testing.T, story func(*cluster)) {
	testenv.Play(t, sim.Settings{}, func(t *testing.T, base *testenv.World) {
		c := &cluster{World: base, api: kubetest.New(t)}
		c.Must(c.SetKey(sim.Key{Alias: key}))
		c.ec2 = c.Client(sim.Local)
		own, api := c.Client(sim.Local), c.api.Client()
		cloud := health.NewCloud(own)
		watch := Controller{Interval: time.Minute, Metrics: &c.metrics, Log: slog.New(slog.DiscardHandler)}
		var running sync.WaitGroup
		cache := api.NewCache(kube.CacheConfig{})
		running.Go(func() { cache.Run(t.Context()) })
		running.Go(func() { watch.RunOnCluster(t.Context(), cloud, cache.Volumes, api.NewRecorder(t.Context(), "")) })
		t.Cleanup(running.Wait)
		time.Sleep(time.Second) // past the first check
		story(c)
	})
}

func (c *cluster) claim(name string, key volume.Key) volume.ID {
	v, err := c.ec2.Create(c.T.Context(), volume.Spec{Name: name, Key: key, Shape: volume.Shape{Size: 1}, Placement: volume.Placement{Zone: sim.Zone}})
	c.Must(err)
	c.api.Put(kubetest.PersistentVolume(v.ID, "shop", name))
	return v.ID
}

// series returns a metric's samples as "label values = value".
func (c *cluster) series(name string) (lines []string) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(&c.metrics)
	families, err := registry.Gather()
	c.Must(err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var line strings.Builder
			for _, label := range metric.GetLabel() {
				line.WriteString(label.GetValue() + " ")
			}
			if family.GetName() == name {
				lines = append(lines, fmt.Sprint(&line, "= ", metric.GetGauge().GetValue()))
			}
		}
	}
	return lines
}

func (c *cluster) wantSeries(name string, want ...string) {
	c.T.Helper()
	if got := c.series(name); !slices.Equal(got, want) {
		c.T.Errorf("%s is %q, want %q", name, got, want)
	}
}

func (c *cluster) wantEventsAfter(wait time.Duration, want ...health.Reason) {
	c.T.Helper()
	time.Sleep(wait)
	var got []health.Reason
	for _, event := range c.api.Events() {
		if got = append(got, slices.Repeat([]health.Reason{health.Reason(event.Reason)}, int(event.Count))...); event.InvolvedObject.UID != "uid-db" {
			c.T.Errorf("an event is on %v", event.InvolvedObject)
		}
	}
	if !slices.Equal(got, want) {
		c.T.Fatalf("events are %v, want %v", got, want)
	}
}

func TestEachFindingReachesItsClaim(t *testing.T) {
	for reason, spoil := range map[health.Reason]func(*cluster, volume.ID){
		health.VolumeGone:         func(c *cluster, id volume.ID) { c.Must(c.ec2.Delete(c.T.Context(), id)) },
		health.VolumeImpaired:     func(c *cluster, id volume.ID) { c.Fault(sim.Fault{Kind: sim.ImpairedVolume, Volume: string(id)}) },
		health.KeyUnusable:        func(c *cluster, _ volume.ID) { c.Must(c.SetKey(sim.Key{Alias: key, State: sim.KeyDisabled})) },
		health.KeyPendingDeletion: func(c *cluster, _ volume.ID) { c.Must(c.SetKey(sim.Key{Alias: key, State: sim.KeyPendingDeletion})) },
	} {
		t.Run(string(reason), func(t *testing.T) {
			play(t, func(c *cluster) {
				id, other := c.claim("db", key), c.claim("fine", "alias/good")
				c.wantEventsAfter(2 * time.Minute)
				c.wantSeries("berth_volume_problem")
				c.wantSeries("berth_volume_info", "shop db "+string(id)+" = 1", "shop fine "+string(other)+" = 1")
				spoil(c, id)
				c.wantEventsAfter(75*time.Second, reason)
				c.wantSeries("berth_volume_problem", fmt.Sprintf("shop db %s %s = 1", reason, id))
				if event := c.api.Events()[0]; event.Type != "Warning" || !strings.Contains(event.Message, string(id)) {
					c.T.Errorf("event = %v", event)
				}
				c.wantEventsAfter(45*time.Minute, reason, reason)

				c.api.Delete(kubetest.PersistentVolume(id, "shop", "db"))
				c.wantEventsAfter(2*time.Minute, reason, reason)
				c.wantSeries("berth_volume_problem")
			})
		})
	}
}

func TestAnOutageIsNotTakenForACure(t *testing.T) {
	for action, success := range map[string]string{"DescribeKey": "1", "DescribeVolumes": "0", "DescribeVolumeStatus": "0"} {
		play(t, func(c *cluster) {
			id := c.claim("db", key)
			c.Must(c.SetKey(sim.Key{Alias: key, State: sim.KeyDisabled}))
			c.wantEventsAfter(2*time.Minute, health.KeyUnusable)
			c.Fault(sim.Fault{Kind: sim.Fail, Action: action})
			c.Must(c.SetKey(sim.Key{Alias: key}))
			c.wantEventsAfter(10*time.Minute, health.KeyUnusable)
			c.wantSeries("berth_volume_problem", "shop db KeyUnusable "+string(id)+" = 1")
			c.wantSeries("berth_health_check_success", "controller = "+success)

			c.Must(c.ClearFaults())
			c.wantEventsAfter(2*time.Minute, health.KeyUnusable, "ProblemCleared")
			c.wantSeries("berth_volume_problem")
		})
	}
}

func TestAVolumeThatReadsLagBehindIsNotGone(t *testing.T) {
	play(t, func(c *cluster) {
		time.Sleep(55 * time.Second)
		c.Set(func(s *sim.Settings) { s.ReadLag = 10 * time.Second })
		var creating sync.WaitGroup
		creating.Go(func() { c.claim("db", "") })
		synctest.Wait()
		for _, v := range c.Volumes() {
			if v.Tags["Name"] == "db" {
				c.api.Put(kubetest.PersistentVolume(volume.ID(v.ID), "shop", "db"))
			}
		}
		creating.Wait()
		c.wantEventsAfter(5 * time.Minute)
	})
}

func TestOptionalPermissionsMayBeMissing(t *testing.T) {
	play(t, func(c *cluster) {
		id := c.claim("db", "")
		c.claim("other", key)
		c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeKey"})
		c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeVolumeStatus"})
		before := c.CallCount("DescribeKey")
		c.Must(c.ec2.Delete(c.T.Context(), id))
		c.wantEventsAfter(20*time.Minute, health.VolumeGone)
		if calls := c.CallCount("DescribeKey") - before; calls != 1 {
			c.T.Errorf("the denied call was made %d times", calls)
		}
	})
}

func TestALostEventIsSentAgain(t *testing.T) {
	play(t, func(c *cluster) {
		c.api.Fail("POST events", http.StatusInternalServerError)
		c.Must(c.ec2.Delete(c.T.Context(), c.claim("db", "")))
		c.wantEventsAfter(2 * time.Minute)
		c.api.Fail("POST events", 0)
		c.wantEventsAfter(2*time.Minute, health.VolumeGone)
	})
}

func TestCallsGrowByPagesNotByVolumes(t *testing.T) {
	play(t, func(c *cluster) {
		for i := range 250 {
			c.claim(fmt.Sprint("data-", i), key)
		}
		time.Sleep(time.Minute)
		before := c.Calls()
		time.Sleep(2 * time.Minute) // two checks at most
		for action, most := range map[string]int{"DescribeVolumes": 4, "DescribeVolumeStatus": 2, "DescribeKey": 2} {
			if calls := c.CallCount(action) - before[action].Total; calls == 0 || calls > most {
				c.T.Errorf("%d calls of %s", calls, action)
			}
		}
	})
}

func TestAVolumeThatGoesWithItsClaimDuringACheckIsNotLost(t *testing.T) {
	play(t, func(c *cluster) {
		id := c.claim("db", "")
		c.Must(c.ec2.Delete(c.T.Context(), id))
		// The check that begins at one minute still has the claim, and then waits to read the missing volume again.
		time.AfterFunc(65*time.Second, func() { c.api.Delete(kubetest.PersistentVolume(id, "shop", "db")) })
		for range 30 {
			c.wantEventsAfter(5 * time.Second)
			c.wantSeries("berth_volume_problem")
		}
	})
}

func TestLosingSightOfABadKeyIsNotACure(t *testing.T) {
	play(t, func(c *cluster) {
		c.claim("db", key)
		c.Must(c.SetKey(sim.Key{Alias: key, State: sim.KeyPendingDeletion}))
		c.wantEventsAfter(2*time.Minute, health.KeyPendingDeletion)
		c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeKey"})
		c.wantEventsAfter(10*time.Minute, health.KeyPendingDeletion)
		c.Must(c.ClearFaults())
		c.Must(c.SetKey(sim.Key{Alias: key}))
		c.wantEventsAfter(2*time.Minute, health.KeyPendingDeletion, "ProblemCleared")
	})
}

func TestOneBadKeyUnderManyClaimsShowsAtOnceAndAllGetTheirEvents(t *testing.T) {
	play(t, func(c *cluster) {
		const many = eventsPerCheck + 20
		id := c.claim("db", key)
		for i := range many - 1 {
			pv := kubetest.PersistentVolume(id, "shop", fmt.Sprint("db-", i))
			pv.Name += fmt.Sprint(i)
			c.api.Put(pv)
		}
		c.Must(c.SetKey(sim.Key{Alias: key, State: sim.KeyDisabled}))
		time.Sleep(40 * time.Second) // so that each check has had time to send its events
		for _, want := range []int{eventsPerCheck, many, many} {
			time.Sleep(time.Minute)
			if events, series := len(c.api.Events()), len(c.series("berth_volume_problem")); events != want || series != many {
				c.T.Errorf("%d events and %d series, want %d and %d", events, series, want, many)
			}
		}
	})
}

func TestAControllerThatCannotStandForElectionShowsAFailedCheck(t *testing.T) {
	testenv.Play(t, sim.Settings{}, func(t *testing.T, base *testenv.World) {
		c := &cluster{World: base, api: kubetest.New(t)}
		watch := Controller{Interval: time.Minute, Metrics: &c.metrics, Log: slog.New(slog.DiscardHandler)}
		lease := kubetest.Heartbeat("berth")
		lease.Namespace, lease.Spec.HolderIdentity = "kube-system", new("another")
		c.api.Put(lease)
		c.api.Fail("GET leases", http.StatusForbidden)
		go c.api.Client().Lead(t.Context(), kube.Election{Lease: "berth", Candidate: "a", Log: watch.Log, Standby: watch.Standby})
		time.Sleep(5 * time.Second)
		c.wantSeries("berth_health_check_success", "controller = 0")
		c.api.Fail("GET leases", 0)
		time.Sleep(5 * time.Second)
		c.wantSeries("berth_health_check_success")
	})
}
