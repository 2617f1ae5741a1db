package kubetest

import (
	"encoding/json"
	"maps"
	"path"
	"slices"

	"crypto/rand"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

func (s *Server) pathOf(o metav1.Object) string {
	switch o.(type) {
	case *corev1.Node:
		return "/api/v1/nodes/" + o.GetName()
	case *corev1.PersistentVolume:
		return "/api/v1/persistentvolumes/" + o.GetName()
	case *corev1.PersistentVolumeClaim:
		return "/api/v1/namespaces/" + o.GetNamespace() + "/persistentvolumeclaims/" + o.GetName()
	case *corev1.Namespace:
		return "/api/v1/namespaces/" + o.GetName()
	case *corev1.Event:
		return "/api/v1/namespaces/" + o.GetNamespace() + "/events/" + o.GetName()
	case *storagev1.StorageClass:
		return "/apis/storage.k8s.io/v1/storageclasses/" + o.GetName()
	case *corev1.Pod:
		return "/api/v1/namespaces/" + o.GetNamespace() + "/pods/" + o.GetName()
	case *appsv1.StatefulSet:
		return "/apis/apps/v1/namespaces/" + o.GetNamespace() + "/statefulsets/" + o.GetName()
	case *storagev1.CSINode:
		return "/apis/storage.k8s.io/v1/csinodes/" + o.GetName()
	case *storagev1.VolumeAttachment:
		return "/apis/storage.k8s.io/v1/volumeattachments/" + o.GetName()
	case *coordinationv1.Lease:
		return "/apis/coordination.k8s.io/v1/namespaces/" + o.GetNamespace() + "/leases/" + o.GetName()
	}
	s.t.Errorf("the server does not keep %T", o)
	return ""
}

func (s *Server) convert(from, to any) {
	if err := json.Unmarshal(s.encode(from), to); err != nil {
		s.t.Error(err)
	}
}

// Put creates or replaces an object.
func (s *Server) Put(o metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var plain object
	s.convert(o, &plain)
	s.store(s.pathOf(o), plain)
}

// Delete removes an object.
func (s *Server) Delete(o metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(s.pathOf(o))
}

// Update is [Server.Get], a change and [Server.Put] with no write between them. It does nothing unless the object exists and changes.
func (s *Server) Update(o metav1.Object, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored := s.objects[s.pathOf(o)]; stored != nil {
		s.convert(stored, o)
		before := string(s.encode(o))
		if change(); string(s.encode(o)) != before {
			var plain object
			s.convert(o, &plain)
			s.store(s.pathOf(o), plain)
		}
	}
}

// Names returns those of the objects of a kind, such as configmaps.
func (s *Server) Names(resource string) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range slices.Sorted(maps.Keys(s.objects)) {
		if path.Base(path.Dir(at)) == resource {
			names = append(names, path.Base(at))
		}
	}
	return names
}

// Get fills in an object from the stored one of the same name, and reports whether there is one.
func (s *Server) Get(o metav1.Object) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, exists := s.objects[s.pathOf(o)]
	s.convert(stored, o)
	return exists
}

// Node returns a copy of a stored Node.
func (s *Server) Node(name string) *corev1.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.convert(s.objects[s.pathOf(node)], node)
	return node
}

// Events returns all Events, by namespace and then oldest first.
func (s *Server) Events() []corev1.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	var events []corev1.Event
	for _, at := range slices.Sorted(maps.Keys(s.objects)) {
		if path.Base(path.Dir(at)) == "events" {
			var event corev1.Event
			s.convert(s.objects[at], &event)
			events = append(events, event)
		}
	}
	return events
}

// Node makes a ready m5.large node in us-east-1a.
func Node(name string, instance volume.InstanceID, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelInstanceTypeStable: "m5.large", corev1.LabelTopologyRegion: "us-east-1", corev1.LabelTopologyZone: "us-east-1a",
		}},
		Spec:   corev1.NodeSpec{ProviderID: "aws:///us-east-1a/" + string(instance), Taints: taints},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// Heartbeat makes a node's Lease, renewed just now.
func Heartbeat(node string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	}
}

// PersistentVolume makes one that is bound to a claim.
func PersistentVolume(id volume.ID, namespace, claim string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + string(id)}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: volume.CSIDriver, VolumeHandle: string(id)}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: claim, UID: types.UID("uid-" + claim)}
	pv.Status.Phase = corev1.VolumeBound
	return pv
}

// Bound makes such a PersistentVolume as the provisioner would, and its claim.
func Bound(id volume.ID, namespace, name string, size volume.GiB) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	pv, storage := PersistentVolume(id, namespace, name), corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(int64(size.Bytes()), resource.BinarySI)}
	pv.UID, pv.Spec.Capacity, pv.Spec.PersistentVolumeReclaimPolicy = types.UID("uid-"+id), storage, corev1.PersistentVolumeReclaimDelete
	return pv, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: pv.Spec.ClaimRef.UID},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: pv.Name, Resources: corev1.VolumeResourceRequirements{Requests: storage}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: storage.DeepCopy()},
	}
}

// Pod makes a StatefulSet's pod that uses a claim. It runs on the node, or is Pending if that is empty.
func Pod(namespace, name, claim, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(rand.Text()), CreationTimestamp: metav1.Now(),
		OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", Controller: new(true)}},
	}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	if pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning; node == "" {
		pod.Status.Phase = corev1.PodPending
	}
	return pod
}

// Attachment makes the VolumeAttachment of such a PersistentVolume.
func Attachment(id volume.ID, node string) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: kube.AttachmentName(id, node)},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: volume.CSIDriver, NodeName: node,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pv-" + string(id))},
		},
		Status: storagev1.VolumeAttachmentStatus{Attached: true},
	}
}

// CSINode makes a node's registration of the driver. A nil limit is not yet known.
func CSINode(node string, limit *int32) *storagev1.CSINode {
	return &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
			{Name: volume.CSIDriver, Allocatable: &storagev1.VolumeNodeResources{Count: limit}},
		}},
	}
}
