package csi_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// Kubernetes' translation of an in-tree PersistentVolume gives the node a bare ID, and no attribute but the partition.
func TestTheCanaryFormatsAnEncryptedVolumeOfAnInTreeClass(t *testing.T) {
	c := newCluster(t, sim.Local)
	stage := func(name string, annotations map[string]string) (dir string, _ error) {
		b := c.dynamic(c.ForeignVolume(name, 1, true), nil)
		b.pv.Annotations, b.pv.Spec.CSI = annotations, nil
		b.pv.Spec.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "aws://" + sim.Zone + "/" + b.id, FSType: "ext4"}
		_, err := c.node.NodeStageVolume(t.Context(), &csi.NodeStageVolumeRequest{
			VolumeId: b.id, StagingTargetPath: c.Path(name), VolumeCapability: accessAs(corev1.PersistentVolumeFilesystem),
			PublishContext: b.attachAsAWS().published, VolumeContext: map[string]string{"partition": "0"},
		})
		return c.Path(name), err
	}
	dir, err := stage("provisioned", map[string]string{"pv.kubernetes.io/provisioned-by": "kubernetes.io/aws-ebs", "pv.kubernetes.io/migrated-to": volume.CSIDriver})
	c.Must(err)
	testenv.HasMounts(t, dir, 1)

	_, err = stage("static", map[string]string{"pv.kubernetes.io/migrated-to": volume.CSIDriver})
	testenv.Mentions(t, fmt.Sprint(err), "not proven never written", kube.AssumeNewAnnotation)
}

func TestAnEmptyEncryptedNodeLocalVolumeNeedsTheClustersTagOrTheAnnotation(t *testing.T) {
	for name, policy := range map[string]func(*cluster) []byte{
		"Berth's policy": func(c *cluster) []byte { return []byte(c.Berth("iam-policy", "controller").Expect(0).Stdout) },
		"AWS's policy":   func(*cluster) []byte { return testenv.Value(os.ReadFile("../../internal/csi/testdata/managed.json")) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, sim.Local)
			untagged, tagged := c.nodeLocal(c.ForeignVolume("untagged", 1, true)), c.nodeLocal(c.ForeignVolume("tagged", 1, true))
			c.Must(c.Client(c.operator).ChangeTags(t.Context(), volume.ID(tagged.published["volumeID"]), volume.Tags{volume.TagCSIManaged: "true"}, nil))
			c.Must(c.SetPolicy(c.operator, policy(c), nil))

			c.Must(tagged.stage())
			testenv.Mentions(t, fmt.Sprint(untagged.stage()), "ec2:CreateSnapshot", kube.AssumeNewAnnotation)
			untagged.pv.Annotations = map[string]string{kube.AssumeNewAnnotation: "true"}
			c.Must(untagged.store().stage())
			testenv.HasMounts(t, c.Path(untagged.id), 1)
		})
	}
}
