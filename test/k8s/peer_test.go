//go:build k8s

package k8s

import (
	"encoding/json"
	"flag"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/testenv"
)

// With these, the AWS driver serves the cluster, and Berth is its companion. The tests whose names start with TestEither run in both ways.
var (
	peer      = flag.String("peer", "", "the AWS driver's program")
	peerChart = flag.String("peer-chart", "", "the directory of the AWS driver's chart")
)

const companionRelease = "berth"

func peerImage() image {
	i := image{names: []string{"localhost/aws-ebs-csi-driver:test"}, entrypoint: []string{"/bin/aws-ebs-csi-driver"}, programs: map[string]string{"bin/aws-ebs-csi-driver": *peer}}
	for _, name := range strings.Fields("blkid blockdev dumpe2fs e2fsck fsck fsck.ext4 mkfs.ext4 mkfs.xfs mount resize2fs umount xfs_growfs xfs_io") {
		i.programs["bin/"+name] = name
	}
	return i
}

// The AWS chart has no value for the controller's network. On the node's, its health port would be the node plugin's.
const peerControllerPatch = `{"spec": {"template": {"spec": {"hostNetwork": true, "containers": [
	{"name": "ebs-plugin", "ports": null, "livenessProbe": null, "readinessProbe": null}, {"name": "liveness-probe", "$patch": "delete"}]}}}}`

// installPeerAndCompanion changes the AWS driver's manifests only where this cluster differs from a real one.
func installPeerAndCompanion() error {
	metadata := corev1.EnvVar{Name: "AWS_EC2_METADATA_SERVICE_ENDPOINT", Value: "http://" + metadataAddress}
	values, err := json.Marshal(map[string]podValues{"controller": {Env: append(cloud.variables(credentialVariables...), metadata)}, "node": {Env: []corev1.EnvVar{metadata}}})
	if err != nil {
		return err
	}
	manifests, err := feed(string(values), "helm", "template", release, *peerChart, "--namespace="+driverNamespace, "--kube-version=1.34.0", "--no-hooks", "--values=testdata/peer.yaml", "--values=-")
	if err != nil {
		return err
	}
	if _, err := feed(strings.ReplaceAll(manifests, " path: /dev\n", " path: "+instanceDir+"/dev\n"), "kubectl", "apply", "--filename=-"); err != nil {
		return err
	}
	if err := shell(`kubectl --namespace=$1 patch deployment/ebs-csi-controller --patch "$2"
		kubectl --namespace=$1 rollout status daemonset/ebs-csi-node --timeout=$3
		kubectl --namespace=$1 rollout status deployment/ebs-csi-controller --timeout=$3`, driverNamespace, peerControllerPatch, waitLimit.String()); err != nil {
		return err
	}
	return installChart(companionRelease, "--set=mode=companion,volumeGroupSnapshots.enabled=false,companion.nodeSelector.kubernetes\\.io/hostname="+worker.name)
}

// restartControllers kills the process that runs Berth's controllers.
func (ns namespace) restartControllers() {
	ns.Helper()
	app, container := "ebs-csi-controller", "ebs-plugin"
	if *peer != "" {
		app, container = "berth-companion", "berth"
	}
	testenv.Must(ns, worker.ctr("tasks", "kill", "--signal=KILL", ns.container(app, container)))
}
