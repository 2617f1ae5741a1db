package upgrade

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// In the samples "pool" and "trying", a host with no record would take one of the spares.

func TestRecordPicksTheClaimsVolumeFromAPool(t *testing.T) {
	withSample(t, "pool", daysOld, func(s sample) {
		s.stillSays("status.json", s.agent().Expect(0).Stdout)
		s.hasData("/mnt/db-a", "data")
	})
}

func TestRecordKeepsAClaimFromLeavingItsVolumeForASpare(t *testing.T) {
	withSample(t, "pool", daysOld, func(s sample) {
		s.json("modify", "data", "--untag=role")
		s.agent("--dry-run").Expect(3)
	})
}

func TestAttachWithNoKnownOutcomeIsSettledFirst(t *testing.T) {
	withSample(t, "trying", daysOld, func(s sample) {
		s.agent().Expect(0)
		s.hasData("/mnt/data", "data")
	})
}

// A partitioned volume stays attached, unless the record says that the claim attached it and never mounted it.
func TestUntriedVolumeIsGivenBack(t *testing.T) {
	withSample(t, "untried", daysOld, func(s sample) {
		equal(s, "before", s.ls("root").State, "in-use")
		s.agent("--read-lag=100ms").Expect(3)
		equal(s, "after", s.ls("root").State, "available")
	})
}

// A dry run cannot see the partition table of a volume that is not attached.
func TestSkippedVolumeStaysSkipped(t *testing.T) {
	withSample(t, "skipped", daysOld, func(s sample) { s.agent("--dry-run").Expect(3) })
}

func TestStoppedUnitsAreStarted(t *testing.T) {
	withSample(t, "units", daysOld, func(s sample) {
		s.write(s.path("systemctl"), "#!/bin/sh\n[ $1 = show ] || echo \"$@\" >>/mnt/orders\n")
		s.stillSays("status.json", s.agent().Expect(0).Stdout)
		orders := strings.Fields(s.read("/mnt/orders"))
		equal(s, "the order to systemd", orders[0]+" "+orders[len(orders)-1], "start db.service")
	})
}

func TestKopsVolumesAreMountedWhileEC2IsDown(t *testing.T) {
	withSample(t, "kops", daysOld, func(s sample) {
		main, events := s.ls("main"), s.ls("events")
		s.berth("sim", "fault", "error").Expect(0)
		s.stillSays("status.json", s.berth("agent", "--kops", "--once", "--wait=1ms", "--timeout=10s", "--instance=master").Expect(0).Stdout)
		s.hasData("/mnt/master-"+main.ID, "main")
		s.hasData("/mnt/master-"+events.ID, "events")
	})
}

func TestHoldKeepsAVolumeUnmounted(t *testing.T) {
	withSample(t, "hold", daysOld, func(s sample) {
		status := testenv.JSON[struct{ Claims []struct{ State string } }](s.agent().Expect(1))
		equal(s, "the claim", status.Claims[0].State, "on-hold")
		equal(s, "the volume", s.ls("data").State, "available")

		// Only the claim's own volume goes on its directory, and that ends the hold.
		s.berth("mount", "other", "/mnt/data", "--create", "--size=1").Expect(3, "berth resume")
		s.json("mount", "data", "/mnt/data")
		s.run("umount", "/mnt/data")
		s.agent().Expect(0)
		s.hasData("/mnt/data", "data")
	})
}
