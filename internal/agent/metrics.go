package agent

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ebs/berth/internal/claim"
)

func claimMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("berth_agent_claim_"+name, help, append([]string{"claim"}, labels...), nil)
}

var (
	stateMetric       = claimMetric("state", "1 for the state that a claim is in, and 0 for the others.", "state")
	warningMetric     = claimMetric("warning", "1 while a claim has a warning in the status file.")
	usedMetric        = claimMetric("used_bytes", "The space that is taken in a claim's file system.")
	availableMetric   = claimMetric("available_bytes", "The space that is left in a claim's file system, for users other than root.")
	usedRatioMetric   = claimMetric("used_ratio", "How full a claim's file system is, as df counts it, from 0 to 1.")
	inodesRatioMetric = claimMetric("inodes_used_ratio", "The share of a claim's inodes that is taken, from 0 to 1.")
	hasSnapshotMetric = claimMetric("has_snapshot", "1 if a claim's volume has a completed snapshot, and 0 if it has none. It is missing if EC2 has not said.")
	snapshotAgeMetric = claimMetric("snapshot_age_seconds", "The time since the newest completed snapshot of a claim's volume began.")
)

// Describe is part of [prometheus.Collector].
func (a *Agent) Describe(descriptions chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{stateMetric, warningMetric, usedMetric, availableMetric, usedRatioMetric, inodesRatioMetric, hasSnapshotMetric, snapshotAgeMetric} {
		descriptions <- desc
	}
}

// Collect is part of [prometheus.Collector].
func (a *Agent) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	statuses := a.Report().Claims
	backups := a.lastBackups(statuses)
	for _, s := range statuses {
		for _, state := range []claim.State{claim.Mounted, claim.Waiting, claim.OnHold, claim.Failing} {
			gauge(stateMetric, oneIf(s.State == state), s.Claim, string(state))
		}
		gauge(warningMetric, oneIf(s.Warning != ""), s.Claim)
		if full, measured := a.claims.Fullness(s); measured {
			gauge(usedMetric, float64(full.Used), s.Claim)
			gauge(availableMetric, float64(full.Available), s.Claim)
			gauge(usedRatioMetric, float64(full.Percent)/100, s.Claim)
			gauge(inodesRatioMetric, float64(full.InodesPercent)/100, s.Claim)
		}
		if last := backups[s.Volume]; last.known {
			gauge(hasSnapshotMetric, oneIf(last.ID != ""), s.Claim)
			if last.ID != "" {
				gauge(snapshotAgeMetric, max(0, time.Since(last.Started).Seconds()), s.Claim)
			}
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
