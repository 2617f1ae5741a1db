package sweep_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// dies gives the claim a running pod, and then has its node report the mount dead.
func (c claim) dies() {
	c.api.Put(kubetest.Pod("shop", c.name, c.name, "a"))
	c.api.Put(kubetest.Attachment(c.id, "a"))
	time.Sleep(2 * time.Second)
	c.api.Put(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: c.name + ".dead"}, Reason: kube.DeadMountReason, LastTimestamp: metav1.Now(),
		InvolvedObject: corev1.ObjectReference{Namespace: "shop", Name: c.name, UID: types.UID("uid-" + c.name)}, Source: corev1.EventSource{Component: volume.CSIDriver, Host: "a"},
	})
	time.Sleep(5 * time.Second)
}

func (c claim) is(evicted, held bool) {
	c.T.Helper()
	pv := c.pv()
	if hasPod, isHeld := slices.Contains(c.api.Names("pods"), c.name), pv.Labels[corev1.LabelTopologyZone] != ""; hasPod == evicted || isHeld != held {
		c.T.Fatalf("%s has its pod: %v, and its volume has %v and %v", c.name, hasPod, pv.Labels, pv.Annotations)
	}
}

var restarts = pairs{annotation.RestartOnDeadMount: "true"}

func TestAPodWithADeadMountIsEvictedAndItsSuccessorHeldUntilTheVolumeHasLeft(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db, plain := c.bind("db", restarts), c.bind("plain", nil)
		plain.dies()
		db.dies()
		plain.is(false, false)
		db.is(true, true)
		c.api.Delete(kubetest.Attachment(db.id, "a"))
		time.Sleep(5 * time.Second)
		db.is(true, false)

		db.dies()
		c.restart()
		settle()
		db.is(false, false)
		testenv.Mentions(t, db.told("RestartBlocked"), "once in 10 minutes")
		time.Sleep(10 * time.Minute)
		db.is(true, true)
		c.stop()
		db.is(true, false)

		c.api.Put(kubetest.Pod("shop", "db", "db", "a")) // a sound one, newer than the report
		c.restart()
		time.Sleep(time.Hour)
		db.is(false, false)
	})
}

func TestRestartsRespectBudgetsAndARate(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		c.api.Fail("POST eviction", http.StatusTooManyRequests)
		var all []claim
		for i := range 7 {
			all = append(all, c.bind(fmt.Sprint("db-", i), restarts))
			all[i].dies()
			all[i].is(false, false)
		}
		testenv.Mentions(t, all[0].told("RestartBlocked"), "disruption budget")
		c.api.Fail("POST eviction", 0)
		for _, want := range []int{2, 0} {
			if time.Sleep(45 * time.Second); len(c.api.Names("pods")) != want {
				t.Fatalf("the pods are %q, want %d", c.api.Names("pods"), want)
			}
		}
		time.Sleep(6 * time.Minute)
		all[0].is(true, false)
	})
}
