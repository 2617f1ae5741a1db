package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestEachAlertFiresOnlyWhenItShould(t *testing.T) {
	const cases = "testdata/alerts_test.yaml"
	testenv.Output(t, "promtool", "test", "rules", cases)
	tested, err := os.ReadFile(cases)
	testenv.Must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(readChartFile(t, "files/alerts.yaml"), -1) {
		if !strings.Contains(string(tested), "alertname: "+string(alert[1])+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func TestEveryAlertLinksToAHeadingOfTheRunbook(t *testing.T) {
	var anchors []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllSubmatch(readChartFile(t, "../../docs/troubleshooting.md"), -1) {
		anchors = append(anchors, strings.ReplaceAll(strings.ToLower(string(heading[1])), " ", "-"))
	}
	links := regexp.MustCompile(`troubleshooting\.md#(\S+)`).FindAllSubmatch(readChartFile(t, "files/alerts.yaml"), -1)
	if alerts := len(alertQueries(t)); len(links) != alerts {
		t.Errorf("%d alerts have %d links to the runbook", alerts, len(links))
	}
	for _, link := range links {
		checkList(t, anchors, string(link[1]))
	}
}

func TestDashboardQueriesAreValid(t *testing.T) {
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for i, q := range dashboardQueries(t) {
		rules = fmt.Appendf(rules, "  - {record: query_%d, expr: %q}\n", i, strings.ReplaceAll(q.expr, "$__rate_interval", "5m"))
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testenv.Must(t, os.WriteFile(file, rules, 0o600))
	testenv.Output(t, "promtool", "check", "rules", file)
}

func TestMonitoringIsInstalledOnRequest(t *testing.T) {
	checkList(t, render(t).names(), "!PrometheusRule/berth", "!ConfigMap/berth-dashboard")
	values := "--set=alerts.enabled=true,dashboard.enabled=true,node.enableMetrics=true,node.serviceMonitor.forceEnable=true," +
		"alerts.labels.team=storage,alerts.troubleshootingURL=https://wiki.example/berth"
	r := render(t, values)
	if r["PrometheusRule/berth"].Metadata.Labels["team"] != "storage" || r["ConfigMap/berth-dashboard"].Metadata.Labels["grafana_dashboard"] != "1" {
		t.Errorf("rendered %v", r.names())
	}
	manifests, _ := helmTemplate(t, values)
	testenv.Mentions(t, string(manifests), "runbook_url: https://wiki.example/berth#wrong-disk", "{{ $labels.namespace }}", "honorLabels: true")
	if _, err := helmTemplate(t, "--set=alerts.enabled=true"); err == nil || !strings.Contains(err.Error(), "enableMetrics") {
		t.Errorf("alerts without metrics gave %v", err)
	}
}

func TestFailoverIsOptIn(t *testing.T) {
	checkList(t, render(t).container(controller, "ebs-plugin").Args, "!--failover")
	r := render(t, "--set=failover.enabled=true,failover.taintsPerMinute=3")
	checkList(t, r.container(controller, "ebs-plugin").Args, "--failover", "--failover-taints-per-minute=3")
	checkList(t, r.rights("ebs-csi-controller-sa"), "patch nodes", "create nodes", "list pods", "delete pods", "watch volumeattachments", "delete volumeattachments")
	checkList(t, render(t).rights("ebs-csi-controller-sa"), "!create nodes", "!delete pods", "!delete volumeattachments")
	if _, err := helmTemplate(t, "--set=failover.enabled=true,canary.enabled=true"); err == nil || !strings.Contains(err.Error(), "failover.enabled") {
		t.Errorf("failover without a controller gave %v", err)
	}
}
