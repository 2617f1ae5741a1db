package doctor

import (
	"cmp"
	"fmt"

	"github.com/berth-ebs/berth/internal/health"
)

// agentRemedy is for a finding in the agent's claims or its file.
func (ad *advisor) agentRemedy(found health.Finding) (remedy string, commands []string) {
	switch claim := found.AgentClaim; {
	case found.Kind == health.BrokenConfig:
		return "Correct it, and have the agent read it again. A running agent keeps its old claims meanwhile, but none starts with a wrong file.",
			[]string{sudo("systemctl", "reload-or-restart", "--no-block", "berth-agent")}
	case found.Kind == health.HeldClaim:
		return "If the work that it was unmounted for is done, end the hold.", []string{ad.tools.sudoBerth("resume", cmp.Or(claim.Dir, claim.Name))}
	case claim.AgentStopped:
		return "Start the agent, which tries again.", []string{sudo("systemctl", "start", "--no-block", "berth-agent")}
	}
	return "Put right what the agent names. A running agent keeps trying; one that ran with --once must be run again.", []string{ad.tools.sudoBerth("status")}
}

func fstabRemedy(found health.Finding) (remedy string, commands []string) {
	switch line := found.FstabLine; {
	case line.Missing:
		remedy = fmt.Sprintf("Attach the volume that line %d is for, or remove the line. If it stays, name the file system by its UUID, and add nofail.", line.Line)
	case found.Kind == health.FstabDevice:
		remedy = fmt.Sprintf("On line %d, name the file system by its UUID, as lsblk --fs shows it, and have nofail among the options. Or give the volume to the agent.", line.Line)
	default:
		remedy = fmt.Sprintf("Add nofail to the options on line %d, and have what uses the directory wait for its mount. Or give the volume to the agent.", line.Line)
	}
	return remedy, []string{"sudoedit /etc/fstab", sudo("systemctl", "daemon-reload")}
}
