package health

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestStatesThatTheSimulatorLacks(t *testing.T) {
	problems := Problems{}
	problems.addState("vol-a", true, true, volume.Status{Checks: "io-performance: degraded"})
	if len(problems["vol-a"]) != 2 || !problems.Has("vol-a", VolumeFailed) || !problems.Has("vol-a", VolumeDegraded) {
		t.Errorf("got %v", problems)
	}
}

func TestALargeCheckIsSpreadOverTime(t *testing.T) {
	testenv.Play(t, sim.Settings{}, func(_ *testing.T, c *testenv.World) {
		ids := make([]volume.ID, 2000)
		for i := range ids {
			ids[i] = volume.ID(fmt.Sprintf("vol-%017x", i))
		}
		ctx := testenv.Within(c.T, 1900*time.Millisecond)
		_, err := NewCloud(c.Client(sim.Local)).Expected(ctx, ids)
		if calls := c.CallCount("DescribeVolumes"); err == nil || calls != 4 {
			c.T.Errorf("%d calls in two seconds, and the error %v", calls, err)
		}
	})
}
