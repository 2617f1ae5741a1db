package cli

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// A statefulSet stands in for Kubernetes' controllers, scheduler and attacher, for one pod and its claim. test/k8s has the real ones.
type statefulSet struct {
	testenv.Shell
	api *kubetest.Server
	// attached is the volume that the pod has, and the node.
	attached volume.ID
	node     string
	// instances are by zone, which is also each node's name.
	instances map[string]string
	// isSlow keeps a new claim Pending until something names its volume.
	isSlow bool
	mu     sync.Mutex
}

const (
	secondZone    = sim.Region + "b"
	claimName     = "data-db-0"
	theClaim      = "pvc/shop/" + claimName
	bindCompleted = "pv.kubernetes.io/bind-completed"
)

func newStatefulSet(t *testing.T) *statefulSet {
	sh := quickShell(t)
	s := &statefulSet{api: kubetest.New(t), instances: map[string]string{}}
	s.Shell = sh.Keeping("KUBECONFIG=" + s.api.Kubeconfig())
	for _, zone := range []string{sim.Zone, secondZone} {
		s.instances[zone] = sh.Add(sim.InstanceSpec{Zone: zone})
		node := kubetest.Node(zone, volume.InstanceID(s.instances[zone]))
		node.Labels[corev1.LabelTopologyZone] = zone
		s.api.Put(node)
	}
	s.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for pause.For(t.Context(), 30*time.Millisecond) == nil {
			s.mu.Lock()
			s.bind()
			s.run()
			s.mu.Unlock()
		}
	})
	s.awaitPod()
	return s
}

func (s *statefulSet) claim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: claimName}}
}

func (s *statefulSet) volume(name string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.api.Get(pv)
	return pv
}

// addSecondClaim makes an encrypted one, which the stand-in leaves alone.
func (s *statefulSet) addSecondClaim() *corev1.PersistentVolume {
	spec := testenv.Spec("wal", 1)
	spec.Encrypted = true
	pv, claim := kubetest.Bound(testenv.Value(s.Client(s.Self).Create(context.Background(), spec)).ID, "shop", "wal", 1)
	pv.Name, claim.Spec.VolumeName = "wal", "wal"
	s.api.Put(pv)
	s.api.Put(claim)
	return pv
}

// bind does as the PersistentVolume controller and the provisioner.
func (s *statefulSet) bind() {
	claim := s.claim()
	exists, bound := s.api.Get(claim), ""
	for _, name := range slices.DeleteFunc(s.api.Names("persistentvolumes"), func(name string) bool { return name == "wal" }) {
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
		s.api.Update(pv, func() {
			pv.Finalizers = []string{"kubernetes.io/pv-protection"}
			switch ref := pv.Spec.ClaimRef; {
			case exists && (ref.UID == claim.UID || ref.UID == "" && claim.DeletionTimestamp == nil && claim.Annotations[bindCompleted] == "" && (claim.Spec.VolumeName == name || claim.Spec.VolumeName == "" && !s.isSlow)):
				ref.UID, pv.Status.Phase, bound = claim.UID, corev1.VolumeBound, name
			case ref.UID == "":
				pv.Status.Phase = corev1.VolumeAvailable
			default:
				pv.Status.Phase = corev1.VolumeReleased
			}
		})
	}
	if exists && bound == "" && claim.Spec.VolumeName == "" && !s.isSlow {
		v := testenv.Value(s.Client(s.Self).Create(context.Background(), testenv.Spec(string(claim.UID), 1)))
		pv, _ := kubetest.Bound(v.ID, "shop", claimName, 1)
		pv.Spec.ClaimRef.UID, pv.Labels = claim.UID, map[string]string{corev1.LabelTopologyZone: sim.Zone}
		s.api.Put(pv)
	}
	updated := s.claim()
	s.api.Update(updated, func() {
		if updated.UID == claim.UID {
			updated.Finalizers, updated.Spec.VolumeName = []string{"kubernetes.io/pvc-protection"}, cmp.Or(bound, claim.Spec.VolumeName)
			updated.Status.Phase = map[bool]corev1.PersistentVolumeClaimPhase{true: corev1.ClaimBound, false: corev1.ClaimLost}[bound != ""]
			if bound == "" && claim.DeletionTimestamp == nil && claim.Annotations[bindCompleted] == "" && (claim.Status.Phase == "" || claim.Status.Phase == corev1.ClaimPending) {
				updated.Status.Phase = corev1.ClaimPending
			}
		}
	})
}

// run takes one step towards a running pod.
func (s *statefulSet) run() {
	ctx, pod, claim := context.Background(), kubetest.Pod("shop", "db-0", claimName, ""), s.claim()
	hasPod, hasClaim := slices.Contains(s.api.Names("pods"), pod.Name), s.api.Get(claim)
	pv := s.volume(claim.Spec.VolumeName)
	switch zone := pv.Labels[corev1.LabelTopologyZone]; {
	case !hasPod && s.attached != "":
		s.Must(s.Client(s.Self).Detach(ctx, ebs.DetachRequest{Volume: s.attached, Instance: volume.InstanceID(s.instances[s.node])}))
		s.api.Delete(kubetest.Attachment(s.attached, s.node))
		s.attached = ""
	case claim.DeletionTimestamp != nil && s.attached == "":
		s.api.Delete(claim)
	case !hasClaim:
		claim.UID = pod.UID
		s.api.Put(claim)
	case !hasPod:
		s.api.Put(pod)
	case s.attached == "" && claim.Status.Phase == corev1.ClaimBound && s.instances[zone] != "":
		s.attached, s.node = volume.ID(pv.Spec.CSI.VolumeHandle), zone
		attached := testenv.Value(s.Client(s.Self).Attach(ctx, ebs.AttachRequest{Volume: s.attached, Instance: volume.InstanceID(s.instances[zone])}))
		if attached.Volume.IsRetired() || attached.Volume.IsPending() {
			s.T.Errorf("a pod got %+v", attached.Volume)
		}
		attachment := kubetest.Attachment(s.attached, zone)
		attachment.Spec.Source.PersistentVolumeName = &pv.Name
		s.api.Put(attachment)
		s.api.Put(kubetest.Pod("shop", "db-0", claimName, zone))
	}
}

// awaitPod returns the pod's volume and zone.
func (s *statefulSet) awaitPod() (id volume.ID, zone string) {
	s.T.Helper()
	for deadline := time.Now().Add(time.Minute); id == ""; time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.T.Fatal("the pod has not started")
		}
		s.mu.Lock()
		if slices.Contains(s.api.Names("pods"), "db-0") {
			id, zone = s.attached, s.node
		}
		s.mu.Unlock()
	}
	return id, zone
}

// runUntilWrite kills a command just as its nth write reaches the API server. It reports false if the command has succeeded with fewer.
func (s *statefulSet) runUntilWrite(n int32, args ...string) bool {
	var writes atomic.Int32
	cmd := s.Command(args...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	started := make(chan struct{})
	for _, request := range []string{"PATCH persistentvolumes", "DELETE persistentvolumes", "POST persistentvolumes", "POST configmaps", "DELETE configmaps", "POST eviction", "DELETE persistentvolumeclaims", "PATCH persistentvolumeclaims"} {
		s.api.Before(request, func() {
			if <-started; writes.Add(1) == n {
				_ = cmd.Process.Kill() // it is waiting for the answer
			}
		})
		defer s.api.Before(request, nil)
	}
	s.Must(cmd.Start())
	close(started)
	if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() {
		s.T.Fatalf("%v: %s", err, &output)
	}
	return !cmd.ProcessState.Exited()
}
