// Package kube is all that talks to the Kubernetes API. It hands out small
// plain values, so API types never leave it.
//
// It uses client-go's REST client, informers, work queue and event recorder, and
// registers only the kinds that it reads. The typed clientset would link in every
// API group, which costs each node memory.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/berth-ebs/berth/internal/problem"
)

const (
	requestTimeout = 10 * time.Second

	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// ErrNoCluster says that there is no kubeconfig and this is not a pod.
var ErrNoCluster = errors.New("not running in a Kubernetes pod, and no --kubeconfig is given")

// Config says how to reach the API server.
type Config struct {
	// Kubeconfig is a file's path. If empty, the pod's service account is used.
	Kubeconfig string
	UserAgent  string
}

// Client is safe for concurrent use.
type Client struct {
	core, storage, coordination *rest.RESTClient
	namespace                   string // the pod's, or the kubeconfig's
	access                      *rest.Config
}

// New makes a client. It sends nothing yet.
func New(config Config) (*Client, error) {
	access, namespace, err := loadAccess(config.Kubeconfig)
	if err != nil {
		return nil, err
	}
	access.UserAgent = config.UserAgent
	return NewForAccess(access, namespace)
}

func loadAccess(kubeconfig string) (access *rest.Config, namespace string, err error) {
	if kubeconfig == "" {
		if access, err = rest.InClusterConfig(); err != nil {
			return nil, "", problem.NotFound.Errorf("%w: %w", ErrNoCluster, err)
		}
		text, _ := os.ReadFile(podNamespaceFile) // without it, the default serves
		return access, cmp.Or(strings.TrimSpace(string(text)), metav1.NamespaceSystem), nil
	}
	if access, namespace, err = loadKubeconfig(kubeconfig, ""); err != nil {
		return nil, "", problem.Invalid.Errorf("read the kubeconfig %q: %w", kubeconfig, err).Remedyf("give a file that works with kubectl")
	}
	return access, namespace, nil
}

// NewForAccess makes a client from settings that are already loaded.
func NewForAccess(access *rest.Config, namespace string) (*Client, error) {
	transport, err := rest.HTTPClientFor(access)
	if err != nil {
		return nil, problem.Invalid.Errorf("set up the Kubernetes client: %w", err)
	}
	codecs := serializer.NewCodecFactory(newScheme()).WithoutConversion()
	var errs []error
	group := func(path string, version schema.GroupVersion) *rest.RESTClient {
		config := *access
		config.APIPath, config.GroupVersion, config.NegotiatedSerializer = path, &version, codecs
		config.ContentType, config.QPS, config.Burst = runtime.ContentTypeJSON, 20, 100
		client, err := rest.RESTClientForConfigAndClient(&config, transport)
		errs = append(errs, err)
		return client
	}
	c := &Client{
		namespace:    namespace,
		access:       access,
		core:         group("/api", corev1.SchemeGroupVersion),
		storage:      group("/apis", storagev1.SchemeGroupVersion),
		coordination: group("/apis", coordinationv1.SchemeGroupVersion),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, problem.Invalid.Errorf("set up the Kubernetes client: %w", err)
	}
	return c, nil
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for version, kinds := range map[schema.GroupVersion][]runtime.Object{
		corev1.SchemeGroupVersion: {
			&corev1.Node{}, &corev1.NodeList{}, &corev1.PersistentVolume{}, &corev1.PersistentVolumeList{}, &corev1.Event{}, &corev1.EventList{},
			&corev1.Pod{}, &corev1.PodList{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{},
			&corev1.Namespace{}, &corev1.NamespaceList{}, &corev1.ConfigMap{},
		},
		storagev1.SchemeGroupVersion:      {&storagev1.CSINode{}, &storagev1.VolumeAttachment{}, &storagev1.VolumeAttachmentList{}, &storagev1.StorageClass{}, &storagev1.StorageClassList{}},
		coordinationv1.SchemeGroupVersion: {&coordinationv1.Lease{}},
	} {
		scheme.AddKnownTypes(version, kinds...)
		metav1.AddToGroupVersion(scheme, version)
	}
	return scheme
}

// send makes one bounded request, and decodes the answer unless into is nil.
// what is the request in words, as in "get the Node a".
func send(ctx context.Context, request *rest.Request, into runtime.Object, what string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if into == nil {
		return explain(what, result.Error())
	}
	return explain(what, result.Into(into))
}

func explain(what string, err error) error {
	cause := fmt.Errorf("%s: %w", what, err)
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return problem.NotFound.Wrap(cause)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return problem.Conflict.Wrap(cause)
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return problem.Denied.Wrap(cause).Remedyf("grant that to Berth's Kubernetes role")
	}
	return problem.Unavailable.Wrap(cause)
}

// fields are part of a JSON document. In a merge patch, nil removes one.
type fields = map[string]any

func encode(document any) []byte {
	text, _ := json.Marshal(document) // it holds only texts, numbers and API types
	return text
}
