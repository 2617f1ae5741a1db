package claim

import (
	"cmp"

	"github.com/berth-ebs/berth/internal/machine"
)

// ClaimedDirs returns the directories of the host's claims.
func (m *Manager) ClaimedDirs() (dirs machine.ClaimedDirs) {
	all, _ := m.store.list("descriptions") // a user who cannot read them cannot mount either
	for _, c := range all {
		d, configured := c.description, ""
		if d.Dir.IsFixed() {
			there, _ := m.host.At(d.Dir.Base()) // a path that cannot be resolved has had no mount
			configured = there.Path
		}
		if id := cmp.Or(c.record.Wanted, c.record.Volume, c.record.DataVolume); id != "" {
			dirs = append(dirs, machine.ClaimedDir{Dir: cmp.Or(c.record.Dir, configured), Volume: id})
		} else if configured != "" && d.Status.State == Failing && !c.record.Forgotten {
			dirs = append(dirs, machine.ClaimedDir{Dir: configured, Failure: d.Status.Detail})
		} else if left := c.record.leaving(); left.Left != "" {
			dirs = append(dirs, machine.ClaimedDir{Dir: cmp.Or(c.record.Dir, configured), GivenUp: left})
		}
	}
	return dirs
}
