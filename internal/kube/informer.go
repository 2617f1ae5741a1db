package kube

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-ebs/berth/internal/pause"
)

// An Informer keeps a copy of one kind of object, which may be a little behind.
type Informer[Value any] struct {
	// Deleted, if set before Run, is told the last known value of each object that is deleted.
	Deleted func(Value)

	shared  cache.SharedInformer
	failure atomic.Pointer[error] // of the latest request
}

// entry is all that an informer keeps of an object. Objects are reduced to it as each
// page or event arrives, so that a cluster's worth of them is never held whole.
type entry[Value any] struct {
	name, namespace, version string
	value                    Value
	ours                     bool
}

// These three make it an object to client-go, in a fifth of the room that an ObjectMeta takes.

func (e *entry[Value]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Name: e.name, Namespace: e.namespace, ResourceVersion: e.version}
}

func (*entry[Value]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (e *entry[Value]) DeepCopyObject() runtime.Object { return new(*e) } // nothing changes a value

func (r resource[Object, Value]) reduce(object runtime.Object) runtime.Object {
	full, ok := object.(Object)
	if !ok {
		return object // it has been reduced already
	}
	e, about := &entry[Value]{}, object.(metav1.Object)
	e.name, e.namespace, e.version = about.GetName(), about.GetNamespace(), about.GetResourceVersion()
	e.value, e.ours = r.convert(full)
	return e
}

func (r resource[Object, Value]) informer() *Informer[Value] {
	i := &Informer[Value]{}
	i.failure.Store(new(error))
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := r.page(ctx, options)
			if i.failure.Store(&err); err != nil {
				// If it could tell that a listing has expired, client-go would ask for everything at once, and take one page for the whole.
				return nil, errors.New(err.Error())
			}
			about, reduced := page.(metav1.ListInterface), &metainternalversion.List{}
			reduced.ResourceVersion, reduced.Continue = about.GetResourceVersion(), about.GetContinue()
			return reduced, meta.EachListItem(page, func(object runtime.Object) error {
				reduced.Items = append(reduced.Items, r.reduce(object))
				return nil
			})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			events, err := r.request(options).Watch(ctx)
			i.failure.Store(new(explain("watch "+r.name, err)))
			return events, err
		},
	}
	i.shared = cache.NewSharedInformer(listFirst{source}, nil, 0)
	_ = i.shared.SetTransform(func(object any) (any, error) { return r.reduce(object.(runtime.Object)), nil }) // it fails only once the informer runs
	return i
}

// listFirst has the informer begin with a list, which every API server supports, and not with a streaming watch.
type listFirst struct{ *cache.ListWatch }

func (listFirst) IsWatchListSemanticsUnSupported() bool { return true }

// Run keeps the copy current until the context ends. It tells changed of each value that is
// added or changes, and failed of each error, after which it tries again.
func (i *Informer[Value]) Run(ctx context.Context, changed func(Value), failed func(error)) {
	tell := func(object any) {
		if e := object.(*entry[Value]); e.ours {
			changed(e.value)
		}
	}
	tellDeleted := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if e, ok := object.(*entry[Value]); ok && e.ours && i.Deleted != nil {
			i.Deleted(e.value)
		}
	}
	// These fail only on an informer that has already run.
	_, _ = i.shared.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: tell, UpdateFunc: func(_, object any) { tell(object) }, DeleteFunc: tellDeleted})
	_ = i.shared.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { failed(err) })
	i.shared.RunWithContext(ctx)
}

// AwaitCurrent fails while the copy cannot be kept current, and waits until it is first filled.
func (i *Informer[Value]) AwaitCurrent(ctx context.Context) error {
	for *i.failure.Load() == nil && !i.shared.HasSynced() {
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return *i.failure.Load()
}

// All yields the values in no order.
func (i *Informer[Value]) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for _, object := range i.shared.GetStore().List() {
			if e := object.(*entry[Value]); e.ours && !yield(e.value) {
				return
			}
		}
	}
}

// List is [Informer.All] after [Informer.AwaitCurrent].
func (i *Informer[Value]) List(ctx context.Context) ([]Value, error) {
	err := i.AwaitCurrent(ctx)
	return slices.Collect(i.All()), err
}

// Get returns one object's value, if the copy has it.
func (i *Informer[Value]) Get(namespace, name string) (value Value, found bool) {
	object, _, _ := i.shared.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // the store is in memory, and cannot fail
	if e, ok := object.(*entry[Value]); ok {
		return e.value, e.ours
	}
	return value, false
}

const itemsPerPage = 250

// A resource is a kind of API object, and the plain value that Berth makes of one.
type resource[Object runtime.Object, Value any] struct {
	group *rest.RESTClient
	name  string
	// convert reports false for an object that is no concern of Berth's.
	convert func(Object) (Value, bool)
	// namespace and fields, if set, narrow what the API server sends.
	namespace, fields string
}

func (r resource[Object, Value]) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector = r.fields
	return r.group.Get().NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.name).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r resource[Object, Value]) page(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// With a version, the API server may ignore the limit and answer from its cache with everything at once.
	options.ResourceVersion, options.Limit = "", itemsPerPage
	page, err := r.request(options).Do(ctx).Get()
	return page, explain("list "+r.name, err)
}

func (r resource[Object, Value]) list(ctx context.Context) (values []Value, _ error) {
	pages := pager.ListPager{PageFn: r.page, PageBufferSize: 1}
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if value, ours := r.convert(object.(Object)); ours {
			values = append(values, value)
		}
		return nil
	})
	return values, err
}
