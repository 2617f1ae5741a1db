package preflight

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/preflight/chart"
	"github.com/berth-ebs/berth/internal/problem"
)

// clusterFacts are what was read of Kubernetes. A list that could not be read is empty.
type clusterFacts struct {
	storageClasses, attributesClasses, snapshotClasses []kube.Class

	volumes     []kube.VolumeSpec
	volumeNamed map[string]kube.VolumeSpec
	claims      []kube.ClaimSpec
	attachments []kube.Attachment
	nodes       []kube.NodeSpec

	workloads     []kube.Workload
	bindings      []kube.Binding
	fsGroupPolicy string
	apis          chart.Cluster
}

// A listing is one read of the cluster.
type listing struct {
	// what it lets a run check.
	what string
	// optional is set for an API that a cluster need not serve.
	optional bool
	read     func() error
	err      error
}

func into[T any](ctx context.Context, value *T, read func(context.Context) (T, error)) func() error {
	return func() error {
		got, err := read(ctx)
		if err == nil {
			*value = got
		}
		return err
	}
}

func (r *run) readCluster(ctx context.Context) error {
	var beta []kube.Class
	attributesIn := func(version string) func(context.Context) ([]kube.Class, error) {
		return func(ctx context.Context) ([]kube.Class, error) { return r.Cluster.AttributesClasses(ctx, version) }
	}
	bindings := func(ctx context.Context) ([]kube.Binding, error) { return r.Cluster.BindingsTo(ctx, awsRoles) }
	v1 := &listing{what: "VolumeAttributesClasses", optional: true, read: into(ctx, &r.attributesClasses, attributesIn("v1"))}
	v1beta1 := &listing{what: v1.what, optional: true, read: into(ctx, &beta, attributesIn("v1beta1"))}
	snapshots := &listing{what: "VolumeSnapshotClasses", optional: true, read: into(ctx, &r.snapshotClasses, r.Cluster.SnapshotClasses)}
	workloads := &listing{what: "the driver's Deployment and DaemonSets", read: into(ctx, &r.workloads, r.Cluster.Workloads)}
	listings := []*listing{
		{what: "StorageClasses", read: into(ctx, &r.storageClasses, r.Cluster.StorageClasses)},
		v1, v1beta1, snapshots,
		{what: "PersistentVolumes", read: into(ctx, &r.volumes, r.Cluster.VolumeSpecs)},
		{what: "PersistentVolumeClaims", read: into(ctx, &r.claims, r.Cluster.ClaimSpecs)},
		{what: "VolumeAttachments", read: into(ctx, &r.attachments, r.Cluster.Attachments)},
		{what: "Nodes", read: into(ctx, &r.nodes, r.Cluster.NodeSpecs)},
		workloads,
		{what: "bindings to the driver's roles", read: into(ctx, &r.bindings, bindings)},
		{what: "the CSIDriver", read: into(ctx, &r.fsGroupPolicy, r.Cluster.FSGroupPolicy)},
	}
	var reads sync.WaitGroup
	for _, l := range listings {
		reads.Go(func() { l.err = l.read() })
	}
	reads.Wait()
	if !slices.ContainsFunc(listings, func(l *listing) bool { return l.err == nil }) {
		return problem.KindOf(listings[0].err).Errorf("nothing of the cluster can be read: %w", listings[0].err).
			Remedyf("check that kubectl get storageclasses works with the same kubeconfig and context")
	}

	isServed := func(l *listing) bool { return problem.KindOf(l.err) != problem.NotFound } // a denial hides the answer
	r.apis = chart.Cluster{AttributesV1: isServed(v1), AttributesBeta: isServed(v1beta1), Snapshots: isServed(snapshots)}
	if isServed(v1) {
		v1beta1.err = nil // both have the same classes
	} else {
		r.attributesClasses = beta
	}
	if len(r.attributesClasses) > 0 {
		r.apis.AttributesClass = r.attributesClasses[0].Name
	}
	for _, l := range listings {
		if l.err != nil && (!l.optional || isServed(l)) {
			r.skip(l.what, l.err.Error())
		}
	}
	if workloads.err == nil && len(r.workloads) == 0 {
		r.skip(workloads.what, "none has a container named "+kube.PluginContainer+", so this cluster may not run the AWS driver")
	}
	r.volumeNamed = map[string]kube.VolumeSpec{}
	for _, pv := range r.volumes {
		r.volumeNamed[pv.Name] = pv
	}
	return nil
}
