package doctor

import (
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
)

// podRemedy is for what keeps a pod from starting.
func (ad *advisor) podRemedy(kind health.Kind, b health.Blocked) (remedy string, commands []string) {
	namespace := b.Pod.Namespace
	claim := "pvc/" + namespace + "/" + b.Claim
	describeClaim := []string{ad.tools.kubectl("-n", namespace, "describe", "pvc", b.Claim)}
	describePod := []string{ad.tools.kubectl("-n", namespace, "describe", "pod", b.Pod.Name)}
	switch kind {
	case health.MissingClaim:
		return "Create the claim, once any old one has gone. If it was deleted and its volume was kept, bring it back with its data instead:",
			[]string{ad.tools.inCluster("undelete", claim)}
	case health.PendingClaim:
		return "Put right what the claim's events name. Kubernetes keeps trying.", describeClaim
	case health.LostClaim:
		return "If a move, a restore or an undelete of the claim was interrupted, run it again. If its PersistentVolume is gone, create that again, with the same name and volume. If that is Released, undelete the claim.",
			append(describeClaim, ad.tools.inCluster("undelete", claim))
	case health.HeldVolume:
		return heldRemedy(b.HeldFor, claim), []string{ad.tools.inCluster("move", claim, "--abort")}
	case health.NoNode:
		const addNode = "Add a node in that zone, or uncordon or repair one."
		if b.OtherZone == "" {
			return addNode, []string{ad.tools.kubectl("get", "nodes", "--label-columns=topology.kubernetes.io/zone")}
		}
		return addNode + " Or move the volume to a zone that has one:", []string{ad.tools.inCluster("move", claim, "--zone", string(b.OtherZone))}
	case health.UnschedulablePod:
		return "Put right what the scheduler names. The pod needs one node that is in the zone of all its volumes, and has room for it and for them.", describePod
	case health.WaitingPod:
		return "Check that the node is Ready, and that the driver's controller and its node plugin there are running.", describePod
	}
	return "Put right what that message names. Kubernetes keeps trying.", describePod
}

func heldRemedy(reason kube.HoldReason, claim string) string {
	if reason == kube.ForRestart {
		return "Berth is restarting the pod after a dead mount. While its controller runs, the hold ends within five minutes. To end it now:"
	}
	return "Unless it is still running, finish it: run the same berth move or berth restore of " + claim + " again. Or put everything back as it was:"
}
