package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A run is over once these have passed, which is how another host knows that it is not live.
const checksLimit, cleanUpLimit = 30 * time.Minute, 15 * time.Minute

// run is one pass through the checks.
type run struct {
	Options
	id       runID
	self     volume.Identity
	timing   awsconfig.Timing
	ebs      *ebs.Client
	cloud    *provision.Service
	redactor redactor

	// These are unset away from the instance.
	machine   *machine.Machine
	host      *host.Host
	dirs      runDirs
	leftovers leftovers

	made    resources
	results []Result
	lags    lagMeter

	// What one check leaves for later ones.
	data        volume.AttachedVolume
	disk        host.Disk
	tokenVolume volume.ID
	snapshot    volume.Snapshot
	files       map[string][]byte
}

func newRun(client *ebs.Client, timing awsconfig.Timing, o Options) *run {
	timing = timing.OrDefaults()
	return &run{
		Options: o, id: runID(strings.ToLower(rand.Text()[:12])), timing: timing, ebs: client, cloud: provision.New(client),
		redactor: newRedactor(o), lags: lagMeter{assumed: timing.ReadLag}, files: map[string][]byte{},
	}
}

// A runID is in the name and the tags of all that its run makes.
type runID string

// The parts of a run, each a volume or a snapshot.
const (
	dataVolume, tokenVolume, restoredVolume = "data", "token", "restored"
	unwrittenSnapshot, writtenSnapshot      = "unwritten", "written"
)

func (id runID) name(part string) string { return "berth-selftest-" + string(id) + "-" + part }

func (r *run) tags() volume.Tags {
	return r.Tags.With(volume.TagSelftest, string(r.id)).With(volume.TagSelftestInstance, string(r.self.Instance))
}

// snapshotTags mark a snapshot as a proof. So nothing takes it for a backup, and the CLI's IAM policy lets it be deleted.
func (r *run) snapshotTags(part string) volume.Tags {
	return r.tags().With(volume.TagProof, r.id.name(part))
}

func (r *run) spec(part string) volume.Spec {
	return volume.Spec{
		Name: r.id.name(part), Tags: r.tags(), Encrypted: true, Key: r.Key,
		Shape: volume.Shape{Type: volume.GP3, Size: firstSize}, Placement: volume.Placement{Zone: r.self.Zone},
	}
}

func (r *run) execute(ctx context.Context) Report {
	r.runChecks(ctx)
	release := kernel.Release()
	report := Report{
		Interrupted: ctx.Err() != nil, Region: r.ebs.Region(), InstanceType: r.self.Type, FS: r.FS,
		Kernel: fmt.Sprintf("%d.%d", release[0], release[1]),
	}
	if report.Interrupted {
		progress.Notef(ctx, "interrupted, so cleaning up")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
	defer cancel()
	r.record(ctx, cleanUpCheck)
	report.Checks = r.results
	report.Passed = report.Err() == nil
	return report
}

func (r *run) runChecks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checksLimit)
	defer r.lags.wait()
	defer cancel()
	if len(r.leftovers.runs) > 0 || !r.leftovers.dead.isEmpty() {
		r.record(ctx, leftoversCheck)
	}
	for _, c := range checks {
		if !c.onHost || r.host != nil {
			r.record(ctx, c)
		}
	}
}

// A check returns one of these, with the reason, to get that status.
var errNotApplicable, errSkipped = errors.New("not applicable"), errors.New("skipped")

// A refutation is what a check saw that contradicts its assumption. Any other error leaves the assumption untested.
type refutation struct{ error }

func refutedf(format string, args ...any) *problem.Error {
	return problem.Failed.Wrap(refutation{fmt.Errorf(format, args...)})
}

// record runs a check if it can be run, and adds its result.
func (r *run) record(ctx context.Context, c check) {
	result := Result{Name: c.name, Assumption: c.assumption, Expects: c.expects}
	began, ready, err := time.Now(), c.needs == "" || r.holds(c.needs), ctx.Err()
	if ready && err == nil {
		result.Detail, err = c.run(r, ctx)
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		result.Status, result.Detail = Skipped, "interrupted"
	case !ready:
		result.Status, result.Detail = Skipped, "needs "+c.needs
	case err == nil:
		result.Status = Passed
	case errors.Is(err, errNotApplicable):
		result.Status = NotApplicable
	case errors.Is(err, errSkipped):
		result.Status = Skipped
	case errors.As(err, new(refutation)):
		result.Status, result.Refuted, result.Detail, result.Remedy = Failed, true, err.Error(), remedies(err)
	case c.assumption && problem.KindOf(err) == problem.NotFound: // this run made it, so the ID is right
		result.Status, result.Detail, result.Remedy = Failed, err.Error(), "reads may be staler than is assumed: run it again with a longer --read-lag"
	case ctx.Err() != nil:
		result.Status, result.Detail, result.Remedy = Failed, "the selftest ran out of time: "+err.Error(), "run it again"
	default:
		result.Status, result.Detail, result.Remedy = Failed, err.Error(), remedies(err)
	}
	result.Detail, result.Remedy = r.redactor.text(result.Detail), r.redactor.text(result.Remedy)
	result.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	r.results = append(r.results, result)
}

func (r *run) holds(name string) bool {
	for _, result := range r.results {
		if result.Name == name {
			return result.Status == Passed || result.Status == NotApplicable
		}
	}
	return false
}

// remedies gives the advice of each of several failures, once.
func remedies(err error) string {
	var all []string
	for _, failure := range problem.Split(err) {
		if remedy := problem.Remedy(failure); remedy != "" && !slices.Contains(all, remedy) {
			all = append(all, remedy)
		}
	}
	return strings.Join(all, "; ")
}
