//go:build k8s

package k8s

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-ebs/berth/internal/testenv"
)

const soloStarts, soloMoves, atOnce, crowdRounds = 10, 20, 50, 3

// BenchmarkPods times pods under the realistic workload of make bench.
func BenchmarkPods(b *testing.B) {
	nodes := []*node{worker, startSpare(b)}
	testenv.Must(b, nodes[1].awaitPlugin())
	ns, steps := newNamespace(b), watchTimeline(b)
	ns.sim("set", "seed=1", "latency=50ms", "throttle=true", "create=2s", "attach=1.5s", "detach=4s", "sigma=0.4", "read-lag=500ms", "flicker=true")
	b.Cleanup(func() { ns.sim("set", "--quick"); ns.kubectl("uncordon", nodes[0].name, nodes[1].name) })
	useNode := func(i int) {
		ns.kubectl("cordon", nodes[(i+1)%2].name)
		ns.kubectl("uncordon", nodes[i%2].name)
	}
	start := func(name string, replicas int) []float64 {
		return ns.timePods(steps.client, name, replicas, func() { ns.apply("testdata/timed.yaml", "NAME", name, "REPLICAS", strconv.Itoa(replicas)) })
	}
	move := func(name string, replicas, to int) []float64 {
		useNode(to)
		return ns.timePods(steps.client, name, replicas, func() { ns.kubectl("delete", "pods", "--selector=app="+name, "--wait=false") })
	}
	// Both drivers get the same points of the kubelet's period, evenly spread. At random points, that wait would hide the difference between them.
	inTurn := func(b *testing.B, name string, rounds int, waitsFor func(int) *node, round func(int) []float64) {
		var whole, untilAttached []float64
		for i := range rounds {
			steps.awaitPhase(waitsFor(i), (float64(i)+0.5)/float64(rounds))
			began := time.Now()
			whole = append(whole, round(i)...)
			untilAttached = append(untilAttached, steps.attachedSince(steps.detachOr(began)))
		}
		reportTimes(b, name, whole)
		reportTimes(b, name+"-until-attached", untilAttached)
	}

	useNode(0)
	start("first", 1) // so that the key is in use
	b.Run("one", func(b *testing.B) {
		inTurn(b, "start", soloStarts, func(int) *node { return nodes[0] }, func(i int) []float64 { return start(fmt.Sprint("solo-", i), 1) })
		inTurn(b, "move", soloMoves, func(i int) *node { return nodes[i%2] }, func(i int) []float64 { return move("first", 1, i+1) })
	})
	b.Run("fifty", func(b *testing.B) {
		var starts, attaches, moves []float64
		for i := range crowdRounds {
			ns.stopPods()
			useNode(0)
			name, phase := fmt.Sprint("many-", i), (float64(i)+0.5)/crowdRounds
			steps.awaitPhase(nodes[0], phase)
			began := time.Now()
			starts, attaches = append(starts, start(name, atOnce)...), append(attaches, steps.attachedSince(began))
			steps.awaitPhase(nodes[0], phase)
			moves = append(moves, move(name, atOnce, 1)...)
		}
		reportTimes(b, "start", starts)
		reportTimes(b, "start-until-all-attached", attaches)
		reportTimes(b, "move", moves)
	})
}

// timePods returns the seconds from the beginning of a change until each new pod of an application runs.
func (ns namespace) timePods(client kubernetes.Interface, app string, count int, change func()) (seconds []float64) {
	ns.Helper()
	pods, options := client.CoreV1().Pods(ns.name), metav1.ListOptions{LabelSelector: "app=" + app}
	before, err := pods.List(ns.Context(), options)
	testenv.Must(ns, err)
	options.ResourceVersion, options.TimeoutSeconds = before.ResourceVersion, new(int64(2*waitLimit.Seconds()))
	changes, err := pods.Watch(ns.Context(), options)
	testenv.Must(ns, err)
	defer changes.Stop()
	seen, began := before.Items, time.Now()
	change()
	for event := range changes.ResultChan() {
		pod, isPod := event.Object.(*corev1.Pod)
		if !isPod || pod.Status.Phase != corev1.PodRunning || slices.ContainsFunc(seen, func(other corev1.Pod) bool { return other.UID == pod.UID }) {
			continue
		}
		if seen, seconds = append(seen, *pod), append(seconds, time.Since(began).Seconds()); len(seconds) == count {
			return seconds
		}
	}
	ns.Fatalf("only %d of %d pods run", len(seconds), count)
	return nil
}

func reportTimes(b *testing.B, name string, seconds []float64) {
	b.Helper()
	fmt.Printf("%s: %.1f\n", name, seconds)
	sum := 0.0
	for _, each := range seconds {
		sum += each
	}
	slices.Sort(seconds)
	b.ReportMetric(sum/float64(len(seconds)), "s/"+name+"-mean")
	b.ReportMetric((seconds[(len(seconds)-1)/2]+seconds[len(seconds)/2])/2, "s/"+name+"-median")
	b.ReportMetric(slices.Max(seconds), "s/"+name+"-slowest")
}
