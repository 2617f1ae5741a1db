package sweep_test

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/controllers/autogrow"
	"github.com/berth-ebs/berth/internal/controllers/keeper"
	"github.com/berth-ebs/berth/internal/controllers/labeltags"
	"github.com/berth-ebs/berth/internal/controllers/restarter"
	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

// These tests run all the controllers of claims together, as a leader does, in fake time.

type pairs = map[string]string

var labelKeys = volume.LabelKeys{Claim: []string{"app"}, Namespace: []string{"team"}}

type cluster struct {
	*testenv.World
	api  *kubetest.Server
	ec2  *ebs.Client
	stop func()

	mu    sync.Mutex
	usage map[kube.Claim]volume.Usage
}

func play(t *testing.T, story func(*testing.T, *cluster)) {
	testenv.Play(t, sim.Settings{}, func(t *testing.T, w *testenv.World) {
		c := &cluster{World: w, api: kubetest.New(t), ec2: w.Client(sim.Local), stop: func() {}, usage: map[kube.Claim]volume.Usage{}}
		node := kubetest.Node("a", "i-1")
		node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "kubernetes.io/csi/ebs.csi.aws.com^vol-0123456789abcdef0"}}
		c.api.Put(node)
		c.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
		c.setClass(nil)
		c.restart()
		t.Cleanup(func() { c.stop() })
		story(t, c)
	})
}

// restart starts controllers that remember nothing.
func (c *cluster) restart() {
	c.stop()
	ctx, end := context.WithCancel(c.T.Context())
	api, log := c.api.Client(), slog.New(slog.DiscardHandler)
	cache := api.NewCache(kube.CacheConfig{Claims: true, Nodes: true, DeadMounts: true, Labels: labelKeys})
	env := sweep.Env{Cluster: api, Cache: cache, Events: api.NewRecorder(ctx, ""), Health: volumehealth.Controller{Metrics: &volumehealth.Metrics{}, Log: log}, Log: log}
	cloud := provision.New(c.Client(sim.Local))
	var running sync.WaitGroup
	for _, run := range []func(){
		func() { cache.Run(ctx) },
		func() { env.CheckAnnotations(ctx, annotation.Controllers{Grow: true, Keep: true, Restart: true}) },
		func() { autogrow.Run(ctx, env, autogrow.Config{Measure: c.measure, Interval: 30 * time.Second}) },
		func() { keeper.Run(ctx, env) },
		func() { restarter.Run(ctx, env) },
		func() { labeltags.Run(ctx, env, cloud, labelKeys) },
	} {
		running.Go(run)
		time.Sleep(time.Millisecond) // an Event is named after its time, so two need different ones
	}
	c.stop = func() {
		end()
		running.Wait()
	}
}

func (c *cluster) measure(context.Context, kube.Node) (map[kube.Claim]volume.Usage, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.usage), nil
}

func (c *cluster) setClass(annotations pairs) {
	c.api.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gp3", Annotations: annotations}})
}

func settle() { time.Sleep(time.Minute) }

// A claim has 100 GiB at first.
type claim struct {
	*cluster
	name string
	id   volume.ID
}

func (c *cluster) bind(name string, annotations pairs) claim {
	v := testenv.Value(c.ec2.Create(c.T.Context(), testenv.Spec(name, 100)))
	pv, pvc := kubetest.Bound(v.ID, "shop", name, v.Size)
	pv.Spec.StorageClassName, pvc.Annotations = "gp3", annotations
	c.api.Put(pvc)
	c.api.Put(pv)
	return claim{c, name, v.ID}
}

func (c claim) change(change func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: c.name}}
	c.api.Update(pvc, func() { change(pvc) })
	return pvc
}

func (c claim) changeVolume(change func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + string(c.id)}}
	c.api.Update(pv, func() { change(pv) })
	return pv
}

func (c claim) pv() *corev1.PersistentVolume {
	return c.changeVolume(func(*corev1.PersistentVolume) {})
}

func (c claim) annotate(key, value string) {
	c.change(func(pvc *corev1.PersistentVolumeClaim) { metav1.SetMetaDataAnnotation(&pvc.ObjectMeta, key, value) })
	settle()
}

// told returns the messages of the claim's Events with a reason.
func (c claim) told(reason string) (messages string) {
	for _, event := range c.api.Events() {
		if event.InvolvedObject.Name == c.name && event.Reason == reason {
			messages += event.Message + "\n"
		}
	}
	return messages
}
