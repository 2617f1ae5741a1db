// Package modifier changes a volume as its claim's annotations ask. It does the work of the
// AWS driver's volumemodifier sidecar, and keeps the same record on the PersistentVolume.
package modifier

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Modify applies the parameters of a VolumeAttributesClass. If size is set and
// the parameters need a modification, the volume grows in the same one.
// It returns what the volume then is, or the zero Shape if the parameters say nothing of that.
type Modify func(_ context.Context, handle string, parameters map[string]string, _ provision.ClaimNames, size volume.GiB) (volume.Shape, error)

// workers keeps many claims from queuing ahead of the other controllers' requests to the API server.
const workers = 10

// Run works until the context ends. One replica should run it.
func Run(ctx context.Context, cluster *kube.Client, modify Modify, log *slog.Logger) {
	c := controller{cluster, cluster.WatchAnnotatedClaims(), cluster.NewRecorder(ctx, ""), modify, semaphore.NewWeighted(workers), log}
	runner := kube.NewRunner(c.reconcile, 5*time.Second, 5*time.Minute)
	failed := func(err error) {
		log.WarnContext(ctx, "cannot apply the annotations of claims", "error", problem.Explain(err))
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.claims.Run(ctx, func(claim kube.AnnotatedClaim) { runner.AddNow(claim.Claim) }, failed) })
	runner.Run(ctx, failed)
}

type controller struct {
	cluster *kube.Client
	claims  *kube.Informer[kube.AnnotatedClaim]
	events  kube.Recorder
	modify  Modify
	workers *semaphore.Weighted
	log     *slog.Logger
}

// reconcile does not retry a request that is wrong as written. The claim's next change brings it back.
func (c controller) reconcile(ctx context.Context, key kube.Claim) (time.Duration, error) {
	if err := c.workers.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer c.workers.Release(1)
	claim, annotated := c.claims.Get(key.Namespace, key.Name)
	if !annotated || claim.Claim != key {
		return 0, nil
	}
	pv, err := c.cluster.AnnotatedVolume(ctx, claim.PersistentVolume)
	if err != nil || pv.Handle == "" || isApplied(claim, pv) {
		return 0, problem.NotFound.Ignore(err)
	}
	if err = c.apply(ctx, claim, pv); err != nil && ctx.Err() == nil {
		c.events.OnClaim(key, kube.Event{Warning: true, Reason: "VolumeModificationFailed", Message: problem.Explain(err)})
	}
	return 0, problem.Invalid.Ignore(err)
}

func isApplied(claim kube.AnnotatedClaim, pv kube.AnnotatedVolume) bool {
	for name, value := range claim.Parameters {
		if pv.Applied[name] != value {
			return false
		}
	}
	return true
}

func (c controller) apply(ctx context.Context, claim kube.AnnotatedClaim, pv kube.AnnotatedVolume) error {
	if pv.Claim != claim.Claim {
		return problem.Refused.Errorf("the PersistentVolume %s is not bound to this claim", pv.Name).Remedyf("check its claimRef")
	}
	if class := cmp.Or(claim.AttributesClass, pv.AttributesClass); class != "" {
		return problem.Invalid.Errorf("%s has the VolumeAttributesClass %s, so the claim's %s annotations are not applied", pv.Name, class, kube.ParameterPrefix).
			Remedyf("remove them, and give the claim another class")
	}
	outdated, applied := map[string]*string{}, map[string]*string{}
	for name, value := range claim.Parameters {
		if old, recorded := pv.Applied[name]; recorded && old != value {
			outdated[name] = nil
		}
		applied[name] = &value
	}
	// A change that fails may yet be made. If the old values stayed, a claim that went back to them would look done.
	if len(outdated) > 0 {
		if err := c.cluster.RecordParameters(ctx, pv, outdated); err != nil {
			return err
		}
	}
	c.events.OnClaim(claim.Claim, kube.Event{Reason: "VolumeModificationStarted", Message: "applying the claim's annotations to " + pv.Handle})
	shape, err := c.modifyAndResize(ctx, claim, pv)
	if err != nil {
		return err
	}
	if err := c.cluster.RecordParameters(ctx, pv, applied); err != nil {
		return err
	}
	c.log.InfoContext(ctx, "annotations applied", "volume", pv.Handle, "namespace", claim.Namespace, "claim", claim.Name)
	c.events.OnClaim(claim.Claim, kube.Event{Reason: "VolumeModificationSuccessful", Message: describe(pv.Handle, shape, claim.Parameters)})
	return nil
}

// describe gives the outcome, which may not be what was asked for: as in the AWS driver, IOPS are brought
// within the volume's limits, and a ratio applies only if it is to be kept.
func describe(handle string, shape volume.Shape, parameters map[string]string) string {
	if shape == (volume.Shape{}) {
		return handle + " now has the tags that the annotations ask for"
	}
	text := fmt.Sprintf("%s is now %s", handle, shape)
	class, _ := parameter.ParseAttributesClass(parameters) // they have been applied
	if asked := class.IOPS; asked != 0 && asked != shape.IOPS {
		text += fmt.Sprintf(". It cannot have the %d IOPS that the annotations ask for", asked)
	}
	return text
}

// modifyAndResize includes a resize that is due. The resizer may be calling another
// replica, and whichever change reached EC2 second could wait for hours.
func (c controller) modifyAndResize(ctx context.Context, claim kube.AnnotatedClaim, pv kube.AnnotatedVolume) (volume.Shape, error) {
	names := provision.ClaimNames{Name: claim.Name, Namespace: claim.Namespace, PersistentVolume: pv.Name}
	if claim.Requested > max(claim.Capacity, pv.Capacity) {
		shape, err := c.modify(ctx, pv.Handle, claim.Parameters, names, volume.SizeFor(claim.Requested))
		if kind := problem.KindOf(err); err == nil || kind != problem.Invalid && kind != problem.Exhausted {
			return shape, err
		}
		// The fault may lie in the size alone, which is the resizer's to report.
	}
	return c.modify(ctx, pv.Handle, claim.Parameters, names, 0)
}
