package chart

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/berth-ebs/berth/internal/controllers/failover"
	"github.com/berth-ebs/berth/internal/controllers/volumehealth"
	csicontroller "github.com/berth-ebs/berth/internal/csi/controller"
	"github.com/berth-ebs/berth/internal/csi/node/nvme"
	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/testenv"
)

// A query is PromQL, with the legend or summary that shows its labels.
type query struct{ expr, caption string }

func dashboardQueries(t *testing.T) (queries []query) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal(readChartFile(t, "files/dashboard.json"), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%d panels, %v", len(dashboard.Panels), err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{target.Expr, target.LegendFormat})
		}
	}
	return queries
}

func alertQueries(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	if err := yaml.Unmarshal(readChartFile(t, "files/alerts.yaml"), &file); err != nil || len(file.Groups) != 1 {
		t.Fatalf("%d groups, %v", len(file.Groups), err)
	}
	for _, rule := range file.Groups[0].Rules {
		queries = append(queries, query{rule.Expr, rule.Annotations.Summary})
	}
	return queries
}

// driverMetrics gives the labels of each metric that the driver's collectors declare.
func driverMetrics(t *testing.T) map[string][]string {
	service, err := csicontroller.New(csicontroller.Config{})
	testenv.Must(t, err)
	metrics := telemetry.NewMetrics()
	metrics.Observer(telemetry.APINamesUnder("aws_ebs_csi_"))
	metrics.MustRegister(service.Collector(), &volumehealth.Metrics{}, failover.New(failover.Config{}).Collector(), nvme.NewCollector(nil, nil))
	descriptions := make(chan *prometheus.Desc)
	go func() {
		metrics.Describe(descriptions)
		close(descriptions)
	}()
	labels := map[string][]string{}
	for description := range descriptions {
		text := description.String()
		labels[words(`fqName: "(\w+)"`, text)[0]] = words(`variableLabels: \{(.*)\}\}`, text)
	}
	return labels
}

// words returns the words in the one group of each of a pattern's matches.
func words(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, regexp.MustCompile(`\w+`).FindAllString(match[1], -1)...)
	}
	return found
}

func TestQueriesUseOnlyMetricsAndLabelsThatTheDriverHas(t *testing.T) {
	declared := driverMetrics(t)
	for _, q := range slices.Concat(alertQueries(t), dashboardQueries(t)) {
		var have []string
		for _, name := range words(`\b((?:berth|aws_ebs_csi)_\w+)`, q.expr) {
			base, buckets := strings.CutSuffix(strings.TrimSuffix(name, "_count"), "_bucket")
			labels, exists := declared[base]
			if !exists {
				t.Errorf("there is no metric %s", name)
			}
			checkList(t, labels, words(`(\w+)=~?"`, regexp.MustCompile(name+`\{.*?\}`).FindString(q.expr))...)
			if have = append(have, labels...); buckets {
				have = append(have, "le")
			}
		}
		checkList(t, have, words(`\b(?:by|on|group_left) \((.*?)\)`, q.expr)...)
		if outermost := regexp.MustCompile(`by \(.*?\)`).FindString(q.expr); outermost != "" {
			have = words(`\((.*)\)`, outermost)
		}
		checkList(t, have, words(`\{\{ ?(?:\$labels\.)?(\w+)`, q.caption)...)
	}
}

func TestEveryReasonHasAnAlertAndNoAlertHasAnotherReason(t *testing.T) {
	var reasons []string
	for _, reason := range append(wire.Reasons(), health.ClaimReasons...) {
		reasons = append(reasons, string(reason))
	}
	alerted := words(`reason=~?"(.*?)"`, string(readChartFile(t, "files/alerts.yaml")))
	checkList(t, alerted, reasons...)
	checkList(t, reasons, alerted...)
}
