package machine

import (
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// A ClaimedDir is a directory on which an agent's claim keeps a volume.
type ClaimedDir struct {
	Dir    string
	Volume volume.ID
	// Failure says why a claim has no volume.
	Failure string
	// GivenUp has the volume that a person has had the claim forget.
	GivenUp stale.Change
}

// ClaimedDirs are those of a host, the latest first.
type ClaimedDirs []ClaimedDir

// on returns the latest claim on a directory. It is the zero value if there is none.
func (all ClaimedDirs) on(dir string) ClaimedDir {
	if i := slices.IndexFunc(all, func(c ClaimedDir) bool { return c.Dir == dir }); i >= 0 {
		return all[i]
	}
	return ClaimedDir{}
}

// check refuses any volume but the claim's on a claim's directory, where it would last only until the next boot.
func (all ClaimedDirs) check(v volume.Volume, dir string) error {
	id, own := v.ID, all.on(dir).Volume
	if own == "" || slices.Contains(lineOf(v), own) {
		return nil
	}
	if id == "" {
		id = "ID"
	}
	return problem.Refused.Errorf("%q belongs to an agent's claim, which would mount %s there again at the next boot", dir, own).
		Remedyf("to give the claim another matching volume, run berth resume %[1]s --volume %[2]s; if no agent has the claim any more, run berth resume %[1]s --forget", spelling.ForShell(dir), id)
}

// checkMayStartEmpty keeps a mount from doing what a claim on its directory has refused to do.
func (all ClaimedDirs) checkMayStartEmpty(dir string) error {
	if failure := all.on(dir).Failure; failure != "" {
		return problem.Refused.Errorf("%q belongs to an agent's claim, which has failed: %s", dir, failure).
			Remedyf("mend that; or, to start empty, run berth resume %s --forget", spelling.ForShell(dir))
	}
	return nil
}

// endsHold reports whether a mount ends its volume's hold. One away from the claim's directory does not.
func (all ClaimedDirs) endsHold(id volume.ID, dir string) bool {
	return slices.Contains(all, ClaimedDir{Dir: dir, Volume: id}) || !slices.ContainsFunc(all, func(c ClaimedDir) bool { return c.Volume == id })
}
