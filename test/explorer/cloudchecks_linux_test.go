package explorer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

// A success must be true at the moment that it is reported. There is one excuse,
// for what no call to EC2 could have revealed: it was true within the read lag
// before the request, and somebody else has changed it since. What an earlier
// life of the same program did is no excuse.

func (w *world) excused(who, action, id, instance string, began time.Time, states ...sim.State) bool {
	since := began.Add(-w.lag)
	transitions := slices.DeleteFunc(w.cloud.Transitions(id), func(t sim.Transition) bool { return t.Instance != instance })
	if !wasIn(transitions, since, states...) || !w.journal.byAnother(who, action, id, since) {
		return false
	}
	w.total.add("limits met: another's " + action + " within the read lag")
	return true
}

func (w *world) checkCreated(who, id string, began time.Time) {
	v, _ := w.cloud.Volume(id)
	if v.State != sim.Available && v.State != sim.InUse && !w.excused(who, "DeleteVolume", id, "", began, sim.Available, sim.InUse) {
		w.breachf("phantom: %s was reported created, and is %s", id, cmp.Or(v.State, sim.Deleted))
	}
}

func (w *world) checkDeleted(id string) {
	if v, _ := w.cloud.Volume(id); isLive(v) {
		w.breachf("false success: %s was reported deleted, and is %s", id, v.State)
	}
}

func (w *world) attachment(id string, i *instance) sim.Attachment {
	v, _ := w.cloud.Volume(id)
	for _, a := range v.Attachments {
		if a.Instance == i.id {
			return a
		}
	}
	return sim.Attachment{State: sim.Detached}
}

func (w *world) checkAttached(who, id string, i *instance, device string, began time.Time) {
	a := w.attachment(id, i)
	if (a.State != sim.Attached || a.Device != device) && !w.excused(who, "DetachVolume", id, i.id, began, sim.Attached) {
		w.breachf("false success: %s was reported attached to %s as %s, and is %s %s", id, i.name, device, a.State, a.Device)
	}
}

func (w *world) checkDetached(id string, i *instance) {
	if a := w.attachment(id, i); a.State != sim.Detached {
		w.breachf("false success: %s was reported detached from %s, and is %s", id, i.name, a.State)
	}
}

func (w *world) checkGrown(id string, sizeGiB int) {
	v, _ := w.cloud.Volume(id)
	if v.Modification.State == sim.Modifying {
		v.Shape = v.Modification.From
	}
	if v.SizeGiB < sizeGiB {
		w.breachf("false success: %s was reported grown to %d GiB, and has %d to use (%s)", id, sizeGiB, v.SizeGiB, v.Modification.State)
	}
}

func (w *world) checkSnapshot(name, id string) {
	named := slices.DeleteFunc(w.cloud.Snapshots(), func(s sim.Snapshot) bool { return s.Tags["CSIVolumeSnapshotName"] != name })
	if len(named) != 1 || named[0].Volume != id {
		w.breachf("false success: %s was reported taken of %s, and %d snapshots have that name", name, id, len(named))
	}
}

// checkNames follows every change that Berth sends.
func (w *world) checkNames() {
	bearers := map[string]string{}
	for _, v := range w.cloud.Volumes() {
		_, stale := w.admin.stale.Load(v.ID)
		if name := nameOf(v.Tags); isLive(v) && !stale && v.Tags[volume.TagPending]+v.Tags[volume.TagReplacedBy] == "" {
			if other, taken := bearers[name]; taken {
				w.breachf("two volumes for one name: %s and %s are both %q", other, v.ID, name)
			}
			bearers[name] = v.ID
		}
		if v.Tags[volume.TagClaim] != "" {
			w.breachf("empty start: %s was created for a claim that was only edited", v.ID)
		}
	}
}

// checkNothingLeft runs when every claim has been deleted and every operator has let go.
func (w *world) checkNothingLeft() {
	for _, v := range w.cloud.Volumes() {
		name := nameOf(v.Tags)
		if isLive(v) && strings.HasPrefix(name, "pvc-") || name == sharedName && len(v.Attachments) > 0 {
			w.breachf("leak: %s, named %q, is still %s", v.ID, name, v.State)
		}
	}
}

func isLive(v sim.Volume) bool {
	return v.State == sim.Creating || v.State == sim.Available || v.State == sim.InUse
}

func nameOf(tags sim.Tags) string { return cmp.Or(tags["CSIVolumeName"], tags["Name"]) }
