// Package preflight says what would change in a cluster if Berth took the place of aws-ebs-csi-driver. It only reads.
//
// What Berth would refuse is found by the driver's own parsers and rules. All that this
// package adds is what the AWS driver does instead, as docs/migrating.md lists it.
package preflight

import (
	"context"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/preflight/chart"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Checker checks one cluster.
type Checker struct {
	Cluster *kube.Client
	// Values are the Helm release's, or nil if none were given.
	Values chart.Values
	// CloudIn makes a client, and is told the cluster's region if that is known. If it is nil, EC2 is not read.
	CloudIn func(volume.Region) *ebs.Client
	// ReadFlags reads the driver's arguments, its mode first, as Berth would.
	ReadFlags func(args []string) (Flags, error)
}

// Flags are those of the driver's flags that bear on a check.
type Flags struct {
	Tagging   parameter.Tagging
	ClusterID string
	// FixesLimit is set if a node's attachment limit does not depend on its other disks.
	FixesLimit       bool
	NodeLocalVolumes bool
	// Values has the value, if only the default, of each flag that Berth acts on. Given names those in the arguments.
	Values map[string]string
	Given  []string
	// Ignored are those that Berth accepts and does not act on.
	Ignored []string
}

// A run is one check, with all that it has read and found.
type run struct {
	Checker
	Report
	clusterFacts
	cloudFacts
	release chart.Release
	// flags are the controller's, but for FixesLimit.
	flags Flags
	// planned has the flags that the values give, by the path of the controller or of a DaemonSet. It lacks any that are refused.
	planned map[string]Flags
}

// Check fails only if nothing of the cluster can be read. It reports any other failure as unchecked.
func (c Checker) Check(ctx context.Context) (Report, error) {
	ctx = progress.With(ctx, nil) // the rules' notes are about work that is not being done
	r := &run{Checker: c, planned: map[string]Flags{}, Report: Report{Findings: []Finding{}, Unchecked: []Unchecked{}}}
	if err := r.readCluster(ctx); err != nil {
		return Report{}, err
	}
	if r.readCloud(ctx); r.cloud != nil {
		defer r.cloud.Close()
	}
	r.checkValues(ctx)
	r.checkInstallation(ctx)
	r.checkClasses(ctx)
	r.checkVolumes(ctx)
	r.checkAttachments(ctx)
	r.checkClaims(ctx)
	r.checkNodes()
	r.sort()
	r.Checked = Counts{len(r.storageClasses) + len(r.attributesClasses) + len(r.snapshotClasses), len(r.volumes), len(r.nodes)}
	return r.Report, ctx.Err()
}

func spellAsKey(s problem.Setting) string { return spelling.CamelCase(string(s)) }
