// Package kubetest is a small Kubernetes API server for tests. It stores any
// object by its path, and serves get, list, watch, create, update, merge
// patch, delete and evict, with paging, version conflicts and finalizers.
package kubetest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type object = map[string]any

type change struct {
	Type   string `json:"type"`
	Object object `json:"object"`
	at     string
}

// Server is the API server. Its methods are safe for concurrent use.
type Server struct {
	// PageSize starts small, as a real server's may be, so that every list is paged.
	PageSize int

	t testing.TB

	mu      sync.Mutex
	objects map[string]object
	history []change // a change's version is its place here, from 1
	listed  []string // the paths, as of the latest first page
	changed chan struct{}
	faults  map[string]int
	hooks   map[string]func()
	calls   map[string]int
}

// New returns an empty server.
func New(t testing.TB) *Server {
	return &Server{PageSize: 2, t: t, objects: map[string]object{}, changed: make(chan struct{}), faults: map[string]int{}, hooks: map[string]func(){}, calls: map[string]int{}}
}

// Fail answers requests with an HTTP status, or stops doing so if that is 0.
// The request is a method and a resource, as in "PATCH nodes".
func (s *Server) Fail(request string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[request] = status
}

// Calls counts the requests so far, by method and resource.
func (s *Server) Calls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}

// Before runs a function ahead of each such request, to delay it or to race with it. Nil stops that.
func (s *Server) Before(request string, hook func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks[request] = hook
}

var kinds = map[string]string{
	"nodes": "Node", "persistentvolumes": "PersistentVolume", "persistentvolumeclaims": "PersistentVolumeClaim", "events": "Event",
	"csinodes": "CSINode", "volumeattachments": "VolumeAttachment", "leases": "Lease", "pods": "Pod", "statefulsets": "StatefulSet",
	"namespaces": "Namespace", "configmaps": "ConfigMap", "eviction": "Eviction", "selfsubjectaccessreviews": "SelfSubjectAccessReview",
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	request := r.Method + " " + resourceOf(r)
	hook := s.hooks[request]
	s.calls[request]++
	s.mu.Unlock()
	if hook != nil {
		hook()
	}
	status, reply := s.answer(r, body)
	if status == http.StatusOK && r.URL.Query().Has("watch") {
		s.stream(w, r)
		return
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply)
}

func (s *Server) answer(r *http.Request, body []byte) (int, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, reply := s.route(r, body)
	if reply == nil {
		reply = object{"kind": "Status", "apiVersion": "v1", "status": metav1.StatusFailure, "code": status, "message": http.StatusText(status)}
		if status == http.StatusGone {
			reply["reason"] = metav1.StatusReasonExpired
		}
	}
	return status, s.encode(reply)
}

func resourceOf(r *http.Request) string {
	if last := path.Base(r.URL.Path); kinds[last] != "" {
		return last
	}
	return path.Base(path.Dir(r.URL.Path))
}

func (s *Server) route(r *http.Request, body []byte) (int, object) {
	at, resource := r.URL.Path, resourceOf(r)
	isCollection := resource == path.Base(at)
	var sent object
	_ = json.Unmarshal(body, &sent) // a read has no body
	stored, exists := s.objects[at]
	switch version := metadata(sent)["resourceVersion"]; {
	case s.faults[r.Method+" "+resource] != 0:
		return s.faults[r.Method+" "+resource], nil
	case resource == "eviction":
		return s.evict(path.Dir(at), sent)
	case resource == "selfsubjectaccessreviews":
		return http.StatusCreated, object{"status": object{"allowed": true}}
	case r.Method == http.MethodPost:
		return s.create(at, sent)
	case isCollection:
		return http.StatusOK, s.page(at, r.URL.Query().Get("continue"), r.URL.Query().Get("fieldSelector"))
	case !exists:
		return http.StatusNotFound, nil
	case r.Method == http.MethodGet:
		return http.StatusOK, stored
	case r.Method == http.MethodDelete:
		return s.delete(at, sent)
	case version != nil && version != metadata(stored)["resourceVersion"]:
		return http.StatusConflict, nil
	case r.Method == http.MethodPatch:
		sent = merged(stored, sent)
	}
	if finalizers, isList := metadata(sent)["finalizers"].([]any); isList && len(finalizers) == 0 && metadata(sent)["deletionTimestamp"] != nil {
		return http.StatusOK, s.remove(at)
	}
	return http.StatusOK, s.store(at, sent)
}

func (s *Server) create(collection string, sent object) (int, object) {
	meta := metadata(sent)
	if prefix, ok := meta["generateName"]; ok {
		meta["name"] = fmt.Sprintf("%s%06d", prefix, len(s.history))
	}
	if path.Base(collection) == "events" { // they are named for their nanosecond, which in fake time many share
		meta["name"] = fmt.Sprint(meta["name"], "-", len(s.history))
	}
	meta["uid"] = fmt.Sprint("uid-", len(s.history))
	at := fmt.Sprint(collection, "/", meta["name"])
	if s.objects[at] != nil {
		return http.StatusConflict, nil
	}
	return http.StatusCreated, s.store(at, sent)
}

func (s *Server) page(collection, after, selector string) object {
	items, meta := []object{}, object{"resourceVersion": strconv.Itoa(len(s.history))}
	if after == "" {
		s.listed = slices.Sorted(maps.Keys(s.objects))
	}
	from, _ := slices.BinarySearch(s.listed, after)
	for _, at := range s.listed[from:] {
		if at > after && s.objects[at] != nil && isIn(collection, at) && hasFields(s.objects[at], selector) {
			if items = append(items, s.objects[at]); len(items) == s.PageSize {
				meta["continue"] = at
				break
			}
		}
	}
	return object{"apiVersion": versionOf(collection), "kind": kinds[path.Base(collection)] + "List", "metadata": meta, "items": items}
}

func (s *Server) stream(w http.ResponseWriter, r *http.Request) {
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	timeout := time.After(time.Duration(seconds) * time.Second)
	for {
		s.mu.Lock()
		news, changed := s.history[next:], s.changed
		s.mu.Unlock()
		for _, c := range news {
			if next++; isIn(r.URL.Path, c.at) {
				_ = json.NewEncoder(w).Encode(c)
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (s *Server) store(at string, o object) object {
	kind := "ADDED"
	if s.objects[at] != nil {
		kind = "MODIFIED"
	}
	s.objects[at] = s.record(kind, at, o)
	return s.objects[at]
}

func (s *Server) record(kind, at string, o object) object {
	o = merged(o, object{
		"apiVersion": versionOf(at), "kind": kinds[path.Base(path.Dir(at))],
		"metadata": object{"resourceVersion": strconv.Itoa(len(s.history) + 1)},
	})
	s.history = append(s.history, change{kind, o, at})
	close(s.changed)
	s.changed = make(chan struct{})
	return o
}

func (s *Server) encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		s.t.Error(err)
	}
	return text
}

func metadata(o object) object {
	meta, _ := o["metadata"].(object)
	return meta
}

// merged applies a JSON merge patch to a copy.
func merged(base, patch object) object {
	result := object{}
	maps.Copy(result, base)
	for key, value := range patch {
		if inner, ok := value.(object); ok {
			old, _ := result[key].(object)
			value = merged(old, inner)
		}
		if result[key] = value; value == nil {
			delete(result, key)
		}
	}
	return result
}

func versionOf(at string) string {
	if parts := strings.Split(at, "/"); parts[1] == "apis" {
		return parts[2] + "/v1"
	}
	return "v1"
}
