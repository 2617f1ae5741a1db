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
		Percent: share(u.UsedBytes(), u.UsedBytes()+u.AvailableBytes), InodesPercent: share(u.UsedInodes(), u.Inodes),
	}
}

func share(part, whole int64) volume.Percent {
	if whole <= 0 {
		return 0
	}
	return volume.Percent(math.Ceil(100 * float64(part) / float64(whole)))
}

// DeviceSize returns the size of the disk or the partition that is mounted, or 0 if it has gone.
func (o MountPoint) DeviceSize() volume.Bytes { return disk.SizeOf(o.Device) }
