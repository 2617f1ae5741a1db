// Package k8s tests Berth on a real Kubernetes, against the simulator.
// Run it with `make test-k8s` or `make test-conformance`.
//
// The cluster lives in namespaces and cgroups of its own, with no route out.
// Each node has further namespaces, and is an instance of the simulator.
// Helm installs the chart, and Berth runs from the image that `make image`
// builds. The sidecars' images are assembled from the programs of ./sidecars,
// except that the attacher and resizer are stand-ins; see ./standin.
//
// These variables are read:
//
//	BERTH_K8S_PROGRAMS   a directory that is searched before PATH
//	BERTH_SNAPSHOT_CRDS  a directory of the snapshot CRDs, instead of their Go module
//	BERTH_K8S_LOGS       a directory for the logs, which are otherwise kept only after a failure
package k8s
