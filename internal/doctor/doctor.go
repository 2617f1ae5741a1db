// Package doctor lines up EC2's attachments, the kernel's disks, the mount table
// and Kubernetes' objects, and says where they disagree. It needs no record of
// Berth's, so it also works on hosts and clusters that something else manages.
//
// The look files gather facts, the check files judge them in pure functions, and
// only [Doctor.Fix] changes anything.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Doctor examines whichever of its sources are set.
type Doctor struct {
	Target Target
	Tools  Tools
	// Timing gives ReadLag and StuckAfter.
	Timing ebs.Timing

	// Host is this machine, and Self its instance if that is known.
	Host *host.Host
	Self ebs.Identity
	// InPlugin is set if the host is seen from the container of Berth's node plugin.
	InPlugin bool
	// OpenCloud connects to EC2. It is told the region of the cluster or the host, if known.
	OpenCloud func(context.Context, volume.Region) (*ebs.Client, error)
	Cluster   *kube.Operator
	// ClusterID is the name in the tags of the cluster's volumes. If empty, it is worked out.
	ClusterID string

	cloud *ebs.Client
}

// Examine reports what is wrong.
//
// EC2's reads lag, and work in progress looks like damage for a moment. So a
// finding counts only if it is still there on every look until its patience has
// run out. Where the first look finds nothing, it is the only one.
func (d *Doctor) Examine(ctx context.Context) (Report, error) {
	f, err := d.look(ctx, nil, nil)
	if err != nil {
		return Report{}, err
	}
	findings, began := d.diagnose(f), time.Now()
	for watched := time.Duration(0); len(findings) > 0; {
		doubt := slices.MaxFunc(findings, func(a, b Finding) int { return cmp.Compare(a.patience, b.patience) })
		if doubt.patience <= watched {
			break
		}
		wait := min(doubt.patience-watched, d.Timing.ReadLag)
		if watched == 0 && wait == d.Timing.ReadLag {
			progress.Notef(ctx, "looking again in %s, in case this is a stale read or work in progress: %s", wait, doubt.Summary)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return Report{}, ctx.Err()
		}
		watched = time.Since(began)
		if f, err = d.lookAgain(ctx, f, findings); err != nil {
			return Report{}, err
		}
		findings = lasting(findings, d.diagnose(f))
	}
	return f.report(findings), nil
}

// lookAgain fails if a source has fallen silent, which would pass for a cure.
func (d *Doctor) lookAgain(ctx context.Context, earlier *facts, findings []Finding) (*facts, error) {
	f, err := d.look(ctx, earlier, volumesOf(findings))
	if err != nil || f.cloudRead == earlier.cloudRead && len(f.hosts) >= len(earlier.hosts) {
		return f, err
	}
	for _, lost := range f.unchecked {
		if !slices.ContainsFunc(earlier.unchecked, func(u Unchecked) bool { return u.What == lost.What }) {
			return nil, volume.Unavailable.Errorf("it seemed that %s, but %s could not be read again: %s", findings[0].Summary, lost.What, lost.Why).Remedyf("try again")
		}
	}
	return f, nil
}

// lasting keeps the findings that were there before, with the patience that they had then.
func lasting(before, now []Finding) (kept []Finding) {
	patience := make(map[identity]time.Duration, len(before))
	for _, found := range before {
		patience[found.identity()] = found.patience
	}
	for _, found := range now {
		if first, seen := patience[found.identity()]; seen {
			found.patience = first
			kept = append(kept, found)
		}
	}
	return kept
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

// look gathers facts. After the first look, only the suspects are read from EC2 again.
func (d *Doctor) look(ctx context.Context, earlier *facts, suspects []volume.ID) (*facts, error) {
	f := &facts{}
	if d.Cluster != nil {
		if err := d.lookAtCluster(ctx, f, suspects); err != nil {
			return nil, err
		}
	}
	if d.Host != nil {
		if err := d.lookHere(ctx, f); err != nil {
			return nil, err
		}
	}
	if err := d.lookAtCloud(ctx, f, earlier, suspects); err != nil {
		return nil, err
	}
	f.now = time.Now()
	f.settle(d.ClusterID)
	return f, ctx.Err()
}

// diagnose runs every check.
func (d *Doctor) diagnose(f *facts) []Finding {
	c := checker{facts: f, tools: d.Tools, lag: d.Timing.ReadLag, stuckAfter: d.Timing.StuckAfter}
	if f.cluster != nil && f.cloudRead {
		c.tools.Region = f.region // it may have come from the nodes' labels
	}
	for _, h := range f.hosts {
		c.checkMounts(h)
		c.checkDisks(h)
		c.checkLinks(h)
	}
	for _, v := range f.volumes {
		c.checkAttachments(v)
		c.checkKey(v)
	}
	if f.cluster != nil {
		c.checkCluster()
	}
	return slices.DeleteFunc(c.findings, func(found Finding) bool { return !f.concerns(found.Volume) && !f.concerns(found.intruder) })
}

// checker collects the findings in one set of facts.
type checker struct {
	*facts
	tools           Tools
	lag, stuckAfter time.Duration
	findings        []Finding
}

// glance is the least patience. A host's mounts, disks and links are not read in
// one instant, so an unmount or a hot-plug between the reads looks like a fault.
const glance = time.Second

func (c *checker) add(found Finding) {
	found.patience = max(found.patience, min(glance, c.lag))
	c.findings = append(c.findings, found)
}

// untilOverdue is the patience for work that began at the given time.
func (c *checker) untilOverdue(since time.Time) time.Duration {
	return max(c.lag, c.stuckAfter-max(0, c.now.Sub(since)))
}
