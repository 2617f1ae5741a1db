package agent

import (
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// A move fences its volume for two read lags before it stops anything. A claim that has seen the fence checks each second.
func TestAClaimInAnotherZoneSeesAMoveBeforeItsDowntimeBegins(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.volume("data", nil)
		n := w.node(sim.InstanceSpec{Zone: "us-east-1b"}).start(w.claims("db: {volume: data, dir: /db}"))
		n.says("is in us-east-1a")
		time.Sleep(190 * time.Second)

		fence := volume.Fence{Attempt: "attempt", Operation: volume.Move}
		w.Must(w.admin.ChangeTags(w.T.Context(), id, volume.Tags{volume.TagFence: fence.String()}, nil))
		fenced := time.Now()
		if n.says("is fenced"); time.Since(fenced) > 12*time.Second {
			w.T.Errorf("the claim saw the fence after %s", time.Since(fenced))
		}
	})
}
