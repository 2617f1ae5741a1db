package failover

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

const nodeIDAnnotation = "csi.alpha.kubernetes.io/node-id"

// A workload is a node with one pod and its volume.
type workload struct {
	instance   volume.InstanceID
	volume     volume.ID
	pod        *corev1.Pod
	attachment *storagev1.VolumeAttachment
}

func (c *cluster) runWorkload(node string) workload {
	w := workload{instance: c.join(node, sim.Zone), pod: c.runPod("db-"+node, node)}
	v, err := c.ec2.Create(c.T.Context(), testenv.Spec("data-"+node, 1))
	c.Must(err)
	_, err = c.ec2.Attach(c.T.Context(), ebs.AttachRequest{Volume: v.ID, Instance: w.instance})
	c.Must(err)
	w.volume, w.attachment = v.ID, c.recordAttachment(v.ID, node, w.instance)
	time.Sleep(time.Minute)
	return w
}

func (c *cluster) recordAttachment(id volume.ID, node string, instance volume.InstanceID) *storagev1.VolumeAttachment {
	a := kubetest.Attachment(id, node)
	a.Finalizers, a.Annotations = []string{"external-attacher/ebs-csi-aws-com"}, map[string]string{nodeIDAnnotation: string(instance)}
	c.api.Put(a)
	return a
}

func (c *cluster) runPod(name, node string, tolerations ...corev1.Toleration) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name + "-on-" + node)},
		Spec:       corev1.PodSpec{NodeName: node, Tolerations: tolerations},
	}
	c.api.Put(pod)
	return pod
}

func (c *cluster) deleteNode(name string) { c.api.Delete(c.api.Node(name)) }

func (c *cluster) hasPlaceholder(name string) bool {
	return c.api.Node(name).Labels["berth/placeholder"] != ""
}

// wantDeleted checks that the pods are gone, and that the attacher has been asked to detach.
func (c *cluster) wantDeleted(objects ...metav1.Object) {
	c.T.Helper()
	for _, o := range objects {
		if _, isPod := o.(*corev1.Pod); c.api.Get(o) && (isPod || o.GetDeletionTimestamp() == nil) {
			c.T.Errorf("the %T %s is still there", o, o.GetName())
		}
	}
}

func (c *cluster) wantKept(objects ...metav1.Object) {
	c.T.Helper()
	for _, o := range objects {
		if !c.api.Get(o) || o.GetDeletionTimestamp() != nil {
			c.T.Errorf("the %T %s was deleted", o, o.GetName())
		}
	}
}

func TestTerminatedNodesPodsAreDeletedAtOnce(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		a, b := c.runWorkload("a"), c.runWorkload("b")
		daemon, done := c.runPod("daemon", "a", corev1.Toleration{Operator: corev1.TolerationOpExists}), c.runPod("done", "a")
		done.Status.Phase = corev1.PodSucceeded
		c.api.Put(done)
		c.Must(c.TerminateInstance("a"))
		before := c.CallCount("DescribeInstances")
		c.lose("a")
		c.wantAfter(time.Second, "a", true)
		c.wantDeleted(a.pod)
		if reads := c.CallCount("DescribeInstances") - before; reads != 1 {
			c.T.Errorf("the proof took %d reads", reads)
		}

		time.Sleep(5 * time.Minute)
		c.wantKept(b.pod, b.attachment, daemon, done, a.attachment) // with the taint, Kubernetes detaches by itself
		if got := c.reasons(); !slices.Equal(got, []string{"InstanceDown", "InstanceTerminated"}) {
			c.T.Errorf("events: %v", got)
		}
	})
}

func TestStoppedNodesPodsAreLeftToKubernetesUntilItIsTerminated(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		a := c.runWorkload("a")
		c.Must(c.StopInstance("a"))
		c.lose("a")
		c.wantAfter(time.Minute, "a", true)
		c.wantKept(a.pod)
		c.Must(c.TerminateInstance("a"))
		time.Sleep(5 * time.Second)
		c.wantDeleted(a.pod)
	})
}

// The new instance's kubelet reports "not ready", and its clock is an hour behind.
func TestNodeThatANewInstanceHasTakenOverIsLeftAlone(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		a := c.runWorkload("a")
		c.Must(c.TerminateInstance("a"))
		go func(ctx context.Context) {
			for pause.For(ctx, 10*time.Second) == nil {
				lease := kubetest.Heartbeat("a")
				lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour)
				c.api.Put(lease)
			}
		}(c.T.Context())
		c.setReady("a", corev1.ConditionFalse)
		c.wantAfter(2*time.Minute, "a", false)
		c.wantKept(a.pod, a.attachment)
	})
}

// The cloud controller deletes a terminated instance's Node within seconds.
func TestDeletedNodesPodsAndVolumesAreReleased(t *testing.T) {
	terminate := func(c *cluster) { c.Must(c.TerminateInstance("a")) }
	for name, story := range map[string]func(*cluster, workload){
		"while it is ready": func(c *cluster, _ workload) { terminate(c); time.Sleep(5 * time.Second); c.deleteNode("a") },
		"just after the taint": func(c *cluster, _ workload) {
			terminate(c)
			c.lose("a")
			c.wantAfter(time.Second, "a", true)
			c.deleteNode("a")
		},
		"before the termination": func(c *cluster, _ workload) { c.deleteNode("a"); time.Sleep(6 * time.Minute); terminate(c) },
		"before the attacher has named the instance": func(c *cluster, w workload) {
			w.attachment.Annotations = nil
			c.api.Put(w.attachment)
			terminate(c)
			c.deleteNode("a")
		},
		"as the attacher writes": func(c *cluster, w workload) {
			c.api.Before("DELETE volumeattachments", func() {
				c.api.Before("DELETE volumeattachments", nil)
				c.api.Put(w.attachment)
			})
			terminate(c)
			c.deleteNode("a")
		},
		"while pods cannot be deleted for a moment": func(c *cluster, _ workload) {
			c.api.Fail("DELETE pods", http.StatusInternalServerError)
			terminate(c)
			c.deleteNode("a")
			time.AfterFunc(2*time.Second, func() { c.api.Fail("DELETE pods", 0) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				a, b := c.runWorkload("a"), c.runWorkload("b")
				daemon := c.runPod("daemon", "a", corev1.Toleration{Operator: corev1.TolerationOpExists})
				foreign := kubetest.Attachment("fs-1", "a")
				foreign.Spec.Attacher = "other.example.com"
				c.api.Put(foreign)

				story(c, a)
				time.Sleep(5 * time.Second)
				c.wantDeleted(a.pod, daemon, a.attachment)
				c.wantKept(b.pod, b.attachment, foreign)
				node := c.api.Node("a")
				if !c.hasPlaceholder("a") || !node.Spec.Unschedulable || len(node.OwnerReferences) != 1 || node.Spec.ProviderID != "" {
					c.T.Fatalf("the placeholder is %+v", node)
				}
				if addresses := node.Status.Addresses; len(addresses) != 2 || addresses[0] != addresses[1] {
					c.T.Errorf("a kubelet could take over a placeholder with the addresses %v", addresses)
				}

				c.deleteNode("a") // as the garbage collector does
				time.Sleep(5 * time.Second)
				calls := c.CallCount("DescribeInstances")
				if time.Sleep(5 * time.Minute); c.hasPlaceholder("a") || c.CallCount("DescribeInstances") != calls {
					c.T.Error("the work went on")
				}

				// This is what the attacher asks of the controller next.
				c.Must(c.ec2.Detach(c.T.Context(), ebs.DetachRequest{Volume: a.volume, Instance: a.instance}))
				_, err := c.ec2.Attach(c.T.Context(), ebs.AttachRequest{Volume: a.volume, Instance: b.instance})
				c.Must(err)
			})
		})
	}
}

func TestNothingLessThanTerminationReleasesADeletedNode(t *testing.T) {
	terminate := func(c *cluster) { c.Must(c.TerminateInstance("a")) }
	for name, setUp := range map[string]func(*cluster, workload){
		"running":    func(*cluster, workload) {},
		"hibernated": func(c *cluster, _ workload) { c.Must(c.HibernateInstance("a")) },
		"stopped":    func(c *cluster, _ workload) { c.Must(c.StopInstance("a")) },
		"EC2 fails": func(c *cluster, _ workload) {
			terminate(c)
			c.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeInstances"})
		},
		"no Node reads": func(c *cluster, _ workload) { terminate(c); c.api.Fail("GET nodes", http.StatusInternalServerError) },
		"unknown to EC2": func(c *cluster, w workload) {
			c.api.Put(kubetest.Node("a", "i-00000000000000000"))
			c.recordAttachment(w.volume, "a", "i-00000000000000000")
		},
		"a running instance had taken the name": func(c *cluster, _ workload) {
			terminate(c)
			c.api.Put(kubetest.Node("a", c.InstanceID(sim.Local)))
		},
		"another volume is on a running instance": func(c *cluster, _ workload) {
			terminate(c)
			c.recordAttachment("vol-0123456789abcdef0", "a", c.InstanceID(sim.Local))
		},
		"a running instance takes the name after the proof": func(c *cluster, _ workload) {
			terminate(c)
			c.api.Before("GET pods", func() { c.api.Put(kubetest.Node("a", c.InstanceID(sim.Local))) })
		},
		"and loses its Node too": func(c *cluster, _ workload) {
			terminate(c)
			c.api.Before("GET pods", func() {
				c.api.Put(kubetest.Node("a", c.InstanceID(sim.Local)))
				c.deleteNode("a")
				time.Sleep(time.Second)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				a := c.runWorkload("a")
				setUp(c, a)
				time.Sleep(time.Second)
				c.deleteNode("a")
				time.Sleep(3 * time.Minute)
				if c.wantKept(a.pod, a.attachment); c.hasPlaceholder("a") || len(c.reasons()) > 0 {
					c.T.Errorf("events: %v, Node: %v", c.reasons(), c.api.Node("a"))
				}
			})
		})
	}
}

func TestInstanceThatIsShuttingDownIsNotYetReleased(t *testing.T) {
	play(t, sim.Settings{InstanceChange: 40 * time.Second}, func(c *cluster) {
		a := c.runWorkload("a")
		c.Must(c.TerminateInstance("a"))
		c.deleteNode("a")
		time.Sleep(39 * time.Second)
		c.wantKept(a.pod, a.attachment)
		time.Sleep(5 * time.Second)
		c.wantDeleted(a.pod, a.attachment)
	})
}

func TestReplacementPodOfTheSameNameIsKept(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		a := c.runWorkload("a")
		var replaced atomic.Bool
		c.api.Before("DELETE pods", func() { c.runPod(a.pod.Name, "b"); replaced.Store(true) })
		c.Must(c.TerminateInstance("a"))
		c.lose("a")
		time.Sleep(2 * time.Minute)
		if c.wantKept(a.pod); !replaced.Load() {
			c.T.Error("no delete was sent")
		}
	})
}

func TestMissingPermissionHoldsUpOnlyItsOwnStep(t *testing.T) {
	for _, denied := range []string{"POST nodes", "GET pods", "DELETE pods", "GET volumeattachments"} {
		t.Run(denied, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				a, _ := c.runWorkload("a"), c.runWorkload("b")
				c.stop()
				c.api.Fail(denied, http.StatusForbidden)
				c.lead()
				time.Sleep(time.Second) // to see the Nodes
				c.Must(c.TerminateInstance("a"))
				c.Must(c.TerminateInstance("b"))
				c.deleteNode("a")
				c.lose("b")
				if c.wantAfter(5*time.Second, "b", true); denied != "GET volumeattachments" {
					c.wantDeleted(a.attachment)
				}
				if c.failures() == 0 {
					c.T.Error("no failure was counted, so no alert fires")
				}
			})
		})
	}
}

func TestDrainedNodesDeletionCostsNoCall(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.join("a", sim.Zone)
		time.Sleep(time.Second)
		c.deleteNode("a")
		if time.Sleep(time.Minute); len(c.Calls()) > 0 {
			c.T.Errorf("EC2 got %v", c.Calls())
		}
	})
}
