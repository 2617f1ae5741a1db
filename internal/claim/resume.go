package claim

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// resumed is the state that [Manager.Resume] leaves in a claim's description, until an agent takes it up.
const resumed State = "resumed"

const (
	// agentTimeout is several times as long as a running agent takes to notice that a claim is resumed.
	agentTimeout = 3 * time.Second
	resumePoll   = 50 * time.Millisecond
)

// Resumed is how a claim stands after [Manager.Resume].
type Resumed struct {
	Status
	// NoAgent is set if no agent has taken the claim up. The next one to run will.
	NoAgent bool
}

// ResumeRequest says how a claim goes on. With neither Forget nor Volume, it keeps its volume.
type ResumeRequest struct {
	// Claim is the claim's name or its directory.
	Claim string
	// Forget has the claim give up its volume, and lets it start empty.
	Forget bool
	// Volume is a match for the claim to take in place of its own.
	Volume volume.ID
	// AllowInconsistent goes with either. It lets the volume have data from another instant than the ones that it belongs with.
	AllowInconsistent bool
}

// Resume ends a claim's hold. If an agent is running, it succeeds only once that has mounted the claim.
func (m *Manager) Resume(ctx context.Context, r ResumeRequest) (Resumed, error) {
	if r.Forget && r.Volume != "" {
		return Resumed{}, problem.Invalid.Errorf("a claim cannot both take %s and be free to start empty", r.Volume).Remedyf("leave out %s", problem.Setting("forget"))
	} else if r.AllowInconsistent && !r.Forget && r.Volume == "" {
		return Resumed{}, problem.Invalid.Errorf("%s does not say which volume is meant", provision.SettingAllowInconsistent).Remedyf("add %s or %s", problem.Setting("volume"), problem.Setting("forget"))
	}
	key, err := m.keyOf(r.Claim)
	if err == nil {
		err = m.resume(ctx, key, r)
	}
	if err != nil {
		return Resumed{}, err
	}
	for began := time.Now(); ; {
		latest := m.store.get(key).description.Status
		switch {
		case latest.State == Mounted:
			return Resumed{Status: latest}, nil
		case latest.Detail != "":
			return Resumed{Status: latest}, problem.Failed.Errorf("the claim is resumed, but %s", latest)
		case latest.State == resumed && time.Since(began) > agentTimeout:
			return Resumed{Status: latest, NoAgent: true}, nil
		case latest.State != resumed:
			if status, err := m.awaitPass(ctx, key); status.State == Mounted || err != nil {
				return Resumed{Status: status}, err
			}
		}
		if err := pause.For(ctx, resumePoll); err != nil {
			return Resumed{}, problem.Unavailable.Errorf("the claim is resumed, and the agent is still working on it: %w", err).Remedyf("see the agent's log")
		}
	}
}

// awaitPass waits for the end of the agent's pass. If the agent could not write how that ended, the mount table tells.
func (m *Manager) awaitPass(ctx context.Context, key string) (Status, error) {
	lock, err := m.store.lock(ctx, key)
	if err != nil {
		return Status{}, nil // the caller's next pause reports the deadline
	}
	defer lock.Close()
	c := m.store.get(key)
	status := c.description.Status
	if status.State != Waiting || status.Detail != "" {
		return status, nil
	}
	if there, _ := m.host.At(c.record.Dir); there.Mounted && !there.Dead && there.Volume == c.record.Volume {
		return Status{Claim: status.Claim, State: Mounted, Volume: there.Volume, Dir: there.Path}, nil
	}
	return status, problem.Failed.Errorf("the claim is resumed and not mounted, and the agent could not write why to %s", m.store.dir).Remedyf("see the agent's log")
}

func (m *Manager) keyOf(nameOrDir string) (key string, _ error) {
	all, err := m.store.list("descriptions")
	if err != nil {
		return "", err
	}
	var names, dirs []string
	for _, c := range all {
		d, dir := c.description, path.Clean(nameOrDir)
		names = append(names, d.Name)
		if strings.EqualFold(d.Name, nameOrDir) || string(d.Dir) == dir || c.record.Dir == dir {
			key, dirs = cmp.Or(key, c.key), append(dirs, cmp.Or(c.record.Dir, string(d.Dir)))
		}
	}
	slices.Sort(names)
	slices.Sort(dirs)
	switch dirs = slices.Compact(dirs); {
	case len(all) == 0:
		return "", problem.NotFound.Errorf("no agent has run a claim on this host").Remedyf("start the agent first")
	case key == "":
		return "", problem.NotFound.Errorf("no claim of this host has the name or directory %q", nameOrDir).Remedyf("%s", spelling.Choices(nameOrDir, "claims", slices.Compact(names)))
	case len(dirs) > 1:
		return "", problem.Invalid.Errorf("%q stands for %d claims", nameOrDir, len(dirs)).Remedyf("give the directory of one: %s", strings.Join(dirs, ", "))
	}
	return key, nil
}

func (m *Manager) resume(ctx context.Context, key string, r ResumeRequest) error {
	lock, err := m.store.lock(ctx, key)
	if err != nil {
		return err
	}
	defer lock.Close()
	c := m.store.get(key)
	there, _ := m.host.At(c.record.Dir) // a claim with no directory has no mount
	stored := c.record
	if r.Forget || r.Volume != "" { // a person's choice outlasts a look
		c.record = c.record.asWritable(key)
	}
	changed := c.record
	changed.Wanted = r.Volume
	switch replaces := r.Forget || r.Volume != "" && r.Volume != c.record.Volume; {
	case c.err != nil && !replaces:
		return problem.WithRemedy(c.err, "restore it; or, to go on without it, add %s", problem.Setting("forget"))
	case replaces && there.Mounted && !there.Dead && there.Volume != "" && there.Volume != r.Volume:
		return problem.Refused.Errorf("%s is still mounted on %s", there.Volume, there.Path).Remedyf("stop what uses it, and run berth unmount %s first", spelling.ForShell(there.Path))
	case replaces:
		// An attach must still be finished, and stopped units be started.
		changed = record{Version: recordVersion, Forgotten: r.Forget, Wanted: r.Volume, Dir: stored.Dir, Attaching: c.record.Attaching, Detaching: c.record.Detaching, UnitsStopped: c.record.UnitsStopped}
		changed.Change = c.record.leaving() // whatever it then mounts has taken over from this
		if r.Forget {
			changed.GivenUp, changed.GivenUpAs = cmp.Or(c.record.DataVolume, c.record.GivenUp), cmp.Or(c.record.Selector, c.record.GivenUpAs)
		} else {
			changed.DataVolume, changed.Selector, changed.MountKey = cmp.Or(c.record.DataVolume, r.Volume), c.record.Selector, c.record.MountKey
		}
	}
	if r.Forget || r.Volume != "" {
		changed.ToldAt, changed.MayBeInconsistent = time.Now(), r.AllowInconsistent
	}
	if !reflect.DeepEqual(changed, stored) {
		if err := state.Save(m.store.recordFile(key), changed); err != nil {
			return fmt.Errorf("save the claim's record: %w", err)
		}
	}
	if stored.Volume != "" {
		if err := m.machine.Holds().Resume(stored.Volume, stored.Dir); err != nil {
			return err
		}
	}
	return m.store.markResumed(c)
}

// markResumed asks the claim's agent for a pass. An earlier request keeps its time, which shows that no agent is running. The claim's lock must be held.
func (s store) markResumed(c storedClaim) error {
	if c.description.Status.State == resumed {
		return nil
	}
	c.description.Status = Status{Claim: c.description.Name, State: resumed}
	return state.Save(s.descriptionFile(c.key), c.description)
}

func (s store) describedAt(key string) time.Time {
	info, err := os.Stat(s.descriptionFile(key))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// IsResumed reports whether a person has asked for the claim to be tried again now.
func (r *Reconciler) IsResumed() bool {
	d, _ := state.Load[description](r.store.descriptionFile(r.claim.Key()))
	return d.Status.State == resumed
}

// describe tells other processes how the claim stands. The claim can do without.
func (r *Reconciler) describe(ctx context.Context, result Result) {
	if err := r.store.describe(r.claim, r.statusOf(result)); err != nil {
		r.log.DebugContext(ctx, "claim's description not written", "reason", err)
	}
}

// WithHeldOptions gives a request for the directory of a claim that is on hold the claim's
// mount options, before its own. That mount ends the hold, and becomes the claim's.
func (m *Manager) WithHeldOptions(r host.StageRequest) host.StageRequest {
	there, _ := m.host.At(r.Dir)           // the mount reports these failures
	all, _ := m.store.list("descriptions") // and without descriptions there are no options to give
	for _, c := range all {
		if held, _ := m.machine.Holds().OnHold(c.record.Volume, c.record.Dir); held && c.record.Dir == there.Path {
			d := c.description
			r.FS, r.Options, r.ReadOnly = cmp.Or(r.FS, d.FS), slices.Concat(d.Options, r.Options), r.ReadOnly || d.ReadOnly
			r.Partition = cmp.Or(r.Partition, d.Partition)
			break
		}
	}
	return r
}
