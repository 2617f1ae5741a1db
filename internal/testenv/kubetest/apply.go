package kubetest

import (
	"errors"
	"io"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// These kinds have no type in Berth's scheme, so tests write them as manifests.
func init() {
	for _, kind := range []string{
		"StorageClass", "VolumeAttributesClass", "VolumeSnapshotClass", "CSIDriver", "Deployment", "DaemonSet", "ClusterRoleBinding", "RoleBinding",
	} {
		kinds[plural(kind)] = kind
	}
}

func plural(kind string) string {
	if strings.HasSuffix(kind, "s") {
		kind += "e"
	}
	return strings.ToLower(kind) + "s"
}

// Apply creates or replaces each object in some YAML documents.
func (s *Server) Apply(manifests string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var o object
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			s.t.Fatal(err)
		} else if o == nil {
			continue
		}
		at := path.Join("/apis", o["apiVersion"].(string))
		if o["apiVersion"] == "v1" {
			at = "/api/v1"
		}
		if namespace, ok := metadata(o)["namespace"].(string); ok {
			at = path.Join(at, "namespaces", namespace)
		}
		s.store(path.Join(at, plural(o["kind"].(string)), metadata(o)["name"].(string)), o)
	}
}
