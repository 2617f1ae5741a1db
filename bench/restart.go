//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	coldStarts       = 9
	attachesInFlight = 20
	// killAfter is about half of an attach.
	killAfter = 700 * time.Millisecond
)

var (
	createStep, attachStep = waitingSteps[0], waitingSteps[1]
	newKeyStep             = step{"create under a new key", provisioner, (*trial).create, createStep.begins, createStep.ends}
)

// restarts measures a controller that knows nothing of what went before.
func restarts(ctx context.Context, b bench) ([]table, error) {
	c, err := compete(b, func(d driver, seed uint64) (o outcome, err error) {
		cluster := &attachmentList{}
		server := httptest.NewServer(cluster)
		defer server.Close()
		kubeconfig := filepath.Join(b.dir, fmt.Sprint("kubeconfig-", d.name, seed))
		if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, kubeconfigFormat, server.URL), 0o600); err != nil {
			return o, err
		}
		t, err := b.newTrial(ctx, d, realistic.settings(seed), "--kubeconfig="+kubeconfig)
		if err != nil {
			return o, err
		}
		defer t.end(&err)
		instances, err := t.addInstances(burstInstances)
		if err != nil {
			return o, err
		}
		return t.measure(ctx, cluster.workAcrossRestarts, newClaims("bench", attachesInFlight, instances))
	})
	if err != nil {
		return nil, err
	}
	return []table{{"After a restart, realistic", peerAndBerth, []row{
		c.row("The first create, under a key in use: median lag", seconds, ratio(1, 2), lagOf(createStep, 0.5)),
		c.row("… p99", seconds, ratio(1, 1), lagOf(createStep, 0.99)),
		c.row("The first create ever under a key: lag", seconds, goal{}, lagOf(newKeyStep, 0.5)),
		c.row(fmt.Sprintf("%d attaches in flight: median lag", attachesInFlight), seconds, ratio(1, 1), lagOf(attachStep, 0.5)),
		c.row("… the slowest", seconds, ratio(1, 1), lagOf(attachStep, 1)),
	}}}, nil
}

func (l *attachmentList) workAcrossRestarts(ctx context.Context, t *trial, claims []*claim, o *outcome) error {
	if err := inWaves(1, newKeyStep)(ctx, t, newClaims("first", 1, []string{""}), o); err != nil {
		return err
	} else if err := t.useKey(ctx); err != nil {
		return err
	}
	for _, c := range claims[:coldStarts] {
		took, err := t.take(ctx, createStep, c)
		if o.timings[createStep.name] = append(o.timings[createStep.name], took); err == nil {
			err = t.restart(ctx)
		}
		if err != nil {
			return err
		}
	}
	if _, err := t.measure(ctx, inWaves(burstWorkers, createStep), claims[coldStarts:]); err != nil {
		return err
	}
	l.ask(claims)
	restarted := make(chan error, 1)
	go func() { restarted <- errors.Join(pause.For(ctx, killAfter), t.restart(ctx)) }()
	return errors.Join(inWaves(burstWorkers, attachStep)(ctx, t, claims, o), <-restarted)
}

const kubeconfigFormat = `{apiVersion: v1, kind: Config, current-context: bench, clusters: [{name: bench, cluster: {server: %q}}], contexts: [{name: bench, context: {cluster: bench}}]}`

// An attachmentList is a Kubernetes API server that has only the VolumeAttachments for which the attacher would call.
type attachmentList struct {
	items atomic.Pointer[[]storagev1.VolumeAttachment]
}

func (l *attachmentList) ask(claims []*claim) {
	l.items.Store(new(each(claims, func(c *claim) storagev1.VolumeAttachment {
		return storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{
				Name: kube.AttachmentName(volume.ID(c.id), c.instance), CreationTimestamp: metav1.Now(),
				Annotations: map[string]string{"csi.alpha.kubernetes.io/node-id": c.instance},
			},
			Spec: storagev1.VolumeAttachmentSpec{Attacher: volume.CSIDriver, NodeName: c.instance, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &c.name}},
		}
	})))
}

func (l *attachmentList) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	items := l.items.Load()
	if r.URL.Path != "/apis/storage.k8s.io/v1/volumeattachments" || items == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(storagev1.VolumeAttachmentList{TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachmentList"}, Items: *items})
}
