package autogrow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/controllers/sweep"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A record is what the controller has done to a claim. It is written together with each new size.
type record struct {
	// From is the size of the file system that was too small. A kubelet goes on giving that for a while after it has grown.
	From volume.Bytes `json:"fromBytes"`
	// At has the times of the changes in the last day.
	At []time.Time `json:"at"`
}

func recordOf(claim kube.ClaimState) (r record) {
	_ = json.Unmarshal([]byte(claim.Annotations[annotation.Grown]), &r) // a claim that has not grown has none
	r.At = slices.DeleteFunc(r.At, func(at time.Time) bool { return time.Since(at) >= volume.ChangeWindow })
	return r
}

// grow enlarges a claim if that is due, or says why it cannot.
func (c *controller) grow(ctx context.Context, b kube.BoundClaim, policy volume.GrowPolicy, usage volume.Usage, m *meter) (health.Reason, error) {
	claim, past := b.Claim, recordOf(b.Claim)
	size := volume.SizeFor(max(claim.Requested, claim.Capacity))
	if m.capacity != claim.Capacity {
		m.capacity, m.since = claim.Capacity, time.Now()
	}
	// A file system takes a few percent for itself. One that is far smaller may have been measured before somebody else's resize.
	mayBeOutdated := (usage.Size == past.From || usage.Size < claim.Capacity/5*4) && time.Since(m.since) < 2*delay
	fill := m.Observe(time.Now(), usage)
	next, err := policy.NextSize(size, fill, delay)
	switch other := b.Settings.OtherGrower(); {
	case other != "":
		return health.GrowthConflict, problem.Conflict.Errorf("%s would grow this claim too, so Berth leaves it alone", other).
			Remedyf("remove its annotations, or set %s: off", annotation.GrowMax)
	case claim.Requested > claim.Capacity:
		return judgeResize(claim)
	case mayBeOutdated, claim.Deleting, b.Volume.Hold != nil:
		return "", nil
	case usage.Size == past.From:
		return health.GrowthFailed, problem.Failed.Errorf("the claim has grown to %s, and its file system has not", size).Remedyf("see berth doctor pvc/%s", claim.Claim)
	case errors.Is(err, volume.ErrAtMax):
		return health.AtMaximum, problem.WithRemedy(err, "free some room, or raise the annotation %s", annotation.GrowMax)
	case next == 0:
		return "", nil
	case len(past.At) >= volume.ChangesPerDay:
		return health.OutOfChanges, problem.Exhausted.Errorf("the claim needs %s, and EC2 allows its volume no further change until %s UTC", next, past.At[0].Add(volume.ChangeWindow).UTC().Format(time.DateTime)).
			Remedyf("free some room, and raise %s for next time", annotation.GrowBy)
	}
	note, _ := json.Marshal(record{usage.Size, append(past.At, time.Now().UTC().Truncate(time.Second))}) // it holds only numbers and times
	if err := c.Cluster.RequestSize(ctx, claim, next, map[string]string{annotation.Grown: string(note)}); err != nil {
		return health.GrowthFailed, sweep.IgnoreChanged(err)
	}
	c.Log.InfoContext(ctx, "claim enlarged", "namespace", claim.Namespace, "claim", claim.Name, "size", next)
	c.Events.OnClaim(claim.Claim, kube.Event{Reason: "Growing", Message: fmt.Sprintf("from %s to %s, because it is %.0f%% full and gains %.1f%% an hour", size, next, fill.Used, fill.PerHour)})
	return "", nil
}

// judgeResize passes on why a resize that is due has not been made. Changes by others count against EC2's limit too.
func judgeResize(claim kube.ClaimState) (health.Reason, error) {
	switch text := claim.ResizeError; {
	case text == "":
		return "", nil
	case strings.Contains(text, "VolumeModificationRateExceeded"):
		return health.OutOfChanges, problem.Exhausted.Errorf("EC2 allows the volume no further change yet: %s", text).Remedyf("free some room; the resizer keeps trying")
	default:
		return health.GrowthFailed, problem.Failed.Errorf("the claim's resize is failing: %s", text)
	}
}
