package cli

import (
	"fmt"
	"net/http"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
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
	s.Berth("snapshot", "pvc/shop/other").Expect(1, "no claim shop/other")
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
	s.api.Update(pv, func() {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, "berth/claim", `{"annotations":{"berth/grow-max":"1Ti"}}`)
	})
	s.api.Delete(s.claim())
	s.api.Delete(kubetest.Pod("shop", "db-0", claimName, ""))
	s.mu.Unlock()
	empty, _ = s.awaitPod()
	return kept, empty
}

func TestAClaimIsUndeletedWhereverItIsKilled(t *testing.T) {
	forEachWrite(t, 8, func(s *statefulSet, n int32) bool {
		kept, empty := s.loseClaim()
		wasKilled := s.runUntilWrite(n, "undelete", theClaim, "--yes")
		s.Berth("undelete", theClaim, "--yes").Expect(0, string(kept))
		if id, _ := s.awaitPod(); id != kept || s.volume("pv-"+string(empty)).Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			s.T.Fatalf("the pod has %s, and the displaced volume is %v", id, s.volume("pv-"+string(empty)))
		}
		if claim := s.claim(); !s.api.Get(claim) || claim.Annotations["berth/grow-max"] != "1Ti" || s.volume("pv-" + string(kept)).Annotations["berth/undeleting"] != "" {
			s.T.Fatalf("the claim has %v", claim.Annotations)
		}
		return wasKilled
	})
}

func TestANewClaimWithNoVolumeYetIsGivenTheKeptOne(t *testing.T) {
	forEachWrite(t, 5, func(s *statefulSet, n int32) bool {
		kept, _ := s.awaitPod()
		s.mu.Lock()
		s.isSlow = true
		pv := s.volume("pv-" + string(kept))
		s.api.Update(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
		s.api.Delete(s.claim())
		s.api.Delete(kubetest.Pod("shop", "db-0", claimName, ""))
		s.mu.Unlock()
		pending := s.claim()
		testenv.Eventually(s.T, "the new claim", func() bool { return s.api.Get(pending) && s.volume(pv.Name).Status.Phase == corev1.VolumeReleased })
		wasKilled := s.runUntilWrite(n, "undelete", theClaim, "--yes")
		s.Berth("undelete", theClaim, "--yes").Expect(0, string(kept))
		claim := s.claim()
		if id, _ := s.awaitPod(); id != kept || !s.api.Get(claim) || claim.UID != pending.UID {
			s.T.Fatalf("the pod has %s, on %v", id, claim)
		}
		return wasKilled
	})
}

func (s *statefulSet) beginToDeleteClaim() {
	claim := s.claim()
	s.api.Update(claim, func() { claim.DeletionTimestamp = new(metav1.Now()) })
}

func TestAnUndeleteLosesNoVolumeOfAClaimThatIsBeingDeleted(t *testing.T) {
	s := newStatefulSet(t)
	own, _ := s.awaitPod()
	s.beginToDeleteClaim()
	s.Berth("undelete", theClaim, "--yes").Expect(0, string(own))
	if claim := s.claim(); !s.api.Get(claim) || claim.DeletionTimestamp != nil || claim.Spec.VolumeName != "pv-"+string(own) {
		t.Fatalf("the claim is %v", claim)
	}

	kept, newer := s.loseClaim()
	s.beginToDeleteClaim()
	s.Berth("undelete", theClaim, "--yes").Expect(1, string(kept), string(newer), "--from")
	s.Berth("undelete", theClaim, "--from", string(kept), "--yes").Expect(0, string(kept), "kept: "+string(newer))
	if pv := s.volume("pv-" + string(newer)); pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Fatalf("the newer volume is %v", pv)
	}
}

func TestAPodNeverStartsEmptyWhereverTheUndeleteOfItsClaimIsKilled(t *testing.T) {
	forEachWrite(t, 9, func(s *statefulSet, n int32) bool {
		own, _ := s.awaitPod()
		s.beginToDeleteClaim()
		wasKilled := s.runUntilWrite(n, "undelete", theClaim, "--yes")
		if id, _ := s.awaitPod(); id != own {
			s.T.Fatalf("the pod has %s", id)
		}
		s.Berth("undelete", theClaim, "--yes").Expect(0, string(own))
		if id, _ := s.awaitPod(); id != own || len(s.api.Names("persistentvolumes")) != 1 {
			s.T.Fatalf("the pod has %s, of %v", id, s.api.Names("persistentvolumes"))
		}
		return wasKilled
	})
}

func withTemplate(spec corev1.PersistentVolumeClaimSpec) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: spec}}
	return set
}

func TestAPodOnANewerClaimIsNotEvictedIfItsTemplateDoesNotFit(t *testing.T) {
	for name, isLate := range map[string]bool{"from the start": false, "since the plan": true} {
		t.Run(name, func(t *testing.T) {
			s := newStatefulSet(t)
			_, newer := s.loseClaim()
			change := func() {
				s.api.Put(withTemplate(corev1.PersistentVolumeClaimSpec{VolumeAttributesClassName: new("fast")}))
			}
			if isLate {
				s.api.Before("PATCH persistentvolumes", change)
			} else {
				change()
			}
			s.Berth("undelete", theClaim, "--yes").Expect(3, "VolumeAttributesClass")
			if has, _ := s.awaitPod(); has != newer || s.api.Calls()["DELETE persistentvolumeclaims"] > 0 {
				t.Fatalf("after %v, the pod has %s", s.api.Calls(), has)
			}
		})
	}
}

func TestAnUndeleteEvictsNoPodWhoseNewClaimWouldNotGetItsVolume(t *testing.T) {
	for refusal, spec := range map[string]corev1.PersistentVolumeClaimSpec{
		"asks for 1Ti":          {Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Ti")}}},
		"VolumeAttributesClass": {VolumeAttributesClassName: new("fast")},
		"another volumeMode":    {VolumeMode: new(corev1.PersistentVolumeBlock)},
		"ReadWriteMany":         {AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}},
	} {
		t.Run(refusal, func(t *testing.T) {
			s := newStatefulSet(t)
			own, _ := s.awaitPod()
			set := withTemplate(spec)
			s.api.Put(set)
			s.beginToDeleteClaim()
			s.Berth("undelete", theClaim, "--yes").Expect(3, refusal, "to zero", "whenScaled")
			if s.api.Calls()["POST eviction"] > 1 || s.volume("pv-"+string(own)).Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
				t.Fatalf("after %v, the volume is %v", s.api.Calls(), s.volume("pv-"+string(own)))
			}
			s.api.Update(set, func() { set.Spec.Replicas = new(int32(0)) })
			s.Berth("undelete", theClaim, "--yes").Expect(0, string(own))
		})
	}
}

func TestAnUndeleteReplacesAClaimThatWasAppliedFromAnExport(t *testing.T) {
	s := newStatefulSet(t)
	kept, _ := s.awaitPod()
	s.mu.Lock()
	pv, exported := s.volume("pv-"+string(kept)), s.claim()
	s.api.Update(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	s.api.Delete(s.claim())
	s.api.Delete(kubetest.Pod("shop", "db-0", claimName, ""))
	exported.UID, exported.Spec.VolumeName, exported.Annotations = "again", pv.Name, map[string]string{bindCompleted: "yes"}
	s.api.Put(exported)
	s.bind()
	s.mu.Unlock()
	s.Berth("undelete", theClaim, "--yes").Expect(0, "delete: the present claim")
	if id, _ := s.awaitPod(); id != kept {
		t.Fatalf("the pod has %s", id)
	}
}

func TestATerminatingClaimOfARetainedVolumeGetsItsLabelsBack(t *testing.T) {
	s := newStatefulSet(t)
	own, _ := s.awaitPod()
	pv, claim := s.volume("pv-"+string(own)), s.claim()
	s.api.Update(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	s.api.Update(claim, func() { claim.Labels = map[string]string{"app": "db"} })
	s.beginToDeleteClaim()
	s.Berth("undelete", theClaim, "--yes").Expect(0)
	if claim = s.claim(); !s.api.Get(claim) || claim.Labels["app"] != "db" || s.volume(pv.Name).Annotations["berth/retained"] != "" {
		t.Fatalf("the claim is %v, on %v", claim, s.volume(pv.Name))
	}
}

func TestAnUndeleteRefusesANewClaimOfAnotherMode(t *testing.T) {
	s := newStatefulSet(t)
	s.loseClaim()
	claim := s.claim()
	s.api.Update(claim, func() { claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })
	s.Berth("undelete", theClaim, "--yes").Expect(3, "volumeMode Block")
}

func TestAnUndeleteIsRefusedBeforeItStopsAPodInVain(t *testing.T) {
	s := newStatefulSet(t)
	_, newer := s.loseClaim()
	job := kubetest.Pod("shop", "backup", claimName, sim.Zone)
	job.Status.Phase = corev1.PodSucceeded
	s.api.Put(job)
	s.Berth("undelete", theClaim, "--yes").Expect(3, "kubectl delete pod --namespace shop backup")
	s.api.Delete(job)

	wal := s.addSecondClaim()
	s.api.Update(wal, func() {
		wal.Spec.PersistentVolumeReclaimPolicy, wal.Spec.ClaimRef.UID, wal.Status.Phase = corev1.PersistentVolumeReclaimRetain, "deleted", corev1.VolumeReleased
	})
	both := kubetest.Pod("shop", "both", claimName, "")
	both.Spec.Volumes = append(both.Spec.Volumes, kubetest.Pod("shop", "both", "wal", "").Spec.Volumes...)
	s.api.Put(both)
	s.Berth("undelete", theClaim, "--yes").Expect(3, "name pvc/shop/wal too")
	s.Berth("delete", theClaim, "--yes").Expect(3, "kubectl delete pvc")
	if id, _ := s.awaitPod(); id != newer {
		t.Fatalf("the pod has %s", id)
	}
}

func TestNoPodIsStoppedWhileItKeepsAVolumeFromGoing(t *testing.T) {
	s := newStatefulSet(t)
	own, _ := s.awaitPod()
	s.addSecondClaim()
	wal, both := s.claim(), kubetest.Pod("shop", "both", claimName, sim.Zone)
	wal.Name, both.Spec.Volumes = "wal", append(both.Spec.Volumes, kubetest.Pod("shop", "both", "wal", "").Spec.Volumes...)
	s.api.Put(both)
	s.api.Update(wal, func() { wal.DeletionTimestamp = new(metav1.Now()) })
	s.Berth("move", theClaim, "--encrypted", "--yes").Expect(3, "shop/wal, which is being deleted")

	s.beginToDeleteClaim()
	policy := func() corev1.PersistentVolumeReclaimPolicy {
		return s.volume("pv-" + string(own)).Spec.PersistentVolumeReclaimPolicy
	}
	if s.Berth("undelete", theClaim, "--dry-run").Expect(3, "without --dry-run"); policy() != corev1.PersistentVolumeReclaimDelete {
		t.Error("a dry run has changed the volume")
	}
	if s.Berth("undelete", theClaim, "--yes").Expect(3, "name pvc/shop/wal"); policy() != corev1.PersistentVolumeReclaimRetain {
		t.Error("a refusal has left the volume at risk")
	}
	if s.volume("wal").Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Error("the claim that was not named is still at risk")
	}
}

func TestAMoveHoldsOnlyTheClaimsThatMove(t *testing.T) {
	s := newStatefulSet(t)
	wal := s.addSecondClaim()
	move := []string{"move", theClaim, "pvc/shop/wal", "--encrypted", "--yes"}
	s.api.Fail("POST eviction", http.StatusTooManyRequests)
	s.Berth(append(move, "--wait=1s")...).Expect(1, "can be used as before")
	if s.api.Get(wal); wal.Annotations["berth/held"] != "" {
		t.Fatalf("the claim that is as asked has %v", wal.Annotations)
	}
	s.api.Fail("POST eviction", 0)
	s.Berth(move...).Expect(0, "already as asked")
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
