//go:build k8s

package k8s

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/testenv"
)

const (
	outOfService   = `.spec.taints[?(@.key=="node.kubernetes.io/out-of-service")].value`
	readyCondition = `.status.conditions[?(@.type=="Ready")].status`
	// moveLimit is the time in which a terminated instance's pod must run on another node.
	moveLimit = 30 * time.Second
)

// The cloud controller deletes a terminated instance's Node, sooner or later.
func TestTerminatedPodMoves(t *testing.T) {
	for _, c := range []struct {
		name              string
		notReady, deleted bool
	}{
		{"node-not-ready", true, false},
		{"node-deleted", false, true},
		{"node-not-ready-then-deleted", true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			ns, spare := startOnSpare(t)
			testenv.Must(ns, spare.powerOff())
			testenv.Must(ns, spare.instance.change("terminate"))
			if c.notReady {
				ns.awaitField("node/spare", readyCondition, "Unknown")
			} else if ns.get("node/spare", readyCondition) != "True" {
				t.Fatal("the node has already turned not ready")
			}
			began := time.Now()
			if c.deleted {
				ns.kubectl("delete", "node/spare", "--wait=false")
			}
			ns.checkMoved(began, moveLimit)
			if c.deleted {
				ns.eventually("the placeholder's deletion", func() bool { return ns.kubectl("get", "node/spare", "--ignore-not-found") == "" })
			}
		})
	}
}

// Failure case 23.
func TestAStoppedNodesVolumeMovesWithoutTheLongWait(t *testing.T) {
	ns, spare := startOnSpare(t)
	testenv.Must(ns, spare.powerOff())
	testenv.Must(ns, spare.instance.change("stop"))
	ns.awaitField("node/spare", readyCondition, "Unknown")
	ns.checkMoved(time.Now(), 90*time.Second) // Kubernetes deletes the pod in its own time
	if ns.get("node/spare", outOfService) != "berth" {
		t.Error("the node is not tainted")
	}

	testenv.Must(ns, spare.instance.change("start"))
	ns.eventually("the taint's removal", func() bool { return ns.get("node/spare", outOfService) == "" })
}

func TestARunningOrHibernatedInstanceIsNeverTouched(t *testing.T) {
	ns, spare := startOnSpare(t)
	uid := ns.get("pod/journal-0", ".metadata.uid")
	checkUntouched := func(wait time.Duration, state string) {
		t.Helper()
		time.Sleep(wait)
		attachments := ns.volume("data-journal-0").Attachments
		if len(attachments) != 1 || *attachments[0].InstanceId != spare.instance.id || attachments[0].State != "attached" {
			t.Fatalf("%s: the volume's attachments are %+v", state, attachments)
		}
		if got := ns.get("pod/journal-0", ".metadata.uid}{.metadata.deletionTimestamp"); got != uid {
			t.Fatalf("%s: the pod was deleted", state)
		}
		if got := ns.get("volumeattachments", ".items[*].spec.nodeName}{.items[*].metadata.deletionTimestamp"); got != "spare" {
			t.Fatalf("%s: the VolumeAttachments have become %q", state, got)
		}
		if got := ns.kubectl("get", "nodes", "--output=jsonpath={.items[*]"+outOfService+"}"); got != "" {
			t.Fatalf("%s: the node was tainted", state)
		}
	}

	// A stopped instance's node is tainted within 20 s.
	testenv.Must(ns, spare.cutOff())
	ns.awaitField("node/spare", readyCondition, "Unknown")
	checkUntouched(25*time.Second, "running")
	testenv.Must(ns, spare.instance.change("hibernate"))
	checkUntouched(25*time.Second, "hibernated")

	// Berth looks every 3 s. Kubernetes itself deletes the pods of a Node that has been gone for 40 s.
	ns.sim("set", "instance-change=0s")
	ns.kubectl("delete", "node/spare")
	checkUntouched(10*time.Second, "hibernated, with no Node")
	testenv.Must(ns, spare.instance.change("start"))
	checkUntouched(10*time.Second, "running, with no Node")

	// So it was only the instance's state that held Berth back.
	testenv.Must(ns, spare.powerOff())
	testenv.Must(ns, spare.instance.change("terminate"))
	ns.checkMoved(time.Now(), moveLimit)
}

// A new instance may have its predecessor's name. Its kubelet registers only once, so it must not take a Node that is about to be deleted.
func TestAKubeletWaitsUntilThePlaceholderIsGone(t *testing.T) {
	ns := newNamespace(t)
	cluster, err := kube.New(kube.Config{Kubeconfig: os.Getenv("KUBECONFIG")})
	testenv.Must(ns, err)
	testenv.Must(ns, controllerManager.Process.Signal(syscall.SIGSTOP)) // and so the garbage collector
	resume := func() { testenv.Must(ns, controllerManager.Process.Signal(syscall.SIGCONT)) }
	defer resume()
	testenv.Must(ns, cluster.ClearVolumesInUse(t.Context(), "spare"))

	const kubeletLog = "/var/log/spare/kubelet.log"
	earlier, _ := os.ReadFile(kubeletLog) // there is none before the first spare
	spare := startSpare(t)
	ns.eventually("the kubelet to find the placeholder", func() bool {
		text, err := os.ReadFile(kubeletLog)
		return err == nil && strings.Contains(string(text[len(earlier):]), "Node was previously registered")
	})
	resume()

	ns.eventually("the kubelet's own Node", func() bool {
		return strings.HasSuffix(ns.kubectl("get", "node/spare", "--ignore-not-found", "--output=jsonpath={.spec.providerID}"), spare.instance.id)
	})
	testenv.Must(ns, spare.awaitPlugin())
}

// startOnSpare runs the example StatefulSet on a second node, and then gives EC2 its realistic delays.
func startOnSpare(t *testing.T) (namespace, *node) {
	t.Helper()
	ns, spare := newNamespace(t), startSpare(t)
	testenv.Must(ns, spare.awaitPlugin())
	ns.kubectl("cordon", worker.name)
	defer ns.kubectl("uncordon", worker.name)
	ns.apply(examples + "statefulset.yaml")
	ns.awaitOutput("journal-0", "test -s /data/starts; echo kept > /data/file; sync /data/file /data", "")
	// Until the kubelet reports this, Kubernetes would detach the volume unaided.
	ns.eventually("the volume to be in use", func() bool { return ns.get("node/spare", ".status.volumesInUse") != "" })
	ns.sim("set", "--realistic")
	t.Cleanup(func() { ns.sim("set", "--quick") })
	return ns, spare
}

// checkMoved waits until the StatefulSet's pod is ready on the worker, with its data.
func (ns namespace) checkMoved(began time.Time, limit time.Duration) {
	ns.Helper()
	ns.eventually("the pod to move", func() bool {
		return ns.kubectl("get", "pod/journal-0", "--ignore-not-found", "--output=jsonpath={.spec.nodeName} {"+readyCondition+"}") == worker.name+" True"
	})
	took := time.Since(began).Round(100 * time.Millisecond)
	if ns.Logf("the pod moved in %s", took); took > limit {
		ns.Errorf("that is over %s", limit)
	}
	ns.awaitOutput("journal-0", "cat /data/file; wc -l < /data/starts", "kept\n2")
}
