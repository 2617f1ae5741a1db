package explorer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	claims "github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"

	"github.com/berth-ebs/berth/internal/sim"
)

// An admin makes the ordinary mistakes with the agents' volume, using other tools than Berth's, and undoes each.
type admin struct {
	actor
	ec2      *ebs.Client
	current  volume.ID
	snapshot volume.SnapshotID
}

// adminHistory is what the admin has done, for the checks.
type adminHistory struct {
	working atomic.Bool
	// firstWrite names a file that the agents' data has. It is set once a snapshot of that data shows in every read.
	firstWrite atomic.Pointer[string]
	stale      sync.Map // the IDs of copies that only look like the agents' volume
	edited     atomic.Bool
	switched   atomic.Bool // so the claim names the switchover's volume
	moved      atomic.Bool // so a successor must have every write
}

func (w *world) newOutsideClient() *ebs.Client {
	p := &process{w: w, name: outsider, instance: sim.Local, ctx: w.ctx}
	return p.dial(nil)
}

func (w *world) administer() {
	defer w.admin.working.Store(false)
	a := &admin{actor: w.newActor("admin"), ec2: w.newOutsideClient()}
	for a.current == "" && a.sleep(time.Second) {
		for _, v := range a.cloud.Volumes() {
			if nameOf(v.Tags) == agentsVolume && a.data.has(v.ID) {
				a.current = volume.ID(v.ID)
			}
		}
	}
	a.backUp("backup")
	w.admin.firstWrite.Store(new(string(a.current) + ".1"))
	pick(a.dice, a.makeTwin, a.leaveOldCopy, a.renameVolume, a.renameForNewHosts, a.editClaim, a.damageRecord, a.deleteVolume, a.rollBackSwitchover, a.replaceVolume, a.replaceVolume)()
}

func (a *admin) backUp(name string) {
	a.insist("snapshot", func() error {
		s, err := a.ec2.CreateSnapshot(a.ctx, ebs.SnapshotRequest{Volume: a.current, Name: name, Tags: volume.Tags{volume.TagSnapshotOf: agentsVolume}})
		a.snapshot = s.ID
		return err
	})
	a.sleep(a.lag + a.cloud.Settings().Snapshot)
}

func (a *admin) insist(what string, call func() error) {
	for !a.over() {
		err := call()
		if a.journal.notef(a.name, "%s: %v", what, err); err == nil {
			return
		}
		a.sleep(2 * time.Second)
	}
}

// disturb takes the volume from its instance, so that both agents must choose again.
func (a *admin) disturb(mistake string) {
	a.total.add("faults: " + mistake)
	a.journal.notef(a.name, "%s", mistake)
	a.forceDetach(string(a.current))
	a.sleep(time.Minute + a.upTo(15*time.Second)) // a create that should not happen waits out the read lag first
}

func (a *admin) restore(name string, zone volume.Zone) (id volume.ID) {
	a.insist("restore", func() error {
		v, err := a.ec2.Create(a.ctx, volume.Spec{Name: name, Placement: volume.Placement{Zone: zone}, Source: volume.Source{Snapshot: a.snapshot}})
		id = v.ID
		return err
	})
	return id
}

func (a *admin) rename(id volume.ID, name string) {
	a.insist("rename", func() error { return a.ec2.ChangeTags(a.ctx, id, volume.Tags{volume.TagName: name}, nil) })
}

func (a *admin) twinIn(zone volume.Zone) (remove func()) {
	twin := a.restore("twin", zone)
	a.admin.stale.Store(string(twin), true)
	a.rename(twin, agentsVolume)
	return func() { a.insist("delete the twin", func() error { return a.ec2.Delete(a.ctx, twin) }) }
}

func (a *admin) makeTwin() {
	zone := pick(a.dice, volume.Zone(sim.Zone), sim.OtherZone)
	defer a.twinIn(zone)()
	a.disturb("a stale twin in " + string(zone))
}

// leaveOldCopy deletes the volume, so that a twin from before its last snapshot is the only match.
func (a *admin) leaveOldCopy() {
	removeTwin := a.twinIn(sim.Zone)
	a.backUp("later backup")
	a.deleteCurrent()
	a.disturb("only an old copy is left")
	removeTwin()
	a.restoreUnlessTheClaimDoes()
}

// renameForNewHosts leaves nothing but the tags of its last mount to tie the volume to the claim.
func (a *admin) renameForNewHosts() {
	a.insist("delete the snapshot", func() error { return a.ec2.DeleteSnapshot(a.ctx, a.snapshot) })
	a.insist("untag", func() error { return a.ec2.ChangeTags(a.ctx, a.current, nil, []string{volume.TagCreatedAs}) })
	a.rename(a.current, agentsVolume+"-old")
	a.sleep(a.lag)
	a.restartAgents(func() {
		a.takeFromAll()
		for _, file := range a.records() {
			a.must(os.Remove(file))
		}
	})
	a.disturb("the agents' volume is renamed, and they have no records")
	a.rename(a.current, agentsVolume)
}

func (a *admin) renameVolume() {
	if a.agentsSource() != "" { // a host with no record would rightly restore the snapshot
		a.editClaim()
		return
	}
	a.rename(a.current, agentsVolume+"-old")
	a.disturb("the agents' volume is renamed")
	a.rename(a.current, agentsVolume)
}

func (a *admin) restartAgents(change func()) {
	for _, i := range a.instances {
		a.stopAgent(i)
	}
	change()
	for _, i := range a.instances {
		a.revive(i.agent)
	}
}

func (a *admin) stopAgent(i *instance) {
	for !a.seize(i.agent) && a.sleep(time.Second) {
		continue
	}
}

func (a *admin) takeFromAll() {
	for _, i := range a.instances {
		a.takeAway(a.current, i)
	}
}

// leaveOnlyTheRecords is for stopped agents. It takes away the mounts and the tags that would also tell them of their volume.
func (a *admin) leaveOnlyTheRecords() {
	a.takeFromAll()
	a.insist("untag", func() error { return a.ec2.ChangeTags(a.ctx, a.current, nil, []string{volume.TagMountedBy}) })
	a.sleep(a.lag)
}

func (a *admin) editClaim() {
	a.restartAgents(func() { a.leaveOnlyTheRecords(); a.admin.edited.Store(true) })
	a.disturb("an edited claim")
	a.sleep(30 * time.Second) // a failing claim has backed off
	a.restartAgents(func() { a.admin.edited.Store(false) })
}

func (a *admin) damageRecord() {
	originals := map[string][]byte{}
	a.restartAgents(func() {
		a.leaveOnlyTheRecords()
		a.admin.edited.Store(true)
		for _, file := range a.records() {
			originals[filepath.Dir(file)] = testenv.Value(os.ReadFile(file))
			a.must(os.Truncate(file, int64(a.IntN(len(originals[filepath.Dir(file)])-2))))
		}
	})
	a.disturb("a damaged record")
	a.restartAgents(func() {
		a.admin.edited.Store(false)
		for _, file := range a.records() {
			if original, damaged := originals[filepath.Dir(file)]; damaged {
				a.must(os.WriteFile(file, original, 0o644))
			}
		}
	})
}

func (a *admin) records() (files []string) {
	for _, i := range a.instances {
		files = append(files, testenv.Value(filepath.Glob(filepath.Join(i.config.StateDir, "agent", "claims", "*.json")))...)
	}
	return files
}

func (a *admin) deleteVolume() {
	a.deleteCurrent()
	a.disturb("the agents' volume is deleted")
	a.restoreUnlessTheClaimDoes()
}

func (a *admin) deleteCurrent() {
	a.insist("delete", func() error {
		if _, exists := a.cloud.Volume(string(a.current)); !exists { // the reply was lost
			return nil
		}
		a.must(a.cloud.Inject(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(a.current), For: 20 * time.Second}))
		a.forceDetach(string(a.current))
		return a.ec2.Delete(a.ctx, a.current)
	})
}

func (a *admin) restoreUnlessTheClaimDoes() {
	if a.agentsSource() == "" {
		a.restore(agentsVolume, sim.Zone)
	}
}

// agentsSource is the from of the agents' claim.
func (w *world) agentsSource() claims.Source {
	return pick(w.dice("source"), claims.FromDefault, claims.FromSnapshotOrBlank)
}

// agentsClaim is the same on both instances, but for its directory. An edit makes it match no volume.
func (i *instance) agentsClaim() string {
	selector, from := "volume: "+agentsVolume, ""
	if i.w.admin.switched.Load() {
		selector = "volume: " + switchedVolume
	}
	if source := i.w.agentsSource(); source != "" {
		from = ", from: " + string(source)
	}
	if i.w.admin.edited.Load() && i.hadData.Load() { // a host with no record cannot tell an edit from a new claim
		selector += pick(i.w.dice("edit"), ", tags: {env: prod}", "-two") // against another name, only the record helps
	}
	return fmt.Sprintf("claims: {data: {%s, dir: %q, fs: %s, create: {size: 1GiB%s}}}", selector, i.agentsDir(), pick(i.w.dice("file system"), "ext4", "ext4", "xfs"), from)
}

// checkAgentsData follows every sight of an agent's mount.
func (i *instance) checkAgentsData(id string) {
	if _, stale := i.w.admin.stale.Load(id); stale {
		i.w.breachf("wrong volume: the claim on %s has the stale twin %s", i.name, id)
	}
	if name := i.w.admin.firstWrite.Load(); name != nil {
		if _, err := os.Stat(filepath.Join(i.agentsDir(), *name)); errors.Is(err, fs.ErrNotExist) && i.volumeAt(i.agentsDir()) == id {
			i.w.breachf("empty start: the claim on %s has %s, without the data that a snapshot holds", i.name, id)
		}
	}
}
