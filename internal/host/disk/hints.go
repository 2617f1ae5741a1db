package disk

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/volume"
)

// Hints are what sysfs shows, with no proof.
type Hints struct{ tree *Tree }

// Hints returns the tree's.
func (t *Tree) Hints() Hints { return Hints{t} }

// Volumes returns those that the disks' serials name.
func (h Hints) Volumes() (ids []volume.ID) {
	disks, _ := h.tree.List() // a computer with no sysfs has none
	for _, info := range disks {
		if id := info.serialVolume(); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// Await returns once a disk matches, the disks cannot be listed, or the context ends.
func (h Hints) Await(ctx context.Context, ev volume.Evidence) {
	for {
		disks, err := h.tree.listSince(time.Now().Add(-PollInterval))
		if err != nil || slices.ContainsFunc(disks, func(info Info) bool { return info.Matches(ev) }) || pause.For(ctx, PollInterval) != nil {
			return
		}
	}
}
