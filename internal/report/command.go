package report

import (
	"github.com/berth-ebs/berth/internal/volume"
)

// A Command is one step of a remedy. Its arguments never come from tags, which anyone in
// the account may have written. Any command that deletes something asks first.
type Command struct {
	Tool   Tool
	Args   []string
	Region volume.Region
}

// Tool is the program of a command, with where it acts.
type Tool int

// The tools.
const (
	BerthInRegion Tool = iota
	BerthInCluster
	BerthOnHost
	Kubectl
)

// berth addresses the volume by its claim, if it has one.
func (s subject) berth(verb string, flags ...string) Command {
	if s.isBound() {
		return Command{Tool: BerthInCluster, Args: append([]string{verb, claimArgument(s.pv.Claim.Namespace, s.pv.Claim.Name)}, flags...)}
	}
	return Command{Args: append([]string{verb, string(s.ID)}, flags...)}
}

func claimArgument(namespace, name string) string { return "pvc/" + namespace + "/" + name }

func (s subject) delete() Command {
	return Command{Args: []string{"delete", string(s.ID), "--snapshot-first"}}
}

func (s subject) examine() []Command {
	return []Command{{Tool: BerthInCluster, Args: []string{"doctor", string(s.ID)}}}
}

// kubectlDelete asks first. A kubectl that is too old to ask refuses the flag.
func kubectlDelete(args ...string) Command {
	return Command{Tool: Kubectl, Args: append(append([]string{"delete"}, args...), "--interactive")}
}

// askItsCluster is for a volume that Kubernetes made, in a region's report. Deleting, replacing or growing
// it by its ID would go behind the cluster's back, and its claim's name may also be in another cluster.
func askItsCluster(kind Kind, detail string) verdict {
	return verdict{kind: kind, detail: detail + "; Kubernetes made it, so see its cluster's report", remedy: []Command{{Args: []string{"report", "--context", "CONTEXT"}}}}
}
