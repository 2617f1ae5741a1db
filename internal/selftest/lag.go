package selftest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// lagMeter measures how stale reads are, beside the other checks.
type lagMeter struct {
	assumed time.Duration
	running sync.WaitGroup
	all     []*lag
}

// lag is the measurement of one Describe action.
type lag struct {
	action string
	reads  int
	// oldest is the longest time after the change at which a read began and missed it.
	oldest time.Duration
	err    error
}

// measure starts to read, again and again, a change that EC2 has just confirmed. One read that shows
// it proves nothing, as the next may not. So it goes on for half as long again as the assumed lag.
func (m *lagMeter) measure(ctx context.Context, action string, shows func() (bool, error)) {
	const readsPerLag, giveUpAfterLags = 24, 5
	l, changed := &lag{action: action}, time.Now()
	m.all = append(m.all, l)
	m.running.Go(func() {
		for l.err == nil {
			age := time.Since(changed)
			shown, err := shows()
			if l.err = err; err != nil {
				return
			}
			if l.reads++; !shown {
				l.oldest = age
			}
			if shown && age > m.assumed*3/2 || age > giveUpAfterLags*m.assumed {
				return
			}
			l.err = pause.For(ctx, m.assumed/readsPerLag)
		}
	})
}

// wait returns the worst lag, once every measurement has ended.
func (m *lagMeter) wait() (worst time.Duration) {
	m.running.Wait()
	for _, l := range m.all {
		worst = max(worst, l.oldest)
	}
	return worst
}

// measureVolumeLag is for a volume that EC2 has just answered a create with.
func (r *run) measureVolumeLag(ctx context.Context, name string) {
	r.lags.measure(ctx, "DescribeVolumes", func() (bool, error) {
		found, err := r.cloud.Find(ctx, volume.Named(name))
		return len(found) > 0, err
	})
}

func (r *run) readLag(ctx context.Context) (string, error) {
	end := progress.Beginf(ctx, progress.Wait, "to see how stale reads are")
	worst := r.lags.wait()
	end(ctx.Err())
	var found []string
	var failures []error
	for _, l := range r.lags.all {
		found = append(found, fmt.Sprintf("%s %s in %d reads", l.action, l.oldest.Round(time.Millisecond), l.reads))
		failures = append(failures, l.err)
	}
	detail := fmt.Sprintf("%s is assumed; the stalest: %s", r.lags.assumed, strings.Join(found, ", "))
	switch {
	case worst > r.lags.assumed:
		return "", refutedf("%s", detail).
			Remedyf("give every Berth in this region a --read-lag well above %s, and %s: a stale read could pass for the truth", worst.Round(time.Millisecond), reportIt)
	case len(found) == 0:
		return "needs a change that succeeded", errSkipped
	}
	return detail, problem.Join(failures...)
}
