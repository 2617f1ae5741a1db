package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

func (sh doctorShell) tagOf(id, key string) string {
	all := sh.Volumes()
	return all[slices.IndexFunc(all, func(v sim.Volume) bool { return v.ID == id })].Tags[key]
}

func TestAVolumeHasItsClaimsLabelsFromCreation(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	_, claim := kubetest.Bound("", "shop", "data", 1)
	claim.Labels, claim.Spec.VolumeName, claim.Status.Phase = map[string]string{"app": "db", "other": "x"}, "", corev1.ClaimPending
	api.Put(claim)
	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags"})
	made := testenv.Value(sh.controller("--kubeconfig", api.Kubeconfig(), "--tags-from-claim-labels", "app").CreateVolume(testenv.Within(t, time.Minute), &csi.CreateVolumeRequest{
		Name: "pvc-1", VolumeCapabilities: []*csi.VolumeCapability{singleWriter},
		Parameters: map[string]string{"csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pvc/name": "data"},
	}))
	if id := made.GetVolume().GetVolumeId(); sh.tagOf(id, "app") != "db" || sh.tagOf(id, "other") != "" {
		t.Errorf("the volumes are %+v", sh.Volumes())
	}
}

func TestTheCompanionWorksUnderItsPolicy(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	id := sh.create("data", "--kms-key", "alias/good", "--tag", "ebs.csi.aws.com/cluster=true")
	pv, claim := kubetest.Bound(volume.ID(id), "shop", "data", 1)
	claim.Labels = map[string]string{"app": "db"}
	api.Put(pv)
	api.Put(claim)
	lost := sh.Add(sim.InstanceSpec{})
	node := kubetest.Node("lost", sh.InstanceID(lost))
	node.Status.Conditions[0].Status = corev1.ConditionUnknown
	api.Put(node)
	api.Put(kubetest.Attachment(volume.ID(id), node.Name))
	sh.Must(sh.TerminateInstance(lost))
	sh.limit("companion", "--features", "failover,retag", "--kms-key", "alias/good")

	statusReads := sh.CallCount("DescribeVolumeStatus")
	companion := sh.Start("companion", "--kubeconfig", api.Kubeconfig(), "--failover", "--health-interval=1s", "--tags-from-claim-labels=app")
	companion.Await("the tag", func() bool { return sh.tagOf(id, "app") == "db" })
	api.Update(claim, func() { claim.Labels = map[string]string{} })
	companion.Await("the tag to go", func() bool { return sh.tagOf(id, "app") == "" })
	companion.Await("the node to be out of service", func() bool { return len(api.Node(node.Name).Spec.Taints) > 0 })
	companion.Await("a whole check of health", func() bool { return sh.CallCount("DescribeVolumeStatus") > statusReads+1 })
	if log := companion.Stop().Stderr; strings.Contains(log, "permission") || strings.Contains(log, "not authorized") {
		t.Error(log)
	}
}
