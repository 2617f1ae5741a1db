package failover

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// giveClaim has a pod use a volume through a claim that is named after the pod.
func (c *cluster) giveClaim(pod *corev1.Pod, id volume.ID) {
	c.api.Put(kubetest.PersistentVolume(id, pod.Namespace, pod.Name))
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}}}
	c.api.Put(pod)
}

func TestTolerationWithATimeLimitDoesNotKeepAPodOnATerminatedInstance(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		c.runWorkload("a")
		forever := corev1.Toleration{Operator: corev1.TolerationOpExists}
		limited := func(seconds int64) corev1.Toleration {
			return corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: &seconds}
		}
		long, none := c.runPod("long", "a", limited(300)), c.runPod("none", "a", limited(0))
		// Kubernetes goes by the first toleration that matches.
		evicted, stays := c.runPod("evicted", "a", limited(300), forever), c.runPod("stays", "a", forever, limited(300))
		c.Must(c.TerminateInstance("a"))
		c.lose("a")
		c.wantAfter(5*time.Second, "a", true)
		c.wantDeleted(long, none, evicted)
		c.wantKept(stays)
	})
}

func TestNodeThatWasDeletedWithNoLeaderHasOnlyThePodsOfItsVolumesReleased(t *testing.T) {
	for name, outage := range map[string]time.Duration{"at once": 0, "once PersistentVolumes can be read": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				a, daemon := c.runWorkload("a"), c.runPod("daemon", "a")
				c.giveClaim(a.pod, a.volume)
				c.stop()
				c.Must(c.TerminateInstance("a"))
				c.deleteNode("a")
				if outage > 0 {
					c.api.Fail("GET persistentvolumes", http.StatusInternalServerError)
					time.AfterFunc(outage, func() { c.api.Fail("GET persistentvolumes", 0) })
				}
				c.lead()
				time.Sleep(5 * time.Second)
				c.wantDeleted(a.pod, a.attachment)
				if c.wantKept(daemon); !c.hasPlaceholder("a") {
					c.T.Error("there is no placeholder")
				}
			})
		})
	}
}

func TestPredecessorsVolumeAttachmentDoesNotReleaseARunningInstance(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		old := c.runWorkload("a")
		c.giveClaim(old.pod, old.volume)
		c.stop()
		c.Must(c.TerminateInstance("a"))
		c.api.Delete(old.pod)
		c.api.Put(kubetest.Node("a", c.InstanceID(sim.Local)))
		web, namesake := c.runPod("web", "a"), old.pod.DeepCopy()
		namesake.Namespace = "other"
		c.giveClaim(namesake, "vol-0123456789abcdef0")
		notYetTried := c.recordAttachment("vol-0123456789abcdef0", "a", "")
		c.deleteNode("a")
		c.lead()
		time.Sleep(3 * time.Minute)
		c.wantDeleted(old.attachment)
		if c.wantKept(web, namesake, notYetTried); c.hasPlaceholder("a") {
			c.T.Error("Kubernetes was told that the running instance has no volume mounted")
		}
	})
}
