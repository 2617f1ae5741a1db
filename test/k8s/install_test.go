//go:build k8s

package k8s

import (
	"encoding/json"
	"flag"

	corev1 "k8s.io/api/core/v1"
)

const (
	chart           = "../../charts/berth"
	release         = "aws-ebs-csi-driver"
	driverNamespace = "kube-system"
)

var chartSetting = flag.String("set", "", "values for Berth's chart, as helm --set takes them")

// podValues are the chart's values that point one half at the simulator.
type podValues struct {
	Env          []corev1.EnvVar      `json:"env"`
	Volumes      []corev1.Volume      `json:"volumes,omitempty"`
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}

// installChart installs or upgrades a release, and waits for its pods.
func installChart(name string, args ...string) error {
	return helmUpgrade(name, append(args, "--wait", "--timeout="+waitLimit.String())...)
}

func helmUpgrade(name string, args ...string) error {
	metadata := corev1.EnvVar{Name: "AWS_EC2_METADATA_SERVICE_ENDPOINT", Value: "http://" + metadataAddress}
	values, err := json.Marshal(map[string]podValues{
		"controller": {Env: append(cloud.variables(credentialVariables...), metadata)},
		"companion":  {Env: append(cloud.variables(credentialVariables...), metadata)},
		// The node gets instance metadata and the instance's disks, but no credentials.
		"node": {
			Env:          []corev1.EnvVar{metadata, {Name: "BERTH_SYSFS", Value: instanceDir + "/sys"}, {Name: "BERTH_DEVFS", Value: instanceDir + "/dev"}},
			Volumes:      []corev1.Volume{{Name: "instance", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: instanceDir}}}},
			VolumeMounts: []corev1.VolumeMount{{Name: "instance", MountPath: instanceDir}},
		},
	})
	if err != nil {
		return err
	}
	command := []string{"upgrade", "--install", name, chart, "--namespace=" + driverNamespace, "--values=testdata/values.yaml", "--values=-", "--set=" + *chartSetting}
	_, err = feed(string(values), "helm", append(command, args...)...)
	return err
}
