package volume

import (
	"fmt"
	"slices"
	"testing"

	"github.com/berth-ebs/berth/internal/problem"
)

func TestAGroupLeavesOutTheInstancesOtherVolumesAndTheRootByItsFlag(t *testing.T) {
	instance := Instance{ID: "i-1", RootDevice: "/dev/0"}
	var volumes []Volume
	for n := range 44 {
		a := Attachment{Volume: ID(fmt.Sprint("vol-", n)), Instance: instance.ID, Device: DeviceName(fmt.Sprint("/dev/", n)), State: Attached}
		instance.Attachments, volumes = append(instance.Attachments, a), append(volumes, Volume{ID: a.Volume, Attachments: []Attachment{a}})
	}
	for _, first := range []int{0, 1} {
		if plan, err := PlanGroup(volumes[first:4], instance); err != nil || plan.WithRoot != (first == 0) || len(plan.Excluded) != 40 || slices.Contains(plan.Excluded, "vol-0") {
			t.Errorf("from vol-%d: %+v, %v", first, plan, err)
		}
	}
	if _, err := PlanGroup(volumes[1:3], instance); problem.KindOf(err) != problem.Exhausted {
		t.Errorf("41 exclusions gave %v", err)
	}
}
