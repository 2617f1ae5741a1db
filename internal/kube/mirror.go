package kube

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-ebs/berth/internal/pause"
)

const (
	watchFor   = 5 * time.Minute
	relistWait = 5 * time.Second
)

// NodeMirror is a copy of the cluster's Nodes that may be a little behind.
type NodeMirror struct {
	client *Client

	mu    sync.Mutex
	nodes map[string]Node
}

// MirrorNodes returns an empty mirror, which [NodeMirror.Run] fills.
func (c *Client) MirrorNodes() *NodeMirror { return &NodeMirror{client: c} }

// Nodes returns the nodes in no order.
func (m *NodeMirror) Nodes() []Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.nodes))
}

// Run keeps the mirror current until the context ends. It tells failed of each error, and tries again.
func (m *NodeMirror) Run(ctx context.Context, failed func(error)) {
	for {
		version, err := m.relist(ctx)
		for err == nil && pause.For(ctx, time.Second) == nil {
			version, err = m.follow(ctx, version)
		}
		if ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			failed(err)
		}
		if pause.For(ctx, relistWait) != nil {
			return
		}
	}
}

func (m *NodeMirror) relist(ctx context.Context) (version string, _ error) {
	nodes := map[string]Node{}
	for page, err := range pages[corev1.NodeList](ctx, m.client.core, "nodes") {
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			nodes[page.Items[i].Name] = toNode(&page.Items[i])
		}
		version = page.ResourceVersion
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nodes = nodes
	return version, nil
}

// follow applies the changes after a version, and returns the last that it saw.
func (m *NodeMirror) follow(ctx context.Context, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchFor+requestTimeout) // a dead connection says nothing
	defer cancel()
	changes, err := m.client.core.Get().Resource("nodes").Param("watch", "true").Param("resourceVersion", version).
		Param("allowWatchBookmarks", "true").Param("timeoutSeconds", strconv.Itoa(int(watchFor.Seconds()))).Watch(ctx)
	if err != nil {
		return "", explain("watch nodes", err)
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		object, ok := change.Object.(*corev1.Node)
		if !ok {
			return "", explain("watch nodes", apierrors.FromObject(change.Object))
		}
		m.apply(change.Type, object)
		version = object.ResourceVersion
	}
	return version, nil
}

func (m *NodeMirror) apply(change watch.EventType, object *corev1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch change {
	case watch.Added, watch.Modified:
		m.nodes[object.Name] = toNode(object)
	case watch.Deleted:
		delete(m.nodes, object.Name)
	}
}
