package host

import (
	"github.com/berth-ebs/berth/internal/host/disk"
)

// Hints tell the cloud side what the kernel shows. They prove nothing.
func (h *Host) Hints() disk.Hints { return h.disks.Hints() }
