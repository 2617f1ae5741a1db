package claim

import (
	"cmp"

	"github.com/berth-ebs/berth/internal/machine"
)

// ClaimedDirs returns the directories of the host's claims.
func (m *Manager) ClaimedDirs() (dirs machine.ClaimedDirs) {
	all, _ := m.store.list("descriptions") // a user who cannot read them cannot mount either
	for _, c := range all {
		if id := cmp.Or(c.record.Wanted, c.record.Volume, c.record.DataVolume); id != "" {
			dirs = append(dirs, machine.ClaimedDir{Dir: c.record.Dir, Volume: id})
		} else if d := c.description; d.Dir.IsFixed() && d.Status.State == Failing && !c.record.Forgotten {
			there, _ := m.host.At(d.Dir.Base())
			dirs = append(dirs, machine.ClaimedDir{Dir: there.Path, Failure: d.Status.Detail})
		}
	}
	return dirs
}
