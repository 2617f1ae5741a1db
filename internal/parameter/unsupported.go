package parameter

import (
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// Unsupported is the problem of asking for a feature of the AWS driver that Berth lacks.
func Unsupported(feature string) error {
	return problem.Invalid.Errorf("this needs %s, which Berth does not support", feature).
		Remedyf("use aws-ebs-csi-driver for it")
}

// CheckNode refuses the name or the ID of a node that Berth cannot serve.
func CheckNode(text string) error {
	if strings.HasPrefix(text, "hyperpod-") {
		return Unsupported("SageMaker HyperPod")
	}
	return nil
}
