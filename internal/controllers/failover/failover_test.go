package failover

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// A cluster runs the failover controller. Each node has an instance of the same name.
type cluster struct {
	*testenv.World

	api *kubetest.Server
	ec2 *ebs.Client

	controller *Controller
	stop       func()
}

func play(t *testing.T, settings sim.Settings, story func(*cluster)) {
	testenv.Play(t, settings, func(t *testing.T, base *testenv.World) {
		c := &cluster{World: base, api: kubetest.New(t), ec2: base.Client(sim.Local)}
		c.api.Before("GET pods", func() { time.Sleep(time.Millisecond) }) // an Event is named after its time, so two need different ones
		c.lead()
		t.Cleanup(func() { c.stop() })
		story(c)
	})
}

// lead starts a controller that remembers nothing.
func (c *cluster) lead() {
	c.controller = New(Config{
		Cluster: c.api.Client(), Cloud: health.NewCloud(c.ec2),
		TaintsPerMinute: 5, Log: slog.New(slog.DiscardHandler),
	})
	term, end := context.WithCancel(c.T.Context())
	var running sync.WaitGroup
	running.Go(func() { c.controller.Run(term) })
	c.stop = func() {
		end()
		running.Wait()
	}
}

func (c *cluster) join(name, zone string, taints ...corev1.Taint) volume.InstanceID {
	id := volume.InstanceID(c.Add(sim.InstanceSpec{Name: name, Zone: zone}))
	node := kubetest.Node(name, id, taints...)
	node.Labels[corev1.LabelTopologyZone] = zone
	node.Annotations = map[string]string{"csi.volume.kubernetes.io/nodeid": `{"efs.csi.aws.com":"x","ebs.csi.aws.com":"` + string(id) + `"}`}
	c.api.Put(node)
	c.api.Put(kubetest.Heartbeat(name))
	return id
}

func (c *cluster) setReady(name string, status corev1.ConditionStatus) {
	node := c.api.Node(name)
	node.Status.Conditions[0].Status = status
	c.api.Put(node)
}

func (c *cluster) lose(name string) { c.setReady(name, corev1.ConditionUnknown) }

func (c *cluster) isTainted(name string) bool {
	return slices.ContainsFunc(c.api.Node(name).Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeOutOfService && t.Effect == corev1.TaintEffectNoExecute
	})
}

func (c *cluster) wantAfter(wait time.Duration, name string, tainted bool) {
	c.T.Helper()
	if time.Sleep(wait); c.isTainted(name) != tainted {
		c.T.Fatalf("after %s, %s has the taints %v", wait, name, c.api.Node(name).Spec.Taints)
	}
}

func (c *cluster) reasons() (reasons []string) {
	for _, event := range c.api.Events() {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}

func (c *cluster) failures() float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.controller.actions.WithLabelValues(failed))
	families, err := registry.Gather()
	c.Must(err)
	return families[0].GetMetric()[0].GetCounter().GetValue()
}

// Failure case 23.
func TestVolumeMovesOnlyOnceEC2ConfirmsTermination(t *testing.T) {
	play(t, sim.Settings{InstanceChange: 40 * time.Second}, func(c *cluster) {
		a, b := c.join("a", sim.Zone), c.join("b", sim.Zone)
		v, err := c.ec2.Create(c.T.Context(), testenv.Spec("data", 1))
		c.Must(err)
		_, err = c.ec2.Attach(c.T.Context(), ebs.AttachRequest{Volume: v.ID, Instance: a})
		c.Must(err)

		c.lose("a")
		c.wantAfter(7*time.Minute, "a", false) // longer than Kubernetes would wait
		c.Must(c.TerminateInstance("a"))
		c.wantAfter(39*time.Second, "a", false) // still shutting down
		c.wantAfter(21*time.Second, "a", true)

		// This is what Kubernetes asks of the controller once it sees the taint.
		c.Must(c.ec2.Detach(c.T.Context(), ebs.DetachRequest{Volume: v.ID, Instance: a}))
		_, err = c.ec2.Attach(c.T.Context(), ebs.AttachRequest{Volume: v.ID, Instance: b})
		c.Must(err)
		c.wantAfter(time.Minute, "b", false)
	})
}

func TestStoppedNodeIsTaintedUntilItReturns(t *testing.T) {
	for name, comeBack := range map[string]func(*cluster){
		"the instance runs": func(c *cluster) { c.Must(c.StartInstance("a")) },
		"under a new leader": func(c *cluster) {
			c.stop()
			c.Must(c.StartInstance("a"))
			c.lead()
		},
		"the kubelet reports": func(c *cluster) { c.setReady("a", corev1.ConditionTrue) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				c.join("a", sim.Zone, corev1.Taint{Key: "dedicated"})
				c.Must(c.StopInstance("a"))
				c.wantAfter(time.Minute, "a", false) // Kubernetes still calls it ready
				if calls := c.Calls(); len(calls) > 0 {
					c.T.Errorf("with every node ready, EC2 got %v", calls)
				}
				c.lose("a")
				c.wantAfter(20*time.Second, "a", true)
				c.wantAfter(time.Minute, "a", true)
				comeBack(c)
				c.wantAfter(5*time.Second, "a", false)
				c.wantAfter(time.Minute, "a", false)
				if got := c.reasons(); len(c.api.Node("a").Spec.Taints) != 1 || !slices.Equal(got, []string{"InstanceDown", "InstanceReturned"}) {
					c.T.Errorf("events %v, taints %v", got, c.api.Node("a").Spec.Taints)
				}
			})
		})
	}
}

func TestAnothersTaintIsLeftAlone(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.join("a", sim.Zone, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute})
		c.Must(c.StopInstance("a"))
		c.lose("a")
		time.Sleep(time.Minute)
		c.Must(c.StartInstance("a"))
		c.setReady("a", corev1.ConditionTrue)
		if c.wantAfter(time.Minute, "a", true); len(c.reasons()) > 0 {
			c.T.Errorf("events: %v", c.reasons())
		}
	})
}

func TestNothingLessThanProofTaints(t *testing.T) {
	stop := func(c *cluster) { c.Must(c.StopInstance("a")) }
	during := func(c *cluster, act func()) {
		stop(c)
		time.AfterFunc(8*time.Second, act)
	}
	for name, setUp := range map[string]func(*cluster){
		"hibernated": func(c *cluster) { c.Must(c.HibernateInstance("a")) },
		"unknown to EC2": func(c *cluster) {
			c.api.Put(kubetest.Node("a", "i-00000000000000000"))
		},
		"EC2 fails":  func(c *cluster) { stop(c); c.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeInstances"}) },
		"EC2 denies": func(c *cluster) { stop(c); c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeInstances"}) },
		"EC2 fails during the proof": func(c *cluster) {
			during(c, func() { c.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeInstances"}) })
		},
		"ready during the proof": func(c *cluster) { during(c, func() { c.setReady("a", corev1.ConditionTrue) }) },
		"replaced during the proof": func(c *cluster) {
			during(c, func() {
				c.api.Put(kubetest.Node("a", c.InstanceID(sim.Local)))
				c.lose("a")
			})
		},
		"taken over by a new instance that is cut off": func(c *cluster) {
			c.Must(c.TerminateInstance("a"))
			node := c.api.Node("a")
			node.Annotations = map[string]string{"csi.volume.kubernetes.io/nodeid": `{"ebs.csi.aws.com":"` + c.On(sim.Local).InstanceID + `"}`}
			c.api.Put(node)
		},
		"started while the API server is slow": func(c *cluster) {
			stop(c)
			time.AfterFunc(8*time.Second, func() {
				c.api.Before("GET nodes", func() {
					c.api.Before("GET nodes", nil)
					c.Must(c.StartInstance("a"))
					time.Sleep(9 * time.Second)
				})
			})
		},
		"leadership is lost during the proof": func(c *cluster) { during(c, c.stop) },
		"the Lease cannot be read":            func(c *cluster) { stop(c); c.api.Fail("GET leases", http.StatusInternalServerError) },
		"the Lease is renewed": func(c *cluster) {
			c.Must(c.TerminateInstance("a"))
			go func() {
				for pause.For(c.T.Context(), 10*time.Second) == nil {
					c.api.Put(kubetest.Heartbeat("a"))
				}
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				c.join("a", sim.Zone)
				setUp(c)
				c.lose("a")
				if c.wantAfter(90*time.Second, "a", false); len(c.reasons()) > 0 {
					c.T.Errorf("events: %v", c.reasons())
				}
			})
		})
	}
}

func TestStaleReadsNeverTaintARunningInstance(t *testing.T) {
	for seed := range uint64(10) {
		play(t, sim.Settings{Seed: seed, ReadLag: 10 * time.Second, Flicker: seed > 0}, func(c *cluster) {
			c.join("a", sim.Zone)
			c.Must(c.StopInstance("a"))
			time.Sleep(time.Minute + time.Duration(seed)*time.Second/7)
			c.Must(c.StartInstance("a"))
			c.lose("a")
			if time.Sleep(40 * time.Second); len(c.reasons()) > 0 {
				c.T.Errorf("seed %d: events: %v", seed, c.reasons())
			}
		})
	}
}

func (c *cluster) loseMany(zone string, count int) (names []string) {
	for i := range count {
		name := fmt.Sprintf("%s-%d", zone, i)
		c.join(name, zone)
		c.Must(c.StopInstance(name))
		c.lose(name)
		names = append(names, name)
	}
	return names
}

func TestTaintsAreCappedInEachZoneAcrossLeaders(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		names := c.loseMany(sim.Zone, 17)
		time.Sleep(30 * time.Second)
		c.stop()
		c.lead()
		c.wantAfter(20*time.Second, c.loseMany(sim.OtherZone, 1)[0], true)
		time.Sleep(4 * time.Minute)
		var times []time.Time
		for _, name := range names {
			c.wantAfter(0, name, true)
			times = append(times, c.api.Node(name).Spec.Taints[0].TimeAdded.Time)
		}
		slices.SortFunc(times, time.Time.Compare)
		for i := 5; i < len(times); i++ {
			if times[i].Sub(times[i-5]) < time.Minute {
				c.T.Fatalf("six taints in a minute: %v", times[i-5:i+1])
			}
		}
	})
}

func TestDeadZoneCostsTheOthersLittle(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.loseMany(sim.OtherZone, 40)
		c.Fault(sim.Fault{Kind: sim.ImpairedZone, Zone: sim.OtherZone})
		time.Sleep(10 * time.Minute)
		if calls := c.CallCount("DescribeInstances"); calls == 0 || calls > 120 { // one in 5 s; the count varies from run to run
			c.T.Errorf("ten minutes of a dead zone took %d calls", calls)
		}
		c.api.Put(kubetest.Node("long-gone", "i-00000000000000000"))
		c.lose("long-gone") // a missing ID must not fail the rest
		c.wantAfter(20*time.Second, c.loseMany(sim.Zone, 1)[0], true)
	})
}

func TestAnothersWriteNeitherDelaysTheTaintNorIsLost(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.api.Before("PATCH nodes", func() {
			c.api.Before("PATCH nodes", nil)
			node := c.api.Node("a")
			node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable}}
			c.api.Put(node)
		})
		c.join("a", sim.Zone)
		c.Must(c.StopInstance("a"))
		c.lose("a")
		if c.wantAfter(20*time.Second, "a", true); len(c.api.Node("a").Spec.Taints) != 2 {
			c.T.Errorf("taints = %v", c.api.Node("a").Spec.Taints)
		}
	})
}

func TestAControllerThatMayNotListNodesCountsAsFailing(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.stop()
		c.api.Fail("GET nodes", http.StatusForbidden)
		c.lead()
		time.Sleep(time.Minute)
		if c.failures() == 0 {
			c.T.Error("no failure was counted, so no alert fires")
		}
	})
}

func TestNodesThatKeepChangingCostNoMoreCalls(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.join("a", sim.Zone)
		for range 300 {
			c.lose("a")
			time.Sleep(200 * time.Millisecond)
		}
		if calls := c.CallCount("DescribeInstances"); calls == 0 || calls > 21 {
			c.T.Errorf("a minute took %d calls, want one every 3 s", calls)
		}
	})
}
