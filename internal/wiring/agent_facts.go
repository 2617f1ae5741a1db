package wiring

import (
	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/health"
)

// agentFacts hands the doctor the claims that an agent has had since the host booted.
func (s Site) agentFacts() (facts health.AgentFacts) {
	overview := s.Monitor().Overview()
	for _, c := range overview.Claims {
		if c.Agent != claim.AgentAbsent {
			facts.Claims = append(facts.Claims, health.AgentClaim{
				Name: c.Claim, Dir: c.Dir, Volume: c.Volume, Detail: c.Detail, SoleSelector: c.SoleSelector,
				Failing: c.State == claim.Failing || c.State == claim.Unmounted, Held: c.State == claim.OnHold,
				AgentStopped: c.Agent == claim.AgentStopped,
			})
		}
	}
	for _, p := range overview.Problems {
		facts.Problems = append(facts.Problems, health.ConfigProblem(p))
	}
	return facts
}
