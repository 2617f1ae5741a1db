package report

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/spelling"
)

func (j judge) risks(s subject, waste verdict) []verdict {
	// Nothing writes to these, and what mends their waste ends their risk.
	if waste.kind == Retired || s.pv.Name != "" && !s.isBound() {
		if s.Encrypted {
			return nil
		}
		return []verdict{{kind: Unencrypted, detail: "it is not in use; see its waste", remedy: waste.remedy}}
	}
	return []verdict{j.nearlyFull(s), j.noRecentSnapshot(s), j.unencrypted(s)}
}

func (j judge) unencrypted(s subject) verdict {
	v := verdict{kind: Unencrypted, detail: "a move makes an encrypted copy, with a short downtime"}
	switch {
	case s.Encrypted:
		return verdict{}
	case s.isBeingReplaced():
		v.detail, v.remedy = "a restore or a move of it has not finished", s.examine()
	case j.isRoot(s):
		v.detail = "it is the root volume of " + s.Holders() + "; launch the instance again with an encrypted one"
	case j.isOfUnseenCluster(s):
		return askItsCluster(v.kind, "it is moved by way of its claim")
	default:
		v.remedy = []Command{j.whereMounted(s, s.berth("move", "--encrypted"))}
	}
	return v
}

func (j judge) noRecentSnapshot(s subject) verdict {
	v := verdict{kind: NoRecentSnapshot, detail: "it has no complete snapshot", remedy: []Command{j.whereMounted(s, s.berth("snapshot"))}}
	switch last := j.backedUp[s.ID]; {
	case j.backedUp == nil, s.IsPending(), j.now.Sub(last) <= j.SnapshotAge:
		return verdict{}
	case !last.IsZero():
		v.detail = "its newest snapshot is " + spelling.Age(j.now.Sub(last)) + " old"
	}
	return v
}

func (j judge) nearlyFull(s subject) verdict {
	detail, measured := j.Fullness[s.ID]
	if message, warned := j.fullClaims[s.pv.Claim.UID]; warned && !measured && s.isBound() {
		detail = cmp.Or(message, "its claim has a NearlyFull event")
	}
	if detail == "" {
		return verdict{}
	}
	if j.isOfUnseenCluster(s) {
		return askItsCluster(NearlyFull, detail)
	}
	limits, known := s.Type.Limits()
	size := s.Size + (s.Size+3)/4
	if known {
		size = min(size, limits.Size.Max)
	}
	if size <= s.Size {
		return verdict{kind: NearlyFull, detail: fmt.Sprintf("%s; %s can be no larger, so free some space", detail, s.Type)}
	}
	return verdict{kind: NearlyFull, detail: detail, remedy: []Command{j.whereMounted(s, s.berth("grow", "--size", fmt.Sprintf("%dGiB", size)))}}
}

// whereMounted has a command run as root if this host has the volume mounted, since it then works on the file system too.
func (j judge) whereMounted(s subject, c Command) Command {
	if _, here := j.Fullness[s.ID]; here && c.Tool == BerthInRegion {
		c.Tool = BerthOnHost
	}
	return c
}
