package preflight

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

func TestOnlyVolumesThatCameAfterTheLaunchAndNotFromKubernetesAreLate(t *testing.T) {
	launch := time.Now()
	at := func(id volume.ID, device volume.DeviceName, after time.Duration, state volume.AttachmentState) volume.Attachment {
		return volume.Attachment{Volume: id, Instance: "i-1", Device: device, State: state, Since: launch.Add(after)}
	}
	instance := volume.Instance{ID: "i-1", RootDevice: "/dev/sdz", Attachments: []volume.Attachment{
		at("with the root", "/dev/sdb", time.Second, volume.Attached), at("root", "/dev/sdz", 0, volume.Attached),
		at("late", "/dev/sdc", time.Minute, volume.Attached), at("a claim's", "/dev/sdd", time.Hour, volume.Attached),
		at("leaving", "/dev/sde", time.Hour, volume.Detaching),
	}}
	if got := lateVolumes(instance, []volume.ID{"a claim's"}); !slices.Equal(got, []string{"late"}) {
		t.Errorf("got %q", got)
	}
}
