package health

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/volume"
)

// AgentFacts are what a host's agents have said since it booted, checked against its mounts.
type AgentFacts struct {
	Claims   []AgentClaim
	Problems []ConfigProblem
}

// AgentClaim is a claim of the host agent. One that only waits for its volume, as on a standby, is neither failing nor held.
type AgentClaim struct {
	Name, Dir     string
	Volume        volume.ID
	Failing, Held bool
	// Detail says why it is not mounted.
	Detail       string
	AgentStopped bool
	// SoleSelector gives what the claim selects on an instance, if it expects one match in the region.
	SoleSelector func(volume.Instance) (volume.Selector, bool)
}

// A ConfigProblem is a reason why an agent cannot read its claims.
type ConfigProblem struct {
	// File is empty if the claims come from elsewhere.
	File   string
	Detail string
}

func (c *checker) checkAgents(h *HostFacts) {
	for _, claim := range h.agents.Claims {
		found := Finding{
			Volume: claim.Volume, Stage: StageClaim, Subject: claim.Name, About: About{Host: h, AgentClaim: claim},
			Evidence: []string{"agent: " + claim.Detail},
		}
		if claim.AgentStopped {
			found.Evidence = append(found.Evidence, "agent: it is not running")
		}
		switch {
		case claim.Held:
			found.Kind, found.Summary = HeldClaim, fmt.Sprintf("the claim %s is on hold, and stays unmounted even after a reboot", claim.Name)
		case claim.Failing:
			found.Kind, found.Summary, found.gracePeriod = FailingClaim, fmt.Sprintf("the claim %s is failing", claim.Name), c.lag
		default:
			continue
		}
		c.add(found)
	}
	for _, p := range h.agents.Problems {
		c.add(Finding{
			Kind: BrokenConfig, Stage: StageConfig, Subject: p.File, About: About{Host: h},
			Summary: "the agent cannot use " + cmp.Or(p.File, "its claims"), Evidence: []string{"agent: " + p.Detail},
		})
	}
}
