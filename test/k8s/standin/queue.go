//go:build k8s

package main

import (
	"context"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

type queue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

// startQueue calls reconcile for each name that is added, and again after a failure, with a wait that doubles from one second.
func startQueue(ctx context.Context, reconcile func(context.Context, cache.ObjectName) error) queue {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second, *slowestRetry))
	for range max(*attacherWorkers, *resizerWorkers) {
		go func() {
			for {
				name, _ := q.Get() // it is never shut down
				if err := reconcile(ctx, name); err != nil {
					log.Printf("%s: %v", name, err)
					q.AddRateLimited(name)
				} else {
					q.Forget(name)
				}
				q.Done(name)
			}
		}()
	}
	return q
}

// watch follows a resource. An object that is added or deleted is empty before or after.
func watch[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, group cache.Getter, resource string, changed func(before, after P)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(group, resource, "", fields.Everything()),
		ObjectType:    P(new(T)),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(after any) { changed(new(T), after.(P)) },
			UpdateFunc: func(before, after any) { changed(before.(P), after.(P)) },
			DeleteFunc: func(before any) {
				if missed, ok := before.(cache.DeletedFinalStateUnknown); ok {
					before = missed.Obj
				}
				changed(before.(P), new(T))
			},
		},
	})
	go informer.RunWithContext(ctx)
}
