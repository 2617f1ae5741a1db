package kubetest

import (
	"net/http"
	"path"
	"time"
)

// delete only marks an object that has a finalizer, or a pod that has a grace period, since no kubelet ends it.
func (s *Server) delete(at string, options object) (int, object) {
	stored := s.objects[at]
	preconditions, _ := options["preconditions"].(object)
	for key, want := range preconditions {
		if metadata(stored)[key] != want {
			return http.StatusConflict, nil
		}
	}
	graceful := path.Base(path.Dir(at)) == "pods" && options["gracePeriodSeconds"] != 0.0
	if graceful || metadata(stored)["finalizers"] != nil {
		mark := object{"deletionTimestamp": time.Now().UTC().Format(time.RFC3339), "deletionGracePeriodSeconds": options["gracePeriodSeconds"]}
		return http.StatusOK, s.store(at, merged(stored, object{"metadata": mark}))
	}
	return http.StatusOK, s.remove(at)
}

func (s *Server) remove(at string) object {
	defer delete(s.objects, at)
	return s.record("DELETED", at, s.objects[at])
}

// evict ends a pod at once.
func (s *Server) evict(at string, eviction object) (int, object) {
	options, _ := eviction["deleteOptions"].(object)
	switch {
	case s.objects[at] == nil:
		return http.StatusNotFound, nil
	case options["dryRun"] != nil:
		return http.StatusCreated, eviction
	}
	options["gracePeriodSeconds"] = 0.0
	return s.delete(at, options)
}
