//go:build linux

package main

import (
	"context"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTimingComesFromTheTrueTransitions(t *testing.T) {
	at := time.UnixMilli
	attach := waitingSteps[1]
	truth := []sim.Transition{{At: at(0), State: sim.Available}, {At: at(1250), State: sim.Attaching}, {At: at(3000), State: sim.Attached}}

	if got, err := attach.timing(at(1000), at(3500), truth); err != nil || got != (timing{lag: 0.75, notice: 0.5, began: at(1250), cloud: 1.75}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := attach.timing(at(1000), at(2999), truth); err == nil {
		t.Error("a success before the change was accepted")
	}
	if _, err := attach.timing(at(1000), at(3500), truth[:2]); err == nil {
		t.Error("a success without the change was accepted")
	}
}

func TestAWaveLastsUntilItsBucketHasLetTheLastCallThroughAndTheCloudHasFinished(t *testing.T) {
	attaches := make([]timing, 60) // ten more than the bucket holds, at five a second
	for i := range attaches {
		attaches[i] = timing{began: time.UnixMilli(int64(i)), cloud: 1}
	}
	attaches[54].cloud = 4
	o := outcome{timings: map[string][]timing{"attach": attaches}}
	if alone, withCloud := o.forcedSeconds(false), o.forcedSeconds(true); alone != 2 || withCloud != 5 {
		t.Errorf("got %v and %v s", alone, withCloud)
	}
}

func TestAFailedCallIsRepeatedWithDoublingPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []float64
		began, refused := time.Now(), errors.New("refused")
		err := provisioner.call(t.Context(), func(context.Context) error {
			tries = append(tries, time.Since(began).Seconds())
			return refused
		})
		if !errors.Is(err, refused) || !slices.Equal(tries, []float64{0, 1, 3, 7, 15, 31, 63, 127}) {
			t.Errorf("tried at %v s, and ended with %v", tries, err)
		}
	})
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		row  row
		want verdict
	}{
		{row{baseline: figure{2, 4}, subject: figure{0.5, 0.5}, goal: ratio(1, 6)}, met},
		{row{baseline: figure{2, 4}, subject: figure{0.5, 0.6}, goal: ratio(1, 6)}, missed},
		{row{subject: figure{1}, goal: ratio(1, 6)}, unjudged},
		{row{subject: figure{1}, goal: atMost(0)}, missed},
		{row{subject: figure{1}}, unjudged},
	} {
		err := missedGoals([]table{{rows: []row{c.row}}})
		if got := c.row.verdict(); got != c.want || (err != nil) != (c.want == missed) {
			t.Errorf("%+v is %q (%v), want %q", c.row, got, err, c.want)
		}
	}
}

func TestQuantilesInterpolate(t *testing.T) {
	values := []float64{4, 1, 3, 2}
	if got := []float64{quantile(values, 0), median(values), quantile(values, 1)}; !slices.Equal(got, []float64{1, 2.5, 4}) {
		t.Errorf("got %v", got)
	}
}

func TestScenariosAreChosenByName(t *testing.T) {
	if chosen, err := choose(" Burst, solo,"); err != nil || len(chosen) != 2 || chosen[0].name != "solo" || chosen[1].name != "burst" {
		t.Errorf("got %v, %v", chosen, err)
	}
	for _, list := range []string{"", "solo,brust"} {
		if _, err := choose(list); err == nil || !strings.Contains(err.Error(), scenarioNames()) {
			t.Errorf("%q gave %v", list, err)
		}
	}
}

func TestTheChartDrawsBarsToScale(t *testing.T) {
	svg, err := drawChart([]table{{"a < b", peerAndBerth, []row{
		{label: "lag", baseline: figure{1, 1, 3}, subject: figure{0.1, 0.2, 0.3}},
		{label: "memory", baseline: figure{80}, subject: figure{40}},
	}}})
	var drawn struct {
		Boxes []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	testenv.Must(t, errors.Join(err, xml.Unmarshal([]byte(svg), &drawn)))
	var widths []string
	for _, box := range drawn.Boxes[1+len(waitingSteps):] { // past the background and the legend
		widths = append(widths, box.Width)
	}
	if got := strings.Join(widths, " "); got != "100.0 100.0 300.0 10.0 20.0 30.0" {
		t.Errorf("the bars are %s wide", got)
	}
}

func startTrial(t *testing.T) (*trial, driver) {
	berth, _, err := findDrivers(testenv.Berth(t), "")
	testenv.Must(t, err)
	started, err := bench{dir: t.TempDir()}.newTrial(t.Context(), berth, sim.Settings{})
	testenv.Must(t, err)
	t.Cleanup(func() {
		if started.end(&err); err != nil {
			t.Error(err)
		}
	})
	return started, berth
}

func TestATrialRunsWholeLives(t *testing.T) {
	trial, _ := startTrial(t)
	o, err := trial.measure(t.Context(), burstOfLives, newClaims("test", 5, []string{trial.access.InstanceID}))
	if err != nil || o.calls["AttachVolume"].Total != 5 || len(o.timings["detach"]) != 5 || o.peakMiB == 0 || trial.liveVolumes() != 0 {
		t.Errorf("got %+v, %v, with %d volumes left", o, err, trial.liveVolumes())
	}
}

func TestListingsMustShowEveryVolume(t *testing.T) {
	trial, berth := startTrial(t)
	instances, err := trial.addInstances(2)
	if err == nil {
		_, err = trial.measure(t.Context(), inWaves(5, lifeSteps[:2]...), newClaims("test", 5, instances))
	}
	testenv.Must(t, err)
	if listings, err := trial.listEveryWay(t.Context(), berth, 5); err != nil || listings["doctor"].calls == 0 {
		t.Errorf("got %+v, %v", listings, err)
	}
	if _, err := trial.listEveryWay(t.Context(), berth, 6); err == nil {
		t.Error("a missing volume went unnoticed")
	}
}
