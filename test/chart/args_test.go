package chart

import "testing"

func TestAdditionalArgsAreReadAsTheAWSChartReadsThem(t *testing.T) {
	r := render(t,
		`--set-json=controller.additionalArgs=["\"--extra-tags=a=b: c\"", "--user-agent-extra=a: b", "--v", "5", "'open", "--failover\n"]`,
		`--set-json=sidecars.attacher.additionalArgs=["'--timeout=1m'"]`)
	checkList(t, r.container(controller, "ebs-plugin").Args, "--extra-tags=a=b: c", "--user-agent-extra=a: b", "5", "'open", "--failover")
	checkList(t, r.container(controller, "csi-attacher").Args, "--timeout=1m", "!--timeout=6m")
}
