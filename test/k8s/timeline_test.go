//go:build k8s

package k8s

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ebs/berth/internal/testenv"
)

// statusPeriod is the mean time between a kubelet's reports of the volumes that it uses: 10 s, and up to 4% of jitter. A mount and a detach each wait for one.
const statusPeriod = 10200 * time.Millisecond

// A timeline has when each step of a pod's start or move was last seen.
type timeline struct {
	client kubernetes.Interface

	mu                      sync.Mutex
	reported                map[string]time.Time // by node
	detachAsked, attachDone time.Time
}

func watchTimeline(tb testing.TB) *timeline {
	tb.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	testenv.Must(tb, err)
	l := &timeline{client: kubernetes.NewForConfigOrDie(config), reported: map[string]time.Time{}}
	onUpdate(tb, l, l.client.CoreV1().RESTClient(), "nodes", func(old, now *corev1.Node) {
		if !slices.Equal(old.Status.VolumesInUse, now.Status.VolumesInUse) {
			l.reported[now.Name] = time.Now()
		}
	})
	onUpdate(tb, l, l.client.StorageV1().RESTClient(), "volumeattachments", func(old, now *storagev1.VolumeAttachment) {
		if old.DeletionTimestamp == nil && now.DeletionTimestamp != nil {
			l.detachAsked = time.Now()
		} else if !old.Status.Attached && now.Status.Attached {
			l.attachDone = time.Now()
		}
	})
	return l
}

func onUpdate[T runtime.Object](tb testing.TB, l *timeline, api cache.Getter, resource string, note func(old, now T)) {
	var kind T
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api, resource, "", fields.Everything()),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, now any) {
			l.mu.Lock()
			defer l.mu.Unlock()
			note(old.(T), now.(T))
		}},
	})
	go informer.RunWithContext(tb.Context())
	cache.WaitForCacheSync(tb.Context().Done(), informer.HasSynced)
}

// awaitPhase sleeps until that fraction of the period has passed since one of the node's reports.
func (l *timeline) awaitPhase(n *node, fraction float64) {
	l.mu.Lock()
	at := l.reported[n.name].Add(time.Duration(fraction * float64(statusPeriod)))
	l.mu.Unlock()
	time.Sleep((time.Until(at)%statusPeriod + statusPeriod) % statusPeriod)
}

// attachedSince returns the seconds until the last attach.
func (l *timeline) attachedSince(began time.Time) float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.attachDone.Sub(began).Seconds()
}

// detachOr returns when a change led to a request for a detach or, if it led to none, its beginning.
func (l *timeline) detachOr(began time.Time) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.detachAsked.After(began) {
		return l.detachAsked
	}
	return began
}
