// Package health holds each judgement of a volume, an attachment or a mount, once,
// for the doctor, the CSI driver and the controllers.
//
// An [Examiner] lines up EC2's attachments, the kernel's disks, the mount table and
// Kubernetes' objects. It needs no record of Berth's, so it also works where something
// else manages them. The collect files gather [Facts], and the check files judge them in
// pure functions. [Cloud] and [Mounts] are the lighter checks that run all day.
// Only the repairs change anything.
package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Examiner examines whichever of its sources are set.
type Examiner struct {
	Target Target
	// Timing gives ReadLag and StuckAfter.
	Timing awsconfig.Timing

	// Host is this machine, and Self its instance if that is known.
	Host *host.Host
	Self volume.Identity
	// Agents tells how this host's agents and their claims stand.
	Agents func() AgentFacts
	// InPlugin is set if the host is seen from the container of Berth's node plugin.
	InPlugin bool
	// CloudIn makes a client. It is told the region of the cluster or the host, if known.
	CloudIn func(volume.Region) *ebs.Client
	Cluster *kube.AdminClient
	// ClusterID is the name in the tags of the cluster's volumes. If empty, it is worked out.
	ClusterID string

	cloud *ebs.Client
}

// An Examination is the latest facts, and what is wrong in them.
type Examination struct {
	*Facts
	Findings []Finding
	// Unconfirmed looked like findings until a source could no longer be read.
	Unconfirmed []Unchecked
}

// Examine reports what is wrong.
//
// EC2's reads lag, and work in progress looks like damage for a moment. So a
// finding counts only if it is still there on every pass until its grace period has
// run out. Where the first pass finds nothing, it is the only one.
func (e *Examiner) Examine(ctx context.Context) (Examination, error) {
	f, err := e.collect(ctx, nil, nil)
	if err != nil {
		return Examination{}, err
	}
	v, began := newRecheck(e.Diagnose(f), e.minGrace()), time.Now()
	if lag := e.Timing.ReadLag; v.remaining() >= lag && lag > 0 {
		slowest := slices.MaxFunc(v.findings, func(a, b Finding) int { return cmp.Compare(a.gracePeriod, b.gracePeriod) })
		progress.Notef(ctx, "looking again in %s, in case this is a stale read or work in progress: %s", lag, slowest.Summary)
	}
	for v.remaining() > 0 {
		if err := pause.For(ctx, min(v.remaining(), e.Timing.ReadLag)); err != nil {
			return Examination{}, err
		}
		earlier, at := f, time.Since(began)
		if f, err = e.collect(ctx, earlier, volumesOf(v.findings)); err != nil {
			return Examination{}, err
		}
		v.see(e.Diagnose(f), at, f.lostSince(earlier))
	}
	return Examination{f, v.findings, v.unconfirmed}, nil
}

func volumesOf(findings []Finding) []volume.ID {
	var ids []volume.ID
	for _, found := range findings {
		if found.Volume != "" {
			ids = append(ids, found.Volume)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// collect gathers facts. After the first pass, only the suspects are read from EC2
// again, and a source that fails is listed as unchecked, however much it matters.
func (e *Examiner) collect(ctx context.Context, earlier *Facts, suspects []volume.ID) (*Facts, error) {
	f := &Facts{answers: map[source]error{}}
	if earlier != nil {
		f.only = earlier.only
	}
	if e.Cluster != nil {
		err := e.collectCluster(ctx, f, suspects)
		if err != nil && earlier == nil {
			return nil, err
		}
		if !f.recordAnswer(clusterSource, err) {
			f.Cluster, f.only = earlier.Cluster, earlier.only // for the remedies; it is not judged again
		}
	}
	if e.Host != nil {
		if err := e.collectHost(ctx, f, earlier); err != nil {
			return nil, err
		}
	}
	if err := e.collectCloud(ctx, f, earlier, suspects); err != nil {
		return nil, err
	}
	f.now = time.Now()
	f.correlate(e.ClusterID)
	return f, ctx.Err()
}

// Resource is a kind of Kubernetes object that can be examined.
type Resource string

// The resources that a target can name.
const (
	Pod   Resource = "pod"
	Claim Resource = "pvc"
	Node  Resource = "node"
)

// Target narrows an examination. The zero value is the region or, given a cluster, that cluster.
type Target struct {
	// Here is this instance's volumes.
	Here   bool
	Volume volume.Ref

	Resource        Resource
	Namespace, Name string
}
