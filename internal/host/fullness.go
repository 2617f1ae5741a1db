package host

import (
	"math"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/volume"
)

// Fullness is how much of a file system is taken. The shares are as df gives them: they
// leave out the blocks that are kept for root, and are rounded up.
type Fullness struct {
	Used          volume.Bytes   `json:"usedBytes"`
	Available     volume.Bytes   `json:"availableBytes"`
	Percent       volume.Percent `json:"usedPercent"`
	InodesPercent volume.Percent `json:"inodesUsedPercent"`
}

// Fullness is zero for a raw device.
func (u Usage) Fullness() Fullness {
	if u.Block {
		return Fullness{}
	}
	return Fullness{
		Used: volume.Bytes(u.UsedBytes()), Available: volume.Bytes(u.AvailableBytes),
		Percent: roundUp(u.Amounts().SpaceUsed()), InodesPercent: roundUp(u.Amounts().InodesUsed()),
	}
}

func roundUp(share volume.Percent) volume.Percent { return volume.Percent(math.Ceil(float64(share))) }

// DeviceSize returns the size of the disk or the partition that is mounted, or 0 if it has gone.
func (o MountPoint) DeviceSize() volume.Bytes { return disk.SizeOf(o.Device) }

// Amounts returns the usage of a file system.
func (u Usage) Amounts() volume.Usage {
	return volume.Usage{Size: volume.Bytes(u.Bytes), Used: volume.Bytes(u.UsedBytes()), Available: volume.Bytes(u.AvailableBytes), Inodes: u.Inodes, UsedInodes: u.UsedInodes()}
}
