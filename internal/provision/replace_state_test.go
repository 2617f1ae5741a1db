package provision

import (
	"testing"

	"github.com/berth-ebs/berth/internal/volume"
)

func TestASwitchCountsIfOnlyTheReadOfTheNamedVolumeShowsIt(t *testing.T) {
	fence := volume.Fence{Operation: volume.Move, Attempt: "first"}
	before := volume.Volume{ID: "vol-00000001", Tags: volume.Tags{volume.TagFence: fence.String()}}
	after := volume.Volume{ID: before.ID, Tags: before.Tags.With(volume.TagReplacedBy, "vol-00000002")}
	for _, state := range []replaceState{{named: []volume.Volume{after}, fenced: []volume.Volume{before}}, {named: []volume.Volume{before}, fenced: []volume.Volume{after}}} {
		if old, _ := state.withSwitches().involved([]volume.Ref{{ID: before.ID}}); len(old) != 1 || !old[0].IsRetired() {
			t.Errorf("the attempt has %+v", old)
		}
	}
}
