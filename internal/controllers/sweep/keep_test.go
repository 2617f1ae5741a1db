package sweep_test

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
)

func (c claim) hasPolicy(want corev1.PersistentVolumeReclaimPolicy) {
	c.T.Helper()
	if pv := c.pv(); pv.Spec.PersistentVolumeReclaimPolicy != want {
		c.T.Fatalf("%s has %s and %v, want %s", c.name, pv.Spec.PersistentVolumeReclaimPolicy, pv.Annotations, want)
	}
}

func (c claim) delete() {
	c.api.Delete(c.change(func(*corev1.PersistentVolumeClaim) {}))
	c.changeVolume(func(pv *corev1.PersistentVolume) { pv.Status.Phase = corev1.VolumeReleased })
}

const retain, deletes = corev1.PersistentVolumeReclaimRetain, corev1.PersistentVolumeReclaimDelete

func TestOnlyAVolumeThatBerthRetainedIsDeletedAndOnTime(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		c.stop()
		c.setClass(pairs{annotation.KeepAfterDelete: "2h"})
		due, own, copied, reused := c.bind("due", nil), c.bind("own", nil), c.bind("copied", nil), c.bind("reused", nil)
		malformed := c.bind("malformed", pairs{annotation.KeepAfterDelete: "7"})
		own.changeVolume(func(pv *corev1.PersistentVolume) { pv.Spec.PersistentVolumeReclaimPolicy = retain })
		c.restart()
		settle()
		copied.changeVolume(func(pv *corev1.PersistentVolume) { pv.UID = "restored from a backup" })
		byHand := kubetest.PersistentVolume(reused.id, "other", "data")
		byHand.Name = "by-hand"
		c.api.Put(byHand)
		testenv.Mentions(t, malformed.told("InvalidAnnotation"), annotation.KeepAfterDelete, "7d")
		kept := []claim{own, copied, reused, malformed}
		for _, each := range append(kept, due) {
			each.delete()
		}

		time.Sleep(time.Hour)
		c.restart()
		time.Sleep(time.Hour - 5*time.Second)
		due.hasPolicy(retain)
		time.Sleep(10 * time.Second)
		due.hasPolicy(deletes)
		time.Sleep(time.Hour)
		for _, each := range kept {
			each.hasPolicy(retain)
		}
	})
}

func TestKeepingFollowsTheAnnotationButOutlastsItsClass(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db, slip := c.bind("db", nil), c.bind("slip", pairs{"berth.io/keep-after-deletion": "7d"})
		settle()
		db.hasPolicy(deletes)
		slip.hasPolicy(retain)
		testenv.Mentions(t, slip.told("InvalidAnnotation"), annotation.KeepAfterDelete)
		c.setClass(pairs{annotation.KeepAfterDelete: "2h"})
		settle()
		db.hasPolicy(retain)
		c.api.Delete(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gp3"}})
		settle()
		db.hasPolicy(retain)
		c.setClass(pairs{annotation.KeepAfterDelete: "2h"})
		db.annotate(annotation.KeepAfterDelete, "off")
		db.hasPolicy(deletes)

		c.api.Fail("PATCH persistentvolumes", http.StatusForbidden)
		db.annotate(annotation.KeepAfterDelete, "1d")
		testenv.Mentions(t, db.told("KeepFailed"), "PersistentVolume")
	})
}

func TestAnExpiryLosesToAnUndeleteThatItHasNotSeen(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db := c.bind("db", pairs{annotation.KeepAfterDelete: "1h"})
		settle()
		db.delete()
		settle()
		c.api.Before("PATCH persistentvolumes", func() { db.changeVolume(func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef.UID = "" }) })
		time.Sleep(2 * time.Hour)
		if db.hasPolicy(retain); db.pv().Spec.ClaimRef.UID != "" {
			t.Fatal("no expiry was tried")
		}
	})
}

func TestTheSavedClaimIsCurrentAndOutlastsAnUnfinishedUndelete(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db := c.bind("db", pairs{annotation.KeepAfterDelete: "1h"})
		settle()
		db.annotate(annotation.GrowMax, "1Ti")
		patches := c.api.Calls()["PATCH persistentvolumes"]
		db.changeVolume(func(pv *corev1.PersistentVolume) { pv.Annotations["berth/undeleting"] = "true" })
		db.change(func(pvc *corev1.PersistentVolumeClaim) { pvc.Annotations = nil }) // as a StatefulSet makes it
		time.Sleep(time.Hour)
		db.hasPolicy(retain)
		if testenv.Mentions(t, db.pv().Annotations["berth/claim"], annotation.GrowMax); patches != 2 {
			t.Errorf("two changes took %d patches", patches)
		}
	})
}
