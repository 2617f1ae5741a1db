package claim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// These let a restore or a move, which is another process than the agent, stop a claim and have it go on. They implement [machine.Claims].

// Of returns the claims that have one of the volumes as their own, mounted or not.
func (m *Manager) Of(ids ...volume.ID) (claims []machine.Claim) {
	all, _ := m.store.list("descriptions") // a user who cannot read them cannot unmount either
	for _, c := range all {
		if d, id := c.description, cmp.Or(c.record.Volume, c.record.DataVolume); id != "" && c.record.Dir != "" && slices.Contains(ids, id) {
			claim := machine.Claim{Key: c.key, Name: d.Name, Dir: c.record.Dir, Partition: d.Partition, Options: d.Options, Units: d.Units, ByID: strings.HasPrefix(c.record.Selector, string(id))}
			claim.NeedsCheck = c.record.Stale || c.record.Unmatched || c.record.Edited
			if d.ReadOnly {
				claim.Options = append(claim.Options, "ro")
			}
			claims = append(claims, claim)
		}
	}
	return claims
}

// Pause stops a claim's units. The agent leaves the claim alone until unlock is called, and then asks EC2 before it mounts anything.
func (m *Manager) Pause(ctx context.Context, key string) (unlock func(), err error) {
	lock, err := m.store.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	c := m.store.get(key)
	c.record.Unmatched, c.record.UnitsStopped = true, true
	if err = c.err; err == nil {
		err = cmp.Or(state.Save(m.store.recordFile(key), c.record), m.store.markResumed(c))
	}
	if units := c.description.Units; err == nil && len(units) > 0 {
		end := progress.Beginf(ctx, progress.Stop, "%s", strings.Trim(fmt.Sprint(units), "[]"))
		err = m.host.Systemctl(ctx, host.Stop, units)
		end(err)
	}
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("stop the claim %s: %w", c.description.Name, err)
	}
	return func() { _ = lock.Close() }, nil
}

// Wake cuts short the wait of each claim that has had one of the volumes, or has seen it.
func (m *Manager) Wake(ctx context.Context, ids ...volume.ID) error {
	all, err := m.store.list("descriptions")
	for _, c := range all {
		there, _ := m.host.At(c.record.Dir) // a failure shows as no mount
		isUndisturbed := there.Mounted && !there.Dead && !c.record.UnitsStopped
		if r := c.record; !isUndisturbed && slices.ContainsFunc([]volume.ID{r.Volume, r.DataVolume, r.Awaited, r.Seen}, func(id volume.ID) bool { return slices.Contains(ids, id) }) {
			err = cmp.Or(err, m.wake(ctx, c.key))
		}
	}
	return err
}

func (m *Manager) wake(ctx context.Context, key string) error {
	lock, err := m.store.lock(ctx, key)
	if err != nil {
		return err
	}
	defer lock.Close()
	return m.store.markResumed(m.store.get(key))
}

// failureTimeout gives an agent several tries at a failure that may pass.
const failureTimeout = 20 * time.Second

// AwaitMount waits until the claim's agent has mounted a volume.
func (m *Manager) AwaitMount(ctx context.Context, key string, id volume.ID) (hasAgent bool, _ error) {
	for {
		c := m.store.get(key)
		status := c.description.Status
		there, _ := m.host.At(c.record.Dir) // a failure shows as no mount
		switch {
		case status.State == Mounted && there.Mounted && !there.Dead && there.Volume == id:
			return true, nil
		case status.State == resumed && time.Since(m.store.describedAt(key)) > agentTimeout:
			return false, nil
		case status.State == Failing && time.Since(m.store.describedAt(key)) > failureTimeout:
			return true, problem.Failed.Errorf("%s", status).Remedyf("the agent goes on trying; see berth status")
		}
		if pause.For(ctx, resumePoll) != nil {
			return true, problem.Unavailable.Errorf("the agent has not mounted it yet: %s", status).Remedyf("see berth status")
		}
	}
}

// Adopt does for a claim with no agent what that would have done after the mount.
func (m *Manager) Adopt(ctx context.Context, key string, v volume.Volume) error {
	lock, err := m.store.lock(ctx, key)
	if err != nil {
		return err
	}
	defer lock.Close()
	c := m.store.get(key)
	if c.err != nil {
		return c.err
	}
	if units := c.description.Units; len(units) > 0 {
		if err := m.host.Systemctl(ctx, host.Start, units); err != nil {
			return err
		}
	}
	c.record.Volume, c.record.DataVolume, c.record.Unmatched, c.record.UnitsStopped = v.ID, v.ID, false, false
	c.record.RestoredFrom, c.record.Ancestors, c.record.CreatedAt = v.Source.Snapshot, v.Ancestors(), v.Created.Unix()
	c.description.Status = Status{Claim: c.description.Name, State: Mounted, Volume: v.ID, Member: c.record.Member, Dir: c.record.Dir}
	return cmp.Or(state.Save(m.store.recordFile(key), c.record), state.Save(m.store.descriptionFile(key), c.description))
}
