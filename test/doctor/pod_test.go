package doctor

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// podStory has the pod shop/db-0, whose claim data is bound to a volume in the zone of node-a.
type podStory struct {
	doctorShell
	api *kubetest.Server
	id  string
	pv  *corev1.PersistentVolume
}

func newPodStory(t *testing.T) podStory {
	sh, api := cloudShell(t), kubetest.New(t)
	s := podStory{doctorShell: sh.with("KUBECONFIG=" + api.Kubeconfig()), api: api, id: sh.provision("data", "prod")}
	s.pv = kubetest.PersistentVolume(volume.ID(s.id), "shop", "data")
	api.Put(s.pv)
	api.Put(kubetest.Node("node-a", sh.InstanceID(sh.Self)))
	s.claimIs("Bound", s.pv.Name)
	return s
}

func (s podStory) claimIs(phase, pv string) {
	s.api.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data, uid: uid-data}, spec: {volumeName: %q}, status: {phase: %s}}`, pv, phase))
}

func putPod(api *kubetest.Server, name, claim, node, status string) {
	api.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, uid: uid-%[1]s, creationTimestamp: %q},
  spec: {nodeName: %q, volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}, status: %s}`, name, ago(time.Hour), node, claim, status))
}

func (s podStory) unscheduled(why string) {
	putPod(s.api, "db-0", "data", "", fmt.Sprintf(`{phase: Pending, conditions: [{type: PodScheduled, status: "False", message: %q}]}`, why))
}

func (s podStory) waitsOnNode(reason, message string) {
	putPod(s.api, "db-0", "data", "node-a", fmt.Sprintf(`{phase: Pending, containerStatuses: [{state: {waiting: {reason: %s, message: %q}}}]}`, reason, message))
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

func putEvent(api *kubetest.Server, kind, name string, age time.Duration, eventType, reason, message string) {
	api.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {namespace: shop, name: %s.%d}, involvedObject: {kind: %s, uid: uid-%[1]s},
  lastTimestamp: %[4]q, type: %s, reason: %s, message: %q}`, name, age, kind, ago(age), eventType, reason, message))
}

func (s podStory) podEvent(age time.Duration, reason, message string) {
	putEvent(s.api, "Pod", "db-0", age, "Warning", reason, message)
}

// blocked expects one finding, which mentions the words somewhere.
func (s podStory) blocked(kind, id string, words ...string) {
	s.T.Helper()
	found := s.finds(kind, id, "pod/shop/db-0")
	testenv.Mentions(s.T, lines(slices.Concat([]string{found.Summary, found.Remedy}, found.Evidence, found.Commands)), words...)
}

func TestAPodWhoseClaimIsNotBoundIsAFinding(t *testing.T) {
	s := newPodStory(t)
	s.unscheduled("pod has unbound immediate PersistentVolumeClaims")
	s.claimIs("Pending", "")
	putEvent(s.api, "PersistentVolumeClaim", "data", time.Minute, "Warning", "ProvisioningFailed", "the key is disabled")
	putEvent(s.api, "PersistentVolumeClaim", "data", time.Second, "Normal", "ExternalProvisioning", "waiting")
	s.blocked("pending-claim", "", "its claim data is Pending", "the key is disabled", "describe pvc data")

	s.claimIs("Lost", "pv-gone")
	s.blocked("lost-claim", "", "pv-gone")
	s.claimIs("Lost", s.pv.Name)
	s.Berth("doctor", "pvc/shop/data").Expect(1, "lost-claim", "undelete pvc/shop/data")

	s.api.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data, deletionTimestamp: %q}, spec: {volumeName: %s}}`, ago(0), s.pv.Name))
	s.blocked("missing-claim", s.id, "is being deleted")

	putPod(s.api, "db-0", "absent", "", "{phase: Pending}")
	s.blocked("missing-claim", "", "its claim absent does not exist", "berth undelete pvc/shop/absent")
}

func TestAPodWhoseVolumesZoneHasNoNodeIsAFinding(t *testing.T) {
	s := newPodStory(t)
	s.unscheduled("1 node(s) were unschedulable")
	s.api.Put(kubetest.Node("node-a", s.InstanceID(s.Self), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}))
	s.blocked("no-node", s.id, "is in us-east-1a", "kubectl get nodes")

	s.api.Put(kubetest.Node("node-a", s.InstanceID(s.Self)))
	s.pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "topology.ebs.csi.aws.com/zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"us-east-1b"}}},
	}}}}
	s.api.Put(s.pv)
	s.blocked("no-node", s.id, "is in us-east-1b", "berth move pvc/shop/data --zone us-east-1a")
}

func TestAPodThatBerthHoldsIsToldHowTheHoldEnds(t *testing.T) {
	s := newPodStory(t)
	s.unscheduled("1 node(s) had no available volume zone")
	for hold, remedy := range map[string]string{`{"for": "replace"}`: "berth restore of pvc/shop/data again", `{"for": "restart"}`: "within five minutes", `{`: "for: replace"} {
		s.pv.Annotations = map[string]string{"berth/held": hold}
		s.api.Put(s.pv)
		s.blocked("held-volume", s.id, remedy, "berth move pvc/shop/data --abort")
	}
}

func TestTheSchedulersReasonIsAFindingOnlyIfItIsAVolume(t *testing.T) {
	s := newPodStory(t)
	s.unscheduled("1 node(s) exceed max volume count")
	s.blocked("unschedulable-pod", "", "max volume count")
	s.unscheduled("1 Insufficient cpu")
	s.Berth("doctor", "pod/shop/db-0").Expect(0, "Insufficient cpu", "as far as could be checked")
}

func TestAPodOnANodeIsFollowedFromItsAttachToItsStart(t *testing.T) {
	s := newPodStory(t)
	named := fmt.Sprintf(" for volume %q : ", s.pv.Name)
	s.waitsOnNode("ContainerCreating", "")
	s.blocked("waiting-pod", "", "node-a")

	s.podEvent(9*time.Minute, "FailedAttachVolume", "AttachVolume.Attach failed"+named+"no slot is left")
	s.podEvent(8*time.Minute, "FailedMount", "Unable to attach or mount volumes: timed out")
	s.blocked("failed-attach", s.id, "no slot is left")

	s.podEvent(7*time.Minute, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded"+named)
	s.podEvent(6*time.Minute, "FailedMount", "MountVolume.MountDevice failed"+named+"refused to format \x1b[2J")
	s.blocked("failed-mount", s.id, "its claim data cannot be mounted on node-a", "refused to format")
	if text := s.Berth("doctor", "pod/shop/db-0").Expect(1).Stdout; strings.Contains(text, "No findings") || strings.Contains(text, "\x1b") {
		t.Errorf("it printed %q", text)
	}

	s.api.Fail("GET events", http.StatusForbidden)
	s.blocked("waiting-pod", "")
	s.api.Fail("GET events", 0)

	s.podEvent(5*time.Minute, "Pulling", "Pulling image")
	s.healthy("pod/shop/db-0")
	s.waitsOnNode("CreateContainerConfigError", `failed to prepare subPath for volumeMount "v"`)
	s.blocked("failed-mount", "", "subPath")
}

func TestAnOldMountFailureCountsOnlyWhileThePodHasNoSandbox(t *testing.T) {
	s := newPodStory(t)
	s.podEvent(time.Minute, "FailedMount", fmt.Sprintf("MountVolume.MountDevice failed for volume %q", s.pv.Name))
	s.waitsOnNode("ImagePullBackOff", "")
	s.healthy("pod/shop/db-0")
	putPod(s.api, "db-0", "data", "node-a", `{phase: Running, conditions: [{type: PodReadyToStartContainers, status: "True"}]}`)
	s.healthy("pod/shop/db-0")
	putPod(s.api, "db-0", "data", "node-a", `{phase: Running, conditions: [{type: PodReadyToStartContainers, status: "False"}]}`)
	s.blocked("failed-mount", s.id)
}

func TestAPodThatGoesFromOneCauseToAnotherIsNotTakenToBeCured(t *testing.T) {
	s := newPodStory(t)
	s.unscheduled("")
	s.claimIs("Pending", "")
	s.api.Before("GET events", func() { // which the first pass reads last
		s.claimIs("Bound", s.pv.Name)
		s.waitsOnNode("ContainerCreating", "")
	})
	s.blocked("waiting-pod", "")
}
