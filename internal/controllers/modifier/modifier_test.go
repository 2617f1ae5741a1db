package modifier_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/controllers/modifier"
	"github.com/berth-ebs/berth/internal/csi/controller"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

type pairs = map[string]string

// A cluster runs the modifier over the driver's own service.
type cluster struct {
	*testenv.World
	api   *kubetest.Server
	cloud *provision.Cluster
	stop  func()
}

func play(t *testing.T, settings sim.Settings, story func(*cluster)) {
	testenv.Play(t, settings, func(t *testing.T, w *testenv.World) {
		c := &cluster{World: w, api: kubetest.New(t), stop: func() {}}
		for _, request := range []string{"GET persistentvolumes", "PATCH persistentvolumes"} {
			c.api.Before(request, func() { time.Sleep(time.Millisecond) })
		}
		c.lead()
		t.Cleanup(func() { c.stop() })
		story(c)
	})
}

// lead starts a controller that remembers nothing.
func (c *cluster) lead() {
	c.stop()
	c.cloud = testenv.Value(provision.NewCluster(c.Client(sim.Local), ""))
	service := testenv.Value(controller.New(controller.Config{Cloud: c.cloud, MergeWindow: 2 * time.Second}))
	modify := func(ctx context.Context, handle string, parameters pairs, claim provision.ClaimNames, size volume.GiB) (volume.Shape, error) {
		time.Sleep(time.Millisecond) // an Event is named after its time, so two need different ones
		return service.Modify(ctx, handle, parameters, claim, size)
	}
	term, end := context.WithCancel(c.T.Context())
	var running sync.WaitGroup
	running.Go(func() { modifier.Run(term, c.api.Client(), modify, slog.New(slog.DiscardHandler)) })
	c.stop = func() {
		end()
		running.Wait()
	}
}

// bound is a claim with its PersistentVolume and a gp3 volume of 10 GiB.
type bound struct {
	*cluster
	id    volume.ID
	pv    *corev1.PersistentVolume
	claim *corev1.PersistentVolumeClaim
}

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func (c *cluster) bind(name string) bound {
	v, err := c.cloud.Create(c.T.Context(), testenv.Spec(name, 10))
	c.Must(err)
	b := bound{cluster: c, id: v.ID, pv: kubetest.PersistentVolume(v.ID, "shop", name)}
	b.pv.Spec.Capacity = storage("10Gi")
	b.claim = &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: b.pv.Spec.ClaimRef.UID, Annotations: pairs{"team": "a"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: b.pv.Name, Resources: corev1.VolumeResourceRequirements{Requests: storage("10Gi")}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: storage("10Gi")},
	}
	c.api.Put(b.pv)
	c.api.Put(b.claim)
	return b
}

func prefixed(parameters pairs) pairs {
	annotations := pairs{}
	for name, value := range parameters {
		annotations["ebs.csi.aws.com/"+name] = value
	}
	return annotations
}

// annotate also gives the controller time to act.
func (b bound) annotate(parameters pairs) {
	maps.Copy(b.claim.Annotations, prefixed(parameters))
	b.api.Put(b.claim)
	time.Sleep(30 * time.Second)
}

func (b bound) want(shape sim.Shape, modifications int, recorded pairs) {
	b.T.Helper()
	if v, _ := b.Volume(string(b.id)); v.Shape != shape || b.CallCount("ModifyVolume") != modifications {
		b.T.Errorf("%+v after %d modifications, want %+v after %d", v.Shape, b.CallCount("ModifyVolume"), shape, modifications)
	}
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: b.pv.Name}}
	if b.api.Get(pv); !maps.Equal(pv.Annotations, prefixed(recorded)) {
		b.T.Errorf("the PersistentVolume has %v, want %v", pv.Annotations, recorded)
	}
}

func (c *cluster) reasons() (reasons []string) {
	for _, event := range c.api.Events() {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}

func (c *cluster) warnings() (text string) {
	for _, event := range c.api.Events() {
		if event.Type == corev1.EventTypeWarning && event.Reason == "VolumeModificationFailed" && event.InvolvedObject.Kind == "PersistentVolumeClaim" {
			text += event.Message + "\n"
		}
	}
	return text
}

func gp3(size, iops int) sim.Shape {
	return sim.Shape{Type: "gp3", SizeGiB: size, IOPS: iops, Throughput: 125}
}

func TestAnnotationsAreAppliedOnceAndRecorded(t *testing.T) {
	for name, setUp := range map[string]func(bound){
		"CSI": func(bound) {},
		"in-tree": func(b bound) {
			b.pv.Spec.CSI, b.pv.Spec.AWSElasticBlockStore = nil, &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "aws://us-east-1a/" + string(b.id)}
			b.api.Put(b.pv)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				b, asked := c.bind("data"), pairs{"volumeType": "io2", "iops": "4000", "tagSpecification_1": "owner={{ .PVCNamespace }}/{{ .PVCName }}"}
				setUp(b)
				b.claim.Annotations["ebs.csi.aws.com/iops-status"] = "pending"
				b.annotate(asked)
				b.want(sim.Shape{Type: "io2", SizeGiB: 10, IOPS: 4000}, 1, asked)
				if v, _ := c.Volume(string(b.id)); v.Tags["owner"] != "shop/data" {
					c.T.Errorf("tags: %v", v.Tags)
				}

				calls := c.Calls()
				c.lead()
				b.annotate(nil)
				if got := c.reasons(); !slices.Equal(got, []string{"VolumeModificationStarted", "VolumeModificationSuccessful"}) || fmt.Sprint(calls) != fmt.Sprint(c.Calls()) {
					c.T.Errorf("events %v, and calls %v after %v", got, c.Calls(), calls)
				}
			})
		})
	}
}

func TestAnnotationsOfANewClaimWaitUntilItIsBound(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		b := c.bind("data")
		b.claim.Status.Phase = corev1.ClaimPending
		b.annotate(pairs{"iops": "4000"})
		b.want(gp3(10, 3000), 0, nil)
		b.claim.Status.Phase = corev1.ClaimBound
		b.annotate(nil)
		b.want(gp3(10, 4000), 1, pairs{"iops": "4000"})
	})
}

func TestVolumesThatAreNotTheAnnotationsToChange(t *testing.T) {
	for name, test := range map[string]struct {
		setUp   func(bound)
		warning string
	}{
		"another driver's":          {func(b bound) { b.pv.Spec.CSI.Driver = "other.example.com" }, ""},
		"applied by the AWS driver": {func(b bound) { b.pv.Annotations = prefixed(pairs{"iops": "4000"}) }, ""},
		"another claim's":           {func(b bound) { b.pv.Spec.ClaimRef.UID = "another" }, "not bound to this claim"},
		"a class on the claim":      {func(b bound) { b.claim.Spec.VolumeAttributesClassName = new("gold") }, "VolumeAttributesClass gold"},
		"a class on the volume":     {func(b bound) { b.pv.Spec.VolumeAttributesClassName = new("gold") }, "VolumeAttributesClass gold"},
		"node-local":                {func(b bound) { b.pv.Spec.CSI.VolumeHandle = "local-ebs://dev/xvdbz" }, "node-local"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(c *cluster) {
				b := c.bind("data")
				test.setUp(b)
				c.api.Put(b.pv)
				b.annotate(pairs{"iops": "4000"})
				if testenv.Mentions(c.T, c.warnings(), test.warning); c.CallCount("ModifyVolume") > 0 || test.warning == "" && len(c.reasons()) > 0 {
					c.T.Errorf("events %v, calls %v", c.reasons(), c.Calls())
				}
			})
		})
	}
}

func TestWrongAnnotationIsNamedOnceAndChangesNothing(t *testing.T) {
	for words, wrong := range map[string]pairs{
		"throughput": {"throughputs": "200"},
		"many":       {"iops": "many"},
		"gp9":        {"type": "gp9"},
		"reserved":   {"iops": "4000", "tagDeletion_1": "CSIVolumeName"},
	} {
		play(t, sim.Settings{}, func(c *cluster) {
			b := c.bind("data")
			b.annotate(wrong)
			time.Sleep(time.Hour)
			b.want(gp3(10, 3000), 0, nil)
			if testenv.Mentions(c.T, c.warnings(), words); c.api.Events()[0].Count != 1 {
				c.T.Errorf("%v was tried %d times", wrong, c.api.Events()[0].Count)
			}
		})
	}
}

func TestChangeThatMustWaitIsRetriedUntilItIsMade(t *testing.T) {
	play(t, sim.Settings{Optimize: time.Hour}, func(c *cluster) {
		b := c.bind("data")
		b.annotate(pairs{"iops": "4000"})
		b.annotate(pairs{"iops": "5000"})
		b.want(gp3(10, 4000), 1, nil)
		testenv.Mentions(c.T, c.warnings(), "optimizing")
		time.Sleep(65 * time.Minute)
		b.want(gp3(10, 5000), 2, pairs{"iops": "5000"})
	})
}

func TestAnEditDoesNotWaitForTheBackoff(t *testing.T) {
	play(t, sim.Settings{Optimize: time.Hour}, func(c *cluster) {
		b := c.bind("data")
		b.annotate(pairs{"iops": "4000"})
		b.annotate(pairs{"iops": "5000"})
		time.Sleep(6 * time.Minute)
		b.annotate(pairs{"iops": "4000"})
		b.want(gp3(10, 4000), 1, pairs{"iops": "4000"})
	})
}

func TestGoingBackUndoesAChangeThatWasNeverRecorded(t *testing.T) {
	play(t, sim.Settings{Modify: 5 * time.Minute}, func(c *cluster) {
		b := c.bind("data")
		b.annotate(pairs{"iops": "3000"})
		b.annotate(pairs{"iops": "5000"})
		c.stop()
		b.annotate(pairs{"iops": "3000"})
		c.lead()
		time.Sleep(30 * time.Minute)
		b.want(gp3(10, 3000), 2, pairs{"iops": "3000"})
	})
}

func TestChangeIsNotSentAgainWhenOnlyItsRecordFailed(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		b := c.bind("data")
		c.api.Fail("PATCH persistentvolumes", http.StatusForbidden)
		b.annotate(pairs{"iops": "4000"})
		if testenv.Mentions(c.T, c.warnings(), "Kubernetes role"); slices.Contains(c.reasons(), "VolumeModificationSuccessful") {
			c.T.Errorf("events: %v", c.reasons())
		}
		c.api.Fail("PATCH persistentvolumes", 0)
		time.Sleep(time.Minute)
		b.want(gp3(10, 4000), 1, pairs{"iops": "4000"})
	})
}

func TestResizeInTheSameEditSharesTheChange(t *testing.T) {
	play(t, sim.Settings{Optimize: time.Hour}, func(c *cluster) {
		b := c.bind("data")
		b.claim.Spec.Resources.Requests = storage("20Gi")
		otherReplica, resized := provision.New(c.Client(sim.Local)), make(chan error, 1)
		time.AfterFunc(2*time.Second, func() { // as the resizer's call, after the merge window
			_, err := otherReplica.Modify(c.T.Context(), b.id, volume.Change{Size: 20}, provision.ClampIOPS)
			resized <- err
		})
		b.annotate(pairs{"iops": "8000"})
		c.Must(<-resized)
		b.want(gp3(20, 8000), 1, pairs{"iops": "8000"})
	})
}

func TestImpossibleSizeDoesNotHoldUpTheAnnotations(t *testing.T) {
	play(t, sim.Settings{}, func(c *cluster) {
		b := c.bind("data")
		b.claim.Spec.Resources.Requests = storage("900Ti")
		b.annotate(pairs{"iops": "4000"})
		b.want(gp3(10, 4000), 1, pairs{"iops": "4000"})
	})
}

func TestTheEventSaysWhatTheVolumeNowIs(t *testing.T) {
	for want, asked := range map[string]pairs{
		" is now 10 GiB, io2, 4000 IOPS": {"volumeType": "io2", "iops": "4000"},
		" is now 10 GiB, gp3, 5000 IOPS, 125 MiB/s. It cannot have the 16000 IOPS that the annotations ask for": {"iops": "16000"},
		" is now 10 GiB, gp3, 3000 IOPS, 125 MiB/s":                                                             {"iopsPerGB": "400"},
		" now has the tags that the annotations ask for":                                                        {"tagSpecification_1": "team=a"},
	} {
		play(t, sim.Realistic(), func(c *cluster) {
			b := c.bind("data")
			b.annotate(asked)
			time.Sleep(5 * time.Minute)
			events := c.api.Events()
			if last := events[len(events)-1]; last.Reason != "VolumeModificationSuccessful" || last.Message != string(b.id)+want {
				c.T.Errorf("%v gave %s: %s", asked, last.Reason, last.Message)
			}
		})
	}
}
