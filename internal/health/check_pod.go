package health

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Blocked pod is one that a volume keeps from starting.
type Blocked struct {
	Pod kube.Pod
	// Claim is the name of the claim at fault, if one is known to be.
	Claim   string
	HeldFor kube.HoldReason
	// OtherZone has a node that takes pods. It is empty if no zone has.
	OtherZone volume.Zone
}

// Kubernetes gives these causes only as text.
var (
	blamesVolume  = regexp.MustCompile(`(?i)volume|free storage|subpath|error mounting`).MatchString
	volumeInEvent = regexp.MustCompile(`volume "([^"]+)"`)
)

// checkPod finds what keeps the examined pod from starting. Where that may be a volume, it always finds something.
func (c *checker) checkPod() []Finding {
	pod := c.Cluster.pod
	var findings []Finding
	if i := slices.IndexFunc(pod.ContainerErrors, blamesVolume); i >= 0 {
		findings = append(findings, c.onPod(FailedMount, claimFacts{}, "a container cannot be given its volume", "kubelet: "+pod.ContainerErrors[i]))
	}
	if !pod.Starting {
		return findings
	}
	for _, claim := range pod.claims {
		if found, isBlocked := c.checkPodsClaim(claim); isBlocked {
			findings = append(findings, found)
		}
	}
	switch {
	case len(findings) > 0:
	case pod.Node != "":
		return c.checkSetUp()
	case blamesVolume(pod.Unscheduled):
		findings = append(findings, c.onPod(UnschedulablePod, claimFacts{}, "no node suits both it and its volumes", pod.schedulerLine()))
	}
	return findings
}

func (p *podFacts) schedulerLine() string {
	return "scheduler: " + cmp.Or(p.Unscheduled, "it has given no reason")
}

func (c *checker) onPod(kind Kind, claim claimFacts, cause string, evidence ...string) Finding {
	pod := c.Cluster.pod
	name, pv := pod.Namespace+"/"+pod.Name, c.Cluster.states[claim.PersistentVolume]
	return Finding{
		Kind: kind, Volume: pv.Volume, Stage: StagePod, Subject: name, gracePeriod: c.untilOverdue(pod.Created),
		Summary: fmt.Sprintf("the pod %s has not started: %s", name, cause), Evidence: evidence,
		About: About{Blocked: Blocked{Pod: pod.Pod, Claim: claim.Name, HeldFor: pv.HeldFor()}},
	}
}

func (c *checker) checkPodsClaim(claim claimFacts) (_ Finding, isBlocked bool) {
	pod, pv := c.Cluster.pod, c.Cluster.states[claim.PersistentVolume]
	its := "its claim " + claim.Name
	switch {
	case claim.missing:
		return c.onPod(MissingClaim, claim, its+" does not exist", fmt.Sprintf("Kubernetes: the namespace %s has no such claim", claim.Namespace)), true
	case claim.Deleting:
		return c.onPod(MissingClaim, claim, its+" is being deleted", "Kubernetes: the claim is Terminating, so no pod may begin to use it"), true
	case claim.Lost:
		return c.onPod(LostClaim, claim, its+" is Lost", whyLost(claim.ClaimBinding)), true
	case claim.Pending:
		return c.onPod(PendingClaim, claim, its+" is Pending", whyPending(pod.events[claim.UID])), true
	case pod.Node != "" || pv.Name == "":
		return Finding{}, false
	case pv.HeldFor() != "":
		return c.onPod(HeldVolume, claim, "Berth keeps pods from "+its,
			fmt.Sprintf("Kubernetes: %s has the annotation berth/held (for: %s), and a zone label that no node has", pv.Name, pv.HeldFor())), true
	}
	return c.checkZone(claim, pv)
}

// onLostClaim is for a claim that is examined by itself.
func (c *checker) onLostClaim(claim kube.ClaimBinding) Finding {
	name := claim.Namespace + "/" + claim.Name
	return Finding{
		Kind: LostClaim, Volume: c.Cluster.states[claim.PersistentVolume].Volume, Stage: StagePod, Subject: "any of " + name, gracePeriod: c.minGrace,
		Summary: fmt.Sprintf("the claim %s is Lost, so no pod can start on it", name), Evidence: []string{whyLost(claim)},
		About: About{Blocked: Blocked{Pod: kube.Pod{Namespace: claim.Namespace}, Claim: claim.Name}},
	}
}

func whyLost(claim kube.ClaimBinding) string {
	return fmt.Sprintf("Kubernetes: the PersistentVolume %s is gone, or is no longer this claim's", claim.PersistentVolume)
}

// whyPending prefers a failure to the notes of progress that come between its repeats.
func whyPending(events []kube.ListedEvent) string {
	if len(events) == 0 {
		return "Kubernetes: the claim has no PersistentVolume, and no event was seen that says why"
	}
	for _, event := range slices.Backward(events) {
		if event.Warning {
			return eventLine(event)
		}
	}
	return eventLine(events[len(events)-1])
}

func eventLine(event kube.ListedEvent) string { return "event " + event.Reason + ": " + event.Message }

func (c *checker) checkZone(claim claimFacts, pv kube.VolumeState) (_ Finding, isBlocked bool) {
	zones := pv.Zones
	if v, known := c.Volumes[pv.Volume]; known && len(zones) == 0 {
		zones = append([]volume.Zone{v.Zone}, v.StandbyZones...)
	}
	open := map[volume.Zone]bool{}
	for _, node := range c.Cluster.nodes {
		if node.TakesNewPods() {
			open[node.Zone] = true
		}
	}
	// A node with no zone label may be in any zone.
	if len(zones) == 0 || open[""] || slices.ContainsFunc(zones, func(zone volume.Zone) bool { return open[zone] }) {
		return Finding{}, false
	}
	found := c.onPod(NoNode, claim, fmt.Sprintf("its claim %s is in %s, which has no node for it", claim.Name, zones[0]),
		fmt.Sprintf("Kubernetes: no node in %s is Ready and uncordoned", zones[0]), c.Cluster.pod.schedulerLine())
	found.Blocked.OtherZone = cmp.Or(slices.Sorted(maps.Keys(open))...)
	return found, true
}

// checkSetUp is for a pod that has a node, where its volumes are attached and then mounted.
func (c *checker) checkSetUp() (findings []Finding) {
	pod := c.Cluster.pod
	failures, mounted := volumeFailures(pod.events[pod.UID])
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		claim, isClaim := find(pod.claims, func(claim claimFacts) bool { return claim.PersistentVolume == name })
		what := "a volume"
		if isClaim {
			what = "its claim " + claim.Name
		}
		kind, verb := FailedMount, "mounted on"
		if failures[name].Reason == "FailedAttachVolume" {
			kind, verb = FailedAttach, "attached to"
		}
		findings = append(findings, c.onPod(kind, claim, fmt.Sprintf("%s cannot be %s %s", what, verb, pod.Node), eventLine(failures[name])))
	}
	if len(findings) > 0 || mounted || len(pod.claims) == 0 {
		return findings
	}
	return []Finding{c.onPod(WaitingPod, claimFacts{}, "nothing shows that its volumes are mounted",
		fmt.Sprintf("Kubernetes: it is %s old, and has no sandbox on %s, which the kubelet makes once they are", spelling.Age(c.now.Sub(pod.Created)), pod.Node))}
}

// volumeFailures returns the last failure of each volume that no later event shows to be over, by the name in
// its message. It also reports whether the kubelet has gone on to the steps that follow the mounts.
func volumeFailures(events []kube.ListedEvent) (failures map[string]kube.ListedEvent, mounted bool) {
	failures = map[string]kube.ListedEvent{}
	for _, event := range events {
		var name string
		if match := volumeInEvent.FindStringSubmatch(event.Message); match != nil {
			name = match[1]
		}
		switch event.Reason {
		case "FailedAttachVolume", "FailedMount", "FailedMapVolume":
			failures[name], mounted = event, false
		case "SuccessfulAttachVolume":
			if failures[name].Reason == "FailedAttachVolume" {
				delete(failures, name)
			}
		case "FailedCreatePodSandBox", "Pulling", "Pulled", "Created", "Started":
			clear(failures)
			mounted = true
		}
	}
	if len(failures) > 1 {
		delete(failures, "") // the kubelet's time-out, which only repeats the others
	}
	return failures, mounted
}
