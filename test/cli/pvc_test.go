package cli

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// forEachWrite runs a story for each number from 1, and fails unless the last is past its command's last write.
func forEachWrite(t *testing.T, last int32, story func(*statefulSet, int32) (wasKilled bool)) {
	for n := int32(1); n <= last; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			if story(newStatefulSet(t), n) && n == last {
				t.Error("there are further writes to kill it at")
			}
		})
	}
}

func TestAClaimMovesWhereverItIsKilled(t *testing.T) {
	forEachWrite(t, 11, func(s *statefulSet, n int32) bool {
		old, _ := s.awaitPod()
		before, move := s.claim(), []string{"move", theClaim, "--zone", secondZone, "--yes"}
		s.api.Get(before)
		wasKilled := s.runUntilWrite(n, move...)
		s.Berth(move...).Expect(0)

		id, zone := s.awaitPod()
		after, pv := s.claim(), s.volume(before.Spec.VolumeName)
		s.api.Get(after)
		retired, _ := s.Volume(string(old))
		if zone != secondZone || retired.Tags[volume.TagReplacedBy] != string(id) || after.UID != before.UID || len(s.api.Names("configmaps")) > 0 ||
			pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || pv.Annotations["berth/held"] != "" {
			s.T.Fatalf("the pod has %s in %s, the old volume %v, and the PersistentVolume is %v", id, zone, retired.Tags, pv)
		}
		return wasKilled
	})
}

func TestAClaimsMoveIsRefusedFirstOrPutBack(t *testing.T) {
	s := newStatefulSet(t)
	old, _ := s.awaitPod()
	move := []string{"move", theClaim, "--zone", secondZone, "--yes"}
	s.Berth("move", theClaim, "--zone", sim.Region+"c", "--yes").Expect(3, "no node")
	s.Berth("move", theClaim, string(old), "--encrypted").Expect(2, "some are not")
	s.Berth("move", "pvc/data", "--encrypted").Expect(2, "pvc/NAMESPACE/NAME")
	s.Berth("delete", "pvc/shop/other", "--yes").Expect(1, "no claim shop/other")
	tainted := s.api.Node(secondZone)
	tainted.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	s.api.Put(tainted)
	s.Berth(move...).Expect(3, "suits the pod shop/db-0")
	tainted.Spec.Taints = nil
	s.api.Put(tainted)
	s.api.Fail("POST eviction", http.StatusTooManyRequests)
	s.Berth(move...).Expect(1, "disruption budget", "--wait")
	if len(s.Snapshots()) > 0 {
		t.Fatal("a refused move took a snapshot")
	}
	s.Berth(append(move, "--wait=1s")...).Expect(1, "can be used as before")
	s.api.Fail("POST eviction", 0)

	s.runUntilWrite(3, move...)
	s.Berth("move", theClaim, "--abort", "--yes").Expect(0)
	if id, zone := s.awaitPod(); id != old || zone != sim.Zone || s.volume("pv-"+string(old)).Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Fatalf("the pod has %s in %s", id, zone)
	}
	s.Berth("snapshot", theClaim).Expect(0, string(old))
	s.Berth("restore", theClaim, "--yes").Expect(0, "berth restore "+theClaim+" --from last-of-"+string(old))
}

// loseClaim deletes the claim and its pod, which both come back with an empty volume.
func (s *statefulSet) loseClaim() (kept, empty volume.ID) {
	kept, _ = s.awaitPod()
	s.mu.Lock()
	pv := s.volume("pv-" + string(kept))
	s.api.Update(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	s.api.Delete(s.claim())
	s.api.Delete(kubetest.Pod("shop", "db-0", "data", ""))
	s.mu.Unlock()
	empty, _ = s.awaitPod()
	return kept, empty
}

func TestAClaimIsUndeletedWhereverItIsKilled(t *testing.T) {
	forEachWrite(t, 6, func(s *statefulSet, n int32) bool {
		kept, empty := s.loseClaim()
		wasKilled := s.runUntilWrite(n, "undelete", theClaim, "--yes")
		s.Berth("undelete", theClaim, "--yes").Expect(0, string(kept))
		if id, _ := s.awaitPod(); id != kept || s.volume("pv-"+string(empty)).Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			s.T.Fatalf("the pod has %s, and the displaced volume is %v", id, s.volume("pv-"+string(empty)))
		}
		return wasKilled
	})
}

func TestAnUndeleteChoosesNoVolumeByItself(t *testing.T) {
	s := newStatefulSet(t)
	s.Berth("undelete", theClaim, "--yes").Expect(1, "kept no volume")
	first, _ := s.loseClaim()
	second, third := s.loseClaim()
	s.Berth("undelete", theClaim, "--yes").Expect(1, string(first), string(second), "--from")
	s.Berth("undelete", theClaim, "--from", string(first)).Expect(3, "not confirmed", string(third))
	for _, id := range []volume.ID{first, third} {
		s.Berth("undelete", theClaim, "--from", string(id), "--yes").Expect(0)
		if got, _ := s.awaitPod(); got != id {
			t.Fatalf("the pod has %s, want %s", got, id)
		}
	}
	s.Berth("delete", string(second), "--yes").Expect(0)
	s.Berth("undelete", theClaim, "--from", string(second), "--yes").Expect(1, "does not exist")
}
