package health

import (
	"slices"
	"time"
)

// Diagnose runs every check.
func (e *Examiner) Diagnose(f *Facts) []Finding {
	c := checker{Facts: f, minGrace: e.minGrace(), lag: e.Timing.ReadLag, stuckAfter: e.Timing.StuckAfter}
	for _, h := range f.Hosts {
		c.checkMounts(h)
		c.checkDisks(h)
		c.checkLinks(h)
		c.checkFstab(h)
		c.checkAgents(h)
	}
	for _, v := range f.Volumes {
		c.checkAttachments(v)
		c.checkKey(v)
	}
	c.checkTwins()
	c.checkReplacements()
	clusterRead := f.Cluster != nil && f.answers[clusterSource] == nil
	if clusterRead {
		c.checkCluster()
	}
	c.findings = slices.DeleteFunc(c.findings, func(found Finding) bool { return !f.Concerns(found.Volume) && !f.Concerns(found.ActualVolume) })
	if clusterRead && f.Cluster.pod != nil {
		return append(c.findings, c.checkPod()...)
	} else if clusterRead && f.Cluster.claim.Lost {
		return append(c.findings, c.onLostClaim(f.Cluster.claim))
	}
	return c.findings
}

// checker collects the findings in one set of facts.
type checker struct {
	*Facts
	minGrace, lag, stuckAfter time.Duration
	findings                  []Finding
}

// minGrace is the shortest grace period. A host's mounts, disks and links are not read in
// one instant, so an unmount or a hot-plug between the reads looks like a fault.
func (e *Examiner) minGrace() time.Duration { return min(time.Second, e.Timing.ReadLag) }

func (c *checker) add(found Finding) {
	found.gracePeriod = max(found.gracePeriod, c.minGrace)
	c.findings = append(c.findings, found)
}

// untilOverdue is the grace period for work that began at the given time.
func (c *checker) untilOverdue(since time.Time) time.Duration {
	return max(c.lag, c.stuckAfter-max(0, c.now.Sub(since)))
}
