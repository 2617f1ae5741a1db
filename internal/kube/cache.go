package kube

import (
	"context"
	"fmt"
	"iter"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/volume"
)

// CacheConfig says what a [Cache] follows beside the PersistentVolumes. Each kind needs its own permission.
type CacheConfig struct {
	// Claims includes their StorageClasses.
	Claims, Nodes, DeadMounts bool
	Labels                    volume.LabelKeys
}

// A Cache is the one copy of the cluster's storage that the controllers share.
type Cache struct {
	Volumes    *Informer[VolumeState]
	Nodes      *Informer[Node]
	DeadMounts *Informer[DeadMount]
	claims     *Informer[ClaimState]
	classes    *Informer[map[string]string] // their annotations
	namespaces *Informer[map[string]string] // their labels

	runs    []func(context.Context)
	waits   []func(context.Context) error
	mu      sync.Mutex
	changed chan struct{}
	// recent has the labels and annotations of recent claims, by their text.
	recent map[string]map[string]string
}

// NewCache sends nothing until it is run, which it can be once.
func (c *Client) NewCache(config CacheConfig) *Cache {
	cache := &Cache{changed: make(chan struct{})}
	cache.Volumes = follow(cache, c.volumeStates(), cache.notify)
	if config.Claims {
		cache.claims = follow(cache, resource[*corev1.PersistentVolumeClaim, ClaimState]{
			group: c.core, name: "persistentvolumeclaims",
			convert: func(object *corev1.PersistentVolumeClaim) (ClaimState, bool) {
				claim := toClaimState(object, config.Labels.Claim)
				claim.Labels, claim.Annotations = cache.shared(claim.Labels), cache.shared(claim.Annotations)
				return claim, true
			},
		}, cache.notify)
		cache.classes = follow(cache, resource[*storagev1.StorageClass, map[string]string]{
			group: c.storage, name: "storageclasses",
			convert: func(object *storagev1.StorageClass) (map[string]string, bool) {
				return annotation.Relevant(object.Annotations), true
			},
		}, cache.notify)
	}
	if keys := config.Labels.Namespace; len(keys) > 0 {
		cache.namespaces = follow(cache, resource[*corev1.Namespace, map[string]string]{
			group: c.core, name: "namespaces",
			convert: func(object *corev1.Namespace) (map[string]string, bool) { return pick(object.Labels, keys), true },
		}, cache.notify)
	}
	if config.Nodes {
		cache.Nodes = follow(cache, c.nodes(), func() {})
	}
	if config.DeadMounts {
		cache.DeadMounts = follow(cache, c.deadMounts(), cache.notify)
	}
	return cache
}

// shared returns an equal map that another claim has, if there is one. Even a small map takes as much room as the rest of a claim.
func (c *Cache) shared(pairs map[string]string) map[string]string {
	const mostRecent = 1000
	c.mu.Lock()
	defer c.mu.Unlock()
	text := fmt.Sprintf("%q", pairs)
	if equal, found := c.recent[text]; found {
		return equal
	} else if c.recent == nil || len(c.recent) == mostRecent {
		c.recent = map[string]map[string]string{}
	}
	c.recent[text] = pairs
	return pairs
}

func follow[Object runtime.Object, Value any](cache *Cache, r resource[Object, Value], changed func()) *Informer[Value] {
	i := r.informer()
	i.Deleted = func(Value) { changed() }
	cache.runs = append(cache.runs, func(ctx context.Context) { i.Run(ctx, func(Value) { changed() }, func(error) {}) }) // AwaitCurrent reports a failure
	cache.waits = append(cache.waits, i.AwaitCurrent)
	return i
}

// Run keeps the copy current until the context ends.
func (c *Cache) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range c.runs {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

// AwaitCurrent is [Informer.AwaitCurrent] of every kind.
func (c *Cache) AwaitCurrent(ctx context.Context) error {
	for _, wait := range c.waits {
		if err := wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// NextChange returns a channel that is closed once anything but a Node has changed.
func (c *Cache) NextChange() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

func (c *Cache) notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// A BoundClaim is a claim and its PersistentVolume.
type BoundClaim struct {
	Claim    ClaimState
	Volume   VolumeState
	Settings annotation.Settings
	// LacksClass says that its StorageClass is deleted, so that its defaults are not known.
	LacksClass bool
}

// BoundClaims yields each claim that has an EBS volume.
func (c *Cache) BoundClaims() iter.Seq[BoundClaim] {
	return func(yield func(BoundClaim) bool) {
		for v := range c.Volumes.All() {
			if b, isBound := c.claimOf(v); isBound && !yield(b) {
				return
			}
		}
	}
}

// BoundClaim returns the claim that now has a name, if it has an EBS volume.
func (c *Cache) BoundClaim(name Claim) (BoundClaim, bool) {
	claim, _ := c.claims.Get(name.Namespace, name.Name)
	v, _ := c.Volumes.Get("", claim.PersistentVolume)
	b, isBound := c.claimOf(v)
	return b, isBound && b.Claim.Named() == name.Named()
}

func (c *Cache) claimOf(v VolumeState) (b BoundClaim, isBound bool) {
	claim, exists := c.claims.Get(v.Claim.Namespace, v.Claim.Name)
	defaults, hasClass := c.classes.Get("", v.Class)
	return BoundClaim{claim, v, annotation.Settings{Claim: claim.Annotations, Class: defaults}, !hasClass && v.Class != ""}, exists && claim.Claim == v.Claim
}

// HasClaim reports whether this very claim still exists.
func (c *Cache) HasClaim(claim Claim) bool {
	found, _ := c.claims.Get(claim.Namespace, claim.Name)
	return found.Claim == claim
}

// NamespaceLabels returns those that the configuration names.
func (c *Cache) NamespaceLabels(name string) (labels map[string]string, isKnown bool) {
	if c.namespaces == nil {
		return nil, true
	}
	return c.namespaces.Get("", name)
}
